"""Checks for faults that show only over many steps or episodes, and that a wrapper may hide."""

import contextlib
import copy
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..checkpoint.saving import load_state_dict, state_dict
from ..spaces.tree import leaves
from ..spaces.values import are_same
from ..wrappers.layers import Env, api_of, bare_env
from ..wrappers.learning import set_frozen
from ..wrappers.reading.results import pays
from .describe import spaces_by_agent
from .own_checks import rewards_add_up
from .trial import Trial, Unchecked, Violation, numbered
from .value_summary import ValueSummary, is_image

STILL_IMAGES_CURE = (
    "If it draws only when it has a render_mode, as pistonball does, pass render_mode='rgb_array'"
)
_MARK = 2.0**40
"""Far above any reward, so that it can be told in a total."""


def has_images(env: Env) -> bool:
    """Whether the env, or the bare env inside it, has any in its observation spaces."""
    for layer in (env, bare_env(env)):
        with contextlib.suppress(Exception):  # A wrapper may supply what the bare env lacks.
            spaces = [own.observation for own in spaces_by_agent(layer).values()]
            if any(is_image(leaf) for space in spaces for _, leaf in leaves(space)):
                return True
    return False


def images_change(trial: Trial) -> None:
    """The bare env is watched too: a frame stack or a normaliser moves even a still picture."""
    verdicts = [_images_stand_still(trial, trial.make())]
    if not verdicts[0]:
        with contextlib.suppress(Exception):  # It need not be playable without its wrappers.
            verdicts.append(_images_stand_still(trial, bare_env(trial.make())))
    if any(verdicts):
        trial.agent = None
        raise Violation(f"the images never change within an episode. {STILL_IMAGES_CURE}")
    if False not in verdicts:
        raise Unchecked("there were too few steps to tell; raise max_steps")


def _images_stand_still(trial: Trial, env: Env) -> bool | None:
    if not has_images(env):
        return None
    summary = ValueSummary()
    for seed in trial.seeds:
        for seen, turn in numbered(trial.episode(env, seed)):
            summary.add(seen, turn, env, trial.reader)
            own = summary[seen.agent].leaves.values()
            if any(leaf.changes_in_an_episode and is_image(leaf.space) for leaf in own):
                return False
    return summary.images_stand_still()


def reset_is_complete(trial: Trial) -> None:
    """After the same seeded reset, an env that has been played plays as a new one does."""
    used = trial.make()
    set_frozen(used, True)
    for _ in trial.episodes(used):
        pass
    for seed in trial.seeds:
        fresh = trial.make()
        set_frozen(fresh, True)
        with contextlib.suppress(ValueError):  # What wrappers learn is meant to outlast a reset.
            load_state_dict(used, state_dict(fresh))
        expected = _turns(trial, fresh, seed)
        if _plays_alike(trial, used, seed, expected):
            continue
        place = trial.step, trial.agent
        other = trial.make()
        set_frozen(other, True)
        if not _plays_alike(trial, other, seed, expected):
            raise Unchecked("even two new envs play differently with the same seed")
        trial.step, trial.agent = place
        raise Violation(
            "an env that has been played differs from a new one after the same seeded reset. "
            "Something, such as a counter or a generator, outlasts reset()"
        )


def _turns(trial: Trial, env: Env, seed: int) -> list[Any]:
    return [copy.deepcopy(seen[:5]) for seen in trial.episode(env, seed)]


def _plays_alike(trial: Trial, env: Env, seed: int, expected: list[Any]) -> bool:
    pairs = zip(trial.episode(env, seed), expected, strict=False)
    return all(are_same(seen[:5], turn) for seen, turn in pairs)


def rewards_are_paid_once(trial: Trial) -> None:
    """`rewards_add_up`, and the bare env zeroes an agent's total once that has had it."""
    rewards_add_up(trial)
    bare = bare_env(trial.make())
    if api_of(bare) != "AEC":
        return
    try:
        unzeroed = _first_unzeroed_total(trial, bare)
    except Exception:  # It need not be playable without its wrappers.
        return
    if unzeroed is not None:
        raise Violation(
            "last() pays the agent's earlier rewards again. When an agent moves, step() must set "
            "its _cumulative_rewards to 0"
        )


def _first_unzeroed_total(trial: Trial, env: Env) -> Hashable | None:
    """A mark that is added to a total which has been paid must be gone by the agent's next turn."""
    for seen in trial.episodes(env):
        if np.any(np.asarray(seen.reward) > _MARK / 2):
            return seen.agent
        totals = getattr(env, "_cumulative_rewards", {})
        if not seen.terminated and not seen.truncated and pays(totals.get(seen.agent)):
            totals[seen.agent] = totals[seen.agent] + np.float64(_MARK)
    return None

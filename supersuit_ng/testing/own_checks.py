"""What the ecosystems' own tests miss."""

import copy
import itertools
from collections import deque
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from pettingzoo.utils.wrappers import TerminateIllegalWrapper

from ..modifiers.guards import first_misfit
from ..spaces.compare import same_space
from ..spaces.fitting import summable
from ..spaces.values import are_same
from ..wrappers.base import steps_applied
from ..wrappers.layers import Env, layers, possible_agents_of, space_of
from ..wrappers.reading.results import ApiDeviation, pays
from ..wrappers.streamline import Streamlined, replaced_layers, switch_off
from .describe import space_text
from .trial import Trial, Unchecked, Violation

# Enough to catch a small ring of buffers, and little enough for images.
_KEPT_OBSERVATIONS = 32


def spaces_hold(trial: Trial) -> None:
    """Observations lie in the spaces that are advertised when they are given."""
    env = trial.make()
    for seen in trial.episodes(env):
        space = space_of(env, "observation", seen.agent)
        ends_unseen = seen.obs is None and (seen.terminated or seen.truncated)
        if not ends_unseen and (misfit := first_misfit(space, seen.obs, any_dtype=False)):
            raise Violation(f"the observation{misfit}")
        if not np.isfinite(seen.reward).all():
            raise Violation(f"the reward is {seen.reward}")


def spaces_are_fresh(trial: Trial) -> None:
    """After a reset no space is left over from an earlier episode, or from before the first."""
    used = trial.make()
    earlier = _layer_spaces(used, possible_agents_of(used) or ())
    for seed in trial.seeds:
        new = trial.make()
        for env in (used, new):
            next(trial.episode(env, seed))
        agents = trial.reader.agents
        present = _layer_spaces(used, agents)
        fresh = _layer_spaces(new, agents)
        for (depth, agent, side), space in present.items():
            inner = (depth + 1, agent, side)
            trial.agent = agent
            # A wrapper that handed on the inner space itself must hand on its successor.
            expected = (
                present[inner]
                if space is earlier.get(inner) and inner in present
                else fresh[depth, agent, side]
            )
            if not same_space(space, expected):
                raise Violation(
                    f"the {side} space is stale: it is {space_text(space)}, but should now be "
                    f"{space_text(expected)}"
                )
        earlier = present | earlier


def _layer_spaces(env: Env, agents: Iterable[Hashable]) -> dict[tuple[int, Hashable, str], Any]:
    """Each layer's spaces by depth, agent and side, down to a layer that has other agents."""
    found = {}
    for depth, layer in enumerate(layers(env)):
        if possible_agents_of(layer) != possible_agents_of(env):
            break
        for agent, side in itertools.product(agents, ("observation", "action")):
            try:
                found[depth, agent, side] = space_of(layer, side, agent)
            except Exception:  # A wrapper may supply a space that the layers inside it lack.
                if not depth:
                    raise
    return found


def observations_stay(trial: Trial) -> None:
    """An observation is not written to after it has been handed out."""
    kept: deque[tuple[Hashable, Any, Any]] = deque(maxlen=_KEPT_OBSERVATIONS)

    def check(entries: Any) -> None:
        for agent, obs, snapshot in entries:
            if not are_same(obs, snapshot):
                trial.agent = agent
                raise Violation("an observation that had been handed out was overwritten; copy it")

    for count, seen in enumerate(trial.episodes(trial.make())):
        # All of them at first, to name the very step; later each one once, as it is dropped.
        check(kept if count <= _KEPT_OBSERVATIONS else [kept[0]])
        kept.append((seen.agent, seen.obs, copy.deepcopy(seen.obs)))
    check(kept)


def rewards_add_up(trial: Trial) -> None:
    """In an AEC env, `last()` pays the sum of `rewards` since the agent's previous turn."""
    env = trial.make()
    for seed in trial.seeds:
        owed: dict[Any, Any] = {}
        for seen in trial.episode(env, seed):
            paid = {agent: summable(r) for agent, r in trial.reader.rewards.items() if pays(r)}
            if ApiDeviation.PAYS_AGAIN in trial.reader.deviations:
                raise Violation(
                    f"a dead step pays the rewards {env.rewards} again; it must clear them"
                )
            for agent, reward in paid.items():
                owed[agent] = owed.get(agent, 0.0) + reward
            due = owed.pop(seen.agent, 0.0)
            if not np.allclose(seen.reward, due, rtol=1e-5, atol=1e-7):
                raise Violation(f"last() pays {seen.reward}, but `rewards` add up to {due}")
        for agent, due in owed.items():
            trial.agent = agent
            if not trial.reader.agents and np.any(due):
                raise Violation(f"the agent left without being paid its last {due}")


def wrappers_are_in_order(trial: Trial) -> None:
    """`TerminateIllegalWrapper` ends a game by writing to the bare env, past all between."""
    stack = list(layers(trial.make()))
    for depth, layer in enumerate(stack):
        ends_games = any(
            isinstance(own, TerminateIllegalWrapper) for own in (layer, *replaced_layers(layer))
        )
        if ends_games and steps_applied(stack[depth + 1]):
            raise Violation(
                "a TerminateIllegalWrapper is outside supersuit_ng's wrappers, which never learn "
                "of the games that it ends. Put it before them"
            )


def is_streamlined(env: Env) -> bool:
    """Whether any layer of an env is one that `streamline` made."""
    return any(isinstance(layer, Streamlined) for layer in layers(env))


def same_as_stock(trial: Trial) -> None:
    """A streamlined env plays as it does through the layers that were replaced."""
    fast = trial.make()
    stock = trial.make()
    if not is_streamlined(fast):
        return
    for layer in layers(stock):
        if isinstance(layer, Streamlined):
            switch_off(layer)
    for seed in trial.seeds:
        # One after the other, as copies may share state; that is for another check to report.
        expected = deque(copy.deepcopy(seen) for seen in trial.episode(stock, seed))
        for seen in trial.episode(fast, seed):
            if not expected or not are_same(seen[:5], expected.popleft()[:5]):
                raise Violation(
                    "it plays differently from the stock env. If its observe() changes the env or "
                    "draws random numbers, mend that, or leave out streamline"
                )


def episode_ends(trial: Trial) -> None:
    """An episode ends, and everyone in it is then terminated or truncated."""
    env = trial.make()
    ended = False
    for seed in trial.seeds:
        latest = {seen.agent: seen for seen in trial.episode(env, seed)}
        if not trial.reader.agents:
            for seen in latest.values():
                trial.agent = seen.agent
                if not seen.terminated and not seen.truncated:
                    raise Violation("the agent left without being terminated or truncated")
            ended = True
    if not ended:
        raise Unchecked(f"no episode ended within {trial.max_steps} steps; raise max_steps")

"""PettingZoo's and Gymnasium's own tests. They load pygame, so they are imported on use."""

from typing import Any

import numpy as np
from gymnasium.utils import env_checker

from ..spaces.masks import find_mask
from ..spaces.values import are_same, copy_value
from ..wrappers.layers import api_of
from ..wrappers.learning import set_frozen
from .remarks import VECTOR_REWARDS, survey
from .trial import Trial, Unchecked, Violation

_MOST_CYCLES = 100


class _Watched:
    """Notes the seed, step and agent that another library's test has got to."""

    def __init__(self, trial: Trial, env: Any) -> None:
        self._trial = trial
        self._env = env
        self._reset = env.reset
        self._step = env.step
        env.reset = self.reset
        env.step = self.step

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self._trial.seed = seed
        self._trial.step = self._steps = 0
        self._trial.agent = None
        return self._reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self._trial.agent = getattr(self._env, "agent_selection", None)
        result = self._step(action)
        self._trial.step = self._steps = self._steps + 1
        return result


def _watched(trial: Trial) -> Any:
    env = trial.make()
    _Watched(trial, env)
    return env


def _cycles(trial: Trial) -> int:
    return min(trial.max_steps, _MOST_CYCLES)


def api(trial: Trial) -> None:
    """`api_test`, `parallel_api_test`, or Gymnasium's `check_env`."""
    if survey(trial).vector_rewards:
        raise Unchecked(VECTOR_REWARDS)
    env = _watched(trial)
    if api_of(env) == "Gymnasium":
        # It replays a seed on one env, which must not learn in between.
        set_frozen(env, True)
        env_checker.check_env(env, skip_render_check=True, skip_close_check=True)
        return
    from pettingzoo.test import api_test, parallel_api_test

    (api_test if api_of(env) == "AEC" else parallel_api_test)(env, _cycles(trial))


def seeding(trial: Trial) -> None:
    """`seed_test` or `parallel_seed_test`."""
    from pettingzoo.test import parallel_seed_test, seed_test

    if survey(trial).replaces_action_spaces:  # Their test samples from spaces that it seeded once.
        first, second = (
            [copy_value(seen[:-1]) for seen in trial.episodes(trial.make())] for _ in "ab"
        )
        if not are_same(first, second):
            raise Violation("two envs with the same seed and actions gave different results")
        return
    env = trial.make()
    seen = next(trial.episode(env, trial.seeds[0]))
    if api_of(env) == "Parallel" and trial.reader.mask(seen.agent, seen.obs, seen.info) is not None:
        raise Unchecked("PettingZoo's parallel_seed_test would ignore the action masks")
    test = seed_test if api_of(env) == "AEC" else parallel_seed_test
    test(lambda: _watched(trial), _cycles(trial))


def state(trial: Trial) -> None:
    """`state()` lies in `state_space`. PettingZoo's test of that would ignore action masks."""
    from pettingzoo.test.state_test import test_state_space

    env = trial.make()
    if not hasattr(env, "state_space"):
        raise Unchecked("it has no state_space")
    test_state_space(env)
    checked = None
    for _ in trial.episode(env, trial.seeds[0]):
        if checked != trial.step and not env.state_space.contains(env.state()):
            raise Violation(f"state() gives {env.state()!r}, outside {env.state_space}")
        checked = trial.step


def render(trial: Trial) -> None:
    """`render()` gives what the env's `render_mode` promises."""
    env = trial.make()
    mode = getattr(env, "render_mode", None)
    if mode not in ("rgb_array", "ansi"):
        raise Unchecked("build the env with render_mode='rgb_array' or 'ansi' to check it")
    next(trial.episode(env, trial.seeds[0]))
    if api_of(env) == "Gymnasium":
        env_checker.env_render_passive_checker(env)
    frames = [env.render()]
    if api_of(env) == "AEC" and find_mask(None, env.last(observe=False)[4]) is None:
        from pettingzoo.test.render_test import collect_render_results

        frames += collect_render_results(env)
    for frame in frames:
        is_image = (
            isinstance(frame, np.ndarray) and frame.shape[2:] == (3,) and frame.dtype == np.uint8
        )
        if not (isinstance(frame, str) if mode == "ansi" else is_image):
            found = f"{frame.dtype} {frame.shape}" if isinstance(frame, np.ndarray) else repr(frame)
            raise Violation(f"render() gives {found} for render_mode={mode!r}")

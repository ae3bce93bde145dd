"""`TimeLimit`."""

import copy
from collections.abc import Hashable
from typing import Any, ClassVar

from gymnasium.envs.registration import EnvSpec

from ..._util.arguments import whole_number
from ...spaces.values import ByAgent, GymStepResult, ResetOptions, StepResult
from ..base import steps_applied
from .aec_base import CountingAECFlow
from .base import FlowLayer, FlowWrapper, GymFlow, ParallelFlow
from .frame_skip import FrameSkip
from .noop_reset import NoopReset


class _Counting(FlowLayer["TimeLimit"]):
    _steps = 0

    def _reset_inner(self, seed: int | None, options: ResetOptions) -> Any:
        self._steps = 0
        return super()._reset_inner(seed, options)

    def _is_last_step(self) -> bool:
        self._steps += 1
        return self._steps >= self._flow.steps


class GymTimeLimit(_Counting, GymFlow["TimeLimit"]):
    """`TimeLimit` on a Gymnasium env."""

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """It shows the limit, unless an env rebuilt from it would then end too soon."""
        spec = super().spec
        # `gymnasium.make` counts the bare env's steps, of which these take more than one.
        if spec is None or any(isinstance(s, (FrameSkip, NoopReset)) for s in steps_applied(self)):
            return spec
        spec = copy.copy(spec)
        spec.max_episode_steps = min(self._flow.steps, spec.max_episode_steps or self._flow.steps)
        return spec

    def step(self, action: Any) -> GymStepResult:
        obs, reward, terminated, truncated, info = self._reader.step(action)
        return obs, reward, terminated, self._is_last_step() or truncated, info


class ParallelTimeLimit(_Counting, ParallelFlow["TimeLimit"]):
    """`TimeLimit` on a Parallel env."""

    @property
    def agents(self) -> list[Hashable]:  # type: ignore[override]
        """Nobody, once the time is up."""
        return [] if self._steps >= self._flow.steps else self._reader.agents

    def step(self, actions: ByAgent) -> StepResult:
        observations, rewards, terminations, truncations, infos = self._reader.step(actions)
        if self._is_last_step():
            truncations = dict(truncations) | dict.fromkeys(self._reader.agents, True)
        return observations, rewards, terminations, truncations, infos


class AECTimeLimit(CountingAECFlow["TimeLimit"]):
    """`TimeLimit` on an AEC env."""

    def _step_live(self, agent: Hashable, action: Any) -> None:
        self._step_inner(action)
        self._resume()

    def _resume(self) -> None:
        reader = self._reader
        if self._can_move and self._turns[reader.agent_selection] >= self._flow.steps:
            for other in reader.agents:
                terminated, _ = reader.flags(other)
                self._on_finished(other, self._ending(other, terminated, not terminated))


class TimeLimit(FlowWrapper):
    """Truncate everyone after `steps` steps. An agent that terminates on the last one stays so.

    In an AEC env these are each agent's own turns: the episode ends when the agent to move has
    had `steps` of them, and everyone then takes its last turn, with `step(None)`.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.TimeLimit(2))
    >>> _ = env.reset(seed=0)
    >>> env.step(0)[3], env.step(0)[3]
    (False, True)
    """

    layer_by_api: ClassVar = {
        "AEC": AECTimeLimit,
        "Parallel": ParallelTimeLimit,
        "Gymnasium": GymTimeLimit,
    }

    def __init__(self, steps: int) -> None:
        self.steps = whole_number("TimeLimit's steps", steps)

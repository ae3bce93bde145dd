"""Reading a Gymnasium env."""

from collections.abc import Hashable
from typing import Any

import gymnasium

from ..._util.names import SOLE_AGENT
from ...spaces.values import ByAgent, GymStepResult, Info, ResetOptions, StepResult, copy_value
from .base import Reader
from .results import ApiDeviation, read_flag, read_info, read_reset, step_error


class GymReader(Reader):
    """Gives flags that are bools, an info that is a dict, and an observation with a truncation."""

    _last_observation: Any = None

    def reset(self, seed: int | None, options: ResetOptions) -> tuple[Any, Info]:
        """The env's `reset`."""
        obs, info = read_reset(self.env.reset(seed=seed, options=options))
        self._last_observation = obs
        return obs, info

    def step(self, action: Any) -> GymStepResult:
        """The env's `step`."""
        result = self.env.step(action)
        try:
            obs, reward, terminated, truncated, info = result
        except (ValueError, TypeError):
            raise step_error(result) from None
        if type(terminated) is not bool or type(truncated) is not bool:
            terminated, truncated = (read_flag(f, SOLE_AGENT, self.deviations) for f in result[2:4])
        if type(info) is not dict:
            info = read_info(info, self.deviations)
        if obs is None and truncated and not terminated:  # A trainer bootstraps from it.
            self.deviations.add(ApiDeviation.NO_LAST_OBSERVATION)
            obs = copy_value(self._last_observation)
        self._last_observation = obs
        return obs, reward, terminated, truncated, info


class GymAsParallelReader(Reader):
    """A Gymnasium env, read as a `ParallelReader` reads a Parallel env with one agent."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._reader = GymReader(env)
        self.deviations = self._reader.deviations
        self.present: list[Hashable] = [SOLE_AGENT]
        self.agents = self.present
        self.same_agents = True

    def reset(self, seed: int | None, options: ResetOptions) -> tuple[ByAgent, ByAgent]:
        """The env's `reset`."""
        obs, info = self._reader.reset(seed, options)
        self.agents = self.present
        return {SOLE_AGENT: obs}, {SOLE_AGENT: info}

    def step(self, actions: ByAgent) -> StepResult:
        """The env's `step`."""
        agent: Hashable = SOLE_AGENT
        obs, reward, terminated, truncated, info = self._reader.step(actions[agent])
        self.same_agents = not (terminated or truncated)
        observations = {agent: obs}
        if not self.same_agents:
            self.agents = []
            if obs is None:
                self.deviations.add(ApiDeviation.NO_LAST_OBSERVATION)
                observations = {}
        return observations, {agent: reward}, {agent: terminated}, {agent: truncated}, {agent: info}

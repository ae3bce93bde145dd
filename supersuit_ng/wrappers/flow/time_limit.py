"""`TimeLimit`."""

import copy
from collections.abc import Hashable
from typing import Any, ClassVar

from gymnasium.envs.registration import EnvSpec

from ..._util.arguments import whole_number
from ..._util.names import SOLE_AGENT
from ...spaces.values import ByAgent, GymStepResult, ResetOptions, StepResult
from ..base import steps_applied
from ..layers import own_layers
from .aec_base import CountingAECFlow
from .base import FlowLayer, FlowWrapper, GymFlow, ParallelFlow
from .frame_skip import FrameSkip
from .openings import Opening


class _Limiting(FlowLayer["TimeLimit"]):
    def _prepare(self) -> None:
        self._layers_to_tell = own_layers(self.env)

    def _truncate_inside(self) -> ByAgent:
        """End the episode for our layers inside. Gives what that adds to each agent's info."""
        added: ByAgent = {}
        for layer in self._layers_to_tell:
            added = layer._truncate(added)
        return added


class _Counting(_Limiting):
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
        """The spec, with the limit unless an env rebuilt from it would then end too soon."""
        spec = super().spec
        # `gymnasium.make` counts the bare env's steps, of which these take more than one.
        if spec is None or any(isinstance(s, (FrameSkip, Opening)) for s in steps_applied(self)):
            return spec
        spec = copy.copy(spec)
        spec.max_episode_steps = min(self._flow.steps, spec.max_episode_steps or self._flow.steps)
        return spec

    def step(self, action: Any) -> GymStepResult:
        obs, reward, terminated, truncated, info = self._reader.step(action)
        is_last = self._is_last_step()
        if is_last and not (terminated or truncated):
            info = {**info, **self._truncate_inside().get(SOLE_AGENT, {})}
        return obs, reward, terminated, is_last or truncated, info


class ParallelTimeLimit(_Counting, ParallelFlow["TimeLimit"]):
    """`TimeLimit` on a Parallel env."""

    @property
    def agents(self) -> list[Hashable]:  # type: ignore[override]
        """Nobody, once the time is up."""
        return [] if self._steps >= self._flow.steps else self._reader.agents

    def step(self, actions: ByAgent) -> StepResult:
        observations, rewards, terminations, truncations, infos = self._reader.step(actions)
        if self._is_last_step():
            survivors = self._reader.agents
            added = self._truncate_inside()
            cut_off = self._reader.present if survivors else ()
            truncations = {**truncations, **dict.fromkeys(cut_off, True)}
            infos = {**infos, **{a: {**infos[a], **added.get(a, {})} for a in survivors}}
        return observations, rewards, terminations, truncations, infos


class AECTimeLimit(_Limiting, CountingAECFlow["TimeLimit"]):
    """`TimeLimit` on an AEC env."""

    def _step_live(self, agent: Hashable, action: Any) -> None:
        self._step_inner(action)
        self._resume()

    def _resume(self) -> None:
        reader = self._reader
        if self._can_move and self._turns[reader.agent_selection] >= self._flow.steps:
            endings = {}
            for agent in reader.agents:
                terminated, _ = reader.flags(agent)
                endings[agent] = self._ending(agent, terminated, not terminated)
            added = self._truncate_inside()
            for agent, ending in endings.items():
                info = {**ending.info, **added.get(agent, {})}
                self._on_finished(agent, ending._replace(info=info))


class TimeLimit(FlowWrapper):
    """Truncate everyone after `steps` steps.

    An agent that terminates on the last one stays terminated. If others are cut off in a Parallel
    env, it is truncated as well, as RLlib's own wrapper would otherwise not end the episode.

    In an AEC env these are each agent's own turns: the episode ends when the agent to move has
    had `steps` of them, and everyone then takes its last turn, with `step(None)`. Our wrappers
    further in are told of the ending, so the last infos of `EpisodeStatistics` and `League` arrive.

    Args:
        steps: The most steps of an episode.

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

"""`FrameSkip`."""

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

from ..._util.arguments import whole_number
from ..._util.names import SOLE_AGENT
from ...spaces.actions import as_action
from ...spaces.fitting import summable
from ...spaces.masks import random_action
from ...spaces.objects import blank_entry
from ...spaces.values import (
    ByAgent,
    GymStepResult,
    Info,
    ResetOptions,
    StepResult,
    copy_value,
    without,
)
from .aec_base import AECFlow, Ending
from .base import FlowLayer, FlowWrapper, GymFlow, ParallelFlow, StepSum


def _draw_frames(layer: FlowLayer["FrameSkip"]) -> int:
    low, high = layer._flow.frames
    return low if low == high else int(layer._rng.integers(low, high + 1))


class GymFrameSkip(GymFlow["FrameSkip"]):
    """`FrameSkip` on a Gymnasium env."""

    def step(self, action: Any) -> GymStepResult:
        total = 0.0
        for _ in range(_draw_frames(self)):
            obs, reward, terminated, truncated, info = self._reader.step(copy_value(action))
            total = total + summable(reward)
            if terminated or truncated:
                break
            if not self._reader.allows(SOLE_AGENT, action, obs, info):
                break
        return obs, total, terminated, truncated, info


class ParallelFrameSkip(ParallelFlow["FrameSkip"]):
    """`FrameSkip` on a Parallel env."""

    def _prepare(self) -> None:
        self._returning: ByAgent = {}
        """Who ended and came back within the last skip, with its action for the next frame."""

    @property
    def agents(self) -> list[Hashable]:  # type: ignore[override]
        """One that has come back joins with the next step: the last one told of its ending."""
        if self._returning:
            return [agent for agent in self._reader.agents if agent not in self._returning]
        return self._reader.agents

    def reset(
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[ByAgent, ByAgent]:
        self._returning = {}
        return super().reset(seed, options)

    def step(self, actions: ByAgent) -> StepResult:
        env = self._reader
        steps = StepSum()
        steps.add(env.step(copy_value({**actions, **self._returning})))
        self._returning = {}
        for _ in range(_draw_frames(self) - 1):
            held = self._held_actions(actions, steps)
            if not held:
                break
            result = env.step(held)
            steps.add(self._without_returning(result, steps) if steps.ended else result)
        return steps.result()

    def _without_returning(self, result: StepResult, steps: StepSum) -> StepResult:
        observations, rewards, terminations, truncations, infos = result
        back = [agent for agent in self._reader.agents if agent in steps.ended]
        if len(back) == len(self._reader.agents):  # Without them the episode would seem over.
            return result
        self._returning = {a: self._stand_in(a, observations[a], infos[a]) for a in back}
        return (
            without(observations, back),
            rewards,
            without(terminations, back),
            without(truncations, back),
            without(infos, back),
        )

    def _stand_in(self, agent: Hashable, obs: Any, info: Info) -> Any:
        """A legal action for an agent that can't be asked."""
        space = self.action_space(agent)
        default = self._flow.default_action
        action = blank_entry(space) if default is None else as_action(space, default)
        if self._reader.allows(agent, action, obs, info):
            return action
        return random_action(space, self._reader.mask(agent, obs, info), self._rng)

    def _held_actions(self, actions: ByAgent, steps: StepSum) -> ByAgent | None:
        """The actions for the next frame, or None if someone has to be asked again."""
        env = self._reader
        default = self._flow.default_action
        held = {}
        for agent in env.agents:
            action = actions.get(agent)
            if action is None and default is not None:
                action = as_action(self.action_space(agent), default)
            if action is None or agent in steps.ended:
                return None
            if not env.allows(agent, action, steps.observations.get(agent), steps.infos[agent]):
                return None
            held[agent] = copy_value(action)
        return held


class AECFrameSkip(AECFlow["FrameSkip"]):
    """`FrameSkip` on an AEC env."""

    def _start_episode(self, seed: int | None, options: ResetOptions) -> None:
        self._held: dict[Any, tuple[Any, int]] = {}
        self._this_round: set[Hashable] = set()
        self._reset_episode(seed, options)

    def _on_finished(self, agent: Hashable, ending: Ending) -> None:
        super()._on_finished(agent, ending)
        self._held.pop(agent, None)
        self._this_round.discard(agent)

    def _step_live(self, agent: Hashable, action: Any) -> None:
        # One draw serves a round of decisions, which keeps simultaneous movers in step.
        if agent in self._this_round or not self._this_round:
            self._frames = _draw_frames(self)
            self._this_round = set()
        self._this_round.add(agent)
        env = self._reader
        held = self._held
        held[agent] = copy_value(action), self._frames
        while True:
            action, left = held.pop(agent)
            if left > 1:
                held[agent] = action, left - 1
            self._step_inner(copy_value(action))
            if not self._can_move:
                return
            agent = env.agent_selection
            if agent not in held or not env.allows_in_turn(agent, held[agent][0]):
                return


class FrameSkip(FlowWrapper):
    """Repeat each action for `frames` of the agent's turns, and add up the rewards.

    It is for games with simultaneous moves, in either API: in a board game it would repeat moves.
    An agent that finishes within a skip gets its own last observation and every reward. An action
    that the mask has come to forbid is not repeated: the agent is asked again. An agent born within
    a Parallel skip plays `default_action`, or without one the skip ends there; in an AEC env it is
    asked at its first turn. One that ends and comes back within a Parallel skip gets its done flag,
    and joins again on the next step. For the frame between, it plays `default_action`, or else the
    action nearest zero.

    Args:
        frames: A number, or a range `(low, high)` that is drawn from for each round of decisions.
        default_action: What an agent plays that joins a Parallel env within a skip.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.FrameSkip(3))
    >>> _ = env.reset(seed=0)
    >>> env.step(0)[1]
    3.0
    """

    layer_by_api: ClassVar = {
        "AEC": AECFrameSkip,
        "Parallel": ParallelFrameSkip,
        "Gymnasium": GymFrameSkip,
    }

    def __init__(self, frames: int | Sequence[int], default_action: Any = None) -> None:
        ends = list(frames) if isinstance(frames, (tuple, list)) else [frames, frames]
        if len(ends) != 2:
            raise ValueError(f"FrameSkip's frames must be a number or (low, high), not {frames!r}")
        low = whole_number("FrameSkip's frames", ends[0])
        self.frames = low, whole_number("the upper end of FrameSkip's frames", ends[1], low)
        self.default_action = default_action

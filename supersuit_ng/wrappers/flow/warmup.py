"""Flow wrappers that play the first steps of an episode by themselves, inside `reset`."""

from collections.abc import Callable, Hashable
from typing import Any

from ...spaces.values import copy_value
from ..parallel import ByAgent, StepResult
from .base import FlowLayer, ParallelFlow, StepSum

MAX_DEALS = 100


def deal_until_playable(
    layer: FlowLayer, deal: Callable[[int | None], bool], seed: int | None
) -> None:
    """Call `deal(seed)` until it leaves a game to play. A game that it ends is void."""
    if not any(deal(seed if attempt == 0 else None) for attempt in range(MAX_DEALS)):
        raise RuntimeError(
            f"{type(layer.steps_applied[0]).__name__} dealt {MAX_DEALS} games, and each ended "
            "before any agent outside it could move"
        )


class ParallelHeadStart(ParallelFlow):
    """PettingZoo allows no reward or ending at a reset, so both wait for the first step."""

    _carried: StepSum | None = None

    def _lead(self, steps: StepSum) -> None:
        """Take the steps that come before the caller's first."""
        raise NotImplementedError

    def _follow(self, steps: StepSum, actions: ByAgent) -> None:
        """Carry out one step of the caller's."""
        raise NotImplementedError

    def _shows(self, key: Hashable) -> bool:
        return True

    def _in_play(self) -> list[Hashable]:
        return [agent for agent in self.env.agents if self._shows(agent)]

    def _shown(self, by_agent: ByAgent) -> ByAgent:
        return {key: value for key, value in by_agent.items() if self._shows(key)}

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        def deal(seed: int | None) -> bool:
            steps = self._carried = StepSum(*self._reset_inner(seed, options))
            self._lead(steps)
            return bool(self._in_play())

        deal_until_playable(self, deal, seed)
        steps: Any = self._carried
        observations = self._shown(steps.observations)
        self.agents = self._in_play() + [agent for agent in observations if agent in steps.ended]
        return copy_value(observations), copy_value(self._shown(steps.infos))

    def step(self, actions: ByAgent) -> StepResult:
        self._require_reset()
        steps, self._carried = self._carried or StepSum(), None
        self._follow(steps, {agent: actions[agent] for agent in self._in_play()})
        self.agents = self._in_play()
        observations, rewards, terminations, truncations, infos = map(self._shown, steps.result())
        return observations, rewards, terminations, truncations, infos

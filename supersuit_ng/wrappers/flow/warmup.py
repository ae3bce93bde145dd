"""Flow wrappers that play the first steps of an episode by themselves, inside `reset`."""

from collections.abc import Callable, Hashable

from ...spaces.bounds import blank
from ...spaces.values import ByAgent, ResetOptions, StepResult, copy_value
from ..base import ParallelLayer
from .base import FlowLayer, FlowT, StepSum

MAX_RESETS = 100


def reset_until_playable(
    layer: FlowLayer, attempt_reset: Callable[[int | None], bool], seed: int | None
) -> None:
    """Call `attempt_reset(seed)` until it leaves a game to play, and drop those that it ends."""
    if not any(attempt_reset(seed if attempt == 0 else None) for attempt in range(MAX_RESETS)):
        raise RuntimeError(
            f"{type(layer.steps_applied[0]).__name__} reset the env {MAX_RESETS} times, and each "
            "episode ended before the trainer could act"
        )


class ParallelWarmup(FlowLayer[FlowT], ParallelLayer):
    """PettingZoo allows no reward or ending at a reset, so both wait for the first step."""

    _carried: StepSum | None = None

    def _warm_up(self, steps: StepSum) -> None:
        """Take the steps that come before the caller's first."""
        raise NotImplementedError

    def _step_outer(self, steps: StepSum, actions: ByAgent) -> None:
        """Carry out one step of the caller's."""
        raise NotImplementedError

    def _is_visible(self, key: Hashable) -> bool:
        return True

    def _in_play(self) -> list[Hashable]:
        return [agent for agent in self._reader.agents if self._is_visible(agent)]

    def _visible(self, by_agent: ByAgent) -> ByAgent:
        return {key: value for key, value in by_agent.items() if self._is_visible(key)}

    def reset(
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[ByAgent, ByAgent]:
        def attempt_reset(seed: int | None) -> bool:
            steps = self._carried = StepSum(*self._reset_inner(seed, options))
            self._warm_up(steps)
            return bool(self._in_play())

        reset_until_playable(self, attempt_reset, seed)
        steps = self._carried or StepSum()
        observations = self._visible(steps.observations)
        ended = [agent for agent in self._visible(steps.terminations) if agent in steps.ended]
        self.agents = list(dict.fromkeys(self._in_play() + ended))
        for agent in ended:
            if agent not in observations:  # The caller sees it in play until the first step.
                observations[agent] = blank(self.observation_space(agent))
        return copy_value(observations), copy_value(self._visible(steps.infos))

    def step(self, actions: ByAgent) -> StepResult:
        self._require_reset()
        steps, self._carried = self._carried or StepSum(), None
        self._step_outer(steps, {agent: actions[agent] for agent in self._in_play()})
        self.agents = self._in_play()
        observations, rewards, terminations, truncations, infos = map(self._visible, steps.result())
        return observations, rewards, terminations, truncations, infos

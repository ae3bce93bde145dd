"""Flow wrappers that play the first steps of an episode by themselves, inside `reset`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any

from ...spaces.masks import MASK, only_first_action
from ...spaces.objects import blank_entry
from ...spaces.values import ByAgent, Info, ResetOptions, StepResult, copy_value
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


def ignored_turn(layer: Any, agent: Hashable, obs: Any, info: Info) -> tuple[Any, Info]:
    """What an agent is shown that ended within the reset: its mask allows just one action."""
    actions = layer.action_space(agent)
    obs = blank_entry(layer.observation_space(agent)) if obs is None else obs
    if isinstance(obs, dict) and MASK in obs:
        obs = {**obs, MASK: only_first_action(actions, obs[MASK])}
    if info.get(MASK) is not None:
        info = {**info, MASK: only_first_action(actions, info[MASK])}
    return obs, info


class ParallelWarmup(FlowLayer[FlowT], ParallelLayer, ABC):
    """PettingZoo allows no reward or ending at a reset, so both wait for the first step."""

    _carried: StepSum | None = None

    @abstractmethod
    def _warm_up(self, steps: StepSum) -> None:
        """Take the steps that come before the caller's first."""

    @abstractmethod
    def _step_outer(self, steps: StepSum, actions: ByAgent) -> None:
        """Carry out one step of the caller's."""

    def _is_visible(self, key: Hashable) -> bool:
        return True

    def _is_playable(self, steps: StepSum) -> bool:
        """Whether to keep the episode that `_warm_up` has begun."""
        return bool(self._in_play())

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
            return self._is_playable(steps)

        reset_until_playable(self, attempt_reset, seed)
        steps = self._carried or StepSum()
        observations = self._visible(steps.observations)
        ended = [agent for agent in self._visible(steps.terminations) if agent in steps.ended]
        self.agents = list(dict.fromkeys(self._in_play() + ended))
        infos = self._visible(steps.infos)
        for agent in ended:  # The caller sees it in play until the first step.
            obs = observations.get(agent)
            observations[agent], infos[agent] = ignored_turn(self, agent, obs, infos[agent])
        return copy_value(observations), copy_value(infos)

    def step(self, actions: ByAgent) -> StepResult:
        self._require_reset()
        steps = self._carried or StepSum()
        self._carried = None
        playing = self._in_play()
        if playing or not steps.ended:
            self._step_outer(steps, {agent: actions[agent] for agent in playing})
        self.agents = self._in_play()
        observations, rewards, terminations, truncations, infos = map(self._visible, steps.result())
        return observations, rewards, terminations, truncations, infos

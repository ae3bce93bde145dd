"""Some of one agent's modifiers, compiled to the hooks that do anything."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from numpy import ndarray

from ...spaces.fitting import ObservationCheck
from ...spaces.values import copy_value
from .modifier import Modifier, is_built_in
from .stage import Stage

Hook = Callable[..., Any]


def hooks_of(stages: Iterable[Stage], name: str) -> list[Hook]:
    """The stages' hooks of that name, less those that would do nothing."""
    return [hook for stage in stages if (hook := stage.hook(name))]


class Pipeline:
    """Runs values through stages: observations and rewards in order, actions in reverse."""

    def __init__(self, stages: list[Stage]) -> None:
        self.action_hooks = hooks_of(stages, "action")[::-1]
        self.reward_hooks = hooks_of(stages, "reward")
        self.observers: list[tuple[ObservationCheck | None, Hook | None, Hook | None]] = []
        # One copy at the end lets hooks return views of the env's arrays, and of their own.
        self._copies_result = False
        for stage in stages:
            check = stage.check
            if stage.modifier.reads_observation:
                note = partial(_note_observation, stage.modifier, not is_built_in(stage.modifier))
                self.observers.append((check, note, None))
                check = None
            observation, remember = stage.hook("observation"), stage.hook("remember")
            if observation or remember:
                self.observers.append((check, observation, remember))
            if observation:
                self._copies_result = not stage.returns_copies

    def observe(self, obs: Any, is_turn: bool = False) -> Any:
        """Read an observation. History moves only for the one that `is_turn`."""
        if obs is None:  # Some envs give a finished agent none.
            return None
        for check, observation, remember in self.observers:
            if check is not None and (
                type(obs) is not ndarray or obs.shape != check.shape or obs.dtype != check.dtype
            ):
                obs = check(obs)
            inner = obs
            if observation is not None:
                obs = observation(inner)
            if remember is not None and is_turn:
                remember(inner)
        if self._copies_result:
            return obs.copy() if type(obs) is ndarray else copy_value(obs)
        return obs

    def transform_action(self, action: Any) -> Any:
        """The action for the env."""
        for hook in self.action_hooks:
            action = hook(action)
        return action

    def transform_reward(self, reward: Any) -> Any:
        """The reward for the agent."""
        for hook in self.reward_hooks:
            reward = hook(reward)
        return reward


def _note_observation(modifier: Modifier, needs_copy: bool, obs: Any) -> Any:
    """A user's hooks may read it after the caller has written into the observation."""
    modifier.latest_observation = copy_value(obs) if needs_copy else obs
    return obs

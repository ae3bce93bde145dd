"""One agent's copies of a wrapper's modifiers, compiled to the hooks that do anything."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from numpy import ndarray

from ...spaces.fitting import ObservationCheck
from ...spaces.values import Info, copy_value
from .context import AgentContext
from .modifier import Modifier, overrides
from .stage import Stage, Template

Hook = Callable[..., Any]


class Chain:
    """Runs values through one agent's modifiers: outwards in order, actions in reverse."""

    def __init__(self, context: AgentContext, templates: Sequence[Template]) -> None:
        self.context = context
        self.stages = {
            t.position: Stage(t, context) for t in templates if t.applies_to(context.agent)
        }
        self.episode = -1
        self.playing = self._ended = False

    def compile(self) -> None:
        """List the hooks, so that a step looks nothing up. Due once spaces are derived."""
        self.action_hooks = self._hooks("action")[::-1]
        self.reward_hooks = self._hooks("reward")
        self.info_hooks = self.context.info_hooks = {
            position: hook
            for position, stage in self.stages.items()
            if (hook := stage.hook("info"))
        }
        self._reset_hooks = self._hooks("reset")
        self._end_hooks = self._hooks("end")
        self.context.mask_hooks = {
            position: hook for position, stage in self.stages.items() if (hook := stage.mask_hook())
        }
        self.observers: list[tuple[ObservationCheck | None, Hook | None, Hook | None]] = []
        # One copy at the end lets hooks return views of the env's arrays, and of their own.
        self._copies_result = False
        self.info_needs_observation = False
        for stage in self.stages.values():
            check = stage.check
            if stage.modifier.reads_observation:
                self.observers.append((check, partial(_note_observation, stage.modifier), None))
                self.info_needs_observation, check = True, None
            observation, remember = stage.hook("observation"), stage.hook("remember")
            if observation or remember:
                self.observers.append((check, observation, remember))
            if observation:
                self._copies_result = not stage.returns_copies
        remembers = any(remember for *_, remember in self.observers)
        self.observes_each_turn = remembers or self.info_needs_observation
        self.awaits_end = bool(self._end_hooks)
        self.first_check = None
        """To call before any hook, so that an observation that doesn't fit changes no state."""
        for check, observation, _ in self.observers if remembers or self.reward_hooks else ():
            if check or observation:
                self.first_check = check
                break
        self.keeps_input = self.info_needs_observation or not any(o for _, o, _ in self.observers)
        """What it is given is still needed after the turn has begun."""

    def _hooks(self, name: str) -> list[Hook]:
        return [hook for stage in self.stages.values() if (hook := stage.hook(name))]

    def start(self, episode: int) -> None:
        """Begin the agent's episode."""
        self.episode, self.playing = episode, True
        self.context.done = self._ended = False
        for hook in self._reset_hooks:
            hook()

    def preview(self, hook: str) -> "Chain":
        """A chain that runs `hook` for an agent that has yet to join, and leaves no trace here."""
        own = self.context
        preview, self.context.done = Chain(AgentContext(own.agent, own.serial, own.env), ()), False
        for position, stage in self.stages.items():
            if overrides(stage.modifier, hook):
                if overrides(stage.modifier, "reset"):
                    stage = stage.stand_in(preview.context)
                preview.stages[position] = stage
        preview.compile()
        return preview

    def finish(self, terminated: bool, truncated: bool) -> None:
        """End the agent's episode, once."""
        if not self._ended:
            self.context.done = self._ended = True
            for hook in self._end_hooks:
                hook(bool(terminated), bool(truncated))

    def free(self) -> None:
        """Drop the copies now, rather than when the garbage collector finds the cycle."""
        self.stages = {}
        self.compile()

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

    def transform_info(self, info: dict[str, Any]) -> Info:
        """The info for the agent."""
        for hook in self.info_hooks.values():
            info = hook(info)
        return info


def _note_observation(modifier: Modifier, obs: Any) -> Any:
    modifier.latest_observation = obs
    return obs

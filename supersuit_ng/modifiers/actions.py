"""Modifiers that repair or disturb actions, and leave the action space as it is."""

import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from .._util.arguments import one_of, real_number
from ..spaces.actions import typed_action
from ..spaces.bounds import ARRAY_SPACE_NAMES, as_member, blank, has_nan, is_array_space
from ..spaces.masks import allows, find_mask, has_mask, random_action
from ..spaces.values import as_array, copy_value
from .core.modifier import LeafModifier, Modifier
from .core.slot_modifier import At, SlotModifier


class BoxActionModifier(SlotModifier, LeafModifier):
    """A modifier for continuous actions."""

    takes = "a Box action space"

    def fits(self, space: Space) -> bool:
        return isinstance(space, Box)

    def _typed(self, action: np.ndarray, space: Box, at: At) -> np.ndarray:
        """What has been computed, in the space's dtype."""
        is_float = space.dtype.kind == "f"
        agent = self.agent if is_float else self._culprit(at, np.isnan(action)).agent
        return typed_action(action, space, agent)


class ClipAction(BoxActionModifier):
    """Clip Box actions to their bounds and give them the space's dtype.

    The advertised space keeps its bounds, so that trainers can still scale to them. A NaN stays
    one, and in a space of integers is a `ValueError`.

    Args:
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("Pendulum-v1"), ss.ClipAction())
    >>> _ = env.reset(seed=0), env.step([100.0])
    >>> float(env.last_u)
    2.0
    """

    def action_space(self, space: Box) -> Space:
        self._space = space
        return space

    def action(self, action: Any, at: At = 0) -> np.ndarray:
        space = self._space
        clipped = np.minimum(np.maximum(as_array(action), space.low), space.high)
        return self._typed(clipped, space, at)


class MaskAware(Modifier):
    """A modifier that needs the action mask of the agent's present turn."""

    _observed_mask: Any = None

    def observation_space(self, space: Space) -> Space:
        self.idle_hooks = () if has_mask(space) else ("remember",)
        self._observed_mask = None
        return space

    def remember(self, obs: Any) -> None:
        self._observed_mask = copy_value(find_mask(obs, None))

    def present_mask(self) -> Any:
        """The mask from the observation, else the info, else the env's method, else None."""
        observed = self._observed_mask
        return self._contexts[0].mask_before(self._position) if observed is None else observed


class StickyAction(MaskAware):
    """With `probability`, repeat the action last sent to the env in place of the new one.

    Each agent sticks independently, never on its first turn, and never to an action that its
    mask now forbids.

    Args:
        probability: From 0 to 1, for each agent and turn.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("Pendulum-v1"), ss.StickyAction(0.999))
    >>> _ = env.reset(seed=0), env.step([1.0]), env.step([-1.0])
    >>> float(env.last_u)
    1.0
    """

    def __init__(self, probability: float, *, agents: Iterable[Hashable] | None = None) -> None:
        super().__init__(agents=agents)
        self.probability = real_number("StickyAction's probability", probability, 0, 1)
        if self.probability == 1:
            raise ValueError("StickyAction's probability must be below 1, or no action gets in")

    def reset(self) -> None:
        self._previous: Any = None

    def action(self, action: Any) -> Any:
        if (
            self._previous is not None
            and self.rng.random() < self.probability
            and allows(self.inner_action_space, self.present_mask(), self._previous)
        ):
            return copy_value(self._previous)
        self._previous = copy_value(action)
        return action


class ReplaceNaN(MaskAware):
    """Replace an action that holds a NaN anywhere, with a warning.

    Args:
        replacement: "zeros" (the action nearest zero), "random" (one that the mask allows), or the
            action to take, which must lie in the action space.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("Pendulum-v1"), ss.ReplaceNaN([0.5]))
    >>> _ = env.reset(seed=0), env.step([float("nan")])
    >>> float(env.last_u)
    0.5
    """

    def __init__(
        self, replacement: Any = "zeros", *, agents: Iterable[Hashable] | None = None
    ) -> None:
        super().__init__(agents=agents)
        if isinstance(replacement, str):
            one_of("ReplaceNaN's replacement, unless an action,", replacement, ("zeros", "random"))
        self.replacement = replacement
        self._rule = replacement if isinstance(replacement, str) else "given"

    def action_space(self, space: Space) -> Space:
        if not is_array_space(space):
            raise self.unfit(space, f"it needs {ARRAY_SPACE_NAMES} actions. Use agents=[...]")
        if self._rule == "zeros":
            self._fixed = blank(space)
        elif self._rule == "given":
            self._fixed = as_member(space, self.replacement)
            if self._fixed is None:
                raise self.unfit(space, f"{self.replacement!r} is not in it. Give one that is")
        return space

    def action(self, action: Any) -> Any:
        if not has_nan(self.inner_action_space, action):
            return action
        warnings.warn(f"ReplaceNaN replaced a NaN action of agent {self.agent!r}", stacklevel=2)
        if self._rule == "random":
            return random_action(self.inner_action_space, self.present_mask(), self.rng)
        return copy_value(self._fixed)

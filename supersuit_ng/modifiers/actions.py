"""Modifiers that repair or disturb actions, and leave the action space as it is."""

import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from .._util.arguments import one_of, real_number
from ..spaces.actions import as_action, typed_actions
from ..spaces.bounds import ARRAY_SPACE_NAMES, as_member, blank, has_nan, is_array_space
from ..spaces.masks import allows, has_mask, random_action
from ..spaces.values import copy_value
from .core.batch_modifier import BatchModifier
from .core.batches import numbers_of, rows_of
from .core.context import Slots
from .core.mask_keepers import RemembersMasks


class BoxActionModifier(BatchModifier):
    """A modifier for continuous actions."""

    takes = "a Box action space"

    def fits(self, space: Space) -> bool:
        return isinstance(space, Box)

    def _typed(self, actions: np.ndarray, space: Any, slots: Slots) -> np.ndarray:
        """What has been computed, in the space's dtype."""
        return typed_actions(actions, space, self.slot_agents[slots])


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

    def actions(self, actions: Any, slots: Slots) -> np.ndarray:
        space = self._space
        clipped = np.minimum(np.maximum(actions, space.low), space.high)
        return self._typed(clipped, space, slots)


class MaskAware(RemembersMasks):
    """A modifier that needs the action masks of the agents' present turns."""

    def observation_space(self, space: Space) -> Space:
        self.idle_hooks = () if has_mask(space) else ("observations",)
        self.observed_masks[:] = None
        return space

    @BatchModifier.only_reads
    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> Any:
        if is_turn:
            self.remember_masks(observations, slots)
        return observations

    def present_mask(self, slot: int) -> Any:
        """The mask from the observation, else the info, else the env's method, else None."""
        observed = self.observed_masks[slot]
        return self.inner_masks(slice(slot, slot + 1))[0] if observed is None else observed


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

    takes_lists = True

    def __init__(self, probability: float, *, agents: Iterable[Hashable] | None = None) -> None:
        super().__init__(agents=agents)
        self.probability = real_number("StickyAction's probability", probability, 0, 1)
        if self.probability == 1:
            raise ValueError("StickyAction's probability must be below 1, or no action gets in")

    def setup_slots(self) -> None:
        super().setup_slots()
        self._previous = np.full(self.num_slots, None)

    def reset(self, slots: Slots) -> None:
        self._previous[slots] = None

    def actions(self, actions: Any, slots: Slots) -> list[Any]:
        space = self.inner_action_space
        sent = [as_action(space, action) for action in rows_of(actions)]
        entries = zip(numbers_of(slots).tolist(), self.generators(slots), strict=True)
        for row, (slot, generator) in enumerate(entries):
            previous = self._previous[slot]
            sticks = previous is not None and generator.random() < self.probability
            if sticks and allows(space, self.present_mask(slot), previous):
                sent[row] = copy_value(previous)
            else:
                self._previous[slot] = copy_value(sent[row])
        return sent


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

    def actions(self, actions: Any, slots: Slots) -> Any:
        space = self.inner_action_space
        if not has_nan(space, actions):
            return actions
        pairs = zip(rows_of(actions), numbers_of(slots).tolist(), strict=True)
        return [self._replacement(slot) if has_nan(space, own) else own for own, slot in pairs]

    def _replacement(self, slot: int) -> Any:
        agent = self.slot_agents[slot]
        warnings.warn(f"ReplaceNaN replaced a NaN action of agent {agent!r}", stacklevel=2)
        if self._rule != "random":
            return copy_value(self._fixed)
        (generator,) = self.generators(slice(slot, slot + 1))
        return random_action(self.inner_action_space, self.present_mask(slot), generator)

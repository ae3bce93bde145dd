"""Modifiers that give all agents the same spaces, so that they can share a policy."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from ..spaces.actions import typed_actions
from ..spaces.bounds import blank, bounds
from ..spaces.compare import same_space
from ..spaces.fitting import Fit
from ..spaces.masks import mask_size, rewrite_mask
from ..spaces.padding import alike, corner, covering_space, covers, padded_mask
from ..spaces.tree import Path, has_part, leaves, part_at, path_text, replace_parts
from .core.base import Agents, Keys
from .core.batch_modifier import BatchModifier
from .core.batches import at_path
from .core.context import Slots
from .masks import MaskRewriter
from .observations.arrays import ArrayModifier


def _checked_target(modifier: BatchModifier, space: Space | None) -> Space | None:
    if space is not None and not isinstance(space, Space):
        raise TypeError(f"{type(modifier).__name__} pads to a Gymnasium space, not {space!r}")
    modifier.needs_roster = space is None
    return space


def _common_leaf(modifier: BatchModifier, side: str, path: Path, own: Space, target: Any) -> Any:
    """The leaf of `target` at `path`, or without a target one that covers every agent's."""
    where = f" at {path_text(path)}" if path else ""
    if target is not None:
        if not has_part(target, path) or not covers(part_at(target, path), own):
            raise modifier.unfit(own, f"it doesn't fit into {target}{where}. Give a larger space")
        return part_at(target, path)

    def cover() -> Space:
        found = []
        for agent, spaces in modifier.roster.items():
            space = getattr(spaces, side)
            if not has_part(space, path) or not alike(own, part_at(space, path)):
                raise modifier.unfit(
                    own,
                    f"agent {agent!r} has nothing of that kind and as many dimensions{where} in "
                    f"{space}. Flatten them first, or pad only some with agents=[...]",
                )
            found.append(part_at(space, path))
        return covering_space(found)

    return modifier.roster.once(path, cover)


class PadObservations(ArrayModifier):
    """Pad every agent's observations with zeros, at the end of each axis, to one space.

    The spaces must be of one kind, with as many dimensions. An `action_mask` belongs to the
    actions: `PadActions` pads it.

    Args:
        space: The space for all; by default the smallest that holds them all, which needs
            `possible_agents`.
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> from mpe2 import simple_tag_v4
    >>> ss.wrap(simple_tag_v4.parallel_env(), ss.PadObservations()).observation_space("agent_0")
    Box(-inf, inf, (16,), float32)
    """

    def __init__(
        self, space: Space | None = None, *, keys: Keys = None, agents: Agents = None
    ) -> None:
        super().__init__(keys=keys, agents=agents)
        self.space = _checked_target(self, space)

    def observation_space(self, space: Any) -> Space:
        common = _common_leaf(self, "observation", self.leaf_path, space, self.space)
        self._common = common
        self.fit = Fit("same", "any" if common.dtype.kind == "f" else "dtype")
        self._corner: Any = None if common.shape == space.shape else (..., *corner(space.shape))
        return common

    @BatchModifier.stateless
    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> Any:
        common = self._common
        if self._corner is None:
            return observations.astype(common.dtype, copy=False)
        padded = np.zeros((len(observations), *common.shape), common.dtype)
        padded[self._corner] = observations
        return padded


class PadActions(MaskRewriter):
    """Give every agent one action space, and cut its actions back to its own.

    A Box action loses its extra entries and is clipped where the agent's bounds are tighter. A
    Discrete action that the agent lacks becomes its own that is nearest zero, and is forbidden in
    the `action_mask`, which is padded wherever the env keeps it, in its own form.

    Args:
        space: The space for all; by default the smallest that holds them all, which needs
            `possible_agents`.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> from mpe2 import simple_speaker_listener_v4
    >>> ss.wrap(simple_speaker_listener_v4.env(), ss.PadActions()).action_space("speaker_0")
    Discrete(5)
    """

    def __init__(
        self, space: Space | None = None, *, agents: Iterable[Hashable] | None = None
    ) -> None:
        super().__init__(agents=agents)
        self.space = _checked_target(self, space)

    def action_space(self, space: Space) -> Space:
        grown = {}
        self._cutters = {}
        for path, own in leaves(space):
            common = _common_leaf(self, "action", path, own, self.space)
            if not same_space(own, common):
                grown[path] = common
                self._cutters[path] = _Cutter(own, common)
        self._outer = replace_parts(space, grown)
        self.idle_hooks = () if grown else ("actions",)
        self._rewrites_masks = any(map(mask_size, grown.values()))
        return self._outer

    def action_mask(self, mask: Any) -> Any:
        return rewrite_mask(self.inner_action_space, self._outer, mask, padded_mask)

    def actions(self, actions: Any, slots: Slots) -> Any:
        for path, cutter in self._cutters.items():
            actions = at_path(path, cutter, actions, self.slot_agents[slots])
        return actions


class _Cutter:
    """Turns one leaf of a batch of padded actions into those that the agents have."""

    def __init__(self, own: Any, common: Any) -> None:
        self._own = own
        self._corner = corner(own.shape)
        self._low, self._high = bounds(own)
        self._default = blank(own)
        low, high = (bound[self._corner] for bound in bounds(common))
        self._tighter = bool((low < self._low).any() or (high > self._high).any())

    def __call__(self, actions: np.ndarray, agents: np.ndarray) -> np.ndarray:
        actions = actions[:, *self._corner]
        if self._tighter and isinstance(self._own, Box):
            actions = np.clip(actions, self._low, self._high)
        elif self._tighter or isinstance(self._own, Discrete):
            actions = np.where(
                (actions < self._low) | (actions > self._high), self._default, actions
            )
        # A Discrete's NaN passes, for a ReplaceNaN further in.
        return (
            actions
            if isinstance(self._own, Discrete)
            else typed_actions(actions, self._own, agents)
        )

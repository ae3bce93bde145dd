"""Modifiers that change how a nested observation is put together."""

import itertools
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from gymnasium import spaces
from gymnasium.spaces import Dict, Space

from ...spaces.bounds import ARRAY_SPACE_NAMES, is_array_space
from ...spaces.fitting import Fit
from ...spaces.flattening import flat_space, flattened
from ...spaces.masks import MASK, mask_keys
from ...spaces.tree import (
    Path,
    children,
    leaves,
    ordered_dict_space,
    part_at,
    replace_parts,
    with_part,
)
from ...spaces.values import without
from ..core.base import key_paths, keyed_part
from ..core.batch_modifier import BatchModifier
from ..core.batches import opened
from ..core.context import Slots


class Flatten(BatchModifier):
    """Make the observation one vector, in the order of its keys. Discrete parts become one-hot.

    An action mask stays as it is, beside the vector: under the only other key, or under
    "observation" if there were several. With `keys`, each part named is flattened in its place.

    Args:
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> ss.wrap(pettingzoo.make("aec", "classic/tictactoe-v3"), ss.Flatten()
    ...         ).observation_space("player_1")["observation"]
    Box(0, 1, (18,), int8)
    """

    by_leaf = False

    def observation_space(self, space: Any) -> Space:
        self._mask_keys = mask_keys(space, self.inner_action_space) if self.keys is None else []
        if self._mask_keys:
            masks = {key: space[key] for key in self._mask_keys}
            rest = ordered_dict_space(without(space, masks))
            key = next(iter(rest)) if len(rest) == 1 else "observation"
            self._beside_masks = key, rest
            return Dict({key: self._flat_space(rest), **masks})
        self._parts = {path: keyed_part(self, space, path) for path in self.keys or [()]}
        return replace_parts(space, {p: self._flat_space(own) for p, own in self._parts.items()})

    def needed_fits(self, space: Space) -> Mapping[Path, Fit | None]:
        flattened = (leaves(part_at(space, start), start) for start in self.keys or [()])
        return {
            path: None if path and path[0] in self._mask_keys else Fit("same or flat", "in range")
            for path, _ in itertools.chain(*flattened)
        }

    def _flat_space(self, space: Space) -> Space:
        if not is_array_space(space):
            raise self.unfit(space, f"it needs {ARRAY_SPACE_NAMES} parts. Pick with keys=[...]")
        return flat_space("Flatten", space)

    @BatchModifier.stateless
    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> Any:
        batch_shape = self.slot_envs[slots].shape
        if self._mask_keys:
            key, rest = self._beside_masks
            masks = {mask: observations[mask] for mask in self._mask_keys}
            return {key: flattened(rest, observations, batch_shape), **masks}
        for path, part in self._parts.items():
            observations = with_part(
                observations, path, flattened(part, part_at(observations, path), batch_shape)
            )
        return observations


class SelectKeys(BatchModifier):
    """Keep only `keys` of a Dict or Tuple observation, and its `action_mask`, in their old order.

    The result is nested as before, even for one key.

    Args:
        keys: Each is a key, a Tuple's index, or a tuple of these that leads further in.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> ss.wrap(gymnasium.make("Blackjack-v1"), ss.SelectKeys([0, 2])).observation_space
    Tuple(Discrete(32), Discrete(2))
    """

    by_leaf = False
    keys: tuple[Path, ...]

    def __init__(self, keys: Iterable[Any], *, agents: Iterable[Hashable] | None = None) -> None:
        super().__init__(agents=agents)
        self.keys = key_paths(self, [None] if keys is None else keys) or ()

    def observation_space(self, space: Space) -> Space:
        for path in self.keys:
            keyed_part(self, space, path)
        self._plan = _plan(space, [*self.keys, (MASK,)])
        return _selected_space(space, self._plan)

    def needed_fits(self, space: Space) -> Mapping[Path, Fit | None]:
        return dict.fromkeys(self.keys)

    @BatchModifier.stateless
    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> Any:
        return _selected(observations, self._plan)


def _plan(space: Space, paths: list[Path]) -> dict[Any, Any] | None:
    """For each part to keep, its own plan; None keeps the whole."""
    if () in paths:
        return None
    wanted = {key: [path[1:] for path in paths if path[0] == key] for key in children(space) or {}}
    return {key: _plan(part_at(space, (key,)), rest) for key, rest in wanted.items() if rest}


def _selected_space(space: Any, plan: dict[Any, Any] | None) -> Space:
    if plan is None:
        return space
    parts = {key: _selected_space(space[key], inner) for key, inner in plan.items()}
    return ordered_dict_space(parts) if isinstance(space, Dict) else spaces.Tuple(parts.values())


def _selected(value: Any, plan: dict[Any, Any] | None) -> Any:
    if plan is None:
        return value
    value = opened(value)
    parts = {key: _selected(value[key], inner) for key, inner in plan.items()}
    return parts if isinstance(value, dict) else tuple(parts.values())

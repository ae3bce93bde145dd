"""Checking the caller's batched actions, and splitting them up again for the envs."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from ...modifiers.core.batches import rows_of
from ...spaces.bounds import bounds
from ...spaces.fitting import as_numbers, cast_exactly, misfit_reason
from ...spaces.masks import choices
from ...spaces.objects import entry_format, object_array
from ...spaces.tree import Path, build_value, leaves, part_at, path_text
from ...spaces.values import as_array

Leaves = dict[Path, np.ndarray]
"""Batched values of one space, as an array for each leaf."""
Actions = dict[Any, np.ndarray]
"""The actions of some envs, by block and path, as the observations are in an event."""


class ActionConverter:
    """Reads batches of one action space."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._leaves: list[tuple[Path, Any]] = list(leaves(space))
        self._choices = {path: bounds(leaf) for path, leaf in self._leaves if choices(leaf)}

    def empty(self, *outer: int) -> Leaves:
        """Room for a batch."""
        formats = ((path, *entry_format(leaf)) for path, leaf in self._leaves)
        return {path: np.zeros(outer + shape, dtype) for path, shape, dtype in formats}

    def read(
        self,
        actions: Any,
        outer: tuple[int, ...],
        owner: Hashable,
        acting: Callable[[], np.ndarray] | None,
    ) -> Leaves:
        """The leaves of a batch of shape `outer`, which may be the caller's own arrays.

        `acting()`, if given, says which entries count; any number will do for the rest.
        """
        found = {}
        for path, leaf in self._leaves:
            try:
                if leaf.shape is None:
                    found[path] = object_array(part_at(actions, path), outer)
                    continue
                array = as_array(part_at(actions, path))
                shape = outer + leaf.shape
                if acting and array.shape == shape and array.dtype.kind == "f" != leaf.dtype.kind:
                    array = array.copy()
                    array[~acting()] = 0
                if array.shape != shape:
                    raise ValueError(f"its shape is {array.shape}, not {shape}")
                found[path] = cast_exactly(as_numbers(array), leaf.dtype)
            except (ValueError, TypeError, LookupError) as error:
                raise ValueError(
                    f"the batch of actions{path_text(path)} for {owner} does not fit "
                    f"{self._space}: {misfit_reason(error)}"
                ) from None
        return found

    def first_outside(self, batch: Leaves, acting: Callable[[], Any]) -> tuple[int, ...] | None:
        """The place of the first discrete action that counts, and is none of its choices."""
        for path, (low, high) in self._choices.items():
            is_outside = (batch[path] < low) | (batch[path] > high)
            if np.count_nonzero(is_outside):
                own_axes = tuple(range(is_outside.ndim - low.ndim, is_outside.ndim))
                for place in np.argwhere(is_outside.any(axis=own_axes) & acting()).tolist():
                    return tuple(place)
        return None

    def outside_error(self, batch: Leaves, place: tuple[int, ...], whose: str) -> ValueError:
        """The error for what `first_outside` has found. An env may take -1 for its last choice."""
        action = build_value(self._space, lambda path, _: batch[path][place])
        return ValueError(f"the action of {whose} is {action}, which is outside {self._space}")

    def read_exact(self, batch: Any, outer: tuple[int, ...]) -> Leaves | None:
        """A copy of a batch, if it is an array of the very shape and dtype. A fast path."""
        path, leaf = self._leaves[0]
        if path or leaf.shape is None or type(batch) is not np.ndarray:
            return None
        fits = batch.shape == outer + leaf.shape and batch.dtype == leaf.dtype
        return {(): batch.copy()} if fits else None

    def read_together(self, batches: list[Any], count: int) -> Leaves | None:
        """Several agents' batches as `[count, agents, ...]`, if all fit exactly. A fast path."""
        path, leaf = self._leaves[0]
        if path or leaf.shape is None:
            return None
        try:
            stacked = np.array(batches)
        except (ValueError, TypeError, RuntimeError):  # Tensors refuse with the last two.
            return None
        if stacked.shape[1:] != (count, *leaf.shape) or stacked.dtype != leaf.dtype:
            return None
        return {(): stacked.swapaxes(0, 1).copy()}


def unbatched(space: Space, actions: Actions, block: int) -> Sequence[Iterable[Any]]:
    """For each member of a block, its action in each row."""
    if (block, ()) in actions:
        return actions[block, ()].swapaxes(0, 1)  # type: ignore[return-value]
    nested = build_value(space, lambda path, _: actions[block, path].swapaxes(0, 1))
    return list(map(rows_of, rows_of(nested)))

"""Stacking several agents' values, where they fit so plainly that no check could object."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Space

Stacker = Callable[[list[Any]], Any]
"""Gives the values with a leading axis, or None if any is odd."""

# Stacking a larger array takes longer than the calls that it saves.
_MOST_ENTRIES = 4096
_ARRAYS = frozenset({np.ndarray})


def stacker_for(space: Space) -> Stacker | None:
    """None unless the space is a small Box, or a Dict of them."""
    if isinstance(space, Dict):
        parts = {key: stacker for key, part in space.items() if (stacker := stacker_for(part))}
        return partial(_stack_dicts, parts) if len(parts) == len(space) else None
    if isinstance(space, Box) and space.shape and space.low.size <= _MOST_ENTRIES:
        return partial(_stack_arrays, space.shape, space.dtype)
    return None


def reward_stacker(types: frozenset[type]) -> Stacker:
    """A function that stacks rewards into an array, if all are of these types."""
    return partial(_stack_rewards, types)


def _stack_arrays(shape: tuple[int, ...], dtype: np.dtype, values: list[Any]) -> np.ndarray | None:
    if not _ARRAYS.issuperset(map(type, values)):
        return None
    try:
        stacked = np.array(values)
    except ValueError:
        return None
    fits = stacked.dtype == dtype or stacked.dtype.kind == "f" == dtype.kind
    return stacked if fits and stacked.shape[1:] == shape else None


def _stack_dicts(stackers: dict[str, Stacker], values: list[Any]) -> dict[str, Any] | None:
    keys = list(values[0]) if type(values[0]) is dict else []
    if stackers.keys() != set(keys) or not all(type(v) is dict and [*v] == keys for v in values):
        return None
    parts = {key: stackers[key]([value[key] for value in values]) for key in keys}
    return None if any(part is None for part in parts.values()) else parts


def _stack_rewards(types: frozenset[type], values: list[Any]) -> np.ndarray | None:
    return np.array(values, np.float64) if types.issuperset(map(type, values)) else None

"""Padding array spaces to a common one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from .bounds import ARRAY_SPACES, bounds, with_bounds
from .masks import by_dimension, checked_mask_size, choices

# SuperSuit's upper bound for the padding of a space with nothing above zero. Rescaled
# observations depend on it, so policies trained there need it here.
_LEAST_HIGH = 1e-5


def corner(shape: Sequence[int]) -> tuple[slice, ...]:
    """The index of the leading `shape` entries of a larger array."""
    return tuple(slice(0, length) for length in shape)


def padded(array: np.ndarray, shape: tuple[int, ...], fill: Any, dtype: Any) -> np.ndarray:
    """`array` in the leading corner of a new one that is otherwise `fill`."""
    result = np.full(shape, fill, dtype)
    result[corner(array.shape)] = array
    return result


def alike(first: Any, second: Any) -> bool:
    """Whether two spaces are array spaces of one kind, with as many dimensions."""
    same_kind = any(isinstance(first, kind) and isinstance(second, kind) for kind in ARRAY_SPACES)
    return same_kind and len(first.shape) == len(second.shape)


def covering_space(spaces: Sequence[Any]) -> Space:
    """A space that holds every zero-padded value of `spaces`, which must be `alike`."""
    shape = tuple(map(max, zip(*(space.shape for space in spaces), strict=True)))
    dtype = np.result_type(*{space.dtype for space in spaces})
    least_high = _LEAST_HIGH if dtype.kind == "f" else 0
    lowest = highest = None
    for space in spaces:
        low, high = bounds(space)
        low = padded(low, shape, low.min(initial=0), dtype)
        high = padded(high, shape, high.max(initial=least_high), dtype)
        lowest = low if lowest is None else np.minimum(lowest, low)
        highest = high if highest is None else np.maximum(highest, high)
    return with_bounds(spaces[0], lowest, highest)


def covers(outer: Any, inner: Any) -> bool:
    """Whether every value of `inner`, padded with zeros, lies in `outer`."""
    if not alike(outer, inner) or any(np.greater(inner.shape, outer.shape)):
        return False
    if isinstance(outer, Box) and not np.can_cast(inner.dtype, outer.dtype, "same_kind"):
        return False
    low, high = bounds(inner)
    if not isinstance(outer, Discrete):
        low, high = (padded(bound, outer.shape, 0, bound.dtype) for bound in (low, high))
    outer_low, outer_high = bounds(outer)
    return bool((outer_low <= low).all() and (high <= outer_high).all())


def padded_mask(own: Any, common: Any, flat: np.ndarray) -> np.ndarray:
    """A flat mask of `own` as one of `common`. A dimension that `own` lacks allows one choice."""
    checked_mask_size(common)
    parts = dict(zip(np.ndindex(own.shape), by_dimension(own, flat), strict=True))
    own_low = bounds(own)[0]
    low = bounds(common)[0]
    padded_parts = []
    for index, count in zip(np.ndindex(common.shape), choices(common), strict=True):
        part = np.ones(1, np.int8)
        before = 0
        if index in parts:
            part = parts[index]
            before = int(own_low[index] - low[index])
        padded_parts.append(np.pad(part, (before, count - len(part) - before)))
    return np.concatenate(padded_parts)

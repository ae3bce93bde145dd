"""Working out the space of a function's results, from the Box of its arguments."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from .bounds import dtype_range

_RANDOM_POINTS = 4
_IN_PLACE_OF_INFINITY = 1000.0
_ROUNDING = 1e-5


def is_beyond(space: Any, value: object) -> bool:
    """Whether an entry lies outside the bounds of a Box, by more than rounding explains."""
    value = np.asarray(value)
    if value.shape != space.shape or value.dtype.kind not in "biuf":
        return False  # Whoever relies on the shape refuses it.
    if not ((value < space.low) | (value > space.high)).any():
        return False
    nearest = np.clip(value, space.low, space.high)
    return not np.allclose(value, nearest, _ROUNDING, _ROUNDING, equal_nan=True)


def _points_within(space: Box) -> Iterator[np.ndarray]:
    """The point nearest zero, and some corners and inner points. They are always the same."""
    rng = np.random.default_rng(0)
    nearest_zero = np.clip(0.0, space.low, space.high)
    low = np.where(np.isinf(space.low), nearest_zero - _IN_PLACE_OF_INFINITY, space.low)
    high = np.where(np.isinf(space.high), nearest_zero + _IN_PLACE_OF_INFINITY, space.high)
    yield nearest_zero
    for _ in range(_RANDOM_POINTS):
        fraction = rng.random(space.shape)
        yield np.where(fraction < 0.5, space.low, space.high)
        yield low * (1 - fraction) + high * fraction


def inferred_space(function: Callable[[Any], Any], space: Box) -> Box | None:
    """A Box for the results of `function`; None if it gives no numbers at the bounds."""
    with np.errstate(all="ignore"):
        at_low = np.asarray(function(space.low))
        at_high = np.asarray(function(space.high))
        if at_low.dtype.kind not in "biuf" or np.isnan(at_low).any() or np.isnan(at_high).any():
            return None
        dtype: Any = at_low.dtype
        least, most = (-np.inf, np.inf) if dtype.kind == "f" else dtype_range(dtype)
        unbounded = Box(least, most, at_low.shape, dtype)
        low = np.minimum(at_low, at_high)
        high = np.maximum(at_low, at_high)
        if dtype.kind == "b" or (low == np.inf).any() or (high == -np.inf).any():
            return unbounded
        between_ends = Box(low, high, at_low.shape, dtype)
        for point in _points_within(space):
            with contextlib.suppress(Exception):  # The env may never show such a point.
                if is_beyond(between_ends, function(np.asarray(point, space.dtype))):
                    return unbounded
    return between_ends

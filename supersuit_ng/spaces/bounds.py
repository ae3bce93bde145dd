"""Box, Discrete, MultiDiscrete and MultiBinary, all seen as arrays between two bounds."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Space

from .tree import build_value, leaves, part_at, replace_parts
from .values import as_array

ARRAY_SPACES = (Box, Discrete, MultiDiscrete, MultiBinary)
ARRAY_SPACE_NAMES = "Box, Discrete, MultiDiscrete or MultiBinary"
MAX_ENTRIES = 2**28
LARGE = 2**16

SpaceT = TypeVar("SpaceT", bound=Space)


def is_array_space(space: Space) -> bool:
    """Whether a space, which may be nested, has leaves and all of them are array spaces."""
    found = [isinstance(leaf, ARRAY_SPACES) for _, leaf in leaves(space)]
    return bool(found) and all(found)


def bounds(space: Space) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest value of an array space, both inclusive."""
    if isinstance(space, Box):
        return space.low, space.high
    if isinstance(space, MultiBinary):
        return np.zeros(space.shape, space.dtype), np.ones(space.shape, space.dtype)
    if not isinstance(space, (Discrete, MultiDiscrete)):
        raise ValueError(f"{space} has no bounds: it is not a {ARRAY_SPACE_NAMES}")
    counts = space.n if isinstance(space, Discrete) else space.nvec
    return np.asarray(space.start, space.dtype), np.asarray(space.start + counts - 1, space.dtype)


def with_bounds(like: Space, low: Any, high: Any) -> Any:
    """A space of the same kind as `like`, with the shape and dtype of the new bounds."""
    low = np.asarray(low)
    high = np.asarray(high)
    dtype: Any = low.dtype
    if isinstance(like, Discrete):
        return Discrete(int(high) - int(low) + 1, start=int(low), dtype=dtype)
    if isinstance(like, MultiDiscrete):
        return MultiDiscrete(high - low + 1, start=low, dtype=dtype)
    if isinstance(like, MultiBinary):
        return MultiBinary(low.size if low.ndim == 1 else low.shape)
    return compacted(Box(low, high, dtype=dtype))


def is_large_and_uniform(array: np.ndarray) -> bool:
    """Whether one entry could stand for the whole array, with a saving that matters."""
    return array.size > LARGE and bool(array.min() == array.max())


def compacted(space: SpaceT) -> SpaceT:
    """A (nested) space of our own, whose Boxes no longer keep two large arrays of equal flags."""
    for _, leaf in leaves(space):
        for name in ("bounded_below", "bounded_above") if isinstance(leaf, Box) else ():
            flags = getattr(leaf, name)
            if is_large_and_uniform(flags):
                setattr(leaf, name, np.broadcast_to(flags.flat[0], flags.shape))
    return space


def is_finite(space: Box) -> bool:
    """Whether a Box has two bounds for every entry, an integer Box included."""
    return space.is_bounded() and bool(np.isfinite([space.low, space.high]).all())


def has_nan(space: Space, value: object) -> bool:
    """Whether a value of a (nested) array space holds a NaN anywhere."""
    return any(np.isnan(as_array(part_at(value, path))).any() for path, _ in leaves(space))


def blank(space: Space) -> Any:
    """The value of a (nested) array space that is nearest to zero."""
    return build_value(space, lambda _, leaf: typed(np.clip(0, *bounds(leaf)), leaf))


def typed(value: object, space: Space) -> Any:
    """A copy of `value` as the leaf `space` holds it: a NumPy scalar or an array."""
    array = as_array(value, space.dtype).copy()
    return array[()] if isinstance(space, Discrete) else array


def as_member(space: Space, value: Any) -> Any:
    """A value written by hand, such as a list, in the space's own types; None if it is outside."""

    def member_leaf(path: Any, leaf: Any) -> Any:
        given = part_at(value, path)
        converted = typed(given, leaf)
        if leaf.dtype.kind != "f" and not np.array_equal(converted, given):
            raise ValueError("not a whole number")
        return converted

    try:
        member = build_value(space, member_leaf)
    except (TypeError, ValueError, LookupError, OverflowError):
        return None
    return member if space.contains(member) else None


def with_zero(space: Space) -> Any:
    """A (nested) array space, widened where it lacks zero; the same object if nowhere."""
    widened = {}
    for path, leaf in leaves(space):
        low, high = bounds(leaf)
        if (low > 0).any() or (high < 0).any():
            zero = np.zeros_like(low)
            widened[path] = with_bounds(leaf, np.minimum(low, zero), np.maximum(high, zero))
    return replace_parts(space, widened)


def dtype_range(dtype: np.dtype) -> tuple[Any, Any]:
    """The lowest and the highest finite value of a dtype."""
    if dtype.kind == "b":
        return 0, 1
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def check_size(name: str, shape: Sequence[int]) -> None:
    """Refuse an observation so large that building its space would exhaust the memory."""
    if math.prod(shape) > MAX_ENTRIES:
        raise ValueError(
            f"{name} would make an observation of shape {tuple(shape)}; "
            f"the limit is {MAX_ENTRIES:,} entries"
        )

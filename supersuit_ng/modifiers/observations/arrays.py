"""Modifiers that change an observation's dtype or shape."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from ..._util.arguments import several, whole_number
from ...spaces.bounds import ARRAY_SPACE_NAMES, ARRAY_SPACES, dtype_range, with_bounds
from ...spaces.fitting import Fit
from ...spaces.tree import path_text
from ..core.base import Agents, Keys
from ..core.batch_modifier import BatchModifier
from ..core.context import Slots


class ArrayModifier(BatchModifier):
    """A modifier for every space whose values are arrays or numbers."""

    takes = f"a {ARRAY_SPACE_NAMES}"

    def fits(self, space: Space) -> bool:
        return isinstance(space, ARRAY_SPACES)


class BoxModifier(BatchModifier):
    """A modifier for Boxes of any shape."""

    takes = "a Box (Flatten makes one of any other space)"

    def fits(self, space: Space) -> bool:
        return isinstance(space, Box)


def fitted_bounds(modifier: BatchModifier, space: Box, *limits: np.ndarray) -> list[np.ndarray]:
    """Bounds that the user gave, as numbers or arrays, with one for each entry of `space`."""
    try:
        return [np.broadcast_to(limit, space.shape) for limit in limits]
    except ValueError:
        raise modifier.unfit(space, "give bounds of its shape, or plain numbers") from None


def float_dtype(space: Box) -> np.dtype:
    """The dtype for results that are no longer whole numbers."""
    return space.dtype if space.dtype.kind == "f" else np.dtype(np.float32)


class Cast(BoxModifier):
    """Convert observations to `dtype`.

    Floats become integers by dropping the fraction. A value beyond the new dtype's range
    becomes the nearest one within it, instead of wrapping round. A NaN is a `ValueError`, unless
    the new dtype is a float.

    Args:
        dtype: A NumPy dtype, or its name.
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> ss.wrap(gymnasium.make("Pendulum-v1"), ss.Cast("float64")).observation_space.dtype
    dtype('float64')
    """

    fit = Fit("any")

    def __init__(self, dtype: Any, *, keys: Keys = None, agents: Agents = None) -> None:
        super().__init__(keys=keys, agents=agents)
        if dtype is None or np.dtype(dtype).kind not in "biuf":
            raise TypeError(f"Cast needs a numeric dtype such as 'float32', not {dtype!r}")
        self.dtype = np.dtype(dtype)

    def observation_space(self, space: Box) -> Space:
        self._limits = None
        self._refuses_nan = space.dtype.kind == "f" and self.dtype.kind != "f"
        if self.dtype.kind == "b":
            return Box(0, 1, space.shape, self.dtype)
        if not np.can_cast(space.dtype, self.dtype):
            self._limits = _shared_range(space.dtype, self.dtype)
        low = self._cast(space.low)
        high = self._cast(space.high)
        if self.dtype.kind == "f":
            low[np.isinf(space.low)] = -np.inf
            high[np.isinf(space.high)] = np.inf
        return with_bounds(space, low, high)

    @BatchModifier.stateless
    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> np.ndarray:
        if self._refuses_nan and (is_nan := np.isnan(observations)).any():
            raise ValueError(
                f"Cast got a NaN in the observation{path_text(self.leaf_path)} of "
                f"{self.culprit(slots, is_nan)}, and {self.dtype} has none. Replace it with "
                "TransformObservation"
            )
        return self._cast(observations)

    def _cast(self, array: np.ndarray) -> np.ndarray:
        return np.array(array if self._limits is None else array.clip(*self._limits), self.dtype)


def _shared_range(old: np.dtype, new: np.dtype) -> tuple[Any, Any]:
    """The extreme values of `old` that `new` can hold."""
    old_low, old_high = dtype_range(old)
    new_low, new_high = dtype_range(new)
    low = old.type(max(old_low, new_low))
    high = old.type(min(old_high, new_high))
    if high.item() > new_high:  # 2**31 - 1, say, was rounded up to a float.
        high = np.nextafter(high, old.type(0))
    return low, high


class Reshape(BoxModifier):
    """Give observations a new `shape` with as many entries. One length may be -1.

    Args:
        shape: The new lengths.
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> ss.wrap(gymnasium.make("CartPole-v1"), ss.Reshape((2, -1))).observation_space.shape
    (2, 2)
    """

    fit = Fit("same or flat")

    def __init__(
        self, shape: int | Iterable[int], *, keys: Keys = None, agents: Agents = None
    ) -> None:
        super().__init__(keys=keys, agents=agents)
        name = "each length of Reshape's shape"
        self.shape = tuple(whole_number(name, n, -1) for n in several("Reshape's shape", shape))
        if 0 in self.shape or self.shape.count(-1) > 1:
            raise ValueError(f"Reshape's shape may have one -1 and no 0, unlike {self.shape}")

    def observation_space(self, space: Box) -> Space:
        size = space.low.size
        known = abs(math.prod(self.shape))
        if size % known if -1 in self.shape else size != known:
            raise self.unfit(space, f"choose a shape with {size} entries, unlike {self.shape}")
        self._outer = with_bounds(
            space, space.low.reshape(self.shape), space.high.reshape(self.shape)
        )
        return self._outer

    @BatchModifier.stateless
    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> np.ndarray:
        return observations.reshape(len(observations), *self._outer.shape)

"""Modifiers that move or limit the values of an observation."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from ..._util.arguments import finite_number, interval
from ...spaces.bounds import dtype_range, is_finite, with_bounds
from ...spaces.fitting import Fit
from ..core.base import Agents, Keys
from ..core.batch_modifier import BatchModifier
from ..core.batches import numbers_of
from ..core.context import Slots
from .arrays import BoxModifier, fitted_bounds, float_dtype


class RescaleObservation(BoxModifier):
    """Map each entry's own bounds, which must be finite, onto `low` to `high`.

    Floats keep their dtype and integers become float32. An entry whose bounds are equal
    becomes `low`.

    Args:
        low: What an entry's lower bound becomes.
        high: What its upper bound becomes.
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> ss.wrap(gymnasium.make("Pendulum-v1"), ss.RescaleObservation()).observation_space
    Box(0.0, 1.0, (3,), float32)
    """

    fit = Fit("same", "any")

    def __init__(
        self, low: Any = 0.0, high: Any = 1.0, *, keys: Keys = None, agents: Agents = None
    ) -> None:
        super().__init__(keys=keys, agents=agents)
        self.low, self.high = interval("RescaleObservation", low, high, strict=True)

    def observation_space(self, space: Box) -> Space:
        self._dtype = float_dtype(space)
        low, high = fitted_bounds(self, space, self.low, self.high)
        with np.errstate(over="ignore"):
            span = space.high.astype(np.float64) - space.low
        if not is_finite(space) or np.isinf(span).any():
            raise self.unfit(
                space,
                "its bounds must be finite. Set some with ClipObservation, "
                "or use NormalizeObservation",
            )
        fits_float32 = space.dtype.itemsize <= 2 or space.dtype == np.float32
        self._work: Any = np.float32 if fits_float32 and (span < 1e38).all() else np.float64
        work = self._work
        old_low: Any = space.low.astype(work)
        span = space.high.astype(work) - old_low
        steps = [
            (np.subtract, old_low, 0),
            (np.divide, np.where(span > 0, span, 1), 1),
            (np.multiply, high - low, 1),
            (np.add, low, 0),
        ]
        self._steps = [(f, _compact(x, work)) for f, x, idle in steps if np.any(x != idle)]
        outer = with_bounds(space, low.astype(self._dtype), high.astype(self._dtype))
        if (self._rescaled(space.high) > outer.high).any():
            self._steps.append((np.minimum, _compact(outer.high, work)))
        if (self._rescaled(space.low) < outer.low).any():
            self._steps.append((np.maximum, _compact(outer.low, work)))
        return outer

    @BatchModifier.stateless
    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> np.ndarray:
        return self._rescaled(observations)

    def _rescaled(self, obs: np.ndarray) -> np.ndarray:
        obs = np.asarray(obs, self._work)
        for operation, operand in self._steps:
            obs = operation(obs, operand)
        return np.asarray(obs, self._dtype)


def _compact(operand: Any, dtype: Any) -> np.ndarray:
    """One number in place of a large array that holds no other."""
    array = np.array(operand, dtype)
    return np.array(array.flat[0]) if array.size > 256 and np.ptp(array) == 0 else array


class ClipObservation(BoxModifier):
    """Clip observations, and the space's bounds, to `low` and `high`: numbers or arrays.

    It gives an unbounded space the finite bounds that `RescaleObservation` needs. Integers are
    clipped to the whole numbers within the range.

    Args:
        low: The lower bound: a number, or an array for each entry.
        high: The upper bound, likewise.
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> ss.wrap(gymnasium.make("Pendulum-v1"), ss.ClipObservation(-2, 2)).observation_space.high
    array([1., 1., 2.], dtype=float32)
    """

    fit = Fit("same", "whole")

    def __init__(self, low: Any, high: Any, *, keys: Keys = None, agents: Agents = None) -> None:
        super().__init__(keys=keys, agents=agents)
        self.low, self.high = interval("ClipObservation", low, high)

    def observation_space(self, space: Box) -> Space:
        low, high = fitted_bounds(self, space, self.low, self.high)
        if space.dtype.kind != "f":
            # Beyond 2**62, rounding to a float could carry a bound out of int64.
            least, most = np.clip(np.array(dtype_range(space.dtype), float), -(2.0**62), 2.0**62)
            low = np.clip(np.ceil(low), least, most)
            high = np.clip(np.floor(high), least, most)
            if (low > high).any():
                raise self.unfit(space, "no whole number is in that range. Cast to floats first")
        self._low = low.astype(space.dtype)
        self._high = high.astype(space.dtype)
        return with_bounds(space, self._clipped(space.low), self._clipped(space.high))

    @BatchModifier.stateless
    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> np.ndarray:
        return self._clipped(observations)

    def _clipped(self, obs: np.ndarray) -> np.ndarray:
        return np.asarray(np.minimum(np.maximum(obs, self._low), self._high), self._low.dtype)


class ObservationNoise(BoxModifier):
    """Add Gaussian noise with the deviation `std`, drawn once for each turn, from the reset's seed.

    The space stays as it is: the result is clipped to it, and rounded if it is of integers.

    Args:
        std: The standard deviation, in the observation's own units.
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.ObservationNoise(0.1))
    >>> bool((env.reset(seed=0)[0] == env.reset(seed=0)[0]).all())
    True
    """

    fit = Fit("same", "whole")

    def __init__(self, std: float, *, keys: Keys = None, agents: Agents = None) -> None:
        super().__init__(keys=keys, agents=agents)
        self.std = finite_number("ObservationNoise's std", std, 0)

    def observation_space(self, space: Box) -> Space:
        self._space = space
        self._noise = np.zeros((self.num_slots, *space.shape))
        return space

    def reset(self, slots: Slots) -> None:
        self._draw(numbers_of(slots)[self.have_joined(slots)])

    def _draw(self, slots: np.ndarray) -> None:
        for slot, generator in zip(slots.tolist(), self.generators(slots), strict=True):
            self._noise[slot] = generator.normal(0, self.std, self._space.shape)

    def observations(self, observations: np.ndarray, slots: Slots, is_turn: bool) -> np.ndarray:
        space = self._space
        noisy = observations + self._noise[slots]
        if is_turn:
            self._draw(numbers_of(slots))
        noisy = noisy if space.dtype.kind == "f" else np.rint(noisy)
        return np.clip(noisy, space.low, space.high).astype(space.dtype)

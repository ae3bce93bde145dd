"""Modifiers that show an agent its earlier observations."""

import copy
from collections import deque
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Discrete, Space

from ..._util.arguments import one_of, whole_number
from ...spaces.bounds import (
    blank,
    bounds,
    check_size,
    typed,
    with_bounds,
    with_zero,
)
from ...spaces.fitting import Fit
from ..core.batchable import Batchable
from .arrays import ArrayModifier


class FrameStack(Batchable, ArrayModifier):
    """Show the last `size` observations, oldest first, along `axis` -1 or 0.

    A 2-D frame gains an axis and any other is joined along one that it has: with `size=4`,
    (3,) becomes (12,), (4, 5) becomes (4, 5, 4) and (4, 5, 3) becomes (4, 5, 12). `Discrete(n)`
    becomes `Discrete(n ** size)`, with the newest frame as the lowest digit. `fill` says what
    stands before the episode's start: the "first" frame, or "zeros", which widens the space if
    it lacks zero.

    >>> ss.wrap(gymnasium.make("CartPole-v1"), ss.FrameStack(4)).observation_space.shape
    (16,)
    """

    returns_copies = True

    def __init__(self, size: int, axis: int = -1, fill: str = "first", **selection: Any) -> None:
        super().__init__(**selection)
        self.size = whole_number("FrameStack's size", size)
        self.axis = int(one_of("FrameStack's axis", axis, (-1, 0)))
        self.fill = one_of("FrameStack's fill", fill, ("first", "zeros"))

    def observation_space(self, space: Any) -> Space:
        if self.fill == "zeros":
            space = with_zero(space)
        self._fit = Fit("same", "in range" if isinstance(space, Discrete) else "dtype")
        self._stack: Any
        if isinstance(space, Discrete):
            if int(space.n) ** min(self.size, 64) >= 2**63:
                raise self.unfit(
                    space, f"int64 can't count the stacks of {self.size}. Apply Flatten first"
                )
            self._stack = _Digits(space, self.size)
        else:
            check_size("FrameStack", (self.size, *space.shape))
            self._stack = _Frames(space, self.size, self.axis)
        return self._stack.outer_space(space)

    def reset(self) -> None:
        self._stack.clear()
        self._awaits_first = self.fill == "first"

    def observation(self, obs: Any) -> Any:
        if self._awaits_first:
            self._stack.fill_with(obs)
        return self._stack.ending_in(obs)

    def remember(self, obs: Any) -> None:
        self._awaits_first = False
        self._stack.advance()

    def _batched(self, copies: Sequence[Self]) -> Self | None:
        if any(modifier._awaits_first for modifier in copies):
            return None
        batched = copy.copy(self)
        batched._stack = self._stack.batched([modifier._stack for modifier in copies])
        return batched

    def _unbatch(self, copies: Sequence[Self]) -> None:
        self._stack.unbatch([modifier._stack for modifier in copies])


class _Frames:
    """A stack of arrays, whose newest slot is scratch until `advance` makes it history."""

    def __init__(self, space: Any, size: int, axis: int) -> None:
        shape = space.shape or (1,)
        if len(shape) == 2:
            shape = (*shape, 1) if axis else (1, *shape)
        self._frame_shape, self._size, self._axis = shape, size, axis
        self._stack = self._repeated(np.zeros(space.shape, space.dtype))
        length = shape[axis]
        newest = (size - 1) * length
        slot = newest if len(space.shape) == 2 else slice(newest, None)
        self._slot = (..., slot) if axis else (..., slot, *[slice(None)] * (len(shape) - 1))
        # Moving every entry back by one frame's run is a single flat copy, even channels-last.
        self._shift = (length if axis else self._stack.size // size) * self._stack.itemsize

    def _repeated(self, frame: Any) -> np.ndarray:
        return np.concatenate([np.reshape(frame, self._frame_shape)] * self._size, self._axis)

    def outer_space(self, space: Space) -> Space:
        return with_bounds(space, *map(self._repeated, bounds(space)))

    def clear(self) -> None:
        self._stack.fill(0)

    def fill_with(self, frame: Any) -> None:
        self._stack[...] = self._repeated(frame)

    def ending_in(self, frame: Any) -> np.ndarray:
        self._stack[self._slot] = frame
        return self._stack.copy()

    def advance(self) -> None:
        flat, shift = self._stack.data.cast("B"), self._shift
        flat[:-shift] = flat[shift:]

    def batched(self, stacks: list[Self]) -> Self:
        # What `advance` moves from one agent's row into another's lands in the scratch slot.
        batched = copy.copy(self)
        batched._stack = np.array([frames._stack for frames in stacks])
        return batched

    def unbatch(self, stacks: list[Self]) -> None:
        for frames, row in zip(stacks, self._stack, strict=True):
            frames._stack[...] = row


class _Digits:
    """A stack of Discrete values, as the digits of one number."""

    def __init__(self, space: Discrete, size: int) -> None:
        self._base, self._start = int(space.n), int(space.start)
        self._count = self._base**size
        self._ones = (self._count - 1) // (self._base - 1) if self._base > 1 else 0
        self._history = self._shown = 0

    def outer_space(self, space: Space) -> Space:
        return Discrete(self._count)

    def clear(self) -> None:
        self.fill_with(0)

    def fill_with(self, value: Any) -> None:
        self._history = (int(value) - self._start) * self._ones

    def ending_in(self, value: Any) -> np.int64:
        self._shown = (self._history * self._base + int(value) - self._start) % self._count
        return np.int64(self._shown)

    def advance(self) -> None:
        self._history = self._shown


class _RecentFrames(ArrayModifier):
    """Keeps copies of the last `_kept` observations."""

    _kept: int

    def observation_space(self, space: Space) -> Space:
        self._space = space
        return space

    def reset(self) -> None:
        self._recent: deque[Any] = deque(maxlen=self._kept)

    def remember(self, obs: Any) -> None:
        self._recent.append(typed(obs, self._space))


class MaxObservation(_RecentFrames):
    """Show each entry's maximum over the last `memory` observations, to undo flicker.

    Early in an episode it is the maximum of those that there are.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.MaxObservation(2))
    >>> first, _ = env.reset(seed=0)
    >>> bool((env.step(0)[0] >= first).all())
    True
    """

    returns_copies = True

    def __init__(self, memory: int = 2, **selection: Any) -> None:
        super().__init__(**selection)
        self.memory = whole_number("MaxObservation's memory", memory)
        self._kept = self.memory - 1

    def observation(self, obs: Any) -> Any:
        obs = np.asarray(obs, self._space.dtype)
        for earlier in self._recent:
            obs = np.maximum(obs, earlier)
        return obs if self._recent and obs.ndim else typed(obs, self._space)


class DelayObservation(_RecentFrames):
    """Show the observation of `delay` turns ago, and zeros until there is one.

    The space is widened if it lacks zero. An `action_mask` is not delayed.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.DelayObservation(1))
    >>> env.reset(seed=0)[0].tolist()
    [0.0, 0.0, 0.0, 0.0]
    """

    def __init__(self, delay: int, **selection: Any) -> None:
        super().__init__(**selection)
        self.delay = self._kept = whole_number("DelayObservation's delay", delay, 0)

    def observation_space(self, space: Space) -> Space:
        self._space = with_zero(space) if self.delay else space
        self._zeros = blank(self._space)
        return self._space

    def observation(self, obs: Any) -> Any:
        if not self.delay:
            return typed(obs, self._space)
        return self._recent[0] if len(self._recent) == self.delay else self._zeros

"""`FrameLayout`: where the frames lie in a `FrameStack`."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, Space

from ...spaces.bounds import bounds, check_size, with_bounds


class FrameLayout:
    """Stacks of `size` frames of a space, along `axis`. Its methods take batches too."""

    def __init__(self, space: Any, size: int, axis: int) -> None:
        check_size("FrameStack", (size, *space.shape))
        self._space = space
        self._size = size
        self._gains_an_axis = len(space.shape) in (0, 2)
        frame = list(space.shape)
        if self._gains_an_axis:
            frame.insert(len(frame) if axis else 0, 1)
        self._axis = axis or -len(frame)
        length = frame[self._axis]
        frame[self._axis] *= size
        self.shape = tuple(frame)
        """That of one stack."""
        behind = frame[len(frame) + self._axis + 1 :]
        last = -1 if self._gains_an_axis else slice((size - 1) * length, None)
        self.newest: tuple[Any, ...] = (..., last, *[slice(None)] * len(behind))
        """The index of the newest frame in a stack."""
        self._shift = length * int(np.prod(behind))
        self._digits = None
        if isinstance(space, Discrete):
            self._digits = int(space.n) ** np.arange(size, dtype=np.int64)[::-1]

    def outer_space(self) -> Space:
        """The space of what is `shown`."""
        if self._digits is not None:
            return Discrete(int(self._space.n) ** self._size)
        return with_bounds(self._space, *map(self.repeated, bounds(self._space)))

    def repeated(self, frame: np.ndarray) -> np.ndarray:
        """A stack that has this frame throughout."""
        frame = np.expand_dims(frame, self._axis) if self._gains_an_axis else frame
        return np.concatenate([frame] * self._size, self._axis)

    def shifted(self, stack: np.ndarray) -> np.ndarray:
        """The same array, with each frame one place older. The newest is left undefined."""
        # A single flat copy does it, even channels-last: what spills over lands in the newest.
        flat = stack.reshape(-1)
        flat[: -self._shift] = flat[self._shift :]
        return flat.reshape(stack.shape)

    def shown(self, stack: np.ndarray) -> Any:
        """A copy of a stack, or for a Discrete the number whose digits are its frames."""
        if self._digits is None:
            return stack.copy()
        return (stack.astype(np.int64) - int(self._space.start)) @ self._digits

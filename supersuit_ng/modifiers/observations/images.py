"""Modifiers for images: (height, width), or with channels as a last or a first axis."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from ..._util.arguments import one_of, whole_number
from ...spaces.bounds import check_size, with_bounds
from ...spaces.fitting import Fit
from ...spaces.tree import Path
from ..core.base import Agents, Keys
from ..core.modifier import LeafModifier
from .resampling import Interpolation, resampler

_LUMA = np.array([0.299, 0.587, 0.114])
_PIXELS_AT_ONCE = 16384  # More leave the cache, and miss the fast kernel of some BLAS builds.
_CHANNEL_NAMES = {"R": 0, "G": 1, "B": 2}


def _looks_channels_first(shape: tuple[int, ...]) -> bool:
    """As (3, 32, 32) and the stack (12, 20, 20) do, and the board (6, 7, 8) does not."""
    if len(shape) != 3:
        return False
    first, *sides = shape
    is_square = sides[0] == sides[1]
    return min(sides) > max(4, first if is_square or first <= 4 else 2 * first)


class ImageModifier(LeafModifier):
    """A modifier for Boxes with two or three dimensions, too large to gain by stacking."""

    takes = "an image, a Box of shape (height, width) or (height, width, channels)"
    channels_first: bool | None = None

    def __init__(
        self, *, channels_first: bool | None = None, keys: Keys = None, agents: Agents = None
    ) -> None:
        super().__init__(keys=keys, agents=agents)
        self.channels_first = one_of("channels_first", channels_first, (None, True, False))

    def fits(self, space: Space) -> bool:
        return isinstance(space, Box) and len(space.shape) in (2, 3)

    def needed_fits(self, space: Space) -> Mapping[Path, Fit | None]:
        return {(): Fit()}

    def _space_with_channels_last(self, space: Box) -> Box:
        if self.channels_first is None and _looks_channels_first(space.shape):
            name = type(self).__name__
            raise self.unfit(
                space,
                f"its channels seem to come first. If they do, use {name}(..., "
                "channels_first=True), and if not, channels_first=False",
            )
        if not self.channels_first:
            return space
        return with_bounds(space, self._channels_last(space.low), self._channels_last(space.high))

    def _channels_last(self, image: np.ndarray) -> np.ndarray:
        return image.transpose(1, 2, 0) if self.channels_first and image.ndim == 3 else image

    def _channels_as_given(self, image: np.ndarray) -> np.ndarray:
        return image.transpose(2, 0, 1) if self.channels_first and image.ndim == 3 else image


class _Rearrangement(ImageModifier, ABC):
    """A modifier that only picks or moves entries, so that bounds go the way of values."""

    @abstractmethod
    def _rearranged(self, array: np.ndarray) -> np.ndarray: ...

    def observation_space(self, space: Box) -> Space:
        self._dtype = space.dtype
        return with_bounds(space, self._rearranged(space.low), self._rearranged(space.high))

    def observation(self, obs: Any) -> np.ndarray:
        return self._rearranged(np.asarray(obs, self._dtype))


class Grayscale(ImageModifier):
    """Reduce (height, width, channels) to (height, width), keeping the dtype.

    Three channels are RGB and become their luma (ITU-R BT.601), as do four, whose alpha is ignored.
    Any other count is averaged. Integers are rounded down, and a grey pixel keeps its value.

    Args:
        channel: An index, or "R", "G" or "B", to pick one channel instead, which is faster.
        channels_first: True for (channels, height, width). A shape that looks like that, such as
            (3, 84, 84), is a `ValueError` until you pass True or False.
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> ss.wrap(pettingzoo.make("parallel", "butterfly/pistonball-v6"), ss.Grayscale()
    ...         ).observation_space("piston_0")
    Box(0, 255, (457, 120), uint8)
    """

    takes = "a Box of shape (height, width, channels)"

    def __init__(
        self,
        channel: int | str | None = None,
        *,
        channels_first: bool | None = None,
        keys: Keys = None,
        agents: Agents = None,
    ) -> None:
        super().__init__(channels_first=channels_first, keys=keys, agents=agents)
        if isinstance(channel, str):
            channel = _CHANNEL_NAMES[one_of("Grayscale's channel", channel, _CHANNEL_NAMES)]
        self.channel = None if channel is None else whole_number("Grayscale's channel", channel, 0)

    def fits(self, space: Space) -> bool:
        return isinstance(space, Box) and len(space.shape) == 3

    def observation_space(self, space: Box) -> Space:
        space = self._space_with_channels_last(space)
        self._dtype = space.dtype
        self._shape = space.shape[:2]
        count = space.shape[2]
        if self.channel is not None:
            if self.channel >= count:
                raise self.unfit(space, f"it has no channel {self.channel}. Choose a lower one")
            return with_bounds(space, space.low[..., self.channel], space.high[..., self.channel])
        weights = np.append(_LUMA, 0)[:count] if count in (3, 4) else np.full(count, 1 / count)
        self._low = space.low.min(axis=2)
        self._high = space.high.max(axis=2)
        self._bytes = space.dtype == np.uint8 and count <= 4
        if self._bytes:
            # Exact results are multiples of 0.001 or coarser, so this nudge outweighs float32's
            # error, which would turn 255 into 254, and never reaches the next whole number.
            self._weights = (weights * (1 + 2e-6)).astype(np.float32)
        else:
            self._weights = weights
        return with_bounds(space, self._low, self._high)

    def observation(self, obs: Any) -> np.ndarray:
        obs = self._channels_last(np.asarray(obs, self._dtype))
        if self.channel is not None:
            return obs[..., self.channel]
        pixels = obs.reshape(-1, len(self._weights))
        if self._bytes:
            return self._gray_bytes(pixels).reshape(self._shape)
        gray = (pixels.astype(self._weights.dtype) @ self._weights).reshape(self._shape)
        if self._dtype.kind != "f":
            gray = np.floor(gray + 1e-5)
        return np.clip(gray, self._low, self._high).astype(self._dtype)

    def _gray_bytes(self, pixels: np.ndarray) -> np.ndarray:
        gray = np.empty(len(pixels), np.uint8)
        for start in range(0, len(pixels), _PIXELS_AT_ONCE):
            part = slice(start, start + _PIXELS_AT_ONCE)
            gray[part] = pixels[part].astype(np.float32) @ self._weights
        return gray


class Resize(ImageModifier):
    """Resize images to `width` by `height`, keeping the dtype and the channels.

    Each channel's new bounds are the widest of its old ones.

    Args:
        width: The new number of columns.
        height: The new number of rows.
        interpolation: "bilinear" (within 2 levels of OpenCV's `INTER_LINEAR` on bytes), "nearest",
            or "area", the mean of the pixels covered, which loses no thin lines when shrinking.
        channels_first: As for `Grayscale`.
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> ss.wrap(pettingzoo.make("parallel", "butterfly/pistonball-v6"), ss.Resize(32, 64)
    ...         ).observation_space("piston_0")
    Box(0, 255, (64, 32, 3), uint8)
    """

    def __init__(
        self,
        width: int,
        height: int,
        interpolation: Interpolation = "bilinear",
        *,
        channels_first: bool | None = None,
        keys: Keys = None,
        agents: Agents = None,
    ) -> None:
        super().__init__(channels_first=channels_first, keys=keys, agents=agents)
        self.width = whole_number("Resize's width", width)
        self.height = whole_number("Resize's height", height)
        self.interpolation = one_of(
            "Resize's interpolation", interpolation, ("bilinear", "nearest", "area")
        )
        check_size("Resize", (self.height, self.width))

    def observation_space(self, space: Box) -> Space:
        space = self._space_with_channels_last(space)
        shape = (self.height, self.width, *space.shape[2:])
        check_size("Resize", shape)
        self._dtype = space.dtype
        self._resample = resampler(self.interpolation, space.shape, *shape[:2], space.dtype)
        self._low = space.low.min(axis=(0, 1))
        self._high = space.high.max(axis=(0, 1))
        # Small integers round back into range; wider types can end up one step outside.
        self._may_overshoot = space.dtype.itemsize > 1
        low = self._channels_as_given(np.broadcast_to(self._low, shape))
        high = self._channels_as_given(np.broadcast_to(self._high, shape))
        return with_bounds(space, low, high)

    def observation(self, obs: Any) -> np.ndarray:
        image = self._resample(self._channels_last(np.asarray(obs, self._dtype)))
        if self._may_overshoot:
            image = np.clip(image, self._low, self._high)
        return self._channels_as_given(image)


class Crop(_Rearrangement):
    """Keep `height` rows from `top` and `width` columns from `left`, all within the image.

    Args:
        top: The first row to keep.
        left: The first column to keep.
        height: How many rows to keep.
        width: How many columns to keep.
        channels_first: As for `Grayscale`.
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> ss.wrap(pettingzoo.make("parallel", "butterfly/pistonball-v6"), ss.Crop(57, 0, 400, 120)
    ...         ).observation_space("piston_0").shape
    (400, 120, 3)
    """

    def __init__(
        self,
        top: int,
        left: int,
        height: int,
        width: int,
        *,
        channels_first: bool | None = None,
        keys: Keys = None,
        agents: Agents = None,
    ) -> None:
        super().__init__(channels_first=channels_first, keys=keys, agents=agents)
        self.top = whole_number("Crop's top", top, 0)
        self.left = whole_number("Crop's left", left, 0)
        self.bottom = self.top + whole_number("Crop's height", height)
        self.right = self.left + whole_number("Crop's width", width)

    def observation_space(self, space: Box) -> Space:
        height, width = self._space_with_channels_last(space).shape[:2]
        if self.bottom > height or self.right > width:
            raise self.unfit(space, f"it ends before ({self.bottom}, {self.right}). Crop less")
        return super().observation_space(space)

    def _rearranged(self, array: np.ndarray) -> np.ndarray:
        cropped = self._channels_last(array)[self.top : self.bottom, self.left : self.right]
        return self._channels_as_given(cropped)


class ChannelsFirst(_Rearrangement):
    """Turn (height, width, channels) into torch's (channels, height, width); 2-D gets one channel.

    Args:
        channels_first: As for `Grayscale`. An image that has them first stays as it is.
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> ss.wrap(pettingzoo.make("parallel", "butterfly/pistonball-v6"), ss.ChannelsFirst()
    ...         ).observation_space("piston_0").shape
    (3, 457, 120)
    """

    def observation_space(self, space: Box) -> Space:
        self._space_with_channels_last(space)
        return super().observation_space(space)

    def _rearranged(self, array: np.ndarray) -> np.ndarray:
        return array[None] if array.ndim == 2 else self._channels_last(array).transpose(2, 0, 1)

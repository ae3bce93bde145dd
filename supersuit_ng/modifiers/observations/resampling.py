"""Resizing images with NumPy, from tables that are built once for each pair of sizes."""

import functools
import math
from collections.abc import Callable
from typing import Literal

import numpy as np

Interpolation = Literal["bilinear", "nearest", "area"]
Resampler = Callable[[np.ndarray], np.ndarray]


@functools.lru_cache(maxsize=32)
def resampler(
    interpolation: str, shape: tuple[int, ...], height: int, width: int, dtype: np.dtype
) -> Resampler:
    """A function that resizes images of this shape and dtype. Agents share it."""
    if interpolation == "nearest" or shape[:2] == (height, width):
        return _Nearest(shape, height, width)
    if interpolation == "area":
        return _Area(shape, height, width, dtype)
    return _Bilinear(shape, height, width, dtype)


def _working_dtype(dtype: np.dtype) -> np.dtype:
    return np.result_type(dtype, np.float32)


def _rows_of(image: np.ndarray, indices: np.ndarray) -> np.ndarray:
    # `take` is three times faster, but would first copy the whole of a strided image.
    return image.take(indices, axis=0) if image.flags.c_contiguous else image[indices]


def _restored(image: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind != "f" and image.dtype.kind == "f":
        np.rint(image, out=image)
    return image.astype(dtype, copy=False)


class _Nearest:
    """The pixel under each new pixel's centre."""

    def __init__(self, shape: tuple[int, ...], height: int, width: int) -> None:
        self._rows, self._columns = (
            (2 * np.arange(new) + 1) * old // (2 * new)
            for old, new in zip(shape[:2], (height, width), strict=True)
        )

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return _rows_of(image, self._rows).take(self._columns, axis=1)


class _Bilinear:
    """Two taps along each axis, with pixel centres at half steps as in OpenCV."""

    def __init__(self, shape: tuple[int, ...], height: int, width: int, dtype: np.dtype) -> None:
        self._dtype = dtype
        # Bytes are blended in 8.8 fixed point, several times faster than in floats.
        self._fixed_point = dtype == np.uint8
        self._work = np.dtype(np.uint16) if self._fixed_point else _working_dtype(dtype)
        self._rows, weights = self._taps(shape[0], height)
        self._row_weights = self._spread(weights[:, :, None], (2, height, *shape[1:]))
        columns, weights = self._taps(shape[1], width)
        places = np.arange(height * math.prod(shape[1:])).reshape(height, *shape[1:])
        self._entries = np.stack([places[:, columns[0]], places[:, columns[1]]]).copy(order="C")
        self._column_weights = self._spread(weights[:, None, :], self._entries.shape)
        self._half = np.array(128, np.uint16)
        self._bits = np.array(8, np.uint16)

    def _taps(self, old: int, new: int) -> tuple[np.ndarray, np.ndarray]:
        centres = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
        before = centres.astype(np.intp)
        share = centres - before
        whole = 1
        if self._fixed_point:
            share = np.rint(share * 256)
            whole = 256
        return np.stack([before, np.minimum(before + 1, old - 1)]), np.stack([whole - share, share])

    def _spread(self, weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """A weight for every entry, because NumPy is much slower when it broadcasts."""
        weights = weights[..., None] if len(shape) == 4 else weights
        return np.broadcast_to(weights, shape).astype(self._work, order="C")

    def _blend(self, taps: np.ndarray, weights: np.ndarray) -> np.ndarray:
        taps *= weights
        blended = taps[0]
        blended += taps[1]
        if self._fixed_point:
            blended += self._half
            blended >>= self._bits
        return blended

    def __call__(self, image: np.ndarray) -> np.ndarray:
        taps = _rows_of(image, self._rows).astype(self._work, copy=False)
        image = self._blend(taps, self._row_weights)
        # The indices are in range; "clip" only spares NumPy a slower check of that.
        image = self._blend(image.take(self._entries, mode="clip"), self._column_weights)
        return _restored(image, self._dtype)


class _Area:
    """The mean of the old pixels that each new one covers, weighted by how much of them."""

    def __init__(self, shape: tuple[int, ...], height: int, width: int, dtype: np.dtype) -> None:
        self._dtype = dtype
        self._work = _working_dtype(dtype)
        self._rows = self._taps(shape[0], height)
        self._columns = self._taps(shape[1], width)

    def _taps(self, old: int, new: int) -> tuple[np.ndarray, np.ndarray]:
        # In units of 1/new of an old pixel, every edge is a whole number.
        starts = np.arange(new)[:, None] * old
        count = int(((starts + old - 1) // new - starts // new).max()) + 1
        indices = starts // new + np.arange(count)
        overlap = np.minimum(starts + old, (indices + 1) * new) - np.maximum(starts, indices * new)
        weights = (np.maximum(overlap, 0) / old).astype(self._work)
        return np.minimum(indices, old - 1), weights[:, None, :]

    def _blend(self, image: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
        taps = _rows_of(image, indices).astype(self._work, copy=False).reshape(*indices.shape, -1)
        return (weights @ taps).reshape(len(indices), *image.shape[1:]).swapaxes(0, 1)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return _restored(self._blend(self._blend(image, *self._rows), *self._columns), self._dtype)

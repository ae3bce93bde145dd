"""The latest results of some envs, as one row of bytes for each, which is easy to share."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from ...spaces.tree import build_value, leaves

Columns = Mapping[Hashable, tuple[tuple[int, ...], Any]]
"""The shape and dtype that each column has in one row."""

_ALIGNMENT = 16


def _width(shape: tuple[int, ...], dtype: Any) -> int:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return size + -size % _ALIGNMENT


def row_bytes(columns: Columns) -> int:
    """The size of one env's row."""
    return sum(_width(*column) for column in columns.values())


def space_columns(name: Hashable, space: Any, *outer: int) -> Columns:
    """A column for each leaf of `space`, with the dimensions `outer` before the leaf's own."""
    parts: Any = leaves(space)
    return {(name, path): ((*outer, *leaf.shape), leaf.dtype) for path, leaf in parts}


class Table(dict[Hashable, np.ndarray]):
    """Each column as an array of `[rows, ...]`. All are views of `raw`, so hand out copies."""

    def __init__(self, columns: Columns, raw: np.ndarray) -> None:
        super().__init__()
        self.raw = raw
        start = 0
        for name, (shape, dtype) in columns.items():
            size = math.prod(shape) * np.dtype(dtype).itemsize
            self[name] = raw[:, start : start + size].view(dtype).reshape(len(raw), *shape)
            start += _width(shape, dtype)

    def read(self, name: Hashable, *index: Any) -> Any:
        """A copy of part of a column."""
        part = self[name][index]
        return part.copy() if np.may_share_memory(part, self.raw) else part

    def read_space(self, name: Hashable, space: Space, *index: Any) -> Any:
        """A copy of part of the columns that `space_columns` made, nested like `space`."""
        return build_value(space, lambda path, _: self.read((name, path), *index))

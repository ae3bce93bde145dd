"""The results of some envs, as one row of bytes for each, which is easy to share."""

import math
from collections.abc import Hashable, Mapping

import numpy as np
from gymnasium.spaces import Space
from numpy.typing import DTypeLike

from ...spaces.tree import leaves

Columns = Mapping[Hashable, tuple[tuple[int, ...], DTypeLike | None]]
"""The shape and dtype that each column has in one row."""

_ALIGNMENT = 16
_WIDEST_ROW = 2**31 - 1


def space_columns(name: Hashable, space: Space, *outer: int) -> Columns:
    """A column for each leaf of `space`, with the dimensions `outer` before the leaf's own."""
    return {(name, p): ((*outer, *(leaf.shape or ())), leaf.dtype) for p, leaf in leaves(space)}


class Table(dict[Hashable, np.ndarray]):
    """Each column as an array of `[rows, ...]`. All are views of `raw`, so hand out copies."""

    __slots__ = ("format", "raw")
    raw: np.ndarray
    format: "RowFormat"


NO_TABLE = Table()
"""For commands that write no rows."""


class RowFormat:
    """Where each column lies in a row. Those of the `header` come first, and start as zeros."""

    def __init__(self, header: Columns, body: Columns) -> None:
        columns, offsets = {**header, **body}, [0]
        for shape, dtype in columns.values():
            size = math.prod(shape) * np.dtype(dtype).itemsize
            offsets.append(offsets[-1] + size + -size % _ALIGNMENT)
        self.header_width, self.width = offsets[len(header)], offsets.pop()
        if self.width > _WIDEST_ROW:
            raise ValueError(
                f"one env's observations take {self.width / 2**30:,.1f} GiB, and the limit is 2. "
                "Use smaller observations"
            )
        self._fields = {name: f"f{number}" for number, name in enumerate(columns)}
        formats = [np.dtype((dtype, shape)) for shape, dtype in columns.values()]
        names = list(self._fields.values())
        self._dtype = np.dtype(
            {"names": names, "formats": formats, "offsets": offsets, "itemsize": self.width}
        )

    def table(self, raw: np.ndarray) -> Table:
        """The columns of some rows of bytes."""
        records = raw.view(self._dtype)[:, 0]
        table = Table()
        for name, field in self._fields.items():
            table[name] = records[field]
        table.raw, table.format = raw, self
        return table

"""The results of some envs, as one row of bytes for each, which is easy to share."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Space
from numpy.typing import DTypeLike

from ...spaces.objects import entry_format
from ...spaces.tree import leaves

Columns = Mapping[Any, tuple[tuple[int, ...], DTypeLike | None]]
"""The shape and dtype that each column has in one row."""

_ALIGNMENT = 16
_WIDEST_ROW = 2**31 - 1


def space_columns(name: Hashable, space: Space, *outer: int) -> Columns:
    """A column for each leaf of `space`, with the dimensions `outer` before the leaf's own."""
    formats = {path: entry_format(leaf) for path, leaf in leaves(space)}
    return {(name, path): (outer + shape, dtype) for path, (shape, dtype) in formats.items()}


RowData = tuple[np.ndarray, ...]
"""All that some rows hold: their bytes, and then their objects if they have any."""


class Table(dict[Any, np.ndarray]):
    """Each column as an array of `[rows, ...]`. All are views, so hand out copies."""

    __slots__ = ("format", "objects", "raw")
    raw: np.ndarray
    objects: np.ndarray | None
    """The columns that can't be bytes, such as text, side by side; None if there are none."""
    format: "RowFormat"

    def data(self) -> RowData:
        """What `RowFormat.table` makes it of."""
        return (self.raw,) if self.objects is None else (self.raw, self.objects)

    def rows(self, index: slice | list[int]) -> "Table":
        """Some of its rows: a view for a slice, and else a copy."""
        return self.format.table(*[part[index] for part in self.data()])

    def put(self, index: Any, rows: tuple[np.ndarray, np.ndarray | None]) -> None:
        """Write some rows."""
        self.raw[index], objects = rows
        if self.objects is not None:
            self.objects[index] = objects

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        return self.format.table, (self.raw, self.objects)  # A copy of a view would be no view.


NO_TABLE = Table()
"""For commands that write no rows."""


class RowFormat:
    """Where each column lies in a row. Those of the `header` come first."""

    def __init__(self, header: Columns, body: Columns, usual: Mapping[str, Any]) -> None:
        self._object_shapes = {
            name: s for name, (s, dtype) in body.items() if dtype == np.dtype(object)
        }
        body = {name: column for name, column in body.items() if name not in self._object_shapes}
        columns = {**header, **body}
        offsets = [0]
        for shape, dtype in columns.values():
            size = math.prod(shape) * np.dtype(dtype).itemsize
            offsets.append(offsets[-1] + size + -size % _ALIGNMENT)
        self.usual_header = np.zeros(offsets[len(header)], np.uint8)
        """The bytes that each row starts with, so that an ordinary step writes few columns."""
        self.width = offsets.pop()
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
        for name, value in usual.items():
            shape, dtype = header[name]
            np.ndarray(shape, dtype, self.usual_header, offsets[list(header).index(name)])[...] = (
                value
            )

    def table(self, raw: np.ndarray, objects: np.ndarray | None = None) -> Table:
        """The columns of some rows of bytes, and of their objects or of new room for those."""
        records = np.ndarray(len(raw), self._dtype, raw)
        table = Table()
        for name, field in self._fields.items():
            table[name] = records[field]
        if self._object_shapes:
            stops = np.cumsum([math.prod(shape) for shape in self._object_shapes.values()])
            objects = np.empty((len(raw), stops[-1]), object) if objects is None else objects
            parts = np.split(objects, stops[:-1], axis=1)
            for (name, shape), part in zip(self._object_shapes.items(), parts, strict=True):
                table[name] = part.reshape(len(raw), *shape)
        table.raw = raw
        table.objects = objects
        table.format = self
        return table

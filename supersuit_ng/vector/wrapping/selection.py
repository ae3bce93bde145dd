"""`SelectedSlots`: some slots of a vector env, between an event's columns and batches."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ...modifiers.core.batches import as_slots, concatenated, opened, rows_of
from ...modifiers.core.chain import Chain
from ...modifiers.core.context import EnvContext
from ...modifiers.core.selection import Selection
from ...spaces.fitting import as_number, fitted_leaf, misfit_reason
from ...spaces.objects import entry_format
from ...spaces.tree import Path, build_value, part_at, path_text, rows_at
from ..events import Event
from ..tables.layout import Block, Layout


class Mixed:
    """A batch whose rows lie in several others, as those of agents with unequal spaces do."""

    def __init__(self, count: int, whole: Any = None) -> None:
        self._batches = [whole]
        self._owners = np.zeros(count, np.intp)
        self._rows = np.arange(count)

    def put(self, rows: Any, batch: Any) -> None:
        """Replace some rows."""
        self._owners[rows] = len(self._batches)
        self._rows[rows] = np.arange(len(rows))
        self._batches.append(batch)

    def at(self, rows: np.ndarray | None) -> Any:
        """Some rows, or all, as one batch."""
        owners, places = (own if rows is None else own[rows] for own in (self._owners, self._rows))
        order = owners.argsort(kind="stable")
        distinct, starts = np.unique(owners[order], return_index=True)
        pairs = zip(distinct.tolist(), np.split(places[order], starts[1:]), strict=True)
        parts = [rows_at(self._batches[owner], own) for owner, own in pairs]
        return parts[0] if len(parts) == 1 else rows_at(concatenated(parts), order.argsort())


def _rows_at(values: Any, rows: np.ndarray | None) -> Any:
    if type(values) is Mixed:
        return values.at(rows)
    return values if rows is None else rows_at(values, rows)


class SelectedSlots(Selection):
    """The slots for which `chosen`, as `[rows, agents]`, is true. Their values go row by row."""

    def __init__(
        self,
        envs: EnvContext,
        chains: Mapping[Chain, np.ndarray],
        env_ids: np.ndarray,
        chosen: np.ndarray,
    ) -> None:
        self.chosen = chosen
        self.rows, columns = chosen.nonzero()
        parts = []
        for chain, own_columns in chains.items():
            rows, members = chosen[:, own_columns].nonzero()
            if len(rows):
                slots = as_slots(env_ids[rows] * len(own_columns) + members)
                parts.append((chain, slots, self._places(own_columns)))
        super().__init__(envs, (env_ids[self.rows], columns), parts)

    def _places(self, columns: np.ndarray) -> np.ndarray | None:
        """Where the values of these agents are in a batch; None if they are all of it."""
        if len(columns) == self.chosen.shape[1]:
            return None
        places = self.chosen.cumsum().reshape(self.chosen.shape) - 1
        return places[:, columns][self.chosen[:, columns]]

    def run(self, name: str, values: Any, *more: Any) -> Any:
        for hooks, slots, places in self.hooks.get(name, ()):
            is_whole = places is None and type(values) is not Mixed
            batch = values if is_whole else _rows_at(values, places)
            for hook in hooks:
                batch = hook(batch, slots, *more)
            if places is None:
                values = batch
            else:
                values = values if type(values) is Mixed else Mixed(self.count, values)
                values.put(places, batch)
        return values

    def _flags_at(self, flags: np.ndarray, places: np.ndarray | None) -> Any:
        return _rows_at(flags, places)

    def agents(self, layout: Layout) -> list[Hashable]:
        """The agent of each slot."""
        return layout.agent_array[self.index[1]].tolist()

    def entries(self, column: list[Any], layout: Layout) -> list[Any]:
        """The slots' values in a column of dicts by agent. One that is missing is `{}`."""
        pairs = zip(self.rows.tolist(), self.agents(layout), strict=True)
        return [(column[row] or {}).get(agent, {}) for row, agent in pairs]

    def with_entries(
        self, column: list[Any], values: Any, layout: Layout, others: Sequence[Hashable] = ()
    ) -> list[Any]:
        """Undo `entries`, in a new column. Where a row was None, `others` get `{}` in it."""
        column = list(column)
        rows = self.rows.tolist()
        for row in set(rows):
            column[row] = {a: {} for a in others} if column[row] is None else dict(column[row])
        for row, agent, value in zip(rows, self.agents(layout), self.listed(values), strict=True):
            column[row][agent] = value
        return column

    def as_batch(self, values: Any) -> Any:
        """What `run` has given, as one batch."""
        return _rows_at(values, None)

    def listed(self, values: Any) -> list[Any]:
        """What `run` has given, as a list."""
        return rows_of(self.as_batch(values)) if self.count else []

    def read(self, columns: Event, layout: Layout, side: str) -> Any:
        """The slots' observations or actions, from columns of `[rows, members, ...]`."""
        if len(layout.blocks) == 1:
            return _read_block(columns, 0, layout.blocks[0], side, self.chosen)
        values = Mixed(self.count)
        for number, block in enumerate(layout.blocks):
            chosen = self.chosen[:, block.columns]
            values.put(
                self._places(block.columns), _read_block(columns, number, block, side, chosen)
            )
        return values

    def write(self, values: Any, layout: Layout, side: str) -> Event:
        """Undo `read`. Other slots get blank observations, or actions of zeros."""
        columns: Event = {}
        for number, block in enumerate(layout.blocks):
            is_all = len(layout.blocks) == 1
            chosen = self.chosen if is_all else self.chosen[:, block.columns]
            places = None if is_all else self._places(block.columns)
            count = np.count_nonzero(chosen)
            batch = (
                values
                if not count or (is_all and type(values) is not Mixed)
                else _rows_at(values, places)
            )
            for path, leaf in block.leaves[side].items():
                if count:
                    part = self.stacked(batch, path, leaf, side, places)
                if count == chosen.size:
                    columns[number, path] = part.reshape(chosen.shape + part.shape[1:])
                    continue
                shape, dtype = entry_format(leaf)
                columns[number, path] = column = np.zeros(chosen.shape + shape, dtype)
                if side == "observation":
                    column[~chosen] = layout.blanks[number, path]
                if count:
                    column[chosen] = part
        return columns

    def stacked(
        self, batch: Any, path: Path, leaf: Any, side: str, places: np.ndarray | None = None
    ) -> np.ndarray:
        """One leaf of a batch as an array in its space's shape and dtype, or a `ValueError`."""
        shape, dtype = entry_format(leaf)
        try:
            part = batch
            for key in path:
                part = opened(part)[key]
            part = np.asarray(part) if leaf.shape is not None else part
            if type(part) is np.ndarray and (part.shape[1:], part.dtype) == (shape, dtype):
                return part
        except (ValueError, TypeError, LookupError, RuntimeError):
            pass
        values = rows_of(batch)
        column = np.empty((len(values), *shape), dtype)
        for row, value in enumerate(values):
            try:
                column[row] = fitted_leaf(part_at(value, path), leaf)
            except (ValueError, TypeError, LookupError) as error:
                slot = self._name(row if places is None else places[row])
                raise ValueError(
                    f"the {side}{path_text(path)} that the vector env's wrappers give for {slot} "
                    f"does not fit its space {leaf}: {misfit_reason(error)}"
                ) from None
        return column

    def _name(self, place: int) -> str:
        env_ids, columns = self.index
        return f"agent {list(self._envs.columns)[columns[place]]!r} in env {env_ids[place]}"

    def with_numbers(self, column: np.ndarray, values: Any, layout: Layout) -> np.ndarray:
        """A column of rewards or returns, in which the slots have these."""
        if type(values) is not np.ndarray or values.ndim != 1:
            pairs = zip(self.listed(values), self.agents(layout), strict=True)
            values = np.array([as_number(own, "the vector env", agent) for own, agent in pairs])
        if self.count == column.size:
            return values.astype(np.float64, copy=False).reshape(column.shape)
        column = column.copy()
        column[self.chosen] = values
        return column


def _read_block(columns: Event, number: int, block: Block, side: str, chosen: np.ndarray) -> Any:
    is_all = np.count_nonzero(chosen) == chosen.size
    parts = {path: columns[number, path] for path in block.leaves[side]}
    parts = {
        path: part.reshape(chosen.size, *part.shape[2:]) if is_all else part[chosen]
        for path, part in parts.items()
    }
    return parts[()] if () in parts else nested(getattr(block.spaces, side), parts)


def nested(space: Any, parts: Mapping[Path, Any]) -> Any:
    """The batches of a space's leaves as one."""
    return build_value(space, lambda path, _: parts[path])

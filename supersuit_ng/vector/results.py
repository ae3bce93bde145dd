"""Which envs owe results, and what each last gave."""

import weakref
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..spaces.tree import stack_values
from .backends.dispatcher import Request
from .errors import OrderError, envs_text
from .shard.commands import RowCommand
from .shard.runner import EnvReport
from .tables.layout import Layout
from .tables.table import RowData, RowFormat, Table

_LARGE = 2**16
_KEPT_BUFFERS = 4


class Results(NamedTuple):
    """A row and a report for each of `env_ids`. Once handed on, they never change."""

    env_ids: list[int]
    table: Table
    reports: list[EnvReport]

    def before_reset(self) -> "Results":
        """What the step led to, before any reset in the same step."""
        earlier = [(row, r.before_reset) for row, r in enumerate(self.reports) if r.before_reset]
        if not earlier:
            return self
        table = self.table.copy()
        reports = list(self.reports)
        for row, (row_data, report) in earlier:
            table.put(row, row_data)
            reports[row] = report
        return Results(self.env_ids, table, reports)

    def episode_returns(self, layout: Layout) -> np.ndarray:
        """As `[rows, agents]`: the totals of the episodes that ended, and zeros for the others."""
        returns = np.zeros(self.table["returns"].shape)
        for row in self.table["episode_over"].nonzero()[0].tolist():
            returns[row] = self.table["returns"][row]
            for agent, counted in (self.reports[row].of_step.raw_returns or {}).items():
                if agent in layout.columns:
                    returns[row, layout.columns[agent]] = counted
        return returns

    def states(self, before_reset: bool = False) -> Any:
        """The batched state, or None without `state=`."""
        states = [(report.of_step if before_reset else report).state for report in self.reports]
        return None if states[0] is None else stack_values(states)


@dataclass(eq=False, slots=True)
class RowRequest(Request):
    """A request whose `table` is that of all the envs which were sent a command together."""

    command: RowCommand
    table: Table
    table_ids: list[int] | None = None
    """Whose rows the table has: worker by worker."""
    _places: dict[int, int] | None = None

    def result_of(self, env_id: int) -> tuple[int, EnvReport]:
        """An env's row in `table`, and its report."""
        if self._places is None:
            self._places = {env_id: place for place, env_id in enumerate(self.command.env_ids)}
        place = self._places[env_id]
        return self.first_row + place, self.result[place]


class RowBuffers:
    """Room for tables. Large ones are used again, as new pages cost more than filling them."""

    def __init__(self, row_format: RowFormat) -> None:
        self._format = row_format
        self._recent: deque[tuple[memoryview, weakref.ref[np.ndarray]]] = deque(
            maxlen=_KEPT_BUFFERS
        )

    def table(self, rows: int) -> Table:
        """A table with that many rows, of which nobody holds a view."""
        size = rows * self._format.width
        array = np.empty(size, np.uint8) if size < _LARGE else self._large(size)
        return self._format.table(array.reshape(rows, self._format.width))

    def _large(self, size: int) -> np.ndarray:
        for index, (memory, user) in enumerate(self._recent):
            if len(memory) == size and user() is None:
                del self._recent[index]
                break
        else:
            memory = np.empty(size, np.uint8).data
        # Every view of this array keeps it alive, because its own base is no array.
        array = np.frombuffer(memory, np.uint8)
        self._recent.append((memory, weakref.ref(array)))
        return array

    def __reduce__(self) -> tuple[type, tuple[RowFormat]]:
        return RowBuffers, (self._format,)


class LatestResults:
    """What each env last gave. It holds one row for each, however they came."""

    def __init__(self, row_format: RowFormat, num_envs: int) -> None:
        self._format = row_format
        self._all_ids = list(range(num_envs))
        self._table: Table | None = None
        self._may_write = False
        """False while the table is that of some `Results`, which spares a copy of a whole batch."""
        self._reports: dict[int, EnvReport] = {}

    def __contains__(self, env_id: int) -> bool:
        return env_id in self._reports

    def update(self, results: Results) -> None:
        """Take in newer results."""
        if results.env_ids == self._all_ids:
            self._may_write = False
            self._table = results.table
        else:
            if self._table is None:
                self._table = self._format.table(
                    np.zeros((len(self._all_ids), self._format.width), np.uint8)
                )
            elif not self._may_write:
                self._table = self._table.copy()
            self._may_write = True
            self._table.put(results.env_ids, RowData(results.table.raw, results.table.objects))
        self._reports.update(zip(results.env_ids, results.reports, strict=True))

    def column(self, name: str, env_ids: list[int]) -> np.ndarray:
        """Part of one column of `of(env_ids)`."""
        column = self._filled_table(env_ids)[name]
        return column if env_ids == self._all_ids else column[env_ids]

    def of(self, env_ids: list[int]) -> Results:
        """The latest results of these envs."""
        table = self._filled_table(env_ids)
        if self._may_write or env_ids != self._all_ids:
            table = self._format.table(*table.rows(env_ids))
        return Results(env_ids, table, [self._reports[env_id] for env_id in env_ids])

    def _filled_table(self, env_ids: list[int]) -> Table:
        if self._table is None or not self._reports.keys() >= set(env_ids):
            unreset = [env_id for env_id in env_ids if env_id not in self._reports]
            raise OrderError(f"reset {envs_text(unreset)} first: there are no results yet")
        return self._table


class ResultStore:
    """The request of each env that is `in_flight`, and the `latest` that the caller has had."""

    def __init__(self, row_format: RowFormat, num_envs: int) -> None:
        self.row_format = row_format
        self.buffers = RowBuffers(row_format)
        self.in_flight: dict[int, RowRequest] = {}
        """In the order sent."""
        self.latest = LatestResults(row_format, num_envs)

    def last_good(self, env_ids: Collection[int]) -> dict[int, Results]:
        """The newest result of each of these envs that has any, received or not."""
        newest = {}
        for env_id in env_ids:
            request = self.in_flight.get(env_id)
            if request is not None and request.done and request.error is None:
                newest[env_id] = self.gather([env_id])
            elif env_id in self.latest:
                newest[env_id] = self.latest.of([env_id])
        return newest

    def resets(self, env_id: int) -> int:
        """How often an env had been reset by its newest result."""
        newest = self.last_good([env_id])
        return newest[env_id].table["resets"].item(0) if newest else 0

    def gather(self, env_ids: list[int]) -> Results:
        """The results of these envs, whose requests have been answered."""
        requests = list(dict.fromkeys(map(self.in_flight.__getitem__, env_ids)))
        table = requests[0].table
        if requests[0].table_ids == env_ids and all(r.table is table for r in requests):
            return Results(env_ids, table, [own for r in requests for own in r.result])
        table = self.buffers.table(len(env_ids))
        reports = []
        for row, env_id in enumerate(env_ids):
            source = self.in_flight[env_id].table
            source_row, report = self.in_flight[env_id].result_of(env_id)
            table.put(row, source.view(source_row))
            reports.append(report)
        return Results(env_ids, table, reports)


class LastTurns:
    """By env and player: the row of its last turn in this episode, to bootstrap from."""

    def __init__(self) -> None:
        self._rows: dict[int, dict[int, RowData]] = {}

    def of(self, env_id: int) -> dict[int, RowData]:
        """The last turn of each player of one env."""
        return self._rows.get(env_id, {})

    def update(self, results: Results) -> None:
        """Take in the results of a reset or a step of turn-based envs."""
        table = results.table
        for row, env_id in enumerate(results.env_ids):
            if table["started"][row] or table["episode_over"][row]:
                self._rows.pop(env_id, None)
            self._rows.setdefault(env_id, {})[table["players"].item(row)] = table.rows([row])

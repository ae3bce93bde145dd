"""Which envs owe results, and what each last gave."""

import weakref
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from .backends.dispatcher import Request
from .batch.table import RowFormat, Table
from .shard.commands import RowCommand
from .shard.runner import EnvReport

_LARGE = 2**16
_KEPT_BUFFERS = 4


class Results(NamedTuple):
    """A row and a report for each of `env_ids`. The table is never written to again."""

    env_ids: list[int]
    table: Table
    reports: list[EnvReport]


_new_results = partial(tuple.__new__, Results)  # A third of the time of its constructor.


@dataclass(eq=False, slots=True)
class RowRequest(Request):
    """A request whose `table` is that of all the envs which were sent a command together."""

    command: RowCommand
    table: Table
    table_ids: list[int] | None = None
    """Whose rows the table has: worker by worker."""
    _places: dict[int, int] | None = None

    def place(self, env_id: int) -> int:
        """Where an env is in `result`."""
        if self._places is None:
            self._places = {env_id: place for place, env_id in enumerate(self.command.env_ids)}
        return self._places[env_id]


class RowBuffers:
    """Room for batches. Large ones are used again, as new pages cost more than filling them."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._recent: deque[tuple[memoryview, weakref.ref[np.ndarray]]] = deque(
            maxlen=_KEPT_BUFFERS
        )

    def new(self, rows: int) -> np.ndarray:
        """That many rows, of which nobody holds a view."""
        shape, size = (rows, self._width), rows * self._width
        if size < _LARGE:
            return np.empty(shape, np.uint8)
        unused = (
            i for i, (own, user) in enumerate(self._recent) if len(own) == size and user() is None
        )
        if (index := next(unused, None)) is None:
            memory = np.empty(size, np.uint8).data
        else:
            memory = self._recent[index][0]
            del self._recent[index]
        # Every view of this array keeps it alive, because its own base is no array.
        array = np.frombuffer(memory, np.uint8)
        self._recent.append((memory, weakref.ref(array)))
        return array.reshape(shape)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return RowBuffers, (self._width,)


class ResultStore:
    """The request of each env that is `in_flight`, and the `latest` that the caller has had."""

    def __init__(self, row_format: RowFormat) -> None:
        self.row_format, self.buffers = row_format, RowBuffers(row_format.width)
        self.in_flight: dict[int, RowRequest] = {}
        """In the order sent."""
        self.latest: dict[int, RowRequest] = {}

    def last_good(self, env_ids: Collection[int]) -> Results:
        """The newest results of those of these envs that have any, received or not."""
        answered = {i: r for i, r in self.in_flight.items() if r.done and r.error is None}
        sources = self.latest | answered
        return self.gather([env_id for env_id in env_ids if env_id in sources], sources)

    def gather(self, env_ids: list[int], sources: Mapping[int, RowRequest]) -> Results:
        """The results of these envs, from the requests in `sources`."""
        requests = list(dict.fromkeys(map(sources.__getitem__, env_ids)))
        reports: list[EnvReport] = []
        for request in requests:
            if request.table is not requests[0].table:
                break
            reports += request.result
        else:
            if requests and requests[0].table_ids == env_ids:
                return _new_results((env_ids, requests[0].table, reports))
        table, reports = self.row_format.table(self.buffers.new(len(env_ids))), []
        for row, env_id in enumerate(env_ids):
            request = sources[env_id]
            source, place = request.table, request.place(env_id)
            table.raw[row] = source.raw[request.first_row + place]
            if table.objects is not None and source.objects is not None:
                table.objects[row] = source.objects[request.first_row + place]
            reports.append(request.result[place])
        return Results(env_ids, table, reports)

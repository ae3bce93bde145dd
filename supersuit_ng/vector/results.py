"""Which envs owe results, and making events of the shards' replies."""

import weakref
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ..modifiers.core.batches import concatenated
from .backends.dispatcher import Request
from .events import Event, Events, gathered
from .latest import LatestEvents
from .shard.commands import RowCommand
from .tables.table import RowFormat, Table

_LARGE = 2**16
_KEPT_BUFFERS = 4


@dataclass(eq=False, slots=True)
class RowRequest(Request):
    """A request whose `table` is that of all the envs which were sent a command together."""

    command: RowCommand
    table: Table
    table_ids: list[int] | None = None
    """Whose rows the table has: worker by worker."""


def _events_of(requests: Sequence[RowRequest], env_ids: list[int]) -> Events:
    """What some requests have given, which follow each other in one table."""
    table = requests[0].table
    outcomes = [request.result for request in requests]
    lists = concatenated([own.lists for own in outcomes]) if outcomes[1:] else outcomes[0].lists
    if len(lists["env_ids"]) < len(table.raw):
        rows = [
            r.first_row + row for r in requests for row in range(len(r.result.lists["env_ids"]))
        ]
        table = table.rows(rows)
    first = {**table, **lists, "env_ids": np.array(lists["env_ids"])} if lists["env_ids"] else None
    if not requests[0].command.is_step:
        return Events(env_ids, None, first)
    resets = [own.resets for own in outcomes if own.resets]
    if not resets:
        return Events(env_ids, first, None)
    rows, lists = concatenated(resets) if resets[1:] else resets[0]
    started = {**table.format.table(*rows), **lists, "env_ids": np.array(lists["env_ids"])}
    return Events(env_ids, first, started)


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


class ResultStore:
    """The request of each env that is `in_flight`, and the `latest` that the caller has had."""

    def __init__(self, row_format: RowFormat, latest: LatestEvents) -> None:
        self.buffers = RowBuffers(row_format)
        self.in_flight: dict[int, RowRequest] = {}
        """In the order sent."""
        self.latest = latest

    def last_good(self, env_ids: Collection[int]) -> dict[int, Event]:
        """How each of these envs stands after its newest result, received or not, if it has any."""
        newest = {}
        for env_id in env_ids:
            request = self.in_flight.get(env_id)
            if request is not None and request.done and request.error is None:
                newest[env_id] = self.gather([env_id]).after_resets(())
            elif env_id in self.latest:
                newest[env_id] = self.latest.of([env_id]).after_resets(())
        return newest

    def resets(self, env_id: int) -> int:
        """How often an env had been reset by its newest result."""
        newest = self.last_good([env_id])
        return newest[env_id]["resets"].item() if newest else 0

    def gather(self, env_ids: list[int]) -> Events:
        """The events of these envs, whose requests have been answered."""
        requests = list(dict.fromkeys(map(self.in_flight.__getitem__, env_ids)))
        first = requests[0]
        if first.table_ids == env_ids and all([own.table is first.table for own in requests]):
            return _events_of(requests, env_ids)
        events = {own: _events_of([own], own.command.env_ids) for own in requests}
        return gathered({env_id: events[self.in_flight[env_id]] for env_id in env_ids}, env_ids)

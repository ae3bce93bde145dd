"""Which envs owe results, and what each last gave."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .backends.dispatcher import Request
from .batch.table import RowFormat, Table
from .shard.runner import EnvReport


class Results(NamedTuple):
    """A row and a report for each of `env_ids`. The table is never written to again."""

    env_ids: list[int]
    table: Table
    reports: list[EnvReport]


class Batch(NamedTuple):
    """The rows of the envs that were sent a command together, worker by worker."""

    env_ids: list[int]
    rows: np.ndarray


@dataclass(eq=False, slots=True, kw_only=True)
class RowRequest(Request):
    """A request whose `rows` are a part of its `batch`."""

    batch: Batch
    _places: dict[int, int] = field(default_factory=dict)

    def place(self, env_id: int) -> int:
        """Where an env is in `rows` and `result`."""
        if not self._places:
            self._places = {env_id: place for place, env_id in enumerate(self.command.env_ids)}
        return self._places[env_id]


class ResultStore:
    """The request of each env that is `in_flight`, and the `latest` that the caller has had."""

    def __init__(self, row_format: RowFormat) -> None:
        self.row_format = row_format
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
            if request.batch is not requests[0].batch:
                break
            reports += request.result
        else:
            if requests and requests[0].batch.env_ids == env_ids:
                return Results(env_ids, self.row_format.table(requests[0].batch.rows), reports)
        rows, reports = np.empty((len(env_ids), self.row_format.width), np.uint8), []
        for row, env_id in enumerate(env_ids):
            request = sources[env_id]
            rows[row] = request.rows[request.place(env_id)]
            reports.append(request.result[request.place(env_id)])
        return Results(env_ids, self.row_format.table(rows), reports)

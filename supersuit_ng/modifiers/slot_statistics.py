"""`SlotStatistics`: the running statistics of each slot of a modifier, in its store."""

from collections.abc import Callable, Collection, Container, Sequence
from typing import NamedTuple

import numpy as np

from .core.batches import as_slots
from .core.context import Slots
from .statistics import Moments, Rows, StatisticsStore, is_countable


class StatisticsName(NamedTuple):
    """What an agent's statistics of something are called in a store or a checkpoint."""

    usual: str
    own: str
    """The name that counts instead, wherever there are statistics under it."""
    shape: tuple[int, ...]

    def among(self, names: Container[str]) -> str:
        """The name that counts where there are these."""
        return self.own if self.own in names else self.usual


class SlotStatistics:
    """The moments of each slot. `names` has one for each agent, and those with one name share.

    Nothing is counted while there are any `stops`. `refusal(samples, slots)` gives the error for
    samples that can't be counted.
    """

    def __init__(
        self,
        store: StatisticsStore,
        names: Sequence[StatisticsName],
        num_envs: int,
        stops: Collection[str],
        refusal: Callable[[np.ndarray, Slots], Exception],
    ) -> None:
        self._store = store
        self._names = names
        self._num_envs = num_envs
        self._stops = stops
        self._refusal = refusal
        self.shape = names[0].shape
        self._find_rows()

    def _find_rows(self) -> None:
        store = self._store
        places = [store.row(name.among(store), self.shape) for name in self._names]
        self._table = places[0][0]
        rows = [row for _, row in places]
        self._version = store.version
        self._rows = np.tile(rows, self._num_envs)
        self._sole_row = rows[0] if len(set(rows)) == 1 else None
        self._rows_of_an_env = as_slots(rows) if len(set(rows)) == len(rows) else None
        """Unless some agents share."""

    def at(self, slots: Slots) -> Moments:
        """The `samples`, `mean` and `var` of some slots, which broadcast with their values."""
        if self._version != self._store.version:
            self._find_rows()
        rows: Rows = self._rows[slots] if self._sole_row is None else self._sole_row
        counts, means, variances = self._table.for_evaluation or self._table.total
        return Moments(counts[rows], means[rows], variances[rows])

    def including(self, samples: np.ndarray, slots: Slots, counts: bool = True) -> Moments:
        """`at`, with these samples in them, unless frozen.

        With `counts`, all are counted before the moments are read. Without, each sample is only in
        its own slot's result, and nothing changes.
        """
        if not is_countable(samples):
            raise self._refusal(samples, slots)
        if self._version != self._store.version:
            self._find_rows()
        if self._stops:
            return self.at(slots)
        if not counts:
            return self.at(slots).plus(samples)
        if self._sole_row is not None:
            return self._table.add(self._sole_row, samples)
        is_all = type(slots) is slice and len(samples) == len(self._rows)
        if self._rows_of_an_env is None or not is_all:
            self._table.add_each(self._rows[slots], samples)
            return self.at(slots)
        moments = self._table.add(
            self._rows_of_an_env, samples.reshape(self._num_envs, -1, *self.shape)
        )
        return moments if self._num_envs == 1 else self.at(slots)

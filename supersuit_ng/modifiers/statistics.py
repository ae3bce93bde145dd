"""Running means and variances that can be merged between envs without counting twice."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from .._util.names import short_list

Rows = int | slice | np.ndarray
Origin = Literal["initial", "loaded", "synced"]

LARGEST_SAMPLE = 1e153
"""The square of anything larger could overflow a variance."""
ENTRIES_AT_ONCE = 50_000
"""A larger float64 copy is often given fresh pages, which cost more than the sums."""
_LEAST_ROWS_TO_SPLIT = 64  # With fewer, merging the halves takes longer than that.


def is_countable(samples: np.ndarray) -> bool:
    """Whether all are numbers within `LARGEST_SAMPLE`."""
    # One call settles most cases. On a large array it would wake the threads of BLAS.
    if samples.size <= 4096 and float(np.vdot(samples, samples)) <= LARGEST_SAMPLE:
        return True
    return float(samples.min()) >= -LARGEST_SAMPLE and float(samples.max()) <= LARGEST_SAMPLE


class Moments(NamedTuple):
    """The number of samples, and their mean and variance in float64. All may have more axes."""

    samples: Any = 0
    mean: Any = 0.0
    var: Any = 0.0

    @classmethod
    def of(cls, samples: np.ndarray) -> "Moments":
        """The moments along the first axis of an array."""
        count = len(samples)
        if samples.size > ENTRIES_AT_ONCE and count >= _LEAST_ROWS_TO_SPLIT:
            return cls.of(samples[: count // 2]).merged(cls.of(samples[count // 2 :]))
        gaps = samples.astype(np.float64)
        first = gaps[0].copy()
        gaps -= first  # From the first row, equal ones are exactly 0 apart.
        shift = np.add.reduce(gaps) / count
        flat = gaps.reshape(count, -1)
        squares = np.einsum("ij,ij->j", flat, flat) / count
        if np.count_nonzero(np.isinf(squares)):  # Their sum has overflowed, as their mean can't.
            squares = np.einsum("ij,ij->j", flat / count, flat)
        return cls(
            count, first + shift, np.maximum(squares.reshape(shift.shape) - shift * shift, 0.0)
        )

    def plus(self, sample: Any) -> "Moments":
        """With one more sample. Only differences are squared, so a large mean does no harm."""
        count = self.samples + 1.0
        gap = sample - self.mean
        step = gap / count
        return Moments(count, self.mean + step, (self.var + gap * step) * (self.samples / count))

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both sets of samples together."""
        count = self.samples + other.samples
        share = other.samples / (count + (count == 0))
        gap = other.mean - self.mean
        step = gap * share
        var = (self.var + gap * step) * (1.0 - share) + other.var * share
        return Moments(count, self.mean + step, var)

    def at(self, rows: Rows) -> "Moments":
        """Some rows of moments that have a leading axis."""
        return Moments(self.samples[rows], self.mean[rows], self.var[rows])

    def put(self, rows: Rows, moments: "Moments") -> None:
        """Overwrite some rows."""
        self.samples[rows], self.mean[rows], self.var[rows] = moments

    def copy(self) -> "Moments":
        """A copy of moments that have a leading axis."""
        return Moments(self.samples.copy(), self.mean.copy(), self.var.copy())


Summary = dict[str, Moments]


class Unsynced(NamedTuple):
    """What one env's store has to tell at a sync."""

    fresh: Summary
    """The samples since the last sync."""
    initial: Summary | None
    """At the env's first sync: what it was built with, which other envs may have too."""
    loaded: Summary | None
    """What was loaded since the last sync, in place of all before."""


class MomentsTable:
    """Running moments of samples with one shape, in a row for each owner."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.total = self.empty(1)
        self.fresh: Moments | None = None
        """The samples since the last sync; None while those are all."""
        self.for_evaluation: Moments | None = None
        """What a sync would give, while learning is paused."""
        self._used_rows = 0

    def empty(self, rows: int) -> Moments:
        """Moments with that many rows, and no sample in any."""
        counts = np.zeros((rows, *[1] * len(self.shape)))  # As floats, they divide faster.
        return Moments(counts, np.zeros((rows, *self.shape)), np.zeros((rows, *self.shape)))

    def new_row(self) -> int:
        """Make room for one more owner."""
        if self._used_rows == len(self.total.samples):
            for name in ("total", "fresh", "for_evaluation"):
                if (moments := getattr(self, name)) is not None:
                    larger = self.empty(2 * self._used_rows)
                    larger.put(slice(self._used_rows), moments)
                    setattr(self, name, larger)
        self._used_rows += 1
        return self._used_rows - 1

    def at(self, rows: Rows) -> Moments:
        """What to normalise by."""
        return (self.for_evaluation or self.total).at(rows)

    def add(self, rows: Rows, samples: np.ndarray) -> Moments:
        """Count samples, and give the new totals of `rows`, which must all be different.

        `samples[i]` has the i-th sample for each of them.
        """
        more = Moments.of(samples) if len(samples) > 1 else None
        for counts, means, variances in filter(None, (self.fresh, self.total)):
            before = Moments(counts[rows], means[rows], variances[rows])
            after = before.plus(samples[0]) if more is None else before.merged(more)
            counts[rows], means[rows], variances[rows] = after
        return after

    def add_each(self, rows: np.ndarray, samples: np.ndarray) -> None:
        """Count one sample for each of `rows`, in which a row may come several times."""
        counts = np.bincount(rows)
        order = rows.argsort(kind="stable")
        starts = counts.cumsum() - counts
        for size in set(counts.tolist()) - {0}:
            owners = (counts == size).nonzero()[0]
            self.add(owners, samples.take(order[starts[owners] + np.arange(size)[:, None]], axis=0))


class StatisticsStore:
    """All the running statistics of one modifier, by name."""

    def __init__(self) -> None:
        self._base_origin: Origin = "initial"
        self.version = 0
        """It changes whenever a name gets a row, or another one."""
        self._to_save: Summary = {}
        self._tables: dict[tuple[int, ...], MomentsTable] = {}
        self._rows: dict[str, tuple[MomentsTable, int]] = {}
        self._base: Summary = {}
        """All but the fresh samples."""
        self._handed_over: dict[int, Unsynced] = {}
        """What each sync was given, by its number, until that is known to have arrived."""

    def __contains__(self, name: object) -> bool:
        return name in self._rows

    def row(self, name: str, shape: tuple[int, ...]) -> tuple[MomentsTable, int]:
        """Where the statistics of that name are. They start empty."""
        if name not in self._rows:
            if shape not in self._tables:
                self._tables[shape] = MomentsTable(shape)
            self._rows[name] = self._tables[shape], self._tables[shape].new_row()
            self.version += 1
        return self._rows[name]

    def names_with_samples(self) -> set[str]:
        """Those under which there is anything to normalise by."""
        return {name for name, (table, row) in self._rows.items() if table.at(row).samples}

    def summary(self, fresh: bool = False) -> Summary:
        """A copy of all statistics, or of only the samples since the last sync."""
        summary = {}
        for name, (table, row) in self._rows.items():
            count, mean, var = ((fresh and table.fresh) or table.total).at(row)
            summary[name] = Moments(int(count.item()), mean.copy(), var.copy())
        return summary

    def _rows_for(self, summary: Summary) -> Iterator[tuple[MomentsTable, int, Moments]]:
        for name, moments in summary.items():
            if moments.samples:
                yield *self.row(name, np.shape(moments.mean)), moments

    def unsynced(self, number: int, arrived: int) -> dict[int, Unsynced]:
        """What the sync `number` needs, if those up to `arrived` have had theirs."""
        earlier = {own: unsynced for own, unsynced in self._handed_over.items() if own > arrived}
        newest = Unsynced(
            fresh=self.summary(fresh=True),
            initial=self._base if self._base_origin == "initial" else None,
            loaded=self._base if self._base_origin == "loaded" else None,
        )
        return earlier | {number: newest}

    def evaluate_with(self, summary: Summary) -> None:
        """Normalise by these statistics, where they are given, until this is called again."""
        for table in self._tables.values():
            table.for_evaluation = None
        for table, row, moments in self._rows_for(summary):
            table.for_evaluation = table.for_evaluation or table.total.copy()
            table.for_evaluation.put(row, moments)

    def drain(self, number: int, arrived: int) -> dict[int, Unsynced]:
        """Hand over what is `unsynced`. It still counts here, and comes again if it gets lost."""
        unsynced = self.unsynced(number, arrived)
        self._start_afresh(unsynced, "synced")
        return unsynced

    def rebase(self, summary: Summary) -> None:
        """Take on what all envs have seen, and keep what has been seen here since."""
        self._base_origin = "synced"
        self._base = self._base | {name: own for name, own in summary.items() if own.samples}
        for table, row, moments in self._rows_for(summary):
            table.fresh = table.fresh or table.total.copy()
            fresh = table.fresh.at(row)
            table.total.put(row, moments.merged(fresh) if fresh.samples.item() else moments)

    def resume(self, synced: Summary, total: Summary, fresh: Summary) -> None:
        """Stand between two syncs, where a saved env stood."""
        self._base = synced
        for table in self._tables.values():
            table.total = table.empty(len(table.total.samples))
            table.fresh = table.total.copy()
        for table, row, moments in self._rows_for(total):
            table.total.put(row, moments)
        for table, row, moments in self._rows_for(fresh):
            table.fresh.put(row, moments)  # type: ignore[union-attr]

    def settle(self) -> None:
        """Count all samples as known to others, as they are to every copy of one env."""
        self._start_afresh({}, self._base_origin)

    def _start_afresh(self, handed_over: dict[int, Unsynced], origin: Origin) -> None:
        base = self.summary()
        empty = [(table, table.empty(len(table.total.samples))) for table in self._tables.values()]
        # No call from here on, so that a Ctrl-C finds all of it done or none.
        self._base = base
        self._base_origin = origin
        self._handed_over = handed_over
        for table, moments in empty:
            table.fresh = moments

    def join_vector_env(self) -> None:
        """What an earlier vector env has had from it, the new one has yet to hear of."""
        self._base_origin = "initial"
        self._handed_over = {}

    @contextlib.contextmanager
    def saving(self, summary: Summary) -> Iterator[None]:
        """Meanwhile `state_dict` gives these statistics in place of its own."""
        try:
            self._to_save = summary
            yield
        finally:
            self._to_save = {}

    def state_dict(self) -> dict[str, Any]:
        """Each entry's count, mean and variance."""
        return {
            name: {"count": count, "mean": np.array(mean), "var": np.array(var)}
            for name, (count, mean, var) in (self.summary() | self._to_save).items()
        }

    def load_state_dict(self, state: dict[str, Any], needed: Mapping[str, tuple[int, ...]]) -> None:
        """Replace all statistics, or refuse a state without those `needed`, in those shapes."""
        if missing := sorted(needed.keys() - state.keys()):
            raise ValueError(
                f"it has statistics for {short_list(sorted(state))}, "
                f"but none for {short_list(missing)}"
            )
        self._tables = {}
        self._rows = {}
        self.version += 1
        for name, saved in state.items():
            count = int(saved["count"])
            mean = np.array(saved["mean"], np.float64)
            var = np.array(saved["var"], np.float64)
            table, row = self.row(name, mean.shape)
            if not needed.get(name, mean.shape) == mean.shape == var.shape:
                raise ValueError(f"the statistics of {name} have the shape {mean.shape}")
            if count < 0 or not np.isfinite([mean, var]).all() or (var < 0).any():
                raise ValueError(f"the statistics of {name} are negative or not finite")
            if count:
                table.total.put(row, Moments(count, mean, var))
        self._start_afresh({}, "loaded")


def statistics_in(shared_state: dict[Any, Any]) -> StatisticsStore:
    """The statistics that all copies of a modifier keep together."""
    if "statistics" not in shared_state:
        shared_state["statistics"] = StatisticsStore()
    return shared_state["statistics"]

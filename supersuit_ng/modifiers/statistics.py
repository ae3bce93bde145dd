"""Running means and variances that can be merged between envs without counting twice."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np


class Moments(NamedTuple):
    """The number of samples, and their mean and variance in float64.

    In `StackedMoments` all three may have a leading axis.
    """

    samples: Any = 0
    mean: Any = 0.0
    var: Any = 0.0

    @classmethod
    def of(cls, samples: np.ndarray) -> "Moments":
        """Those of the rows of a float64 array, which is overwritten."""
        # From the first row, equal ones are exactly 0 apart. Scaled, the squares can't overflow.
        root, first, gaps = len(samples) ** 0.5, samples[0].copy(), samples
        gaps -= first
        gaps *= 1 / root
        shift = gaps.sum(axis=0) / root
        var = np.maximum(np.einsum("i...,i...->...", gaps, gaps) - shift * shift, 0)
        return cls(len(samples), first + shift, var)

    @property
    def is_empty(self) -> bool:
        """Whether there is no sample at all."""
        return type(self.samples) is int and not self.samples

    def plus(self, sample: Any) -> "Moments":
        """With one more sample. Only differences are squared, so a large mean does no harm."""
        count = self.samples + 1
        if type(count) is int and count == 1:
            return Moments(1, sample + 0.0, sample * 0.0)
        gap = sample - self.mean
        step = gap / count
        return Moments(count, self.mean + step, (self.var + gap * step) * (self.samples / count))

    def plus_each(self, samples: list[float]) -> "Moments":
        """`plus` for one number after the other, rounded alike but with no calls."""
        count, mean, var = self.plus(samples[0])
        for sample in samples[1:]:
            gap = sample - mean
            step = gap / (count + 1)
            count, mean, var = count + 1, mean + step, (var + gap * step) * (count / (count + 1))
        return Moments(count, mean, var)

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both sets of samples together."""
        if not self.samples or not other.samples:
            return self if self.samples else other
        count = self.samples + other.samples
        share, gap = other.samples / count, other.mean - self.mean
        var = self.var * (1 - share) + other.var * share + gap * gap * share * (1 - share)
        return Moments(count, self.mean + gap * share, var)


Summary = dict[str, Moments]


class Unsynced(NamedTuple):
    """What one env's store has to tell at a sync."""

    fresh: Summary
    """The samples since the last sync."""
    initial: Summary | None
    """At the env's first sync: what it was built with, which other envs may have too."""
    loaded: Summary | None
    """What was loaded since the last sync, in place of all before."""


class RunningMoments:
    """`total` is what counts: the `base` that other envs know too, and the `fresh` samples."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.base = self.fresh = self.total = Moments()

    def _update(self, method: Callable[[Moments, Any], Moments], more: Any) -> None:
        total = method(self.total, more)
        self.fresh = total if self.fresh is self.total else method(self.fresh, more)
        self.total = total

    def add(self, sample: Any) -> None:
        """Count one sample."""
        self._update(Moments.plus, sample)

    def add_each(self, samples: list[float]) -> None:
        """Count some numbers, exactly as `add` would."""
        self._update(Moments.plus_each, samples)

    def add_rows(self, samples: np.ndarray) -> None:
        """Count each row as a sample. The array may be overwritten."""
        if len(samples) == 1:
            self.add(samples[0])
        else:
            self._update(Moments.merged, Moments.of(samples))


class StackedMoments(RunningMoments):
    """Stands in for several agents' moments, with a row for each, until `unstack`."""

    def __init__(self, entries: Sequence[RunningMoments]) -> None:
        super().__init__(entries[0].shape)
        self._entries = entries
        self.total = self.fresh = self._stacked([entry.total for entry in entries])
        if any(entry.fresh is not entry.total for entry in entries):
            self.fresh = self._stacked([entry.fresh for entry in entries])

    def _stacked(self, rows: list[Moments]) -> Moments:
        none = Moments(0, np.zeros(self.shape), np.zeros(self.shape))
        counts, means, variances = zip(*(row if row.samples else none for row in rows), strict=True)
        samples: Any = counts[0]
        if len(set(counts)) > 1:
            samples = np.reshape(counts, (-1, *[1] * len(self.shape)))
        return Moments(samples, np.array(means), np.array(variances))

    def _rows(self, stacked: Moments) -> list[Moments]:
        counts = np.resize(stacked.samples, len(self._entries)).tolist()
        parts = [part if self.shape else part.tolist() for part in stacked[1:]]
        return list(map(Moments, counts, *parts))

    def unstack(self) -> None:
        """Write each row back."""
        totals = self._rows(self.total)
        fresh = totals if self.fresh is self.total else self._rows(self.fresh)
        for entry, *rows in zip(self._entries, totals, fresh, strict=True):
            if rows[0].samples:
                entry.total, entry.fresh = rows


class StatisticsStore(dict[str, RunningMoments]):
    """All the running statistics of one modifier, by name."""

    base_origin: Literal["initial", "loaded", "synced"] = "initial"
    checkpoints = 0
    """How often it has been saved or loaded."""

    def __init__(self) -> None:
        self._own_totals: Summary = {}

    def entry(self, name: str, shape: tuple[int, ...]) -> RunningMoments:
        """The statistics of that name, which start empty."""
        return self.setdefault(name, RunningMoments(shape))

    def unsynced(self) -> Unsynced:
        """What no sync has had yet."""
        base = {name: entry.base for name, entry in self.items()}
        return Unsynced(
            fresh={name: entry.fresh for name, entry in self.items()},
            initial=base if self.base_origin == "initial" else None,
            loaded=base if self.base_origin == "loaded" else None,
        )

    def borrow(self, summary: Summary) -> None:
        """Use these statistics in place of our own, until `restore`. Nothing may be added."""
        for name, moments in summary.items():
            if moments.samples:
                entry = self.entry(name, np.shape(moments.mean))
                self._own_totals.setdefault(name, entry.total)
                entry.total = moments

    def restore(self) -> None:
        """Undo `borrow`."""
        while self._own_totals:
            name, total = self._own_totals.popitem()
            self[name].total = total

    def drain(self) -> Unsynced:
        """Hand over what no sync has had yet. It all still counts here."""
        self.restore()
        unsynced = self.unsynced()
        self.settle()
        self.base_origin = "synced"
        return unsynced

    def rebase(self, summary: Summary) -> None:
        """Take on what all envs have seen, and keep what has been seen here since."""
        self.base_origin = "synced"
        for name, moments in summary.items():
            if moments.samples:
                entry = self.entry(name, np.shape(moments.mean))
                entry.base, entry.total = moments, moments.merged(entry.fresh)

    def settle(self) -> None:
        """Count all samples as known to others, as they are to every copy of one env."""
        for entry in self.values():
            entry.base, entry.fresh = entry.total, Moments()

    def state_dict(self) -> dict[str, Any]:
        """Each entry's count, mean and variance."""
        return {
            name: {
                "count": entry.total.samples,
                "mean": np.array(np.broadcast_to(entry.total.mean, entry.shape)),
                "var": np.array(np.broadcast_to(entry.total.var, entry.shape)),
            }
            for name, entry in self.items()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Replace all statistics. The entries stay the same objects, which modifiers hold."""
        self.restore()
        for entry in self.values():
            entry.total = Moments()
        for name, saved in state.items():
            mean, var = (np.array(saved[key], np.float64) for key in ("mean", "var"))
            entry, count = self.entry(name, mean.shape), int(saved["count"])
            if not entry.shape == mean.shape == var.shape:
                raise ValueError(f"the statistics of {name} have the shape {mean.shape}")
            if count < 0 or not np.isfinite([mean, var]).all() or (var < 0).any():
                raise ValueError(f"the statistics of {name} are negative or not finite")
            entry.total = Moments(count, mean[()], var[()])
        self.settle()
        self.base_origin = "loaded"

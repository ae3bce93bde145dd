"""Running means and variances that can be merged between envs without counting twice."""

from typing import Any, NamedTuple

import numpy as np


class Moments(NamedTuple):
    """The number of samples, and their mean and variance in float64."""

    samples: int = 0
    mean: Any = 0.0
    var: Any = 0.0

    def plus(self, sample: Any) -> "Moments":
        """With one more sample. Only differences are squared, so a large mean does no harm."""
        count = self.samples + 1
        if count == 1:
            return Moments(1, sample + 0.0, sample * 0.0)
        gap = sample - self.mean
        step = gap / count
        return Moments(count, self.mean + step, (self.var + gap * step) * (self.samples / count))

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both sets of samples together."""
        if not self.samples or not other.samples:
            return self if self.samples else other
        count = self.samples + other.samples
        share, gap = other.samples / count, other.mean - self.mean
        var = self.var * (1 - share) + other.var * share + gap * gap * share * (1 - share)
        return Moments(count, self.mean + gap * share, var)


Summary = dict[str, Moments]


class RunningMoments:
    """`total` is what counts. `fresh` is the part of it that no other env has been told of."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.fresh = self.total = Moments()

    def add(self, sample: Any) -> None:
        """Count one sample."""
        self.total, self.fresh = self.total.plus(sample), self.fresh.plus(sample)

    def rebase(self, base: Moments) -> None:
        """Take on what all envs have seen, and keep what has been seen here since."""
        self.total = base.merged(self.fresh)


class StatisticsStore(dict[str, RunningMoments]):
    """All the running statistics of one modifier, by name."""

    _given: Summary | None = None

    def entry(self, name: str, shape: tuple[int, ...]) -> RunningMoments:
        """The statistics of that name, which start empty."""
        return self.setdefault(name, RunningMoments(shape))

    def drain(self) -> tuple[Summary | None, Summary]:
        """Hand over any newly loaded statistics, and the fresh samples. All still count here."""
        given, self._given = self._given, None
        fresh = {name: entry.fresh for name, entry in self.items()}
        for entry in self.values():
            entry.fresh = Moments()
        return given, fresh

    def rebase(self, summary: Summary) -> None:
        """Take on the merged statistics of all envs."""
        self._given = None
        for name, moments in summary.items():
            if moments.samples:
                self.entry(name, np.shape(moments.mean)).rebase(moments)

    def settle(self) -> None:
        """Count all samples as shared, as they are in every copy of one env."""
        for entry in self.values():
            entry.fresh = Moments()
        self._given = {name: entry.total for name, entry in self.items()}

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

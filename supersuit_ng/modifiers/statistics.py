"""Running means and variances that can be merged between envs without counting twice."""

from typing import Any, Literal, NamedTuple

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

    def add(self, sample: Any) -> None:
        """Count one sample."""
        self.total, self.fresh = self.total.plus(sample), self.fresh.plus(sample)


class StatisticsStore(dict[str, RunningMoments]):
    """All the running statistics of one modifier, by name."""

    base_origin: Literal["initial", "loaded", "synced"] = "initial"
    checkpoints = 0
    """How often it has been saved or loaded."""

    def entry(self, name: str, shape: tuple[int, ...]) -> RunningMoments:
        """The statistics of that name, which start empty."""
        return self.setdefault(name, RunningMoments(shape))

    def drain(self) -> Unsynced:
        """Hand over what no sync has had yet. It all still counts here."""
        base = {name: entry.base for name, entry in self.items()}
        unsynced = Unsynced(
            fresh={name: entry.fresh for name, entry in self.items()},
            initial=base if self.base_origin == "initial" else None,
            loaded=base if self.base_origin == "loaded" else None,
        )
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

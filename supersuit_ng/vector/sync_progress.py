"""Where a vector env stands between two syncs, so that a checkpoint can resume it bit for bit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..modifiers.statistics import Moments, StatisticsStore, Summary

Merged = dict[Any, Summary]
"""All envs' samples, for each modifier with statistics."""


class Progress(NamedTuple):
    """`totals` and `fresh` are by env. Both are empty if every env has just the `synced` ones."""

    steps: int
    interval: int | None
    synced: Merged
    totals: list[Merged]
    """What each env normalises by."""
    fresh: list[Merged]
    """The samples of each since the last sync."""

    def as_plain_data(self) -> dict[str, Any]:
        """For a checkpoint. The envs' arrays are stacked, as a file with many is slow."""
        return {
            "steps": self.steps,
            "interval": self.interval,
            "synced": _stacked([self.synced]),
            "totals": _stacked(self.totals),
            "fresh": _stacked(self.fresh),
        }

    @classmethod
    def from_plain_data(cls, data: dict[str, Any], num_envs: int) -> "Progress":
        """Undo `as_plain_data`, and check the numbers as any loaded statistics are checked."""
        envs = num_envs if data["totals"] else 0
        return cls(
            int(data["steps"]),
            data["interval"] and int(data["interval"]),
            _unstacked(data["synced"], 1)[0],
            _unstacked(data["totals"], envs),
            _unstacked(data["fresh"], envs),
        )

    def fits(self, loaded: Sequence[Merged]) -> bool:
        """Whether it has only names and shapes that the statistics loaded into the envs have."""
        shapes = {
            (key, name): np.shape(moments.mean)
            for merged in loaded
            for key, summary in merged.items()
            for name, moments in summary.items()
        }
        return all(
            shapes.get((key, name)) == np.shape(moments.mean)
            for merged in (self.synced, *self.totals, *self.fresh)
            for key, summary in merged.items()
            for name, moments in summary.items()
        )


def _stacked(by_env: Sequence[Merged]) -> dict[Any, Any]:
    """By normaliser and name: arrays of counts, means and variances, with a row for each env."""
    stacked: dict[Any, Any] = {}
    for env_id, merged in enumerate(by_env):
        for key, summary in merged.items():
            by_name = stacked.setdefault(key, {})
            for name, (count, mean, var) in summary.items():
                if name not in by_name:
                    by_name[name] = {
                        "count": np.zeros(len(by_env), np.int64),
                        "mean": np.zeros((len(by_env), *np.shape(mean))),
                        "var": np.zeros((len(by_env), *np.shape(mean))),
                    }
                by_name[name]["count"][env_id] = count
                by_name[name]["mean"][env_id] = mean
                by_name[name]["var"][env_id] = var
    return stacked


def _unstacked(stacked: dict[Any, Any], num_envs: int) -> list[Merged]:
    return [
        {key: _summary(by_name, env_id) for key, by_name in stacked.items()}
        for env_id in range(num_envs)
    ]


def _summary(by_name: dict[str, Any], env_id: int) -> dict[str, Moments]:
    state = {
        name: {part: rows[env_id] for part, rows in arrays.items()}
        for name, arrays in by_name.items()
    }
    store = StatisticsStore()
    store.load_state_dict(state, needed={})
    return store.summary()

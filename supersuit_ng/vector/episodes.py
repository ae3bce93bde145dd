"""What is counted over each env's episodes. It is kept here so that it outlives a worker."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..spaces.tree import stack_values
from .batch.layout import Layout
from .results import Results, RowRequest
from .shard.runner import EnvReport, EpisodeEnd


class EpisodeCounter:
    """Each env's returns and length so far, its resets, and whether it awaits one."""

    def __init__(self, layout: Layout, num_envs: int) -> None:
        self._agents, self._all_ids = layout.agents, list(range(num_envs))
        self._returns = np.zeros((num_envs, len(layout.agents)))
        self._steps_of_all = 0
        self._offsets = [0] * num_envs
        """An episode's length is the sum of these two, so that most steps add to one number."""
        self.resets = [0] * num_envs
        self.over: set[int] = set()

    def start(self, results: Results) -> None:
        """Take in the results of a reset."""
        for env_id, report in zip(results.env_ids, results.reports, strict=True):
            self._begin(env_id, report)

    def _begin(self, env_id: int, report: EnvReport) -> None:
        self._returns[env_id], self._offsets[env_id] = 0, -self._steps_of_all
        self.resets[env_id] = report.resets
        self.over.discard(env_id)

    def add(self, results: Results, requests: Mapping[int, RowRequest]) -> None:
        """Take in the results of a step, and put the totals into the reports of ended episodes."""
        env_ids, table, reports = results
        if is_whole := env_ids == self._all_ids:
            self._returns += table["rewards"]
            self._steps_of_all += 1
        else:
            self._returns[env_ids] += table["rewards"]
            for env_id in env_ids:
                self._offsets[env_id] += 1
        if self.over:
            for env_id in self.over.intersection(env_ids):  # This step only reset it.
                self._begin(env_id, reports[env_id if is_whole else env_ids.index(env_id)])
        for row in table["episode_over"].nonzero()[0].tolist():
            env_id, report = env_ids[row], reports[row]
            counted, last_row, _ = report.ending or EpisodeEnd({})
            summed = dict(zip(self._agents, self._returns[env_id].tolist()))  # noqa: B905
            length = self._steps_of_all + self._offsets[env_id] - table["restarted"].item(row)
            reports[row] = report.with_ending(EpisodeEnd(summed | counted, last_row, length))
            requests[env_id].result[requests[env_id].place(env_id)] = reports[row]
            if table["awaits_reset"][row]:
                self.over.add(env_id)
            else:
                self._begin(env_id, report)


def episode_returns(reports: list[EnvReport], layout: Layout) -> np.ndarray:
    """As `[rows, agents]`: the totals of the episodes that ended, and zeros for the others."""
    returns = np.zeros((len(reports), len(layout.agents)))
    for row, report in enumerate(reports):
        if report.ending is not None:
            returns[row] = [report.ending.returns[agent] for agent in layout.agents]
    return returns


def episode_lengths(reports: list[EnvReport]) -> np.ndarray:
    """Those of the episodes that ended, and zeros for the others."""
    return np.array([0 if r.ending is None else r.ending.length for r in reports], np.int64)


def stacked_states(reports: list[EnvReport], before_reset: bool = False) -> Any:
    """The batched state, or None without `state=`."""
    states = [r.final_state if before_reset and r.ending else r.state for r in reports]
    return None if states[0] is None else stack_values(states)

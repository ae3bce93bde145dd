"""Playing one Gymnasium env of a vector env."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from ..._util.names import SOLE_AGENT
from ...spaces.fitting import NUMBERS
from ...wrappers.reading.gym import GymAsParallelReader
from ..batch.actions import Leaves
from ..batch.casting import write_stacked
from ..batch.table import Table
from ..options import Autoreset
from .parallel_runner import ParallelRunner
from .runner import NOTHING_TO_REPORT, EnvReport


class GymRunner(ParallelRunner):
    """Writes what a `ParallelRunner` would, without making dicts by agent for ordinary steps."""

    reader: GymAsParallelReader

    def _step_flat(
        self,
        runners: Iterable[Self],
        table: Table,
        actions: tuple[Leaves, ...],
        autoreset: Autoreset,
    ) -> list[EnvReport]:
        by_agent, rewards, moves = table[0, ()], table["rewards"], actions[0][()]
        shape, dtype, reports = by_agent.shape[2:], by_agent.dtype, []
        for row, runner in enumerate(runners):
            if not runner._acting or runner.lost is not None:
                table["acted"][row] = False
                reports.append(runner.step(table, row, actions, autoreset))
                continue
            reader = runner.reader
            result = obs, reward, terminated, truncated, info = reader.as_gymnasium.step(
                moves[row, 0]
            )
            if is_written := type(obs) is np.ndarray and obs.shape == shape and obs.dtype == dtype:
                by_agent[row, 0] = obs
            if type(reward) not in NUMBERS or not (
                is_written or write_stacked(by_agent, row, [obs])
            ):
                reports.append(runner._write_step(table, row, reader.by_agent(result), autoreset))
                continue
            rewards[row, 0] = reward
            if terminated or truncated:
                table["terminations"][row, 0], table["truncations"][row, 0] = terminated, truncated
                runner._acting, table["alive"][row, 0] = [], False
                observations, *_, infos = reader.by_agent(result)
                report = runner._report(table, row, infos)
                reports.append(runner._end_episode(table, row, observations, report, autoreset))
            elif type(info) is dict and not info and runner._reports_only_infos:
                reports.append(NOTHING_TO_REPORT)
            else:
                reports.append(runner._report(table, row, {SOLE_AGENT: info}))
        return reports

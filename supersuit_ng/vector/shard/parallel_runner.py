"""Playing one Parallel env of a vector env."""

import math
from collections.abc import Container, Hashable, Iterable
from functools import partial
from typing import Any, Self

import numpy as np

from ...spaces.fitting import NUMBERS
from ...spaces.values import ByAgent, ResetOptions, StepResult, keep_value
from ...wrappers.layers import Env
from ...wrappers.reading.gym import GymAsParallelReader
from ...wrappers.reading.parallel import ParallelReader
from ...wrappers.reading.results import vanished_error
from ..batch.actions import Leaves, unbatch
from ..batch.casting import ObservationWriter, SmallRows, write_each, write_rewards, write_stacked
from ..batch.layout import Layout
from ..batch.table import Columns, Table, space_columns
from ..options import Autoreset
from .runner import NOTHING_TO_REPORT, EnvReport, LastResult, Runner
from .state import StateSource

# Up to this many entries, copying twice is faster than one call for each agent.
_SMALL = 512
_new_report = partial(tuple.__new__, EnvReport)  # A third of the time of its constructor.


class ParallelRunner(Runner):
    """The observations of each block of agents are the columns named by the block's number."""

    wrong_api = "Use vectorize_turns, or convert it with PettingZoo's aec_to_parallel"

    @staticmethod
    def columns(layout: Layout) -> Columns:
        return {
            name: column
            for number, (agents, spaces) in enumerate(layout.blocks)
            for name, column in space_columns(number, spaces.observation, len(agents)).items()
        }

    reader: ParallelReader | GymAsParallelReader

    def __init__(self, env: Env, env_id: int, layout: Layout, state: StateSource) -> None:
        super().__init__(env, env_id, layout, state)
        self._writers = [
            ObservationWriter(number, block.spaces.observation, env_id)
            for number, block in enumerate(layout.blocks)
        ]
        self._flat = len(layout.blocks) == 1 and all(
            space.shape is not None for space in layout.blocks[0].spaces
        )
        self._acting: list[Hashable] = []
        self._reports_only_infos = not state and self.reader.method_masks is None

    def _report(self, table: Table, row: int, infos: ByAgent, resets: int = 0) -> EnvReport:
        state = (
            self.read_state(partial(self._observations, table, row)) if self.state_source else None
        )
        ask = self.reader.method_masks
        masks = ask(self._acting) if ask is not None and self._acting else None
        return _new_report((keep_value(infos), state, None, None, None, None, masks, resets, None))

    def _observations(self, table: Table, row: int) -> list[Any]:
        return [
            self._writers[b].read(table, (row, place)) for b, place in self.layout.places.values()
        ]

    def start_episode(
        self, table: Table, row: int, seed: int | None, options: ResetOptions
    ) -> EnvReport:
        observations, infos = self.reset_env(seed, options)
        self._acting = list(self.reader.agents)
        if not self._acting:
            raise ValueError(f"env {self.env_id} has no agents after its reset")
        if self._acting == self.layout.agents:
            self._acting, table["alive"][row] = self.layout.agents, True  # It compares faster.
            self._write(table, row, observations, self.layout.places)
        else:
            table["alive"][row] = self.alive_flags(self._acting)
            self._write(table, row, observations, set(self._acting))
        return self._report(table, row, infos, self.resets)

    def _write(
        self, table: Table, row: int, observations: ByAgent, shown: Container[Hashable]
    ) -> None:
        for agent, (block, place) in self.layout.places.items():
            if agent not in shown:
                self._writers[block].clear(table, (row, place))
            elif agent in observations:
                self._writers[block].write(table, (row, place), observations[agent], agent)
            else:
                raise ValueError(
                    f"in env {self.env_id}, the live agent {agent!r} got no observation"
                )

    def step_all(
        self,
        runners: Iterable[Self],
        table: Table,
        actions: tuple[Leaves, ...],
        autoreset: Autoreset,
    ) -> list[EnvReport]:
        if not self._flat:
            return super().step_all(runners, table, actions, autoreset)
        table["alive"].fill(True)
        table["acted"].fill(True)
        return self._step_flat(runners, table, actions, autoreset)

    def _step_flat(
        self,
        runners: Iterable[Self],
        table: Table,
        actions: tuple[Leaves, ...],
        autoreset: Autoreset,
    ) -> list[EnvReport]:
        """For equal, unnested spaces. Steps on which nobody joins or leaves take few calls."""
        agents, batch, column = self.layout.agents, actions[0][()], table[0, ()]
        is_small = math.prod(column.shape[2:]) <= _SMALL
        write = write_stacked if is_small else write_each
        # A state may be made of a row, which must then be written at once.
        small_rows = SmallRows(column) if is_small and not self.state_source else None
        no_infos: ByAgent = dict.fromkeys(agents, {})  # noqa: RUF024
        moves = iter(batch.reshape(-1, *batch.shape[2:]))
        reports, rows, paid = [], [], []
        for row, runner in enumerate(runners):
            own, reader = dict(zip(agents, moves)), runner.reader  # noqa: B905  (A keyword is slow.)
            if runner._acting != agents or runner.lost is not None:
                table["acted"][row] = False
                reports.append(runner.step(table, row, actions, autoreset))
                continue
            result = observations, rewards, _, _, infos = reader.step(own)
            if is_plain := reader.is_plain:
                seen, own_rewards = [*observations.values()], [*rewards.values()]
            else:
                seen, own_rewards = [*map(observations.get, agents)], [*map(rewards.get, agents)]
            if not reader.same_agents or not NUMBERS.issuperset(map(type, own_rewards)):
                reports.append(runner._write_step(table, row, result, autoreset))
                continue
            rows.append(row)
            paid += own_rewards
            if not (small_rows and small_rows.add(row, seen)) and not write(column, row, seen):
                runner._write(table, row, observations, self.layout.places)
            if (is_plain or infos == no_infos) and runner._reports_only_infos:
                reports.append(NOTHING_TO_REPORT)
            else:
                reports.append(runner._report(table, row, infos))
        index = slice(None) if len(rows) == len(reports) else rows
        table["rewards"][index] = np.array(paid, np.float64).reshape(-1, len(agents))
        if small_rows:
            small_rows.write()
        return reports

    def step(
        self, table: Table, row: int, actions: tuple[Leaves, ...], autoreset: Autoreset
    ) -> EnvReport:
        if self.awaits_reset:
            return self.reset(table, row, None, None)
        if self.lost is not None:
            return self._end_lost_episode(table, row, self.lost, autoreset)
        layout, own = self.layout, {}
        table["acted"][row] = self.alive_flags(self._acting)
        for agent in self._acting:
            block, place = layout.places[agent]
            own[agent] = unbatch(layout.spaces[agent].action, actions[block], row, place)
        return self._write_step(table, row, self.reader.step(own), autoreset)

    def _write_step(
        self, table: Table, row: int, result: StepResult, autoreset: Autoreset
    ) -> EnvReport:
        observations, rewards, _, _, infos = result
        if self.reader.same_agents and self._acting == self.layout.agents:
            self._write(table, row, observations, self.layout.places)
            write_rewards(table["rewards"], row, rewards, self._acting, self.env_id)
            table["alive"][row] = True
        else:
            self._write_events(table, row, result)
        report = self._report(table, row, infos)
        return (
            report
            if self._acting
            else self._end_episode(table, row, observations, report, autoreset)
        )

    def _write_events(self, table: Table, row: int, result: StepResult) -> None:
        observations, rewards, terminations, truncations, _ = result
        layout, present, before = self.layout, self.reader.present, self._acting
        self._acting = list(self.reader.agents)
        table["alive"][row] = self.alive_flags(self._acting)
        leaving = {
            a for a in present if a in layout.columns and (terminations[a] or truncations[a])
        }
        for agent in leaving:
            table["terminations"][row, layout.columns[agent]] = terminations[agent]
            table["truncations"][row, layout.columns[agent]] = truncations[agent]
        if vanished := set(before).difference(self._acting, leaving):
            raise vanished_error(vanished.pop(), f"in env {self.env_id}, ")
        self._write(table, row, observations, {*self._acting, *observations.keys() & leaving})
        write_rewards(table["rewards"], row, rewards, layout.agents, self.env_id)

    def _end_episode(
        self, table: Table, row: int, observations: ByAgent, last: EnvReport, autoreset: Autoreset
    ) -> EnvReport:
        table["episode_over"][row] = True
        ending = self.episode_end(table, row)
        if autoreset != "SameStep":
            table["awaits_reset"][row] = self.awaits_reset = True
            return EnvReport(
                last.infos,
                last.state,
                final_state=last.state,
                method_masks=last.method_masks,
                ending=ending,
            )
        places = self.layout.places
        observations = {
            key: self._writers[places[key][0]].fitted(obs, key)
            if key in places
            else keep_value(obs)
            for key, obs in observations.items()
        }
        ending = ending._replace(last_row=table.rows(row))
        first = self.start_episode(table, row, None, None)
        return first._replace(
            infos=last.infos,
            final_observations=observations,
            reset_infos=first.infos,
            final_state=last.state,
            ending=ending,
        )

    def _end_lost_episode(
        self, table: Table, row: int, lost: LastResult, autoreset: Autoreset
    ) -> EnvReport:
        observations = {}
        for agent in self.truncate_lost_episode(table, row, lost.table):
            block, place = self.layout.places[agent]
            observations[agent] = self._writers[block].read(lost.table, (0, place))
        self._write(table, row, observations, observations)
        self._acting, table["alive"][row] = [], False
        report = EnvReport({agent: {} for agent in observations}, lost.report.state)
        return self._end_episode(table, row, observations, report, autoreset)

"""Playing one Parallel or Gymnasium env of a vector env."""

import itertools
from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import partial
from typing import Any

from ...spaces.values import ByAgent, ResetOptions, keep_value
from ...wrappers.layers import Env
from ...wrappers.reading.gym import GymAsParallelReader
from ...wrappers.reading.parallel import ParallelReader
from ...wrappers.reading.results import vanished_error
from ..tables.actions import Leaves, unbatched
from ..tables.casting import ObservationWriter, write_rewards
from ..tables.layout import Layout
from ..tables.table import Columns, Table, space_columns
from .global_state import StateSource
from .runner import NOTHING_TO_REPORT, EnvReport, LastResult, Runner


class ParallelRunner(Runner):
    """The observations of each block of agents are the columns named by the block's number."""

    wrong_api = "Use vectorize_turns, or convert it with PettingZoo's aec_to_parallel"
    reader: ParallelReader | GymAsParallelReader

    def __init__(self, env: Env, env_id: int, layout: Layout, state: StateSource) -> None:
        super().__init__(env, env_id, layout, state)
        self._writers = [
            ObservationWriter(number, block.spaces) for number, block in enumerate(layout.blocks)
        ]
        self._blocks = [(own, block.agents) for own, block in zip(self._writers, layout.blocks)]  # noqa: B905
        self._no_infos: ByAgent = {agent: {} for agent in layout.agents}

    @staticmethod
    def columns(layout: Layout) -> Columns:
        return {
            name: column
            for number, (agents, spaces) in enumerate(layout.blocks)
            for name, column in space_columns(number, spaces.observation, len(agents)).items()
        }

    def actions_by_env(self, actions: tuple[Leaves, ...]) -> Iterator[ByAgent]:
        layout = self.layout
        by_agent = [
            unbatched(layout.spaces[agent].action, actions[block], place)
            for agent, (block, place) in layout.places.items()
        ]
        by_env = zip(*by_agent, strict=True)
        return map(dict, map(zip, itertools.repeat(layout.agents), by_env))

    def start_episode(
        self, table: Table, row: int, seed: int | None, options: ResetOptions
    ) -> EnvReport:
        observations, infos = self.reset_env(seed, options)
        self.agents = list(self.reader.agents)
        if not self.agents:
            raise ValueError(f"env {self.env_id} has no agents after its reset")
        table["alive"][row] = table["observed"][row] = self.flags(self.agents)
        self._write(table, row, observations, self.agents)
        return self._report(table, row, infos)

    def play(self, table: Table, row: int, actions: ByAgent) -> EnvReport:
        shown = self.agents
        if shown != self.layout.agents:
            table["acted"][row] = table["alive"][row] = table["observed"][row] = self.flags(shown)
            actions = {agent: actions[agent] for agent in shown}
        observations, rewards, terminations, truncations, infos = self.reader.step(actions)
        if not self.reader.same_agents:
            leaving = self._write_endings(table, row, terminations, truncations)
            shown = [*self.agents, *observations.keys() & leaving.difference(self.agents)]
            table["alive"][row] = self.flags(self.agents)
            table["observed"][row] = self.flags(shown)
        self._write(table, row, observations, shown)
        write_rewards(table["rewards"], row, rewards, self.layout.agents, self.env_id)
        report = self._report(table, row, infos)
        if self.agents:
            return report
        last = {key: self._kept(key, obs) for key, obs in observations.items()}
        return report._replace(final_observations=last)

    def _kept(self, key: Hashable, obs: Any) -> Any:
        if key not in self.layout.places:
            return keep_value(obs)
        block, _ = self.layout.places[key]
        return self._writers[block].fitted(obs, key, self.env_id)

    def _write_endings(
        self, table: Table, row: int, terminations: ByAgent, truncations: ByAgent
    ) -> set[Hashable]:
        """Follow a step on which agents join or leave. Gives those who leave."""
        columns = self.layout.columns
        leaving = set()
        for agent in self.reader.present:
            if agent in columns and (terminations[agent] or truncations[agent]):
                leaving.add(agent)
                table["terminations"][row, columns[agent]] = terminations[agent]
                table["truncations"][row, columns[agent]] = truncations[agent]
        before = self.agents
        self.agents = list(self.reader.agents)
        if vanished := set(before).difference(self.agents, leaving):
            raise vanished_error(vanished.pop(), f"in env {self.env_id}, ")
        return leaving

    def _write(
        self, table: Table, row: int, observations: ByAgent, shown: Collection[Hashable]
    ) -> None:
        """Write the observations of those who are `shown`, and blanks for the others."""
        if len(shown) < len(self.layout.agents):
            shown = set(shown)
            absent = {
                a: own.blank for own, agents in self._blocks for a in agents if a not in shown
            }
            observations = {**observations, **absent}
        for writer, agents in self._blocks:
            writer.write_all(table, row, observations, agents, self.env_id)

    def _report(self, table: Table, row: int, infos: ByAgent) -> EnvReport:
        ask = self.reader.method_masks
        if not self.state_source and ask is None and infos == self._no_infos:
            return NOTHING_TO_REPORT
        state = self.read_state(partial(self._observations, table, row, self.layout.agents))
        masks = ask(self.agents) if ask is not None and self.agents else None
        return EnvReport(keep_value(infos), state, masks)

    def _observations(self, table: Table, row: int, agents: Iterable[Hashable]) -> list[Any]:
        places = map(self.layout.places.__getitem__, agents)
        return [self._writers[block].read(table, (row, place)) for block, place in places]

    def end_lost_episode(self, table: Table, row: int, lost: LastResult) -> EnvReport:
        last = dict(zip(self.agents, self._observations(lost.table, 0, self.agents), strict=True))
        table["observed"][row] = self.flags(self.agents)
        self._write(table, row, last, self.agents)
        return EnvReport({agent: {} for agent in last}, lost.report.state, final_observations=last)

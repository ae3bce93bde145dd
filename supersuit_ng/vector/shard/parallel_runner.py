"""Playing one Parallel env of a vector env."""

import itertools
from collections.abc import Collection, Hashable, Iterator
from typing import Any

from ...spaces.values import ByAgent, ResetOptions, keep_value
from ...wrappers.layers import Env
from ...wrappers.reading.parallel import ParallelReader
from ...wrappers.reading.results import vanished_error
from ..events import Event
from ..tables.actions import Actions, unbatched
from ..tables.casting import ObservationWriter
from ..tables.layout import Layout
from ..tables.table import Columns, space_columns
from .global_state import StateSource
from .runner import Runner


class ParallelRunner(Runner):
    """The observations of each block of agents are the columns named by the block's number."""

    wrong_api = "Use vectorize_turns, or convert it with PettingZoo's aec_to_parallel"
    reader_type = ParallelReader

    def __init__(self, env: Env, env_id: int, layout: Layout, state: StateSource) -> None:
        super().__init__(env, env_id, layout, state)
        self._blocks = [
            (ObservationWriter(number, block.spaces), block.agents)
            for number, block in enumerate(layout.blocks)
        ]
        self._no_infos: ByAgent = {agent: {} for agent in layout.agents}

    @staticmethod
    def columns(layout: Layout) -> Columns:
        return {
            name: column
            for number, block in enumerate(layout.blocks)
            for name, column in space_columns(
                number, block.spaces.observation, len(block.agents)
            ).items()
        }

    def actions_by_env(self, actions: Actions) -> Iterator[ByAgent]:
        layout = self.layout
        by_block = [unbatched(own.spaces.action, actions, n) for n, own in enumerate(layout.blocks)]
        by_agent = [by_block[block][place] for block, place in layout.places.values()]
        by_env = zip(*by_agent, strict=True)
        return map(dict, map(zip, itertools.repeat(layout.agents), by_env))

    def start_episode(
        self, event: Event, row: int, seed: int | None, options: ResetOptions
    ) -> None:
        observations, infos = self.reset_env(seed, options)
        self.agents = list(self.reader.agents)
        if not self.agents:
            raise ValueError(f"env {self.env_id} has no agents after its reset")
        if self.agents != self.layout.agents:
            event["alive"][row] = self.flags(self.agents)
            observations = self._with_blanks(event, row, observations, self.agents)
        for writer, agents in self._blocks:
            writer.write_all(event, row, observations, agents, self.env_id)
        self._report(event, row, infos)

    def play(self, event: Event, row: int, actions: ByAgent) -> list[Any]:
        shown = self.agents
        is_everyone = shown == self.layout.agents
        if not is_everyone:
            event["acted"][row] = event["alive"][row] = self.flags(shown)
            actions = {agent: actions[agent] for agent in shown}
        observations, rewards, terminations, truncations, infos = self.reader.step(actions)
        if not self.reader.same_agents:
            leaving = self._write_endings(event, row, terminations, truncations)
            shown = [*self.agents, *observations.keys() & leaving.difference(self.agents)]
        if not is_everyone or not self.reader.same_agents:
            observations = self._with_blanks(event, row, observations, shown)
        for writer, agents in self._blocks:
            writer.write_all(event, row, observations, agents, self.env_id)
        if self._reports_more or infos != self._no_infos:
            self._report(event, row, infos)
        if not self.agents:
            others = {k: keep_value(v) for k, v in observations.items() if k not in self._no_infos}
            event["last_observations"][row] = others or None
            self.end_episode(event, row)
        return [*map(rewards.get, self.layout.agents, self.no_rewards)]

    def _write_endings(
        self, event: Event, row: int, terminations: ByAgent, truncations: ByAgent
    ) -> set[Hashable]:
        """Follow a step on which agents join or leave. Gives those who leave."""
        columns = self.layout.columns
        leaving = set()
        for agent in self.reader.present:
            if agent in columns and (terminations[agent] or truncations[agent]):
                leaving.add(agent)
                event["terminations"][row, columns[agent]] = terminations[agent]
                event["truncations"][row, columns[agent]] = truncations[agent]
        before = self.agents
        self.agents = list(self.reader.agents)
        if vanished := set(before).difference(self.agents, leaving):
            raise vanished_error(vanished.pop(), f"in env {self.env_id}, ")
        event["alive"][row] = self.flags(self.agents)
        return leaving

    def _with_blanks(
        self, event: Event, row: int, observations: ByAgent, shown: Collection[Hashable]
    ) -> ByAgent:
        """The observations of those who are `shown`, and blanks for the others."""
        event["observed"][row] = self.flags(shown)
        shown = set(shown)
        absent = {a: own.blank for own, agents in self._blocks for a in agents if a not in shown}
        return {**observations, **absent}

    def _report(self, event: Event, row: int, infos: ByAgent) -> None:
        if infos != self._no_infos:
            event["infos"][row] = keep_value(infos)
        if self._reads_state:
            event["states"][row] = self.read_state()
        if (ask := self.reader.method_masks) is not None:
            finished = [agent for agent in self.reader.present if agent in self.reader.finished]
            live = ask(self.agents) if self.agents else {}
            event["method_masks"][row] = self.last_method_masks(finished) | live

    def write_blanks(self, event: Event, row: int) -> None:
        event["infos"][row] = {agent: {} for agent in self.agents}
        for writer, agents in self._blocks:
            writer.write_all(event, row, dict.fromkeys(agents, writer.blank), agents, self.env_id)

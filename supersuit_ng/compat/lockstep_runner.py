"""Playing one AEC env of a vector env in which all envs attend to the same agent at a time."""

import itertools
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..spaces.values import ByAgent, ResetOptions, keep_value
from ..vector.events import Event
from ..vector.shard.commands import Places, RowCommand
from ..vector.shard.env_shard import EnvShard
from ..vector.shard.shard import Outcome
from ..vector.shard.turn_runner import AECRunner
from ..vector.tables.casting import ObservationWriter
from ..vector.tables.layout import Layout
from ..vector.tables.table import Columns, Table, space_columns


class LockstepRunner(AECRunner):
    """Dead steps are the caller's to take. `infos` has those of all agents."""

    @staticmethod
    def columns(layout: Layout) -> Columns:
        columns: dict[Any, Any] = {
            "players": ((), np.int64),
            "cumulative_rewards": ((len(layout.agents),), np.float64),
            "env_flags": ((2,), bool),
        }
        for number, block in enumerate(layout.blocks):
            columns |= space_columns(number, block.spaces.observation)
        return columns

    def start_episode(
        self, event: Event, row: int, seed: int | None, options: ResetOptions
    ) -> None:
        self.reset_env(seed, options)
        self._flags = np.zeros((2, len(self.layout.agents)), bool)
        self._write(event, row, self.reader.rewards)

    def _write(self, event: Event, row: int, rewards: ByAgent) -> None:
        """An agent that has left keeps its flags until the next episode."""
        env = self.reader
        layout = self.layout
        event["alive"][row] = self.flags(env.agents)
        event["env_flags"][row] = False
        event["players"][row] = layout.columns[env.agent_selection]
        totals = {**env._cumulative_rewards, env.agent_selection: env.last(False)[1]}
        for name, paid in (("rewards", rewards), ("cumulative_rewards", totals)):
            event[name][row] = self.by_column(paid)
        for agent in env.agents:
            self._flags[:, layout.columns[agent]] = env.flags(agent)
        event["terminations"][row], event["truncations"][row] = self._flags
        event["infos"][row] = keep_value(env.infos)

    def actions_by_env(self, actions: tuple[Hashable, np.ndarray]) -> Iterable[Any]:
        return zip(itertools.repeat(actions[0]), actions[1])

    def play(self, event: Event, row: int, move: tuple[Hashable, Any]) -> list[Any]:
        """Play an agent's action if it is to move; else pass."""
        agent, action = move
        env = self.reader
        is_moving = env.agent_selection == agent
        if is_moving:
            env.step(None if any(env.flags(agent)) else action)
        if env.agents:
            self._write(event, row, env.rewards if is_moving else {})
        else:
            terminated = self._flags[0].all()
            truncated = self._flags[1].any()
            self.start_episode(event, row, None, None)
            event["env_flags"][row] = terminated or not truncated, truncated
        return event["rewards"][row].tolist()

    def write_blanks(self, event: Event, row: int) -> None:
        raise NotImplementedError("vectorize_aec_env_v0 does not restart lost workers")


@dataclass
class StepAgent(RowCommand):
    """`LockstepRunner.play`, with an action for each env."""

    agent: Hashable
    actions: np.ndarray
    is_step: ClassVar[bool] = True

    def part(self, env_ids: list[int], places: Places) -> "StepAgent":
        return StepAgent(env_ids, self.agent, self.actions[places])

    def run(self, shard: EnvShard, table: Table) -> Outcome:
        return shard.step(table, self.env_ids, (self.agent, self.actions), "Disabled", {})


@dataclass
class Observe(RowCommand):
    """Write only what `agent` sees: the value nearest zero if it is absent."""

    agent: Hashable

    def part(self, env_ids: list[int], places: Places) -> "Observe":
        return Observe(env_ids, self.agent)

    def run(self, shard: EnvShard, table: Table) -> Outcome:
        agent = self.agent
        event, _ = shard.new_event(table, self.env_ids)
        writer = ObservationWriter(shard.layout.places[agent][0], shard.layout.spaces[agent])
        for row, env_id in enumerate(self.env_ids):
            shard.current = env_id
            reader = shard.runners[env_id].reader
            obs = reader.observe(agent) if agent in reader.agents else None
            writer.write(event, row, writer.blank if obs is None else obs, agent, env_id)
        return Outcome(shard.lists_of(event))

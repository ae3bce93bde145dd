"""Playing one AEC env of a vector env in which all envs attend to the same agent at a time."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..spaces.values import ByAgent, ResetOptions, keep_value
from ..vector.shard.commands import Places, RowCommand
from ..vector.shard.runner import EnvReport, LastResult
from ..vector.shard.shard import Shard
from ..vector.shard.turn_runner import AECRunner
from ..vector.tables.casting import ObservationWriter, write_rewards
from ..vector.tables.layout import Layout
from ..vector.tables.table import Columns, Table, space_columns


class LockstepRunner(AECRunner):
    """Dead steps are the caller's to take. A report has the env's infos."""

    @staticmethod
    def columns(layout: Layout) -> Columns:
        columns: dict[Hashable, Any] = {
            "players": ((), np.int64),
            "cumulative_rewards": ((len(layout.agents),), np.float64),
            "env_flags": ((2,), bool),
        }
        for number, block in enumerate(layout.blocks):
            columns |= space_columns(number, block.spaces.observation)
        return columns

    def start_episode(
        self, table: Table, row: int, seed: int | None, options: ResetOptions
    ) -> EnvReport:
        self.reset_env(seed, options)
        self._flags = np.zeros((2, len(self.layout.agents)), bool)
        return self._write(table, row, self.reader.rewards)

    def _write(self, table: Table, row: int, rewards: ByAgent) -> EnvReport:
        """An agent that has left keeps its flags until the next episode."""
        env = self.reader
        layout = self.layout
        table["alive"][row] = self.flags(env.agents)
        table["env_flags"][row] = False
        table["players"][row] = layout.columns[env.agent_selection]
        totals = {**env._cumulative_rewards, env.agent_selection: env.last(False)[1]}
        for name, paid in (("rewards", rewards), ("cumulative_rewards", totals)):
            write_rewards(table[name], row, paid, layout.agents, self.env_id)
        for agent in env.agents:
            self._flags[:, layout.columns[agent]] = env.flags(agent)
        table["terminations"][row], table["truncations"][row] = self._flags
        return EnvReport(keep_value(env.infos))

    def play(self, table: Table, row: int, move: tuple[Hashable, Any]) -> EnvReport:
        """Play an agent's action if it is to move; else pass."""
        agent, action = move
        env = self.reader
        if env.agent_selection != agent:
            return self._write(table, row, {})
        env.step(None if any(env.flags(agent)) else action)
        if env.agents:
            return self._write(table, row, env.rewards)
        terminated = self._flags[0].all()
        truncated = self._flags[1].any()
        report = self.start_episode(table, row, None, None)
        table["env_flags"][row] = terminated or not truncated, truncated
        return report

    def end_lost_episode(self, table: Table, row: int, lost: LastResult) -> EnvReport:
        raise NotImplementedError("vectorize_aec_env_v0 does not restart lost workers")


@dataclass
class StepAgent(RowCommand):
    """`LockstepRunner.play`, with an action for each env."""

    agent: Hashable
    actions: np.ndarray
    is_step: ClassVar[bool] = True

    def part(self, env_ids: list[int], places: Places) -> "StepAgent":
        return StepAgent(env_ids, self.agent, self.actions[places])

    def play(self, shard: Shard, table: Table) -> list[EnvReport]:
        runners = enumerate(shard.each_runner(self.env_ids))
        return [runner.play(table, row, (self.agent, self.actions[row])) for row, runner in runners]


@dataclass
class Observe(RowCommand):
    """Write only what `agent` sees: the value nearest zero if it is absent."""

    agent: Hashable

    def part(self, env_ids: list[int], places: Places) -> "Observe":
        return Observe(env_ids, self.agent)

    def play(self, shard: Shard, table: Table) -> list[EnvReport]:
        agent = self.agent
        layout = shard.runners[self.env_ids[0]].layout
        writer = ObservationWriter(layout.places[agent][0], layout.spaces[agent])
        for row, runner in enumerate(shard.each_runner(self.env_ids)):
            obs = runner.reader.observe(agent) if agent in runner.reader.agents else None
            writer.write(table, row, writer.blank if obs is None else obs, agent, runner.env_id)
        return [EnvReport({})] * len(self.env_ids)

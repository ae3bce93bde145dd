"""Playing one AEC env of a vector env in which all envs attend to the same agent at a time."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ..spaces.values import keep_value
from ..vector.batch.casting import Slot
from ..vector.batch.layout import Layout
from ..vector.batch.table import Columns, Table, space_columns
from ..vector.shard.shard import Runner
from ..vector.shard.turn_runner import AECRunner


class LockstepRunner(AECRunner):
    """Dead steps are the caller's to take. A report is the env's infos."""

    @staticmethod
    def columns(layout: Layout) -> Columns:
        columns = {
            **Runner.columns(layout),
            "players": ((), np.int64),
            "cumulative_rewards": ((len(layout.agents),), np.float64),
            "env_terminations": ((), bool),
            "env_truncations": ((), bool),
        }
        for number, block in enumerate(layout.blocks):
            columns |= space_columns(number, block.spaces.observation)
        return columns

    def __init__(self, env: Any, env_id: int, layout: Layout, row: Table) -> None:
        super().__init__(env, env_id, layout, row)
        self._slots = [Slot(row, i, b.spaces.observation, 0) for i, b in enumerate(layout.blocks)]

    def first_report(self, seed: int | None, options: Any, *settings: Any) -> Any:
        self._write_ending(False, False)
        self.reset_env(seed, options)
        return self._write_books()

    def _write_ending(self, terminated: Any, truncated: Any) -> None:
        self.row["env_terminations"][0], self.row["env_truncations"][0] = terminated, truncated

    def _write_books(self) -> Any:
        """An agent that has left keeps its flags until the next episode."""
        env, row, columns = self.env, self.row, self.layout.columns
        self.mark_alive(env.agents)
        row["players"][0] = columns[env.agent_selection]
        self.write_rewards(row["rewards"][0], env.rewards)
        self.write_rewards(row["cumulative_rewards"][0], env._cumulative_rewards)
        for name, flags in (("terminations", env.terminations), ("truncations", env.truncations)):
            for agent in env.agents:
                row[name][0, columns[agent]] = flags[agent]
        return keep_value(env.infos)

    def step(self, actions: Any, index: int, *settings: Any) -> Any:
        (agent,), env, row = settings, self.env, self.row
        self._write_ending(False, False)
        if env.agent_selection != agent:
            row["rewards"].fill(0)
            return keep_value(env.infos)
        env.step(None if env.terminations[agent] or env.truncations[agent] else actions[index])
        if not env.agents:
            truncated = row["truncations"].any()
            self._write_ending(row["terminations"].all() or not truncated, truncated)
            self.clear_results()
            self.reset_env(None, None)
        return self._write_books()

    def observe(self, agent: Hashable) -> None:
        """Write what `agent` sees: the value nearest zero if it is absent."""
        slot = self._slots[self.layout.places[agent][0]]
        if agent in self.env.agents:
            slot.write(self.env.observe(agent), self.env_id, agent)
        else:
            slot.clear()

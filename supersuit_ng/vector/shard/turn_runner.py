"""Playing one AEC env of a vector env, always up to its next live turn."""

from collections.abc import Hashable

import numpy as np
from pettingzoo import AECEnv

from ...spaces.bounds import blank
from ...spaces.masks import flat_mask, mask_size
from ...spaces.values import ByAgent, ResetOptions, keep_value
from ...wrappers.reading.aec import AECReader, any_paid
from ..batch.actions import Leaves, unbatch
from ..batch.casting import ObservationWriter, write_rewards
from ..batch.layout import Layout
from ..batch.table import Columns, Table, space_columns
from ..options import Autoreset
from .runner import EnvReport, Runner

NOBODY = -1
"""The player of an env that awaits a reset."""


class AECRunner(Runner):
    """What the runners of AEC envs share."""

    reader: AECReader
    apis = ("AEC",)
    wrong_api = "Use vectorize, or convert a Parallel env with PettingZoo's parallel_to_aec"


class TurnRunner(AECRunner):
    """A report has the player's info, and the last observations and infos of those who ended."""

    @staticmethod
    def columns(layout: Layout) -> Columns:
        spaces = layout.blocks[layout.common_block("vectorize_turns", layout.agents)].spaces
        return {
            **space_columns("observations", spaces.observation),
            "players": ((), np.int64),
            "action_masks": ((mask_size(spaces.action),), np.int8),
        }

    def __init__(self, env: AECEnv, env_id: int, layout: Layout, with_state: bool) -> None:
        super().__init__(env, env_id, layout, with_state)
        self._spaces = layout.blocks[0].spaces
        self._writer = ObservationWriter("observations", self._spaces.observation, env_id)
        self._unpaid, self._paid = np.zeros((2, 1, len(layout.agents)))
        self._agents: list[Hashable] = []
        self._alive = self.alive_flags([])

    def start_episode(
        self, table: Table, row: int, seed: int | None, options: ResetOptions
    ) -> EnvReport:
        self.reset_env(seed, options)
        self._unpaid.fill(0)  # What the reset pays waits for the episode's first step.
        report = self._advance(table, row)
        if not self._agents:
            raise ValueError(f"env {self.env_id} has no agent to move after its reset")
        return EnvReport(report.infos)

    def _advance(self, table: Table, row: int) -> EnvReport:
        """Take the dead steps, and write the next live turn if there is one."""
        reader = self.reader
        observations: ByAgent = {}
        infos: ByAgent = {}
        while True:
            if any_paid(rewards := reader.rewards):
                write_rewards(self._paid, 0, rewards, self.layout.agents, self.env_id)
                self._unpaid += self._paid
            if (agents := reader.agents) != self._agents:
                self._agents, self._alive = list(agents), self.alive_flags(agents)
            if not self._agents:
                return EnvReport({}, None, observations or None, infos or None)
            agent = reader.agent_selection
            column = self.layout.columns[agent]
            obs, _, terminated, truncated, info = reader.last()
            if not (terminated or truncated):
                self._writer.write(table, row, obs, agent)
                table["players"][row], table["alive"][row] = column, self._alive
                if table["action_masks"].size:
                    table["action_masks"][row] = flat_mask(
                        self._spaces.action, reader.mask(agent, obs, info)
                    )
                return EnvReport(keep_value(info), None, observations or None, infos or None)
            table["terminations"][row, column] = terminated
            table["truncations"][row, column] = truncated
            obs = blank(self._spaces.observation) if obs is None else obs
            observations[agent], infos[agent] = keep_value(obs), keep_value(info)
            reader.step(None)

    def step(self, table: Table, row: int, actions: Leaves, autoreset: Autoreset) -> EnvReport:
        if self.lost is not None:
            report = self._end_lost_episode(table, row, self.lost.table)
        else:
            self.reader.step(unbatch(self._spaces.action, actions, row))
            report = self._advance(table, row)
            table["rewards"][row] = self._unpaid
            self._unpaid.fill(0)
            if self._agents:
                return report
        table["episode_over"][row] = True
        if autoreset == "SameStep":
            return report._replace(infos=self.start_episode(table, row, None, None).infos)
        table["awaits_reset"][row], table["players"][row], table["action_masks"][row] = (
            True,
            NOBODY,
            0,
        )
        self._writer.clear(table, row)
        return report

    def _end_lost_episode(self, table: Table, row: int, last: Table) -> EnvReport:
        """Only the player to move has a last good observation."""
        cut_short = self.truncate_lost_episode(table, row, last)
        observations = {agent: blank(self._spaces.observation) for agent in cut_short}
        observations[self.layout.agents[last["players"][0]]] = self._writer.read(last, 0)
        return EnvReport({}, None, observations, {agent: {} for agent in observations})

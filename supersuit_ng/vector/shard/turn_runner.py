"""Playing one AEC env of a vector env, always up to its next live turn."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import AECEnv

from ...spaces.masks import flat_mask, mask_size
from ...spaces.objects import blank_entry
from ...spaces.values import ByAgent, Info, ResetOptions, copy_value, keep_value
from ...wrappers.reading.aec import AECReader, any_paid
from ..batch.actions import Leaves, unbatch
from ..batch.casting import ObservationWriter, write_rewards
from ..batch.layout import Layout
from ..batch.table import Columns, Table, space_columns
from ..options import Autoreset
from .runner import EnvReport, LastResult, Runner
from .state import StateSource

NOBODY = -1
"""The player of an env that awaits a reset."""


class AECRunner(Runner):
    """What the runners of AEC envs share."""

    reader: AECReader
    wrong_api = "Use vectorize, or convert a Parallel env with PettingZoo's parallel_to_aec"


class TurnRunner(AECRunner):
    """A report has the player's info, and the last observations and infos of those who ended."""

    @staticmethod
    def columns(layout: Layout) -> Columns:
        spaces = layout.blocks[layout.common_block("vectorize_turns", layout.agents)].spaces
        return {
            **space_columns("observations", spaces.observation),
            "players": ((), np.int64),
            "action_masks": ((mask_size(spaces.action),), bool),
        }

    def __init__(self, env: AECEnv, env_id: int, layout: Layout, state: StateSource) -> None:
        super().__init__(env, env_id, layout, state)
        self._spaces = layout.blocks[0].spaces
        self._writer = ObservationWriter("observations", self._spaces.observation, env_id)
        self._mask_shape = (mask_size(self._spaces.action),)
        self._is_discrete = isinstance(self._spaces.action, Discrete)
        self._unpaid, self._paid = np.zeros((2, 1, len(layout.agents)))
        self._owes = False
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
        return EnvReport(report.infos, report.state, resets=self.resets)

    def _advance(self, table: Table, row: int) -> EnvReport:
        """Take the dead steps, and write the next live turn if there is one."""
        reader = self.reader
        observations: ByAgent = {}
        infos: ByAgent = {}
        state = None
        while True:
            if any_paid(rewards := reader.rewards):
                write_rewards(self._paid, 0, rewards, self.layout.agents, self.env_id)
                self._unpaid += self._paid
                self._owes = True
            if (agents := reader.agents) != self._agents:
                self._agents, self._alive = list(agents), self.alive_flags(agents)
            if not self._agents:
                return EnvReport({}, state, observations or None, infos or None, final_state=state)
            agent = reader.agent_selection
            column = self.layout.columns[agent]
            obs, _, terminated, truncated, info = reader.last()
            if not (terminated or truncated):
                report = self._write_turn(table, row, agent, obs, info)
                return EnvReport(report.infos, report.state, observations or None, infos or None)
            table["terminations"][row, column] = terminated
            table["truncations"][row, column] = truncated
            obs = blank_entry(self._spaces.observation) if obs is None else obs
            observations[agent] = self._writer.fitted(obs, agent)
            infos[agent] = keep_value(info)
            if self.state_source and state is None and all(any(reader.flags(a)) for a in agents):
                state = self.read_state(self._observations)  # While all can still be observed.
            reader.step(None)

    def _write_turn(
        self, table: Table, row: int, agent: Hashable, obs: Any, info: Info
    ) -> EnvReport:
        self._writer.write(table, row, obs, agent)
        table["players"][row], table["alive"][row] = self.layout.columns[agent], self._alive
        if self._mask_shape != (0,):
            mask = self.reader.mask(agent, obs, info)
            is_flat = type(mask) is np.ndarray and mask.shape == self._mask_shape
            if not (self._is_discrete and is_flat and mask.dtype.kind in "bi"):
                mask = flat_mask(self._spaces.action, mask)
            table["action_masks"][row] = mask  # The column is bool: all but zero is true.
        state = self.read_state(self._observations) if self.state_source else None
        return EnvReport({} if type(info) is dict and not info else keep_value(info), state)

    def _observations(self) -> list[Any]:
        """Each is copied at once, as the env may fill one buffer for all."""
        present, space = set(self.reader.agents), self._spaces.observation
        seen = (self.reader.observe(a) if a in present else None for a in self.layout.agents)
        return [blank_entry(space) if obs is None else copy_value(obs) for obs in seen]

    def step(self, table: Table, row: int, actions: Leaves, autoreset: Autoreset) -> EnvReport:
        if self.lost is not None:
            report = self._end_lost_episode(table, row, self.lost)
        else:
            self.reader.step(unbatch(self._spaces.action, actions, row))
            if not self._owes and (turn := self.reader.plain_turn(self._agents)):
                return self._write_turn(table, row, *turn)
            report = self._advance(table, row)
            if self._owes:
                table["rewards"][row], self._owes = self._unpaid, False
                self._unpaid.fill(0)
            if self._agents:
                return report
        table["episode_over"][row] = True
        report = report._replace(ending=self.episode_end(table, row))
        if autoreset == "SameStep":
            first = self.start_episode(table, row, None, None)
            return report._replace(infos=first.infos, state=first.state, resets=first.resets)
        table["awaits_reset"][row], table["players"][row], table["action_masks"][row] = (
            True,
            NOBODY,
            0,
        )
        self._writer.clear(table, row)
        return report

    def _end_lost_episode(self, table: Table, row: int, lost: LastResult) -> EnvReport:
        """Only a player that has had no turn, and so has nothing to bootstrap, gets a blank."""
        last, state = lost.table, lost.report.state
        cut_short = self.truncate_lost_episode(table, row, last)
        observations = {agent: blank_entry(self._spaces.observation) for agent in cut_short}
        for player, turn in (lost.turns | {last["players"][0]: last}).items():
            if self.layout.agents[player] in observations:
                observations[self.layout.agents[player]] = self._writer.read(turn, 0)
        return EnvReport({}, state, observations, {a: {} for a in observations}, final_state=state)

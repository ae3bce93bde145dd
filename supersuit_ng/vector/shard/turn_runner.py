"""Playing one AEC env of a vector env, always up to its next live turn."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from gymnasium.spaces import Space
from pettingzoo import AECEnv

from ...spaces.masks import (
    MAX_MASK_SIZE,
    checked_mask_size,
    find_mask,
    flat_mask,
    mask_size,
    only_first_action,
)
from ...spaces.objects import blank_observation
from ...spaces.values import ByAgent, Info, ResetOptions, copy_value, keep_value
from ...wrappers.reading.aec import AECReader, any_paid
from ..tables.actions import Leaves, unbatched
from ..tables.casting import ObservationWriter, read_space, write_rewards
from ..tables.layout import Layout
from ..tables.table import Columns, Table, space_columns
from .global_state import StateSource
from .runner import EnvReport, LastResult, Runner

NOBODY = -1
"""The player of an env that awaits a reset."""


class AECRunner(Runner):
    """What the runners of AEC envs share."""

    reader: AECReader
    wrong_api = "Use vectorize, or convert a Parallel env with PettingZoo's parallel_to_aec"


class TurnRunner(AECRunner):
    """A report has the player's info, and the last observations and infos of those who ended.

    The column "observed" is false for an agent whose last observation is a blank.
    """

    def __init__(self, env: AECEnv, env_id: int, layout: Layout, state: StateSource) -> None:
        super().__init__(env, env_id, layout, state)
        self._spaces = layout.blocks[0].spaces
        self._writer = ObservationWriter("observations", self._spaces)
        self._unpaid: list[np.ndarray] = []
        """What a reset pays waits for the episode's first step."""
        self._alive = np.zeros(len(layout.agents), bool)

    @staticmethod
    def columns(layout: Layout) -> Columns:
        spaces = layout.blocks[layout.common_block("vectorize_turns", layout.agents)].spaces
        size = mask_size(spaces.action)
        return {
            **space_columns("observations", spaces.observation),
            "players": ((), np.int64),
            "action_masks": ((size if size <= MAX_MASK_SIZE else 0,), bool),
        }

    def actions_by_env(self, actions: Leaves) -> Iterable[Any]:
        return unbatched(self._spaces.action, actions)

    def start_episode(
        self, table: Table, row: int, seed: int | None, options: ResetOptions
    ) -> EnvReport:
        self.reset_env(seed, options)
        self._unpaid = []
        self.agents = []
        report = self._advance(table, row)
        if not self.agents:
            raise ValueError(f"env {self.env_id} has no agent to move after its reset")
        return EnvReport(report.infos, report.state, report.method_masks)

    def play(self, table: Table, row: int, action: Any) -> EnvReport:
        self.reader.step(action)
        report = self._advance(table, row)
        if self._unpaid:
            table["rewards"][row] = sum(self._unpaid)
            self._unpaid = []
        return report

    def _advance(self, table: Table, row: int) -> EnvReport:
        """Take the dead steps, and write the next live turn if there is one."""
        reader = self.reader
        observations: ByAgent = {}
        infos: ByAgent = {}
        state = None
        while self._follow_step():
            agent = reader.agent_selection
            obs, _, terminated, truncated, info = reader.last()
            if not (terminated or truncated):
                masks = self._write_turn(table, row, agent, obs, info)
                state = self.read_state(self._observations) if self.state_source else None
                return EnvReport(
                    keep_value(info), state, masks, observations or None, infos or None
                )
            column = self.layout.columns[agent]
            table["terminations"][row, column] = terminated
            table["truncations"][row, column] = truncated
            table["observed"][row, column] = obs is not None
            obs = self._writer.blank if obs is None else obs
            observations[agent] = self._writer.fitted(obs, agent, self.env_id)
            infos[agent] = keep_value(info)
            if (
                self.state_source
                and state is None
                and all(map(any, map(reader.flags, self.agents)))
            ):
                state = self.read_state(self._observations)  # While all can still be observed.
            reader.step(None)
        self._write_no_turn(table, row)
        return EnvReport({}, state, None, observations or None, infos or None)

    def _follow_step(self) -> bool:
        """Take in what the env's last step paid, and who is left. False if nobody is."""
        if any_paid(rewards := self.reader.rewards):
            paid = np.empty((1, len(self.layout.agents)))
            write_rewards(paid, 0, rewards, self.layout.agents, self.env_id)
            self._unpaid.append(paid[0])
        if (agents := self.reader.agents) != self.agents:
            self.agents = list(agents)
            self._alive[:] = self.flags(agents)
        return bool(agents)

    def _write_turn(
        self, table: Table, row: int, agent: Hashable, obs: Any, info: Info
    ) -> ByAgent | None:
        """Write the mover's row. Gives its mask, if that is from the env's method."""
        self._writer.write(table, row, obs, agent, self.env_id)
        table["players"][row] = self.layout.columns[agent]
        table["alive"][row] = self._alive
        mask = find_mask(obs, info)
        from_method = None
        if mask is None and self.reader.method_masks is not None:
            from_method = self.reader.method_masks([agent])
            mask = from_method[agent]
        write_mask(table, row, self._spaces.action, mask)
        return from_method

    def _write_no_turn(self, table: Table, row: int) -> None:
        self._writer.write(table, row, self._writer.blank, None, self.env_id)
        table["players"][row] = NOBODY
        table["alive"][row] = False
        write_idle_mask(table, row, self._spaces.action)

    def _observations(self) -> list[Any]:
        """Each is copied at once, as the env may fill one buffer for all."""
        present = set(self.reader.agents)
        seen = (self.reader.observe(a) if a in present else None for a in self.layout.agents)
        return [self._writer.blank if obs is None else copy_value(obs) for obs in seen]

    def end_lost_episode(self, table: Table, row: int, lost: LastResult) -> EnvReport:
        self._write_no_turn(table, row)
        turns = lost.turns | {lost.table["players"].item(0): lost.table}
        observations = last_turns(self.layout, self._spaces.observation, turns, self.agents)
        return EnvReport({}, lost.report.state, None, observations, {a: {} for a in observations})


def write_mask(table: Table, row: int, space: Space, mask: Any) -> None:
    """Write the player's mask. The column is empty if the actions have no choices, or too many."""
    if table["action_masks"].size:
        table["action_masks"][row] = flat_mask(space, mask)
    elif mask is not None:
        checked_mask_size(space)


def write_idle_mask(table: Table, row: int, space: Space) -> None:
    """Write the mask of a row in which nobody is to move: the first action, as in the blank."""
    if table["action_masks"].size:
        table["action_masks"][row] = only_first_action(space)


def last_turns(
    layout: Layout, space: Space, turns: dict[int, Table], agents: Iterable[Hashable]
) -> ByAgent:
    """What each agent saw on its last turn. One that has had none gets a blank."""
    return {
        agent: read_space(turns[column], "observations", space, 0)
        if (column := layout.columns[agent]) in turns
        else blank_observation(*layout.spaces[agent])
        for agent in agents
    }

"""Playing one AEC env of a vector env, always up to its next live turn."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from pettingzoo import AECEnv

from ...spaces.masks import find_mask
from ...spaces.values import ByAgent, Info, ResetOptions, copy_value, keep_value
from ...wrappers.reading.aec import AECReader, any_paid
from ..events import Event
from ..tables.actions import Actions, unbatched
from ..tables.casting import ObservationWriter, reward_rows
from ..tables.layout import Layout
from ..tables.table import Columns, space_columns
from .global_state import StateSource, joined
from .runner import Runner

NOBODY = -1
"""The player of an env that awaits a reset."""


class AECRunner(Runner):
    """What the runners of AEC envs share."""

    reader_type = AECReader
    wrong_api = "Use vectorize, or convert a Parallel env with PettingZoo's parallel_to_aec"

    def by_column(self, rewards: ByAgent) -> np.ndarray:
        """A number for each possible agent."""
        agents = self.layout.agents
        return reward_rows([[*map(rewards.get, agents, self.no_rewards)]], agents, [self.env_id])[0]


class TurnRunner(AECRunner):
    """`infos` has the player's alone. `observed` is false where a last observation is a blank."""

    def __init__(self, env: AECEnv, env_id: int, layout: Layout, state: StateSource) -> None:
        super().__init__(env, env_id, layout, state)
        self._writer = ObservationWriter(0, layout.blocks[0].spaces)
        self._unpaid: list[np.ndarray] = []
        """What a reset pays waits for the episode's first step."""
        self._player = NOBODY

    @staticmethod
    def columns(layout: Layout) -> Columns:
        spaces = layout.blocks[layout.common_block("vectorize_turns", layout.agents)].spaces
        return {**space_columns(0, spaces.observation), "players": ((), np.int64)}

    def actions_by_env(self, actions: Actions) -> Iterable[Any]:
        by_member = {name: column[:, None] for name, column in actions.items()}
        return unbatched(self.layout.blocks[0].spaces.action, by_member, 0)[0]

    def start_episode(
        self, event: Event, row: int, seed: int | None, options: ResetOptions
    ) -> None:
        self.reset_env(seed, options)
        self._unpaid = []
        self._advance(event, row)
        if not self.agents:
            raise ValueError(f"env {self.env_id} has no agent to move after its reset")
        event["last_observations"][row] = event["last_infos"][row] = None

    def play(self, event: Event, row: int, action: Any) -> list[Any]:
        event["acted"][row, self._player] = True
        self.reader.step(action)
        self._advance(event, row)
        if not self.agents:
            self.end_episode(event, row)
        rewards = np.sum(self._unpaid, axis=0).tolist() if self._unpaid else self.no_rewards
        self._unpaid = []
        return rewards

    def _advance(self, event: Event, row: int) -> None:
        """Take the dead steps, and write the next live turn if there is one."""
        reader = self.reader
        while self._follow_step():
            agent = reader.agent_selection
            obs, _, terminated, truncated, info = reader.last()
            if not (terminated or truncated):
                self._write_turn(event, row, agent, obs, info)
                return
            column = self.layout.columns[agent]
            event["terminations"][row, column] = terminated
            event["truncations"][row, column] = truncated
            event["observed"][row, column] = obs is not None
            self._write_last_turn(event, row, agent, obs, info)
            reader.step(None)
        self.write_blanks(event, row)

    def _follow_step(self) -> bool:
        """Take in what the env's last step paid, and who is left. False if nobody is."""
        if any_paid(rewards := self.reader.rewards):
            self._unpaid.append(self.by_column(rewards))
        self.agents = list(self.reader.agents)
        return bool(self.agents)

    def _write_turn(self, event: Event, row: int, agent: Hashable, obs: Any, info: Info) -> None:
        self._writer.write(event, row, obs, agent, self.env_id)
        if self.agents != self.layout.agents:
            event["alive"][row] = self.flags(self.agents)
        event["players"][row] = self._player = self.layout.columns[agent]
        if info:
            event["infos"][row] = {agent: keep_value(info)}
        if self.reader.method_masks is not None and find_mask(obs, info) is None:
            _add_to(event, "method_masks", row, self.reader.method_masks([agent]))
        if self.state_source:
            event["states"][row] = self.read_state()

    def _write_last_turn(
        self, event: Event, row: int, agent: Hashable, obs: Any, info: Info
    ) -> None:
        reader = self.reader
        fitted = self._writer.fitted(self._writer.blank if obs is None else obs, agent, self.env_id)
        _add_to(event, "last_observations", row, {agent: fitted})
        _add_to(event, "last_infos", row, {agent: keep_value(info)})
        if reader.method_masks is not None:
            _add_to(event, "method_masks", row, self.last_method_masks([agent]))
        is_over = self.state_source and all(map(any, map(reader.flags, self.agents)))
        if is_over and event["states"][row] is None:
            event["states"][row] = self.read_state()  # While all can still be observed.

    def write_blanks(self, event: Event, row: int) -> None:
        self._writer.write(event, row, self._writer.blank, None, self.env_id)
        event["players"][row] = NOBODY
        event["alive"][row] = False

    def end_lost_episode(self, event: Event, row: int) -> list[Any]:
        event["last_observations"][row] = dict.fromkeys(self.agents)
        event["last_infos"][row] = {agent: {} for agent in self.agents}
        return super().end_lost_episode(event, row)

    def read_state(self) -> Any:
        if self.state_source != "observations":
            return super().read_state()
        present = set(self.reader.agents)
        seen = (self.reader.observe(a) if a in present else None for a in self.layout.agents)
        # Each is copied at once, as the env may fill one buffer for all.
        return joined(
            self.layout, [self._writer.blank if o is None else copy_value(o) for o in seen]
        )


def _add_to(event: Event, name: str, row: int, entries: dict[Any, Any]) -> None:
    if event[name][row] is None:
        event[name][row] = {}
    event[name][row] |= entries

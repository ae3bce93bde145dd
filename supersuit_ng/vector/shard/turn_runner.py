"""Playing one AEC env of a vector env, always up to its next live turn."""

from typing import Any

import numpy as np
from pettingzoo.utils import wrappers

from ...spaces.bounds import blank
from ...spaces.masks import find_mask, flat_mask, mask_size
from ...spaces.values import ByAgent, keep_value
from ...wrappers.layers import layers
from ..batch.actions import Leaves, unbatch
from ..batch.casting import Slot, write_rewards
from ..batch.layout import Layout
from ..batch.table import Columns, Table, space_columns
from .shard import Runner

# These keep no books of their own, and reading through them takes longer than a move.
_PASSIVE_WRAPPERS = (
    wrappers.AssertOutOfBoundsWrapper,
    wrappers.ClipOutOfBoundsWrapper,
    wrappers.OrderEnforcingWrapper,
    wrappers.TerminateIllegalWrapper,
)

NOBODY = -1
"""The player of an env that awaits a reset."""


class AECRunner(Runner):
    """What the runners of AEC envs share."""

    apis = ("AEC",)
    wrong_api = "Use vectorize, or convert a Parallel env with PettingZoo's parallel_to_aec"

    def write_rewards(self, view: np.ndarray, rewards: ByAgent) -> None:
        """Copy in a dict of rewards; those of absent agents are zero."""
        agents = self.layout.agents
        write_rewards(view, [rewards.get(agent, 0) for agent in agents], self.env_id, agents)


class TurnRunner(AECRunner):
    """A report is the player's info, and the last observations and infos of those who ended."""

    @staticmethod
    def columns(layout: Layout) -> Columns:
        spaces = layout.blocks[layout.common_block("vectorize_turns", layout.agents)].spaces
        return {
            **Runner.columns(layout),
            **space_columns("observations", spaces.observation),
            "players": ((), np.int64),
            "action_masks": ((mask_size(spaces.action),), np.int8),
        }

    def __init__(self, env: Any, env_id: int, layout: Layout, row: Table) -> None:
        super().__init__(env, env_id, layout, row)
        self._spaces = layout.blocks[0].spaces
        self._slot = Slot(row, "observations", self._spaces.observation, 0)
        self._owed, self._paid = np.zeros((2, len(layout.agents)))
        self._marked: list[Any] | None = None
        self._books: Any = next(
            layer for layer in layers(env) if type(layer) not in _PASSIVE_WRAPPERS
        )

    def first_report(self, seed: int | None, options: Any, *settings: Any) -> Any:
        return self._begin(seed, options), None, None

    def _begin(self, seed: int | None, options: Any) -> Any:
        self.reset_env(seed, options)
        self._marked = None
        self._owed.fill(0)  # What the reset pays waits for the episode's first step.
        info, _, _ = self._advance()
        if info is None:
            raise ValueError(f"env {self.env_id} has no agent to move after its reset")
        return info

    def _advance(self) -> tuple[Any, ByAgent, ByAgent]:
        """Take the dead steps. The info is None if that ends the episode."""
        env, books, row = self.env, self._books, self.row
        observations: ByAgent = {}
        infos: ByAgent = {}
        while True:
            rewards = books.rewards
            if any(rewards.values()):
                self.write_rewards(self._paid, rewards)
                self._owed += self._paid
            agents = books.agents
            if agents != self._marked:
                self._marked = list(agents)
                self.mark_alive(agents)
            if not agents:
                return None, observations, infos
            agent = books.agent_selection
            column = self.layout.columns[agent]
            obs, terminated, truncated, info = self._last(agent)
            if not (terminated or truncated):
                self._slot.write(obs, self.env_id, agent)
                row["players"][0] = column
                if row["action_masks"].size:
                    row["action_masks"][0] = flat_mask(self._spaces.action, find_mask(obs, info))
                return keep_value(info), observations, infos
            row["terminations"][0, column], row["truncations"][0, column] = terminated, truncated
            observations[agent], infos[agent] = keep_value(obs), keep_value(info)
            env.step(None)

    def _last(self, agent: Any) -> tuple[Any, bool, bool, Any]:
        books = self._books
        if books is self.env:
            obs, _, terminated, truncated, info = books.last()
            return obs, terminated, truncated, info
        obs = self.env.observe(agent)
        return obs, books.terminations[agent], books.truncations[agent], books.infos[agent]

    def step(self, actions: Leaves, index: int, *settings: Any) -> Any:
        (autoreset,) = settings
        self.clear_results()
        if self.lost:
            info, observations, infos = self._lost_ending()
        else:
            self.env.step(unbatch(self._spaces.action, actions, index))
            info, observations, infos = self._advance()
            self.row["rewards"][0] = self._owed
            self._owed.fill(0)
        if info is None:
            self.row["episode_over"][0] = True
            info = self._begin(None, None) if autoreset == "SameStep" else self._rest()
        return info, observations or None, infos or None

    def _rest(self) -> dict[str, Any]:
        self.row["awaits_reset"][0], self.row["players"][0] = True, NOBODY
        self.row["action_masks"].fill(0)
        self._slot.clear()
        return {}

    def _lost_ending(self) -> tuple[None, ByAgent, ByAgent]:
        """Only the player to move has a last good observation."""
        space = self._spaces.observation
        observations = {agent: blank(space) for agent in self.confess_loss()}
        player = self.layout.agents[self.row["players"][0]]
        observations[player] = self.row.read_space("observations", space, 0)
        return None, observations, {agent: {} for agent in observations}

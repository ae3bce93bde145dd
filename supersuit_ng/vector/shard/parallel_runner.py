"""Playing one Parallel or Gymnasium env of a vector env."""

from collections.abc import Container, Hashable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import flatdim

from ..._util.names import SOLE_AGENT
from ...spaces.tree import children
from ...spaces.values import ByAgent, ResetOptions, StepResult, keep_value
from ...wrappers.layers import Env
from ..batch.actions import Leaves, unbatch
from ..batch.casting import ObservationWriter, write_rewards
from ..batch.layout import Layout
from ..batch.table import Columns, Table, space_columns
from ..options import Autoreset
from .runner import EnvReport, LastResult, Runner

# Up to this many entries, copying twice is faster than one call for each agent.
_SMALL = 512


class _OneAgent:
    """A Gymnasium env with as much of the Parallel API as the runner uses."""

    agents = [SOLE_AGENT]  # noqa: RUF012

    def __init__(self, env: gymnasium.Env) -> None:
        self._env = env

    def step(self, actions: ByAgent) -> Any:
        return [{SOLE_AGENT: part} for part in self._env.step(actions[SOLE_AGENT])]


class ParallelRunner(Runner):
    """The observations of each block of agents are the columns named by the block's number."""

    apis = ("Parallel", "Gymnasium")
    wrong_api = "Use vectorize_turns, or convert it with PettingZoo's aec_to_parallel"

    @staticmethod
    def columns(layout: Layout) -> Columns:
        return {
            name: column
            for number, (agents, spaces) in enumerate(layout.blocks)
            for name, column in space_columns(number, spaces.observation, len(agents)).items()
        }

    def __init__(self, env: Env, env_id: int, layout: Layout, with_state: bool) -> None:
        super().__init__(env, env_id, layout, with_state)
        self._game = _OneAgent(self.env) if layout.api == "Gymnasium" else self.env
        self._writers = [
            ObservationWriter(number, block.spaces.observation, env_id)
            for number, block in enumerate(layout.blocks)
        ]
        observations, actions = layout.blocks[0].spaces
        alike = len(layout.blocks) == 1
        self._flat_actions = alike and not children(actions)
        self._small = alike and not children(observations) and flatdim(observations) <= _SMALL
        self._acting: list[Hashable] = []
        self._ended: set[Hashable] = set()

    def _state(self) -> Any:
        return keep_value(self.env.state()) if self.with_state else None

    def start_episode(
        self, table: Table, row: int, seed: int | None, options: ResetOptions
    ) -> EnvReport:
        observations, infos = self.reset_env(seed, options)
        if self._game is not self.env:
            observations, infos = {SOLE_AGENT: observations}, {SOLE_AGENT: infos}
        self._acting, self._ended = list(self._game.agents), set()
        if not self._acting:
            raise ValueError(f"env {self.env_id} has no agents after its reset")
        table["alive"][row] = self.alive_flags(self._acting)
        self._write(table, row, observations, set(self._acting))
        return EnvReport(keep_value(infos), self._state())

    def _write(
        self, table: Table, row: int, observations: ByAgent, shown: Container[Hashable]
    ) -> None:
        for agent, (block, place) in self.layout.places.items():
            if agent not in shown:
                self._writers[block].clear(table, (row, place))
            elif agent in observations:
                self._writers[block].write(table, (row, place), observations[agent], agent)
            else:
                raise ValueError(
                    f"in env {self.env_id}, the live agent {agent!r} got no observation"
                )

    def _write_stacked(self, column: np.ndarray, row: int, observations: ByAgent) -> bool:
        """False, with nothing written, unless all agents' fit exactly. It saves a call for each."""
        try:
            batch = np.array(list(map(observations.__getitem__, self.layout.agents)))
        except (KeyError, ValueError):
            return False
        fits = batch.shape == column.shape[1:] and batch.dtype == column.dtype
        if fits:
            column[row] = batch
        return fits

    def step(
        self, table: Table, row: int, actions: tuple[Leaves, ...], autoreset: Autoreset
    ) -> EnvReport:
        if self.awaits_reset:
            return self.reset(table, row, None, None)
        if self.lost is not None:
            return self._end_lost_episode(table, row, self.lost, autoreset)
        layout, everyone_acts = self.layout, self._acting == self.layout.agents
        if everyone_acts and self._flat_actions:
            own = dict(zip(layout.agents, actions[0][()][row], strict=False))
        else:
            own = {}
            for agent in self._acting:
                block, place = layout.places[agent]
                own[agent] = unbatch(layout.spaces[agent].action, actions[block], row, place)
        result = observations, rewards, terminations, truncations, infos = self._game.step(own)
        if (
            everyone_acts
            and self._game.agents == layout.agents
            and not any(terminations.values())
            and not any(truncations.values())
        ):
            if not (self._small and self._write_stacked(table[0, ()], row, observations)):
                self._write(table, row, observations, layout.places)
            write_rewards(table["rewards"], row, rewards, layout.agents, self.env_id)
            table["alive"][row] = True
        else:
            self._write_events(table, row, result)
        report = EnvReport(keep_value(infos), self._state() if self.with_state else None)
        return (
            report
            if self._acting
            else self._end_episode(table, row, observations, report, autoreset)
        )

    def _write_events(self, table: Table, row: int, result: StepResult) -> None:
        observations, rewards, terminations, truncations, _ = result
        agents, before, leaving = self.layout.agents, self._acting, []
        # Some envs go on reporting the dead; others list them among `agents` for a last step.
        returning = self._ended.intersection(self._game.agents)
        for column, agent in enumerate(agents):
            terminated, truncated = terminations.get(agent), truncations.get(agent)
            if not (terminated or truncated):
                if agent in returning:
                    self._ended.remove(agent)
            elif agent not in self._ended:
                table["terminations"][row, column] = bool(terminated)
                table["truncations"][row, column] = bool(truncated)
                leaving.append(agent)
        self._ended.update(leaving)
        self._acting = [agent for agent in self._game.agents if agent not in self._ended]
        table["alive"][row] = self.alive_flags(self._acting)
        present = {*self._acting, *leaving}
        for agent in before:
            if agent not in present:
                raise ValueError(
                    f"in env {self.env_id}, agent {agent!r} left `agents` without being "
                    "terminated or truncated"
                )
        self._write(table, row, observations, {*self._acting, *observations.keys() & leaving})
        paid = {agent: rewards.get(agent, 0) for agent in present}
        write_rewards(table["rewards"], row, paid, agents, self.env_id)

    def _end_episode(
        self, table: Table, row: int, observations: ByAgent, last: EnvReport, autoreset: Autoreset
    ) -> EnvReport:
        table["episode_over"][row] = True
        if autoreset != "SameStep":
            table["awaits_reset"][row] = self.awaits_reset = True
            return last._replace(final_state=last.state)
        observations = keep_value(dict(observations))
        first = self.start_episode(table, row, None, None)
        return EnvReport(last.infos, first.state, observations, None, first.infos, last.state)

    def _end_lost_episode(
        self, table: Table, row: int, lost: LastResult, autoreset: Autoreset
    ) -> EnvReport:
        observations = {}
        for agent in self.truncate_lost_episode(table, row, lost.table):
            block, place = self.layout.places[agent]
            observations[agent] = self._writers[block].read(lost.table, (0, place))
        self._write(table, row, observations, observations)
        report = EnvReport({agent: {} for agent in observations}, lost.report.state)
        return self._end_episode(table, row, observations, report, autoreset)

"""Playing one Parallel or Gymnasium env of a vector env."""

from collections.abc import Container, Hashable
from functools import partial

import numpy as np
from gymnasium.spaces import flatdim

from ...spaces.tree import children
from ...spaces.values import ByAgent, ResetOptions, StepResult, keep_value
from ...wrappers.layers import Env
from ...wrappers.reading.gym import GymAsParallelReader
from ...wrappers.reading.parallel import ParallelReader
from ..batch.actions import Leaves, unbatch
from ..batch.casting import ObservationWriter, write_rewards
from ..batch.layout import Layout
from ..batch.table import Columns, Table, space_columns
from ..options import Autoreset
from .runner import EnvReport, LastResult, Runner

# Up to this many entries, copying twice is faster than one call for each agent.
_SMALL = 512
_new_report = partial(tuple.__new__, EnvReport)  # A third of the time of its constructor.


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

    reader: ParallelReader | GymAsParallelReader

    def __init__(self, env: Env, env_id: int, layout: Layout, with_state: bool) -> None:
        super().__init__(env, env_id, layout, with_state)
        self._writers = [
            ObservationWriter(number, block.spaces.observation, env_id)
            for number, block in enumerate(layout.blocks)
        ]
        observations, actions = layout.blocks[0].spaces
        alike = len(layout.blocks) == 1
        self._flat_actions = alike and not children(actions)
        self._small = alike and not children(observations) and flatdim(observations) <= _SMALL
        self._acting: list[Hashable] = []

    def _report(self, infos: ByAgent) -> EnvReport:
        state = keep_value(self.env.state()) if self.with_state else None
        masks: ByAgent | str | None = None
        if self.reader.method_masks is not None and self._acting:
            try:
                masks = self.reader.method_masks(self._acting)
            except Exception as error:  # Only someone who reads the masks is to be stopped by it.
                masks = f"in env {self.env_id}, action_masks() raised {error!r}"
        return _new_report((keep_value(infos), state, None, None, None, None, masks))

    def start_episode(
        self, table: Table, row: int, seed: int | None, options: ResetOptions
    ) -> EnvReport:
        observations, infos = self.reset_env(seed, options)
        self._acting = list(self.reader.agents)
        if not self._acting:
            raise ValueError(f"env {self.env_id} has no agents after its reset")
        table["alive"][row] = self.alive_flags(self._acting)
        self._write(table, row, observations, set(self._acting))
        return self._report(infos)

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
        observations, rewards, terminations, truncations, infos = self.reader.step(own)
        if everyone_acts and self.reader.same_agents:
            if not (self._small and self._write_stacked(table[0, ()], row, observations)):
                self._write(table, row, observations, layout.places)
            write_rewards(table["rewards"], row, rewards, layout.agents, self.env_id)
            table["alive"][row] = True
            return self._report(infos)
        self._write_events(table, row, (observations, rewards, terminations, truncations, infos))
        report = self._report(infos)
        return (
            report
            if self._acting
            else self._end_episode(table, row, observations, report, autoreset)
        )

    def _write_events(self, table: Table, row: int, result: StepResult) -> None:
        observations, rewards, terminations, truncations, _ = result
        layout, present, before = self.layout, self.reader.present, self._acting
        self._acting = list(self.reader.agents)
        table["alive"][row] = self.alive_flags(self._acting)
        leaving = {
            a for a in present if a in layout.columns and (terminations[a] or truncations[a])
        }
        for agent in leaving:
            table["terminations"][row, layout.columns[agent]] = terminations[agent]
            table["truncations"][row, layout.columns[agent]] = truncations[agent]
        if vanished := set(before).difference(self._acting, leaving):
            raise ValueError(
                f"in env {self.env_id}, agent {vanished.pop()!r} left `agents` without being "
                "terminated or truncated"
            )
        self._write(table, row, observations, {*self._acting, *observations.keys() & leaving})
        paid = {agent: rewards[agent] for agent in present}
        write_rewards(table["rewards"], row, paid, layout.agents, self.env_id)

    def _end_episode(
        self, table: Table, row: int, observations: ByAgent, last: EnvReport, autoreset: Autoreset
    ) -> EnvReport:
        table["episode_over"][row] = True
        if autoreset != "SameStep":
            table["awaits_reset"][row] = self.awaits_reset = True
            return last._replace(final_state=last.state)
        observations = keep_value(dict(observations))
        first = self.start_episode(table, row, None, None)
        return first._replace(
            infos=last.infos,
            final_observations=observations,
            reset_infos=first.infos,
            final_state=last.state,
        )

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

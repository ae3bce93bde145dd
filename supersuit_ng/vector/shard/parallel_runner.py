"""Playing one Parallel or Gymnasium env of a vector env."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from ..._util.names import SOLE_AGENT
from ...spaces.tree import children
from ...spaces.values import ByAgent, StepResult, keep_value
from ..batch.actions import Leaves, unbatch
from ..batch.casting import Slot, Stripe, write_rewards
from ..batch.layout import Layout
from ..batch.table import Columns, Table, space_columns
from .shard import Runner

# Up to this many bytes, copying twice is faster than one call for each agent.
_SMALL = 2048


class Report(NamedTuple):
    """What a step gives that has no place in the table."""

    infos: ByAgent
    state: Any
    final_observations: ByAgent | None
    reset_infos: ByAgent | None
    final_state: Any


class _OneAgent:
    """A Gymnasium env with as much of the Parallel API as the runner uses."""

    agents = [SOLE_AGENT]  # noqa: RUF012

    def __init__(self, env: Any) -> None:
        self._env = env

    def step(self, actions: ByAgent) -> Any:
        return [{SOLE_AGENT: part} for part in self._env.step(actions[SOLE_AGENT])]


class ParallelRunner(Runner):
    """Its reports are plain tuples with the fields of `Report`, which pickle much faster."""

    apis = ("Parallel", "Gymnasium")
    wrong_api = "Use vectorize_turns, or convert it with PettingZoo's aec_to_parallel"

    @staticmethod
    def columns(layout: Layout) -> Columns:
        columns = dict(Runner.columns(layout))
        for number, block in enumerate(layout.blocks):
            columns |= space_columns(number, block.spaces.observation, len(block.agents))
        return columns

    def __init__(self, env: Any, env_id: int, layout: Layout, row: Table) -> None:
        super().__init__(env, env_id, layout, row)
        self._game = _OneAgent(env) if layout.api == "Gymnasium" else env
        self._slots = {
            agent: Slot(row, block, layout.spaces[agent].observation, 0, place)
            for agent, (block, place) in layout.places.items()
        }
        first = row.get((0, ()))
        self._stripe = None
        if first is not None and len(layout.blocks) == 1 and first[0, 0].nbytes <= _SMALL:
            self._stripe = Stripe(first[0], layout.agents)
        self._rewards = row["rewards"][0]
        self._flat_actions = len(layout.blocks) == 1 and not children(
            layout.blocks[0].spaces.action
        )
        self._acting: list[Hashable] = []
        self._ended: set[Hashable] = set()
        self._shown = set(layout.agents)
        # True while all agents act and the row has no flag, so that most of it stays as it is.
        self._uneventful = False

    def first_report(self, seed: int | None, options: Any, *settings: Any) -> Any:
        (with_state,) = settings
        return self._begin(seed, options), self._state(with_state), None, None, None

    def _state(self, wanted: bool) -> Any:
        return keep_value(self.env.state()) if wanted else None

    def _begin(self, seed: int | None, options: Any) -> ByAgent:
        observations, infos = self.reset_env(seed, options)
        if self._game is not self.env:
            observations, infos = {SOLE_AGENT: observations}, {SOLE_AGENT: infos}
        self._ended, self._uneventful = set(), False
        self._set_acting(list(self._game.agents))
        if not self._acting:
            raise ValueError(f"env {self.env_id} has no agents after its reset")
        self._show(observations, self._acting)
        return keep_value(infos)

    def _set_acting(self, agents: list[Hashable]) -> None:
        self._acting = agents
        self.mark_alive(agents)

    def _show(self, observations: ByAgent, agents: list[Hashable]) -> None:
        self._write(observations, agents)
        shown = set(agents)
        for agent in self._shown - shown:
            self._slots[agent].clear()
        self._shown = shown

    def _write(self, observations: ByAgent, agents: list[Hashable]) -> None:
        slots, env_id = self._slots, self.env_id
        for agent in agents:
            if agent not in observations:
                raise ValueError(f"in env {env_id}, the live agent {agent!r} got no observation")
            slots[agent].write(observations[agent], env_id, agent)

    def _own_actions(self, actions: tuple[Leaves, ...], index: int) -> ByAgent:
        if self._uneventful and self._flat_actions:
            batch = actions[0][()]
            return {agent: batch[index, column] for agent, column in self.layout.columns.items()}
        own = {}
        for agent in self._acting:
            block, place = self.layout.places[agent]
            own[agent] = unbatch(self.layout.spaces[agent].action, actions[block], index, place)
        return own

    def step(self, actions: tuple[Leaves, ...], index: int, *settings: Any) -> Any:
        with_state, autoreset = settings
        if not self._uneventful:
            if self.row["awaits_reset"][0]:
                return self.reset(None, None, with_state)
            self.clear_results()
            if self.lost:
                return self._end_lost_episode(with_state, autoreset)
        result = self._game.step(self._own_actions(actions, index))
        observations, rewards, terminations, truncations, infos = result
        agents = self.layout.agents
        self._uneventful = (
            self._game.agents == agents == self._acting
            and not any(terminations.values())
            and not any(truncations.values())
        )
        if self._uneventful:
            if self._stripe is None or not self._stripe.write(observations):
                self._write(observations, agents)
            write_rewards(self._rewards, [rewards.get(a, 0) for a in agents], self.env_id, agents)
        else:
            self._record_events(result)
            if not self._acting:
                state = self._state(with_state)
                return self._end_episode(observations, infos, state, with_state, autoreset)
        return keep_value(infos), self._state(True) if with_state else None, None, None, None

    def _record_events(self, result: StepResult) -> None:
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
                self.row["terminations"][0, column] = bool(terminated)
                self.row["truncations"][0, column] = bool(truncated)
                leaving.append(agent)
        self._ended.update(leaving)
        self._set_acting([agent for agent in self._game.agents if agent not in self._ended])
        present = {*self._acting, *leaving}
        for agent in before:
            if agent not in present:
                raise ValueError(
                    f"in env {self.env_id}, agent {agent!r} left `agents` without being "
                    "terminated or truncated"
                )
        self._show(observations, self._acting + [a for a in leaving if a in observations])
        paid = [rewards.get(agent, 0) if agent in present else 0 for agent in agents]
        write_rewards(self._rewards, paid, self.env_id, agents)

    def _end_episode(
        self, observations: ByAgent, infos: ByAgent, state: Any, with_state: bool, autoreset: str
    ) -> Any:
        self.row["episode_over"][0] = True
        infos = keep_value(infos)
        if autoreset != "SameStep":
            self.row["awaits_reset"][0] = True
            return infos, state, None, None, state
        observations = keep_value(dict(observations))
        reset_infos = self._begin(None, None)
        return infos, self._state(with_state), observations, reset_infos, state

    def _end_lost_episode(self, with_state: bool, autoreset: str) -> Any:
        """The row still holds the lost env's last good observations."""
        row, layout, last = self.row, self.layout, Report(*self.last_report)
        cut_short, observations = self.confess_loss(), {}
        for agent in cut_short:
            block, place = layout.places[agent]
            observations[agent] = row.read_space(block, layout.spaces[agent].observation, 0, place)
        self._show(observations, cut_short)
        infos: ByAgent = {agent: {} for agent in cut_short}
        return self._end_episode(observations, infos, last.state, with_state, autoreset)

"""`BatchedShard`: a shard whose envs are the rows of one simulator."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import cloudpickle
import numpy as np

from ..._util.arguments import whole_number
from ...spaces.bounds import blank, is_array_space
from ...spaces.compare import AgentSpaces
from ...spaces.tree import Path, build_value, map_leaves, path_text, rows_at
from ...spaces.values import ByAgent, ResetOptions, as_array, copy_value
from ...wrappers.batched_env import BatchedEnv
from ...wrappers.reading.results import read_info
from ..events import Event
from ..options import Autoreset
from ..shard.global_state import StateSource
from ..shard.parallel_runner import ParallelRunner
from ..shard.shard import Shard, Spec, row_format_of
from ..tables.layout import Layout
from ..tables.table import RowFormat
from .reading import Rows, by_agent, by_env, cast, part_of, shaped


@dataclass(frozen=True)
class BatchedSpec(Spec):
    """A simulator, and how to play it."""

    simulator: Any
    """As the user knows it."""
    env: BatchedEnv
    """The simulator itself, or a bridge to it."""
    state: StateSource
    api: str = "Parallel"
    autoreset_refusals: Mapping[Autoreset, str] = field(default_factory=dict)
    steps_all_envs = True

    @property
    def num_envs(self) -> int:
        return whole_number("the simulator's num_envs", self.env.num_envs)

    def new_shard(self) -> "BatchedShard":
        return BatchedShard(self)

    def row_format(self, layout: Layout) -> RowFormat:
        return row_format_of(layout, ParallelRunner.columns(layout))


class BatchedShard(Shard):
    """Envs whose episodes are over are stepped with the others, and what they give is dropped."""

    def __init__(self, spec: BatchedSpec) -> None:
        super().__init__(range(spec.num_envs), spec.state)
        self._spec = spec
        self._env = spec.env
        self._num_envs = spec.num_envs
        self._alive = np.zeros((spec.num_envs, len(spec.env.possible_agents)), bool)
        self._was_reset = False
        self._is_closed = False

    def describe(self) -> Layout:
        env = self._env
        spaces = {
            agent: AgentSpaces(env.observation_space(agent), env.action_space(agent))
            for agent in env.possible_agents
        }
        layout = Layout(
            self._spec.api, spaces, dict(env.metadata), env.render_mode, env.state_space
        )
        for agent, pair in spaces.items():
            if not all(map(is_array_space, pair)):
                raise ValueError(f"a simulator's values must be arrays, unlike {agent!r}'s {pair}")
        return layout

    def each_env(self, env_ids: list[int]) -> Iterator[Any]:
        return itertools.repeat(self._spec.simulator, len(env_ids))

    def apply(self, function: Callable[[Any], object], env_ids: list[int]) -> list[object]:
        return [function(self._spec.simulator)] * len(env_ids)

    def render(self, env_id: int) -> object:
        return self._env.render(env_id)

    def sample_state(self, env_id: int) -> Any:
        if not self._was_reset:
            self._reset_all(None)
        return rows_at(self._states(slice(None)), env_id)

    def _reset_all(self, seed: int | None) -> None:
        seeds = [seed] + [None] * (self._num_envs - 1)
        self._env.reset_each(np.ones(self._num_envs, bool), seeds, None)
        self._was_reset = True

    def start_episodes(
        self, event: Event, seeds: Mapping[int, int | None], options: list[ResetOptions]
    ) -> None:
        env_ids = np.array(event["env_ids"])
        groups = _with_equal_options(options)
        if not self._was_reset and len(groups[0]) < self._num_envs:
            self._reset_all(seeds.get(env_ids[0]))
        for places in groups:
            rows = env_ids[places]
            mask = np.zeros(self._num_envs, bool)
            mask[rows] = True
            own_seeds = list(map(seeds.get, np.sort(rows).tolist()))
            own_options = copy_value(options[places[0]])
            observations, infos = self._env.reset_each(mask, own_seeds, own_options)
            everyone = np.ones_like(self._alive[rows])
            self._write_observations(event, places, observations, rows, everyone)
            for place, own in zip(places, self._infos(infos, rows, everyone), strict=True):
                event["infos"][place] = own
        self._was_reset = True
        self._alive[env_ids] = True
        self._write_states(event, env_ids)

    def play(self, event: Event, actions: Any) -> None:
        rows = self.ledger.places(event["env_ids"])
        acting = self._alive[rows].copy()
        observations, rewards, *flags, infos = self._env.step(self._actions(actions, rows, acting))
        size = self.layout.agents, self._num_envs
        event["rewards"][:] = by_agent(rewards, *size, "rewards")[rows]
        terminated, truncated = (
            acting & (by_agent(own, *size, name)[rows] != 0)
            for name, own in zip(("terminations", "truncations"), flags, strict=True)
        )
        alive = self._alive[rows] = acting & ~terminated & ~truncated
        if not alive.all():  # Or else the event has the usual values.
            event["rewards"][~acting] = 0
            event["terminations"][:] = terminated
            event["truncations"][:] = truncated
            event["alive"][:] = alive
            event["acted"][:] = event["observed"][:] = acting
            event["episode_over"][:] = ~alive.any(axis=1)
        self._write_observations(event, slice(None), observations, rows, acting)
        event["infos"] = self._infos(infos, rows, acting)
        self._write_states(event, rows)

    def _actions(self, columns: Any, rows: Rows, acting: np.ndarray) -> ByAgent:
        """New arrays for all envs, with a harmless action for each who does not act."""

        def batch(agent: Any, path: Any, leaf: Any) -> np.ndarray:
            block, member = self.layout.places[agent]
            given = columns[block, path][:, member]
            is_acting = acting[:, self.layout.columns[agent]]
            if isinstance(rows, slice) and is_acting.all():
                return given.copy()
            whole = np.full((self._num_envs, *leaf.shape), blank(leaf), given.dtype)
            whole[np.arange(self._num_envs)[rows][is_acting]] = given[is_acting]
            return whole

        return {
            agent: build_value(spaces.action, partial(batch, agent))
            for agent, spaces in self.layout.spaces.items()
        }

    def _write_observations(
        self, event: Event, places: Any, observations: Any, rows: Rows, shown: np.ndarray
    ) -> None:
        for agent, (block, member) in self.layout.places.items():
            is_absent = ~shown[:, self.layout.columns[agent]]
            leaves: dict[Path, Any] = self.layout.blocks[block].leaves["observation"]
            for path, leaf in leaves.items():
                owner = f"observation{path_text(path)} of agent {agent!r}"
                batch = part_of(observations, agent, "observations", path)
                batch = shaped(batch, (self._num_envs, *leaf.shape), owner)[rows]
                if is_absent.any():
                    by_row = is_absent.reshape(-1, *[1] * len(leaf.shape))
                    batch = np.where(by_row, self.layout.blanks[block, path], batch)
                event[block, path][places, member] = cast(batch, leaf.dtype, owner)

    def _infos(self, infos: Any, rows: Rows, present: np.ndarray) -> list[Any]:
        """Each row's, as a Parallel env has them: for the agents who are present."""
        agents = self.layout.agents
        given = {key: own for key, own in (infos or {}).items() if key not in agents or len(own)}
        if not given and present.all():
            return [None] * len(present)
        by_row = by_env({agent: {} for agent in agents} | given, self._num_envs, rows)
        for agent in [key for key in agents if isinstance(given.get(key), list)]:
            for own in by_row:
                own[agent] = read_info(own[agent], set())
        for row, column in np.argwhere(~present).tolist():
            del by_row[row][agents[column]]
        return by_row

    def _write_states(self, event: Event, rows: Rows) -> None:
        if self.state_source and self.state_source != "observations":
            event["states"] = self._states(rows)

    def _states(self, rows: Rows) -> Any:
        def own_rows(part: Any) -> np.ndarray:
            batch = as_array(part)
            return shaped(batch, (self._num_envs, *batch.shape[1:]), "state")[rows].copy()

        source = self.state_source
        return map_leaves(
            own_rows, source(self._spec.simulator) if callable(source) else self._env.state()
        )

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._env.close()


def _with_equal_options(options: list[ResetOptions]) -> list[list[int]]:
    """The places of the envs that one reset can start."""
    if len(set(map(id, options))) == 1:
        return [list(range(len(options)))]
    groups: dict[bytes, list[int]] = {}
    for place, own in enumerate(options):
        groups.setdefault(cloudpickle.dumps(own), []).append(place)
    return list(groups.values())

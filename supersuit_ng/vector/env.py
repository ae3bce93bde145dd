"""`vectorize`: many Parallel or Gymnasium envs, batched agent by agent."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from .._util.names import Groups
from ..spaces.tree import Path, build_value, stack_values, take
from ..spaces.values import ByAgent
from .base import SteppedBase
from .batch.actions import ActionReader, Leaves
from .batch.groups import cross_index, keys_for
from .batch.table import Table
from .factories import Factories
from .options import Options, autoreset_name
from .pool import EnvPool
from .shard.parallel_runner import ParallelRunner


@dataclass(slots=True)
class VectorInfo:
    """All else about a step or a reset of a `VectorEnv`, with one entry for each returned row.

    >>> with ss.vectorize(lambda: gymnasium.make("CartPole-v1"), 3) as venv:
    ...     _, info = venv.reset(seed=0, env_ids=[2, 0])
    >>> info.env_ids.tolist(), info.alive["agent_0"].tolist(), info.final_observations
    ([2, 0], [True, True], [None, None])
    """

    env_ids: np.ndarray
    """Which env each row is."""
    alive: dict[Hashable, np.ndarray]
    """Keyed like the observations: whether the agent acts on the next step."""
    episode_over: np.ndarray
    """Whether the env's episode ended on this step."""
    infos: list[ByAgent]
    """The infos that the env's own `step` or `reset` returned."""
    final_observations: list[ByAgent | None]
    """After a same-step reset, the observations that the env's `step` returned; else None."""
    reset_infos: list[ByAgent | None]
    """After a same-step reset, the infos that the env's `reset` returned; else None."""
    state: Any
    """With `state=True`, the batched `env.state()` that goes with the observations; else None."""
    final_states: list[Any]
    """With `state=True`, the ended episode's last state; else None."""
    restarted: np.ndarray
    """Whether the env was lost with its worker and built anew."""


def _agents_first(table: Table, block: int, rows: Any, path: Path, _: Space) -> np.ndarray:
    return table[block, path][rows].swapaxes(0, 1).copy()


VectorStep = tuple[ByAgent, ByAgent, ByAgent, ByAgent, VectorInfo]


class VectorEnv(SteppedBase):
    """What `vectorize` returns. Values are dicts of arrays, by agent or group, that you own.

    An agent's flag is set on the step that ends it. While absent it has the observation nearest
    zero, no reward and no flag, and its action is ignored.

    >>> with ss.vectorize(lambda: gymnasium.make("CartPole-v1"), 4) as venv:
    ...     _ = venv.reset(seed=0)
    ...     venv.send({"agent_0": [0, 1]}, env_ids=[3, 1])
    ...     venv.recv(batch_size=1)[4].env_ids.tolist()
    [3]
    """

    def __init__(self, pool: EnvPool, autoreset: str, groups: Groups, state: bool) -> None:
        super().__init__(pool, autoreset, state)
        self._with_state = state
        self._keys = keys_for(pool.layout, groups)
        self.members = {key: list(entry.members) for key, entry in self._keys.items()}
        """The agents under each key, in the order of a group's second axis."""
        self.grouped = groups is not None
        self._readers = [ActionReader(block.spaces.action) for block in pool.layout.blocks]

    def _spaces(self, key: Hashable) -> Any:
        agent = self._keys[key].members[0] if key in self._keys else key
        if agent not in self.pool.layout.spaces:
            raise KeyError(f"{key!r} is none of {list(self._keys)}")
        return self.pool.layout.spaces[agent]

    def observation_space(self, key: Hashable) -> Space:
        """The observation space of one agent, or one member of a group, in one env."""
        return self._spaces(key).observation

    def action_space(self, key: Hashable) -> Space:
        """The action space of one agent, or one member of a group, in one env."""
        return self._spaces(key).action

    def reset(
        self, seed: Any = None, options: Any = None, env_ids: Any = None
    ) -> tuple[ByAgent, VectorInfo]:
        """Reset all envs, or `env_ids`. Env i gets `seed + i`; a list gives each its own."""
        observations, *_, info = self.reset_envs(seed, options, env_ids)
        return observations, info

    def step(self, actions: Mapping[Hashable, Any], env_ids: Any = None) -> VectorStep:
        """Step all envs, or `env_ids`, whose rows come back in that order."""
        return self.step_with(self.autoreset, actions, env_ids)

    def read_actions(self, actions: Any, env_ids: list[int]) -> tuple[Leaves, ...]:
        if not isinstance(actions, Mapping) or actions.keys() != self._keys.keys():
            given = list(actions) if isinstance(actions, Mapping) else type(actions).__name__
            raise ValueError(
                f"actions must be a dict with the keys {list(self._keys)}, not {given}"
            )
        count, blocks = len(env_ids), self.pool.layout.blocks
        if len(blocks) == 1 and not self.grouped:
            together = self._readers[0].read_together([actions[key] for key in self._keys], count)
            if together is not None:
                return (together,)
        batches = tuple(
            reader.empty(count, len(block.agents))
            for reader, block in zip(self._readers, blocks, strict=True)
        )
        for key, entry in self._keys.items():
            acting = partial(self._acting, env_ids, entry.columns)
            read = self._readers[entry.block].read(actions[key], (count, *entry.shape), key, acting)
            for path, array in read.items():
                batches[entry.block][path][:, entry.places] = array
        return batches

    def _acting(self, env_ids: list[int], columns: Any) -> np.ndarray:
        return self.pool.table["alive"][env_ids][:, columns]

    def _by_key(self, name: str, rows: Any) -> ByAgent:
        values = self.pool.table[name][rows]
        if not self.grouped:
            values = values.T.copy()
            return {agent: values[column] for agent, column in self.pool.layout.columns.items()}
        return {key: values[:, entry.columns].copy() for key, entry in self._keys.items()}

    def observations(self, rows: Any) -> ByAgent:
        """The latest observations of these rows of the pool's table."""
        table, blocks = self.pool.table, self.pool.layout.blocks
        if self.grouped:
            return {
                key: table.read_space(
                    block, blocks[block].spaces.observation, *cross_index(rows, places)
                )
                for key, (_, block, places, _, _) in self._keys.items()
            }
        by_agent: ByAgent = {}
        for number, (agents, (space, _)) in enumerate(blocks):
            # One allocation for all agents: the allocator then reuses its pages at every step.
            batch = build_value(space, partial(_agents_first, table, number, rows))
            if isinstance(batch, np.ndarray):
                by_agent.update(zip(agents, batch, strict=False))
            else:
                by_agent.update({a: take(batch, i) for i, a in enumerate(agents)})
        return by_agent if len(blocks) == 1 else {agent: by_agent[agent] for agent in self._keys}

    def results(self, env_ids: list[int], reports: list[Any]) -> VectorStep:
        table, rows = self.pool.table, self.pool.rows(env_ids)
        infos, states, final_observations, reset_infos, final_states = zip(*reports, strict=True)
        info = VectorInfo(
            env_ids=np.array(env_ids),
            alive=self._by_key("alive", rows),
            episode_over=table.read("episode_over", rows),
            infos=list(infos),
            final_observations=list(final_observations),
            reset_infos=list(reset_infos),
            state=stack_values(states) if self._with_state else None,
            final_states=list(final_states),
            restarted=table.read("restarted", rows),
        )
        return (
            self.observations(rows),
            self._by_key("rewards", rows),
            self._by_key("terminations", rows),
            self._by_key("truncations", rows),
            info,
        )


def vectorize(
    make_env: Any,
    num_envs: int | None = None,
    num_workers: int = 0,
    *,
    autoreset: Any = "SameStep",
    groups: Groups = None,
    state: bool = False,
    timeout: float | None = None,
    start_method: str | None = None,
    sync_every: int | None = None,
    on_failure: str = "raise",
    max_restarts: int = 3,
    backend: str = "queue",
    actor_options: dict[str, Any] | None = None,
) -> VectorEnv:
    """Run `num_envs` Parallel or Gymnasium envs as one, here or on `num_workers` processes.

    `make_env` is a factory, a list of them, or an env to copy. A Gymnasium env counts as the one
    agent "agent_0". The same seed gives the same results wherever the envs run; without one,
    envs that are built alike get fresh seeds at their first reset. No more workers start than
    there are envs.

    - `autoreset`: "SameStep", "NextStep" or "Disabled", as in Gymnasium.
    - `groups`: "type", or `{name: agents}`, to batch as `group -> [num_envs, members, ...]`.
    - `state`: whether to batch `env.state()` into `info.state`.
    - `timeout`: the seconds that a worker may take to build, reset or step its envs.
    - `start_method`: "fork", "forkserver" or "spawn". After using torch, avoid "fork".
    - `sync_every`: call `sync_statistics` after this many steps of every env.
    - `on_failure`: "restart" replaces a dead or hung worker, up to `max_restarts` times each.
    - `backend`: "queue", or "ray" for actors, which get `actor_options`.

    >>> with ss.vectorize(lambda: pettingzoo.make("parallel", "classic/rps-v2"), 4, 2) as venv:
    ...     obs, info = venv.reset(seed=0)
    ...     rewards = venv.step({"player_0": [0, 0, 1, 2], "player_1": [0, 1, 0, 0]})[1]
    >>> rewards["player_0"].tolist()
    [0.0, -1.0, 1.0, -1.0]
    """
    mode = autoreset_name(autoreset)
    options = Options(
        num_workers,
        timeout,
        start_method,
        sync_every,
        on_failure,
        max_restarts,
        backend,
        actor_options,
    )
    pool = EnvPool(ParallelRunner, Factories.given(make_env, num_envs), options)
    try:
        return VectorEnv(pool, mode, groups, bool(state))
    except BaseException:
        pool.workforce.close()
        raise

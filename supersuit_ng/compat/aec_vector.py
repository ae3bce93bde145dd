"""SuperSuit's vector env for AEC envs, in which all envs attend to one agent at a time."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from ..spaces.values import copy_value
from ..vector.base import VectorBase
from ..vector.errors import OrderError
from ..vector.factories import Factories
from ..vector.options import Options
from ..vector.pool import EnvPool
from .lockstep_runner import LockstepRunner
from .vector_classes import workers_for


class AECVectorEnv(VectorBase):
    """What `vectorize_aec_env_v0` returns. An env in which another agent is to move passes."""

    agent_selection: Hashable

    def __init__(self, pool: EnvPool) -> None:
        super().__init__(pool)
        self.max_num_agents = len(self.possible_agents)

    def observation_space(self, agent: Hashable) -> Space:
        """The agent's observation space in one env."""
        return self.pool.layout.spaces[agent].observation

    def action_space(self, agent: Hashable) -> Space:
        """The agent's action space in one env."""
        return self.pool.layout.spaces[agent].action

    def reset(self, seed: Any = None, options: Any = None) -> None:
        """Reset every env; env i gets `seed + i`."""
        pool, env_ids = self.pool, self.pool.all_ids
        self._follow(
            pool.reset(env_ids, pool.seeds_for(seed, env_ids), [options] * len(env_ids)), 0
        )

    def step(self, actions: Sequence[Any], observe: bool = True) -> None:
        """Play `agent_selection`'s action in each env where it is to move and is not finished."""
        pool = self.pool
        pool.check_steppable(pool.all_ids, "SameStep")
        if len(actions) != self.num_envs:
            raise ValueError(f"{len(actions)} actions were given for {self.num_envs} envs")
        pool.send(pool.all_ids, np.fromiter(map(copy_value, actions), object), self.agent_selection)
        self._follow(pool.finish(pool.all_ids), pool.layout.columns[self.agent_selection] + 1)

    def _follow(self, infos: list[Any], first_choice: int) -> None:
        """Show the envs' books, and select the next agent that some env is waiting for."""
        table, agents = self.pool.table, self.possible_agents
        wait = ((table["players"] - first_choice) % len(agents)).min()
        self.agent_selection = agents[(first_choice + wait) % len(agents)]

        def by_agent(name: str, dtype: type) -> dict[Hashable, np.ndarray]:
            return dict(zip(agents, table[name].T.astype(dtype, order="C"), strict=True))

        self.rewards = by_agent("rewards", np.float32)
        self._cumulative_rewards = by_agent("cumulative_rewards", np.float32)
        self.terminations = by_agent("terminations", bool)
        self.truncations = by_agent("truncations", bool)
        self.envs_terminations = table["env_terminations"].copy()
        self.envs_truncations = table["env_truncations"].copy()
        self.envs_dones = self.envs_terminations | self.envs_truncations
        self.infos = {agent: [own.get(agent, {}) for own in infos] for agent in agents}

    def observe(self, agent: Hashable) -> Any:
        """What `agent` sees in each env: the value nearest zero where it is absent."""
        pool, space = self.pool, self.observation_space(agent)
        pool.check_steppable(pool.all_ids, "SameStep")
        pool.observe(agent)
        return pool.table.read_space(pool.layout.places[agent][0], space, slice(None))

    def _selected(self) -> Hashable:
        if not hasattr(self, "agent_selection"):
            raise OrderError("reset the vector env first")
        return self.agent_selection

    def last(self, observe: bool = True) -> tuple[Any, ...]:
        """Observations, rewards, terminations, truncations, the envs' own two, passes, infos.

        An env's own flag is set once, after the step that finished its game and reset it. Where
        an env passes, the reward is zero: it is paid at the agent's turn there.
        """
        agent = self._selected()
        passes = self.pool.table["players"] != self.pool.layout.columns[agent]
        return (
            self.observe(agent) if observe else None,
            np.where(passes, np.float32(0), self._cumulative_rewards[agent]),
            self.terminations[agent],
            self.truncations[agent],
            self.envs_terminations,
            self.envs_truncations,
            passes,
            self.infos[agent],
        )

    def agent_iter(self, max_iter: int = 2**63) -> Iterator[Hashable]:
        """`agent_selection`, `max_iter` times. It does not stop by itself, as the envs reset."""
        return (self._selected() for _ in range(max_iter))


def vectorize_aec_env_v0(aec_env: Any, num_envs: int, num_cpus: int = 0) -> AECVectorEnv:
    """Copies of an AEC env with SuperSuit's interface; on workers if `num_cpus` is above 1.

    Every agent gets its last turn before its env is reset. `vectorize_turns` wastes no rows.

    >>> venv = ss.vectorize_aec_env_v0(pettingzoo.make("aec", "classic/tictactoe-v3"), 2)
    >>> venv.reset(seed=0)
    >>> venv.step([0, 4])
    >>> venv.agent_selection, venv.last()[0]["action_mask"][:, 4].tolist()
    ('player_2', [1, 0])
    """
    factories = Factories.given(aec_env, num_envs)
    return AECVectorEnv(EnvPool(LockstepRunner, factories, Options(workers_for(num_cpus))))

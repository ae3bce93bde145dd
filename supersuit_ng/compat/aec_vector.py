"""SuperSuit's vector env for AEC envs, in which all envs attend to one agent at a time."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from .._util.arguments import turn_numbers
from ..spaces.actions import as_action, is_among_choices
from ..spaces.values import ResetOptions, copy_value
from ..vector.base import VectorBase
from ..vector.errors import OrderError
from ..vector.events import Events
from ..vector.factories import Factories
from ..vector.options import Options
from ..vector.pool import EnvPool
from ..vector.shard.env_shard import ShardSpec
from ..vector.tables.casting import read_space
from .lockstep_runner import LockstepRunner, Observe, StepAgent
from .vector_classes import workers_for


class AECVectorEnv(VectorBase):
    """What `vectorize_aec_env_v0` returns. An env in which another agent is to move passes."""

    agent_selection: Hashable

    def __init__(self, pool: EnvPool) -> None:
        super().__init__(pool)
        self.max_num_agents = len(self.possible_agents)

    def observation_space(self, agent: Hashable) -> Space:
        """The agent's observation space in one env."""
        return self._pool.layout.spaces[agent].observation

    def action_space(self, agent: Hashable) -> Space:
        """The agent's action space in one env."""
        return self._pool.layout.spaces[agent].action

    def reset(self, seed: Any = None, options: ResetOptions = None) -> None:
        """Reset every env; env i gets `seed + i`."""
        if self._pool.before_reset is not None:
            self._pool.before_reset()
        with self._pool.guard:
            command = self._pool.reset_command(self._pool.all_ids, seed, options)
            self._follow(self._pool.run(command), 0)

    def step(self, actions: Sequence[Any], observe: bool = True) -> None:
        """Play `agent_selection`'s action in each env where it is to move and is not finished."""
        pool = self._pool
        pool.check_steppable(pool.all_ids, slice(None), "SameStep")
        if len(actions) != self.num_envs:
            raise ValueError(f"{len(actions)} actions were given for {self.num_envs} envs")
        agent = self.agent_selection
        space = self.action_space(agent)
        own = np.fromiter((copy_value(as_action(space, action)) for action in actions), object)
        is_moving = self._players == pool.layout.columns[agent]
        is_moving &= ~(self.terminations[agent] | self.truncations[agent])
        for env_id in np.flatnonzero(is_moving).tolist():
            if not is_among_choices(space, own[env_id]):
                raise ValueError(
                    f"the action of agent {agent!r} in env {env_id} is {own[env_id]}, which is "
                    f"outside {space}"
                )
        with pool.guard:
            self._follow(
                pool.run(StepAgent(pool.all_ids, agent, own)), pool.layout.columns[agent] + 1
            )

    def _follow(self, events: Events, first_choice: int) -> None:
        """Show the envs' results, and select the next agent that some env is waiting for."""
        event = events.after_resets(())
        agents = self.possible_agents
        self._players = event["players"].copy()
        wait = ((event["players"] - first_choice) % len(agents)).min()
        self.agent_selection = agents[(first_choice + wait) % len(agents)]

        def by_agent(name: str, dtype: type) -> dict[Any, np.ndarray]:
            return dict(zip(agents, event[name].T.astype(dtype, order="C"), strict=True))

        self.rewards = by_agent("rewards", np.float32)
        self._cumulative_rewards = by_agent("cumulative_rewards", np.float32)
        self.terminations = by_agent("terminations", bool)
        self.truncations = by_agent("truncations", bool)
        self.envs_terminations, self.envs_truncations = event["env_flags"].T.copy()
        self.envs_dones = self.envs_terminations | self.envs_truncations
        self.infos = {agent: [own.get(agent, {}) for own in event["infos"]] for agent in agents}

    def observe(self, agent: Hashable) -> Any:
        """What `agent` sees in each env: the value nearest zero where it is absent."""
        pool = self._pool
        space = self.observation_space(agent)
        pool.check_steppable(pool.all_ids, slice(None), "SameStep")
        with pool.guard:
            event = pool.run(Observe(pool.all_ids, agent)).after_resets(())
        return read_space(event, pool.layout.places[agent][0], space)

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
        passes = self._players != self._pool.layout.columns[agent]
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
        return (self._selected() for _ in turn_numbers(max_iter))


def vectorize_aec_env_v0(aec_env: Any, num_envs: int, num_cpus: int = 0) -> AECVectorEnv:
    """Copies of an AEC env with SuperSuit's interface; on workers if `num_cpus` is above 1.

    Every agent gets its last turn before its env is reset. `vectorize_turns` wastes no rows.

    Args:
        aec_env: The env to copy.
        num_envs: How many copies to run.
        num_cpus: With more than 1, the copies run on that many worker processes.

    >>> venv = ss.vectorize_aec_env_v0(pettingzoo.make("aec", "classic/tictactoe-v3"), 2)
    >>> venv.reset(seed=0)
    >>> venv.step([0, 4])
    >>> venv.agent_selection, venv.last()[0]["action_mask"][:, 4].tolist()
    ('player_2', [1, 0])
    """
    factories = Factories.given(aec_env, num_envs)
    options = Options(workers_for(num_cpus, len(factories.env_ids)))
    return AECVectorEnv(EnvPool(ShardSpec({"AEC": LockstepRunner}, factories), options))

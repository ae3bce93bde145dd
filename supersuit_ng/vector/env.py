"""`vectorize`: many Parallel or Gymnasium envs, batched agent by agent."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from gymnasium.spaces import Space
from gymnasium.vector import AutoresetMode

from .._util.names import Groups, short_list
from ..spaces.compare import AgentSpaces
from ..spaces.values import ByAgent, ResetOptions
from .base import SteppedBase
from .events import Events
from .factories import Factories
from .info import VectorInfo, info_for
from .options import AUTORESET_MODES, Autoreset, Options, SyncEvery, autoreset_name
from .pool import EnvIds, EnvPool, Seed
from .shard.env_shard import ShardSpec
from .shard.global_state import StateSource, checked_source
from .shard.gym_runner import GymRunner
from .shard.parallel_runner import ParallelRunner
from .tables.actions import Actions
from .tables.groups import Keys
from .wrapping.layer import VectorLayer
from .wrapping.parallel_layer import ParallelVectorLayer

VectorStep = tuple[ByAgent, ByAgent, ByAgent, ByAgent, VectorInfo]
_OF_THE_STEP = ("rewards", "terminations", "truncations")
_RUNNERS = {"Parallel": ParallelRunner, "Gymnasium": GymRunner}


class VectorEnv(SteppedBase[VectorStep]):
    """What `vectorize` returns. Values are dicts of arrays, by agent or group, that you own.

    An agent's flag is set on the step that ends it. While absent it has the observation nearest
    zero and no flag, whatever the env reports. Its masks allow only the first action, and its
    action is ignored. It still gets any reward that the env pays it.

    Text, Sequence, Graph and OneOf parts of observations and actions are tuples with an entry for
    each env, as in Gymnasium; for a group, each entry is a tuple in turn. An absent agent's entry
    is empty.

    It can be pickled and deep-copied in mid-episode, as can an adapter round it. The copy starts
    its own workers, and carries on byte for byte. With steps in flight that is a `RuntimeError`. An
    env that can't be copied, as with Box2D, is built anew with its settings, and needs a reset.

    >>> with ss.vectorize(lambda: gymnasium.make("CartPole-v1"), 4) as venv:
    ...     _ = venv.reset(seed=0)
    ...     venv.send({"agent_0": [0, 1]}, env_ids=[3, 1])
    ...     venv.recv(batch_size=1)[4].env_ids.tolist()
    [3]
    """

    def __init__(
        self, pool: EnvPool, layers: Sequence[VectorLayer], autoreset: Autoreset, groups: Groups
    ) -> None:
        super().__init__(pool, layers, autoreset)
        self._keys = Keys(self._outermost.layout, groups)
        self.members = {key: list(entry.members) for key, entry in self._keys.entries.items()}
        """The agents under each key, in the order of a group's second axis."""
        self.grouped = groups is not None
        """Whether values are by group, not by agent."""

    def with_groups(self, groups: Groups) -> "VectorEnv":
        """The same envs, batched by other `groups`. Closing either closes both."""
        return VectorEnv(self._pool, self._layers, self.autoreset, groups)

    def _with_layer(self, steps: Sequence[Any], depth: int) -> Any:
        layer = ParallelVectorLayer(self._pool, self._outermost, steps, depth)
        groups = self.members if self.grouped else None
        return VectorEnv(self._pool, [*self._layers, layer], self.autoreset, groups)

    def _spaces(self, key: Hashable) -> AgentSpaces:
        agent = self.members[key][0] if key in self.members else key
        if agent not in self._keys.layout.spaces:
            raise KeyError(f"{key!r} is none of {short_list(self.members)}")
        return self._keys.layout.spaces[agent]

    def observation_space(self, key: Hashable) -> Space:
        """The observation space of one agent, or one member of a group, in one env."""
        return self._spaces(key).observation

    def action_space(self, key: Hashable) -> Space:
        """The action space of one agent, or one member of a group, in one env."""
        return self._spaces(key).action

    def reset(
        self, seed: Seed = None, options: ResetOptions = None, env_ids: EnvIds = None
    ) -> tuple[ByAgent, VectorInfo]:
        """Reset all envs, or `env_ids`. Env i gets `seed + i`; a list gives each its own."""
        observations, *_, info = self._reset(seed, options, env_ids)
        return observations, info

    def _read_actions(self, actions: Any, env_ids: list[int]) -> Actions:
        return self._keys.read_actions(actions, env_ids, partial(self._alive, env_ids))

    def _alive(self, env_ids: list[int]) -> np.ndarray:
        return self._outermost.latest.of(env_ids).after_resets(["alive"])["alive"]

    def _unpack(self, events: Events) -> VectorStep:
        """The observations are those after any resets, and the rest is of the step."""
        keys = self._keys
        step = events.before_resets(_OF_THE_STEP)
        return (
            keys.observations(events.after_resets(keys.layout.observation_columns)),
            keys.split(step["rewards"]),
            keys.split(step["terminations"]),
            keys.split(step["truncations"]),
            info_for(events, keys),
        )


def vectorize(
    make_env: Any,
    num_envs: int | None = None,
    num_workers: int = 0,
    *,
    autoreset: Autoreset | AutoresetMode = "SameStep",
    groups: Groups = None,
    state: StateSource = False,
    timeout: float | None = None,
    start_method: Literal["fork", "forkserver", "spawn"] | None = None,
    sync_every: SyncEvery = "auto",
    on_failure: Literal["raise", "restart"] = "raise",
    max_restarts: int = 3,
    backend: Literal["queue", "ray"] = "queue",
    actor_options: dict[str, Any] | None = None,
) -> VectorEnv:
    """Run `num_envs` Parallel or Gymnasium envs as one, here or on `num_workers` processes.

    A Gymnasium env is the one agent "agent_0". The same seed gives the same results wherever the
    envs run; without one, envs that are built alike get fresh seeds at their first reset.

    Args:
        make_env: A function that builds an env, a list of them, or an env to copy.
        num_envs: How many envs to run; by default one, or as many as `make_env` lists.
        num_workers: How many worker processes to use, up to one for each env; with 0 the envs run
            in this one.
        autoreset: "SameStep", "NextStep" or "Disabled", as in Gymnasium.
        groups: "type", or `{name: agents}`, to batch as `group -> [num_envs, members, ...]`.
        state: What `info.state` batches: `env.state()` for True, all agents' observations joined
            for "observations", or else what a function of the env gives.
        timeout: The seconds that a worker may take to build, reset or step its envs. It gets 60
            more to start.
        start_method: "fork", "forkserver" or "spawn". The default is multiprocessing's, but "spawn"
            in place of "fork" once JAX has been used. A forked worker's torch has one thread.
        sync_every: Merge the envs' running statistics after this many steps of every env, or never
            for None. "auto" does so after the first step, then ever less often, and soon every 32
            steps. Modifiers that are frozen are left as they are.
        on_failure: "restart" replaces a dead or hung worker, and "raise" makes that an error.
        max_restarts: How often each worker may be replaced.
        backend: "queue" for processes, or "ray" for actors.
        actor_options: What Ray's actors get.

    >>> with ss.vectorize(lambda: pettingzoo.make("parallel", "classic/rps-v2"), 4, 2) as venv:
    ...     obs, info = venv.reset(seed=0)
    ...     rewards = venv.step({"player_0": [0, 0, 1, 2], "player_1": [0, 1, 0, 0]})[1]
    >>> rewards["player_0"].tolist()
    [0.0, -1.0, 1.0, -1.0]
    """
    mode = autoreset_name(autoreset, AUTORESET_MODES)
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
    pool = EnvPool(
        ShardSpec(_RUNNERS, Factories.given(make_env, num_envs), checked_source(state)),
        options,
    )
    try:
        return VectorEnv(pool, (), mode, groups)
    except BaseException:
        pool.dispatcher.close()
        raise

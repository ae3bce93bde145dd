"""A vector env as AgileRL's `PettingZooVecEnv`."""

import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from agilerl.vector.pz_vec_env import PettingZooVecEnv

from .._util.arguments import flag
from .._util.names import short_list
from ..spaces.bounds import ARRAY_SPACES
from ..spaces.masks import MASK, has_mask, without_mask
from ..spaces.tree import children, leaves, map_leaves, part_at
from ..spaces.values import ByAgent, ResetOptions, as_array, copy_value
from ..vector.env import VectorEnv, VectorStep
from ..vector.info import VectorInfo
from .blanks import guards_by_agent
from .infos import batched_infos
from .limits import check_action_spaces, check_rewards, check_spaces, require_vector_env


def _with_nan(batch: np.ndarray, present: np.ndarray) -> np.ndarray:
    return batch if present.all() else np.where(present, batch, np.nan)


def _has_floats(space: Any) -> bool:
    return any(np.dtype(leaf.dtype).kind == "f" for _, leaf in leaves(without_mask(space)))


def _tensordict_key(key: Hashable) -> Hashable:
    return f"tuple_obs_{key}" if isinstance(key, int) else key


def _none_as_nan(info: Any) -> Any:
    if isinstance(info, dict):
        return {key: _none_as_nan(value) for key, value in info.items()}
    return np.float32("nan") if info is None else info


class _CorrectingAdd:
    """An attached replay buffer's `add`. It does not keep the env alive, nor go into a copy."""

    def __init__(self, memory: Any, env: "AgileRLAdapter | None" = None) -> None:
        self.memory = memory
        self._env = env and weakref.ref(env)

    def __reduce__(self) -> tuple[Any, ...]:
        return _CorrectingAdd, (self.memory,)

    def __call__(self, transition: Any) -> Any:
        if env := self._env and self._env():
            env.correct_transition(transition)
        return type(self.memory).add(self.memory, transition)


class AgileRLAdapter(PettingZooVecEnv):
    """What `to_agilerl` returns."""

    def __init__(self, venv: VectorEnv, off_policy: bool) -> None:
        require_vector_env("to_agilerl", venv)
        user = "to_agilerl"
        agents = list(venv.possible_agents)
        way_out = "Turn it into an array with TransformObservation"
        check_spaces(user, venv, "observation", lambda s: isinstance(s, ARRAY_SPACES), way_out)
        check_action_spaces(user, venv, ARRAY_SPACES)
        if nested := [agent for agent in agents if children(venv.action_space(agent))]:
            raise ValueError(
                f"{user} can't take the nested actions of {short_list(nested)}. Use FlattenAction"
            )
        super().__init__(
            venv.num_envs,
            {agent: without_mask(venv.observation_space(agent)) for agent in agents},
            {agent: venv.action_space(agent) for agent in agents},
            agents,
            metadata=dict(venv.metadata),
            render_mode=venv.render_mode,
        )
        self.venv = venv
        self._by_agent = venv.with_autoreset("SameStep").with_groups(None)
        # NaN marks the others as absent.
        shown_blanks = [a for a in agents if not _has_floats(venv.observation_space(a))]
        self._guards = guards_by_agent(user, venv, shown_blanks)
        self._next_observations: Callable[[], ByAgent] = dict
        self._needs_storing = flag("off_policy", off_policy)
        self._attached: list[weakref.ref[_CorrectingAdd]] = []
        self._misleading: ByAgent | None = None
        """The observations that the last step returned, if it reset a truncated episode."""
        has_method = all(venv.has_attr("action_masks"))
        self._masked = [a for a in agents if has_method or has_mask(venv.observation_space(a))]
        """The agents whose masks are not in their infos already."""
        self._alive: ByAgent = dict.fromkeys(agents, np.zeros(venv.num_envs, bool))

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no buffer attached."""
        return vars(self) | {"_attached": [], "_misleading": None}

    def attach(self, memory: Any) -> Self:
        """Have a replay buffer store the real last observation of each truncated episode.

        For that, its `add` is wrapped. Neither keeps hold of the other.

        Returns:
            This env.
        """
        if not callable(getattr(type(memory), "add", None)):
            raise TypeError(f"attach takes AgileRL's ReplayBuffer, not {memory!r}")
        memory.add = _CorrectingAdd(memory, self)
        self._attached.append(weakref.ref(memory.add))
        return self

    def correct_transition(self, transition: Any) -> None:
        """Put `next_observations` into the last step's transition, where they differ."""
        returned = self._misleading
        self._misleading = None
        for agent, real in self._next_observations().items() if returned else ():
            for path, _ in leaves(self.single_observation_space(agent)):
                key = ("next_obs", agent, *map(_tensordict_key, path))
                stored = transition[key]
                given = stored.new_tensor(part_at(returned, (agent, *path)))
                if not np.array_equal(as_array(stored).ravel(), as_array(given).ravel(), True):
                    raise RuntimeError(
                        "a wrapper round to_agilerl has changed the observations, so the real last "
                        "ones of an episode can't be stored. Put that wrapper on the vector env"
                    )
                transition[key] = stored.new_tensor(part_at(real, path)).reshape(stored.shape)

    def _check_last_step_was_stored(self) -> None:
        """AgileRL also tests its agents on the training env, so not every step is stored."""
        was_misleading = self._misleading is not None
        self._misleading = None
        if was_misleading and self._needs_storing and not any(own() for own in self._attached):
            raise RuntimeError(
                "an episode was truncated, and AgileRL would bootstrap it from the next one. Call "
                "env.attach(memory) with the replay buffer, or store env.next_observations. For "
                "IPPO or an evaluation, build the env with ss.to_agilerl(venv, off_policy=False)"
            )

    def reset(self, *, seed: Any = None, options: ResetOptions = None) -> tuple[ByAgent, ByAgent]:
        self._check_last_step_was_stored()
        self._by_agent.cancel()  # After a timeout, a reset is the only way on.
        observations, info = self._by_agent.reset(seed, options)
        self._follow(observations, info)
        return self._observations(observations, info.alive), self._infos(info)

    def _follow(self, observations: ByAgent, info: VectorInfo) -> None:
        self._alive = info.alive
        for agent, guard in self._guards.items():
            guard.check(observations[agent], info.alive[agent], info.episode_over)

    @property
    def next_observations(self) -> ByAgent:
        """What the last step led to, before any reset. Store these in a replay buffer."""
        self._misleading = None
        return self._next_observations()

    def _actions(self, actions: Mapping[Any, Any]) -> ByAgent:
        self._check_last_step_was_stored()
        if unknown := actions.keys() - self._alive.keys():
            raise ValueError(
                f"actions were given for {short_list(unknown)}, "
                f"but the agents are {short_list(self.agents)}"
            )
        batches = {}
        for agent, alive in self._alive.items():
            shape = (self.num_envs, *self.single_action_space(agent).shape)
            given = actions.get(agent, np.full(shape, np.nan))
            batch = as_array(given)
            if [n for n in batch.shape if n != 1] == [n for n in shape if n != 1]:
                batch = batch.reshape(shape)
            if batch.shape == shape and batch.dtype.kind == "f":
                lacking = np.isnan(batch).reshape(self.num_envs, -1).any(axis=1) & alive
                if lacking.any():
                    raise ValueError(
                        f"agent {agent!r} is in play in envs {np.flatnonzero(lacking).tolist()}, "
                        "but its action there is NaN or missing"
                    )
            batches[agent] = batch
        return batches

    def step(self, actions: Mapping[Any, Any], *_: Any, **__: Any) -> tuple[ByAgent, ...]:
        return self._result(self._by_agent.step(self._actions(actions)))

    def step_async(self, actions: Sequence[Mapping[Any, Any]]) -> None:
        """Start a step, with a dict of actions for each env."""
        batches = {}
        for agent in self.agents:
            none = np.full(self.single_action_space(agent).shape, np.nan)
            batches[agent] = [np.reshape(own.get(agent, none), none.shape) for own in actions]
        self._by_agent.send(self._actions(batches))

    def step_wait(self, timeout: float | None = None) -> tuple[ByAgent, ...]:
        """Finish the step. A `timeout` needs workers."""
        return self._result(self._by_agent.recv(timeout=timeout))

    def _result(self, step: VectorStep) -> tuple[ByAgent, ...]:
        observations, rewards, terminations, truncations, info = step
        check_rewards("to_agilerl", self._by_agent, rewards, info)
        self._follow(observations, info)
        shown = {}
        took_part = {}
        goes_on = ~info.episode_over
        for agent, alive in info.alive.items():
            ended = terminations[agent] | truncations[agent]
            shown[agent] = alive | (ended & goes_on)
            took_part[agent] = ended | (alive & goes_on)
            rewards[agent] = _with_nan(rewards[agent], took_part[agent] | (rewards[agent] != 0))
            for flags in (terminations, truncations):
                flags[agent] = _with_nan(flags[agent], took_part[agent])
        self._next_observations = partial(self._observations_before_reset, info, took_part)
        observations = self._observations(observations, shown)
        if info.episode_truncated.any():
            self._misleading = copy_value(observations)
        return observations, rewards, terminations, truncations, self._infos(info)

    def _observations_before_reset(self, info: VectorInfo, shown: ByAgent) -> ByAgent:
        return self._observations(copy_value(info.next_observations), shown)

    def _observations(self, observations: ByAgent, shown: ByAgent) -> ByAgent:
        def filled(leaf: np.ndarray) -> np.ndarray:
            if leaf.dtype.kind == "f":
                leaf[absent] = np.nan
            return leaf[:, None] if leaf.ndim == 1 else leaf

        for agent, batch in observations.items():
            absent = ~shown[agent]
            observations[agent] = map_leaves(filled, without_mask(batch))
        return observations

    def _infos(self, info: VectorInfo) -> ByAgent:
        """After a reset in the same step they are the reset's, which go with the observations."""
        pairs = zip(info.infos, info.reset_infos, strict=True)
        by_env = [own if after_reset is None else after_reset for own, after_reset in pairs]
        batched: ByAgent = {}
        for agent in self.agents:
            own = ((row, _none_as_nan(of[agent])) for row, of in enumerate(by_env) if of.get(agent))
            batched[agent] = batched_infos(own, self.num_envs)
            batched[f"_{agent}"] = np.ones(self.num_envs, bool)
        for agent in self._masked:
            if (masks := info.action_masks[agent]) is not None:
                batched[agent] |= {
                    MASK: masks.astype(np.int8),
                    f"_{MASK}": info.alive[agent].copy(),
                }
        return batched

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each env. Any other attribute is read."""
        if not callable(getattr(self.venv.envs[0], name)):
            return self.get_attr(name)
        return tuple(self.venv.call(name, *args, **kwargs))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """An attribute of each env."""
        return tuple(self.venv.get_attr(name))

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute. A list or tuple has a value for each env."""
        values = values if isinstance(values, (list, tuple)) else [values] * self.num_envs
        if len(values) != self.num_envs:
            raise ValueError(f"{len(values)} values were given for {self.num_envs} envs")
        for env_id, value in enumerate(values):
            self.venv.set_attr(name, value, [env_id], create=True)

    def render(self) -> tuple[Any, ...]:
        return tuple(self.venv.render())

    def close_extras(self, **_: Any) -> None:
        self.venv.close()

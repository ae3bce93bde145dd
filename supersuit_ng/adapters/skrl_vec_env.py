"""A vector env as skrl's `MultiAgentEnvWrapper`."""

from collections.abc import Callable, Hashable
from functools import partial
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Space
from skrl import config
from skrl.envs.wrappers.torch import MultiAgentEnvWrapper
from skrl.trainers.torch import Trainer
from skrl.utils.spaces.torch import (
    flatten_tensorized_space,
    tensorize_space,
    unflatten_tensorized_space,
    untensorize_space,
)

from .._util.callers import calling_object
from ..spaces.objects import blank_observation
from ..spaces.tree import build_value, map_leaves, part_at, stack_values
from ..spaces.values import ByAgent
from ..vector.env import VectorEnv
from ..vector.info import VectorInfo
from .blanks import guards_by_agent
from .infos import batched_infos
from .limits import (
    WarnOnce,
    check_action_spaces,
    check_rewards,
    check_spaces,
    forbids_an_action,
    require_vector_env,
)

_SPACES = (Box, Discrete, MultiDiscrete)
_WHOLE_EPISODE = ("the whole episode",)
"""A key that is no agent's."""


class SkrlAdapter(MultiAgentEnvWrapper):
    """What `to_skrl` returns.

    skrl resets a single env itself, once `agents` is empty, so that one can show its last
    observations. Several envs have to reset on the same step.
    """

    def __getattr__(self, name: str) -> Any:
        if "_env" not in vars(self):  # While a copy is being made, skrl's would never end.
            raise AttributeError(name)
        return super().__getattr__(name)

    def __init__(self, venv: VectorEnv) -> None:
        require_vector_env("to_skrl", venv)
        way_out = "Use Flatten, or SelectKeys"
        check_spaces("to_skrl", venv, "observation", lambda s: isinstance(s, _SPACES), way_out)
        check_action_spaces("to_skrl", venv, _SPACES)
        agents = venv.possible_agents
        # skrl reads all this from the innermost env, past any wrapper.
        description = SimpleNamespace(
            num_envs=venv.num_envs,
            agents=list(agents),
            possible_agents=list(agents),
            observation_spaces={agent: venv.observation_space(agent) for agent in agents},
            action_spaces={agent: venv.action_space(agent) for agent in agents},
            state_space=venv.state_space,
        )
        super().__init__(description)
        self.venv = venv
        self._by_agent = venv.with_autoreset("SameStep").with_groups(None)
        self._seed = config.torch.key
        self._state: Any = None
        self._warn = WarnOnce()
        self._guards = guards_by_agent("to_skrl", venv, agents)
        self._attached: list[object] = []
        self._unrecorded: VectorInfo | None = None
        """The info of a step that no attached agent has recorded yet."""

    def attach(self, agent: Any) -> Self:
        """Have a skrl agent, such as IPPO or MAPPO, learn rightly from this env.

        It then bootstraps a truncated episode from its real last observation and state, takes the
        steps of an absent agent for the end, and logs the returns of whole episodes. For that, its
        `time_limit_bootstrap` is switched on, and its `record_transition` is wrapped.

        Returns:
            This env.
        """
        if not hasattr(getattr(agent, "cfg", None), "time_limit_bootstrap"):
            raise TypeError(f"attach takes a skrl agent with time_limit_bootstrap, not {agent!r}")
        if not any(agent is known for known in self._attached):
            agent.cfg.time_limit_bootstrap = dict.fromkeys(self.possible_agents, True)
            agent.record_transition = partial(self._record, agent.record_transition)
            self._attached.append(agent)
        return self

    def _attach_the_trainers_agent(self) -> None:
        trainer = calling_object(Trainer)
        if trainer is not None and hasattr(
            getattr(trainer.agents, "cfg", None), "time_limit_bootstrap"
        ):
            self.attach(trainer.agents)

    def _record(self, record_transition: Callable[..., None], **transition: Any) -> None:
        info = self._unrecorded
        self._unrecorded = None
        if info is not None:  # Or else the step was another env's.
            transition |= self._corrections(transition, info)
        record_transition(**transition)

    def _corrections(self, transition: dict[str, Any], info: VectorInfo) -> dict[str, Any]:
        is_over = self._column(info.episode_over, torch.bool)
        # skrl logs a return whenever the first entry has a flag.
        terminated: ByAgent = {_WHOLE_EPISODE: is_over}
        truncated: ByAgent = {_WHOLE_EPISODE: is_over, **transition["truncated"]}
        observations = dict(transition["observations"])
        for agent, acted in info.acted.items():
            absent = self._column(~acted, torch.bool)
            terminated[agent] = transition["terminated"][agent] | absent
            if not acted.all():  # Its last observation must not be learned as worth nothing.
                space = self.observation_space(agent)
                blank = blank_observation(space, self.action_space(agent))
                blanks = self._flat(space, stack_values([blank] * self.num_envs))
                observations[agent] = torch.where(absent, blanks, observations[agent])
        next_state = self._flat(self._unwrapped.state_space, info.next_state)
        return {
            "observations": observations,
            "next_observations": self._observations(info.next_observations),
            "next_states": dict.fromkeys(self.possible_agents, next_state),
            "terminated": terminated,
            "truncated": truncated,
        }

    def _flat(self, space: Space | None, batch: Any) -> Any:
        if space is None or batch is None:
            return None
        tensors = tensorize_space(space, batch, device=self.device)
        # skrl would lay a batch of scalars out as one row.
        return flatten_tensorized_space(map_leaves(lambda t: t.reshape(self.num_envs, -1), tensors))

    def _observations(self, observations: ByAgent) -> ByAgent:
        return {a: self._flat(self.observation_space(a), own) for a, own in observations.items()}

    def _column(self, values: np.ndarray, dtype: torch.dtype) -> torch.Tensor:
        return torch.tensor(values[:, None], dtype=dtype, device=self.device)

    def _columns(self, by_agent: ByAgent, dtype: torch.dtype) -> ByAgent:
        return {agent: self._column(own, dtype) for agent, own in by_agent.items()}

    def _actions(self, agent: Hashable, flat: torch.Tensor) -> Any:
        space = self.action_space(agent)
        nested = unflatten_tensorized_space(space, flat.detach())
        arrays = untensorize_space(space, nested, squeeze_batch_dimension=False)
        return build_value(space, lambda p, leaf: part_at(arrays, p).reshape(-1, *leaf.shape))

    def reset(self) -> tuple[ByAgent, ByAgent]:
        self._attach_the_trainers_agent()
        if self.agents:
            observations, info = self._by_agent.reset(self._seed)
            infos = info.infos
            self._check(observations, info)
        else:  # The step that ended the episode has begun the next.
            observations, *_, info = self._by_agent.last()
            infos = [own or {} for own in info.reset_infos]
        self._seed = self._unrecorded = None
        self._state = info.state
        self._unwrapped.agents = list(self.possible_agents)
        return self._observations(observations), batched_infos(enumerate(infos), self.num_envs)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        own = {agent: self._actions(agent, flat) for agent, flat in actions.items()}
        observations, rewards, terminations, truncations, info = self._by_agent.step(own)
        check_rewards("to_skrl", self._by_agent, rewards, info)
        self._check(observations, info)
        self._unrecorded = info
        self._state = info.state
        self._unwrapped.agents = list(self.possible_agents)
        if self.num_envs == 1 and info.episode_over[0]:
            observations = info.next_observations
            self._state = info.next_state
            self._unwrapped.agents = []
        # skrl would bootstrap where both flags are up, as they are after BlackDeath.
        truncations = {agent: flag & ~terminations[agent] for agent, flag in truncations.items()}
        if not self._attached and any(flag.any() for flag in truncations.values()):
            raise RuntimeError(
                "an episode was truncated, and skrl would let its return run on into the next. "
                "Call env.attach(agent) with the skrl agent that trains on this env"
            )
        return (
            self._observations(observations),
            self._columns(rewards, torch.float32),
            self._columns(terminations, torch.bool),
            self._columns(truncations, torch.bool),
            batched_infos(enumerate(info.infos), self.num_envs),
        )

    def _check(self, observations: ByAgent, info: VectorInfo) -> None:
        for agent, guard in self._guards.items():
            guard.check(observations[agent], info.alive[agent], info.episode_over)
        if "masks" not in self._warn.given and any(forbids_an_action(info, a) for a in info.alive):
            self._warn(
                "masks",
                "the env has action masks, which skrl ignores, so it may choose illegal actions. "
                "Apply them in your policy, from the observation (see MaskToObservation)",
            )

    def state(self) -> ByAgent:
        flat = self._flat(self._unwrapped.state_space, self._state)
        return dict.fromkeys(self.possible_agents, flat)

    def render(self, *args: Any, **kwargs: Any) -> list[Any]:
        return self.venv.call("render", *args, **kwargs)

    def close(self) -> None:
        self.venv.close()

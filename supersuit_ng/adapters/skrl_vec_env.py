"""A vector env as skrl's `MultiAgentEnvWrapper`."""

from collections.abc import Hashable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Space
from skrl import config
from skrl.envs.wrappers.torch import MultiAgentEnvWrapper
from skrl.utils.spaces.torch import (
    flatten_tensorized_space,
    tensorize_space,
    unflatten_tensorized_space,
    untensorize_space,
)

from ..spaces.tree import build_value, part_at
from ..spaces.values import ByAgent
from ..vector.env import VectorEnv
from ..vector.info import VectorInfo
from .infos import InfoBatcher
from .limits import (
    WarnOnce,
    check_action_spaces,
    check_spaces,
    forbids_an_action,
    require_vector_env,
)

_SPACES = (Box, Discrete, MultiDiscrete)


class SkrlAdapter(MultiAgentEnvWrapper):
    """What `to_skrl` returns.

    skrl resets a single env itself, once `agents` is empty, so that one can show its last
    observations. Several envs have to reset on the same step.
    """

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
        self.venv, self._by_agent = venv, venv.with_autoreset("SameStep").with_groups(None)
        self._seed = config.torch.key
        self._state: Any = None
        self._warn, self._batch_infos = WarnOnce(), InfoBatcher(venv.num_envs)

    def _flat(self, space: Space | None, batch: Any) -> Any:
        return flatten_tensorized_space(tensorize_space(space, batch, device=self.device))

    def _observations(self, observations: ByAgent) -> ByAgent:
        return {a: self._flat(self.observation_space(a), own) for a, own in observations.items()}

    def _columns(self, by_agent: ByAgent, dtype: torch.dtype) -> ByAgent:
        return {
            agent: torch.as_tensor(own[:, None], dtype=dtype, device=self.device)
            for agent, own in by_agent.items()
        }

    def _actions(self, agent: Hashable, flat: torch.Tensor) -> Any:
        space = self.action_space(agent)
        nested = unflatten_tensorized_space(space, flat.detach())
        arrays = untensorize_space(space, nested, squeeze_batch_dimension=False)
        return build_value(space, lambda p, leaf: part_at(arrays, p).reshape(-1, *leaf.shape))

    def reset(self) -> tuple[ByAgent, ByAgent]:
        if self.agents:
            observations, info = self._by_agent.reset(self._seed)
            infos = info.infos
        else:  # The step that ended the episode has begun the next.
            observations, *_, info = self._by_agent.last()
            infos = [own or {} for own in info.reset_infos]
        self._seed, self._state = None, info.state
        self._unwrapped.agents = list(self.possible_agents)
        self._warn_of_limits(info)
        return self._observations(observations), self._batch_infos(enumerate(infos))

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        own = {agent: self._actions(agent, flat) for agent, flat in actions.items()}
        observations, rewards, terminations, truncations, info = self._by_agent.step(own)
        self._state, self._unwrapped.agents = info.state, list(self.possible_agents)
        if self.num_envs == 1 and info.episode_over[0]:
            observations, self._state = info.next_observations, info.next_state
            self._unwrapped.agents = []
        # skrl would bootstrap where both flags are up, as they are after BlackDeath.
        truncations = {agent: flag & ~terminations[agent] for agent, flag in truncations.items()}
        self._warn_of_limits(info)
        return (
            self._observations(observations),
            self._columns(rewards, torch.float32),
            self._columns(terminations, torch.bool),
            self._columns(truncations, torch.bool),
            self._batch_infos(enumerate(info.infos)),
        )

    def _warn_of_limits(self, info: VectorInfo) -> None:
        if "absent" not in self._warn.given and not np.all(list(info.alive.values())):
            self._warn(
                "absent",
                "an agent is out of play, so its observations are zeros. skrl trains on them, and "
                "they skew its preprocessors: use ss.NormalizeObservation inside the envs",
            )
        if "masks" not in self._warn.given and any(forbids_an_action(info, a) for a in info.alive):
            self._warn(
                "masks",
                "the env has action masks, which skrl ignores, so it may choose illegal actions. "
                "Apply them in your policy, from the observation (see MaskToObservation)",
            )
        if self.num_envs > 1 and info.episode_truncated.any():
            self._warn(
                "truncation",
                "with several envs skrl gets no final observations, so it bootstraps a truncated "
                "episode from the first state of the next",
            )

    def state(self) -> ByAgent:
        flat = self._flat(self._unwrapped.state_space, self._state)
        return dict.fromkeys(self.possible_agents, flat)

    def render(self, *args: Any, **kwargs: Any) -> list[Any]:
        return self.venv.call("render", *args, **kwargs)

    def close(self) -> None:
        self.venv.close()

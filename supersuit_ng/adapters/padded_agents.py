"""A vector env as arrays of `[envs, agents, ...]`, as the MAPPO and PyMARL code bases take it."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Space

from ..spaces.bounds import is_array_space
from ..spaces.compare import same_space
from ..spaces.flattening import checked_flattened, flat_space
from ..spaces.masks import MASK, flat_mask, has_mask
from ..spaces.tree import ordered_dict_space
from ..spaces.values import ByAgent, as_array, without
from ..vector.env import VectorEnv
from ..vector.info import VectorInfo
from .limits import check_rewards, check_spaces, forbids_an_action


class AgentArrays(NamedTuple):
    """What all agents of all envs see. Observations and states are flat float32."""

    observations: np.ndarray
    state: np.ndarray
    """`[envs, size]`."""
    action_masks: np.ndarray | None
    """Float32, with at least one action for each agent; None unless actions are Discrete."""


class AgentStep(NamedTuple):
    """The rest of a step. An agent that is terminated is not also truncated."""

    rewards: np.ndarray
    truncations: np.ndarray
    alive: np.ndarray
    info: VectorInfo


class PaddedAgents:
    """Steps a vector env without autoreset, so that an episode's last masks can be read."""

    def __init__(self, venv: VectorEnv, user: str) -> None:
        self.venv = venv.with_groups(None).with_autoreset("Disabled")
        self.agents = venv.possible_agents
        self._user = user
        check_spaces(user, venv, "observation", is_array_space, "Drop it with SelectKeys")
        self._observed = {a: _without_mask(venv.observation_space(a)) for a in self.agents}
        sizes = [flat_space(user, space).shape[0] for space in self._observed.values()]
        self.observation_size = max(sizes)
        self._state_space = venv.state_space
        self.state_size = sum(sizes)
        if self._state_space is not None:
            self.state_size = flat_space(user, self._state_space).shape[0]
        self.action_space = _common_action_space(user, [venv.action_space(a) for a in self.agents])
        self._latest: AgentArrays | None = None

    @property
    def latest(self) -> AgentArrays:
        """After the last reset or step."""
        if self._latest is None:
            raise RuntimeError(f"call reset() on what {self._user} gave, before anything else")
        return self._latest

    def reset(self, seed: Any = None, options: Any = None, env_ids: Any = None) -> VectorInfo:
        """Reset all envs, or some."""
        self.venv.reset(seed, options, env_ids)
        observations, *_, info = self.venv.last()
        self._latest = self._arrays(observations, info)
        return info

    def step(self, actions: Any) -> AgentStep:
        """`actions` has the shape `[envs, agents, ...]`."""
        masks_before = self.latest.action_masks
        observations, rewards, terminations, truncations, info = self.venv.step(
            self._actions_by_agent(as_array(actions))
        )
        self._latest = self._arrays(observations, info)
        check_rewards(self._user, self.venv, rewards, info)
        truncated = self._stacked(truncations) & ~self._stacked(terminations)
        if masks_before is not None:
            self._restore_last_masks(truncated, masks_before, info)
        return AgentStep(self._stacked(rewards), truncated, self._stacked(info.alive), info)

    def _stacked(self, by_agent: ByAgent) -> np.ndarray:
        return np.stack([by_agent[agent] for agent in self.agents], axis=1)

    def _arrays(self, observations: ByAgent, info: VectorInfo) -> AgentArrays:
        rows = (self.venv.num_envs,)
        padded = np.zeros((*rows, len(self.agents), self.observation_size), np.float32)
        flat = []
        for place, (agent, space) in enumerate(self._observed.items()):
            what = f"the observation of agent {agent!r}"
            flat.append(checked_flattened(space, observations[agent], what, rows))
            padded[:, place, : flat[-1].shape[1]] = flat[-1]
        if self._state_space is None:
            state = np.concatenate(flat, axis=1)
        else:
            state = checked_flattened(self._state_space, info.state, "the state", rows)
        return AgentArrays(padded, state.astype(np.float32), self._masks(info))

    def _masks(self, info: VectorInfo) -> np.ndarray | None:
        if not isinstance(self.action_space, Discrete):
            if any(forbids_an_action(info, agent) for agent in self.agents):
                raise ValueError(
                    f"{self._user} can pass on action masks only for Discrete actions. Give "
                    "each agent one Discrete, with a choice for each combination"
                )
            return None
        masks = np.zeros((self.venv.num_envs, len(self.agents), self.action_space.n), np.float32)
        for place, agent in enumerate(self.agents):
            own = info.action_masks[agent]
            masks[:, place, : own.shape[1]] = own
        masks[~masks.any(axis=2), 0] = 1
        return masks

    def _restore_last_masks(
        self, truncated: np.ndarray, before: np.ndarray, info: VectorInfo
    ) -> None:
        """Q-learning bootstraps a truncated episode from the best action that is legal at its end.

        Where the env tells none, the mask of the step before stands in.
        """
        masks: Any = self.latest.action_masks
        for env_id, place in np.argwhere(truncated & info.episode_over[:, None]).tolist():
            agent = self.agents[place]
            mask = (info.final_action_masks[env_id] or {})[agent]
            if mask is None or not np.any(mask):
                masks[env_id, place] = before[env_id, place]
            else:
                own = flat_mask(self.venv.action_space(agent), mask)
                masks[env_id, place, : len(own)] = own

    def _actions_by_agent(self, actions: np.ndarray) -> ByAgent:
        outer = self.venv.num_envs, len(self.agents)
        width = int(np.prod(self.action_space.shape or 1))
        if actions.shape[:2] != outer or actions.size != outer[0] * outer[1] * width:
            raise ValueError(
                f"{self._user} needs actions of shape {(*outer, width)}, not {actions.shape}"
            )
        alive = self.venv.last()[4].alive
        by_agent = {}
        for place, agent in enumerate(self.agents):
            space: Any = self.venv.action_space(agent)
            own = actions[:, place].reshape(outer[0], *space.shape)
            if isinstance(space, Box):  # Their policies are unbounded, and give floats.
                own = np.clip(
                    own if space.dtype.kind == "f" else np.rint(own), space.low, space.high
                )
            elif isinstance(space, Discrete):
                wrong = own[alive[agent] & ((own < 0) | (own >= space.n))]
                if len(wrong):
                    raise ValueError(f"agent {agent!r} has {space.n} actions, but got {wrong[0]}")
            by_agent[agent] = own + getattr(space, "start", 0)
        return by_agent


def _without_mask(space: Any) -> Space:
    return ordered_dict_space(without(space, [MASK])) if has_mask(space) else space


def _common_action_space(user: str, spaces: list[Any]) -> Space:
    """Choices count from 0, and other actions are flat."""
    if all(isinstance(space, Discrete) for space in spaces):
        return Discrete(max(space.n for space in spaces))
    first = spaces[0]
    if not isinstance(first, (Box, MultiDiscrete, MultiBinary)):
        raise ValueError(f"{user} can't take the action spaces {spaces}. Use FlattenAction")
    if not all(same_space(first, space) for space in spaces):
        raise ValueError(f"{user} pads only Discrete actions, not {spaces}. Use PadActions")
    if isinstance(first, Box):
        return Box(first.low.ravel().astype(np.float32), first.high.ravel().astype(np.float32))
    if isinstance(first, MultiDiscrete):
        return MultiDiscrete(first.nvec.ravel())
    return MultiBinary(int(np.prod(first.shape)))

"""`to_pymarl`: an env as EPyMARL takes it."""

import contextlib
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Discrete, Tuple
from pettingzoo import ParallelEnv

from .._util.arguments import flag, one_of, seed_or_none, whole_number
from ..spaces.values import ByAgent, ResetOptions, as_array
from ..vector.env import vectorize
from ..wrappers.layers import Env, api_of, bare_env
from .limits import check_not_learning
from .padded_agents import PaddedAgents


class PyMARLAdapter:
    """What `to_pymarl` returns. Its methods are those of EPyMARL's `MultiAgentEnv`."""

    def __init__(
        self,
        env: Env,
        episode_limit: int,
        common_reward: bool,
        reward_scalarisation: str,
        seed: int | None,
    ) -> None:
        if api_of(env) == "AEC":
            raise TypeError("to_pymarl takes a Parallel env, in which all agents act at once")
        self.episode_limit = whole_number("to_pymarl's episode_limit", episode_limit)
        self._common_reward = flag("common_reward", common_reward)
        if common_reward:
            one_of("to_pymarl's reward_scalarisation", reward_scalarisation, ("sum", "mean"))
        self._scalarise = np.mean if reward_scalarisation == "mean" else np.sum
        self._seed = seed_or_none(seed)
        check_not_learning("to_pymarl", env)
        has_state = _has_state(env)
        self.venv = vectorize(lambda: env, 1, state=has_state)
        way_out = "Offer one Discrete with TransformAction, or for a Box with DiscretizeAction"
        if api_of(env) == "Gymnasium" and isinstance(env.action_space, Tuple | Dict):
            way_out = "If each part is an agent's, wrap the env in multi_agent"
        for agent in self.venv.possible_agents:
            if not isinstance(space := self.venv.action_space(agent), Discrete):
                raise ValueError(f"to_pymarl needs Discrete actions, not {space}. {way_out}")
        if has_state and not hasattr(env, "state_space"):
            self.venv.reset()  # Only a state tells its size.
        self._agents = PaddedAgents(self.venv, "to_pymarl")
        self.n_agents = len(self._agents.agents)
        self._steps = 0

    def seed(self, seed: int | None = None) -> None:
        """Set the seed of the next reset."""
        self._seed = seed_or_none(seed)

    def reset(
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[list[np.ndarray], dict[str, Any]]:
        """Start an episode. Gives the observations and the numbers in the env's infos."""
        info = self._agents.reset(self._seed if seed is None else seed, options)
        self._seed = None
        self._steps = 0
        return self.get_obs(), _numbers_in(info.infos[0])

    def step(self, actions: Any) -> tuple[list[np.ndarray], Any, bool, bool, dict[str, Any]]:
        """Gives `obs, reward, terminated, truncated, info`."""
        if self._steps == self.episode_limit:
            raise RuntimeError("the episode has reached its episode_limit: call reset()")
        step = self._agents.step(as_array(actions)[None])
        self._steps += 1
        is_over = bool(step.info.episode_over[0])
        truncated = bool(step.truncations.any()) if is_over else self._steps == self.episode_limit
        rewards = step.rewards[0]
        reward = float(self._scalarise(rewards)) if self._common_reward else rewards.tolist()
        info = _numbers_in(step.info.infos[0]) | {"episode_limit": truncated}
        return self.get_obs(), reward, is_over and not truncated, truncated, info

    def get_obs(self) -> list[np.ndarray]:
        """Each agent's observation."""
        return list(self._agents.latest.observations[0].copy())

    def get_obs_agent(self, agent_id: int) -> np.ndarray:
        """The observation of the agent with that number."""
        return self._agents.latest.observations[0, agent_id].copy()

    def get_state(self) -> np.ndarray:
        """The env's state, or else the observations joined."""
        return self._agents.latest.state[0].copy()

    def get_avail_actions(self) -> list[list[int]]:
        """Each agent's action mask."""
        masks: Any = self._agents.latest.action_masks
        return masks[0].astype(int).tolist()

    def get_avail_agent_actions(self, agent_id: int) -> list[int]:
        """The action mask of the agent with that number."""
        return self.get_avail_actions()[agent_id]

    def get_obs_size(self) -> int:
        """The length of an observation."""
        return self._agents.observation_size

    def get_state_size(self) -> int:
        """The length of the state."""
        return self._agents.state_size

    def get_total_actions(self) -> int:
        """The length of an action mask."""
        space: Any = self._agents.action_space
        return int(space.n)

    def get_env_info(self) -> dict[str, int]:
        """The sizes from which EPyMARL builds its networks and buffers."""
        return {
            "state_shape": self.get_state_size(),
            "obs_shape": self.get_obs_size(),
            "n_actions": self.get_total_actions(),
            "n_agents": self.n_agents,
            "episode_limit": self.episode_limit,
        }

    def get_stats(self) -> dict[str, Any]:
        """There are none beside the infos."""
        return {}

    def save_replay(self) -> None:
        """Does nothing: replays are StarCraft's. `rollout` records videos."""

    def render(self) -> Any:
        """What the env's `render` gives."""
        return self.venv.render()[0]

    def close(self) -> None:
        """Close the env."""
        self.venv.close()


def _has_state(env: Any) -> bool:
    """PettingZoo's base classes have a `state` that only raises, and some envs an empty one."""
    with contextlib.suppress(Exception):  # Most have none before a reset.
        if hasattr(env, "state_space") and env.state() is not None:
            return True
    bare = bare_env(env)
    method = getattr(type(bare), "state", None)
    if not callable(method) or method is ParallelEnv.state:
        return hasattr(env, "state_space")
    env.reset()
    with contextlib.suppress(NotImplementedError):
        return env.state() is not None
    return False


def _numbers_in(infos: ByAgent) -> dict[str, Any]:
    """EPyMARL adds up every value. An agent's "score" becomes "agent_0_score"."""
    found: dict[str, float] = {}
    for key, value in infos.items():
        if isinstance(value, Mapping):
            found |= {f"{key}_{name}": own for name, own in _numbers_in(dict(value)).items()}
        elif isinstance(value, (numbers.Real, np.bool_)):
            found[str(key)] = float(value)
    return found


def to_pymarl(
    env: Env,
    episode_limit: int,
    common_reward: bool = True,
    reward_scalarisation: str = "sum",
    seed: int | None = None,
) -> PyMARLAdapter:
    """Show a Parallel env as EPyMARL's `MultiAgentEnv`. It needs no extra.

    Observations are flat, and padded with zeros to the longest. Actions are padded too, and the
    available ones follow the env's masks. An absent agent sees zeros, and has only action 0. The
    state is the env's, or else the observations of all agents, joined. The episode is truncated,
    with `info["episode_limit"]`, if any of the last agents were cut off. Of the env's infos, only
    numbers are passed on, under keys such as "agent_0_score".

    Args:
        env: It needs `possible_agents`, with Discrete actions.
        episode_limit: The most steps of an episode. One that lasts longer is truncated there.
        common_reward: Give one reward for the team. If false, a list with one for each agent.
        reward_scalarisation: The team's reward is the "sum" or the "mean" over all its agents.
        seed: That of the first reset.

    Raises:
        ValueError: Actions are not Discrete, or running statistics are not frozen. In a step: a
            reward is not finite.

    >>> from mpe2 import simple_speaker_listener_v4
    >>> env = ss.to_pymarl(simple_speaker_listener_v4.parallel_env(), episode_limit=25, seed=0)
    >>> _ = env.reset()
    >>> env.get_avail_actions()
    [[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]]
    """
    return PyMARLAdapter(env, episode_limit, common_reward, reward_scalarisation, seed)

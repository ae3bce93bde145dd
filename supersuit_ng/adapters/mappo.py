"""`to_mappo`: a vector env as the MAPPO code base and HARL take it."""

import copy
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from .._util.arguments import flag, seed_or_none
from ..checkpoint.target import outline_of
from ..spaces.values import Info
from ..vector.env import VectorEnv
from .limits import require_vector_env
from .padded_agents import AgentStep, PaddedAgents

Observed = tuple[np.ndarray, np.ndarray, np.ndarray]
"""`obs`, `share_obs` and `available_actions`."""


class MAPPOAdapter:
    """What `to_mappo` returns."""

    def __init__(self, venv: VectorEnv, common_reward: bool, seed: int | None, learn: bool) -> None:
        require_vector_env("to_mappo", venv)
        self.venv = venv
        self._agents = agents = PaddedAgents(venv, "to_mappo")
        self._common_reward = flag("common_reward", common_reward)
        self._seed = seed_or_none(seed)
        self._learn = flag("learn", learn)
        self.num_envs = venv.num_envs
        self.n_agents = len(agents.agents)
        self.observation_space = self._for_each(Box(-np.inf, np.inf, (agents.observation_size,)))
        self.share_observation_space = self._for_each(Box(-np.inf, np.inf, (agents.state_size,)))
        self.action_space = self._for_each(agents.action_space)

    def _for_each(self, space: Any) -> list[Any]:
        return [copy.deepcopy(space) for _ in range(self.n_agents)]

    def reset(self) -> Observed:
        """Reset all envs. The first time, env i gets `seed + i`."""
        if not self._learn:
            self._check_nothing_learns()
        self._agents.reset(self._seed)
        self._seed = None
        return self._observed()

    def _check_nothing_learns(self) -> None:
        """Both runners make their two envs alike, and nothing tells us which one this is."""
        if learning := [own.name for own in outline_of(self).statistics() if not own.is_frozen]:
            raise ValueError(
                f"{', '.join(learning)} would learn in this env. For the training env, write "
                "ss.to_mappo(venv, learn=True). Give the evaluation env the statistics of that, "
                "with ss.follow_statistics(evaluation_env, training_env)"
            )

    def _observed(self) -> Observed:
        observations, state, masks = self._agents.latest
        shared = np.repeat(state[:, None], self.n_agents, axis=1)
        return observations, shared, np.full(self.num_envs, None) if masks is None else masks.copy()

    def step(self, actions: Any) -> tuple[Any, ...]:
        """Gives `obs, share_obs, rewards, dones, infos, available_actions`."""
        step = self._agents.step(actions)
        rewards = step.rewards
        if self._common_reward:
            rewards = np.repeat(rewards.sum(axis=1, keepdims=True), self.n_agents, axis=1)
        infos = self._infos(step)
        observations, shared, masks = self._observed()
        if ended := np.flatnonzero(step.info.episode_over).tolist():
            for env_id in ended:
                infos[env_id][0]["original_obs"] = observations[env_id]
                infos[env_id][0]["original_state"] = shared[env_id]
                infos[env_id][0]["original_avail_actions"] = masks[env_id]
            self._agents.reset(env_ids=ended)
            observations, shared, masks = self._observed()
        return (
            observations,
            shared,
            rewards[..., None].astype(np.float32),
            ~step.alive,
            infos,
            masks,
        )

    def _infos(self, step: AgentStep) -> list[list[Info]]:
        is_cut_off = step.truncations
        if self._common_reward:  # The team's return would have gone on, whoever has died.
            is_team_cut_off = step.info.episode_over & is_cut_off.any(axis=1)
            is_cut_off = np.repeat(is_team_cut_off[:, None], self.n_agents, axis=1)
        agents = self._agents.agents
        infos = []
        for by_agent, flags in zip(step.info.infos, is_cut_off.tolist(), strict=True):
            common = {key: by_agent[key] for key in by_agent.keys() - agents}
            own = zip(agents, flags, strict=True)
            infos.append([{**common, **by_agent.get(a, {}), "bad_transition": f} for a, f in own])
        return infos

    def render(self, mode: str | None = None) -> list[Any]:
        """What each env's `render` gives, in the mode that it was built with."""
        return self.venv.render()

    def close(self) -> None:
        """Close the vector env."""
        self.venv.close()


def to_mappo(
    venv: VectorEnv, common_reward: bool = True, seed: int | None = None, *, learn: bool = False
) -> MAPPOAdapter:
    """Show a vector env as the MAPPO code base (marlbenchmark/on-policy) and HARL take it.

    Observations are flat, and padded with zeros to the longest. Discrete actions are padded too,
    and `available_actions` has the env's masks; a Box action is clipped to its bounds. An absent
    agent is done, sees zeros and has only action 0. An env is reset in the step that ends it, and
    "bad_transition" marks a truncation. It needs no extra.

    Args:
        venv: Without `state=`, `share_obs` is the observations of all agents, joined.
        common_reward: Give every agent the sum of all rewards, and mark a truncation for all.
            If false, each gets its own, which needs HARL's `state_type="FP"`.
        seed: Env i gets `seed + i` at the first reset.
        learn: True for the training env, whose running statistics learn. Any other must have
            frozen ones, as `follow_statistics` gives it.

    Raises:
        ValueError: Actions are nested, or unequal and not Discrete. In a reset: statistics would
            learn without `learn`. In a step: a reward is not finite, or there are masks for other
            actions than Discrete ones.

    >>> from mpe2 import simple_speaker_listener_v4
    >>> envs = ss.to_mappo(ss.vectorize(simple_speaker_listener_v4.parallel_env, 4), seed=0)
    >>> [array.shape for array in envs.reset()]
    [(4, 2, 11), (4, 2, 14), (4, 2, 5)]
    """
    return MAPPOAdapter(venv, common_reward, seed, learn)

"""Whether an action that a wrapper wants to send by itself is allowed."""

from collections.abc import Hashable
from typing import Any

from pettingzoo import AECEnv, ParallelEnv

from ...spaces.masks import allows, find_mask, has_mask
from ...spaces.values import ByAgent


def allowed_in_turn(env: AECEnv, agent: Hashable, action: Any) -> bool:
    """For an AEC env, which is observed only if its observations hold a mask."""
    obs = env.observe(agent) if has_mask(env.observation_space(agent)) else None
    mask = find_mask(obs, env.infos[agent])
    return mask is None or allows(env.action_space(agent), mask, action)


def all_allowed(env: ParallelEnv, actions: ByAgent, observations: ByAgent, infos: ByAgent) -> bool:
    """For a Parallel env, given what its last step returned."""
    for agent, action in actions.items():
        mask = find_mask(observations.get(agent), infos.get(agent))
        if mask is not None and not allows(env.action_space(agent), mask, action):
            return False
    return True

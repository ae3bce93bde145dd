"""Refusing, or warning of, what a trainer can't represent."""

import warnings
from collections.abc import Callable, Hashable

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete, Space

from ..spaces.tree import leaves, map_leaves
from ..spaces.values import ByAgent
from ..vector.env import VectorEnv
from ..vector.info import VectorInfo
from ..wrappers.layers import Env
from ..wrappers.learning import statistics_stores

_LARGEST_REWARD = float(np.finfo(np.float32).max)


def require_vector_env(user: str, venv: object) -> None:
    """Refuse all but a `VectorEnv`."""
    if not isinstance(venv, VectorEnv):
        raise TypeError(f"{user} takes what vectorize returns, not {venv!r}")


def check_spaces(
    user: str, venv: VectorEnv, side: str, is_taken: Callable[[Space], bool], way_out: str
) -> None:
    """Refuse an "observation" or "action" space with a leaf that the trainer doesn't take."""
    for agent in venv.possible_agents:
        space = venv.action_space(agent) if side == "action" else venv.observation_space(agent)
        for _, leaf in leaves(space):
            if not is_taken(leaf):
                raise ValueError(
                    f"{user} can't take {leaf} in the {side} space of agent {agent!r}. {way_out}"
                )


def check_not_learning(user: str, env: Env) -> None:
    """Refuse running statistics in an env that a trainer builds by itself."""
    if learning := [name for name, _ in statistics_stores(env, frozen_too=False)]:
        raise ValueError(
            f"{user} can't take {', '.join(learning)} while it learns: each of the trainer's envs "
            "would normalise in its own way, and nothing would merge or save that. Load "
            "statistics, or gather some with ss.rollout(env), and then call ss.freeze(env)"
        )


def counts_from_zero(leaf: Space) -> bool:
    """False for choices with a `start`."""
    return not (isinstance(leaf, (Discrete, MultiDiscrete)) and np.any(leaf.start))


def check_action_spaces(user: str, venv: VectorEnv, kinds: tuple[type, ...]) -> None:
    """Refuse other kinds of action, and choices with a `start`, which a policy would get wrong."""

    def is_taken(leaf: Space) -> bool:
        return isinstance(leaf, kinds) and counts_from_zero(leaf)

    way_out = "Offer a Box, or choices that count from 0, with TransformAction"
    check_spaces(user, venv, "action", is_taken, way_out)


def check_reward(user: str, reward: float, agent: Hashable, env_id: int | None = None) -> None:
    """Refuse a reward that would turn a network's weights into NaN."""
    if not abs(reward) <= _LARGEST_REWARD:
        where = "" if env_id is None else f"in env {env_id}, "
        raise ValueError(
            f"{where}agent {agent!r} got the reward {reward}, and {user} takes only numbers that "
            "are finite in float32. Correct the env"
        )


def check_rewards(user: str, venv: VectorEnv, rewards: ByAgent, info: VectorInfo) -> None:
    """`check_reward` for a step of `venv`."""
    for key, batch in rewards.items():
        if np.count_nonzero(abs(batch) <= _LARGEST_REWARD) < batch.size:
            for (row, place), reward in np.ndenumerate(batch.reshape(len(batch), -1)):
                check_reward(user, reward, venv.members[key][place], info.env_ids[row])


def forbids_an_action(info: VectorInfo, key: object) -> bool:
    """Whether a mask rules anything out for an agent under that key that is in play."""
    if not info.has_masks():
        return False
    masks: list[np.ndarray | None] = []
    map_leaves(masks.append, info.action_masks[key])
    return any(not mask[info.alive[key]].all() for mask in masks if mask is not None)


class WarnOnce:
    """Gives each warning the first time that it applies."""

    def __init__(self) -> None:
        self.given: set[str] = set()

    def __call__(self, topic: str, message: str) -> None:
        if topic not in self.given:
            self.given.add(topic)
            warnings.warn(message, stacklevel=4)

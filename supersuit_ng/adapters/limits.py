"""Refusing, or warning of, what a trainer can't represent."""

import warnings
from collections.abc import Callable

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete, Space

from ..spaces.tree import leaves, map_leaves
from ..vector.env import VectorEnv
from ..vector.info import VectorInfo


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


def check_action_spaces(user: str, venv: VectorEnv, kinds: tuple[type, ...]) -> None:
    """Refuse other kinds of action, and choices with a `start`, which a policy would get wrong."""

    def is_taken(leaf: Space) -> bool:
        has_start = isinstance(leaf, (Discrete, MultiDiscrete)) and np.any(leaf.start)
        return isinstance(leaf, kinds) and not has_start

    way_out = "Offer a Box, or choices that count from 0, with TransformAction"
    check_spaces(user, venv, "action", is_taken, way_out)


def forbids_an_action(info: VectorInfo, key: object) -> bool:
    """Whether a mask rules anything out for an agent under that key that is in play."""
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

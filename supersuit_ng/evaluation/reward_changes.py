"""Which wrappers make a rollout's returns differ from the env's own."""

from collections.abc import Hashable
from typing import Any

import gymnasium

from ..modifiers.core.adapting import changes
from ..modifiers.core.base import AgentModifier, BaseModifier
from ..modifiers.functions import GETS_VECTORS, TransformReward
from ..modifiers.rewards import EpisodeStatistics
from ..wrappers.base import Layer
from ..wrappers.layers import Env, layers, possible_agents_of


def _changes_rewards(step: object) -> bool:
    if isinstance(step, BaseModifier):
        return changes(step, "rewards")
    return isinstance(step, gymnasium.RewardWrapper | gymnasium.wrappers.NormalizeReward)


def _agents_of(modifier: AgentModifier, possible_agents: list[Hashable] | None) -> list[Hashable]:
    if modifier.agents is None or possible_agents is None:
        return list(modifier.agents or [None])
    return [agent for agent in possible_agents if agent in modifier.agents]


def _gets_vectors(layer: Any, step: TransformReward) -> bool:
    return GETS_VECTORS in layer.registry.shared_state(step)


def uncounted_reward_changes(env: Env) -> list[str]:
    """The names of those that change rewards with no `EpisodeStatistics` inside them."""
    names: list[str] = []
    counted: set[Hashable] = set()
    for layer in list(layers(env))[-2::-1]:
        for step in layer.steps_applied if isinstance(layer, Layer) else [layer]:
            if isinstance(step, EpisodeStatistics):
                possible_agents = possible_agents_of(layer)
                counted.update(_agents_of(step, possible_agents))
                if step.agents is None or (
                    possible_agents is not None and counted.issuperset(possible_agents)
                ):
                    return names
            elif isinstance(step, TransformReward) and _gets_vectors(layer, step):
                names = []  # No return can be counted further in.
            elif isinstance(step, AgentModifier) and counted.issuperset(
                _agents_of(step, possible_agents_of(layer))
            ):
                continue
            elif _changes_rewards(step):
                names.append(type(step).__name__)
    return names

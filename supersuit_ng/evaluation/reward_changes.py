"""Which wrappers make a rollout's returns differ from the env's own."""

from collections.abc import Hashable
from typing import Any

import gymnasium

from ..modifiers.core.adapting import changes
from ..modifiers.core.base import AgentModifier, BaseModifier
from ..modifiers.functions import GETS_VECTORS, TransformReward
from ..modifiers.rewards import EpisodeStatistics
from ..vector.base import VectorBase
from ..wrappers.base import Layer
from ..wrappers.layers import Env, layers, possible_agents_of


def _changes_rewards(step: object) -> bool:
    if isinstance(step, BaseModifier):
        return changes(step, "rewards")
    return isinstance(step, gymnasium.RewardWrapper | gymnasium.wrappers.NormalizeReward)


def _agents_of(step: object, possible_agents: list[Hashable] | None) -> list[Hashable]:
    """None stands for all the agents of an env that lists none."""
    chosen = step.agents if isinstance(step, AgentModifier) else None
    if chosen is None or possible_agents is None:
        return list(chosen or possible_agents or [None])
    return [agent for agent in possible_agents if agent in chosen]


def _gets_vectors(layer: Any, step: TransformReward) -> bool:
    return GETS_VECTORS in layer.registry.shared_state(step)


def _changes_inside(env: Env) -> tuple[list[str], set[Hashable]]:
    """The names of those with no `EpisodeStatistics` inside them, and who has such a count."""
    names: list[str] = []
    counted: set[Hashable] = set()
    for layer in list(layers(env))[-2::-1]:
        possible_agents = possible_agents_of(layer)
        for step in layer.steps_applied if isinstance(layer, Layer) else [layer]:
            agents = _agents_of(step, possible_agents)
            if isinstance(step, EpisodeStatistics):
                counted.update(agents)
                if counted.issuperset(_agents_of(None, possible_agents)):
                    return names, set(possible_agents_of(env) or ())
            elif isinstance(step, TransformReward) and _gets_vectors(layer, step):
                names = []  # No return can be counted further in.
            elif _changes_rewards(step) and not counted.issuperset(agents):
                names.append(type(step).__name__)
    return names, counted


def uncounted_reward_changes(venv: VectorBase) -> list[str]:
    """The names of the wrappers whose change to the rewards is in the episodes' returns."""
    names, counted = venv.apply(_changes_inside, [0])[0]
    # On the vector env, a change gets there only through an `EpisodeStatistics` after it.
    waiting: list[tuple[str, set[Hashable]]] = []
    for step in venv.modifiers:
        agents = set(_agents_of(step, venv.possible_agents)) - counted
        if isinstance(step, EpisodeStatistics):
            names += [name for name, own in waiting if own & agents]
            waiting = [(name, own) for name, own in waiting if not own & agents]
            counted |= agents
        elif _changes_rewards(step):
            waiting.append((type(step).__name__, agents))
    return names

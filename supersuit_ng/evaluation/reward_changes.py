"""Which wrappers make a rollout's returns differ from the env's own."""

from collections.abc import Hashable

import gymnasium

from ..modifiers.core.modifier import Modifier, overrides
from ..modifiers.guards import CheckSpaces
from ..modifiers.observations.appending import AppendPreviousAction
from ..modifiers.rewards import EpisodeStatistics
from ..wrappers.base import Layer
from ..wrappers.flow.team_reward import TeamReward
from ..wrappers.layers import Env, layers, possible_agents_of

_ONLY_READERS = (AppendPreviousAction, CheckSpaces)


def _changes_rewards(step: object) -> bool:
    if isinstance(step, Modifier):
        return overrides(step, "reward") and not isinstance(step, _ONLY_READERS)
    # Other libraries' wrappers can be told only by their names.
    return (
        isinstance(step, (TeamReward, gymnasium.RewardWrapper)) or "Reward" in type(step).__name__
    )


def uncounted_reward_changes(env: Env) -> list[str]:
    """The names of those that change rewards with no `EpisodeStatistics` inside them."""
    names: list[str] = []
    counted: set[Hashable] = set()
    for layer in list(layers(env))[-2::-1]:
        for step in layer.steps_applied if isinstance(layer, Layer) else [layer]:
            if isinstance(step, EpisodeStatistics):
                counted.update(step.agents or ())
                possible_agents = possible_agents_of(layer)
                if step.agents is None or (
                    possible_agents is not None and counted.issuperset(possible_agents)
                ):
                    return names
            elif isinstance(step, Modifier) and counted.issuperset(step.agents or [None]):
                continue
            elif _changes_rewards(step):
                names.append(type(step).__name__)
    return names

"""What `AECWrapper`, `ParallelWrapper` and `GymWrapper` share: holding a registry."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from gymnasium.spaces import Space

from ..modifiers.core.modifier import Modifier
from ..modifiers.core.registry import ModifierRegistry
from .layers import Layer, possible_agents_of, steps_applied


class ModifierWrapper(Layer):
    """A layer that attaches modifiers."""

    registry: ModifierRegistry

    def _attach(self, modifiers: Iterable[Modifier], *getters: Any, roster: Any) -> None:
        given = [modifiers] if isinstance(modifiers, Modifier) else modifiers
        observation_space, action_space = getters
        depth = len(steps_applied(self.env))
        self.registry = ModifierRegistry(given, observation_space, action_space, roster, depth)
        self._changes_actions = self.registry.uses("action")
        self._changes_rewards = self.registry.uses("reward")
        self._changes_infos = self.registry.uses("info")

    @property
    def steps_applied(self) -> Sequence[Any]:
        return self.registry.modifiers


class AgentsHolder(ModifierWrapper):
    """A registry holder round a PettingZoo env."""

    def __init__(self, env: Any, modifiers: Iterable[Modifier]) -> None:
        super().__init__(env)
        self._attach(
            modifiers, env.observation_space, env.action_space, roster=possible_agents_of(env)
        )

    def observation_space(self, agent: Hashable) -> Space:
        return self.registry.observation_space(agent)

    def action_space(self, agent: Hashable) -> Space:
        return self.registry.action_space(agent)

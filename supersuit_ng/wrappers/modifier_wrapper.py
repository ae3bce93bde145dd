"""What `AECWrapper`, `ParallelWrapper` and `GymWrapper` share: a registry of modifiers."""

from collections.abc import Iterable, Sequence
from functools import partial

from ..modifiers.core.modifier import Modifier
from ..modifiers.core.registry import ModifierRegistry
from .base import Layer, steps_applied
from .layers import Env, possible_agents_of, space_of


class ModifierWrapper(Layer):
    """A layer that attaches modifiers."""

    def __init__(self, env: Env, modifiers: Iterable[Modifier]) -> None:
        super().__init__(env)
        self.registry = ModifierRegistry(
            [modifiers] if isinstance(modifiers, Modifier) else modifiers,
            partial(space_of, env, "observation"),
            partial(space_of, env, "action"),
            possible_agents_of(env),
            depth=len(steps_applied(env)),
        )
        self._changes_actions = self.registry.uses("action")
        self._changes_rewards = self.registry.uses("reward")
        self._changes_infos = self.registry.uses("info")

    @property
    def steps_applied(self) -> Sequence[object]:
        return self.registry.modifiers

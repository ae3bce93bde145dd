"""What the wrappers of one env learn: finding their statistics, and freezing them."""

import collections
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from ..modifiers.core.base_registry import BaseRegistry
from ..modifiers.core.modifier import BaseModifier, overrides
from ..modifiers.statistics import StatisticsStore, Summary
from .aec import AECWrapper
from .foreign_normalisers import pause_layer, resume_layer, set_layer_frozen, why_not_freezable
from .layers import Env, layers, own_layers
from .modifier_wrapper import ModifierWrapper


def _registries(env: Env) -> list[BaseRegistry[Any]]:
    """What holds the modifiers of each of our wrappers, innermost first."""
    wrappers = (layer for layer in own_layers(env) if isinstance(layer, ModifierWrapper))
    return [wrapper.learning_registry for wrapper in wrappers]


def _wrappers(env: Env) -> list[Any]:
    """All layers but the env itself, whose `training` or `frozen` may mean anything."""
    return list(layers(env))[:-1]


def take_first_turn(env: Env) -> None:
    """Have an AEC env count a first turn that nobody has read yet."""
    for layer in layers(env):
        if isinstance(layer, AECWrapper):
            layer.take_first_turn()


def statistics_stores(env: Env, frozen_too: bool = True) -> dict[tuple[str, int], StatisticsStore]:
    """Each normaliser's statistics, by a key that is the same for its like in another env."""
    take_first_turn(env)
    stores = {}
    counts = collections.Counter[str]()
    for registry in _registries(env):
        for modifier in registry.modifiers:
            if (store := registry.statistics_of(modifier)) is not None:
                name = type(modifier).__name__
                counts[name] += 1
                if frozen_too or not registry.is_frozen:
                    stores[name, counts[name]] = store
    return stores


def freezing_problem(env: Env) -> str | None:
    """An error message, if any wrapper learns and can't be told to stop."""
    return next(filter(None, map(why_not_freezable, _wrappers(env))), None)


def set_frozen(env: Env, frozen: bool) -> None:
    """Stop or resume learning, for agents yet to be born too."""
    take_first_turn(env)
    for registry in _registries(env):
        registry.set_frozen(frozen)
    for layer in _wrappers(env):
        set_layer_frozen(layer, frozen)


def pause_learning(env: Env, statistics: Mapping[Hashable, Summary]) -> None:
    """Freeze until `resume_learning`, and meanwhile use `statistics` where they are given."""
    for key, store in statistics_stores(env, frozen_too=False).items():
        store.evaluate_with(statistics.get(key, {}))
    for registry in _registries(env):
        registry.set_paused(True)
    for layer in _wrappers(env):
        pause_layer(layer)


def resume_learning(env: Env) -> None:
    """Undo `pause_learning`."""
    for store in statistics_stores(env).values():
        store.evaluate_with({})
    for registry in _registries(env):
        registry.set_paused(False)
    for layer in _wrappers(env):
        resume_layer(layer)


def learns(steps: Iterable[object]) -> bool:
    """Whether any of these has something for a checkpoint."""
    return any(isinstance(step, BaseModifier) and overrides(step, "state_dict") for step in steps)

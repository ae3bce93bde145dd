"""What the wrappers of one env learn: finding their statistics, and freezing them."""

import collections
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import gymnasium

from ..modifiers.core.adapting import changes
from ..modifiers.core.base import set_stop, stops_of
from ..modifiers.core.registry import ModifierRegistry
from ..modifiers.observations.views import AppendState
from ..modifiers.statistics import StatisticsStore, Summary, statistics_in
from ..modifiers.statistics_modifier import KeepsStatistics, agents_without_samples
from .aec import AECWrapper
from .foreign_normalisers import pause_layer, resume_layer, set_layer_frozen, why_not_freezable
from .layers import Env, api_of, layers, own_layers
from .modifier_wrapper import ModifierWrapper, has_before_reset, set_before_reset
from .wrap import WRAPPER_BY_API


def _registries(env: Env) -> list[ModifierRegistry]:
    """What holds the modifiers of each of our wrappers, innermost first."""
    wrappers = (layer for layer in own_layers(env) if isinstance(layer, ModifierWrapper))
    return [wrapper.registry for wrapper in wrappers]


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
            if isinstance(modifier, KeepsStatistics):
                name = type(modifier).__name__
                counts[name] += 1
                if frozen_too or not modifier.frozen:
                    stores[name, counts[name]] = statistics_in(registry.shared_state(modifier))
    return stores


def freezing_problem(env: Env) -> str | None:
    """An error message, if any wrapper learns and can't be told to stop."""
    return next(filter(None, map(why_not_freezable, _wrappers(env))), None)


def stop_learning(registries: Iterable[ModifierRegistry], reason: str, holds: bool) -> None:
    """Give all their modifiers a reason to learn nothing, "frozen" or "paused", or take it away."""
    for registry in registries:
        for modifier in registry.modifiers:
            set_stop(modifier, reason, holds)


def is_paused(registry: ModifierRegistry) -> bool:
    """Whether its modifiers learn nothing because of an evaluation."""
    return any("paused" in stops_of(modifier) for modifier in registry.modifiers)


def set_frozen(env: Env, frozen: bool) -> None:
    """Stop or resume learning, for agents yet to be born too."""
    take_first_turn(env)
    stop_learning(_registries(env), "frozen", frozen)
    for layer in _wrappers(env):
        set_layer_frozen(layer, frozen)


def pause_learning(env: Env, statistics: Mapping[Any, Summary]) -> None:
    """Freeze until `resume_learning`, and meanwhile use `statistics` where they are given."""
    for key, store in statistics_stores(env, frozen_too=False).items():
        store.evaluate_with(statistics.get(key, {}))
    stop_learning(_registries(env), "paused", True)
    for layer in _wrappers(env):
        pause_layer(layer)


def resume_learning(env: Env) -> None:
    """Undo `pause_learning`."""
    for store in statistics_stores(env).values():
        store.evaluate_with({})
    stop_learning(_registries(env), "paused", False)
    for layer in _wrappers(env):
        resume_layer(layer)


def call_before_resets(env: Env, function: Callable[[], None] | None) -> None:
    """Have each reset of a wrapped env begin with `function`, in place of any earlier one."""
    ours = [layer for layer in own_layers(env) if isinstance(layer, ModifierWrapper)]
    if function is not None and not ours:  # Its normalisers are another library's.
        holder = _wrappers(env)[0]
        holder.env = WRAPPER_BY_API[api_of(holder.env)](holder.env, [])
        ours = [holder.env]
    for layer in ours:
        set_before_reset(layer, function if layer is ours[-1] else None)


def follows_another(env: Env) -> bool:
    """Whether `follow_statistics` has tied it to an env of this process."""
    return any(map(has_before_reset, own_layers(env)))


def missing_statistics(registries: Iterable[ModifierRegistry]) -> dict[Any, str]:
    """The names of modifiers that shape observations by statistics without samples.

    They are by agent, or under None for one that has no samples at all.
    """
    missing: dict[Any, str] = {}
    is_state_shown = False
    for registry, modifier in reversed([(r, own) for r in registries for own in r.modifiers]):
        is_state_shown |= isinstance(modifier, AppendState)
        is_shown = changes(modifier, "observations") or (
            is_state_shown and changes(modifier, "states")
        )
        if is_shown and isinstance(modifier, KeepsStatistics):
            agents = agents_without_samples(registry.shared_state(modifier))
            missing |= dict.fromkeys(agents, type(modifier).__name__)
    return missing


def missing_statistics_in(env: Env) -> dict[Any, str]:
    """`missing_statistics` of all the wrappers of an env."""
    missing = missing_statistics(_registries(env))
    for layer in _wrappers(env):
        if isinstance(layer, gymnasium.wrappers.NormalizeObservation) and layer.obs_rms.count < 1:
            missing[None] = "Gymnasium's NormalizeObservation"
    return missing


def check_has_statistics(missing: Mapping[Any, str], agents: Iterable[Hashable]) -> None:
    """Refuse to show a policy observations for which the statistics are `missing`."""
    for agent in (None, *agents):
        if agent in missing:
            whose = "" if agent is None else f" for agent {agent!r}"
            raise ValueError(
                f"{missing[agent]} has no samples{whose}, so the policy would not see what it was "
                "trained on. Give it the training env's statistics, with ss.load_state(env, path) "
                "or ss.follow_statistics(env, training_env), or save them after training"
            )

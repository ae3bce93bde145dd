"""What the modifiers of one env have learned: reading, replacing and freezing it."""

import collections
import copy
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from .._util.names import short_list
from ..modifiers.core.base_registry import BaseRegistry
from ..modifiers.core.modifier import BaseModifier, overrides
from ..modifiers.statistics import StatisticsStore, Summary
from .aec import AECWrapper
from .base import steps_applied
from .layers import Env, layers, own_layers
from .modifier_wrapper import ModifierWrapper

_FORMER_NAMES = {"StateStatistics": "NormalizeState"}
"""Those that checkpoints of format 1 may hold."""


def _registries(env: Any) -> list[BaseRegistry[Any]]:
    """Innermost first. Those on a vector env are given as a list."""
    if isinstance(env, list):
        return env
    wrappers = (layer for layer in own_layers(env) if isinstance(layer, ModifierWrapper))
    return [wrapper.learning_registry for wrapper in wrappers]


def _aec_wrappers(env: Env) -> list[AECWrapper]:
    return [layer for layer in layers(env) if isinstance(layer, AECWrapper)]


def _take_first_turn(env: Env) -> None:
    for wrapper in _aec_wrappers(env):
        wrapper.take_first_turn()


def statistics_stores(env: Env, frozen_too: bool = True) -> dict[tuple[str, int], StatisticsStore]:
    """Those of each normaliser, by a key that is the same for its like in another env."""
    _take_first_turn(env)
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


def mark_checkpoint(env: Env) -> None:
    """Tell the normalisers that what they have learned so far is being saved or replaced."""
    for store in statistics_stores(env).values():
        store.checkpoints += 1


def set_frozen(env: Env, frozen: bool) -> None:
    """Stop or resume learning, for agents yet to be born too."""
    _take_first_turn(env)
    for registry in _registries(env):
        registry.set_frozen(frozen)


def pause_learning(env: Env, statistics: Mapping[Hashable, Summary]) -> None:
    """Freeze until `resume_learning`, and meanwhile use `statistics` where they are given."""
    for key, store in statistics_stores(env, frozen_too=False).items():
        store.evaluate_with(statistics.get(key, {}))
    for registry in _registries(env):
        registry.set_paused(True)


def resume_learning(env: Env) -> None:
    """Undo `pause_learning`."""
    for store in statistics_stores(env).values():
        store.evaluate_with({})
    for registry in _registries(env):
        registry.set_paused(False)


def _learners(env: Env) -> Iterator[tuple[str, dict[str, list[BaseModifier]]]]:
    for registry in _registries(env):
        for modifier in registry.modifiers:
            if overrides(modifier, "state_dict"):
                yield type(modifier).__name__, registry.learners_of(modifier)


def learns(steps: Iterable[object]) -> bool:
    """Whether any of these has something for a checkpoint."""
    return any(isinstance(step, BaseModifier) and overrides(step, "state_dict") for step in steps)


def _stack(env: Any) -> list[str]:
    steps = (
        [m for own in env for m in own.modifiers] if isinstance(env, list) else steps_applied(env)
    )
    return [type(step).__name__ for step in steps]


def read_state(env: Env) -> dict[str, Any]:
    """The names of the env's wrappers, and a copy of all that they have learned."""
    mark_checkpoint(env)
    learned = [
        {"modifier": name, "state": {key: own[0].state_dict() for key, own in copies.items()}}
        for name, copies in _learners(env)
    ]
    return {"stack": _stack(env), "learned": copy.deepcopy(learned)}


def check_state(env: Env, state: Any, strict: bool) -> None:
    """Raise `ValueError` unless `write_state` would succeed. Nothing changes."""
    try:
        stack = list(state["stack"])
        saved = [(entry["modifier"], dict(entry["state"])) for entry in state["learned"]]
        saved = [(_FORMER_NAMES.get(name, name), own) for name, own in saved]
    except (TypeError, LookupError, ValueError):
        raise ValueError("this is not a state made by supersuit_ng's state_dict") from None
    learners = list(_learners(env))
    same_learners = [name for name, _ in saved] == [name for name, _ in learners]
    if not same_learners or (strict and stack != _stack(env)):
        way_out = (
            "Pass strict=False if that is intended"
            if same_learners
            else "Keep the wrappers that learn; to evaluate, freeze them and read raw_returns"
        )
        raise ValueError(
            f"the state is from another wrapper stack: {stack}, not {_stack(env)}. {way_out}"
        )
    for (name, copies), (_, states) in zip(learners, saved, strict=True):
        if copies.keys() != states.keys():
            raise ValueError(
                f"{name}'s state is for {short_list(states)}, not for {short_list(copies)}"
            )
        for key, (modifier, *_) in copies.items():
            try:
                _scratch_copy(modifier).load_state_dict(copy.deepcopy(states[key]))
            except (TypeError, LookupError, ValueError, AttributeError) as error:
                raise ValueError(f"the state does not fit this env's {name}: {error}") from error


def _scratch_copy(modifier: BaseModifier) -> BaseModifier:
    context = [vars(modifier).get(name) for name in ("_context", "_contexts", "roster")]
    return copy.deepcopy(modifier, {id(part): part for part in context})


def write_state(env: Env, state: Any) -> None:
    """Replace all that has been learned, with a state that passed `check_state`."""
    for wrapper in _aec_wrappers(env):
        wrapper.note_loaded_state()
    mark_checkpoint(env)
    for (_, copies), entry in zip(_learners(env), state["learned"], strict=True):
        for key, modifiers in copies.items():
            for modifier in modifiers:
                modifier.load_state_dict(copy.deepcopy(entry["state"][key]))

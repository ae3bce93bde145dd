"""What the modifiers of one env have learned: reading, replacing and freezing it."""

import copy
from collections.abc import Iterator
from typing import Any

from .._util.names import label
from ..modifiers.core.modifier import Modifier, overrides
from ..modifiers.core.registry import ModifierRegistry
from ..modifiers.core.stage import Template
from ..modifiers.normalize import Normalizer, statistics_in
from ..modifiers.statistics import StatisticsStore, Summary
from ..spaces.tree import path_text
from .aec import AECWrapper
from .layers import layers, steps_applied
from .modifier_wrapper import ModifierWrapper


def _registries(env: Any) -> list[ModifierRegistry]:
    return [layer.registry for layer in layers(env) if isinstance(layer, ModifierWrapper)][::-1]


def _stores(env: Any) -> list[StatisticsStore]:
    templates = (template for registry in _registries(env) for template in registry.templates)
    return [statistics_in(s.shared_state) for s in templates if isinstance(s.modifier, Normalizer)]


def drain_statistics(env: Any) -> list[tuple[Summary | None, Summary]]:
    """For each normaliser, what it has been given and has gathered since it was last asked."""
    return [store.drain() for store in _stores(env)]


def rebase_statistics(env: Any, merged: dict[int, Summary]) -> None:
    """Give each normaliser the merged statistics."""
    for index, store in enumerate(_stores(env)):
        store.rebase(merged.get(index, {}))


def settle_statistics(env: Any) -> None:
    """Keep a copied env from handing over the original's samples as its own."""
    for store in _stores(env):
        store.settle()


def set_frozen(env: Any, frozen: bool) -> None:
    """Stop or resume learning, for agents yet to be born too."""
    for registry in _registries(env):
        for modifier in (*registry.modifiers, *registry.copies()):
            modifier.frozen = frozen
    if frozen and _stores(env):
        _retake_first_turn(env)


def _retake_first_turn(env: Any) -> None:
    """An AEC env's first observation is made at its reset, but is read only afterwards."""
    for layer in reversed(list(layers(env))):
        if isinstance(layer, AECWrapper):
            layer.retake_first_turn()


def _stateful_copies(registry: ModifierRegistry, template: Template) -> dict[str, Modifier]:
    """The copies of a modifier that hold state, by a name that is the same in every process."""
    if template.modifier.shares_state:
        return {"shared": template.new_copy()}
    if not registry.has_possible_agents:
        raise ValueError(
            f"{type(template.modifier).__name__} learns for each agent, but the env has no "
            "possible_agents to save that for. Keep it in shared_state and set shares_state"
        )
    return {
        f"{label(agent)} {side}{path_text(path)}".strip(): modifier
        for agent, chain in registry.permanent_chains.items()
        if template.position in chain.stages
        for side, path, modifier in chain.stages[template.position].working_copies()
    }


def _learners(env: Any) -> Iterator[tuple[str, dict[str, Modifier]]]:
    for registry in _registries(env):
        for template in registry.templates:
            if overrides(template.modifier, "state_dict"):
                yield type(template.modifier).__name__, _stateful_copies(registry, template)


def _stack(env: Any) -> list[str]:
    return [type(step).__name__ for step in steps_applied(env)]


def read_state(env: Any) -> dict[str, Any]:
    """The names of the env's wrappers, and a copy of all that they have learned."""
    learned = [
        {"modifier": name, "state": {key: m.state_dict() for key, m in copies.items()}}
        for name, copies in _learners(env)
    ]
    return {"stack": _stack(env), "learned": copy.deepcopy(learned)}


def check_state(env: Any, state: Any, strict: bool) -> None:
    """Raise `ValueError` unless `write_state` would succeed. Nothing changes."""
    try:
        stack = list(state["stack"])
        saved = [(entry["modifier"], dict(entry["state"])) for entry in state["learned"]]
    except (TypeError, LookupError, ValueError):
        raise ValueError("this is not a state made by supersuit_ng's state_dict") from None
    learners = list(_learners(env))
    same_learners = [name for name, _ in saved] == [name for name, _ in learners]
    if not same_learners or (strict and stack != _stack(env)):
        way_out = ". Pass strict=False if that is intended" if same_learners else ""
        raise ValueError(
            f"the state is from another wrapper stack: {stack}, not {_stack(env)}{way_out}"
        )
    for (name, copies), (_, states) in zip(learners, saved, strict=True):
        if copies.keys() != states.keys():
            raise ValueError(f"{name}'s state is for {list(states)}, not for {list(copies)}")
        for key, modifier in copies.items():
            try:
                _scratch_copy(modifier).load_state_dict(copy.deepcopy(states[key]))
            except (TypeError, LookupError, ValueError, AttributeError) as error:
                raise ValueError(f"the state does not fit this env's {name}: {error}") from error


def _scratch_copy(modifier: Modifier) -> Modifier:
    context = [vars(modifier).get(name) for name in ("_chain", "roster")]
    return copy.deepcopy(modifier, {id(part): part for part in context})


def write_state(env: Any, state: Any) -> None:
    """Replace all that has been learned, with a state that passed `check_state`."""
    _load(env, state)
    _retake_first_turn(env)
    _load(env, state)  # That turn is not to be learned from.


def _load(env: Any, state: Any) -> None:
    for (_, copies), entry in zip(_learners(env), state["learned"], strict=True):
        for key, modifier in copies.items():
            modifier.load_state_dict(copy.deepcopy(entry["state"][key]))

"""Which steps can wrap a vector env, and which of them share a layer."""

from collections.abc import Iterable
from typing import Any

from ...modifiers.core.joint import JointModifier
from ...modifiers.core.modifier import BaseModifier, Modifier, overrides
from ...modifiers.normalize import NormalizeObservation
from ...wrappers.env_views import several_agents_error
from .views import needs_env_error


def steps_by_layer(steps: Iterable[Any], api: str) -> list[list[BaseModifier]]:
    """The steps for each `VectorLayer`, innermost first; a `TypeError` if any needs an env."""
    layers: list[list[BaseModifier]] = []
    for step in steps:
        name = getattr(step, "__name__", type(step).__name__)
        if not isinstance(step, (Modifier, JointModifier)):
            raise needs_env_error(name)
        if api == "Gymnasium" and isinstance(step, Modifier) and step.needs_roster:
            raise several_agents_error(name)
        if not layers or _needs_a_new_layer(step, layers[-1]):
            layers.append([])
        layers[-1].append(step)
    return layers


def _needs_a_new_layer(step: BaseModifier, layer: list[BaseModifier]) -> bool:
    if isinstance(step, JointModifier) or isinstance(layer[0], JointModifier):
        return True
    # It counts an episode's last observations with the next one's first, so it needs both at once.
    is_changed = any(overrides(earlier, "observation") for earlier in layer)
    return isinstance(step, NormalizeObservation) and is_changed

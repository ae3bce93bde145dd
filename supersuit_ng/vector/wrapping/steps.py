"""Which steps can wrap a vector env, and which of them share a layer."""

from collections.abc import Sequence
from typing import Any

from ...modifiers.core.adapting import as_batch_modifier, by_wrapper
from ...modifiers.core.base import BaseModifier
from ...wrappers.env_views import several_agents_error
from .views import needs_env_error


def steps_by_layer(steps: Sequence[Any], api: str) -> list[list[BaseModifier]]:
    """The steps for each `VectorLayer`, innermost first; a `TypeError` if any needs an env."""
    for step in steps:
        name = getattr(step, "__name__", type(step).__name__)
        if not isinstance(step, BaseModifier):
            raise needs_env_error(name)
        own = as_batch_modifier(step)
        if api == "Gymnasium" and own.needs_roster and not own.sees_all_agents:
            raise several_agents_error(name)
    return list(by_wrapper(steps))

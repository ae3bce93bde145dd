"""Our wrappers in a Gymnasium env's `spec`."""

import dataclasses
import pkgutil
from collections.abc import Iterable
from functools import partial
from typing import Any

from gymnasium.envs.registration import EnvSpec, WrapperSpec

from .._util.descriptions import arguments_of, is_built_in, name_of
from .._util.plain_data import as_argument, objects_in

ENTRY_POINT = "supersuit_ng:_wrap_from_spec"
"""Like the names of the wrappers, it must last across releases."""


def with_steps(spec: EnvSpec | None, name: str, steps: Iterable[Any]) -> EnvSpec | None:
    """An env's spec, with one more wrapper that applies these steps."""
    if spec is None:
        return None
    wrapper = WrapperSpec(name, ENTRY_POINT, {"modifiers": list(map(_entry, steps))})
    return dataclasses.replace(spec, additional_wrappers=(*spec.additional_wrappers, wrapper))


def _entry(step: Any) -> Any:
    """Its config entry, with where to import it from. Without one, it is the step itself."""
    kind = type(step)
    arguments = arguments_of(step)
    if objects_in(arguments) or "<locals>" in kind.__qualname__:
        return step
    where = f"{kind.__module__}:{kind.__qualname__}"
    return {"class": f"supersuit_ng:{name_of(step)}" if is_built_in(step) else where, **arguments}


def step_of(entry: Any) -> Any:
    """What an entry stands for. As with all of a spec, the names in it are imported."""
    if not isinstance(entry, dict):
        return entry
    found = pkgutil.resolve_name(entry["class"])
    arguments = {name: as_argument(data, name) for name, data in entry.items() if name != "class"}
    return found(**arguments) if isinstance(found, type) else partial(found, **arguments)

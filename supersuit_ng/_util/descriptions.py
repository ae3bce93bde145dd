"""Wrappers' settings as plain data, which Gymnasium can write into a spec as JSON."""

import contextlib
import json
import pkgutil
from typing import Any, Self

import numpy as np
from gymnasium import Env, spaces
from pettingzoo import AECEnv, ParallelEnv

_ENVS = AECEnv, ParallelEnv, Env
_MOST_ENTRIES = 100_000
_SPACE_ARGUMENTS = {
    spaces.Box: ("low", "high", "shape", "dtype"),
    spaces.Discrete: ("n", "start", "dtype"),
    spaces.MultiDiscrete: ("nvec", "start", "dtype"),
    spaces.MultiBinary: ("n",),
    spaces.Tuple: ("spaces",),
}


def _call(kind: type, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    name = f"{kind.__module__}:{kind.__qualname__}"
    if "<locals>" in name:
        raise TypeError(name)
    return {
        "class": name,
        "args": _encoded(list(args)),
        "kwargs": {k: _encoded(v) for k, v in kwargs.items()},
    }


def _encoded(value: Any) -> Any:
    """A `TypeError` for a function, or whatever else has no description."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is list:
        return [_encoded(part) for part in value]
    if type(value) is tuple:
        return _call(tuple, [list(value)], {})
    if type(value) is dict:
        return _call(dict, [[list(item) for item in value.items()]], {})
    if isinstance(value, np.ndarray) and value.size <= _MOST_ENTRIES and value.dtype.kind in "biuf":
        return {"class": "numpy:array", "args": [value.tolist(), value.dtype.name], "kwargs": {}}
    if type(value) is spaces.Dict:
        return _call(spaces.Dict, [list(value.spaces.items())], {})
    if type(value) in _SPACE_ARGUMENTS:
        names = _SPACE_ARGUMENTS[type(value)]
        return _call(type(value), [], {name: getattr(value, name) for name in names})
    if isinstance(value, np.dtype) or _is_scalar_type(value):
        return np.dtype(value).name
    raise TypeError(value)


def _is_scalar_type(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, (np.generic, int, float))


def built(description: Any) -> Any:
    """What `description_of` described. Anything else is given back as it is."""
    if isinstance(description, list):
        return [built(part) for part in description]
    if not isinstance(description, dict):
        return description
    kwargs = {name: built(value) for name, value in description["kwargs"].items()}
    return pkgutil.resolve_name(description["class"])(*built(description["args"]), **kwargs)


class Described:
    """Notes the arguments that it was built with, if they are plain data or spaces."""

    _description: str | None = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if args and isinstance(args[0], _ENVS) and cls.__module__.startswith("supersuit_ng."):
            name = cls.__name__
            raise TypeError(f"{name} takes no env. Write ss.wrap(env, ss.{name}(...))")
        instance = super().__new__(cls)
        instance._description = None
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            instance._description = json.dumps(_call(cls, args, kwargs)) if args or kwargs else ""
        return instance


def description_of(step: Described) -> Any:
    """Plain data that `built` turns into an equal step; the step itself if there is none."""
    if step._description is None or "<locals>" in type(step).__qualname__:
        return step
    return json.loads(step._description) if step._description else _call(type(step), [], {})

"""Arguments as numbers, text, lists and dicts, and back."""

import contextlib
import dataclasses
import enum
import functools
import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence, Set, ValuesView
from typing import Any

import numpy as np
from gymnasium import spaces

OBJECT = "object"
"""`{OBJECT: name}` stands for what is no plain data, such as a function."""

_MOST_ENTRIES = 100_000
_MOST_DEPTH = 100
_MOST_VALUES = 500_000
_EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+")
"""Numbers such as 1e-2, which PyYAML reads as text."""
_IDS = ("agents", "agent", "names")
_FORMS = {frozenset([form]): form for form in (OBJECT, "pairs", "tuple", "set")} | {
    frozenset(["array", "dtype"]): "array",
    frozenset(["array", "dtype", "shape"]): "array",
}
_SPACES = {
    "Box": (spaces.Box, ("low", "high", "shape", "dtype")),
    "Discrete": (spaces.Discrete, ("n", "start", "dtype")),
    "MultiDiscrete": (spaces.MultiDiscrete, ("nvec", "start", "dtype")),
    "MultiBinary": (spaces.MultiBinary, ("n",)),
    "Tuple": (spaces.Tuple, ("spaces",)),
    "Dict": (spaces.Dict, ("spaces",)),
}


def as_plain_data(value: Any, name: str = "", keeps_types: bool = False) -> Any:
    """An argument of that name as numbers, text, lists and dicts with text as keys.

    Our own wrappers take lists for all sequences. Of a user's we don't know that, so with
    `keeps_types` a tuple is `{"tuple": [...]}`, and likewise a set and an array. A dict that could
    be taken for any such form, or has other keys than text, is `{"pairs": [[key, value], ...]}`.
    """
    plain = functools.partial(as_plain_data, keeps_types=keeps_types)
    if name == "dtype" and value is not None:
        with contextlib.suppress(TypeError):
            return np.dtype(value).name
    if _looks_like_number(value):
        return {"text": value}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, spaces.Space):
        return _space_as_plain_data(value)
    if isinstance(value, Mapping):
        if all(type(key) is str for key in value) and _form_of(value) is None:
            return {key: plain(part) for key, part in value.items()}
        return {"pairs": [[as_plain_data(key), plain(part)] for key, part in value.items()]}
    if isinstance(value, (Sequence, Set, ValuesView)) and not isinstance(value, (str, bytes)):
        is_set = isinstance(value, (set, frozenset))
        parts = list(map(plain, sorted(value, key=repr) if is_set else value))
        if keeps_types and (is_set or isinstance(value, tuple)):
            return {"set" if is_set else "tuple": parts}
        return parts
    is_array = hasattr(value, "tolist") and not isinstance(value, type)
    if is_array and np.prod(getattr(value, "shape", ())) <= _MOST_ENTRIES:
        entries = as_plain_data(value.tolist())
        if not keeps_types or isinstance(value, np.generic):
            return entries
        if isinstance(value, np.ndarray):
            shape = {} if value.size else {"shape": list(value.shape)}  # An empty list has none.
            return {"array": entries, "dtype": str(value.dtype), **shape}
    return {OBJECT: object_name(value)}


def object_name(value: Any) -> str:
    """A name for an object, with its settings where those can be seen."""
    kind = type(value).__name__
    if isinstance(value, enum.Enum):
        return f"{kind}.{value.name}"
    if isinstance(value, functools.partial):
        given = [*value.args, *value.keywords.items()]
        return f"partial({object_name(value.func)}, {as_plain_data(given)})"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return f"{kind}({as_plain_data(fields)})"
    if hasattr(value, "tolist") and not isinstance(value, type):
        data = value.tobytes() if isinstance(value, np.ndarray) else repr(value.tolist()).encode()
        return f"{kind} with the checksum {zlib.crc32(data)}"
    return getattr(value, "__name__", kind)


def _looks_like_number(value: object) -> bool:
    return type(value) is str and _EXPONENT.fullmatch(value) is not None


def _form_of(data: Mapping[Any, Any]) -> str | None:
    """What a dict stands for, if not for itself."""
    keys = frozenset(data)
    if keys == {"text"} and _looks_like_number(data["text"]):
        return "text"
    if isinstance(data.get("space"), str) and data["space"] in _SPACES:
        return "space"
    return _FORMS.get(keys)


def comparable(data: Any) -> Any:
    """Plain data without what only serves to give the same types back."""
    if isinstance(data, list):
        return list(map(comparable, data))
    if not isinstance(data, Mapping):
        return data
    form = _form_of(data)
    if form in ("tuple", "set", "array", "text"):
        return comparable(data[form])
    with contextlib.suppress(TypeError, ValueError):
        if form == "pairs" and all(type(key) is str for key, _ in comparable(data[form])):
            return comparable(dict(comparable(data[form])))
    return {key: comparable(part) for key, part in data.items()}


def _space_as_plain_data(space: Any) -> dict[str, Any]:
    kind = type(space).__name__
    if kind not in _SPACES or type(space) is not _SPACES[kind][0]:
        return {OBJECT: kind}
    arguments = {name: getattr(space, name) for name in _SPACES[kind][1]}
    for name in ("low", "high") if kind == "Box" else ():
        if arguments[name].size and arguments[name].min() == arguments[name].max():
            arguments[name] = arguments[name].flat[0]
    return {"space": kind} | {name: as_plain_data(own, name) for name, own in arguments.items()}


def objects_in(data: object) -> list[str]:
    """The names of all in `data` that was no plain data."""
    if isinstance(data, Mapping):
        return [data[OBJECT]] if _form_of(data) == OBJECT else objects_in(list(data.values()))
    return [name for part in data for name in objects_in(part)] if isinstance(data, list) else []


class Unfolder:
    """Turns any mappings and sequences, OmegaConf's too, into dicts and lists, within limits.

    YAML's aliases let a few lines stand for more values than any memory holds.
    """

    def __init__(self) -> None:
        self._count = 0

    def __call__(self, data: Any, depth: int = 0) -> Any:
        self._count += 1
        if depth > _MOST_DEPTH:
            raise ValueError(f"a config may be nested at most {_MOST_DEPTH} levels deep")
        if self._count > _MOST_VALUES:
            raise ValueError(f"a config may hold at most {_MOST_VALUES:,} values")
        if isinstance(data, (spaces.Space, str, bytes)):
            return data
        if isinstance(data, Mapping):
            return {key: self(part, depth + 1) for key, part in data.items()}
        if isinstance(data, Iterable) and not hasattr(type(data), "__array__"):
            return [self(part, depth + 1) for part in data]
        return data


def as_argument(data: Any, name: str = "", object_named: Callable[[str], Any] = str) -> Any:
    """What `as_plain_data` stood for. The `name` is for arguments of ours that hold agents' ids."""
    if name in _IDS and isinstance(data, list):
        return [_as_id(part if isinstance(part, str) else as_argument(part)) for part in data]
    if isinstance(data, list):
        return [as_argument(part, "", object_named) for part in data]
    if not isinstance(data, dict):
        return float(data) if _looks_like_number(data) and name not in _IDS else data
    form = _form_of(data)
    if form == "text":
        return data[form]
    if form == OBJECT:
        return object_named(data[form])
    parts = {key: as_argument(part, "", object_named) for key, part in data.items()}
    if form == "array":
        array = np.array(parts[form], np.dtype(parts["dtype"]))
        return array.reshape(parts.get("shape", array.shape))
    if form in ("tuple", "set"):
        return tuple(parts[form]) if form == "tuple" else set(parts[form])
    if form == "space":
        return _as_space(parts.pop(form), parts)
    if form == "pairs":
        parts = {_as_id(key): part for key, part in parts[form]}
    return {key: _as_ids(part) for key, part in parts.items()} if name == "groups" else parts


def _as_id(data: object) -> Any:
    """An agent's id may be a tuple, which plain data has as a list."""
    return tuple(map(_as_id, data)) if isinstance(data, list) else data


def _as_ids(data: object) -> Any:
    return list(map(_as_id, data)) if isinstance(data, list) else data


def _as_space(kind: str, arguments: dict[str, Any]) -> spaces.Space:
    if kind == "Dict":
        if not isinstance(arguments["spaces"], dict):
            raise ValueError("the spaces of a Dict must be a mapping, with a space for each key")
        return spaces.Dict(list(arguments["spaces"].items()))
    if kind == "Box":
        for end in ("low", "high"):
            if isinstance(arguments[end], list):
                arguments[end] = np.array(arguments[end], arguments.get("dtype", np.float32))
    return _SPACES[kind][0](**arguments)

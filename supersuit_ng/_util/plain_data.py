"""Arguments as numbers, text, lists and dicts, and back."""

import dataclasses
import enum
import functools
import zlib
from collections.abc import Mapping, Sequence, Set, ValuesView
from typing import Any

import numpy as np
from gymnasium import spaces

OBJECT = "object"
"""`{OBJECT: name}` stands for what is no plain data, such as a function."""

_MOST_ENTRIES = 100_000
_MOST_DEPTH = 100
_KEPT_TYPES = {"tuple": {"tuple"}, "set": {"set"}, "array": {"array", "dtype"}}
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
    `keeps_types` a tuple is `{"tuple": [...]}`, and likewise a set and an array.
    """
    plain = functools.partial(as_plain_data, keeps_types=keeps_types)
    if name == "dtype" and value is not None:
        return np.dtype(value).name
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, spaces.Space):
        return _space_as_plain_data(value)
    if isinstance(value, Mapping):
        if all(type(key) is str for key in value):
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
            return {"array": entries, "dtype": value.dtype.name}
    return {OBJECT: _object_name(value)}


def _object_name(value: Any) -> str:
    """A name for an object, with its settings where those can be seen."""
    kind = type(value).__name__
    if isinstance(value, enum.Enum):
        return f"{kind}.{value.name}"
    if isinstance(value, functools.partial):
        given = [*value.args, *value.keywords.items()]
        return f"partial({_object_name(value.func)}, {as_plain_data(given)})"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return f"{kind}({as_plain_data(fields)})"
    if hasattr(value, "tolist") and not isinstance(value, type):
        data = value.tobytes() if isinstance(value, np.ndarray) else repr(value.tolist()).encode()
        return f"{kind} with the checksum {zlib.crc32(data)}"
    return getattr(value, "__name__", kind)


def without_types(data: Any) -> Any:
    """Plain data as it would be without `keeps_types`."""
    if isinstance(data, Mapping):
        if (kind := _kept_type(data)) is not None:
            return without_types(data[kind])
        return {key: without_types(part) for key, part in data.items()}
    return list(map(without_types, data)) if isinstance(data, list) else data


def _kept_type(data: Mapping[str, Any]) -> str | None:
    keys = set(data)
    return next((kind for kind, own in _KEPT_TYPES.items() if own == keys), None)


def _space_as_plain_data(space: Any) -> dict[str, Any]:
    kind = type(space).__name__
    if kind not in _SPACES:
        return {OBJECT: kind}
    arguments = {name: getattr(space, name) for name in _SPACES[kind][1]}
    for name in ("low", "high") if kind == "Box" else ():
        if arguments[name].size and arguments[name].min() == arguments[name].max():
            arguments[name] = arguments[name].flat[0]
    return {"space": kind} | {name: as_plain_data(own, name) for name, own in arguments.items()}


def objects_in(data: object) -> list[str]:
    """The names of all in `data` that was no plain data."""
    if isinstance(data, Mapping):
        is_object = set(data) == {OBJECT}
        return [data[OBJECT]] if is_object else objects_in(list(data.values()))
    return [name for part in data for name in objects_in(part)] if isinstance(data, list) else []


def as_argument(data: object, name: str = "", depth: int = 0) -> Any:
    """What `as_plain_data` stood for. It takes any mappings and sequences, OmegaConf's too."""
    if depth > _MOST_DEPTH:
        raise ValueError(f"an argument may be nested at most {_MOST_DEPTH} levels deep")
    if isinstance(data, spaces.Space) or hasattr(data, "dtype"):
        return data
    if isinstance(data, Mapping):
        parts = {key: as_argument(part, "", depth + 1) for key, part in data.items()}
        if (kind := _kept_type(parts)) == "array":
            return np.array(parts["array"], np.dtype(parts["dtype"]))
        if kind is not None:
            return tuple(parts[kind]) if kind == "tuple" else set(parts[kind])
        if set(parts) == {"pairs"}:
            parts = {_as_id(key): part for key, part in parts["pairs"]}
        elif isinstance(parts.get("space"), str) and parts["space"] in _SPACES:
            return _as_space(parts.pop("space"), parts)
        return {key: _as_ids(part) for key, part in parts.items()} if name == "groups" else parts
    if isinstance(data, (str, bytes)) or not np.iterable(data):
        return data
    items = [as_argument(part, "", depth + 1) for part in data]
    return _as_ids(items) if name in ("agents", "agent", "names") else items


def _as_id(data: object) -> Any:
    """An agent's id may be a tuple, which plain data has as a list."""
    return tuple(map(_as_id, data)) if isinstance(data, list) else data


def _as_ids(data: object) -> Any:
    return list(map(_as_id, data)) if isinstance(data, list) else data


def _as_space(kind: str, arguments: dict[str, Any]) -> spaces.Space:
    if kind == "Dict":
        return spaces.Dict(list(arguments["spaces"].items()))
    if kind == "Box":
        for end in ("low", "high"):
            if isinstance(arguments[end], list):
                arguments[end] = np.array(arguments[end], arguments.get("dtype", np.float32))
    return _SPACES[kind][0](**arguments)

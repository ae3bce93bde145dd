"""Pickling that keeps a script's own classes the same classes, wherever that is possible.

cloudpickle sends such a class by value. In a forked worker it would arrive as a second class,
which `isinstance` and enums' `==` tell apart from the inherited one. Loaded in the process that
defined it, it would have its methods cut off from the script's globals.
"""

import io
import pickle
import weakref
from typing import Any

import cloudpickle
import numpy as np

from ..._util.classes import cannot_be_imported

Classes = dict[int, tuple[type, int]]
"""Classes that both sides have: by their `id` here, each with its `id` in the parent."""

_by_id: "weakref.WeakValueDictionary[int, type]" = weakref.WeakValueDictionary()


def classes_to_inherit() -> Classes:
    """The classes that can't be imported, and that a fork from now on has at the same address."""
    seen: dict[int, type] = {}
    unvisited = [object]
    while unvisited:
        for kind in type.__subclasses__(unvisited.pop()):
            if id(kind) not in seen:
                seen[id(kind)] = kind
                unvisited.append(kind)
    found = {key: kind for key, kind in seen.items() if cannot_be_imported(kind)}
    _by_id.update(found)
    return {key: (kind, key) for key, kind in found.items()}


def _shared_class(key: int) -> type:
    return _by_id[key]


class _AnyPickler(cloudpickle.Pickler):
    shared: Classes
    by_value: dict[int, type]

    def reducer_override(self, value: object) -> Any:
        if id(value) in self.shared:
            return _shared_class, (self.shared[id(value)][1],)
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented and isinstance(value, type):
            self.by_value[id(value)] = value
        return reduced


class _DataPickler(pickle.Pickler):
    shared: Classes
    by_value: dict[int, type]

    def reducer_override(self, value: object) -> Any:
        if type(value) is np.ndarray and value.dtype.kind in "biuf":
            # Half the time of NumPy's own way, which pickles the dtype as an object.
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))
        if id(value) in self.shared:
            return _shared_class, (self.shared[id(value)][1],)
        if isinstance(value, type) and cannot_be_imported(value):
            return pickle.loads, (dumps(value, self.shared),)
        return NotImplemented


def dumps(
    message: object,
    shared: Classes,
    only_data: bool = False,
    by_value: dict[int, type] | None = None,
) -> bytes:
    """Bytes for `pickle.loads`. With `only_data` it is faster, and takes no lambdas."""
    buffer = io.BytesIO()
    pickler = (_DataPickler if only_data else _AnyPickler)(buffer, pickle.HIGHEST_PROTOCOL)
    pickler.shared = shared
    pickler.by_value = {} if by_value is None else by_value
    pickler.dump(message)
    return buffer.getvalue()


def dumps_for_worker(
    message: object, inherited: Classes, sent: set[type], only_data: bool = False
) -> bytes:
    """For `loads_from_parent`. Keep `sent`, as the worker may refer back to those classes."""
    by_value: dict[int, type] = {}  # It is filled by the time that its turn comes.
    payload = dumps((message, by_value), inherited, only_data, by_value)
    if by_value:
        _by_id.update(by_value)
        sent.update(by_value.values())
    return payload


def loads_from_parent(payload: bytes | memoryview, shared: Classes) -> Any:
    """The message. Classes that came by value join `shared`, and go back by reference."""
    message, by_value = pickle.loads(payload)
    for key, kind in by_value.items():
        shared[id(kind)] = kind, key
    return message

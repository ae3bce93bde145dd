"""Pickling that keeps a script's own classes the same classes, wherever that is possible.

cloudpickle sends such a class by value. In a forked worker it would arrive as a twin that
`isinstance` and enums' `==` tell apart from the inherited one. Loaded in the process that
defined it, it would have its methods cut off from the script's globals.
"""

import io
import pickle
import weakref
from collections.abc import Mapping
from typing import Any

import cloudpickle
import numpy as np

Classes = Mapping[int, type]

_by_id: "weakref.WeakValueDictionary[int, type]" = weakref.WeakValueDictionary()


def _cannot_be_imported(kind: type) -> bool:
    return kind.__dict__.get("__module__") == "__main__" or "<locals>" in kind.__qualname__


def classes_to_inherit() -> Classes:
    """The classes that can't be imported, and that a fork from now on has at the same address."""
    seen: dict[int, type] = {}
    unvisited = [object]
    while unvisited:
        for kind in type.__subclasses__(unvisited.pop()):
            if id(kind) not in seen:
                seen[id(kind)] = kind
                unvisited.append(kind)
    found = {key: kind for key, kind in seen.items() if _cannot_be_imported(kind)}
    _by_id.update(found)
    return found


def _inherited_class(key: int) -> type:
    return _by_id[key]


class _AnyPickler(cloudpickle.Pickler):
    inherited: Classes

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self.inherited:
            return _inherited_class, (id(value),)
        return super().reducer_override(value)


class _DataPickler(pickle.Pickler):
    inherited: Classes

    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and value.dtype.kind in "biuf":
            # Half the time of NumPy's own way, which pickles the dtype as an object.
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))
        if id(value) in self.inherited:
            return _inherited_class, (id(value),)
        if isinstance(value, type) and _cannot_be_imported(value):
            return pickle.loads, (cloudpickle.dumps(value),)
        return NotImplemented


def dumps(message: Any, inherited: Classes, only_data: bool = False) -> bytes:
    """For `pickle.loads`. With `only_data` it is faster, and takes no lambdas."""
    buffer = io.BytesIO()
    pickler = (_DataPickler if only_data else _AnyPickler)(buffer, pickle.HIGHEST_PROTOCOL)
    pickler.inherited = inherited
    pickler.dump(message)
    return buffer.getvalue()


class Snapshot:
    """A value as it is now, from which copies can be made. They share its classes."""

    def __init__(self, value: Any) -> None:
        classes: list[type] = []

        class Pickler(cloudpickle.Pickler):
            def persistent_id(self, part: Any) -> int | None:
                if not isinstance(part, type) or not _cannot_be_imported(part):
                    return None
                classes.append(part)
                return len(classes) - 1

        buffer = io.BytesIO()
        Pickler(buffer).dump(value)
        self._pickled, self._classes = buffer.getvalue(), classes

    def copy(self) -> Any:
        """A new copy."""
        classes = self._classes

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, index: int) -> type:
                return classes[index]

        return Unpickler(io.BytesIO(self._pickled)).load()

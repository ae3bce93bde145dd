"""Pickles that are the same env: in the same episode, with the same edits.

Most of PettingZoo's envs are `EzPickle` envs, whose own pickles only run the constructor again.
"""

import io
import pickle
import sys
from collections.abc import Collection
from typing import Any, Self

import cloudpickle

from .classes import cannot_be_imported, class_for, describe_class
from .deep_copies import DeepCopied
from .pygame_objects import pygame_reducers
from .rebuilding import is_ez_pickled, rebuild, recipe_of


def _set_attributes(instance: object, attributes: dict[str, Any]) -> None:
    vars(instance).update(attributes)


class CopiedApart:
    """What leads from one env to another, which must still be one object in a copy of both."""


class _Pickler(cloudpickle.Pickler):
    """Classes that can't be imported, and whatever `is_shared`, go into `shared` instead."""

    def __init__(self, file: Any, outside: Collection[int], rebuilt: set[int]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.shared: list[Any] = []
        self.envs: list[Any] = []
        """The `EzPickle` envs whose attributes it has begun to pickle."""
        self._outside = outside
        self._rebuilt = rebuilt
        self._pygame_reducers = pygame_reducers()

    def persistent_id(self, value: object) -> int | None:
        is_shared = (
            id(value) in self._outside
            or isinstance(value, CopiedApart)
            or (isinstance(value, type) and cannot_be_imported(value))
        )
        if not is_shared:
            return None
        self.shared.append(value)
        return len(self.shared) - 1

    def reducer_override(self, value: object) -> Any:
        kind = type(value)
        if is_ez_pickled(kind):
            if id(value) in self._rebuilt:
                return object.__new__, (kind,), recipe_of(value), None, None, rebuild
            self.envs.append(value)
            return object.__new__, (kind,), vars(value), None, None, _set_attributes
        if issubclass(kind, CopiedWhole):
            return object.__reduce_ex__(value, pickle.HIGHEST_PROTOCOL)
        if kind in self._pygame_reducers:
            return self._pygame_reducers[kind](value)
        return super().reducer_override(value)


class Snapshot:
    """A value as it is now, from which copies can be made.

    They share its classes and the objects in `outside`. An `EzPickle` env that holds what can't be
    pickled is rebuilt.
    """

    def __init__(self, value: object, outside: Collection[object] = ()) -> None:
        rebuilt: set[int] = set()
        while True:
            buffer = io.BytesIO()
            pickler = _Pickler(buffer, set(map(id, outside)), rebuilt)
            try:
                pickler.dump(value)
                break
            except Exception:
                culprit = _first_that_fails(pickler.envs, rebuilt)
                if culprit is None:
                    raise
                rebuilt.add(id(culprit))
        self.pickled = buffer.getvalue()
        self.shared = pickler.shared

    def copy(self) -> Any:
        """A new copy."""
        return _Unpickler(self.pickled, self.shared).load()

    def reduce_to_copy(self) -> tuple[Any, ...]:
        """What a `__reduce__` returns, so that loading the pickle gives a copy."""
        shared = [describe_class(part) if isinstance(part, type) else part for part in self.shared]
        return unpickle, (_release(), self.pickled, shared)


def _first_that_fails(envs: list[Any], rebuilt: set[int]) -> Any:
    """The innermost of these envs that can't be pickled by itself."""
    for env in reversed(envs):
        try:
            _Pickler(io.BytesIO(), (), rebuilt).dump(env)
        except Exception:
            return env
    return None


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, shared: list[Any]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._shared = shared

    def persistent_load(self, index: int) -> Any:
        return self._shared[index]


class CopiedWhole(DeepCopied):
    """Has `pickle` take a `Snapshot` of it, lambdas and envs included."""

    def _parts_pickled_apart(self) -> Collection["CopiedWhole"]:
        """Those that others may hold too, and that must then still be one object in a copy."""
        return ()

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return Snapshot(self, self._parts_pickled_apart()).reduce_to_copy()

    def __copy__(self) -> Self:
        shallow = object.__new__(type(self))
        vars(shallow).update(vars(self))
        return shallow


def _release() -> str:
    return sys.modules["supersuit_ng"].__version__


def unpickle(release: str, pickled: bytes, shared: list[Any]) -> Any:
    """Load what `CopiedWhole` has pickled. Every release must keep its name and first argument."""
    if release != _release():
        raise pickle.UnpicklingError(
            f"this pickle is from supersuit_ng {release}, and this is {_release()}. Load it with "
            "that release. What lasts is a checkpoint, from save_state"
        )
    shared = [class_for(*part) if type(part) is tuple else part for part in shared]
    return _Unpickler(pickled, shared).load()


unpickle.__module__ = "supersuit_ng"
unpickle.__qualname__ = "_unpickle"

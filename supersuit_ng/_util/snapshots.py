"""Copies and pickles that are the same env: in the same episode, with the same edits.

Most of PettingZoo's envs are `EzPickle` envs, whose own pickles only run the constructor again.
"""

import contextlib
import copy
import copyreg
import inspect
import io
import pickle
import sys
import uuid
import weakref
from collections.abc import Collection
from typing import Any, Self

import cloudpickle
from gymnasium.utils import EzPickle

from .pygame_objects import reduce_pygame_object
from .rebuilding import reduce_by_rebuilding

_ALWAYS_THERE = {"builtins", "numpy", "supersuit_ng.vector.shard.commands"}
_tokens: "weakref.WeakKeyDictionary[type, str]" = weakref.WeakKeyDictionary()


def _found_by_name(module: str, qualified_name: str) -> object:
    found: object = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found


def cannot_be_imported(kind: type) -> bool:
    """Whether a class is a script's own, or was defined in a function."""
    module = kind.__dict__.get("__module__")
    if not isinstance(module, str) or module in _ALWAYS_THERE:
        return False
    return module == "__main__" or _found_by_name(module, kind.__qualname__) is not kind


def _set_attributes(instance: object, attributes: dict[str, Any]) -> None:
    vars(instance).update(attributes)


class CopiedApart:
    """What leads from one env to another, which must still be one object in a copy of both."""


class _Pickler(cloudpickle.Pickler):
    """Classes that can't be imported, and whatever `is_shared`, go into `shared` instead."""

    def __init__(
        self, file: Any, outside: Collection[int], rebuilt: set[int], functions: bool
    ) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.shared: list[Any] = []
        self.envs: list[Any] = []
        """The `EzPickle` envs whose attributes it has begun to pickle."""
        self._outside = outside
        self._rebuilt = rebuilt
        self._shares_functions = functions

    def persistent_id(self, value: object) -> int | None:
        is_shared = (
            id(value) in self._outside
            or isinstance(value, CopiedApart)
            or (isinstance(value, type) and cannot_be_imported(value))
            or (self._shares_functions and inspect.isfunction(value) and not value.__closure__)
        )
        if not is_shared:
            return None
        self.shared.append(value)
        return len(self.shared) - 1

    def reducer_override(self, value: object) -> Any:
        kind = type(value)
        if kind.__getstate__ is EzPickle.__getstate__:
            if id(value) in self._rebuilt:
                return reduce_by_rebuilding(value)
            self.envs.append(value)
            return copyreg.__newobj__, (kind,), vars(value), None, None, _set_attributes  # type: ignore[attr-defined]
        if issubclass(kind, CopiedWhole):
            return object.__reduce_ex__(value, pickle.HIGHEST_PROTOCOL)
        if str(kind.__module__).startswith("pygame"):
            return reduce_pygame_object(value)
        return super().reducer_override(value)


class Snapshot:
    """A value as it is now, from which copies can be made.

    They share its classes, the objects in `outside`, and with `shares_functions` those functions
    that have no closure. An `EzPickle` env that holds what can't be pickled is rebuilt.
    """

    def __init__(
        self, value: object, outside: Collection[object] = (), shares_functions: bool = False
    ) -> None:
        rebuilt: set[int] = set()
        while True:
            buffer = io.BytesIO()
            pickler = _Pickler(buffer, set(map(id, outside)), rebuilt, shares_functions)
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
        return _loads(self.pickled, self.shared)


def _first_that_fails(envs: list[Any], rebuilt: set[int]) -> Any:
    """The innermost of these envs that can't be pickled by itself."""
    for env in reversed(envs):
        try:
            _Pickler(io.BytesIO(), (), rebuilt, False).dump(env)
        except Exception:
            return env
    return None


def _loads(pickled: bytes, shared: list[Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            return shared[index]

    return Unpickler(io.BytesIO(pickled)).load()


class CopiedWhole:
    """Has `pickle` and `copy.deepcopy` take a `Snapshot` of it, lambdas and envs included."""

    def _parts_copied_apart(self) -> Collection["CopiedWhole"]:
        """Those that others may hold too, and that must then still be one object in a copy."""
        return ()

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        snapshot = Snapshot(self, self._parts_copied_apart())
        shared = [_describe_class(p) if isinstance(p, type) else p for p in snapshot.shared]
        return unpickle, (_release(), snapshot.pickled, shared)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        apart = self._parts_copied_apart()
        snapshot = Snapshot(self, apart, shares_functions=True)
        links = [part for part in snapshot.shared if isinstance(part, CopiedApart)]
        copies = {id(part): copy.deepcopy(part, memo) for part in (*apart, *links)}
        if id(self) in memo:  # One of those has led back here.
            return memo[id(self)]
        return _loads(snapshot.pickled, [copies.get(id(part), part) for part in snapshot.shared])

    def __copy__(self) -> Self:
        shallow = object.__new__(type(self))
        vars(shallow).update(vars(self))
        return shallow


def _release() -> str:
    return sys.modules["supersuit_ng"].__version__


def _describe_class(kind: type) -> tuple[str, str, bytes]:
    """Its token in this process, its name if it is a script's, and the class itself."""
    by_value = b""
    with contextlib.suppress(Exception):  # The script that loads it may well define it.
        by_value = cloudpickle.dumps(kind)
    name = kind.__qualname__ if kind.__module__ == "__main__" else ""
    return _tokens.setdefault(kind, uuid.uuid4().hex), name, by_value


def _class_for(token: str, name: str, by_value: bytes) -> type:
    # Loading a class that this process has would cut its methods off from their globals.
    known = next((kind for kind, own in _tokens.items() if own == token), None)
    found = known or (_found_by_name("__main__", name) if name else None)
    if not isinstance(found, type) and not by_value:
        raise pickle.UnpicklingError(f"define the class {name} before you load this pickle")
    return found if isinstance(found, type) else pickle.loads(by_value)


def unpickle(release: str, pickled: bytes, shared: list[Any]) -> Any:
    """Load what `CopiedWhole` has pickled. Every release must keep its name and first argument."""
    if release != _release():
        raise pickle.UnpicklingError(
            f"this pickle is from supersuit_ng {release}, and this is {_release()}. Load it with "
            "that release. What lasts is a checkpoint, from save_state"
        )
    return _loads(pickled, [_class_for(*part) if type(part) is tuple else part for part in shared])


unpickle.__module__ = "supersuit_ng"
unpickle.__qualname__ = "_unpickle"

"""Python's own deep copy, helped where it would not give the same env in the same episode.

`copy.deepcopy` builds an `EzPickle` env anew, fails on pygame's objects, and shares what a lambda
has closed over. Their copies are put into its memo beforehand.
"""

import contextlib
import copy
import gc
from collections.abc import Iterator
from types import BuiltinMethodType, CellType, FunctionType, ModuleType
from typing import Any

from .classes import cannot_be_imported
from .pygame_objects import copied_pygame_object, pygame_reducers
from .rebuilding import is_ez_pickled, rebuild, recipe_of

Memo = dict[int, Any]

_ATOMS = {str, int, float, bool, type(None), type}
_VISITED = object()
"""Its id is the memo's key for the ids of all that has been looked at."""


class DeepCopied:
    """Has `copy.deepcopy` take all that it holds as it is now."""

    def __deepcopy__(self, memo: Memo) -> Any:
        twin = memo[id(self)] = object.__new__(type(self))
        if is_ez_pickled(type(self)):
            twin.__dict__ = _deep_copy(vars(self), memo)
        else:
            twin.__setstate__(_deep_copy(self.__getstate__(), memo))
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def _deep_copy(state: Any, memo: Memo) -> Any:
    special = list(_special_parts(state, memo.setdefault(id(_VISITED), set())))
    for part in special:  # First empty, since they may hold each other.
        if id(part) not in memo and not isinstance(part, BuiltinMethodType):
            memo[id(part)] = _start_of_copy(part, memo)
    for part in special:
        if isinstance(part, BuiltinMethodType):
            with contextlib.suppress(TypeError):  # That of a lock or a file stays shared.
                memo[id(part)] = getattr(copy.deepcopy(part.__self__, memo), part.__name__)
    for part in reversed(special):
        if isinstance(part, FunctionType):
            _fill_function(part, memo)
        elif is_ez_pickled(type(part)):
            _fill_env(part, memo)
    return copy.deepcopy(state, memo)


def _special_parts(state: object, visited: set[int]) -> Iterator[Any]:
    """Outermost first. What says how it is to be copied is left to that."""
    pygame_kinds = pygame_reducers()
    level: list[Any] = [state]
    while level:
        parts = {id(part): part for part in level if type(part) not in _ATOMS}
        new = [part for key, part in parts.items() if key not in visited]
        visited.update(parts)
        holders = []
        for part in new:
            kind = type(part)
            if kind is FunctionType:
                if any(own := _own_values(part)) and cannot_be_imported(part):
                    yield part
                    holders += own
            elif kind is BuiltinMethodType:
                if not isinstance(part.__self__, ModuleType | type | None):
                    yield part
                    holders.append(part)
            elif kind in pygame_kinds:
                yield part
            elif is_ez_pickled(kind) and not hasattr(kind, "__deepcopy__"):
                yield part
                holders.append(part)
            elif kind.__getstate__ is object.__getstate__ and _is_plain(kind):
                holders.append(part)
        level = gc.get_referents(*holders)


def _is_plain(kind: type) -> bool:
    return not hasattr(kind, "__deepcopy__") and not issubclass(kind, (type, ModuleType))


def _own_values(function: Any) -> list[Any]:
    return [function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function)]


def _start_of_copy(part: Any, memo: Memo) -> Any:
    if isinstance(part, FunctionType):
        cells = tuple(memo.setdefault(id(cell), CellType()) for cell in part.__closure__ or ())
        return FunctionType(part.__code__, part.__globals__, part.__name__, None, cells)
    return object.__new__(type(part)) if is_ez_pickled(type(part)) else copied_pygame_object(part)


def _fill_function(function: Any, memo: Memo) -> None:
    twin = memo[id(function)]
    for name in ("__defaults__", "__kwdefaults__", "__dict__", "__qualname__", "__module__"):
        setattr(twin, name, copy.deepcopy(getattr(function, name), memo))
    for cell in function.__closure__ or ():
        for value in gc.get_referents(cell):  # An empty cell has none.
            is_module = isinstance(value, ModuleType)
            memo[id(cell)].cell_contents = value if is_module else copy.deepcopy(value, memo)


def _fill_env(env: Any, memo: Memo) -> None:
    known = len(memo)
    try:
        memo[id(env)].__dict__ = copy.deepcopy(vars(env), memo)
    except Exception:  # It holds what can't be copied, such as a Box2D world.
        for half_copied in list(memo)[known:]:
            del memo[half_copied]
        rebuild(memo[id(env)], copy.deepcopy(recipe_of(env), memo))

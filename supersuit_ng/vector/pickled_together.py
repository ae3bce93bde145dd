"""A pool and its layers go into one pickle, so that what they share stays one object."""

import operator
import weakref
from collections.abc import Iterable
from typing import Any

from .._util.snapshots import CopiedWhole, Snapshot


class _Parts:
    """A pool and some layers on it. A pickle gives a dict of their copies, by their ids."""

    def __init__(self, pool: object) -> None:
        self._pool = weakref.ref(pool)
        self.wanted = weakref.WeakSet[object]()
        """The layers of the vector env that is being pickled."""
        self.included: set[int] = set()
        """The ids of those that went into the latest pickle."""

    def __reduce__(self) -> tuple[Any, ...]:
        parts = {id(part): part for part in (self._pool(), *self.wanted)}
        self.included = set(parts)
        self.wanted.clear()
        return Snapshot(parts).reduce_to_copy()


_parts_by_pool = weakref.WeakKeyDictionary[object, _Parts]()


def _parts_of(pool: object) -> _Parts:
    return _parts_by_pool.setdefault(pool, _Parts(pool))


def pickle_together(pool: object, layers: Iterable[object]) -> None:
    """Have the pool take these layers with it, if it is pickled next."""
    _parts_of(pool).wanted = weakref.WeakSet(layers)


class PickledTogether(CopiedWhole):
    """A pool or a layer. A layer that its pool has not taken along is pickled after it."""

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        pool, *_ = self._parts_pickled_apart() or [self]
        parts = _parts_of(pool)
        if self is pool or id(self) in parts.included:
            return operator.getitem, (parts, id(self))
        return super().__reduce_ex__(protocol)

"""A pool and its layers go into one pickle, so that what they share stays one object."""

import operator
import weakref
from typing import Any

from .._util.snapshots import CopiedWhole, Snapshot


class _Parts:
    """A pool and the layers on it. A pickle gives a dict of their copies, by their ids."""

    def __init__(self) -> None:
        self.living = weakref.WeakValueDictionary[int, object]()

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot(dict(self.living)).reduce_to_copy()


_parts_by_pool = weakref.WeakKeyDictionary[object, _Parts]()


class PickledTogether(CopiedWhole):
    """Vector envs that stand on the same pool, and are pickled together, go on doing so."""

    @property
    def _foundation(self) -> object:
        """The pool."""
        return self

    def _join(self) -> None:
        """It is due when this is built."""
        _parts_by_pool.setdefault(self._foundation, _Parts()).living[id(self)] = self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._join()

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return operator.getitem, (_parts_by_pool[self._foundation], id(self))

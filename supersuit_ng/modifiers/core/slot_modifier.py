"""`SlotModifier`: the base of built-in modifiers that work on many slots at once."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ...spaces.fitting import as_number
from .context import AgentContext, EnvContext
from .modifier import HOOKS, Modifier, is_built_in

At = int | slice | np.ndarray
"""Which slots a hook works on. Unless it is an int, values have a leading axis of slots."""


class SlotModifier(Modifier):
    """One copy serves all slots with equal spaces. A slot is one agent in one env.

    The space hooks allocate any state as `[slots, ...]`, and the other hooks take `at`. They never
    write into a value, and an array that `observation` makes of another is a new one. A user's
    subclass has a copy for each slot, like any `Modifier`, and leaves `at` at 0.
    """

    _hooks_without_values: Collection[str] = ()
    """Those that only keep count, for which nothing has to be stacked."""

    def _batch_shape(self, at: At) -> tuple[int, ...]:
        return () if type(at) is int else self._slots[at].shape

    def _only_where(self, at: At, chosen: Any) -> At | None:
        """The slots of `at` for which `chosen` is true; None if there are none."""
        count = np.count_nonzero(chosen)
        if count == chosen.size:
            return at
        return self._slots[at][chosen] if count else None

    def _culprit(self, at: At, is_bad: Any) -> AgentContext:
        """The first slot whose value has a bad entry, for an error message."""
        slots = np.ravel(self._slots[at])
        return self._contexts[slots[np.reshape(is_bad, (len(slots), -1)).any(axis=1).argmax()]]

    def _as_numbers(self, reward: Any, at: At) -> Any:
        """One slot's reward as a float. A batch of them is a float64 array already."""
        if type(at) is not int:
            return reward
        return as_number(reward, type(self).__name__, self._contexts[at].agent)

    @property
    def _shares_statistics(self) -> bool:
        """Whether one agent's values change another's results."""
        return False

    def _can_count_first(self, hook: str, env: EnvContext) -> bool:
        """Whether `_count` may be given all of a step's values before `hook` gets any."""
        return False

    def _count(self, value: Any, at: At = 0) -> None:
        """Add values to the running statistics."""


def runs_on_slots(modifier: Modifier) -> bool:
    """False for one that needs a copy for each slot, as nothing is known of what users change."""
    is_unchanged = is_built_in(modifier) and vars(modifier).keys().isdisjoint(HOOKS)
    return isinstance(modifier, SlotModifier) and is_unchanged


def where(condition: Any, if_true: Any, if_false: Any) -> Any:
    """`np.where`, but a single number keeps its type."""
    if isinstance(condition, np.ndarray):
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false

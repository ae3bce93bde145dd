"""`SlotBatch`: the values of several slots of one group."""

import itertools
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...spaces.tree import take
from ...spaces.values import copy_value
from .slot import Slot
from .stacking import Stacker


class SlotBatch:
    """`values` is a list with one for each slot, or else stacked: arrays with a leading axis.

    `at` picks the slots from `group`. `order` has a rising number for each: where the slots of
    several batches go one by one, they go in that order.
    """

    def __init__(
        self, group: list[Slot], at: slice | np.ndarray, order: Sequence[int] | np.ndarray
    ) -> None:
        self.group = group
        self.at = at
        self.order = order
        self.stages = group[0].stages
        """Those that are `on_slots` serve the whole batch."""
        self.values: Any = None

    @cached_property
    def slots(self) -> list[Slot]:
        """The slots that `at` picks."""
        if isinstance(self.at, slice):
            return self.group[self.at]
        return [self.group[index] for index in self.at.tolist()]

    @cached_property
    def agents(self) -> list[Hashable]:
        """The agent of each slot."""
        return [slot.context.agent for slot in self.slots]

    def stack(self, stacker: Stacker | None) -> bool:
        """Stack the values if `stacker` can. Tells whether they now are stacked."""
        if type(self.values) is not list:
            return True
        stacked = stacker(self.values) if stacker and len(self.values) > 1 else None
        if stacked is not None:
            self.values = stacked
        return stacked is not None

    def unstack(self, hook: str) -> list[Any]:
        """Make the values for a hook of that name a list, and give it."""
        if type(self.values) is not list:
            self.values = [*self._rows(hook)]
        return self.values

    def _rows(self, hook: str) -> Iterable[Any]:
        if type(self.values) is np.ndarray:
            return self.values.tolist() if hook == "reward" else self.values
        return [take(self.values, row) for row in range(len(self.order))]

    def results(self, hook: str) -> Iterable[Any]:
        """One value for each slot, for the caller to keep."""
        if type(self.values) is not list:
            return self._rows(hook)
        if hook != "turn":
            return self.values
        pairs = zip(self.slots, self.values, strict=True)
        return [copy_value(obs) if slot.must_copy_observations else obs for slot, obs in pairs]

    def check_observations(self) -> None:
        """Refuse one that the first modifier can't take, before any hook has changed a state."""
        first = self.group[0].first_check
        if first and not (first.on_slots and self.stack(first.stackers["turn"])):
            for slot, obs in zip(self.slots, self.values, strict=True):
                slot.checked(obs)


def in_order(batches: list[SlotBatch], hook: str | None) -> list[tuple[Slot, list[Any], int]]:
    """Each slot, with the list that holds its value for that hook, if any, and its place there."""
    entries: list[tuple[Slot, list[Any], int]] = []
    for batch in batches:
        values = [None] * len(batch.order) if hook is None else batch.unstack(hook)
        entries += zip(batch.slots, itertools.repeat(values), itertools.count())
    if len(batches) < 2:
        return entries
    order = np.concatenate([batch.order for batch in batches])
    return [entries[place] for place in order.argsort().tolist()]


def batches_of(slots: Iterable[Slot | None]) -> list[SlotBatch]:
    """One for each group, with no values yet."""
    members: dict[Slot, dict[int, int]] = {}
    for place, slot in enumerate(slots):
        if slot is not None:
            members.setdefault(slot.group[0], {})[place] = slot.index
    return [
        SlotBatch(first.group, _as_index([*indices.values()]), [*indices])
        for first, indices in members.items()
    ]


def _as_index(numbers: list[int]) -> slice | np.ndarray:
    """A slice where the numbers run on, which indexes faster."""
    run = range(numbers[0], numbers[0] + len(numbers))
    return slice(run.start, run.stop) if numbers == list(run) else np.array(numbers)

"""Taking the values of many slots through the modifiers: as arrays where that is possible."""

import itertools
from collections.abc import Sequence
from typing import Any

from ..statistics import statistics_in
from .context import EnvContext
from .modifier import Modifier
from .slot_batch import SlotBatch, in_order
from .slot_modifier import SlotModifier, runs_on_slots


class Pass:
    """One modifier that takes whole batches, or several through which each slot goes in turn."""

    def __init__(self, hook: str, templates: Sequence[Modifier], env: EnvContext) -> None:
        first: Any = templates[0]
        self._hook = hook
        self._positions = [template._position for template in templates]
        self._on_slots = len(templates) == 1 and runs_on_slots(first)
        without_values = first._hooks_without_values if self._on_slots else ()
        self.needs_values = hook != "reset" and hook not in without_values
        self._statistics = None
        if _must_count_first(first, hook, env) or (
            self._on_slots and first._can_count_first(hook, env)
        ):
            self._statistics = statistics_in(env.shared_states[first._position])
        # In one env, shared statistics take their samples in the env's order of agents.
        self._keeps_order = self._on_slots and first._shares_statistics and env.env_id is None

    def count(self, batches: list[SlotBatch]) -> None:
        """Add all of a step's values to any statistics that count them before they are used."""
        if self._statistics is not None:
            try:
                self._statistics.gather()
                self._call("count", batches)
                self._statistics.add_gathered()
            finally:
                self._statistics.drop_gathered()

    def run(self, batches: list[SlotBatch], is_counted: bool = False) -> None:
        """Replace the batches' values. With `is_counted`, `count` has had them."""
        if self._statistics is None:
            self._call(self._hook, batches)
            return
        if not is_counted:
            self.count(batches)
        try:
            self._statistics.step_is_counted = True
            self._call(self._hook, batches)
        finally:
            self._statistics.step_is_counted = False

    def _call(self, name: str, batches: list[SlotBatch]) -> None:
        if not self._on_slots or (self._keeps_order and len(batches) > 1):
            self._call_one_by_one(name, batches)
            return
        for batch in batches:
            stage = batch.stages.get(self._positions[0])
            if stage is None or (hook := stage.hooks.get(name)) is None:
                continue
            if not self.needs_values:
                hook(None, batch.at)
            elif batch.stack(stage.stackers[self._hook]):
                batch.values = hook(batch.values, batch.at)
            else:
                values = zip(batch.values, batch.slots, strict=True)
                batch.values = [hook(value, slot.index) for value, slot in values]

    def _call_one_by_one(self, name: str, batches: list[SlotBatch]) -> None:
        for slot, values, row in in_order(batches, self._hook if self.needs_values else None):
            hooks = slot.hooks[name]
            for position in self._positions:
                if position in hooks:
                    values[row] = hooks[position](values[row], slot.index)


def _must_count_first(template: Modifier, hook: str, env: EnvContext) -> bool:
    """Whether several slots of a step add to the same statistics."""
    if not isinstance(template, SlotModifier) or not template._can_count_first(hook, env):
        return False
    return template._shares_statistics or env.env_id is not None


def plan_passes(hook: str, templates: Sequence[Modifier], env: EnvContext) -> list[Pass]:
    """The passes through the modifiers that have this hook, given in the order of their calls.

    From the first modifier with a copy for each slot to the last, a slot goes through all before
    the next one starts. Users' hooks may rely on that order, as when they share a generator.
    """
    stretches: list[Sequence[Modifier]] = []
    for counts, run in itertools.groupby(templates, lambda t: _must_count_first(t, hook, env)):
        run_of = list(run)
        places = [i for i, template in enumerate(run_of) if not runs_on_slots(template)]
        start, stop = (places[0], places[-1] + 1) if places and not counts else (0, 0)
        stretches += [[template] for template in run_of[:start]]
        stretches += [run_of[start:stop]] if stop else []
        stretches += [[template] for template in run_of[stop:]]
    return [Pass(hook, stretch, env) for stretch in stretches]

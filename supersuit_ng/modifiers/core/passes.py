"""Taking the values of many slots through the modifiers: as arrays where that is possible."""

import itertools
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from ..statistics import statistics_in
from .batch import Batch
from .context import EnvContext
from .modifier import Modifier
from .slot_modifier import SlotModifier, runs_on_slots


class Pass:
    """One modifier that takes whole batches, or several through which each slot goes in turn."""

    def __init__(self, hook: str, templates: Sequence[Modifier], env: EnvContext) -> None:
        first: Any = templates[0]
        self._hook = hook
        self._positions = [template._position for template in templates]
        self._on_slots = len(templates) == 1 and runs_on_slots(first)
        self.needs_values = not (self._on_slots and hook in first._hooks_without_values)
        self._statistics = None
        if _must_count_first(first, hook, env) or (
            self._on_slots and first._can_count_first(hook, env)
        ):
            self._statistics = statistics_in(env.shared_states[first._position])
        # In one env, shared statistics take their samples in the env's order of agents.
        self._keeps_order = self._on_slots and first._shares_statistics and env.env_id is None

    def run(self, batches: list[Batch], to_count: list[Batch] | None = None) -> None:
        """Replace the batches' values. Statistics count `to_count` first, or else those."""
        statistics = self._statistics
        if statistics is None:
            self._call(self._hook, batches)
            return
        try:
            statistics.begin_step()
            self._call("count", batches if to_count is None else to_count)
            statistics.count_step()
            self._call(self._hook, batches)
        finally:
            statistics.end_step()

    def _call(self, name: str, batches: list[Batch]) -> None:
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

    def _call_one_by_one(self, name: str, batches: list[Batch]) -> None:
        calls: list[tuple[Any, ...]] = []
        for batch in batches:
            has_values = self.needs_values and batch.values is not None
            values = batch.unstack(self._hook) if has_values else [None] * len(batch.order)
            calls += zip(batch.order, batch.slots, itertools.repeat(values), itertools.count())
        if len(batches) > 1:
            calls.sort(key=itemgetter(0))
        for _, slot, values, row in calls:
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

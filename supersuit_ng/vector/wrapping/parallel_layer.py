"""`ParallelVectorLayer`: modifiers on what `vectorize` returns."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np

from ...spaces.flattening import checked_flattened
from ...spaces.objects import blank_observation
from ...spaces.tree import Path, leaves, part_at
from ...spaces.values import ByAgent
from ..results import Results
from ..tables.actions import ActionConverter, Leaves
from ..tables.casting import read_space
from ..tables.table import Table
from .layer import RowEvents, VectorLayer
from .selection import Selection


class ParallelVectorLayer(VectorLayer):
    """The hooks of each env run in the order that a `ParallelWrapper` has for them."""

    def _inner_actions(self, env_ids: list[int], actions: tuple[Leaves, ...]) -> Any:
        passes = self._registry.passes.get("action", [])
        blocks = self._inner_layout.blocks
        keeps_values = self.layout.places == self._inner_layout.places and not any(
            each.needs_values for each in passes
        )
        if keeps_values and not passes:
            return actions
        acting = self._select("action", np.array(env_ids), self.latest.column("alive", env_ids))
        if keeps_values:
            self._registry.run("action", acting.batches)
            return actions
        inner = tuple(
            ActionConverter(spaces.action).empty(len(env_ids), len(agents))
            for agents, spaces in blocks
        )
        acting.read("action", lambda block, path: actions[block][path])
        self._registry.run("action", acting.batches)
        acting.write("action", lambda block, path: inner[block][path])
        return inner

    def _transform(self, step: Results, start: Results, rows: RowEvents) -> Results:
        outer = self._new_results(step)
        table = step.table
        stepped = rows.stepped[:, None]
        ending = rows.ending(table)
        present = (table["acted"] | table["alive"] | ending) & stepped
        seen = self._read("turn", rows, table, table["observed"] & stepped)
        first = self._read(
            "first turn", rows, start.table, start.table["alive"] & rows.started[:, None]
        )
        self._registry.count("turn", seen.batches + first.batches)

        self._show(step, rows.stepped)
        self._bring_into_play(rows, present)
        self._transform_rewards(rows, present, outer.table)
        self._observe(seen, outer.table, rows.has_step)
        if self._has_own_copies:
            for row, slot in self._select("end", rows.env_ids, ending).slots():
                index = row, self.layout.columns[slot.context.agent]
                slot.finish(table["terminations"][index], table["truncations"][index])
                slot.keep_last_info(self._views[step.env_ids[row]].infos[slot.context.agent])
            self._transform_infos(outer, rows.stepped, present, table["rewards"] != 0)
        self._is_playing[rows.index] = present & table["alive"]
        for row in rows.lost.nonzero()[0].tolist():
            self._repeat_last_observations(outer, row)
        self._finish_reports(outer, rows.has_step)
        if not first.batches:
            return outer

        before_reset = self._begin_resets(outer, start)
        self._show(start, rows.started)
        self._start_episodes(rows, start.table["alive"])
        self._observe(first, outer.table, rows.started)
        if self._has_own_copies:
            self._transform_infos(outer, rows.started, first.chosen, first.chosen)
        self._join_observations(outer, rows.started)
        for row, before in before_reset.items():
            outer.reports[row] = outer.reports[row]._replace(before_reset=before)
        return outer

    def _read(self, hook: str, rows: RowEvents, table: Table, chosen: np.ndarray) -> Selection:
        selection = self._select(hook, rows.env_ids, chosen)
        selection.read("observation", lambda block, path: table[block, path])
        return selection

    def _show(self, results: Results, in_rows: np.ndarray) -> None:
        """Let the hooks read the reports of some rows."""
        for row in in_rows.nonzero()[0].tolist() if self._has_own_copies else ():
            views = self._views[results.env_ids[row]]
            views.report = results.reports[row]
            views.infos = views.report.infos or {agent: {} for agent in self.layout.agents}

    def _observe(self, selection: Selection, table: Table, in_rows: np.ndarray) -> None:
        """Write outer observations into some rows: of the selected slots, and else blanks."""
        self._registry.run("turn", selection.batches, is_counted=True)
        if np.count_nonzero(absent := in_rows[:, None] > selection.chosen):
            for name, columns, blank in self._blanks:
                table[name][absent[:, columns]] = blank
        selection.write("observation", lambda block, path: table[block, path])

    @cached_property
    def _blanks(self) -> list[tuple[tuple[int, Path], list[int], np.ndarray]]:
        """For each column of observations: its agents' numbers, and a batch of one blank."""
        blanks = []
        for number, (agents, (space, actions)) in enumerate(self.layout.blocks):
            for path, leaf in leaves(space):
                blank = (
                    np.empty(1, object)
                    if leaf.shape is None
                    else np.empty((1, *leaf.shape), leaf.dtype)
                )
                blank[0] = part_at(blank_observation(space, actions), path)
                blanks.append(((number, path), [self.layout.columns[a] for a in agents], blank))
        return blanks

    def _transform_infos(
        self, outer: Results, in_rows: np.ndarray, present: np.ndarray, is_paid: np.ndarray
    ) -> None:
        for row in in_rows.nonzero()[0].tolist():
            env_id = outer.env_ids[row]
            report = self._with_outer_masks(env_id, outer.reports[row])
            if self._registry.changes_infos:
                infos = dict(self._views[env_id].infos)
                has_left = is_paid[row] & self._has_played[env_id]
                for column, (agent, slot) in enumerate(self._registry.slots[env_id].items()):
                    if present[row, column]:
                        infos[agent] = slot.run("info", infos[agent])
                    elif has_left[column] and slot.hooks["info"]:  # Its return has changed.
                        infos[agent] = slot.run("info", slot.last_info | infos.get(agent, {}))
                report = report._replace(infos=infos)
            outer.reports[row] = report

    def _repeat_last_observations(self, outer: Results, row: int) -> None:
        """An episode that was lost ends with what the caller last saw."""
        _, last, (report,) = self.latest.of([outer.env_ids[row]])
        for name, *_ in self._blanks:
            outer.table[name][row] = last[name][0]
        is_absent = ~outer.table["observed"][row]
        for name, columns, blank in self._blanks:
            outer.table[name][row][is_absent[columns]] = blank
        outer.reports[row] = outer.reports[row]._replace(state=report.state)

    def _finish_reports(self, outer: Results, in_rows: np.ndarray) -> None:
        """Put in what follows from the outer observations."""
        self._join_observations(outer, in_rows)
        for row in outer.table["episode_over"].nonzero()[0].tolist():
            report = outer.reports[row]
            last = self._observations(outer.table, row)
            outer.reports[row] = report._replace(
                final_observations=(report.final_observations or {}) | last
            )

    def _observations(self, table: Table, row: int) -> ByAgent:
        layout = self.layout
        observations = {}
        for agent in itertools.compress(layout.agents, table["observed"][row].tolist()):
            block, place = layout.places[agent]
            observations[agent] = read_space(
                table, block, layout.spaces[agent].observation, (row, place)
            )
        return observations

    def _join_observations(self, outer: Results, in_rows: np.ndarray) -> None:
        """Make each state the joined outer observations, for `state="observations"`."""
        if self.state_source != "observations" or not in_rows.any():
            return
        rows = in_rows.nonzero()[0]
        parts = []
        for agent, (block, place) in self.layout.places.items():
            space = self.layout.spaces[agent].observation
            batch = read_space(outer.table, block, space, (rows, place))
            what = f"the observation of agent {agent!r}"
            parts.append(checked_flattened(space, batch, what, rows.shape))
        for row, state in zip(rows.tolist(), np.concatenate(parts, axis=1), strict=True):
            outer.reports[row] = outer.reports[row]._replace(state=state)

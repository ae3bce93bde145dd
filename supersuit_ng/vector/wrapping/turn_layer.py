"""`TurnVectorLayer`: modifiers on what `vectorize_turns` returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ...modifiers.core.joint import JointModifier
from ...modifiers.core.modifier import overrides
from ...modifiers.core.slot_batch import SlotBatch, batches_of
from ...spaces.masks import find_mask
from ...spaces.values import ByAgent
from ..pool import EnvPool
from ..results import LastTurns, Results
from ..shard.global_state import joined
from ..shard.turn_runner import NOBODY, last_turns, write_idle_mask, write_mask
from ..tables.actions import ActionConverter, Leaves
from ..tables.casting import ObservationWriter
from ..tables.table import Table
from .layer import RowEvents, VectorLayer
from .selection import Selection
from .views import needs_env_error


class TurnVectorLayer(VectorLayer):
    """The hooks of each env run in the order that an `AECWrapper` has for them."""

    def __init__(
        self, pool: EnvPool, inner: EnvPool | VectorLayer, steps: Sequence[Any], depth: int
    ) -> None:
        if isinstance(steps[0], JointModifier) and overrides(steps[0], "observations"):
            raise needs_env_error(f"In turns, {type(steps[0]).__name__}")
        super().__init__(pool, inner, steps, depth)
        self._spaces = self.layout.blocks[0].spaces
        self._writer = ObservationWriter("observations", self._spaces)
        self._columns = np.arange(len(self.layout.agents))
        self._last_turns = LastTurns()

    def _inner_actions(self, env_ids: list[int], actions: Leaves) -> Leaves:
        if "action" not in self._registry.passes:
            return actions
        moving = self.latest.column("players", env_ids)[:, None] == self._columns
        movers = self._select("action", np.array(env_ids), moving)
        inner = ActionConverter(self._inner_layout.blocks[0].spaces.action).empty(len(env_ids))
        movers.read("action", lambda _, path: actions[path][:, None])
        self._registry.run("action", movers.batches)
        movers.write("action", lambda _, path: inner[path][:, None])
        return inner

    def _transform(self, step: Results, start: Results, rows: RowEvents) -> Results:
        outer = self._new_results(step)
        table = step.table
        stepped = rows.stepped[:, None]
        ending = rows.ending(table)
        present = (self._is_playing[rows.env_ids] | table["alive"] | ending) & stepped
        last = self._last_observations(step, rows)
        movers = self._read("turn", rows, table, rows.stepped)
        first_movers = self._read("first turn", rows, start.table, rows.started)
        self._registry.count("turn", last + movers.batches + first_movers.batches)

        self._show(step, rows.stepped)
        self._bring_into_play(rows, present)
        self._transform_rewards(rows, present, outer.table)
        self._join_observations(outer, rows.stepped & table["episode_over"], ending)
        self._end_episodes(outer, rows, last)
        self._is_playing[rows.env_ids] = present & ~ending
        self._bring_into_play(rows, table["alive"] & stepped)  # Some may have come back.
        self._take_turns(outer, table, movers)
        for row in table["episode_over"].nonzero()[0].tolist():
            self._write_no_turn(outer, row, is_lost=rows.lost[row])

        before_reset = self._begin_resets(outer, start)
        if first_movers.batches:
            self._show(start, rows.started)
            self._start_episodes(rows, start.table["alive"])
            self._take_turns(outer, start.table, first_movers)
        for row, before in before_reset.items():
            outer.reports[row] = outer.reports[row]._replace(before_reset=before)
        if self._pool.may_restart:
            self._last_turns.update(outer)
        return outer

    def _read(self, hook: str, rows: RowEvents, table: Table, in_rows: np.ndarray) -> Selection:
        """The observations of those who are to move in some rows."""
        moving = (table["players"][:, None] == self._columns) & in_rows[:, None]
        movers = self._select(hook, rows.env_ids, moving)
        movers.read("observation", lambda _, path: table["observations", path][:, None])
        return movers

    def _last_observations(self, step: Results, rows: RowEvents) -> list[SlotBatch]:
        """The last observations of the agents that have ended, unless they are blanks."""
        slots = []
        values = []
        for row in rows.stepped.nonzero()[0].tolist():
            for agent, obs in (step.reports[row].final_observations or {}).items():
                if step.table["observed"][row, self.layout.columns[agent]]:
                    slots.append(self._registry.slots[step.env_ids[row]][agent])
                    values.append(obs)
        batches = batches_of(slots)
        for batch in batches:
            batch.values = [values[place] for place in batch.order]
        return batches

    def _show(self, results: Results, in_rows: np.ndarray) -> None:
        """Let the hooks read the reports of some rows."""
        for row in in_rows.nonzero()[0].tolist() if self._has_own_copies else ():
            views = self._views[results.env_ids[row]]
            views.report = results.reports[row]
            views.infos = dict(views.report.final_infos or {})
            if (player := results.table["players"].item(row)) != NOBODY:
                views.infos[self.layout.agents[player]] = views.report.infos

    def _end_episodes(self, outer: Results, rows: RowEvents, last: list[SlotBatch]) -> None:
        """Give each agent that has ended its last turn."""
        self._registry.run("turn", last, is_counted=True)
        shown = {
            slot: obs for b in last for slot, obs in zip(b.slots, b.unstack("turn"), strict=True)
        }
        for row in rows.stepped.nonzero()[0].tolist():
            report = outer.reports[row]
            if not report.final_infos:
                continue
            env_id = outer.env_ids[row]
            observations = {}
            infos = {}
            for agent, info in report.final_infos.items():
                slot = self._registry.slots[env_id][agent]
                obs = shown.get(slot, self._writer.blank)
                observations[agent] = self._writer.fitted(obs, agent, env_id)
                index = row, self.layout.columns[agent]
                slot.finish(outer.table["terminations"][index], outer.table["truncations"][index])
                infos[agent] = slot.run("info", info)
            outer.reports[row] = report._replace(final_observations=observations, final_infos=infos)

    def _take_turns(self, outer: Results, inner: Table, movers: Selection) -> None:
        table = outer.table
        in_rows: Any = movers.chosen.any(axis=1)
        self._join_observations(outer, in_rows, inner["alive"])
        self._registry.run("turn", movers.batches, is_counted=True)
        movers.write("observation", lambda _, path: table["observations", path][:, None])
        table["players"][in_rows] = inner["players"][in_rows]
        if not self._has_own_copies and table["action_masks"].shape == inner["action_masks"].shape:
            table["action_masks"][in_rows] = inner["action_masks"][in_rows]
            return
        for row, slot in movers.slots():
            report = self._with_outer_masks(outer.env_ids[row], outer.reports[row])
            outer.reports[row] = report = report._replace(infos=slot.run("info", report.infos))
            mask = find_mask(self._writer.read(table, row), report.infos)
            if mask is None and report.method_masks:
                mask = report.method_masks[slot.context.agent]
            write_mask(table, row, self._spaces.action, mask)

    def _write_no_turn(self, outer: Results, row: int, is_lost: bool) -> None:
        env_id = outer.env_ids[row]
        self._writer.write(outer.table, row, self._writer.blank, None, env_id)
        outer.table["players"][row] = NOBODY
        write_idle_mask(outer.table, row, self._spaces.action)
        if is_lost:  # Its episode ends with what the caller last saw.
            report = outer.reports[row]
            turns = {
                p: self.row_format.table(*own) for p, own in self._last_turns.of(env_id).items()
            }
            agents = report.final_observations or {}
            outer.reports[row] = report._replace(
                final_observations=last_turns(self.layout, self._spaces.observation, turns, agents),
                state=self.latest.of([env_id]).reports[0].state,
            )

    def _join_observations(self, outer: Results, in_rows: np.ndarray, present: np.ndarray) -> None:
        """For `state="observations"`: read each agent's part of the inner state, out of turn."""
        if self.state_source != "observations":
            return
        everyone = spaces.Tuple(own.observation for own in self._inner_layout.spaces.values())
        for row in in_rows.nonzero()[0].tolist():
            report = outer.reports[row]
            slots = self._registry.slots[outer.env_ids[row]].values()
            inner: ByAgent = dict(zip(slots, spaces.unflatten(everyone, report.state), strict=True))
            observations = [
                slot.observe(inner[slot]) if is_present else self._writer.blank
                for slot, is_present in zip(slots, present[row], strict=True)
            ]
            outer.reports[row] = report._replace(state=joined(self.layout, observations))

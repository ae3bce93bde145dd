"""`TurnVectorLayer`: modifiers on what `vectorize_turns` returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ...modifiers.core.adapting import as_batch_modifier
from ...modifiers.core.batches import rows_of
from ...modifiers.core.selection import Participants
from ...spaces.objects import entry_format
from ..events import Event
from ..pool import EnvPool
from ..shard.global_state import joined, stacked_states
from ..tables.actions import Actions
from ..tables.casting import ObservationWriter
from ..tables.layout import Layout
from .layer import VectorLayer, flags_of
from .selection import SelectedSlots, nested
from .views import needs_env_error


class TurnVectorLayer(VectorLayer):
    """A step pays the rewards, gives finished agents their last turns, and begins the next."""

    def __init__(
        self, pool: EnvPool, inner: EnvPool | VectorLayer, steps: Sequence[Any], depth: int
    ) -> None:
        first = as_batch_modifier(steps[0])
        if first.sees_all_agents and first.has_hook("observations"):
            raise needs_env_error(f"In turns, {first.modifier_name}")
        super().__init__(pool, inner, steps, depth)
        self.layout.common_block("vectorize_turns", self.layout.agents)
        self._writer = ObservationWriter(0, self.layout.blocks[0].spaces)
        self._columns = np.arange(len(self.layout.agents))

    def _movers(self, event: Event) -> SelectedSlots:
        return self._select(event["env_ids"], event["players"][:, None] == self._columns)[0]

    def _inner_actions(self, env_ids: list[int], actions: Actions) -> Actions:
        movers = self._movers(self.latest.of(env_ids).after_resets(["env_ids", "players"]))
        batch = movers.run("actions", _read(movers, actions, self.layout, "action"))
        return (
            _written(movers, batch, self._inner_layout, "action")
            if "actions" in self._changes
            else actions
        )

    def _after_step(self, outer: Event) -> None:
        env_ids = outer["env_ids"]
        is_playing = self._envs.is_playing
        has_stepped = ~outer["restarted"][:, None]
        ending = (outer["terminations"] | outer["truncations"]) & has_stepped
        present = (is_playing[env_ids] | outer["alive"] | ending) & has_stepped
        masks = (
            outer["acted"],
            self._are_paid(outer, present),
            present > is_playing[env_ids],
            ending,
        )
        nobody, acted, paid, joining, last = self._select(env_ids, np.zeros_like(present), *masks)
        who = Participants(nobody, nobody, acted, paid, joining)
        *_, rewards = who.transform(None, None, outer["rewards"][paid.chosen])
        if "rewards" in self._changes:
            outer["rewards"] = paid.with_numbers(outer["rewards"], rewards, self.layout)
        if last.count:
            self._take_last_turns(outer, last)
        is_playing[env_ids] = present & ~ending
        (back,) = self._select(env_ids, outer["alive"] > is_playing[env_ids])
        back.join()
        self._take_turns(outer)

    def _after_reset(self, outer: Event) -> None:
        self._take_turns(outer)

    def _take_last_turns(self, outer: Event, ending: SelectedSlots) -> None:
        self._views.show(self._shown | {"infos": outer["last_infos"]})
        self._join_observations(outer, ending.chosen & outer["episode_over"][:, None])
        (seen,) = self._select(outer["env_ids"], ending.chosen & outer["observed"])
        observations, infos, _ = Participants(seen, ending, ending=ending).transform(
            seen.entries(outer["last_observations"], self.layout),
            ending.entries(outer["last_infos"], self.layout),
            flags=flags_of(outer, ending),
        )
        shown = dict(zip(self._pairs(seen), seen.listed(observations), strict=True))
        fitted = [
            self._writer.fitted(
                shown.get((row, agent), self._writer.blank), agent, outer["env_ids"][row]
            )
            for row, agent in self._pairs(ending)
        ]
        for name, values in (("last_observations", fitted), ("last_infos", infos)):
            outer[name] = ending.with_entries(outer[name], values, self.layout)
        self._views.show(self._shown)

    def _take_turns(self, outer: Event) -> None:
        movers = self._movers(outer)
        self._join_observations(outer, outer["alive"])
        has_infos = "infos" in movers.hooks
        observations, infos, _ = Participants(movers, movers).transform(
            _read(movers, outer, self._inner_layout, "observation"),
            movers.entries(outer["infos"], self.layout) if has_infos else None,
        )
        if "observations" in self._changes:
            for name in self._inner_layout.observation_columns:
                del outer[name]
            outer |= _written(movers, observations, self.layout, "observation")
        if has_infos:
            outer["infos"] = movers.with_entries(outer["infos"], infos, self.layout)

    def _pairs(self, slots: SelectedSlots) -> list[tuple[int, Any]]:
        return list(zip(slots.rows.tolist(), slots.agents(self.layout), strict=True))

    def _join_observations(self, outer: Event, present: np.ndarray) -> None:
        """For `state="observations"`: read each agent's part of the inner state, out of turn."""
        if self.state_source != "observations" or not np.count_nonzero(present):
            return
        (slots,) = self._select(outer["env_ids"], present)
        everyone = spaces.Tuple(own.observation for own in self._inner_layout.spaces.values())
        states = list(rows_of(outer["states"]))
        parts = {row: spaces.unflatten(everyone, states[row]) for row in set(slots.rows.tolist())}
        places = list(zip(slots.rows.tolist(), slots.index[1].tolist(), strict=True))
        batch = slots.run("observations", [parts[row][column] for row, column in places], False)
        shown = dict(zip(places, slots.listed(batch), strict=True))
        for row in parts:
            own = [
                shown.get((row, column), self._writer.blank) for column in self._columns.tolist()
            ]
            states[row] = joined(self.layout, own)
        outer["states"] = stacked_states(states)


def _read(movers: SelectedSlots, columns: Event, layout: Layout, side: str) -> Any:
    block = layout.blocks[0]
    parts = {path: columns[0, path][movers.rows] for path in block.leaves[side]}
    return nested(getattr(block.spaces, side), parts)


def _written(movers: SelectedSlots, batch: Any, layout: Layout, side: str) -> Event:
    """Undo `_read`. A row in which nobody is to move gets a blank."""
    columns: Event = {}
    batch = movers.as_batch(batch) if movers.count else batch
    for path, leaf in layout.blocks[0].leaves[side].items():
        shape, dtype = entry_format(leaf)
        columns[0, path] = column = np.zeros((len(movers.chosen), *shape), dtype)
        if side == "observation" and movers.count < len(column):
            column[:] = layout.blanks[0, path]
        if movers.count:
            column[movers.rows] = movers.stacked(batch, path, leaf, side)
    return columns

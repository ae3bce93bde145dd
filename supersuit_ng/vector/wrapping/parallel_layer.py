"""`ParallelVectorLayer`: modifiers on what `vectorize` returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...modifiers.core.selection import Participants
from ...spaces.values import Info
from ..events import Event
from ..pool import EnvPool
from ..shard.global_state import joined_states
from ..tables.actions import Actions
from .layer import VectorLayer, flags_of
from .selection import SelectedSlots


class ParallelVectorLayer(VectorLayer):
    """It finds who takes part in an event, as a `ParallelWrapper` does for one env."""

    def __init__(
        self, pool: EnvPool, inner: EnvPool | VectorLayer, steps: Sequence[Any], depth: int
    ) -> None:
        super().__init__(pool, inner, steps, depth)
        editors = [own for own in self.registry.copies if "infos" in own.hooks]
        self._infos_needed = {own.whole.infos_needed for own in editors}
        self._has_info_hooks = np.array(list(map(self.registry.has_info_hooks, self.layout.agents)))
        self._last_infos: dict[tuple[int, int], Info] = {}
        """By env and column: the inner info of a last step, in case the agent is paid later."""

    def _inner_actions(self, env_ids: list[int], actions: Actions) -> Actions:
        alive = self.latest.of(env_ids).after_resets(["alive"])["alive"]
        (acting,) = self._select(np.array(env_ids), alive)
        batch = acting.run("actions", acting.read(actions, self.layout, "action"))
        return (
            acting.write(batch, self._inner_layout, "action")
            if "actions" in self._changes
            else actions
        )

    def _after_step(self, outer: Event) -> None:
        env_ids = outer["env_ids"]
        envs = self._envs
        has_stepped = ~outer["restarted"][:, None]
        ending = (outer["terminations"] | outer["truncations"]) & has_stepped
        present = outer["acted"] | outer["alive"] | ending
        paid = self._are_paid(outer, present)
        joining = present > envs.is_playing[env_ids]
        masks = outer["observed"] & has_stepped, outer["acted"], paid, joining, ending
        seen, *others = self._select(env_ids, *masks)
        informed = self._informed(outer, present, ending, paid) if self._infos_needed else seen
        who = Participants(seen, informed, *others)
        self._transform(outer, who)
        envs.is_playing[env_ids] = outer["alive"]

    def _after_reset(self, outer: Event) -> None:
        (alive,) = self._select(outer["env_ids"], outer["alive"])
        nobody = np.zeros_like(alive.chosen)
        informed = (
            self._informed(outer, alive.chosen, nobody, nobody) if self._infos_needed else alive
        )
        self._transform(outer, Participants(alive, informed))

    def _informed(
        self, event: Event, present: np.ndarray, ending: np.ndarray, paid: np.ndarray
    ) -> SelectedSlots:
        """Those whose infos a hook may change. A late reward brings an agent's last one again."""
        chosen = ending | (paid > present) & self._envs.has_joined[event["env_ids"]]
        if "all" in self._infos_needed:
            chosen |= present
        elif "not empty" in self._infos_needed and any(event["infos"]):
            chosen |= present & np.array([*map(bool, event["infos"])])[:, None]
        return self._select(event["env_ids"], chosen & self._has_info_hooks)[0]

    def _transform(self, outer: Event, who: Any) -> None:
        observations = infos = rewards = None
        if "observations" in who.observed.hooks or "observations" in self._changes:
            observations = who.observed.read(outer, self._inner_layout, "observation")
        if "infos" in who.informed.hooks:
            infos = self._inner_infos(outer, who.informed)
        if who.paid is not None and "rewards" in who.paid.hooks:
            rewards = outer["rewards"][who.paid.chosen]
        flags = flags_of(outer, who.ending) if "ends" in self.registry.hooks else None
        observations, infos, rewards = who.transform(observations, infos, rewards, flags)
        if "observations" in self._changes:
            for name in self._inner_layout.observation_columns:
                del outer[name]
            outer |= who.observed.write(observations, self.layout, "observation")
            if self.state_source == "observations":
                outer["states"] = joined_states(self.layout, outer)
        if infos is not None:
            outer["infos"] = who.informed.with_entries(
                outer["infos"], infos, self.layout, self.layout.agents
            )
        if rewards is not None and "rewards" in self._changes:
            outer["rewards"] = who.paid.with_numbers(outer["rewards"], rewards, self.layout)

    def _inner_infos(self, event: Event, informed: SelectedSlots) -> list[Info]:
        infos = informed.entries(event["infos"], self.layout)
        is_ending = (event["terminations"] | event["truncations"])[informed.chosen]
        slots = list(zip(*(own.tolist() for own in informed.index), strict=True))
        for place in (~event["alive"][informed.chosen]).nonzero()[0].tolist():
            if is_ending[place]:
                self._last_infos[slots[place]] = infos[place]
            else:
                infos[place] = self._last_infos.get(slots[place], {}) | infos[place]
        return infos

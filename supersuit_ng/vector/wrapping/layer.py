"""`VectorLayer`: some modifiers on all the envs of a vector env."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from ...modifiers.core.chain import chains_for
from ...modifiers.core.context import EnvContext
from ...modifiers.core.registry import ModifierRegistry
from ...spaces.compare import AgentSpaces
from ...spaces.mask_places import MaskPlace
from ...spaces.tree import rows_at
from ...wrappers.learning import stop_learning
from ..errors import OrderError, envs_text
from ..events import Event, Events
from ..latest import LatestEvents
from ..memory import check_memory
from ..pickled_together import PickledTogether
from ..pool import EnvPool
from ..shard.global_state import joined_space
from ..tables.actions import Actions
from ..tables.layout import Layout
from .selection import SelectedSlots
from .views import EventViews

_KEPT_SELECTIONS = 8


class VectorLayer(PickledTogether, ABC):
    """Turns the events of a pool, or of the layer inside, into its own; and actions the other way.

    `depth` counts all the steps further in.
    """

    def __init__(
        self, pool: EnvPool, inner: "EnvPool | VectorLayer", steps: Sequence[Any], depth: int
    ) -> None:
        self._pool = pool
        self._inner = inner
        self._inner_layout: Layout = inner.layout
        agents = self._inner_layout.agents
        self._views = EventViews(self._inner_latest, self._inner_state_space)
        takes_turns = self._inner_layout.api == "AEC"
        self._envs = EnvContext(self._views, inner.mask_place, takes_turns, pool.num_envs)
        getters = self._inner_observation_space, self._inner_action_space
        try:
            self.registry = registry = ModifierRegistry(
                steps, *getters, agents, depth, envs=self._envs
            )
        except MemoryError as error:
            raise ValueError(
                f"these wrappers don't fit the memory: {error}. Use fewer envs"
            ) from None
        self.mask_place: MaskPlace = registry.mask_place
        self.layout: Layout = self._inner_layout.with_spaces(
            {
                a: AgentSpaces(registry.observation_space(a), registry.action_space(a))
                for a in agents
            }
        )
        check_memory(pool.num_envs, self.layout.observation_bytes())
        self._chains = {
            chain: np.array([self.layout.columns[agent] for agent in own])
            for chain, own in chains_for(agents, self._envs.modifiers_of, unstacks=False).items()
        }
        self._changes = {name for own in registry.copies for name in own.changes}
        """The hooks after which columns have to be written anew."""
        if self.layout.places != self._inner_layout.places:
            self._changes |= {"observations", "actions"}
        self.reads_actions = "actions" in registry.hooks or "actions" in self._changes
        self._changes_masks = any(own.changes_action_spaces for own in registry.copies)
        self.state_source: Any = inner.state_source if registry.state_space is None else True
        self.latest: LatestEvents = LatestEvents(self.layout, pool.num_envs, pool.may_restart)
        self._selections: dict[tuple[bytes, bytes], SelectedSlots] = {}
        self._progress = np.full(pool.num_envs, -1)
        """By env: twice the results that it has followed, plus one once it has had the actions."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        stop_learning([self.registry], "paused", False)  # A copy is in no evaluation.

    def _parts_pickled_apart(self) -> list[PickledTogether]:
        return [self._pool, self._inner]

    def _inner_observation_space(self, agent: Hashable) -> Space:
        return self._inner_layout.spaces[agent].observation

    def _inner_action_space(self, agent: Hashable) -> Space:
        return self._inner_layout.spaces[agent].action

    def _inner_latest(self, env_ids: list[int]) -> Events:
        return self._inner.latest.of(env_ids)

    def _inner_state_space(self) -> Space | None:
        return self._inner.state_space

    @property
    def state_space(self) -> Space | None:
        """The space of one env's outer state."""
        if self.state_source == "observations":
            return joined_space(self.layout)
        own = self.registry.state_space
        return self._inner.state_space if own is None else own

    def spaces_after_each_modifier(self) -> Iterator[tuple[Any, Mapping[Any, AgentSpaces]]]:
        """Each modifier, innermost first, with the agents' spaces after it."""
        for position, modifier in enumerate(self.registry.modifiers, self.registry.depth):
            spaces = dict(self.layout.spaces)
            for own in reversed(self.registry.copies):
                spaces |= own.inner if own.position > position else {}
            yield modifier, spaces

    @abstractmethod
    def _inner_actions(self, env_ids: list[int], actions: Actions) -> Actions:
        """Take a batch of actions through the hooks."""

    @abstractmethod
    def _after_step(self, outer: Event) -> None:
        """Replace those columns of a step that the modifiers change."""

    @abstractmethod
    def _after_reset(self, outer: Event) -> None:
        """Likewise for a reset, whose episodes have begun."""

    def check_steppable(self, env_ids: Any, index: Any, offset: int = 0) -> None:
        """Refuse envs whose last results have not come through here. `index` picks them."""
        is_stale = self._progress[index] != 2 * self._pool.results_received[index] + offset
        if np.count_nonzero(is_stale):
            raise OrderError(
                f"reset {envs_text(np.compress(is_stale, env_ids).tolist())} first: the wrappers "
                "of a vector env need a reset before their first step, after an error, and after "
                "the vector env inside has been used without them"
            )

    def reseed(self, seeds: Mapping[int, int | None]) -> None:
        """Take note of the seeds of a reset that is about to be sent."""
        for env_id, seed in seeds.items():
            self._envs.reseed(env_id, seed)

    def actions(self, env_ids: list[int], index: Any, actions: Actions) -> Actions:
        """The batch of actions for the layer inside. It is due only if it `reads_actions`."""
        self._progress[index] += 1
        self._views.show(None, env_ids)
        return self._inner_actions(env_ids, actions)

    def follow(self, inner: Events) -> Events:
        """The outer events: the step goes through the modifiers, and then the resets do."""
        stepped = inner.stepped and dict(inner.stepped)
        started = inner.started and dict(inner.started)
        if stepped:
            self.check_steppable(stepped["env_ids"], stepped["env_ids"], self.reads_actions - 2)
            self._show(stepped, ~stepped["restarted"])
            self._after_step(stepped)
            if "returns" in self.registry.hooks and np.count_nonzero(stepped["episode_over"]):
                self._count_returns(stepped)
        if started:
            self._show(started, None)
            env_ids = started["env_ids"]
            everyone, alive = self._select(
                env_ids, np.ones_like(started["alive"]), started["alive"]
            )
            self.registry.begin_episodes(env_ids, everyone, alive)
            self._after_reset(started)
        outer = self.latest.update(Events(inner.env_ids, stepped, started))
        for event in filter(None, (stepped, started)):
            self._progress[event["env_ids"]] = 2 * self._pool.results_received[event["env_ids"]]
        return outer

    def _show(self, event: Event, are_new: np.ndarray | None) -> None:
        """Let the hooks read an inner event, and change what of it belongs to no slot."""
        self._shown = dict(event)
        self._views.show(self._shown)
        if self._changes_masks and any(event["method_masks"]):
            event["method_masks"] = [
                masks and {a: self._envs.mask_before(a, mask) for a, mask in masks.items()}
                for masks in event["method_masks"]
            ]
        if self.registry.state_space is not None:
            is_all_new = are_new is None or bool(are_new.all())
            if are_new is not None and not is_all_new and are_new.any():
                self.registry.states(rows_at(event["states"], are_new.nonzero()[0]), True)
            event["states"] = self.registry.states(event["states"], is_all_new)

    def _select(self, env_ids: np.ndarray, *masks: np.ndarray) -> list[SelectedSlots]:
        """The slots that each mask, `[rows, agents]`, picks. Most steps have those of the last."""
        selections = []
        for chosen in masks:
            key = env_ids.tobytes(), chosen.tobytes()
            own = self._selections.pop(key, None)
            own = own or SelectedSlots(self._envs, self._chains, env_ids, chosen.copy())
            self._selections[key] = own
            selections.append(own)
        while len(self._selections) > _KEPT_SELECTIONS:
            del self._selections[next(iter(self._selections))]
        return selections

    def _are_paid(self, outer: Event, present: np.ndarray) -> np.ndarray:
        """Whom the env has paid stays paid, though a modifier further in has made that zero."""
        outer["paid"] = outer.get("paid", present) | (outer["rewards"] != 0)
        return outer["paid"]

    def _count_returns(self, outer: Event) -> None:
        column = outer["counted_returns"]
        (over,) = self._select(
            outer["env_ids"], np.broadcast_to(outer["episode_over"][:, None], column.shape)
        )
        returns = over.run("returns", column[over.chosen])
        outer["counted_returns"] = over.with_numbers(column, returns, self.layout)


def flags_of(event: Event, ending: SelectedSlots | None) -> np.ndarray | None:
    """`(terminated, truncated)` for each of these slots."""
    if ending is None:
        return None
    return np.stack([event[name][ending.chosen] for name in ("terminations", "truncations")], 1)

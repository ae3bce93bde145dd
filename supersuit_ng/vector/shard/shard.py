"""`Shard`: a few envs, and the only kind of object that touches them."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ...spaces.values import ResetOptions
from ..events import Event
from ..options import Autoreset
from ..tables.layout import Layout
from ..tables.table import Columns, RowData, RowFormat, Table
from .global_state import StateSource, joined_states, stacked_states
from .ledger import Ledger

DefaultOptions = ResetOptions | Callable[[int, int], ResetOptions]


class Outcome(NamedTuple):
    """What a step or a reset gives beside the rows of its table."""

    lists: Event
    """The columns that are no bytes."""
    resets: tuple[RowData, Event] | None = None
    """The rows and lists of the resets that followed a step."""


def row_format_of(layout: Layout, body: Columns) -> RowFormat:
    """The columns that all events have, and then `body`."""
    agents = (len(layout.agents),)
    header: Columns = {
        "rewards": (agents, np.float64),
        "terminations": (agents, bool),
        "truncations": (agents, bool),
        "acted": (agents, bool),
        "alive": (agents, bool),
        "observed": (agents, bool),
        "episode_over": ((), bool),
        "restarted": ((), bool),
        "returns": (agents, np.float64),
        "counted_returns": (agents, np.float64),
        "lengths": ((), np.int64),
        "resets": ((), np.int64),
    }
    usual = {
        "acted": layout.api != "AEC",
        "alive": True,
        "observed": True,
        "counted_returns": np.nan,
    }
    return RowFormat(header, body, usual)


class Shard(ABC):
    """Builds and holds some envs, for commands to run on. Every backend holds the same shards.

    It decides which envs step and which are reset. A subclass plays them.
    """

    def __init__(self, env_ids: range, state: StateSource) -> None:
        self.env_ids = env_ids
        self.state_source = state
        self.current: int | None = None
        """The env being worked on, to blame for an exception."""
        self.default_options: dict[int, DefaultOptions] = {}

    @abstractmethod
    def describe(self) -> Layout:
        """The agents and spaces of its first env."""

    def build_all(self, layout: Layout, row_format: RowFormat) -> None:
        """Get ready to play envs that match `layout`."""
        self.layout = layout
        self.row_format = row_format
        self.ledger = Ledger(self.env_ids, len(layout.agents))
        self._list_names = ["infos", "method_masks", "last_observations"]
        self._list_names += ["last_infos"] * (layout.api == "AEC") + ["states"] * bool(
            self.state_source
        )

    @abstractmethod
    def each_env(self, env_ids: list[int]) -> Iterator[Any]:
        """These envs, each of which is `current` in its turn."""

    @abstractmethod
    def apply(self, function: Callable[[Any], object], env_ids: list[int]) -> list[object]:
        """`function(env)` for each of these envs."""

    @abstractmethod
    def render(self, env_id: int) -> object:
        """What one env shows."""

    @abstractmethod
    def sample_state(self, env_id: int) -> Any:
        """A state, before any env has been reset."""

    @abstractmethod
    def start_episodes(
        self, event: Event, seeds: Mapping[int, int | None], options: list[ResetOptions]
    ) -> None:
        """Reset the event's envs, each with its options and any seed, and write their rows."""

    @abstractmethod
    def play(self, event: Event, actions: Any) -> None:
        """Step the event's envs, and write their rows. Those that are `restarted` just end."""

    @abstractmethod
    def close(self) -> None:
        """Close each env once, whatever the others do."""

    def new_event(self, table: Table, env_ids: list[int]) -> tuple[Event, slice | np.ndarray]:
        """An event to write into, with the usual values, and its envs' places in the ledger."""
        places = self.ledger.places(env_ids)
        table.raw[:, : len(self.row_format.usual_header)] = self.row_format.usual_header
        table["restarted"][:] = self.ledger.is_lost[places]
        lists: Event = {name: [None] * len(env_ids) for name in self._list_names}
        return {**table, **lists, "env_ids": env_ids}, places

    def lists_of(self, event: Event) -> Event:
        """The columns of a written event that its table lacks."""
        if self.state_source == "observations" and self.layout.api != "AEC":
            event["states"] = joined_states(self.layout, event)
        elif self.state_source and type(event["states"]) is list:
            event["states"] = stacked_states(event["states"])
        return {name: event[name] for name in ("env_ids", *self._list_names)}

    def options_for(self, env_ids: list[int], options: ResetOptions) -> list[ResetOptions]:
        """Each env's options for a reset: those given, or else its own."""
        if options is not None or not self.default_options:
            return [options] * len(env_ids)
        by_env = []
        for env_id in env_ids:
            self.current = env_id
            own = self.default_options.get(env_id)
            resets = self.ledger.resets.item(env_id - self.env_ids.start)
            by_env.append(own(env_id, resets) if callable(own) else own)
        return by_env

    def reset(
        self,
        table: Table,
        env_ids: list[int],
        seeds: Mapping[int, int | None],
        options: ResetOptions = None,
        counts: bool = True,
    ) -> Event:
        """Start new episodes, with a row of `table` for each. Gives the event's other columns."""
        started, places = self.new_event(table, env_ids)
        started["acted"][:] = False
        self.start_episodes(started, seeds, self.options_for(env_ids, options))
        self.ledger.start(places, started, counts)
        return self.lists_of(started)

    def step(
        self,
        table: Table,
        env_ids: list[int],
        actions: Any,
        autoreset: Autoreset,
        seeds: Mapping[int, int | None],
    ) -> Outcome:
        """Step some envs into the first rows of `table`, and then reset those that are due."""
        due = []
        if autoreset == "NextStep":
            is_over = self.ledger.is_over[self.ledger.places(env_ids)]
            if due := list(itertools.compress(env_ids, is_over.tolist())):
                env_ids = list(itertools.compress(env_ids, (~is_over).tolist()))
                actions = {name: column[~is_over] for name, column in actions.items()}
                table = table.rows(slice(len(env_ids)))
        stepped, places = self.new_event(table, env_ids)
        if env_ids:
            self.play(stepped, actions)
        self.ledger.add(places, stepped)
        if autoreset == "SameStep":
            due = list(itertools.compress(env_ids, stepped["episode_over"].tolist()))
        if not due:
            return Outcome(self.lists_of(stepped))
        rows = self.row_format.table(np.empty((len(due), self.row_format.width), np.uint8))
        lists = self.lists_of(stepped)
        return Outcome(lists, (rows.data(), self.reset(rows, due, seeds)))


class Spec(ABC):
    """What a vector env is made of: it tells how to build its shards, and what they can do."""

    state: StateSource
    steps_all_envs = False
    """Whether its envs can only be stepped, set or called all at once."""
    autoreset_refusals: Mapping[Autoreset, str] = MappingProxyType({})
    """For each mode that it can't serve, the reason."""

    @property
    @abstractmethod
    def num_envs(self) -> int:
        """How many envs it builds."""

    @abstractmethod
    def new_shard(self) -> Shard:
        """A shard that has built nothing yet."""

    @abstractmethod
    def row_format(self, layout: Layout) -> RowFormat:
        """The columns that its shards write."""

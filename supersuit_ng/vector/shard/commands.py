"""All that a shard can be asked to do. A backend carries these, and knows none of them."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, ClassVar

from ..._util.global_generators import global_states, set_global_states
from ..._util.snapshots import Snapshot
from ...modifiers.statistics import StatisticsStore, Unsynced
from ...spaces.tree import rows_at
from ...spaces.values import ResetOptions, copy_value
from ...wrappers.layers import Env
from ...wrappers.learning import statistics_stores
from ..events import Event
from ..options import Autoreset
from ..tables.layout import Layout
from ..tables.table import RowFormat, Table
from .env_shard import EnvShard
from .shard import DefaultOptions, Outcome, Shard

Places = slice | list[int]


@dataclass
class Command:
    """Something for a worker to do, which concerns some of its envs."""

    env_ids: list[int]
    only_data: ClassVar[bool] = False
    """It holds no functions, so a faster pickler will do."""


class ShardCommand(Command, ABC):
    """Something to do with some envs of one shard."""

    @abstractmethod
    def run(self, shard: Any, table: Table) -> object:
        """Do it. If it writes rows, `table` has one for each env."""


class Describe(ShardCommand):
    """Build only the first env, so that an impossible size can be refused early."""

    def run(self, shard: Shard, table: Table) -> Layout:
        return shard.describe()


@dataclass
class Build(ShardCommand):
    """Build all envs, which must match `layout`. Tells whether any has running statistics."""

    layout: Layout
    row_format: RowFormat

    def run(self, shard: Shard, table: Table) -> bool:
        shard.build_all(self.layout, self.row_format)
        return any(map(statistics_stores, shard.each_env(self.env_ids)))


@dataclass
class Apply(ShardCommand):
    """`function(env)` for each env."""

    function: Callable[[Env], object]

    def run(self, shard: Shard, table: Table) -> list[object]:
        return shard.apply(self.function, self.env_ids)


class Render(ShardCommand):
    """What each env shows."""

    def run(self, shard: Shard, table: Table) -> list[object]:
        return [copy_value(shard.render(env_id)) for env_id in self.env_ids]


@dataclass
class ApplyEach(ShardCommand):
    """Like `Apply`, with a function for each env."""

    functions: list[Callable[[Env], object]]

    def run(self, shard: Shard, table: Table) -> list[object]:
        envs = shard.each_env(self.env_ids)
        return [function(env) for function, env in zip(self.functions, envs, strict=True)]


@dataclass
class CollectSamples(ShardCommand):
    """Each env's unsynced samples: by normaliser, and by the number of the sync that asked."""

    number: int
    arrived: dict[tuple[int, Hashable], int]
    """By env and normaliser: the last sync whose samples have been merged."""
    frozen_too: bool
    only_look: bool = False

    def run(self, shard: Shard, table: Table) -> list[dict[Any, dict[int, Unsynced]]]:
        collect = StatisticsStore.unsynced if self.only_look else StatisticsStore.drain
        return [
            {
                key: collect(store, self.number, self.arrived.get((env_id, key), 0))
                for key, store in statistics_stores(env, self.frozen_too).items()
            }
            for env_id, env in zip(self.env_ids, shard.each_env(self.env_ids), strict=True)
        ]


class SaveShard(ShardCommand):
    """A worker's whole shard, and the global generators that its envs may draw from."""

    def run(self, shard: Shard, table: Table) -> Snapshot:
        try:
            return Snapshot((shard, global_states()))
        except Exception:
            for env in shard.each_env(self.env_ids):  # It stops at the env to blame.
                Snapshot(env)
            raise


@dataclass
class LoadShard(ShardCommand):
    """In place of `Build`: carry on from what `SaveShard` gave."""

    snapshot: Snapshot

    def run(self, shard: EnvShard, table: Table) -> None:
        saved, generators = self.snapshot.copy()
        shard.carry_on_from(saved)
        set_global_states(generators)


@dataclass
class SetResets(ShardCommand):
    """Set each env's count of resets, by which a curriculum goes."""

    counts: list[int]
    """By env id, going round if there are more envs."""

    def run(self, shard: Shard, table: Table) -> None:
        counts = [self.counts[env_id % len(self.counts)] for env_id in self.env_ids]
        shard.ledger.resets[shard.ledger.places(self.env_ids)] = counts


class GetResets(ShardCommand):
    """Each env's count of resets; None for one whose options don't depend on it."""

    def run(self, shard: Shard, table: Table) -> list[int | None]:
        counts = shard.ledger.resets[shard.ledger.places(self.env_ids)].tolist()
        pairs = zip(self.env_ids, counts, strict=True)
        return [count if callable(shard.default_options.get(i)) else None for i, count in pairs]


class SampleState(ShardCommand):
    """A state from which to tell its space, before any env has been reset."""

    def run(self, shard: Shard, table: Table) -> object:
        return shard.sample_state(self.env_ids[0])


@dataclass
class SetResetOptions(ShardCommand):
    """Set the options of resets that are given none."""

    options: DefaultOptions

    def run(self, shard: Shard, table: Table) -> None:
        shard.default_options |= dict.fromkeys(self.env_ids, self.options)


@dataclass
class RepeatReset(ShardCommand):
    """Reset a lost env's replacement as that was reset, but with a new seed. It gives no row."""

    options: ResetOptions
    seed: int = 0
    resets: int = 0
    """The lost env's count, which this does not add to."""

    def run(self, shard: EnvShard, table: Table) -> None:
        (env_id,) = self.env_ids
        shard.ledger.resets[shard.ledger.places(self.env_ids)] = self.resets
        (options,) = shard.options_for(self.env_ids, self.options)
        shard.current = env_id
        shard.runners[env_id].reset_env(self.seed, options)


@dataclass
class TakeOver(ShardCommand):
    """Stand in for a lost env, from some columns of its last good row."""

    last: Event

    def run(self, shard: EnvShard, table: Table) -> None:
        alive = itertools.compress(shard.layout.agents, self.last["alive"][0])
        shard.runners[self.env_ids[0]].agents = list(alive)
        shard.ledger.carry_on_from(shard.ledger.places(self.env_ids), self.last)


class RowCommand(ShardCommand):
    """A command that writes an event, with the rows in the order of `env_ids`."""

    is_step: ClassVar[bool] = False
    seeds: Mapping[int, int | None] = MappingProxyType({})
    """By env id: the seeds of the resets that it makes."""

    @abstractmethod
    def part(self, env_ids: list[int], places: Places) -> "RowCommand":
        """The command for the envs at these places of its own."""


@dataclass
class Reset(RowCommand):
    """Start new episodes."""

    seeds: Mapping[int, int | None] = field()
    options: ResetOptions
    counts: bool
    """Whether it adds to the count of resets, by which a curriculum goes."""

    def part(self, env_ids: list[int], places: Places) -> "Reset":
        seeds = {env_id: self.seeds[env_id] for env_id in env_ids}
        return Reset(env_ids, seeds, self.options, self.counts)

    def run(self, shard: Shard, table: Table) -> Outcome:
        return Outcome(shard.reset(table, self.env_ids, self.seeds, self.options, self.counts))


@dataclass
class Step(RowCommand):
    """Take a step. `actions` holds arrays with a row for each env."""

    actions: Any
    autoreset: Autoreset
    seeds: Mapping[int, int | None] = field()
    only_data: ClassVar[bool] = True
    is_step: ClassVar[bool] = True

    def part(self, env_ids: list[int], places: Places) -> "Step":
        return Step(env_ids, rows_at(self.actions, places), self.autoreset, self.seeds)

    def run(self, shard: Shard, table: Table) -> Outcome:
        return shard.step(table, self.env_ids, self.actions, self.autoreset, self.seeds)

"""All that a shard can be asked to do. A backend carries these, and knows none of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ...spaces.tree import take
from ...spaces.values import ResetOptions, copy_value
from ...wrappers.layers import Env
from ...wrappers.wrapper_state import statistics_stores
from ..batch.layout import Layout
from ..batch.table import RowData, Table
from ..options import Autoreset
from .runner import DefaultOptions, EnvReport, LastResult, Runner
from .shard import Shard

Places = slice | list[int]


@dataclass
class Command:
    """Something to do with some envs of one shard."""

    env_ids: list[int]
    only_data: ClassVar[bool] = False
    """It holds no functions, so a faster pickler will do."""

    def is_only_numbers(self) -> bool:
        """Whether it holds nothing of a user's class either, so that the plain pickler will do."""
        return False

    def run(self, shard: Shard, table: Table) -> object:
        """Do it. If it writes rows, `table` has one for each env."""
        raise NotImplementedError


class Describe(Command):
    """Build only the first env, so that an impossible size can be refused early."""

    def run(self, shard: Shard, table: Table) -> Layout:
        return Layout(shard.build(self.env_ids[0]))


@dataclass
class Build(Command):
    """Build all envs, which must match `layout`. Tells whether any has running statistics."""

    layout: Layout

    def run(self, shard: Shard, table: Table) -> bool:
        shard.build_all(self.layout)
        return any(map(statistics_stores, shard.envs.values()))


@dataclass
class Apply(Command):
    """`function(env)` for each env."""

    function: Callable[[Env], object]

    def run(self, shard: Shard, table: Table) -> list[object]:
        results = []
        for shard.current in self.env_ids:
            results.append(self.function(shard.envs[shard.current]))
        shard.opponents.separate()
        return results


class SampleState(Command):
    """A state from which to tell its space, before any env has been reset."""

    def run(self, shard: Shard, table: Table) -> object:
        return shard.sample_state(self.env_ids[0])


@dataclass
class SetResetOptions(Command):
    """Set the options of resets that are given none."""

    options: DefaultOptions

    def run(self, shard: Shard, table: Table) -> None:
        for runner in shard.each_runner(self.env_ids):
            runner.default_options = self.options


@dataclass
class RepeatReset(Command):
    """Reset a lost env's replacement as that was reset, but with a new seed. It gives no row."""

    options: ResetOptions
    seed: int = 0
    resets: int = 0
    """The lost env's count, which this does not add to."""

    def run(self, shard: Shard, table: Table) -> None:
        for runner in shard.each_runner(self.env_ids):
            runner.resets = self.resets
            runner.reset_env(self.seed, self.options)
            runner.resets = self.resets


@dataclass
class TakeOver(Command):
    """Stand in for lost envs, from their last good rows and reports."""

    last_rows: list[RowData]
    last_reports: list[EnvReport]
    last_turns: list[dict[int, RowData]]

    def run(self, shard: Shard, table: Table) -> None:
        as_table = shard.row_format.table
        for row, runner in enumerate(shard.each_runner(self.env_ids)):
            last = as_table(*self.last_rows[row])
            turns = {player: as_table(*own) for player, own in self.last_turns[row].items()}
            runner.awaits_reset = bool(last["awaits_reset"][0])
            runner.lost = LastResult(last, self.last_reports[row], turns)


class RowCommand(Command):
    """A command that gives a row and a `EnvReport` for each env, in the order of `env_ids`."""

    is_step: ClassVar[bool] = False

    def part(self, env_ids: list[int], places: Places) -> "RowCommand":
        """The command for the envs at these places of its own."""
        raise NotImplementedError

    def play(self, runner: Runner, table: Table, row: int) -> EnvReport:
        """Do it for one env."""
        raise NotImplementedError

    def run(self, shard: Shard, table: Table) -> list[EnvReport]:
        table.raw[:, : shard.row_format.header_width] = 0
        return self._play_all(shard, table)

    def _play_all(self, shard: Shard, table: Table) -> list[EnvReport]:
        runners = shard.each_runner(self.env_ids)
        return [self.play(runner, table, row) for row, runner in enumerate(runners)]


@dataclass
class Reset(RowCommand):
    """Start new episodes."""

    seeds: dict[int, int | None]
    options: ResetOptions
    counts: bool
    """Whether it adds to the count of resets, by which a curriculum goes."""

    def part(self, env_ids: list[int], places: Places) -> "Reset":
        seeds = {env_id: self.seeds[env_id] for env_id in env_ids}
        return Reset(env_ids, seeds, self.options, self.counts)

    def play(self, runner: Runner, table: Table, row: int) -> EnvReport:
        resets = runner.resets
        report = runner.reset(table, row, self.seeds[runner.env_id], copy_value(self.options))
        if not self.counts:
            runner.resets = resets
        return report._replace(resets=runner.resets)


@dataclass
class Step(RowCommand):
    """Take a step. `actions` holds arrays with a row for each env."""

    actions: Any
    autoreset: Autoreset
    only_data: ClassVar[bool] = True
    is_step: ClassVar[bool] = True

    def _sole_array(self) -> Any:
        """All the actions, if they are one array of numbers for one block of agents; else None."""
        actions = self.actions
        array = actions[0].get(()) if type(actions) is tuple and len(actions) == 1 else None
        return None if array is None or array.dtype.hasobject else array

    def is_only_numbers(self) -> bool:
        return self._sole_array() is not None

    def __reduce__(self) -> tuple[Any, tuple[object, ...]]:
        """Several times as fast as a dataclass's own and NumPy's."""
        if (array := self._sole_array()) is None:
            return Step, (self.env_ids, self.actions, self.autoreset)
        parts = array.shape, array.dtype.str, bytearray(array.tobytes())
        return _step_of_array, (self.env_ids, parts, self.autoreset)

    def part(self, env_ids: list[int], places: Places) -> "Step":
        array = self._sole_array()
        own = take(self.actions, places) if array is None else ({(): array[places]},)
        return Step(env_ids, own, self.autoreset)

    def _play_all(self, shard: Shard, table: Table) -> list[EnvReport]:
        runners, first = shard.each_runner(self.env_ids), shard.runners[self.env_ids[0]]
        return first.step_all(runners, table, self.actions, self.autoreset)


def _step_of_array(env_ids: list[int], parts: tuple[Any, ...], autoreset: Autoreset) -> Step:
    return Step(env_ids, ({(): np.ndarray(*parts)},), autoreset)

"""`Runner`: the base of what plays one env of a vector env."""

import itertools
from collections.abc import Callable, Hashable, Iterable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ...spaces.values import ByAgent, ResetOptions, copy_value, keep_value
from ...wrappers.reading.any_api import reader_for
from ..batch.layout import Layout
from ..batch.table import Columns, RowData, RowFormat, Table
from ..options import Autoreset
from .raw_returns import RawReturns
from .state import StateSource, joined, own_state

DefaultOptions = ResetOptions | Callable[[int, int], ResetOptions]


class EpisodeEnd(NamedTuple):
    """The totals of an episode. The pool adds those that it counts."""

    returns: ByAgent
    last_row: RowData | None = None
    """The row as it was, if a reset in the same step has replaced its observations."""
    length: int = 0


class EnvReport(NamedTuple):
    """What a reset or a step gives that has no place in a table."""

    infos: Any
    """None stands for an empty one for each possible agent."""
    state: Any = None
    final_observations: ByAgent | None = None
    final_infos: ByAgent | None = None
    reset_infos: ByAgent | None = None
    final_state: Any = None
    method_masks: ByAgent | None = None
    """From the env's `action_masks()`, if it has one."""
    resets: int = 0
    """If the env was reset: how often it has been in all."""
    ending: EpisodeEnd | None = None

    def with_ending(self, ending: EpisodeEnd) -> "EnvReport":
        """What `_replace` would give, in a third of the time."""
        return tuple.__new__(EnvReport, (*self[:-1], ending))


NOTHING_TO_REPORT = EnvReport(None)


class LastResult(NamedTuple):
    """The last good row and report of an env that was lost with its worker."""

    table: Table
    report: EnvReport
    turns: dict[int, Table]
    """In a turn-based env: the row of each player's last turn."""


class Runner:
    """Plays one env. Each reset or step fills a new row, whose header starts as zeros."""

    wrong_api: ClassVar[str]
    """Where to turn with an env of another API."""

    def __init__(self, env: Any, env_id: int, layout: Layout, state: StateSource) -> None:
        self.env, self.env_id, self.layout, self.state_source = env, env_id, layout, state
        self.reader = reader_for(env)
        self.raw_returns = RawReturns(env)
        self.default_options: DefaultOptions = None
        self.resets = 0
        self.awaits_reset = False
        self.lost: LastResult | None = None
        """Set while the env replaces one that was lost, and the caller has yet to be told."""

    @classmethod
    def row_format(cls, layout: Layout) -> RowFormat:
        """The columns that this kind of runner writes."""
        agents = (len(layout.agents),)
        header: Columns = {
            "rewards": (agents, np.float64),
            **dict.fromkeys(("terminations", "truncations", "alive", "acted"), (agents, bool)),
            **dict.fromkeys(("episode_over", "awaits_reset", "restarted"), ((), bool)),
        }
        return RowFormat(header, cls.columns(layout))

    @staticmethod
    def columns(layout: Layout) -> Columns:
        """Those beyond the header, which must be written in full."""
        raise NotImplementedError

    def reset(self, table: Table, row: int, seed: int | None, options: ResetOptions) -> EnvReport:
        """Start an episode at the caller's wish."""
        table["restarted"][row], self.lost = self.lost is not None, None
        return self.start_episode(table, row, seed, options)

    def start_episode(
        self, table: Table, row: int, seed: int | None, options: ResetOptions
    ) -> EnvReport:
        """Reset the env and write what its agents see."""
        raise NotImplementedError

    def step(self, table: Table, row: int, actions: Any, autoreset: Autoreset) -> EnvReport:
        """Take one step with that row of a batch of actions."""
        raise NotImplementedError

    def step_all(
        self, runners: Iterable[Self], table: Table, actions: Any, autoreset: Autoreset
    ) -> list[EnvReport]:
        """`step` runners that are like this one. A subclass may do some of it for all at once."""
        return [runner.step(table, row, actions, autoreset) for row, runner in enumerate(runners)]

    def reset_env(self, seed: int | None, options: ResetOptions) -> Any:
        """Reset the env itself, whose spaces must then still be the same."""
        if options is None:
            default = self.default_options
            options = copy_value(
                default(self.env_id, self.resets) if callable(default) else default
            )
        with self.raw_returns.starting_episode():
            result = self.reader.reset(seed, options)
        self.resets += 1
        self.layout.check(self.env, self.env_id)
        self.awaits_reset = False
        return result

    def read_state(self, observations: Callable[[], list[Any]]) -> Any:
        """The present state. `observations()` gives one for each possible agent."""
        source = self.state_source
        if source == "observations":
            return joined(self.layout, observations())
        if callable(source):
            return keep_value(source(self.env))
        return own_state(self.env) if source else None

    def episode_end(self, table: Table, row: int) -> EpisodeEnd:
        """To call when the episode is over, before the env is reset."""
        return EpisodeEnd({} if table["restarted"][row] else self.raw_returns.totals())

    def alive_flags(self, agents: Iterable[Hashable]) -> np.ndarray:
        """The column "alive" for these agents."""
        alive = np.zeros(len(self.layout.agents), bool)
        for agent in agents:
            if agent not in self.layout.columns:
                raise ValueError(f"in env {self.env_id}, {agent!r} is not in possible_agents")
            alive[self.layout.columns[agent]] = True
        return alive

    def truncate_lost_episode(self, table: Table, row: int, last: Table) -> list[Hashable]:
        """Truncate the agents that were in play when the env was lost, and list them."""
        alive = table["truncations"][row] = last["alive"][0]
        table["restarted"][row], self.lost = True, None
        return list(itertools.compress(self.layout.agents, alive))

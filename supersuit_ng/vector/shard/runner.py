"""`Runner`: the base of what plays one env of a vector env."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...spaces.values import ByAgent, ResetOptions, copy_value, keep_value
from ...wrappers.reading.any_api import reader_for
from ..options import Autoreset
from ..tables.layout import Layout
from ..tables.table import Columns, RowData, RowFormat, Table
from .global_state import StateSource, joined, own_state
from .raw_returns import RawReturns

DefaultOptions = ResetOptions | Callable[[int, int], ResetOptions]


class EnvReport(NamedTuple):
    """What a reset or a step gives that has no place in a table."""

    infos: Any
    """None stands for an empty one for each possible agent."""
    state: Any = None
    method_masks: ByAgent | None = None
    """From the env's `action_masks()`, if it has one."""
    final_observations: ByAgent | None = None
    final_infos: ByAgent | None = None
    raw_returns: ByAgent | None = None
    """At an episode's end: the returns that an `EpisodeStatistics` has counted."""
    before_reset: "tuple[RowData, EnvReport] | None" = None
    """The row and the report as they were, if a reset in the same step has replaced them."""

    @property
    def of_step(self) -> "EnvReport":
        """The report before any reset in the same step."""
        return self if self.before_reset is None else self.before_reset[1]


NOTHING_TO_REPORT = EnvReport(None)


class LastResult(NamedTuple):
    """The last good row and report of an env that was lost with its worker."""

    table: Table
    report: EnvReport
    turns: dict[int, Table]
    """In a turn-based env: the row of each player's last turn."""


class Runner(ABC):
    """Plays one env. Each reset or step fills a new row, whose header has its usual values."""

    wrong_api: ClassVar[str]
    """Where to turn with an env of another API."""

    def __init__(self, env: Any, env_id: int, layout: Layout, state: StateSource) -> None:
        self.env = env
        self.env_id = env_id
        self.layout = layout
        self.state_source = state
        self.reader = reader_for(env)
        self.raw_returns = RawReturns(env)
        self.default_options: DefaultOptions = None
        self.resets = 0
        self.agents: list[Hashable] = []
        """Who is in play: nobody, between episodes."""
        self.lost: LastResult | None = None
        """Set while the env replaces one that was lost, and the caller has yet to be told."""

    @classmethod
    def row_format(cls, layout: Layout) -> RowFormat:
        """The columns that this kind of runner writes."""
        agents = (len(layout.agents),)
        header: Columns = {
            "rewards": (agents, np.float64),
            "terminations": (agents, bool),
            "truncations": (agents, bool),
            "acted": (agents, bool),
            "alive": (agents, bool),
            "observed": (agents, bool),  # Whose observation is the env's own, and no blank.
            "episode_over": ((), bool),
            "started": ((), bool),  # The row shows the start of an episode.
            "restarted": ((), bool),
            "returns": (agents, np.float64),  # So far, before any reset in this step.
            "lengths": ((), np.int64),
            "resets": ((), np.int64),
        }
        return RowFormat(header, cls.columns(layout), usually_true=("acted", "alive", "observed"))

    @staticmethod
    @abstractmethod
    def columns(layout: Layout) -> Columns:
        """A row's columns beyond the header, which must be written in full."""

    @abstractmethod
    def start_episode(
        self, table: Table, row: int, seed: int | None, options: ResetOptions
    ) -> EnvReport:
        """Reset the env, and write what its agents see."""

    @abstractmethod
    def play(self, table: Table, row: int, actions: Any) -> EnvReport:
        """Step the env with one item of `actions_by_env`, and write what comes of it."""

    def actions_by_env(self, actions: Any) -> Iterable[Any]:
        """A batch of actions, row by row."""
        return actions

    @abstractmethod
    def end_lost_episode(self, table: Table, row: int, lost: LastResult) -> EnvReport:
        """Write a last step for `agents`, who were in play when the env was lost."""

    def reset(self, table: Table, row: int, seed: int | None, options: ResetOptions) -> EnvReport:
        """Start an episode, with no step before it."""
        table["acted"][row] = False
        table["restarted"][row] = self.lost is not None
        self.lost = None
        table["started"][row] = True
        return self.start_episode(table, row, seed, options)

    def step(
        self, table: Table, row: int, actions: Any, autoreset: Autoreset, seed: int | None
    ) -> EnvReport:
        """Take one step, or the reset that "NextStep" has put off, which gets `seed`."""
        if not self.agents:
            return self.reset(table, row, seed, None)
        if self.lost is None:
            report = self.play(table, row, actions)
            if self.agents:
                return report
            report = report._replace(raw_returns=self.raw_returns.totals())
        else:
            table["restarted"][row] = True
            table["truncations"][row] = self.flags(self.agents)
            table["acted"][row] = False
            table["alive"][row] = False
            report = self.end_lost_episode(table, row, self.lost)
            self.lost = None
            self.agents = []
        table["episode_over"][row] = True
        if autoreset != "SameStep":
            return report
        before_reset = table.rows(row), report
        table["started"][row] = True
        return self.start_episode(table, row, None, None)._replace(before_reset=before_reset)

    def take_over(self, last: LastResult) -> None:
        """Stand in for an env that was lost after this result."""
        self.lost = last
        self.agents = list(itertools.compress(self.layout.agents, last.table["alive"][0]))

    def reset_env(self, seed: int | None, options: ResetOptions) -> Any:
        """Reset the env itself, whose spaces must then still be the same."""
        if options is None:
            default = self.default_options
            options = default(self.env_id, self.resets) if callable(default) else default
        self.raw_returns.before_reset()
        result = self.reader.reset(seed, copy_value(options))
        self.raw_returns.after_reset()
        self.resets += 1
        self.layout.check(self.env, self.env_id)
        return result

    def read_state(self, observations: Callable[[], list[Any]]) -> Any:
        """The present state. `observations()` gives one for each possible agent."""
        source = self.state_source
        if source == "observations":
            return joined(self.layout, observations())
        if callable(source):
            return keep_value(source(self.env))
        return own_state(self.env) if source else None

    def flags(self, agents: Iterable[Hashable]) -> list[bool]:
        """A flag for each possible agent, which is true for these."""
        flags = [False] * len(self.layout.agents)
        for agent in agents:
            if agent not in self.layout.columns:
                raise ValueError(f"in env {self.env_id}, {agent!r} is not in possible_agents")
            flags[self.layout.columns[agent]] = True
        return flags

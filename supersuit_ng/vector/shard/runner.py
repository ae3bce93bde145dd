"""`Runner`: the base of what plays one env of a vector env."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from typing import Any, ClassVar

from ...spaces.values import ByAgent, ResetOptions, copy_value, keep_value
from ..events import Event
from ..tables.layout import Layout
from ..tables.table import Columns
from .global_state import StateSource, own_state
from .raw_returns import RawReturns


class Runner(ABC):
    """Plays one env. Each reset or step fills a row of an event, which has the usual values."""

    wrong_api: ClassVar[str]
    """Where to turn with an env of another API."""
    reader_type: ClassVar[Any]

    def __init__(self, env: Any, env_id: int, layout: Layout, state: StateSource) -> None:
        self.env = env
        self.env_id = env_id
        self.layout = layout
        self.state_source = state
        self.reader = self.reader_type(env)
        self._raw_returns = RawReturns.of(env)
        self._reads_state = bool(state) and state != "observations"
        self._reports_more = self._reads_state or self.reader.method_masks is not None
        self.no_rewards = [0.0] * len(layout.agents)
        self.agents: list[Hashable] = []
        """Who is in play: nobody, between episodes."""

    @staticmethod
    @abstractmethod
    def columns(layout: Layout) -> Columns:
        """A row's columns beyond the header, which must be written in full."""

    @abstractmethod
    def start_episode(
        self, event: Event, row: int, seed: int | None, options: ResetOptions
    ) -> None:
        """Reset the env, and write what its agents see."""

    @abstractmethod
    def actions_by_env(self, actions: Any) -> Iterable[Any]:
        """A batch of actions, row by row."""

    @abstractmethod
    def play(self, event: Event, row: int, actions: Any) -> list[Any]:
        """Step the env with one item of `actions_by_env`. Writes all but the rewards it gives."""

    @abstractmethod
    def write_blanks(self, event: Event, row: int) -> None:
        """Write the observations of a row in which nobody sees anything."""

    def end_lost_episode(self, event: Event, row: int) -> list[Any]:
        """Write a last step for `agents`, who were in play when the env was lost."""
        event["truncations"][row] = event["observed"][row] = self.flags(self.agents)
        event["acted"][row] = event["alive"][row] = False
        event["episode_over"][row] = True
        self.write_blanks(event, row)
        self.agents = []
        return self.no_rewards

    def end_episode(self, event: Event, row: int) -> None:
        """Write that the episode is over, with what any `EpisodeStatistics` has counted."""
        event["episode_over"][row] = True
        for agent, total in self._raw_returns.totals().items() if self._raw_returns else ():
            if agent in self.layout.columns:
                event["counted_returns"][row, self.layout.columns[agent]] = total

    def reset_env(self, seed: int | None, options: ResetOptions) -> Any:
        """Reset the env itself, whose spaces must then still be the same."""
        with self._raw_returns.counting_anew() if self._raw_returns else contextlib.nullcontext():
            result = self.reader.reset(seed, options and copy_value(options))
        self.layout.check(self.env, self.env_id)
        return result

    def read_state(self) -> Any:
        """The present state, from the env or from the function that `state=` gave."""
        source = self.state_source
        return keep_value(source(self.env)) if callable(source) else own_state(self.env)

    def last_method_masks(self, agents: list[Hashable]) -> ByAgent:
        """For a wrapper that shows finished agents their masks. An env need not have any."""
        with contextlib.suppress(ValueError):
            return self.reader.method_masks(agents) if agents else {}
        return {}

    def flags(self, agents: Iterable[Hashable]) -> list[bool]:
        """A flag for each possible agent, which is true for these."""
        flags = [False] * len(self.layout.agents)
        for agent in agents:
            if agent not in self.layout.columns:
                raise ValueError(f"in env {self.env_id}, {agent!r} is not in possible_agents")
            flags[self.layout.columns[agent]] = True
        return flags

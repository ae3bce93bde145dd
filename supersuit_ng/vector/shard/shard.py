"""`Shard`: a few envs, and the only kind of object that touches them."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from ...wrappers.layers import api_of
from ...wrappers.wrapper_state import statistics_stores
from ..batch.layout import Layout
from ..batch.table import Columns, Table
from ..errors import logger
from ..factories import Factories


class Runner:
    """Plays one env, and writes what happens into its row of the table.

    A subclass says how. What it returns from `reset` and `step` goes to the caller beside the row.
    """

    apis: ClassVar[tuple[str, ...]]
    wrong_api: ClassVar[str]
    """Where to turn with an env of another API."""

    def __init__(self, env: Any, env_id: int, layout: Layout, row: Table) -> None:
        self.env, self.env_id, self.layout, self.row = env, env_id, layout, row
        self.lost = False
        """The env replaces one that was lost, and the caller has yet to be told."""
        self.last_report: Any = None

    @staticmethod
    def columns(layout: Layout) -> Columns:
        """The columns that this kind of runner writes."""
        agents = (len(layout.agents),)
        return {
            "rewards": (agents, np.float64),
            "terminations": (agents, bool),
            "truncations": (agents, bool),
            "alive": (agents, bool),
            "episode_over": ((), bool),
            "awaits_reset": ((), bool),
            "restarted": ((), bool),
        }

    def clear_results(self) -> None:
        """No reward, no flag: what a reset leaves, and what a step starts from."""
        for name in ("rewards", "terminations", "truncations", "episode_over", "restarted"):
            self.row[name].fill(0)

    def reset_env(self, seed: int | None, options: Any) -> Any:
        """Reset the env itself, whose spaces must then still be the same."""
        result = self.env.reset(seed=seed, options=options)
        self.layout.check(self.env, self.env_id)
        self.row["awaits_reset"][0] = False
        return result

    def mark_alive(self, agents: Iterable[Hashable]) -> None:
        """Write who is in play."""
        alive = self.row["alive"][0]
        alive[:] = False
        for agent in agents:
            if agent not in self.layout.columns:
                raise ValueError(f"in env {self.env_id}, {agent!r} is not in possible_agents")
            alive[self.layout.columns[agent]] = True

    def confess_loss(self) -> list[Hashable]:
        """Truncate the agents that were in play when the env was lost, and list them."""
        alive = self.row["truncations"][0] = self.row["alive"][0].copy()
        self.row["restarted"][0], self.lost = True, False
        self.mark_alive([])
        return list(itertools.compress(self.layout.agents, alive))

    def reset(self, seed: int | None, options: Any, *settings: Any) -> Any:
        """Start an episode at the caller's wish."""
        self.clear_results()
        self.row["restarted"][0], self.lost = self.lost, False
        return self.first_report(seed, options, *settings)

    def first_report(self, seed: int | None, options: Any, *settings: Any) -> Any:
        """Reset the env and write its row."""
        raise NotImplementedError

    def step(self, actions: Any, index: int, *settings: Any) -> Any:
        """Take one step with the `index`-th of a batch of actions."""
        raise NotImplementedError


class Shard:
    """Builds some envs, and runs requests on them. Every backend holds the same shards."""

    def __init__(self, runner_type: type[Runner], factories: Factories) -> None:
        self._runner_type, self._factories = runner_type, factories
        self.env_ids = factories.env_ids
        self.current: int | None = None
        """The env being worked on, to blame for an exception."""
        self._envs: dict[int, Any] = {}
        self._runners: dict[int, Runner] = {}

    def _each(self, env_ids: Sequence[int]) -> Iterator[int]:
        for self.current in env_ids:
            yield self.current
        self.current = None

    def _build(self, env_id: int) -> None:
        env = self._factories[env_id]()
        api = api_of(env)
        self._envs[env_id] = env
        for store in statistics_stores(env):
            store.base_origin = "initial"
        if api not in self._runner_type.apis:
            raise TypeError(f"{env} is an env of the {api} API. {self._runner_type.wrong_api}")

    def describe(self) -> Layout:
        """Build only the first env, so that an impossible size can be refused early."""
        self.current = self.env_ids[0]
        self._build(self.current)
        layout, self.current = Layout(self._envs[self.current]), None
        return layout

    def attach(self, layout: Layout, raw: np.ndarray) -> None:
        """Build the other envs. `raw` holds the rows of all of them."""
        self.raw, columns, distinct = raw, self._runner_type.columns(layout), set()
        for row, env_id in enumerate(self._each(self.env_ids)):
            if env_id not in self._envs:
                self._build(env_id)
            env = self._envs[env_id]
            if id(env.unwrapped) in distinct:
                raise ValueError("make_env returned the same env twice; it must build a new one")
            distinct.add(id(env.unwrapped))
            layout.check(env, env_id)
            table = Table(columns, raw[row : row + 1])
            self._runners[env_id] = self._runner_type(env, env_id, layout, table)

    def reset(self, env_ids: list[int], seeds: Any, options: Any, *settings: Any) -> Any:
        """Reset some envs; a report for each."""
        return [
            self._runners[env_id].reset(seeds[index], options[index], *settings)
            for index, env_id in enumerate(self._each(env_ids))
        ]

    def step(self, env_ids: list[int], actions: Any, *settings: Any) -> list[Any]:
        """Step some envs; a report for each."""
        return [
            self._runners[env_id].step(actions, index, *settings)
            for index, env_id in enumerate(self._each(env_ids))
        ]

    def observe(self, env_ids: list[int], agent: Any) -> list[Any]:
        """Have some AEC envs write what one agent sees."""
        runners: Any = self._runners
        return [runners[env_id].observe(agent) for env_id in self._each(env_ids)]

    def apply(self, env_ids: list[int], function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(env, *arguments)` for some envs."""
        return [function(self._envs[env_id], *arguments) for env_id in self._each(env_ids)]

    def take_over(self, env_ids: list[int], seeds: list[int], rows: Any, reports: Any) -> None:
        """Stand in for lost envs, from their last good rows and reports."""
        for index, env_id in enumerate(self._each(env_ids)):
            runner = self._runners[env_id]
            runner.reset_env(seeds[index], None)
            runner.row.raw[0] = rows[index]
            runner.lost, runner.last_report = True, reports[index]

    def close(self) -> None:
        """Close each env once, whatever the others do."""
        while self._envs:
            env_id = next(iter(self._envs))
            try:
                self._envs.pop(env_id).close()
            except Exception:
                logger.exception("env %d raised in close()", env_id)

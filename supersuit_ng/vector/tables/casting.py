"""Putting values into batches without changing their meaning."""

import itertools
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from ...spaces.compare import AgentSpaces
from ...spaces.fitting import NUMBERS, as_number, fitted_leaf, misfit_text
from ...spaces.objects import as_tuples, blank_observation
from ...spaces.tree import Path, build_value, leaves, part_at
from ...spaces.values import ByAgent, copy_value, keep_value
from ..events import Event

# Stacking larger arrays before they are written takes longer than the calls that it saves.
_MOST_STACKED = 4096

Index = int | tuple[int, int]


class ObservationWriter:
    """Copies observations of one space into the columns `name` of events, or refuses them."""

    def __init__(self, name: Hashable, spaces: AgentSpaces) -> None:
        self._name = name
        self._spaces = spaces
        self._space = space = spaces.observation
        self._leaves = [((name, path), path, leaf) for path, leaf in leaves(space)]
        self.plain_format = (space.shape, space.dtype) if isinstance(space, Box) else None
        """An array with this shape and dtype needs no fitting."""
        self._stacks = isinstance(space, Box) and space.low.size <= _MOST_STACKED

    def write(self, event: Event, index: Index, obs: Any, agent: Hashable, env_id: int) -> None:
        """Copy a value into a row."""
        for name, path, leaf in self._leaves:
            is_plain = type(obs) is np.ndarray and (obs.shape, obs.dtype) == self.plain_format
            event[name][index] = (
                obs if is_plain else self._fitted_leaf(obs, path, leaf, agent, env_id)
            )

    def write_all(
        self, event: Event, row: int, observations: ByAgent, agents: list[Hashable], env_id: int
    ) -> None:
        """Copy in those of `agents`, side by side."""
        values = [*map(observations.get, agents)]
        if self._stacks:
            try:
                stacked = np.array(values)
            except (ValueError, TypeError, RuntimeError):
                stacked = np.empty(0)
            if (stacked.shape[1:], stacked.dtype) == self.plain_format:
                event[self._name, ()][row] = stacked
                return
        for place, obs in enumerate(values):
            self.write(event, (row, place), obs, agents[place], env_id)

    def fitted(self, obs: Any, agent: Hashable, env_id: int) -> Any:
        """A copy of an observation as a row would give it."""
        return build_value(
            self._space,
            lambda path, leaf: copy_value(self._fitted_leaf(obs, path, leaf, agent, env_id)),
        )

    def _fitted_leaf(self, obs: Any, path: Path, leaf: Space, agent: Hashable, env_id: int) -> Any:
        if obs is None:
            raise ValueError(f"in env {env_id}, the live agent {agent!r} got no observation")
        try:
            return fitted_leaf(part_at(obs, path), leaf)
        except (ValueError, TypeError, LookupError) as error:
            text = misfit_text(agent, path, self._space, error)
            raise ValueError(f"in env {env_id}, {text}") from None

    @cached_property
    def blank(self) -> Any:
        """What an absent agent is shown."""
        return blank_observation(*self._spaces)


def read_space(
    event: Event, name: Hashable, space: Space, index: Any = slice(None), path: Path = ()
) -> Any:
    """A copy of part of the columns that `space_columns` made, nested like `space`."""
    if (name, path) not in event:
        return build_value(space, lambda below, leaf: read_space(event, name, leaf, index, below))
    part = event[name, path][index]
    if space.shape is None:
        return keep_value(as_tuples(part))
    return part.copy() if isinstance(space, Discrete) else np.array(part, order="C")


def reward_rows(rows: list[list[Any]], agents: list[Hashable], env_ids: list[int]) -> np.ndarray:
    """Each env's reward for each agent, as one array. PettingZoo allows an array of one number."""
    if not NUMBERS.issuperset(map(type, itertools.chain.from_iterable(rows))):
        rows = [
            [
                as_number(r, f"in env {env_id}, the vector env", a)
                for r, a in zip(row, agents, strict=True)
            ]
            for row, env_id in zip(rows, env_ids, strict=True)
        ]
    return np.array(rows, np.float64)

"""Putting values into batches without changing their meaning."""

import itertools
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, Space

from ...spaces.fitting import NUMBERS, as_number, fitted_leaf, misfit_text
from ...spaces.objects import as_tuples, blank_entry
from ...spaces.tree import Path, build_value, leaves, part_at
from ...spaces.values import ByAgent, copy_value, keep_value
from .table import Table

Index = int | tuple[int, int]


class ObservationWriter:
    """Copies observations of one space into the columns `name` of tables, or refuses them."""

    def __init__(self, name: Hashable, space: Space) -> None:
        self._name = name
        self._space = space
        self._leaves: list[tuple[Hashable, Path, Any]] = [
            ((name, path), path, leaf) for path, leaf in leaves(space)
        ]

    def write(self, table: Table, index: Index, obs: Any, agent: Hashable, env_id: int) -> None:
        """Copy one in."""
        for name, path, leaf in self._leaves:
            table[name][index] = self._fitted_leaf(obs, path, leaf, agent, env_id)

    def write_all(
        self, table: Table, row: int, observations: ByAgent, agents: list[Hashable], env_id: int
    ) -> None:
        """Copy in those of `agents`, side by side."""
        for name, path, leaf in self._leaves:
            column = table[name][row]
            shape = column.shape[1:]
            dtype = column.dtype
            for place, agent in enumerate(agents):
                obs = observations.get(agent)
                if type(obs) is not np.ndarray or obs.shape != shape or obs.dtype != dtype or path:
                    obs = self._fitted_leaf(obs, path, leaf, agent, env_id)
                column[place] = obs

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
        """The value that is nearest zero."""
        return blank_entry(self._space)

    def read(self, table: Table, index: Index) -> Any:
        """A copy of what was written."""
        return read_space(table, self._name, self._space, index)


def read_space(table: Table, name: Hashable, space: Space, index: Any = slice(None)) -> Any:
    """A copy of part of the columns that `space_columns` made, nested like `space`."""

    def read(path: Path, leaf: Space) -> Any:
        part = table[name, path][index]
        if leaf.shape is None:
            return keep_value(as_tuples(part))
        return part.copy() if isinstance(leaf, Discrete) else np.array(part, order="C")

    return build_value(space, read)


def write_rewards(
    column: np.ndarray, row: int, rewards: ByAgent, agents: list[Hashable], env_id: int
) -> None:
    """Copy in each agent's reward, or zero. PettingZoo allows an array of one number, too."""
    listed = list(map(rewards.get, agents, itertools.repeat(0)))
    if NUMBERS.issuperset(map(type, listed)):
        column[row] = listed
    else:
        user = f"in env {env_id}, the vector env"
        column[row] = [as_number(r, user, agent) for r, agent in zip(listed, agents, strict=True)]

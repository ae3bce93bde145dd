"""Putting values into batches without changing their meaning."""

import itertools
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from ...spaces.fitting import NUMBERS, as_number, fitted_leaf, misfit_text
from ...spaces.objects import as_tuples, blank_entry
from ...spaces.tree import Path, build_value, leaves, part_at
from ...spaces.values import ByAgent, copy_value, keep_value
from .table import Table

Index = int | tuple[int, int]


class ObservationWriter:
    """Copies one env's observations of one space into the columns `name` of tables."""

    def __init__(self, name: Hashable, space: Space, env_id: int) -> None:
        self._name, self._space, self._env_id = name, space, env_id
        self._leaves: list[tuple[Hashable, Path, Space, object]] = [
            ((name, path), path, leaf, leaf.shape) for path, leaf in leaves(space)
        ]

    def write(self, table: Table, index: Index, obs: Any, agent: Hashable) -> None:
        """Copy an observation in, or refuse it."""
        for name, path, leaf, shape in self._leaves:
            column = table[name]
            value = obs
            is_exact = type(obs) is np.ndarray and obs.shape == shape and obs.dtype == column.dtype
            if path or not is_exact:
                value = self._fitted_leaf(obs, path, leaf, agent)
            column[index] = value

    def fitted(self, obs: Any, agent: Hashable) -> Any:
        """A copy of an observation as a row would give it."""
        return build_value(
            self._space, lambda path, leaf: copy_value(self._fitted_leaf(obs, path, leaf, agent))
        )

    def _fitted_leaf(self, obs: Any, path: Path, leaf: Space, agent: Hashable) -> Any:
        try:
            return fitted_leaf(part_at(obs, path), leaf)
        except (ValueError, TypeError, LookupError) as error:
            text = misfit_text(agent, path, self._space, error)
            raise ValueError(f"in env {self._env_id}, {text}") from None

    @cached_property
    def _blank(self) -> Any:
        return blank_entry(self._space)

    def clear(self, table: Table, index: Index) -> None:
        """Write the value that is nearest zero."""
        self.write(table, index, self._blank, None)

    def read(self, table: Table, index: Index) -> Any:
        """A copy of what was written."""
        return read_space(table, self._name, self._space, index)


def read_space(table: Table, name: Hashable, space: Space, index: Any = slice(None)) -> Any:
    """A copy of part of the columns that `space_columns` made, nested like `space`."""

    def read(path: Path, leaf: Space) -> Any:
        part = table[name, path][index]
        return keep_value(as_tuples(part)) if leaf.shape is None else part.copy()

    return build_value(space, read)


class SmallRows:
    """Gathers small arrays as bytes, in half the time of stacking them, and writes all at once."""

    def __init__(self, column: np.ndarray) -> None:
        # NumPy's own object for the dtype, which nearly every array has.
        self._column, self._dtype, self._shape = (
            column,
            np.dtype(column.dtype.str),
            column.shape[2:],
        )
        self._rows: list[int] = []
        self._copies: list[bytes] = []

    def add(self, row: int, values: list[Any]) -> bool:
        """Copy all agents' arrays. False, unless all are contiguous and fit exactly."""
        dtype, shape = self._dtype, self._shape
        try:
            for value in values:
                if value.dtype is not dtype:  # The arrays of a copied env have an equal one.
                    if value.dtype != dtype:
                        return False
                    dtype = value.dtype
                if value.shape != shape:
                    return False
            self._copies.append(b"".join(values))
        except (AttributeError, TypeError):
            return False
        self._rows.append(row)
        return True

    def write(self) -> None:
        """Write the rows that were added."""
        if count := len(self._rows):
            column = self._column
            batch = np.ndarray((count, *column.shape[1:]), column.dtype, b"".join(self._copies))
            column[slice(None) if count == len(column) else self._rows] = batch


def write_stacked(column: np.ndarray, row: int, values: list[Any]) -> bool:
    """Write all agents' small arrays at once. False, unless all have the very shape and dtype."""
    try:
        stacked = np.array(values)
    except ValueError:
        return False
    if stacked.shape != column.shape[1:] or stacked.dtype != column.dtype:
        return False
    column[row] = stacked
    return True


def write_each(column: np.ndarray, row: int, values: list[Any]) -> bool:
    """`write_stacked` for large arrays, which are not worth copying twice."""
    shape, dtype = column.shape[2:], column.dtype
    for place, value in enumerate(values):
        if type(value) is not np.ndarray or value.shape != shape or value.dtype != dtype:
            return False
        column[row, place] = value
    return True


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

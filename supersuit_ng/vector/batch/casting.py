"""Putting values into batches without changing their meaning."""

import itertools
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from ...spaces.bounds import blank
from ...spaces.tree import build_value, leaves, part_at, path_text
from ...spaces.values import ByAgent
from .table import Table

Index = int | tuple[int, int]


def cast_exactly(value: Any, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """`value` as an array of that shape and dtype. Only the rounding of floats may be lost."""
    array = np.asarray(value)
    if array.shape != shape:
        raise ValueError(f"its shape is {array.shape}, not {shape}")
    if array.dtype == dtype:
        return array
    if array.dtype.kind not in "biuf":
        raise ValueError(f"it is not made of numbers: {value!r}")
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
    changed = np.isinf(cast) & np.isfinite(array) if dtype.kind == "f" else cast != array
    if changed.any():
        raise ValueError(f"{dtype} can't hold its value {array[changed].flat[0]}")
    return cast


def misfit_reason(error: Exception) -> str:
    """Why `cast_exactly`, or the search for the part to give it, failed."""
    return str(error) if isinstance(error, ValueError) else "there is no such part"


class ObservationWriter:
    """Copies one env's observations of one space into the columns `name` of tables."""

    def __init__(self, name: Hashable, space: Space, env_id: int) -> None:
        self._name, self._space, self._env_id = name, space, env_id
        self._leaves = [
            ((name, path), path, leaf.shape or (), leaf.dtype) for path, leaf in leaves(space)
        ]

    def write(self, table: Table, index: Index, obs: Any, agent: Hashable) -> None:
        """Copy an observation in, or refuse it."""
        for column, path, shape, dtype in self._leaves:
            try:
                value = part_at(obs, path) if path else obs
                if type(value) is not np.ndarray or value.shape != shape or value.dtype != dtype:
                    value = cast_exactly(value, shape, np.dtype(dtype))
            except (ValueError, TypeError, LookupError) as error:
                raise ValueError(
                    f"in env {self._env_id}, the observation{path_text(path)} of agent {agent!r} "
                    f"does not fit its space {self._space}: {misfit_reason(error)}"
                ) from None
            table[column][index] = value

    @cached_property
    def _blank(self) -> Any:
        return blank(self._space)

    def clear(self, table: Table, index: Index) -> None:
        """Write the value that is nearest zero."""
        self.write(table, index, self._blank, None)

    def read(self, table: Table, index: Index) -> Any:
        """A copy of what was written."""
        return read_space(table, self._name, self._space, index)


def read_space(table: Table, name: Hashable, space: Space, index: Any = slice(None)) -> Any:
    """A copy of part of the columns that `space_columns` made, nested like `space`."""
    return build_value(space, lambda path, _: table[name, path][index].copy())


def write_rewards(
    column: np.ndarray, row: int, rewards: ByAgent, agents: list[Hashable], env_id: int
) -> None:
    """Copy in each agent's reward, or zero. PettingZoo allows an array of one number, too."""
    listed = list(map(rewards.get, agents, itertools.repeat(0)))
    try:
        if None not in listed:
            column[row] = listed
            return
    except (ValueError, TypeError):
        pass
    for place, reward in enumerate(listed):
        array = np.asarray(reward)
        if array.size != 1 or array.dtype.kind not in "biuf":
            raise ValueError(
                f"in env {env_id}, the reward of agent {agents[place]!r} is {reward!r}, "
                "not one number"
            )
        column[row, place] = array.item()

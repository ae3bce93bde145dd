"""Reading what a `BatchedEnv` returns."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ...spaces.fitting import cast_exactly
from ...spaces.tree import Path, part_at, path_text
from ...spaces.values import as_array, keep_value

Rows = slice | np.ndarray
"""Picks some envs from a batch of all."""


def part_of(values: Any, agent: Hashable, what: str, path: Path = ()) -> np.ndarray:
    """One agent's batch, or a leaf of it."""
    try:
        return as_array(part_at(values[agent], path))
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"the simulator's {what} must be a dict by agent, of arrays with a row for each env, "
            f"but agent {agent!r} has none{path_text(path) and ' at '}{path_text(path)}: {error!r}"
        ) from None


def shaped(batch: np.ndarray, shape: tuple[int, ...], owner: str) -> np.ndarray:
    """A batch of numbers in `shape`, from which it may differ by axes of length 1."""
    sizes = [[size for size in own if size != 1] for own in (batch.shape[1:], shape[1:])]
    if batch.shape[:1] != shape[:1] or sizes[0] != sizes[1] or batch.dtype.kind not in "biuf":
        raise ValueError(
            f"the simulator's {owner} must be numbers of the shape {shape}, not {batch.dtype} of "
            f"the shape {batch.shape}"
        )
    return batch.reshape(shape)


def cast(batch: np.ndarray, dtype: np.dtype, owner: str) -> np.ndarray:
    """A batch that means the same in `dtype`."""
    try:
        return cast_exactly(batch, dtype)
    except ValueError as error:
        raise ValueError(f"the simulator's {owner} does not fit its space: {error}") from None


def by_agent(values: Any, agents: Sequence[Hashable], num_envs: int, what: str) -> np.ndarray:
    """Rewards or flags as `[envs, agents]`."""

    def column(batch: np.ndarray, owner: str) -> np.ndarray:
        return shaped(batch if batch.ndim else np.full(num_envs, batch), (num_envs,), owner)

    if not isinstance(values, Mapping):
        return column(as_array(values), what)[:, None].repeat(len(agents), axis=1)
    columns = [column(part_of(values, a, what), f"{what} for agent {a!r}") for a in agents]
    return np.stack(columns, axis=1)


def by_env(value: Any, num_envs: int, rows: Rows) -> list[Any]:
    """Infos as a list, with those of each of some envs. What has no row for each counts for all."""
    env_ids = np.arange(num_envs)[rows].tolist()
    if isinstance(value, Mapping):
        columns = [by_env(part, num_envs, rows) for part in value.values()]
        by_row = zip(*columns, strict=True) if columns else [()] * len(env_ids)
        return [dict(zip(value, row, strict=True)) for row in by_row]
    if tuple(getattr(value, "shape", ()))[:1] == (num_envs,):
        return list(as_array(value)[rows].copy())
    if isinstance(value, list) and len(value) == num_envs:
        return [keep_value(value[env_id]) for env_id in env_ids]
    return [keep_value(value)] * len(env_ids)

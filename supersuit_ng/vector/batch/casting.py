"""Putting values into batches without changing their meaning."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from ...spaces.bounds import blank
from ...spaces.tree import leaves, part_at, path_text
from .table import Table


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


class Slot:
    """The place of one agent's observation in one env's row."""

    def __init__(self, table: Table, name: Hashable, space: Space, *index: int) -> None:
        self._space = space
        place: Any = (*index, ...)
        views = [(path, table[name, path][place]) for path, _ in leaves(space)]
        self._views = [(path, view, view.shape, view.dtype) for path, view in views]

    def write(self, obs: Any, env_id: int, agent: Hashable) -> None:
        """Copy an observation in, or refuse it."""
        for path, view, shape, dtype in self._views:
            try:
                value = part_at(obs, path) if path else obs
                if type(value) is not np.ndarray or value.shape != shape or value.dtype != dtype:
                    value = cast_exactly(value, shape, dtype)
            except (ValueError, TypeError, LookupError) as error:
                raise ValueError(
                    f"in env {env_id}, the observation{path_text(path)} of agent {agent!r} does "
                    f"not fit its space {self._space}: {misfit_reason(error)}"
                ) from None
            view[...] = value

    def clear(self) -> None:
        """Show the value that is nearest zero."""
        self.write(blank(self._space), -1, None)


class Stripe:
    """All agents' places at once, where each shows one small array. It saves a call for each."""

    def __init__(self, view: np.ndarray, agents: list[Hashable]) -> None:
        self._view, self._agents = view, agents

    def write(self, observations: dict[Hashable, Any]) -> bool:
        """False, with nothing written, unless all fit exactly. Their `Slot`s then say why."""
        try:
            batch = np.array([observations[agent] for agent in self._agents])
        except (KeyError, ValueError):
            return False
        fits = batch.shape == self._view.shape and batch.dtype == self._view.dtype
        if fits:
            self._view[...] = batch
        return fits


def write_rewards(view: np.ndarray, rewards: list[Any], env_id: int, agents: list[Any]) -> None:
    """Copy in one reward for each agent. PettingZoo allows an array of one number, too."""
    try:
        if None not in rewards:
            view[:] = rewards
            return
    except (ValueError, TypeError):
        pass
    for column, reward in enumerate(rewards):
        array = np.asarray(reward)
        if array.size != 1 or array.dtype.kind not in "biuf":
            raise ValueError(
                f"in env {env_id}, the reward of agent {agents[column]!r} is {reward!r}, "
                "not one number"
            )
        view[column] = array.item()

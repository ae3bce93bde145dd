"""The global state of an env, from wherever `state=` says."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Box, Space

from ...spaces.bounds import dtype_range
from ...spaces.fitting import as_numbers
from ...spaces.flattening import checked_flattened, flat_space
from ...spaces.objects import has_objects
from ...spaces.tree import ordered_dict_space
from ...spaces.values import keep_value
from ..tables.layout import Layout

StateSource = bool | Literal["observations"] | Callable[[Any], Any]


def checked_source(state: Any) -> StateSource:
    """A `state` argument, if it is one that a vector env takes."""
    if callable(state) or (isinstance(state, str) and state == "observations"):
        return state
    if state is None or isinstance(state, (bool, int, np.bool_, np.integer)):
        return bool(state)
    error = ValueError if isinstance(state, str) else TypeError
    raise error(
        f"state must be True, False, 'observations' or a function of the env, not {state!r}"
    )


def own_state(env: Any) -> Any:
    """A copy of the env's `state()`."""
    try:
        return keep_value(env.state())
    except Exception as error:
        kind = NotImplementedError if isinstance(error, NotImplementedError) else RuntimeError
        raise kind(
            f"the env's state() raised {error!r}. In place of state=True, pass "
            "state='observations' or a function of the env"
        ) from error


def joined_space(layout: Layout) -> Space:
    """The space of all agents' observations, flattened and joined."""
    for agent, pair in layout.spaces.items():
        if has_objects(pair.observation):
            raise ValueError(
                f"state='observations' can't join those of agent {agent!r}, which are "
                f"{pair.observation}. Pass a function of the env"
            )
    everyone = spaces.Tuple(pair.observation for pair in layout.spaces.values())
    return flat_space("state='observations'", everyone)


def joined(layout: Layout, observations: list[Any]) -> np.ndarray:
    """One observation for each possible agent, as a member of `joined_space`."""
    parts = [
        checked_flattened(layout.spaces[a].observation, obs, f"the observation of agent {a!r}")
        for a, obs in zip(layout.agents, observations, strict=True)
    ]
    return np.concatenate(parts)


def space_like(state: Any) -> Space:
    """The widest space with the nesting, shapes and dtypes of `state`."""
    if isinstance(state, dict):
        return ordered_dict_space({key: space_like(part) for key, part in state.items()})
    if isinstance(state, tuple):
        return spaces.Tuple(map(space_like, state))
    array: Any = as_numbers(state)
    if not hasattr(state, "dtype") and array.dtype.kind == "i":  # A 0 may be followed by a 0.25.
        array = array.astype(np.float64)
    low, high = (-np.inf, np.inf) if array.dtype.kind == "f" else dtype_range(array.dtype)
    return Box(low, high, array.shape, array.dtype)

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
from ...spaces.tree import ordered_dict_space, stack_values
from ...spaces.values import copy_value, keep_value
from ..events import Event
from ..tables.casting import read_space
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


def joined(layout: Layout, observations: list[Any], rows: tuple[int, ...] = ()) -> np.ndarray:
    """Each possible agent's observation, or batch of `rows`, as members of `joined_space`."""
    parts = [
        checked_flattened(
            layout.spaces[a].observation, obs, f"the observation of agent {a!r}", rows
        )
        for a, obs in zip(layout.agents, observations, strict=True)
    ]
    return np.concatenate(parts, axis=-1)


def joined_states(layout: Layout, event: Event) -> np.ndarray:
    """`joined` for each row of an event."""
    observations = [
        read_space(event, block, layout.spaces[agent].observation, np.s_[:, place])
        for agent, (block, place) in layout.places.items()
    ]
    return joined(layout, observations, (len(event["env_ids"]),))


def stacked_states(states: list[Any]) -> Any:
    """Several envs' states as a batch. Unless they are arrays, and alike, they stay a list."""
    forms = {(type(own), own.shape, own.dtype) if hasattr(own, "dtype") else None for own in states}
    if len(forms) == 1 and isinstance(states[0], (np.ndarray, np.generic)):
        return np.array(states)
    if states and all([type(own) is dict and own and [*own] == [*states[0]] for own in states]):
        return {key: stacked_states([own[key] for own in states]) for key in states[0]}
    return states


def batched_states(states: Any) -> Any:
    """A column of states as new arrays."""
    if isinstance(states, dict):
        return {key: batched_states(part) for key, part in states.items()}
    return stack_values(states) if type(states) is list else copy_value(states)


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

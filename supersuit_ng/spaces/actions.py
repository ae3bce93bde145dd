"""Actions as trainers give them, such as tensors and 0-d arrays, as values of their space."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, Space

from .bounds import ARRAY_SPACES, bounds
from .fitting import as_numbers, cast_exactly
from .masks import choices
from .tree import children, leaves, part_at


def as_action(space: Space, action: Any) -> Any:
    """An action in the types of its space. It may still lie beyond the bounds.

    What the dtype can't hold, or has another size, stays as it is: the env may refuse it, or a
    `ReplaceNaN` further in may replace it.
    """
    kind = type(action)
    if type(space) is Discrete:
        if kind is int or kind is space.dtype.type:
            return action
    elif kind is np.ndarray and action.dtype == space.dtype and action.shape == space.shape:
        return action
    if (parts := children(space)) is not None:
        return _nested_action(parts, action)
    if not isinstance(space, ARRAY_SPACES):
        return action
    try:
        array = cast_exactly(as_numbers(action), space.dtype)
    except ValueError:
        return action
    shape = space.shape or ()
    if array.size != math.prod(shape):
        return action
    array = array.reshape(shape).copy()  # The caller may use its tensor again.
    return array[()] if isinstance(space, Discrete) else array


def _nested_action(parts: Mapping[Any, Space], action: Any) -> Any:
    if isinstance(action, Mapping):
        return {k: as_action(parts[k], part) if k in parts else part for k, part in action.items()}
    is_sequence = isinstance(action, (tuple, list)) or getattr(action, "ndim", 0) > 0
    if is_sequence and list(parts) == list(range(len(action))):
        return tuple(map(as_action, parts.values(), action))
    return action


def is_among_choices(space: Space, action: Any) -> bool:
    """False if a discrete part of an action lies outside its space."""
    for path, leaf in leaves(space):
        if choices(leaf):
            low, high = bounds(leaf)
            part = as_numbers(part_at(action, path))
            if ((part < low) | (part > high)).any():
                return False
    return True


def typed_actions(actions: np.ndarray, leaf: Any, agents: np.ndarray) -> np.ndarray:
    """A batch that a modifier has computed, in the leaf's dtype, which must not hide a NaN."""
    if leaf.dtype.kind != "f" and np.count_nonzero(is_nan := np.isnan(actions)):
        raise ValueError(
            f"the action of agent {agents[is_nan.nonzero()[0][0]]!r} holds a NaN, and its space "
            f"{leaf} has none. Put ReplaceNaN further out"
        )
    return actions.astype(leaf.dtype)

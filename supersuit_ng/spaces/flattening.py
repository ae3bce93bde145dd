"""Values as flat vectors, as Gymnasium's `flatten` makes them, but for batches too."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Discrete, MultiDiscrete, Space

from .bounds import bounds, check_size
from .masks import choices
from .tree import leaves, part_at
from .values import as_array


class NotAChoiceError(ValueError):
    """`is_bad` tells which entries of a value, or of a batch, are none of their choices."""

    is_bad: np.ndarray


def flat_space(user: str, space: Space) -> Any:
    """The Box of the `flattened` values of a (nested) array space, if it is not too large."""
    check_size(user, [spaces.flatdim(space)])
    return spaces.flatten_space(space)


def flattened(space: Space, value: object, batch_shape: tuple[int, ...] = ()) -> np.ndarray:
    """The leaves end to end, with choices one-hot. A choice outside its space is a `ValueError`."""
    parts = [_flat_leaf(leaf, part_at(value, path), batch_shape) for path, leaf in leaves(space)]
    return np.concatenate(parts, axis=-1)


def checked_flattened(
    space: Space, value: object, what: str, batch_shape: tuple[int, ...] = ()
) -> np.ndarray:
    """`flattened`, with an error that says `what` the value is."""
    try:
        return flattened(space, value, batch_shape)
    except ValueError as error:
        raise ValueError(f"{what} does not fit its space {space}: {error}") from None


def _flat_leaf(leaf: Any, value: Any, batch_shape: tuple[int, ...]) -> np.ndarray:
    size = math.prod(leaf.shape)
    if not isinstance(leaf, (Discrete, MultiDiscrete)):
        return as_array(value, leaf.dtype).reshape(*batch_shape, size)
    counts = np.array(choices(leaf))
    chosen = as_array(value).reshape(*batch_shape, size) - bounds(leaf)[0].astype(np.int64).ravel()
    if (is_bad := (chosen < 0) | (chosen >= counts) | (chosen % 1 != 0)).any():
        odd = as_array(value)[is_bad.any(axis=-1)][0].tolist() if batch_shape else value
        error = NotAChoiceError(f"{odd!r} is none of its choices")
        error.is_bad = is_bad
        raise error
    one_hot = np.zeros((*batch_shape, counts.sum()), leaf.dtype)
    np.put_along_axis(one_hot, chosen.astype(np.intp) + counts.cumsum() - counts, 1, axis=-1)
    return one_hot

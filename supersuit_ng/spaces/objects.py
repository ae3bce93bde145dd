"""Text, Sequence, Graph and OneOf: values that fit no array, and are batched as tuples.

Inside the package such a batch is an array of objects, which can be indexed like any other.
"""

from collections.abc import Sequence as PythonSequence
from typing import Any

import numpy as np
from gymnasium.spaces import Graph, GraphInstance, OneOf, Sequence, Space, Text

from .bounds import ARRAY_SPACES, blank
from .masks import MASK, has_mask, mask_size, only_first_action
from .tree import build_value, leaves, map_leaves, part_at
from .values import keep_value

OBJECT_SPACES = (Text, Sequence, Graph, OneOf)


def has_objects(space: Space) -> bool:
    """Whether any leaf of a space is one of `OBJECT_SPACES`."""
    return any(isinstance(leaf, OBJECT_SPACES) for _, leaf in leaves(space))


def is_batchable(space: Space) -> bool:
    """Whether a space has leaves, and a vector env can take them all."""
    found = [isinstance(leaf, ARRAY_SPACES + OBJECT_SPACES) for _, leaf in leaves(space)]
    return bool(found) and all(found)


def entry_format(leaf: Any) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and dtype that one value of a leaf has in a batch."""
    return ((), np.dtype(object)) if isinstance(leaf, OBJECT_SPACES) else (leaf.shape, leaf.dtype)


def blank_entry(space: Space) -> Any:
    """The value nearest zero, or an empty one."""
    return build_value(space, lambda _, leaf: _blank_leaf(leaf))


def blank_observation(observation_space: Space, action_space: Space) -> Any:
    """What an absent agent is shown. Its mask allows the first action, so a policy can choose."""
    obs = blank_entry(observation_space)
    if not has_mask(observation_space) or not mask_size(action_space):
        return obs
    try:
        mask = only_first_action(action_space, like=obs[MASK])
    except ValueError:  # It is no mask for these actions.
        return obs
    if isinstance(obs[MASK], np.ndarray):  # An env may pad its masks, or give them more axes.
        mask = np.pad(mask.ravel(), (0, obs[MASK].size - mask.size)).reshape(obs[MASK].shape)
    return {**obs, MASK: mask}


def _blank_leaf(leaf: Space) -> Any:
    if isinstance(leaf, Text):
        return ""
    if isinstance(leaf, Sequence):
        return _none_of(leaf.feature_space) if leaf.stack else ()
    if isinstance(leaf, Graph):
        return GraphInstance(_none_of(leaf.node_space), None, None)
    return (np.int64(0), blank_entry(leaf.spaces[0])) if isinstance(leaf, OneOf) else blank(leaf)


def _none_of(space: Space) -> Any:
    def no_rows(_: object, leaf: Space) -> Any:
        shape, dtype = entry_format(leaf)
        return as_tuples(np.empty((0, *shape), dtype))

    return build_value(space, no_rows)


def object_array(batch: Any, outer: tuple[int, ...]) -> np.ndarray:
    """Copies of the entries of nested tuples, lists or arrays, in an array of shape `outer`."""
    array = np.empty(outer, object)
    if isinstance(batch, np.ndarray) and batch.dtype.kind == "U":
        batch = batch.tolist()
    is_one_value = isinstance(batch, (str, GraphInstance))
    if is_one_value or not isinstance(batch, (PythonSequence, np.ndarray)):
        raise ValueError(f"it is a {type(batch).__name__}, not a tuple of {outer[0]} entries")
    if len(batch) != outer[0]:
        raise ValueError(f"it has {len(batch)} entries, not {outer[0]}")
    for row, entry in enumerate(batch):
        array[row] = object_array(entry, outer[1:]) if outer[1:] else keep_value(entry)
    return array


def as_tuples(part: Any) -> Any:
    """An array of objects as nested tuples. Anything else stays as it is."""
    if isinstance(part, np.ndarray) and part.dtype == object:
        return tuple(map(as_tuples, part)) if part.ndim > 1 else tuple(part)
    return part


def with_object_arrays(space: Space, batch: Any, outer: tuple[int, ...]) -> Any:
    """A batch as users have it, with an array of objects in place of each tuple of entries."""

    def as_array(path: Any, leaf: Space) -> Any:
        part = part_at(batch, path)
        return object_array(part, outer) if isinstance(leaf, OBJECT_SPACES) else part

    return build_value(space, as_array)


def with_tuples(batch: Any, index: Any = slice(None)) -> Any:
    """Rows of a batch that may hold arrays of objects, as users have them. None stays None."""
    return map_leaves(lambda part: None if part is None else as_tuples(part[index]), batch)


def stack_entries(space: Space, values: PythonSequence[Any]) -> Any:
    """Values of one space as a batch."""

    def stacked(path: Any, leaf: Space) -> np.ndarray:
        parts = [part_at(value, path) for value in values]
        if isinstance(leaf, OBJECT_SPACES):
            return object_array(parts, (len(parts),))
        return np.stack(parts)

    return build_value(space, stacked)

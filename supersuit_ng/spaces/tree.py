"""Walking nested (Dict and Tuple) spaces and their values."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Space, Tuple

Path = tuple[Hashable, ...]
"""The keys and indices that lead to a part of a nested value; `()` is the whole."""

MAX_DEPTH = 32
_USUAL_LEAVES = Box, Discrete


def children(space: Space) -> Mapping[Any, Space] | None:
    """The parts of a Dict or Tuple by key or index, or None for a leaf."""
    if type(space) in _USUAL_LEAVES:  # `isinstance` is slow for Dict and Tuple, which are ABCs.
        return None
    if isinstance(space, Dict):
        return space.spaces
    if isinstance(space, Tuple):
        return dict(enumerate(space.spaces))
    return None


def parts_below(space: Space, path: Path) -> Mapping[Any, Space] | None:
    """`children`, for the space at `path` of a walk that must not go on for ever."""
    if len(path) > MAX_DEPTH:
        raise ValueError(f"spaces may be nested at most {MAX_DEPTH} levels deep")
    return children(space)


def leaves(space: Space, path: Path = ()) -> Iterator[tuple[Path, Space]]:
    """Every space inside `space` that is neither a Dict nor a Tuple, with its path."""
    parts = parts_below(space, path)
    if parts is None:
        yield path, space
    else:
        for key, part in parts.items():
            yield from leaves(part, (*path, key))


def part_at(tree: Any, path: Path) -> Any:
    """The part of a nested space or value at `path`."""
    for key in path:
        tree = tree[key]
    return tree


def has_part(space: Space, path: Path) -> bool:
    """Whether `path` leads anywhere in `space`."""
    for key in path:
        parts = children(space)
        if parts is None or key not in parts:
            return False
        space = parts[key]
    return True


def ordered_dict_space(parts: Mapping[Any, Space]) -> Dict:
    """A Dict space that keeps the order of `parts`; Gymnasium would sort a plain dict."""
    return Dict(list(parts.items()))


def replace_parts(space: Space, new: Mapping[Path, Space], path: Path = ()) -> Space:
    """`space` with the parts in `new` swapped in; the same object if that changes nothing."""
    if path in new:
        return new[path]
    parts = children(space)
    if parts is None:
        return space
    rebuilt = {key: replace_parts(part, new, (*path, key)) for key, part in parts.items()}
    if all(rebuilt[key] is part for key, part in parts.items()):
        return space
    return ordered_dict_space(rebuilt) if isinstance(space, Dict) else Tuple(rebuilt.values())


def build_value(space: Space, make_leaf: Callable[[Path, Any], Any], path: Path = ()) -> Any:
    """A value nested like `space`, whose leaves are `make_leaf(path, leaf_space)`."""
    parts = parts_below(space, path)
    if parts is None:
        return make_leaf(path, space)
    built = {key: build_value(part, make_leaf, (*path, key)) for key, part in parts.items()}
    return built if isinstance(space, Dict) else tuple(built.values())


def map_leaves(function: Callable[[Any], Any], value: object) -> Any:
    """A nested value with `function` applied to all that is neither a dict nor a tuple."""
    if isinstance(value, dict):
        return {key: map_leaves(function, part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map_leaves(function, part) for part in value)
    return function(value)


def rows_at(batch: Any, rows: Any) -> Any:
    """One row of a nested batch, or some."""
    if isinstance(batch, dict):
        return {key: rows_at(part, rows) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(rows_at(part, rows) for part in batch)
    if type(batch) is list and isinstance(rows, np.ndarray):
        return [batch[row] for row in rows.tolist()]
    return batch[rows]


def put_rows(space: Space, batch: Any, index: Any, obs: Any) -> None:
    """Write one observation into some rows of a batch."""
    for path, _ in leaves(space):
        if isinstance(column := part_at(batch, path), np.ndarray):
            column[index] = part_at(obs, path)


def stack_values(values: Sequence[Any]) -> Any:
    """Equally nested values as one, whose leaves have a new first axis."""
    first = values[0]
    if isinstance(first, dict):
        return {key: stack_values([value[key] for value in values]) for key in first}
    if isinstance(first, tuple):
        return tuple(stack_values(parts) for parts in zip(*values, strict=True))
    return np.stack(values)


def with_part(value: Any, path: Path, part: Any) -> Any:
    """A nested value with another part at `path`. The value given stays as it was."""
    if not path:
        return part
    key: Any = path[0]
    part = with_part(value[key], path[1:], part) if path[1:] else part
    if isinstance(value, (dict, Mapping)):
        return {**value, key: part}
    return (*value[:key], part, *value[key + 1 :])


def path_text(path: Path) -> str:
    """A path as it would be indexed in code, such as `['camera'][0]`."""
    return "".join(f"[{key!r}]" for key in path)

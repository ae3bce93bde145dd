"""Action masks, in the forms that envs give them, and in the flat form that trainers take.

A flat mask has an entry for each choice of each dimension of one discrete space, end to end. Envs
may also give what Gymnasium's `sample` takes: a tuple for a MultiDiscrete, 0, 1 or 2 (either) for
each entry of a MultiBinary, and dicts and tuples of masks for nested actions.
"""

import copy
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space

from .bounds import bounds
from .tree import Path, build_value, children, leaves, map_leaves, ordered_dict_space, part_at
from .values import without

MASK = "action_mask"
MAX_MASK_SIZE = 2**24
_FOREIGN_KEYS = (
    "mask",
    "action_masks",
    "avail_actions",
    "available_actions",
    "legal_actions",
    "legal_actions_mask",
    "legal_moves",
    "valid_actions",
    "valid_action_mask",
)


def has_mask(space: Space) -> bool:
    """Whether observations of this space carry an action mask."""
    return isinstance(space, Dict) and MASK in space.spaces


def without_mask(value: object) -> Any:
    """An observation, or its space, less its `action_mask`. A single other part stands alone."""
    parts = value.spaces if isinstance(value, Dict) else value
    if not isinstance(parts, Mapping) or MASK not in parts:
        return value
    rest = without(parts, [MASK])
    if len(rest) == 1:
        return next(iter(rest.values()))
    return ordered_dict_space(rest) if isinstance(value, Dict) else rest


def is_foreign_mask(key: Hashable, part: Space, action_space: Space) -> bool:
    """Whether a part of an observation is an action mask under another library's key."""
    if key not in _FOREIGN_KEYS or not isinstance(part, (Box, MultiBinary)):
        return False
    low, high = bounds(part)
    if not low.size or low.size != mask_size(action_space):
        return False
    is_undeclared = np.isinf(high).all()  # Many envs give every part the widest Box.
    return bool(is_undeclared or (low.min() >= 0 and high.max() <= 1))


def mask_keys(space: Space, action_space: Space) -> list[str]:
    """The keys of an observation that hold an action mask, by our name or another library's."""
    parts = space.spaces if isinstance(space, Dict) else {}
    return [k for k, part in parts.items() if k == MASK or is_foreign_mask(k, part, action_space)]


def find_mask(observation: Any, info: Any) -> Any:
    """The mask in the observation, else the one in the info, else None."""
    if isinstance(observation, dict) and MASK in observation:
        return observation[MASK]
    return info.get(MASK) if info else None


def choices(space: Space) -> list[int]:
    """How many choices each dimension of a leaf has; none unless it is discrete."""
    if isinstance(space, Discrete):
        return [int(space.n)]
    if isinstance(space, MultiBinary):
        return [2] * math.prod(space.shape)
    return space.nvec.ravel().tolist() if isinstance(space, MultiDiscrete) else []


def mask_size(space: Space) -> int:
    """The length of all the flat masks of an action space together: 0 if it can't have any."""
    return sum(sum(choices(leaf)) for _, leaf in leaves(space))


def checked_mask_size(space: Space) -> int:
    """`mask_size`, for whoever is about to build such a mask."""
    size = mask_size(space)
    if size > MAX_MASK_SIZE:
        raise ValueError(
            f"an action mask for {space} would have {size:,} entries, and the limit is "
            f"{MAX_MASK_SIZE:,}. Offer the choices as a MultiDiscrete"
        )
    return size


def allow_all(space: Space, batch_shape: tuple[int, ...], dtype: type) -> Any:
    """`nested_masks` for too many choices to have real ones: read-only, and taking no memory."""

    def ones(_: Path, leaf: Space) -> np.ndarray | None:
        size = mask_size(leaf)
        return np.broadcast_to(np.ones((), dtype), (*batch_shape, size)) if size else None

    return build_value(space, ones)


def _joined(mask: Any) -> np.ndarray:
    if isinstance(mask, (tuple, list)) and len(mask) and not np.isscalar(mask[0]):
        return np.concatenate([_joined(part) for part in mask])
    return np.asarray(mask).reshape(-1)


def _flat(leaf: Space, mask: Any) -> np.ndarray:
    size = checked_mask_size(leaf)
    if mask is None:
        return np.ones(size, np.int8)
    flat = _joined(mask)
    if isinstance(leaf, MultiBinary) and 2 * len(flat) == size:
        flat = np.stack([flat != 1, flat != 0], axis=1).ravel()
    if isinstance(leaf, Discrete) and not flat[size:].any():
        flat = flat[:size]  # Some envs pad all agents' masks to one length.
    if len(flat) != size or flat.dtype.kind not in "biuf":
        raise ValueError(f"an action_mask of shape {flat.shape} does not fit {leaf}: {mask!r}")
    return (flat != 0).view(np.int8)


def _is_nested(mask: Any) -> bool:
    in_parts = isinstance(mask, (tuple, list)) and not any(map(np.isscalar, mask))
    return in_parts or isinstance(mask, Mapping)


def flat_masks(space: Space, mask: Any) -> dict[Path, np.ndarray]:
    """An int8 flat mask for each discrete leaf. No mask, or a missing part, allows everything."""
    parts = children(space)
    if parts is None:
        return {(): _flat(space, mask)} if choices(space) else {}
    if mask is None or _is_nested(mask):
        given = mask if isinstance(mask, Mapping) else dict(enumerate(mask or ()))
        fits = given.keys() <= parts.keys()
    else:  # One vector for all the parts.
        stops = np.cumsum([mask_size(part) for part in parts.values()])
        given = dict(zip(parts, np.split(_joined(mask), stops[:-1]), strict=True))
        fits = np.size(mask) == stops[-1]
    if not fits:
        raise ValueError(f"the action_mask {mask!r} does not fit {space}")
    return {
        (key, *path): flat
        for key, part in parts.items()
        for path, flat in flat_masks(part, given.get(key)).items()
    }


def flat_mask(space: Space, mask: Any) -> np.ndarray:
    """The flat masks of all leaves as one int8 vector."""
    if isinstance(space, Discrete):
        is_plain = type(mask) is np.ndarray and mask.shape == (space.n,) and mask.dtype.kind in "bi"
        return (mask != 0).view(np.int8) if is_plain else _flat(space, mask)
    return np.concatenate([np.zeros(0, np.int8), *flat_masks(space, mask).values()])


def stacked_masks(space: Space, masks: Sequence[Any]) -> np.ndarray:
    """The `flat_mask` of each, in one array."""
    size = checked_mask_size(space)
    if children(space) is None and all(
        [type(mask) is np.ndarray and mask.shape == (size,) for mask in masks]
    ):
        stacked = np.array(masks).reshape(len(masks), size)
        if stacked.dtype.kind in "biuf":
            return (stacked != 0).view(np.int8)
    return np.array([flat_mask(space, mask) for mask in masks]).reshape(len(masks), size)


def nested_masks(space: Space, flat: np.ndarray) -> Any:
    """A batch of `flat_mask`s, nested like the actions: None for a leaf that is not discrete."""
    sizes = {path: sum(choices(leaf)) for path, leaf in leaves(space)}
    stops = np.cumsum(list(sizes.values()))[:-1]
    parts = dict(zip(sizes, np.split(flat, stops, axis=-1), strict=True))
    return build_value(space, lambda path, _: parts[path].copy() if sizes[path] else None)


def by_dimension(leaf: Space, flat: np.ndarray) -> list[np.ndarray]:
    """A flat mask, cut into one for each dimension."""
    return np.split(flat, np.cumsum(choices(leaf))[:-1])


def _for_sample(leaf: Any, flat: np.ndarray) -> Any:
    """A flat mask in the form that Gymnasium's `sample` takes."""
    if isinstance(leaf, MultiBinary):
        off, on = flat.reshape(-1, 2).T
        return (on * (1 + off)).reshape(leaf.shape)
    nested: Any = by_dimension(leaf, flat)
    for length in reversed(leaf.shape):
        nested = [tuple(nested[start : start + length]) for start in range(0, len(nested), length)]
    return nested[0]


def rewrite_mask(
    old: Space, new: Space, mask: Any, rewrite: Callable[[Any, Any, np.ndarray], np.ndarray]
) -> Any:
    """A mask of `old` as one of `new`, in the same form, by `rewrite(old_leaf, new_leaf, flat)`."""
    parts = children(old)
    if mask is None or not mask_size(old):
        return mask
    if parts is not None and _is_nested(mask):
        given = mask if isinstance(mask, Mapping) else dict(enumerate(mask))
        made = {k: rewrite_mask(parts[k], part_at(new, (k,)), m, rewrite) for k, m in given.items()}
        return made if isinstance(mask, Mapping) else tuple(made.values())
    flats = flat_masks(old, mask)
    flat = np.concatenate([rewrite(part_at(old, p), part_at(new, p), flats[p]) for p in flats])
    if _is_nested(mask) or (isinstance(old, MultiBinary) and np.size(mask) != mask_size(old)):
        flat = _for_sample(new, flat)
    return map_leaves(lambda part: part.astype(_joined(mask).dtype), flat)


def allows(space: Space, mask: Any, action: Any) -> bool:
    """Whether `mask` permits `action`."""
    if mask is None:
        return True
    if isinstance(space, Discrete):
        index = int(action) - int(space.start)
        flat = _joined(mask)
        return 0 <= index < len(flat) and bool(flat[index])
    for path, flat in flat_masks(space, mask).items():
        leaf = part_at(space, path)
        indices = np.ravel(np.asarray(part_at(action, path), np.int64) - bounds(leaf)[0])
        for part, index in zip(by_dimension(leaf, flat), indices, strict=True):
            if not (0 <= index < len(part) and part[index]):
                return False
    return True


def only_first_action(space: Space, like: Any = None) -> Any:
    """The mask of an agent whose action is ignored: valid, and nothing to learn from.

    It has the form of the mask `like`, or else is flat. None if the actions aren't discrete.
    """
    if like is not None:
        return rewrite_mask(space, space, like, lambda leaf, *_: only_first_action(leaf))
    counts = [count for _, leaf in leaves(space) for count in choices(leaf)]
    mask = np.zeros(checked_mask_size(space), np.int8)
    mask[np.cumsum([0, *counts])[:-1]] = 1
    return mask if counts else None


def random_action(space: Space, mask: Any, rng: np.random.Generator) -> Any:
    """A legal action drawn from `rng`; the space's own generator is not disturbed."""
    if isinstance(space, Discrete):
        legal = np.flatnonzero(mask) if mask is not None else ()
        index = legal[rng.integers(len(legal))] if len(legal) else rng.integers(space.n)
        return space.dtype.type(space.start + index)
    seeded = copy.deepcopy(space)
    seeded.seed(int(rng.integers(2**31)))
    flats = {} if mask is None else flat_masks(space, mask)
    if not flats:
        return seeded.sample()
    return seeded.sample(
        build_value(space, lambda p, leaf: _for_sample(leaf, flats[p]) if p in flats else None)
    )

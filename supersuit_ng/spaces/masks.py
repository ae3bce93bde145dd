"""Action masks, which PettingZoo keeps in the observation or else in the info."""

import copy
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiDiscrete, Space

MASK = "action_mask"


def has_mask(space: Space) -> bool:
    """Whether observations of this space carry an action mask."""
    return isinstance(space, Dict) and MASK in space.spaces


def find_mask(observation: Any, info: Any) -> Any:
    """The mask in the observation, else the one in the info, else None."""
    if isinstance(observation, dict) and MASK in observation:
        return observation[MASK]
    return info.get(MASK) if info else None


def _choices(space: Space) -> list[int]:
    if isinstance(space, Discrete):
        return [int(space.n)]
    return space.nvec.ravel().tolist() if isinstance(space, MultiDiscrete) else []


def mask_size(space: Space) -> int:
    """The length of a flat mask for this action space: 0 if it can't have one."""
    return sum(_choices(space))


def flat_mask(space: Space, mask: Any) -> np.ndarray:
    """A mask as one int8 vector. No mask allows everything."""
    size = mask_size(space)
    if mask is None:
        return np.ones(size, np.int8)
    flat = mask if isinstance(mask, np.ndarray) else np.hstack(mask)
    if flat.shape != (size,):
        raise ValueError(f"an action_mask of shape {flat.shape} does not fit {space}")
    return (flat != 0).view(np.int8)


def _by_dimension(space: MultiDiscrete, mask: Any) -> tuple[np.ndarray, ...]:
    """Gymnasium wants one mask for each dimension; trainers lay them end to end."""
    return tuple(np.split(flat_mask(space, mask), np.cumsum(space.nvec)[:-1]))


def allows(space: Space, mask: Any, action: Any) -> bool:
    """Whether `mask` permits `action`. Only Discrete and flat MultiDiscrete have masks."""
    if mask is None:
        return True
    if isinstance(space, Discrete):
        index = int(action) - int(space.start)
        return 0 <= index < len(mask) and bool(mask[index])
    if isinstance(space, MultiDiscrete) and space.nvec.ndim == 1:
        indices = np.asarray(action, np.int64) - space.start
        return all(part[i] for part, i in zip(_by_dimension(space, mask), indices, strict=True))
    return True


def only_first_action(space: Space) -> np.ndarray | None:
    """The flat mask of an agent whose action is ignored: valid, and nothing to learn from."""
    firsts = [np.arange(count) == 0 for count in _choices(space)]
    return np.concatenate(firsts).astype(np.int8) if firsts else None


def random_action(space: Space, mask: Any, rng: np.random.Generator) -> Any:
    """A legal action drawn from `rng`; the space's own generator is not disturbed."""
    if isinstance(space, Discrete):
        legal = np.flatnonzero(mask) if mask is not None else ()
        index = legal[rng.integers(len(legal))] if len(legal) else rng.integers(space.n)
        return space.dtype.type(space.start + index)
    twin = copy.deepcopy(space)
    twin.seed(int(rng.integers(2**31)))
    if mask is not None and isinstance(twin, MultiDiscrete) and twin.nvec.ndim == 1:
        mask = _by_dimension(twin, mask)
    return twin.sample() if mask is None else twin.sample(mask)

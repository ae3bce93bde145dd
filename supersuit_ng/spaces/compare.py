"""Exact comparison of spaces. Gymnasium's `==` is approximate and ignores key order."""

import copy
from typing import Any

from gymnasium.spaces import Box, Discrete, OneOf, Sequence, Space

from .bounds import ARRAY_SPACES, bounds
from .tree import Path, parts_below


def fingerprint(space: Any, path: Path = ()) -> Any:
    """A snapshot that equals another only if the spaces were exactly equal when taken."""
    if isinstance(space, Box):
        return Box, space.shape, space.dtype, space.low.tobytes(), space.high.tobytes()
    if isinstance(space, Discrete):
        return Discrete, int(space.n), int(space.start), space.dtype
    if isinstance(space, ARRAY_SPACES):
        low, high = bounds(space)
        return type(space), space.shape, space.dtype, low.tobytes(), high.tobytes()
    if isinstance(space, Sequence):
        return Sequence, space.stack, fingerprint(space.feature_space, (*path, 0))
    parts = dict(enumerate(space.spaces)) if isinstance(space, OneOf) else parts_below(space, path)
    if parts is None:
        return copy.deepcopy(space)
    return type(space), [(key, fingerprint(part, (*path, key))) for key, part in parts.items()]


def same_space(first: Space, second: Space) -> bool:
    """Whether two spaces are exactly equal, dtype and key order included."""
    return first is second or bool(fingerprint(first) == fingerprint(second))

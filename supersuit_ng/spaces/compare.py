"""Exact comparison of spaces. Gymnasium's `==` is approximate and ignores key order."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gymnasium.spaces import Box, Discrete, OneOf, Sequence, Space

from .bounds import ARRAY_SPACES, LARGE, bounds, is_large_and_uniform
from .tree import Path, parts_below


class AgentSpaces(NamedTuple):
    """The two spaces of one agent."""

    observation: Space
    action: Space


@dataclass(frozen=True)
class _OtherSpace:
    """Spaces that define `==` can't be hashed."""

    space: Space = field(hash=False)


def fingerprint(space: Space, path: Path = ()) -> Any:
    """A snapshot that equals another only if the spaces were exactly equal when taken."""
    if isinstance(space, Box):
        ends = [space.low, space.high]
        if space.low.size > LARGE:
            ends = [end.flat[:1] if is_large_and_uniform(end) else end for end in ends]
        return Box, space.shape, space.dtype, ends[0].tobytes(), ends[1].tobytes()
    if isinstance(space, Discrete):
        return Discrete, int(space.n), int(space.start), space.dtype
    if isinstance(space, ARRAY_SPACES):
        low, high = bounds(space)
        return type(space), space.shape, space.dtype, low.tobytes(), high.tobytes()
    if isinstance(space, Sequence):
        return Sequence, space.stack, fingerprint(space.feature_space, (*path, 0))
    parts = dict(enumerate(space.spaces)) if isinstance(space, OneOf) else parts_below(space, path)
    if parts is None:
        return _OtherSpace(copy.deepcopy(space))
    return type(space), *((key, fingerprint(part, (*path, key))) for key, part in parts.items())


def same_space(first: Space, second: Space) -> bool:
    """Whether two spaces are exactly equal, dtype and key order included."""
    return first is second or bool(fingerprint(first) == fingerprint(second))


def check_equal_spaces(user: str, spaces: Mapping[Any, AgentSpaces]) -> None:
    """Refuse agents whose spaces differ, which `user` can't batch together."""
    first, ours = next(iter(spaces.items()))
    for agent, theirs in spaces.items():
        for side, own, other in zip(AgentSpaces._fields, ours, theirs, strict=True):
            if not same_space(own, other):
                raise ValueError(
                    f"{user} can't take unequal spaces, but the {side} space of {first!r} is {own} "
                    f"and that of {agent!r} is {other}. Wrap the env in PadObservations and "
                    "PadActions"
                )

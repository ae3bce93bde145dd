"""Following an observation's action mask through wrappers that take it out, or outdate it."""

import enum
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from .bounds import blank
from .compare import AgentSpaces
from .masks import MASK, choices, flat_mask, has_mask
from .tree import leaves, map_leaves


class MaskPlace(enum.IntEnum):
    """What the wrappers so far have made of the observation's mask."""

    UNTOUCHED = 0
    """It is where the env put it, if there is one."""
    OUTDATED = 1
    """The actions have changed, and it has not."""
    IN_INFO = 2
    """It has been taken out of the observation, and goes on in the info."""


def place_after(
    place: MaskPlace, inner: AgentSpaces, outer: AgentSpaces, may_rewrite: bool
) -> MaskPlace:
    """Where the mask is after one more wrapper, which `may_rewrite` it where it was before."""
    if _choices(inner.action) != _choices(outer.action) and not may_rewrite:
        return MaskPlace.OUTDATED if has_mask(outer.observation) else MaskPlace.UNTOUCHED
    if has_mask(outer.observation):
        return MaskPlace.UNTOUCHED if place is MaskPlace.IN_INFO else place
    if has_mask(inner.observation):
        is_right = place is not MaskPlace.OUTDATED and _fits(inner.observation, outer.action)
        is_right &= _choices(inner.action) == _choices(outer.action)
        return MaskPlace.IN_INFO if is_right else MaskPlace.UNTOUCHED
    return place


def _choices(actions: Space) -> list[list[int]]:
    return [own for _, leaf in leaves(actions) if (own := choices(leaf))]


def _fits(observations: Any, actions: Space) -> bool:
    try:
        return flat_mask(actions, blank(observations[MASK])).size > 0
    except ValueError:
        return False


def info_mask(obs: Any) -> Any:
    """A copy of an observation's mask, as Gymnasium's `sample` takes it."""
    return map_leaves(lambda part: None if part is None else np.array(part, np.int8), obs[MASK])

"""The action masks of a vector env's rows, from wherever the envs keep them."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ..modifiers.core.batches import rows_of
from ..spaces.compare import AgentSpaces
from ..spaces.masks import (
    MASK,
    MAX_MASK_SIZE,
    checked_mask_size,
    has_mask,
    mask_size,
    only_first_action,
    stacked_masks,
)
from ..spaces.tree import build_value, rows_at
from ..spaces.values import copy_value
from .events import Event
from .tables.layout import Layout


def given_mask(event: Event, layout: Layout, row: int, agent: Hashable) -> Any:
    """A copy of an agent's mask, in the form that the env gave it; None if it gave none."""
    block, member = layout.places[agent]
    space: Any = layout.spaces[agent].observation
    if has_mask(space) and event["observed"][row, layout.columns[agent]]:
        return build_value(
            space[MASK], lambda path, _: event[block, (MASK, *path)][row, member].copy()
        )
    return copy_value(_reported(event, [row], [agent])[0])


def _reported(event: Event, rows: Sequence[int], agents: Sequence[Hashable]) -> list[Any]:
    """For each row and agent: the mask in its info, else that from the env's method, else None."""
    infos = event["infos"]
    methods = event["method_masks"]
    pairs = list(zip(rows, agents, strict=True))
    masks = [((infos[row] and infos[row].get(agent)) or {}).get(MASK) for row, agent in pairs]
    return [
        methods[row].get(agent) if mask is None and methods[row] else mask
        for (row, agent), mask in zip(pairs, masks, strict=True)
    ]


def flat_masks_of(
    event: Event, block: int, spaces: AgentSpaces, agents: np.ndarray, acting: np.ndarray
) -> np.ndarray | None:
    """The masks of one block, as bools; None if there are no choices, or too many and no masks.

    `acting` has a flag for each of its observations, and `agents` broadcasts with it.
    """
    size = mask_size(spaces.action)
    if not size:
        return None
    is_observed = has_mask(spaces.observation)
    given = acting if is_observed else _with_masks(event, agents, acting)
    if size > MAX_MASK_SIZE and not np.count_nonzero(given):
        return None
    observed = event.get((block, (MASK,)))
    if observed is not None and observed.shape == (*acting.shape, size):
        masks = observed != 0
    else:
        masks = np.ones((*acting.shape, checked_mask_size(spaces.action)), bool)
        found = _observed(event, block, spaces, given) if is_observed else _at(event, agents, given)
        masks[given] = stacked_masks(spaces.action, found)
    if np.count_nonzero(acting) < acting.size:
        masks[~acting] = only_first_action(spaces.action)
    return masks


def has_reported_masks(event: Event, agents: np.ndarray, acting: np.ndarray) -> bool:
    """Whether any info, or the method of any env, has a mask for one who acts."""
    return bool(np.count_nonzero(_with_masks(event, agents, acting)))


def _with_masks(event: Event, agents: np.ndarray, acting: np.ndarray) -> np.ndarray:
    has_any = np.zeros(acting.shape, bool)
    if any(event["infos"]) or any(event["method_masks"]):
        has_any[acting] = [mask is not None for mask in _at(event, agents, acting)]
    return has_any


def _at(event: Event, agents: np.ndarray, chosen: np.ndarray) -> list[Any]:
    rows = chosen.nonzero()[0].tolist()
    return _reported(event, rows, np.broadcast_to(agents, chosen.shape)[chosen].tolist())


def _observed(event: Event, block: int, spaces: Any, chosen: np.ndarray) -> list[Any]:
    columns = build_value(spaces.observation[MASK], lambda path, _: event[block, (MASK, *path)])
    return rows_of(rows_at(columns, chosen))

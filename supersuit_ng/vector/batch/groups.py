"""The keys of a vector env's dicts: agents, or groups of them."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ..._util.names import Groups, agent_type, check_known, group_by_agent
from .layout import Layout


class Key(NamedTuple):
    """Where the agent or the group under one key lies: a number, or a number for each member."""

    members: list[Hashable]
    block: int
    places: Any
    columns: Any
    shape: tuple[int, ...]


def keys_for(layout: Layout, groups: Groups) -> dict[Hashable, Key]:
    """An entry for each agent, or for each group."""
    if groups is None:
        return {a: Key([a], *layout.places[a], layout.columns[a], ()) for a in layout.agents}
    table = group_by_agent(groups)
    if table is None:
        table = {agent: agent_type(agent) for agent in layout.agents}
    check_known("groups", table, layout.agents)
    if left_out := [agent for agent in layout.agents if agent not in table]:
        raise ValueError(f"every agent must be in a group, but groups leaves out {left_out}")
    keys = {}
    for group in dict.fromkeys(table.values()):
        members = [agent for agent, own in table.items() if own == group]
        block = layout.common_block(f"The group {group!r}", members)
        places = _compact([layout.places[agent][1] for agent in members])
        columns = _compact([layout.columns[agent] for agent in members])
        keys[group] = Key(members, block, places, columns, (len(members),))
    return keys


def _compact(numbers: list[int]) -> Any:
    """A slice where the numbers run on, which indexes faster."""
    run = range(numbers[0], numbers[0] + len(numbers))
    return slice(run.start, run.stop) if numbers == list(run) else np.array(numbers)


def cross_index(rows: Any, within: Any) -> tuple[Any, Any]:
    """The index of these members in each of these rows."""
    both_listed = isinstance(rows, np.ndarray) and isinstance(within, np.ndarray)
    return rows[:, None] if both_listed else rows, within

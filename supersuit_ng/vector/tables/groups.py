"""The keys of a vector env's dicts: agents, or groups of them."""

import collections
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Space

from ..._util.names import (
    Groups,
    agent_type,
    check_known,
    group_by_agent,
    keys_mismatch,
    short_list,
)
from ...modifiers.core.batches import as_slots
from ...spaces.objects import has_objects
from ...spaces.tree import Path, build_value, rows_at
from ...spaces.values import ByAgent
from ..events import Event
from .actions import ActionConverter, Actions, Leaves
from .casting import read_space
from .layout import Layout

Positions = int | slice | np.ndarray


class Key(NamedTuple):
    """Where the agent or the group under one key lies: a number, or a number for each member."""

    members: list[Hashable]
    block: int
    places: Positions
    columns: Positions
    shape: tuple[int, ...]


def _keys_for(layout: Layout, groups: Groups) -> dict[Any, Key]:
    if groups is None:
        return {a: Key([a], *layout.places[a], layout.columns[a], ()) for a in layout.agents}
    table = group_by_agent(groups)
    if table is None:
        table = {agent: agent_type(agent) for agent in layout.agents}
    check_known("groups", table, layout.agents)
    if left_out := [agent for agent in layout.agents if agent not in table]:
        raise ValueError(
            f"every agent must be in a group, but groups leaves out {short_list(left_out)}"
        )
    keys = {}
    members_of = collections.defaultdict(list)
    for agent, group in table.items():
        members_of[group].append(agent)
    for group, members in members_of.items():
        block = layout.common_block(f"The group {group!r}", members)
        places = as_slots([layout.places[agent][1] for agent in members])
        columns = as_slots([layout.columns[agent] for agent in members])
        keys[group] = Key(members, block, places, columns, (len(members),))
    return keys


class Keys:
    """Converts between an event's columns and dicts of new arrays, by agent or by group."""

    def __init__(self, layout: Layout, groups: Groups) -> None:
        self.layout = layout
        self._grouped = groups is not None
        self.entries = _keys_for(layout, groups)
        self._readers = [ActionConverter(block.spaces.action) for block in layout.blocks]
        self._has_objects = any(has_objects(own.spaces.observation) for own in layout.blocks)
        key, first = next(iter(self.entries.items()))
        self._sole_group = [key] if self._grouped and first.members == layout.agents else None
        """Its key, if one group has all agents in order: then a column is its batch as it is."""

    def split(self, column: np.ndarray) -> ByAgent:
        """A column of `[rows, agents]`, by key."""
        if self._sole_group:
            return {self._sole_group[0]: column.copy()}
        if not self._grouped:
            return dict(zip(self.entries, column.T.copy()))  # noqa: B905  (A keyword is slow.)
        return {key: column[:, entry.columns].copy() for key, entry in self.entries.items()}

    def observations(self, event: Event) -> ByAgent:
        """The observations in an event, by key."""
        blocks = self.layout.blocks
        if self._sole_group and not self._has_objects and (0, ()) in event:
            return {self._sole_group[0]: event[0, ()].copy()}
        if self._grouped or self._has_objects:
            return {
                key: read_space(
                    event, e.block, blocks[e.block].spaces.observation, np.s_[:, e.places]
                )
                for key, e in self.entries.items()
            }
        by_agent: ByAgent = {}
        for number, (agents, (space, _), *_) in enumerate(blocks):
            # One allocation for all agents: the allocator then reuses its pages at every step.
            if (number, ()) in event:
                by_agent.update(zip(agents, event[number, ()].swapaxes(0, 1).copy()))  # noqa: B905
            else:
                batch = build_value(space, partial(_agents_first, event, number))
                by_agent.update(
                    {agent: rows_at(batch, place) for place, agent in enumerate(agents)}
                )
        return by_agent if len(blocks) == 1 else {agent: by_agent[agent] for agent in self.entries}

    def read_actions(
        self, actions: object, env_ids: list[int], alive: Callable[[], np.ndarray]
    ) -> Actions:
        """The actions for some envs, checked, in new arrays."""
        batches = self._by_block(actions, len(env_ids), alive)
        for reader, batch, block in zip(self._readers, batches, self.layout.blocks, strict=True):
            place = reader.first_outside(batch, partial(_columns_of, alive, block.columns))
            if place is not None:
                whose = f"agent {block.agents[place[1]]!r} in env {env_ids[place[0]]}"
                raise reader.outside_error(batch, place, whose)
        return {(n, path): own for n, batch in enumerate(batches) for path, own in batch.items()}

    def _by_block(
        self, actions: object, count: int, alive: Callable[[], np.ndarray]
    ) -> tuple[Leaves, ...]:
        entries = self.entries
        blocks = self.layout.blocks
        if not isinstance(actions, (dict, Mapping)) or actions.keys() != entries.keys():
            raise ValueError(f"actions must be {keys_mismatch(entries, actions)}")
        if len(blocks) == 1 and not self._grouped:
            together = self._readers[0].read_together(
                list(map(actions.__getitem__, entries)), count
            )
            if together is not None:
                return (together,)
        elif self._sole_group:
            outer = count, len(self.layout.agents)
            whole = self._readers[0].read_exact(actions[self._sole_group[0]], outer)
            if whole is not None:
                return (whole,)
        batches = tuple(
            reader.empty(count, len(block.agents))
            for reader, block in zip(self._readers, blocks, strict=True)
        )
        for key, entry in entries.items():
            acting = partial(_columns_of, alive, entry.columns)
            read = self._readers[entry.block].read(actions[key], (count, *entry.shape), key, acting)
            for path, array in read.items():
                batches[entry.block][path][:, entry.places] = array
        return batches


def _agents_first(event: Event, block: int, path: Path, _: Space) -> np.ndarray:
    return event[block, path].swapaxes(0, 1).copy()


def _columns_of(column: Callable[[], np.ndarray], columns: Positions) -> np.ndarray:
    return column()[:, columns]

"""`Selection`: some slots of a vector env, between the rows of tables and a registry's batches."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Space

from ...modifiers.core.slot import Slot
from ...modifiers.core.slot_batch import SlotBatch, in_order
from ...modifiers.core.stacking import stacker_for
from ...spaces.fitting import as_number, fitted_leaf, misfit_reason
from ...spaces.tree import Path, build_value, leaves, part_at, path_text
from ..tables.layout import Layout

Arrays = Callable[[int, Path], np.ndarray]
"""For a block of agents and a leaf of its space: the values, as `[rows, agents, ...]`."""


class Placement(NamedTuple):
    """Where the agents of a group lie in the arrays of one layout."""

    block: int
    places: np.ndarray
    layout: Layout

    @classmethod
    def of(cls, layout: Layout, agents: Sequence[Hashable]) -> "Placement":
        """The places of agents with equal spaces. In turns, a row has one, for whoever moves."""
        places = [0 if layout.api == "AEC" else layout.places[agent][1] for agent in agents]
        return cls(layout.places[agents[0]][0], np.array(places), layout)

    def space(self, side: str) -> Space:
        """Their "observation" or "action" space."""
        return getattr(self.layout.blocks[self.block].spaces, side)


class Group:
    """Agents whose spaces are equal all the way, with their `slots` in all envs, env by env."""

    def __init__(self, slots: list[Slot], num_envs: int, inner: Layout, outer: Layout) -> None:
        self.slots = slots
        agents = [slot.context.agent for slot in slots[: len(slots) // num_envs]]
        self.columns = np.array([inner.columns[agent] for agent in agents])
        self.inner = Placement.of(inner, agents)
        self.outer = Placement.of(outer, agents)


class _Part(NamedTuple):
    """Where the slots of one batch lie: as indices into the rewards, and into both layouts."""

    group: Group
    columns: tuple[np.ndarray, np.ndarray]
    inner: tuple[np.ndarray, np.ndarray]
    outer: tuple[np.ndarray, np.ndarray]


class Selection:
    """The slots for which `chosen`, as `[rows, agents]`, is true. `env_ids` has the rows' envs."""

    def __init__(self, groups: Sequence[Group], env_ids: np.ndarray, chosen: np.ndarray) -> None:
        self.chosen = chosen
        self.batches: list[SlotBatch] = []
        self._parts: list[_Part] = []
        for group in groups:
            rows, members = chosen[:, group.columns].nonzero()
            if len(rows):
                at = env_ids[rows] * len(group.columns) + members
                is_whole = len(at) == len(group.slots) and (at[1:] > at[:-1]).all()
                columns = group.columns[members]
                order = rows * chosen.shape[1] + columns
                self.batches.append(
                    SlotBatch(group.slots, slice(len(at)) if is_whole else at, order)
                )
                inner = rows, group.inner.places[members]
                outer = rows, group.outer.places[members]
                self._parts.append(_Part(group, (rows, columns), inner, outer))

    def _each(self) -> Iterator[tuple[SlotBatch, _Part]]:
        return zip(self.batches, self._parts, strict=True)

    def slots(self) -> list[tuple[int, Slot]]:
        """Each slot with its row: env by env, and in the order of `possible_agents`."""
        slots = [slot for slot, *_ in in_order(self.batches, None)]
        return list(zip(self.chosen.nonzero()[0].tolist(), slots, strict=True))

    def read_rewards(self, rewards: np.ndarray) -> None:
        """Fill the batches from `[rows, agents]`."""
        for batch, part in self._each():
            batch.values = rewards[part.columns]

    def write_rewards(self, rewards: np.ndarray) -> None:
        """Put the batches into `[rows, agents]`."""
        for batch, part in self._each():
            values = batch.values
            if type(values) is list:
                pairs = zip(values, batch.slots, strict=True)
                values = [as_number(r, "the vector env", slot.context.agent) for r, slot in pairs]
            rewards[part.columns] = values

    def read(self, side: str, arrays: Arrays) -> None:
        """Fill the batches with inner observations, or with outer actions."""
        for batch, (group, _, inner, outer) in self._each():
            placement, index = (
                (group.inner, inner) if side == "observation" else (group.outer, outer)
            )
            batch.values = _gathered(placement.space(side), arrays, placement.block, index)

    def write(self, side: str, arrays: Arrays) -> None:
        """Put the batches into the arrays for outer observations, or for inner actions."""
        for batch, (group, _, inner, outer) in self._each():
            placement, index = (
                (group.outer, outer) if side == "observation" else (group.inner, inner)
            )
            space = placement.space(side)
            rows, places = index
            is_stacked = type(batch.values) is not list or batch.stack(stacker_for(space))
            for path, leaf in leaves(space):
                array = arrays(placement.block, path)
                if is_stacked:
                    array[rows, places] = part_at(batch.values, path)
                    continue
                for row, place, value, slot in zip(
                    rows, places, batch.values, batch.slots, strict=True
                ):
                    array[row, place] = _fitted(side, value, path, leaf, slot)
            batch.values = None


def _gathered(space: Space, arrays: Arrays, block: int, index: Any) -> Any:
    return build_value(space, lambda path, _: arrays(block, path)[index])


def _fitted(side: str, value: object, path: Path, leaf: Space, slot: Slot) -> Any:
    try:
        return fitted_leaf(part_at(value, path), leaf)
    except (ValueError, TypeError, LookupError) as error:
        raise ValueError(
            f"the {side}{path_text(path)} that the vector env's wrappers give for {slot.context} "
            f"does not fit its space {leaf}: {misfit_reason(error)}"
        ) from None

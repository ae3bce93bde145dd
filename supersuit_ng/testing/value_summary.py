"""What the observations and rewards of an env really are, over some random play."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from ..spaces.bounds import ARRAY_SPACES, bounds
from ..spaces.masks import MASK, by_dimension, flat_masks, mask_size
from ..spaces.tree import Path, leaves, part_at
from ..spaces.values import as_array
from ..wrappers.layers import Env, space_of
from ..wrappers.reading.base import Reader
from .trial import AgentStep

LEAST_COMPARISONS = 10
"""An image or a reward may well stay the same for fewer steps."""
_SAMPLES_FROM_A_VALUE = 64
_MOST_SAMPLES = 4096


def is_image(leaf: Space) -> bool:
    """Whether a space seems to hold a picture: it has two long sides, or is bytes with two axes."""
    if not isinstance(leaf, Box) or len(leaf.shape) not in (2, 3):
        return False
    is_bytes = leaf.dtype == np.uint8 and leaf.high.max(initial=0) == 255
    return sorted(leaf.shape)[-2] >= (4 if is_bytes else 16)


class Numbers:
    """The finite range of each entry of some arrays, and a sample of all entries."""

    def __init__(self) -> None:
        self.count = 0
        self.is_finite = True
        self.low: Any = None
        self.high: Any = None
        self.samples: list[np.ndarray] = []
        self._rng = np.random.default_rng(0)

    def add(self, array: np.ndarray) -> None:
        """Take in one array. One of a new shape starts the ranges anew."""
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            self.is_finite = False
            array = np.where(np.isfinite(array), array, np.nan)
        array = array.view(np.uint8) if array.dtype == bool else array
        self.count += 1
        if self.low is None or self.low.shape != array.shape:
            self.low = array.copy()
            self.high = array.copy()
        self.low = np.fmin(self.low, array)
        self.high = np.fmax(self.high, array)
        flat = array.reshape(-1)
        if flat.size > _SAMPLES_FROM_A_VALUE:
            flat = flat[self._rng.integers(flat.size, size=_SAMPLES_FROM_A_VALUE)]
        if len(self.samples) < _MOST_SAMPLES:
            self.samples.append(flat.astype(np.float64))

    @property
    def varies(self) -> bool:
        """Whether any entry has had two values."""
        return bool(np.any(self.low < self.high)) if self.count else False

    @property
    def spread(self) -> float:
        """How far the entry that has varied most has done so."""
        if not self.count or not np.size(self.low):
            return 0.0
        return float(np.nan_to_num(np.subtract(self.high, self.low, dtype=np.float64)).max())

    def distinct(self) -> int:
        """How many different numbers the samples hold."""
        return len(np.unique(np.concatenate([np.zeros(0), *self.samples])))

    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest finite entry; NaN if there is none."""
        if not self.count or not np.size(self.low):
            return math.nan, math.nan
        return float(np.fmin.reduce(self.low, None)), float(np.fmax.reduce(self.high, None))


class LeafSummary(Numbers):
    """One array of one agent's observations."""

    def __init__(self) -> None:
        super().__init__()
        self.space: Any = None
        self.comparisons = 0
        """How often it has followed another in the same episode."""
        self.changes_in_an_episode = False
        self.misfit: str | None = None
        """How the first that was not in its space differed from it."""
        self.latest: Any = None
        self.example: Any = None
        """One from a few steps into an episode."""

    def observe(self, value: np.ndarray, space: Space, turn: int) -> None:
        """Take in the value of an agent's turn of that number."""
        self.space = space
        self.add(value)
        if turn and self.latest is not None:
            self.comparisons += 1
            self.changes_in_an_episode |= not np.array_equal(value, self.latest)
        self.latest = value.copy()
        if self.count <= LEAST_COMPARISONS:
            self.example = self.latest
        self.misfit = self.misfit or _misfit(value, space)


def _misfit(value: np.ndarray, space: Space) -> str | None:
    low, high = bounds(space)
    if value.size != low.size:
        return f"have the shape {value.shape}, unlike their space's {space.shape}"
    value = value.reshape(low.shape)
    if value.dtype.kind == "f" and low.dtype.kind == "f":
        value = value.astype(low.dtype)  # As a trainer does; a float64 may round onto the bound.
    outside = np.isfinite(value) & ((value < low) | (value > high))
    if not outside.any():
        return None
    at = np.unravel_index(outside.argmax(), outside.shape)
    return f"reach {value[at]:g}, beyond the bounds {low[at]:g} to {high[at]:g} of their space"


class AgentSummary:
    """All that one agent was shown. Action masks are no part of its observations here."""

    def __init__(self) -> None:
        self.leaves: dict[Path, LeafSummary] = {}
        self.rewards = Numbers()
        self.paying_turns = 0
        self.has_empty_mask = False

    def add(self, seen: AgentStep, space: Space, turn: int) -> None:
        """Take in its turn of that number in an episode."""
        for path, leaf in leaves(space) if seen.obs is not None else ():
            if MASK not in path and isinstance(leaf, ARRAY_SPACES):
                value = as_array(part_at(seen.obs, path))
                if path not in self.leaves:
                    self.leaves[path] = LeafSummary()
                self.leaves[path].observe(value, leaf, turn)
        if turn:  # Before its first action there is no reward, only a zero.
            self.rewards.add(np.asarray(as_array(seen.reward), np.float64))
            self.paying_turns += bool(np.any(seen.reward))

    def has_still_images(self) -> bool:
        """Images that stand still, unless they seem to be a map beside what moves."""
        images = [leaf for leaf in self.leaves.values() if is_image(leaf.space)]
        if not images or any(leaf.changes_in_an_episode for leaf in images):
            return False
        others_move = any(leaf.changes_in_an_episode for leaf in self.leaves.values())
        is_map = any(leaf.varies or leaf.space.dtype != np.uint8 for leaf in images)
        return not (others_move and is_map)


def _allows_nothing(space: Space, mask: Any) -> bool:
    """An action needs a choice in each of its dimensions."""
    flat = flat_masks(space, mask).items()
    return not all(
        part.any() for path, own in flat for part in by_dimension(part_at(space, path), own)
    )


class ValueSummary(dict[Any, AgentSummary]):
    """All that each agent was shown, and the actions that reached the bare env."""

    def __init__(self) -> None:
        self.actions: dict[Any, Numbers] = {}

    def add_action(self, action: Any, path: Path = ()) -> None:
        """Take in what the bare env's `step` was given."""
        if isinstance(action, (dict, tuple)):
            for key, part in action.items() if isinstance(action, dict) else enumerate(action):
                self.add_action(part, (*path, key))
        elif (array := as_array(action)).dtype.kind in "biuf":
            self.actions.setdefault((path, array.shape), Numbers()).add(array)

    def action_spread(self) -> float | None:
        """How far any entry of the actions has varied; None if there were too few to tell."""
        if sum(own.count for own in self.actions.values()) < LEAST_COMPARISONS:
            return None
        return max(own.spread for own in self.actions.values())

    def rewards(self) -> list[list[float]]:
        """Each agent's, in order."""
        return [[x for own in agent.rewards.samples for x in own] for agent in self.values()]

    def add(self, seen: AgentStep, turn: int, env: Env, reader: Reader) -> None:
        """Take in an agent's turn of that number in an episode."""
        if seen.agent not in self:
            self[seen.agent] = AgentSummary()
        own = self[seen.agent]
        own.add(seen, space_of(env, "observation", seen.agent), turn)
        if not seen.terminated and not seen.truncated:
            mask = reader.mask(seen.agent, seen.obs, seen.info)
            actions = space_of(env, "action", seen.agent)
            if mask is not None and mask_size(actions):
                own.has_empty_mask |= _allows_nothing(actions, mask)

    def all_leaves(self) -> list[LeafSummary]:
        """The summaries of all agents' arrays."""
        return [leaf for own in self.values() for leaf in own.leaves.values()]

    def images_stand_still(self) -> bool | None:
        """Whether no agent's images move; None if it has none, or has seen too few to tell."""
        seeing = [
            own for own in self.values() if any(is_image(x.space) for x in own.leaves.values())
        ]
        if not all(own.has_still_images() for own in seeing):
            return False
        images = [leaf for leaf in self.all_leaves() if is_image(leaf.space)]
        return any(leaf.comparisons >= LEAST_COMPARISONS for leaf in images) or None

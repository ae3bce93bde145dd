"""Modifiers that give the agent another action space."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Space

from .._util.arguments import flag, interval, several, whole_number
from ..spaces.actions import typed_actions
from ..spaces.bounds import ARRAY_SPACE_NAMES, bounds, is_array_space, is_finite, with_bounds
from ..spaces.masks import by_dimension, checked_mask_size, flat_masks
from ..spaces.tree import Path, build_value, leaves, part_at
from .actions import BoxActionModifier
from .core.base import Agents, Keys
from .core.context import Slots
from .masks import MaskRewriter
from .observations.arrays import fitted_bounds, float_dtype


class _OntoBounds(BoxActionModifier):
    """Turns fractions of the way from each lower bound to the upper one into an action."""

    def _take_bounds(self, space: Box) -> None:
        if not is_finite(space):
            raise self.unfit(space, "its bounds must be finite. Give it some with TransformAction")
        self._space = space
        self._low = space.low.astype(np.float64)
        self._high = space.high.astype(np.float64)

    def _between_bounds(self, fraction: np.ndarray, slots: Slots) -> np.ndarray:
        # This form gives each bound exactly at 0 and at 1.
        action = np.clip(self._low * (1 - fraction) + self._high * fraction, self._low, self._high)
        if self._space.dtype.kind != "f":
            action = np.rint(action)
        return self._typed(action, self._space, slots)


class RescaleAction(_OntoBounds):
    """Take Box actions from `low` to `high`, and map that range exactly onto the env's.

    The env's bounds must be finite. An action beyond the range is clipped.

    Args:
        low: The lower bound of the policy's actions.
        high: Their upper bound.
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("Pendulum-v1"), ss.RescaleAction(0, 1))
    >>> _ = env.reset(seed=0), env.step([0.25])
    >>> float(env.last_u)
    -1.0
    """

    def __init__(
        self, low: Any = -1.0, high: Any = 1.0, *, keys: Keys = None, agents: Agents = None
    ) -> None:
        super().__init__(keys=keys, agents=agents)
        self.low, self.high = interval("RescaleAction", low, high, strict=True)

    def action_space(self, space: Box) -> Space:
        self._take_bounds(space)
        ends = [
            end.astype(float_dtype(space))
            for end in fitted_bounds(self, space, self.low, self.high)
        ]
        self._start = ends[0].astype(np.float64)
        self._span = ends[1] - self._start
        return with_bounds(space, *ends)

    def actions(self, actions: Any, slots: Slots) -> np.ndarray:
        fraction = (actions - self._start) / self._span
        return self._between_bounds(np.clip(fraction, 0, 1), slots)


class DiscretizeAction(_OntoBounds):
    """Cut each entry of a Box action into `bins` equal parts, whose centres are the actions.

    Args:
        bins: One number, or one for each entry.
        multidiscrete: Offer a MultiDiscrete. Otherwise, as in Gymnasium, the space is one Discrete,
            in which the last entry changes fastest.
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("Pendulum-v1"), ss.DiscretizeAction(4))
    >>> _ = env.reset(seed=0), env.step(0)
    >>> env.action_space, float(env.last_u)
    (Discrete(4), -1.5)
    """

    def __init__(
        self,
        bins: int | Iterable[int],
        multidiscrete: bool = False,
        *,
        keys: Keys = None,
        agents: Agents = None,
    ) -> None:
        super().__init__(keys=keys, agents=agents)
        name = "DiscretizeAction's bins"
        self.bins = [whole_number(name, count) for count in several(name, bins)]
        self.multidiscrete = flag(f"{type(self).__name__}'s multidiscrete", multidiscrete)

    def action_space(self, space: Box) -> Space:
        self._take_bounds(space)
        if len(self.bins) not in (1, space.low.size):
            raise self.unfit(space, f"give one number of bins, or {space.low.size}")
        self._bins = self.bins * (space.low.size // len(self.bins))
        if not self.multidiscrete and math.prod(self._bins) >= 2**63:
            raise self.unfit(space, "int64 can't count its combinations. Pass multidiscrete=True")
        self._outer: Space = (
            MultiDiscrete(self._bins) if self.multidiscrete else Discrete(math.prod(self._bins))
        )
        return self._outer

    def actions(self, actions: Any, slots: Slots) -> np.ndarray:
        low, high = bounds(self._outer)
        if np.count_nonzero(
            is_outside := ~((actions >= low) & (actions <= high)) | (actions % 1 != 0)
        ):
            culprit = self.culprit(slots, is_outside)
            raise ValueError(f"{culprit} chose an action outside {self._outer}")
        if not self.multidiscrete:
            actions = np.stack(np.unravel_index(actions.astype(np.int64), self._bins), axis=-1)
        centres = (actions + 0.5) / self._bins
        return self._between_bounds(centres.reshape(len(centres), *self._space.shape), slots)


class FlattenAction(MaskRewriter):
    """Take one vector in place of a nested or many-dimensional action, in the order of its keys.

    If every part is discrete the vector is a MultiDiscrete, and a mask becomes a tuple to match.
    Otherwise it is a Box, in which a discrete part has a score from 0 to 1 for each choice, and
    the highest wins. A space that is flat already, such as a Discrete, stays as it is.

    Args:
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> from gymnasium.spaces import Box, Dict, Discrete
    >>> nested = Dict(fire=Discrete(2), move=Box(-1, 1, (1,)))
    >>> steps = ss.TransformAction(lambda action: action["move"], nested), ss.FlattenAction()
    >>> ss.wrap(gymnasium.make("Pendulum-v1"), *steps).action_space.low.tolist()
    [0.0, 0.0, -1.0]
    """

    def action_space(self, space: Space) -> Space:
        if not is_array_space(space):
            raise self.unfit(space, f"it needs {ARRAY_SPACE_NAMES} parts. Use agents=[...]")
        is_flat = isinstance(space, Discrete) or len(space.shape or ()) == 1
        self.idle_hooks = ("actions",) if is_flat else ()
        self._rewrites_masks = False
        if is_flat:
            return space
        parts: dict[Path, Any] = dict(leaves(space))
        boxes = [float_dtype(leaf) for leaf in parts.values() if isinstance(leaf, Box)]
        self._scored = bool(boxes)
        self._rewrites_masks = not boxes
        ranges = [self._range(leaf) for leaf in parts.values()]
        stops = np.cumsum([len(low) for low, _ in ranges]).tolist()
        self._spans = dict(zip(parts, map(slice, [0, *stops], stops), strict=True))
        low, high = (np.concatenate(ends) for ends in zip(*ranges, strict=True))
        if not boxes:
            return MultiDiscrete(high.astype(np.int64) + 1)
        dtype: Any = np.result_type(*boxes)
        return Box(low.astype(dtype), high.astype(dtype), dtype=dtype)

    def action_mask(self, mask: Any) -> Any:
        if self._scored:
            return None
        space = self.inner_action_space
        flats = flat_masks(space, mask).items()
        return tuple(part for p, flat in flats for part in by_dimension(part_at(space, p), flat))

    def _range(self, leaf: Space) -> tuple[np.ndarray, np.ndarray]:
        low, high = (np.ravel(end) for end in bounds(leaf))
        if not isinstance(leaf, (Discrete, MultiDiscrete)):
            return low, high
        if not self._scored:
            return np.zeros_like(low), high - low
        choices = checked_mask_size(leaf)
        return np.zeros(choices), np.ones(choices)

    def actions(self, actions: np.ndarray, slots: Slots) -> Any:
        def part(path: Path, leaf: Any) -> np.ndarray:
            values = self._values(actions[:, self._spans[path]], leaf)
            return typed_actions(values.reshape(-1, *leaf.shape), leaf, self.slot_agents[slots])

        return build_value(self.inner_action_space, part)

    def _values(self, entries: np.ndarray, leaf: Space) -> np.ndarray:
        low, high = (np.ravel(end) for end in bounds(leaf))
        if isinstance(leaf, (Box, MultiBinary)):
            return entries if leaf.dtype.kind == "f" else np.clip(np.rint(entries), low, high)
        if not self._scored:
            return low + entries
        scores = np.split(entries, np.cumsum(high - low + 1)[:-1], axis=1)
        best = [np.where(np.isnan(own).any(axis=1), np.nan, own.argmax(axis=1)) for own in scores]
        return low + np.stack(best, axis=1)

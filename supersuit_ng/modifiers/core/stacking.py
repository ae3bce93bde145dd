"""Stacking the values of envs and trainers into the arrays that a `BatchModifier` relies on."""

import math
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Space

from ...spaces.actions import as_action
from ...spaces.bounds import ARRAY_SPACES, bounds
from ...spaces.fitting import (
    NUMBERS,
    Fit,
    ObservationCheck,
    as_number,
    as_numbers,
    misfit_reason,
    summable,
)
from ...spaces.tree import Path, children, leaves, part_at, path_text, with_part
from .batch_modifier import BatchModifier
from .batches import at_path, has_gaps, rows_of
from .context import Slots


class _Leaf(NamedTuple):
    """What a `Fit` asks of the values of one leaf."""

    shape: tuple[int, ...]
    dtype: np.dtype
    is_cast: bool | None
    """None: they keep their dtype, but must be whole."""
    choices: tuple[np.ndarray, np.ndarray] | None

    @classmethod
    def of(cls, leaf: Any, fit: Fit | None) -> "_Leaf | None":
        if fit is None:
            return None
        has_choices = fit.values == "in range" and isinstance(leaf, (Discrete, MultiDiscrete))
        must_be_whole = fit.values == "whole" and leaf.dtype.kind != "f"
        is_cast = None if must_be_whole else fit.values in ("dtype", "in range")
        return cls(leaf.shape, leaf.dtype, is_cast, bounds(leaf) if has_choices else None)


class Stacker:
    """Stacks some parts of a batch. If any value is odd, each is fitted or refused by name."""

    def __init__(
        self,
        modifier: BatchModifier,
        space: Space,
        fits: Mapping[Path, Fit | None],
        fit_one: Callable[[Any, Hashable], Any],
    ) -> None:
        self._modifier = modifier
        self._fit_one = fit_one
        self._parts = [(path, _Leaf.of(part_at(space, path), fit)) for path, fit in fits.items()]

    def __call__(self, batch: Any, slots: Slots, is_turn: bool = True) -> Any:
        given = batch
        try:
            for path, leaf in self._parts:
                batch = at_path(path, _stacked, batch, leaf) if path else _stacked(batch, leaf)
        except (ValueError, TypeError, LookupError, RuntimeError):  # Tensors raise the last.
            # Some value is odd. Only a look at each can mend it, or name its agent.
            batch = fitted_each(self._modifier, self._fit_one, given, slots)
            for path, leaf in self._parts:
                batch = at_path(path, _stacked_once_fitted, batch, leaf)
        return batch


def _stacked(part: Any, leaf: _Leaf | None) -> Any:
    """A `ValueError` unless all values plainly fit."""
    if leaf is None:
        if has_gaps(part):
            raise ValueError("a part is missing")
        return part
    shape, dtype, is_cast, choices = leaf
    array = np.asarray(part)
    if array.dtype != dtype:
        if array.dtype.kind not in "biuf" or (is_cast and dtype.kind != "f") or is_cast is None:
            raise ValueError("the dtype is odd")
        array = _stacked_once_fitted(array, leaf)
    is_outside = choices and np.count_nonzero((array < choices[0]) | (array > choices[1]))
    if is_outside or array.shape[1:] != shape:
        raise ValueError("the shape or a choice is odd")
    return array


def _stacked_once_fitted(part: Any, leaf: _Leaf | None) -> Any:
    return part if leaf is None else np.array(part, leaf.dtype if leaf.is_cast else None)


def fitted_each(
    modifier: BatchModifier, fit_one: Callable[..., Any], batch: Any, slots: Slots, *_: object
) -> list[Any]:
    """The values of a batch, each as `fit_one(value, agent)` gives it."""
    return list(starmap(fit_one, zip(rows_of(batch), modifier.slot_agents[slots], strict=True)))


def observation_stacker(
    modifier: BatchModifier, space: Space, fits: Mapping[Path, Fit | None]
) -> Callable[..., Any]:
    """What gives a modifier observations that meet `fits`."""
    check = ObservationCheck(space, fits)
    if modifier.takes_lists:
        return partial(fitted_each, modifier, check)
    return Stacker(modifier, space, fits, check)


def action_stacker(modifier: BatchModifier, space: Space, paths: list[Path]) -> Stacker:
    """What stacks the actions below these paths. They keep their dtypes, which may hold a NaN."""
    found = (pair for path in paths for pair in leaves(part_at(space, path), path))
    arrays = [path for path, leaf in found if isinstance(leaf, ARRAY_SPACES)]
    fits = dict.fromkeys(arrays, Fit("same", "any"))
    return Stacker(modifier, space, fits, partial(_shaped_action, space, arrays))


def _shaped_action(space: Space, paths: list[Path], action: Any, agent: Hashable) -> Any:
    for path in paths:
        shape = part_at(space, path).shape
        try:
            part = as_numbers(part_at(action, path))
            if part.size not in (1, math.prod(shape)):
                raise ValueError(f"its shape is {part.shape}, not {shape}")
        except (ValueError, TypeError, LookupError) as error:
            raise ValueError(
                f"the action{path_text(path)} of agent {agent!r} does not fit its space {space}: "
                f"{misfit_reason(error)}"
            ) from None
        action = with_part(action, path, np.resize(part, shape))
    return action


def as_actions(space: Space, actions: Any, *_: object) -> Any:
    """A batch of actions in the types of their space, as far as that can hold them."""
    if type(actions) is np.ndarray and actions.dtype == space.dtype and not is_scalar_box(space):
        return actions
    if type(space) is Discrete and {int, space.dtype.type}.issuperset(map(type, actions)):
        return actions
    parts = children(space)
    if parts is None or not isinstance(actions, (dict, tuple)):
        return [as_action(space, action) for action in rows_of(actions)]
    for key, part in parts.items():
        actions = with_part(actions, (key,), as_actions(part, actions[key]))
    return actions


def is_scalar_box(space: Space) -> bool:
    """Whether its values are arrays with no axis, which the rows of a batch are not."""
    return isinstance(space, Box) and not space.shape


def stacked_rewards(modifier: BatchModifier, rewards: Any, slots: Slots) -> np.ndarray:
    """Rewards in float64: one number for each slot, unless the modifier takes vectors."""
    if type(rewards) is np.ndarray and rewards.ndim == 1:
        return rewards.astype(np.float64, copy=False)
    if NUMBERS.issuperset(map(type, rewards)):
        return np.array(rewards, np.float64)
    if modifier.takes_reward_vectors:
        return np.array(np.broadcast_arrays(*map(summable, rewards)), np.float64)
    pairs = zip(rewards, modifier.slot_agents[slots], strict=True)
    return np.array([as_number(reward, modifier.modifier_name, agent) for reward, agent in pairs])

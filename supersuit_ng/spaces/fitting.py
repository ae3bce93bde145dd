"""Whether a value fits its space: decided here for modifiers and vector envs alike."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete, Space

from .bounds import bounds
from .tree import Path, build_value, part_at, path_text, with_part
from .values import as_array, copy_value, keep_value

NUMBERS = frozenset({float, int, np.float32, np.float64, np.int64})
"""The types of rewards that need no second look."""


class Fit(NamedTuple):
    """How closely the observations that a `BatchModifier` gets must keep to their space.

    Axes of length 1 and a Box's bounds never matter. Whatever does not fit is a `ValueError`.

    Args:
        shape: The "same" as the space's; "same or flat", to take a flat vector too; or "any".
        values: For a space of integers: "in range" of a Discrete's choices; held by its "dtype";
            "whole"; or "any" numbers. With the first two, they are cast to the space's dtype.

    >>> class Halve(ss.BatchModifier):
    ...     fit = ss.Fit(values="any")  # An env may declare integers, and give 0.5.
    >>> Halve.fit.shape
    'same'
    """

    shape: Literal["same", "same or flat", "any"] = "same"
    values: Literal["in range", "dtype", "whole", "any"] = "dtype"


def as_numbers(value: object) -> np.ndarray:
    """`value` as a numeric array."""
    array = as_array(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"it is not made of numbers: {value!r}")
    return array


def cast_exactly(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A numeric array in that dtype. Only the rounding of floats may be lost."""
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
    changed = np.isinf(cast) & np.isfinite(array) if dtype.kind == "f" else cast != array
    if changed.any():
        raise ValueError(
            f"the dtype {dtype} can't hold its {array.dtype} value {array[changed].flat[0]}"
        )
    return cast


def fitted(value: Any, space: Any, fit: Fit) -> Any:
    """A value of an array space in the space's shape, not cast; or a `ValueError` that says why."""
    array = as_numbers(value)
    shape = space.shape
    if array.shape != shape:
        given, wanted = ([n for n in own if n != 1] for own in (array.shape, shape))
        one_is_flat = fit.shape == "same or flat" and min(len(given), len(wanted)) == 1
        if given == wanted or (one_is_flat and array.size == math.prod(shape)):
            array = array.reshape(shape)
        elif fit.shape != "any":
            raise ValueError(f"its shape is {array.shape}, not {shape}")
    if space.dtype.kind != "f" and fit.values != "any":
        cast_exactly(array, np.dtype(np.int64) if fit.values == "whole" else space.dtype)
    if fit.values == "in range" and isinstance(space, (Discrete, MultiDiscrete)):
        low, high = bounds(space)
        if ((array < low) | (array > high)).any():
            raise ValueError(f"{value!r} is none of its choices")
        array = array.astype(space.dtype)
    return array[()] if isinstance(space, Discrete) else array


def fitted_leaf(value: Any, leaf: Any) -> Any:
    """A value in its space's shape and dtype, which may be the same array; or a `ValueError`."""
    if leaf.shape is None:
        return keep_value(value)
    is_choice = type(leaf) is Discrete and type(value) in (int, leaf.dtype.type)
    if is_choice and 0 <= int(value) - int(leaf.start) < leaf.n:
        return value
    if type(value) is not np.ndarray or value.shape != leaf.shape or value.dtype != leaf.dtype:
        value = cast_exactly(np.asarray(fitted(value, leaf, Fit("same", "any"))), leaf.dtype)
    return value[()] if isinstance(leaf, Discrete) else value


def fitted_observation(obs: Any, space: Space, agent: Hashable) -> Any:
    """A copy of an observation in its space's nesting, shapes and dtypes, or a `ValueError`."""

    def leaf_of(path: Path, leaf: Space) -> Any:
        try:
            return copy_value(fitted_leaf(part_at(obs, path), leaf))
        except (ValueError, TypeError, LookupError) as error:
            raise ValueError(misfit_text(agent, path, space, error)) from None

    return build_value(space, leaf_of)


def misfit_reason(error: Exception) -> str:
    """Why fitting a part, or the search for that part, failed."""
    return str(error) if isinstance(error, ValueError) else "there is no such part"


def misfit_text(agent: Hashable, path: Path, space: Space, error: Exception) -> str:
    """The message for an observation that doesn't fit."""
    return (
        f"the observation{path_text(path)} of agent {agent!r} does not fit its space {space}: "
        f"{misfit_reason(error)}. Correct the env, or declare the true space with "
        "TransformObservation"
    )


class ObservationCheck:
    """Gives an observation whose parts at some paths fit, or refuses it. None: the part exists."""

    def __init__(self, space: Space, fits: Mapping[Path, Fit | None]) -> None:
        self._space = space
        self._parts = [(path, part_at(space, path), fit) for path, fit in fits.items()]

    def __call__(self, obs: Any, agent: Hashable) -> Any:
        for path, space, fit in self._parts:
            try:
                value = part_at(obs, path) if path else obs
                if fit is None or _fits_as_it_is(value, space, fit):
                    continue
                value = fitted(value, space, fit)
            except (ValueError, TypeError, LookupError) as error:
                raise ValueError(misfit_text(agent, path, self._space, error)) from None
            obs = with_part(obs, path, value)
        return obs


def _fits_as_it_is(value: object, space: Space, fit: Fit) -> bool:
    if type(space) is Discrete:
        return isinstance(value, (int, np.integer)) and 0 <= value - space.start < space.n
    if fit.values == "in range" and isinstance(space, MultiDiscrete):
        return False
    return type(value) is np.ndarray and value.shape == space.shape and value.dtype == space.dtype


def as_number(reward: Any, user: str, agent: Hashable) -> float:
    """A reward as a float, for a `user` that needs one. An array of one number will do."""
    if isinstance(reward, (float, int, np.floating, np.integer)):
        return float(reward)
    array = as_array(reward)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise ValueError(
            f"{user} needs one number as the reward of agent {agent!r}, not {reward!r}. Turn a "
            "vector of rewards into one with TransformReward, further in. If it has one for each "
            "agent, convert the env with multi_agent"
        )
    return float(array.item())


def summable(reward: Any) -> Any:
    """A reward in float64, so that sums can't overflow. Several objectives become an array."""
    if type(reward) is float or type(reward) is int:
        return reward
    if isinstance(reward, (np.floating, np.integer, np.bool_)):
        return float(reward)
    return as_array(reward, np.float64)


def check_not_a_pair(action: Any, space: Space, owner: Hashable) -> None:
    """Refuse `(action, state)`, which Stable-Baselines3's `predict` returns, as an action."""
    if type(action) is tuple and len(action) == 2 and space.shape is not None:
        first, second = action
        if isinstance(first, np.ndarray) and (second is None or isinstance(second, str)):
            raise ValueError(
                f"the policy for {owner!r} returned the pair {action!r}, not an action. Of "
                "Stable-Baselines3's predict, return only the first item"
            )

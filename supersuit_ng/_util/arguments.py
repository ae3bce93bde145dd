"""Checks of users' arguments, with errors that name the argument."""

import inspect
import itertools
import math
import numbers
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any

import numpy as np


def _unboxed(value: Any) -> Any:
    """The number in a 0-d array or tensor."""
    return value.item() if getattr(value, "shape", None) == () else value


def flag(name: str, value: object) -> bool:
    """`value` as a bool. Text is refused, since "false" would count as true."""
    value = _unboxed(value)
    if value is not None and not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def whole_number(name: str, value: object, least: int | None = 1) -> int:
    """`value` as an int of at least `least`. NumPy integers are fine; bools are not."""
    value = _unboxed(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if least is not None and int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def real_number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a float from `low` to `high`, which is never NaN."""
    value = _unboxed(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} must be a number from {low} to {high}, not {value}")
    return float(value)


def finite_number(name: str, value: Any, low: float = -math.inf) -> float:
    """`value` as a finite float of at least `low`."""
    if math.isinf(real_number(name, value, low)):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def interval(name: str, low: Any, high: Any, strict: bool = False) -> tuple[Any, Any]:
    """Two bounds, numbers or arrays, in order. A `strict` one is finite and not empty."""
    if not all(np.asarray(bound).dtype.kind in "iuf" for bound in (low, high)):
        raise TypeError(f"{name}'s bounds must be numbers, not {low!r} and {high!r}")
    low = np.asarray(low, np.float64)
    high = np.asarray(high, np.float64)
    if strict and not ((low < high) & np.isfinite(low) & np.isfinite(high)).all():
        raise ValueError(f"{name} needs finite bounds with low < high, not {low} and {high}")
    if not (low <= high).all():
        raise ValueError(f"{name} needs bounds with low <= high, not {low} and {high}")
    return low, high


def one_of(name: str, value: object, choices: Collection[Any]) -> Any:
    """`value`, if it is among `choices`."""
    if not isinstance(value, Hashable) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def several(name: str, value: object) -> tuple[Any, ...]:
    """A list of names as a tuple; a lone string is one name and not its letters."""
    items = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not items:
        raise ValueError(f"{name} is empty; name at least one")
    return items


def seed_or_none(seed: Any) -> int | None:
    """A seed as the plain int that Gymnasium insists on."""
    return None if seed is None else whole_number("seed", seed, 0)


def seeds_for(seed: Any, env_ids: list[int]) -> list[int | None]:
    """A `seed` argument as one for each env: env i gets `seed + i`, or a list is taken."""
    if isinstance(seed, (list, tuple, range)) or np.ndim(seed):
        if len(seed) != len(env_ids):
            raise ValueError(f"{len(seed)} seeds were given for {len(env_ids)} envs")
        return [seed_or_none(one) for one in seed]
    first = seed_or_none(seed)
    return [None if first is None else first + env_id for env_id in env_ids]


def turn_numbers(max_iter: float) -> Iterable[int]:
    """`range(max_iter)` for `agent_iter`, which in PettingZoo takes floats and infinity too."""
    return itertools.count() if max_iter == math.inf else range(math.ceil(max_iter))


def signature_text(function: Callable[..., object]) -> str:
    """A function's name and parameters, for an error message."""
    return f"{getattr(function, '__name__', type(function).__name__)}{inspect.signature(function)}"


def accepts(function: Callable[..., object], count: int) -> bool:
    """Whether a function can be called with that many positional arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # Some built-ins have no signature.
        pass
    return True

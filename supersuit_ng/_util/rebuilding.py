"""Copies of `EzPickle` envs that hold what can't be pickled, such as a Box2D world."""

import contextlib
import inspect
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from gymnasium.utils import EzPickle

Settings = dict[tuple[str, ...], Any]
"""Values by the names of the attributes that lead to them."""

_DEEPEST = 3
_PLAIN = (bool, int, float, str, type(None), np.generic, np.ndarray)


def is_ez_pickled(kind: type) -> bool:
    """Whether its own pickles only run the constructor again."""
    return kind.__getstate__ is EzPickle.__getstate__


def recipe_of(env: Any) -> tuple[Any, Settings]:
    """For `rebuild`: the arguments of its constructor, and the settings that differ since."""
    return env.__getstate__(), _edits(env)


def is_rebuilt(env: object) -> bool:
    """Whether this is such a copy, which has yet to be reset."""
    return getattr(env, "__dict__", {}).get("step") is _refuse_to_step


def _constructed(kind: Any, arguments: Any) -> Any:
    env = kind.__new__(kind)
    env.__setstate__(arguments)
    return env


def rebuild(env: Any, recipe: tuple[Any, Settings]) -> None:
    """Make an empty env what `recipe_of` has told."""
    arguments, settings = recipe
    env.__setstate__(arguments)
    for (*route, name), value in settings.items():
        holder = env
        for step in route:
            holder = vars(holder)[step]
        vars(holder)[name] = value
    # The wrappers round it are copied in mid-episode, and would not know that it has none.
    vars(env).update(step=_refuse_to_step, reset=partial(_first_reset, env))


def _refuse_to_step(*_: object, **__: object) -> None:
    raise RuntimeError("this env could not be copied, and was built anew: reset it first")


def _first_reset(env: Any, *args: Any, **kwargs: Any) -> Any:
    del env.step, env.reset
    return env.reset(*args, **kwargs)


def _edits(env: Any) -> Settings:
    arguments = env.__getstate__()
    with (
        contextlib.closing(_constructed(type(env), arguments)) as fresh,
        contextlib.closing(_constructed(type(env), arguments)) as other,
    ):
        return dict(_differences(env, fresh, other, ()))


def _differences(
    edited: Any, fresh: Any, other: Any, route: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in vars(edited).items():
        built = vars(fresh).get(name)
        built_again = vars(other).get(name)
        if value is _refuse_to_step:
            continue
        if _is_setting(value):
            # What differs between two new envs was drawn at random by the constructor.
            was_drawn = _is_setting(built) and not _are_equal(built, built_again)
            if not was_drawn and (name not in vars(fresh) or not _are_equal(value, built)):
                yield (*route, name), value
        elif len(route) < _DEEPEST and _are_parts(value, built, built_again):
            yield from _differences(value, built, built_again, (*route, name))


def _is_setting(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_setting, value.values() if type(value) is dict else value))
    return isinstance(value, _PLAIN) or inspect.isfunction(value)


def _are_equal(first: object, second: object) -> bool:
    if inspect.isfunction(first):
        return first.__code__ is getattr(second, "__code__", None)
    with np.printoptions(threshold=10**6):
        return repr(first) == repr(second)


def _are_parts(*values: Any) -> bool:
    is_alike = len(set(map(type, values))) == 1
    return is_alike and hasattr(values[0], "__dict__") and not callable(values[0])

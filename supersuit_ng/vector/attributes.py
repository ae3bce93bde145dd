"""Reading, setting and calling by name in envs, through their wrappers and wherever they run."""

import enum
import inspect
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

from .._util.restarts import restart_key
from ..spaces.values import copy_value, keep_value
from ..wrappers.layers import Env, layer_owning, layer_with, layers
from .errors import envs_text
from .pool import EnvPool
from .shard.commands import Apply


class Item(NamedTuple):
    """A key or an index, as a part of a `Route`."""

    key: Hashable


class Lookup(NamedTuple):
    """The arguments of a method that only looks something up, as a part of a `Route`."""

    args: tuple[Any, ...]


Route = tuple[Any, ...]
"""The names of attributes, the `Item`s and the `Lookup`s that lead from an env to a value."""


def route_of(name: str) -> Route:
    """The attributes that lead to a name, which may have dots."""
    return tuple(name.split("."))


def route_text(route: Route) -> str:
    """A route as it would be written in code."""
    return "".join(map(_part_text, route)).removeprefix(".")


def _part_text(part: Any) -> str:
    if isinstance(part, Lookup):
        return f"({', '.join(map(repr, part.args))})"
    return f"[{part.key!r}]" if isinstance(part, Item) else f".{part}"


class Found(enum.Enum):
    """What stands in for a value that can't leave its env."""

    NOTHING = enum.auto()
    METHOD = enum.auto()
    ENV = enum.auto()


def _get(env: Env, route: Route) -> Any:
    value: Any = env
    for part in route:
        if isinstance(part, Item):
            value = value[part.key]
        elif isinstance(part, Lookup):
            value = value(*part.args)
        elif (layer := layer_with(value, part)) is not None:
            value = getattr(layer, part)
        else:
            return Found.NOTHING
    return value


def _has(env: Env, route: Route) -> bool:
    return _get(env, route) is not Found.NOTHING


def _read(env: Env, route: Route, peek: bool) -> object:
    """With `peek`, methods and inner envs stay put: a copy of one would be of no use."""
    value = _get(env, route)
    if peek and (inspect.isroutine(value) or isinstance(value, Env)):
        return Found.ENV if isinstance(value, Env) else Found.METHOD
    return copy_value(value)


def _set(env: Env, route: Route, value: object) -> None:
    holder = _get(env, route[:-1])
    owner = layer_owning(holder, route[-1])
    setattr(holder if owner is None else owner, route[-1], keep_value(value))


def _call(
    env: Env, route: Route, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[object, str | None]:
    """The result, and the key under which to repeat the call after a restart."""
    method = _get(env, route)
    if method is Found.NOTHING:
        return method, None
    # A wrapper's method may only pass the call on to the one that is marked.
    methods = [getattr(layer, route[-1], None) for layer in layers(_get(env, route[:-1]))]
    keys = (restart_key(own, args, kwargs) for own in methods)
    result = copy_value(method(*copy_value(args), **copy_value(kwargs)))
    if route[-1] == "__setitem__":
        return result, repr(args[0])
    key = next(filter(None, keys), None)
    return result, key


def _repeat(env: Env, route: Route, edit: Callable[[Env], object]) -> None:
    """Edit a restarted env, unless the part was one that only the lost episode had."""
    try:
        holder = _get(env, route[:-1])
    except LookupError:
        return
    if holder is not Found.NOTHING and holder is not None:
        edit(env)


def _apply(pool: EnvPool, env_ids: list[int], function: Callable[[Env], Any]) -> list[Any]:
    with pool.guard:
        return pool.dispatcher.apply(env_ids, function)


def _require(env_ids: list[int], route: Route, present: list[bool]) -> None:
    missing = [env_id for env_id, has in zip(env_ids, present, strict=True) if not has]
    if missing:
        raise AttributeError(
            f"no attribute {route_text(route)!r} in {envs_text(missing)} or its wrappers"
        )


def has_attribute(pool: EnvPool, env_ids: list[int], route: Route) -> list[bool]:
    """Whether each env has the attribute."""
    return _apply(pool, env_ids, partial(_has, route=route))


def get_attribute(pool: EnvPool, env_ids: list[int], route: Route, peek: bool = False) -> list[Any]:
    """The attribute of each env."""
    values = _apply(pool, env_ids, partial(_read, route=route, peek=peek))
    _require(env_ids, route, [value is not Found.NOTHING for value in values])
    return values


def set_attribute(
    pool: EnvPool, env_ids: list[int], route: Route, value: object, create: bool
) -> None:
    """Set the attribute on the layer that owns it: in all the envs, or in none."""
    pool.check_can_change(env_ids)
    needed = route[:-1] if create else route
    if needed:
        _require(env_ids, needed, has_attribute(pool, env_ids, needed))
    assign = partial(_set, route=route, value=value)
    _apply(pool, env_ids, assign)
    again = partial(_repeat, route=route, edit=assign)
    pool.recovery.repeat(("set", route_text(route)), Apply(env_ids, again))


def call_method(
    pool: EnvPool, env_ids: list[int], route: Route, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[Any]:
    """What the method returns in each env."""
    pool.check_can_change(env_ids)
    call = partial(_call, route=route, args=args, kwargs=kwargs)
    results, keys = zip(*_apply(pool, env_ids, call), strict=True)
    for key in set(keys) - {None}:
        marked = [env_id for env_id, own in zip(env_ids, keys, strict=True) if own == key]
        again = partial(_repeat, route=route, edit=call)
        pool.recovery.repeat(("call", route_text(route), key), Apply(marked, again))
    _require(env_ids, route, [result is not Found.NOTHING for result in results])
    return list(results)

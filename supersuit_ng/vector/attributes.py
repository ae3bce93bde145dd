"""Reading, setting and calling by name in envs, through their wrappers and wherever they run."""

import enum
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from .._util.restarts import restart_key, unmarked_restart_key
from ..spaces.values import copy_value, keep_value
from ..wrappers.layers import Env, layer_owning, layer_with, layers
from .errors import envs_text
from .pool import EnvPool
from .shard.commands import Apply


class _Found(enum.Enum):
    """What stands in for a value that can't leave its env."""

    NOTHING = enum.auto()
    METHOD = enum.auto()
    ENV = enum.auto()


def _holder(env: object, name: str) -> tuple[object, str]:
    """The object that a dotted name leads to, or None, and the name's last part."""
    *route, last = name.split(".")
    for part in route:
        env = getattr(layer_with(env, part), part, None)
    return env, last


def _get(env: Env, name: str) -> object:
    holder, last = _holder(env, name)
    layer = layer_with(holder, last)
    return _Found.NOTHING if layer is None else getattr(layer, last)


def _has(env: Env, name: str) -> bool:
    return _get(env, name) is not _Found.NOTHING


def _read(env: Env, name: str, peek: bool = False) -> object:
    """With `peek`, methods and inner envs stay put: a copy of one would be of no use."""
    value = _get(env, name)
    if peek and (inspect.isroutine(value) or isinstance(value, Env)):
        return _Found.ENV if isinstance(value, Env) else _Found.METHOD
    return copy_value(value)


def _set(env: Env, name: str, value: object) -> None:
    holder, last = _holder(env, name)
    owner = layer_owning(holder, last)
    setattr(holder if owner is None else owner, last, keep_value(value))


def _call(
    env: Env, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[object, str | None]:
    """The result, and the key under which to repeat the call after a restart."""
    method: Any = _get(env, name)
    if method is _Found.NOTHING:
        return method, None
    holder, last = _holder(env, name)
    # A wrapper's method may only pass the call on to the one that is marked.
    keys = (restart_key(getattr(layer, last, None), args, kwargs) for layer in layers(holder))
    result = copy_value(method(*copy_value(args), **copy_value(kwargs)))
    return result, next(filter(None, keys), None) or unmarked_restart_key(name, args, kwargs)


def _apply(pool: EnvPool, env_ids: list[int], function: Callable[[Env], Any]) -> list[Any]:
    with pool.guard:
        return pool.dispatcher.apply(env_ids, function)


def _require(env_ids: list[int], name: str, present: list[bool]) -> None:
    missing = [env_id for env_id, has in zip(env_ids, present, strict=True) if not has]
    if missing:
        raise AttributeError(f"no attribute {name!r} in {envs_text(missing)} or its wrappers")


def has_attribute(pool: EnvPool, env_ids: list[int], name: str) -> list[bool]:
    """Whether each env has the attribute."""
    return _apply(pool, env_ids, partial(_has, name=name))


def get_attribute(pool: EnvPool, env_ids: list[int], name: str, peek: bool = False) -> list[Any]:
    """The attribute of each env."""
    values = _apply(pool, env_ids, partial(_read, name=name, peek=peek))
    _require(env_ids, name, [value is not _Found.NOTHING for value in values])
    return values


def set_attribute(
    pool: EnvPool, env_ids: list[int], name: str, value: object, create: bool
) -> None:
    """Set the attribute on the layer that owns it: in all the envs, or in none."""
    needed = name.rpartition(".")[0] if create else name
    if needed:
        _require(env_ids, needed, has_attribute(pool, env_ids, needed))
    assign = partial(_set, name=name, value=value)
    _apply(pool, env_ids, assign)
    pool.recovery.repeat(("set", name), Apply(env_ids, assign))


def call_method(
    pool: EnvPool, env_ids: list[int], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[Any]:
    """What the method returns in each env."""
    call = partial(_call, name=name, args=args, kwargs=kwargs)
    results, keys = zip(*_apply(pool, env_ids, call), strict=True)
    for key in set(keys) - {None}:
        marked = [env_id for env_id, own in zip(env_ids, keys, strict=True) if own == key]
        pool.recovery.repeat(("call", name, key), Apply(marked, call))
    _require(env_ids, name, [result is not _Found.NOTHING for result in results])
    return list(results)


class EnvProxy:
    """Stands for one env of a vector env: read its attributes, set them, call its methods."""

    def __init__(self, pool: EnvPool, env_id: int, prefix: str = "") -> None:
        vars(self).update(_pool=pool, _env_id=env_id, _prefix=prefix)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        pool, env_id, name = self._pool, self._env_id, self._prefix + name
        (value,) = get_attribute(pool, [env_id], name, peek=True)
        if value is _Found.METHOD:
            return lambda *args, **kwargs: call_method(pool, [env_id], name, args, kwargs)[0]
        return EnvProxy(pool, env_id, f"{name}.") if value is _Found.ENV else value

    def __setattr__(self, name: str, value: object) -> None:
        set_attribute(self._pool, [self._env_id], self._prefix + name, value, create=False)

    def __repr__(self) -> str:
        return f"<env {self._env_id} of a vector env>"

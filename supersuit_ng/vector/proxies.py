"""`venv.envs`: stand-ins for the envs and their parts. An edit of one arrives, or raises."""

import enum
import functools
import inspect
import numbers
import operator
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, NoReturn

import numpy as np

from ..spaces.values import copy_value
from ..wrappers.layers import Env
from .attributes import Found, Item, Lookup, Route, call_method, get_attribute, set_attribute
from .pool import EnvPool

_IMMUTABLE = (
    *(numbers.Number, str, bytes, type(None), range, slice, frozenset),
    *(enum.Enum, type, np.generic, np.dtype, PurePath),
)
_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
_READING = (
    *("repr", "str", "format", "dir", "hash", "bool", "len", "contains", "reversed", "array"),
    *("eq", "ne", "lt", "le", "gt", "ge", "int", "float", "index", "neg", "abs"),
    *_BINARY,
    *(f"r{name}" for name in _BINARY),
)
_EDITING = ("setitem", "delitem", "call", "next")
# What these methods return is a part of the env, and can be found again by another call.
_LOOKUPS = ("get", "get_wrapper_attr", "observation_space", "action_space")


@dataclass(frozen=True)
class _Place:
    """Where a value is, in one env."""

    pool: EnvPool
    env_id: int
    route: Route = ()

    def below(self, part: object) -> "_Place":
        return replace(self, route=(*self.route, part))

    def read(self, peek: bool = False) -> Any:
        return get_attribute(self.pool, [self.env_id], self.route, peek)[0]

    def assign(self, value: object, create: bool) -> None:
        set_attribute(self.pool, [self.env_id], self.route, value, create)

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        result = call_method(self.pool, [self.env_id], self.route, args, kwargs)[0]
        if self.route[-1] in _LOOKUPS and not kwargs:
            return _guarded(result, self.below(Lookup(args)))
        return result


class EnvProxy:
    """Stands for one env of a vector env: read its attributes, set them, call its methods."""

    def __init__(self, pool: EnvPool, env_id: int, route: Route = ()) -> None:
        vars(self)["_place"] = _Place(pool, env_id, route)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        place = self._place.below(name)
        value = place.read(peek=True)
        if value is Found.METHOD:
            return place.call
        if value is Found.ENV:
            return EnvProxy(place.pool, place.env_id, place.route)
        return _guarded(value, place)

    def __setattr__(self, name: str, value: object) -> None:
        self._place.below(name).assign(value, create=False)

    def __repr__(self) -> str:
        return f"<env {self._place.env_id} of a vector env>"


def _guarded(value: Any, place: _Place) -> Any:
    """A copy of what is at `place`, in a form that can't lose an edit."""
    kind: Any = type(value)
    if isinstance(value, _IMMUTABLE) or inspect.isroutine(value):
        return value
    if kind is np.ndarray:
        view = value.view()
        view.flags.writeable = False
        return view
    if kind is dict:
        return _ReadOnlyDict({key: _guarded(v, place.below(Item(key))) for key, v in value.items()})
    if kind is list or kind is tuple or (isinstance(value, tuple) and hasattr(value, "_make")):
        items = [_guarded(part, place.below(Item(index))) for index, part in enumerate(value)]
        return _ReadOnlyList(items) if kind is list else getattr(kind, "_make", tuple)(items)
    if kind is set:
        return _ReadOnlySet(value)
    if not place.pool.has_workers and copy_value(value) is value:
        return value  # It is the env's own.
    if isinstance(value, Env):
        return EnvProxy(place.pool, place.env_id, place.route)
    return _proxy_class(kind)(value, place)


def _refuse_edit(*_: object, **__: object) -> NoReturn:
    raise TypeError(
        "this is a copy of a container in an env, so an edit would be lost. Assign a new one, as "
        "in venv.envs[0].name = {**venv.envs[0].name, key: value}, or edit it with venv.apply"
    )


def _read_only(kind: type, editing: str) -> Any:
    """A subclass that refuses those methods, and is printed, copied and pickled as `kind`."""
    methods = dict.fromkeys(editing.split(), _refuse_edit) | {
        "__reduce_ex__": lambda self, protocol: (kind, (kind(self),)),
        "__repr__": lambda self: repr(kind(self)),
    }
    return type(kind.__name__, (kind,), methods)


_ReadOnlyDict = _read_only(
    dict, "__setitem__ __delitem__ __ior__ clear pop popitem setdefault update"
)
_ReadOnlyList = _read_only(
    list,
    "__setitem__ __delitem__ __iadd__ __imul__ append clear extend insert pop remove reverse sort",
)
_ReadOnlySet = _read_only(
    set,
    "__ior__ __iand__ __isub__ __ixor__ add clear discard pop remove update "
    "difference_update intersection_update symmetric_difference_update",
)


class _ObjectProxy:
    """Reads a copy of an object. Assignments and calls go to the original, and renew the copy."""

    _proxied: Any
    _proxied_at: _Place

    def __init__(self, value: object, place: _Place) -> None:
        vars(self).update(_proxied=value, _proxied_at=place)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._proxied)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._proxied, name)
        if name.startswith("__"):
            return value
        if inspect.isroutine(value):
            return functools.partial(_call_original, self, name)
        return _guarded(value, self._proxied_at.below(name))

    def __setattr__(self, name: str, value: object) -> None:
        self._proxied_at.below(name).assign(value, create=True)
        vars(self)["_proxied"] = self._proxied_at.read()

    def __delattr__(self, name: str) -> None:
        _call_original(self, "__delattr__", name)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return operator.getitem, ([self._proxied], 0)


def _call_original(proxy: _ObjectProxy, name: str, /, *args: Any, **kwargs: Any) -> Any:
    place = proxy._proxied_at
    if place.pool.dispatcher.closed:  # There is no original left, and a space is still of use.
        return getattr(proxy._proxied, name)(*args, **kwargs)
    result = place.below(name).call(*args, **kwargs)
    vars(proxy)["_proxied"] = place.read()
    return result


def _call_copy(proxy: _ObjectProxy, name: str, /, *args: Any, **kwargs: Any) -> Any:
    plain = [arg._proxied if isinstance(arg, _ObjectProxy) else arg for arg in args]
    return getattr(proxy._proxied, name)(*plain, **kwargs)


def _call_torch(_: object, function: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
    def plain(arg: Any) -> Any:
        if isinstance(arg, _ObjectProxy):
            return arg._proxied
        return type(arg)(map(plain, arg)) if type(arg) in (list, tuple) else arg

    return function(*plain(args), **kwargs or {})


def _item(proxy: _ObjectProxy, key: Any) -> Any:
    return _guarded(proxy._proxied[key], proxy._proxied_at.below(Item(key)))


def _items(proxy: _ObjectProxy) -> Any:
    place = proxy._proxied_at
    return (_guarded(part, place.below(Item(index))) for index, part in enumerate(proxy._proxied))


@functools.cache
def _proxy_class(kind: type) -> type:
    """With just the special methods of `kind`, which Python looks up on the class."""
    methods: dict[str, Any] = {"__getitem__": _item, "__iter__": _items}
    methods["__torch_function__"] = classmethod(_call_torch)
    for names, call in ((_READING, _call_copy), (_EDITING, _call_original)):
        for name in names:
            methods[f"__{name}__"] = functools.partialmethod(call, f"__{name}__")
    own = {name for base in kind.__mro__ for name, found in vars(base).items() if found is not None}
    return type(kind.__name__, (_ObjectProxy,), {n: m for n, m in methods.items() if n in own})

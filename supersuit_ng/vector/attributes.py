"""Reaching into envs, through all their wrappers and wherever they run."""

import inspect
from functools import partial
from typing import Any

from ..spaces.values import copy_value, keep_value
from ..wrappers.layers import Env, layer_owning, layer_with, layers
from .errors import envs_text
from .workforce import Workforce

Route = tuple[str, ...]
"""The attributes that lead from an env to one inside it, such as `("unwrapped",)`."""


def _follow(env: Any, route: Route) -> Any:
    for name in route:
        env = getattr(layer_with(env, name), name)
    return env


def _has(env: Any, route: Route, name: str) -> bool:
    return layer_with(_follow(env, route), name) is not None


def _get(env: Any, route: Route, name: str, peek: bool = False) -> tuple[str, Any]:
    """With `peek`, methods and inner envs stay put: a copy of one would be of no use."""
    layer = layer_with(_follow(env, route), name)
    if layer is None:
        return "missing", None
    value = getattr(layer, name)
    if peek and (inspect.isroutine(value) or isinstance(value, Env)):
        return "env" if isinstance(value, Env) else "method", None
    return "value", copy_value(value)


def _set(env: Any, route: Route, name: str, value: Any) -> None:
    env = _follow(env, route)
    owner = layer_owning(env, name)
    setattr(env if owner is None else owner, name, keep_value(value))


def _call(env: Any, route: Route, name: str, args: Any, kwargs: Any) -> tuple[str, Any]:
    layer = layer_with(_follow(env, route), name)
    if layer is None:
        return "missing", None
    return "value", copy_value(getattr(layer, name)(*copy_value(args), **copy_value(kwargs)))


def _is_wrapped(env: Any, kind: type) -> bool:
    return any(isinstance(layer, kind) for layer in layers(env))


def _require(env_ids: list[int], name: str, present: list[bool]) -> None:
    missing = [env_id for env_id, has in zip(env_ids, present, strict=True) if not has]
    if missing:
        raise AttributeError(f"no attribute {name!r} in {envs_text(missing)} or its wrappers")


class Reach:
    """Reads, sets and calls by name on some envs."""

    def __init__(self, workforce: Workforce, route: Route = ()) -> None:
        self._workforce, self._route = workforce, route

    def _found(self, env_ids: list[int], name: str, answers: list[tuple[str, Any]]) -> list[Any]:
        _require(env_ids, name, [kind != "missing" for kind, _ in answers])
        return [value for _, value in answers]

    def has(self, env_ids: list[int], name: str) -> list[bool]:
        """Whether each env has the attribute."""
        return self._workforce.apply(env_ids, _has, self._route, name)

    def get(self, env_ids: list[int], name: str) -> list[Any]:
        """The attribute of each env."""
        return self._found(env_ids, name, self._workforce.apply(env_ids, _get, self._route, name))

    def set(self, env_ids: list[int], name: str, value: Any, create: bool = False) -> None:
        """Set the attribute on the layer that owns it: in all the envs, or in none."""
        if not create:
            _require(env_ids, name, self.has(env_ids, name))
        call = _set, self._route, name, keep_value(value)
        self._workforce.apply(env_ids, *call, lasting=("set", self._route, name))

    def call(self, env_ids: list[int], name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """What the method returns in each env."""
        call = _call, self._route, name, args, kwargs
        results = self._found(env_ids, name, self._workforce.apply(env_ids, *call))
        if name == "set_opponent":  # A league must not fall back to its first opponents unseen.
            agent = args[0] if args else kwargs["agent"]
            self._workforce.make_lasting((name, agent), env_ids, *call)
        return results

    def is_wrapped(self, env_ids: list[int], kind: type) -> list[bool]:
        """Whether each env has a layer of that class."""
        return self._workforce.apply(env_ids, _is_wrapped, kind)

    def attribute(self, env_id: int, name: str) -> Any:
        """A value, or a stand-in for a method or an inner env."""
        answers = self._workforce.apply([env_id], _get, self._route, name, True)
        (value,), kind = self._found([env_id], name, answers), answers[0][0]
        if kind == "env":
            return EnvProxy(Reach(self._workforce, (*self._route, name)), env_id)
        return partial(self._call_one, env_id, name) if kind == "method" else value

    def _call_one(self, env_id: int, name: str, /, *args: Any, **kwargs: Any) -> Any:
        return self.call([env_id], name, *args, **kwargs)[0]


class EnvProxy:
    """Stands for one env of a vector env: read its attributes, set them, call its methods."""

    def __init__(self, reach: Reach, env_id: int) -> None:
        vars(self).update(_reach=reach, _env_id=env_id)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._reach.attribute(self._env_id, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._reach.set([self._env_id], name, value)

    def __repr__(self) -> str:
        return f"<env {self._env_id} of a vector env>"

"""The layers of a wrapped env: what ours have in common, and how to walk them all."""

import inspect
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import gymnasium
from gymnasium.utils import RecordConstructorArgs
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper, BaseWrapper

from .._util.names import no_possible_agents_error

ENV_TYPES = {"AEC": AECEnv, "Parallel": ParallelEnv, "Gymnasium": gymnasium.Env}
ANY_ENV = tuple(ENV_TYPES.values())


def api_of(env: Any) -> str:
    """The name of the API that `env` has: a key of `ENV_TYPES`."""
    for api, kind in ENV_TYPES.items():
        if isinstance(env, kind):
            return api
    raise TypeError(f"expected a PettingZoo AEC or Parallel env or a Gymnasium env, not {env!r}")


def possible_agents_of(env: Any) -> list[Hashable] | None:
    """The env's `possible_agents`, if it has them."""
    return getattr(env, "possible_agents", None)


def require_possible_agents(user: str, env: Any) -> list[Hashable]:
    """The env's `possible_agents`, without which `user` can't work."""
    roster = possible_agents_of(env)
    if roster is None:
        raise no_possible_agents_error(user)
    return list(roster)


class Layer:
    """What all our wrappers share. It goes before the ecosystem's base wrapper."""

    env: Any
    _api: str

    def __init__(self, env: Any) -> None:
        if api_of(env) != self._api:
            raise TypeError(
                f"{type(self).__name__} takes {self._api} envs, not {api_of(env)} ones; "
                "wrap() picks the right class"
            )
        super().__init__(env)  # type: ignore[call-arg]

    @property
    def steps_applied(self) -> Sequence[Any]:
        """The modifiers or the flow wrapper that this layer stands for, innermost first."""
        return ()

    def __getattr__(self, name: str) -> Any:
        # While a pickle loads there is no `env` yet, and looking for it would never end.
        if name == "env" or name.startswith("_"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return self._inner_attribute(name)

    def _inner_attribute(self, name: str) -> Any:
        raise NotImplementedError


class Forwarded:
    """An attribute of the inner env, read faster than through `__getattr__`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, layer: Any, owner: type | None = None) -> Any:
        return self if layer is None else getattr(layer.env, self._name)


class AgentsLayer(Layer):
    """A layer round a PettingZoo env. Its deprecated dicts of spaces show the outer ones."""

    def _inner_attribute(self, name: str) -> Any:
        if name in ("observation_spaces", "action_spaces"):
            return {agent: getattr(self, name[:-1])(agent) for agent in self.possible_agents}
        return getattr(self.env, name)


class AECLayer(AgentsLayer, BaseWrapper):
    """The base of our AEC wrappers."""

    _api = "AEC"
    agents: Any = Forwarded()
    agent_selection: Any = Forwarded()
    rewards: Any = Forwarded()
    _cumulative_rewards: Any = Forwarded()
    terminations: Any = Forwarded()
    truncations: Any = Forwarded()
    infos: Any = Forwarded()


class ParallelLayer(AgentsLayer, BaseParallelWrapper):
    """The base of our Parallel wrappers."""

    _api = "Parallel"
    agents: Any = Forwarded()


class GymLayer(Layer, gymnasium.Wrapper, RecordConstructorArgs):
    """The base of our Gymnasium wrappers. Unlike Gymnasium's own, it forwards attributes."""

    _api = "Gymnasium"

    def __init__(self, env: Any, **arguments: Any) -> None:
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **arguments)
        super().__init__(env)

    def _inner_attribute(self, name: str) -> Any:
        return self.env.get_wrapper_attr(name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        # The inherited one would take a forwarded attribute for this layer's, and shadow it.
        if not _declares(self, name) and self.env.set_wrapper_attr(name, value, force=False):
            return True
        return super().set_wrapper_attr(name, value, force=force)


def layers(env: Any) -> Iterator[Any]:
    """`env` and all that it wraps, outermost first, through anybody's wrappers."""
    seen = set()
    while env is not None and id(env) not in seen:
        seen.add(id(env))
        yield env
        held = (getattr(env, "__dict__", {}).get(name) for name in ("env", "aec_env", "par_env"))
        env = next((inner for inner in held if isinstance(inner, ANY_ENV)), None)


def steps_applied(env: Any) -> list[Any]:
    """All our modifiers and flow wrappers in `env`, innermost first."""
    ours = [layer for layer in layers(env) if isinstance(layer, Layer)]
    return [step for layer in reversed(ours) for step in layer.steps_applied]


def _declares(layer: Any, name: str) -> bool:
    return inspect.getattr_static(layer, name, _declares) is not _declares


def layer_with(env: Any, name: str) -> Any:
    """The outermost layer through which `name` can be read, or None."""
    return next((layer for layer in layers(env) if hasattr(layer, name)), None)


def layer_owning(env: Any, name: str) -> Any:
    """The layer on which `name` has to be set to take effect, or None if none has it."""
    copies = [layer for layer in layers(env) if _declares(layer, name)]
    for layer in copies:
        found = inspect.getattr_static(layer, name)
        read_only = isinstance(found, property) and found.fset is None
        if not read_only and not isinstance(found, Forwarded):
            return layer
    return copies[-1] if copies else None

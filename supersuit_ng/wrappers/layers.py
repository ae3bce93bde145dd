"""Walking the layers of a wrapped env, whoever wrote them."""

import inspect
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import gymnasium
from pettingzoo import AECEnv, ParallelEnv

from .._util.names import SOLE_AGENT, no_possible_agents_error
from .._util.snapshots import CopiedWhole
from ..spaces.compare import AgentSpaces
from ..spaces.values import ByAgent
from .batched_env import advice_for_simulator

ENV_TYPES = {"AEC": AECEnv, "Parallel": ParallelEnv, "Gymnasium": gymnasium.Env}
Env = AECEnv | ParallelEnv | gymnasium.Env


def api_of(env: object) -> str:
    """The name of the API that `env` has: a key of `ENV_TYPES`."""
    for api, kind in ENV_TYPES.items():
        if isinstance(env, kind):
            return api
    raise TypeError(
        f"expected a PettingZoo AEC or Parallel env or a Gymnasium env, not {env!r}"
        + advice_for_simulator(env)
    )


def possible_agents_of(env: object) -> list[Hashable] | None:
    """The env's `possible_agents`, if it has them. A Gymnasium env has the one `SOLE_AGENT`."""
    return [SOLE_AGENT] if isinstance(env, gymnasium.Env) else getattr(env, "possible_agents", None)


def space_of(env: Env, side: str, agent: Hashable) -> gymnasium.Space:
    """The "observation" or "action" space of an agent, in any API."""
    space = env.action_space if side == "action" else env.observation_space
    if callable(space):
        return space(agent)
    if not isinstance(env, gymnasium.Env):
        raise TypeError(
            f"the env's {side}_space is {space!r}, but in PettingZoo it is a method. Define "
            f"`def {side}_space(self, agent)`, which returns the same space each time"
        )
    return space


def metadata_of(env: Env) -> dict[str, Any]:
    """A copy of the env's `metadata`, which some lack."""
    return dict(getattr(env, "metadata", None) or {})


def spaces_of(env: Env, agent: Hashable) -> AgentSpaces:
    """Both spaces of an agent, in any API."""
    return AgentSpaces(space_of(env, "observation", agent), space_of(env, "action", agent))


def require_possible_agents(user: str, env: Env) -> list[Hashable]:
    """The env's `possible_agents`, without which `user` can't work."""
    possible_agents = possible_agents_of(env)
    if possible_agents is None:
        raise no_possible_agents_error(user)
    return list(possible_agents)


class Forwarded:
    """An attribute of the inner env, as the layer's reader gives it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, layer: Any, owner: type | None = None) -> Any:
        return self if layer is None else getattr(layer._reader, self._name)


def layers(env: Any) -> Iterator[Any]:
    """`env` and all that it wraps, outermost first, through anybody's wrappers."""
    seen = set()
    while env is not None and id(env) not in seen:
        seen.add(id(env))
        yield env
        if not isinstance(env, Env):
            return
        held = (getattr(env, "__dict__", {}).get(name) for name in ("env", "aec_env", "par_env"))
        env = next((inner for inner in held if isinstance(inner, Env)), None)


def bare_env(env: Any) -> Any:
    """The innermost of the `layers`."""
    *_, bare = layers(env)
    return bare


class OwnLayer(CopiedWhole):
    """The base of all our wrappers, by which they know each other."""

    _keeps_agents = False
    """Its results have the very agents and flags that its `_reader` gives."""
    _reader: Any

    def _truncate(self, added: ByAgent) -> ByAgent:
        """A `TimeLimit` further out ends the episode. Gives what each agent's last info gains.

        `added` is what the layers inside have given.
        """
        return added

    def _by_outer_agent(self, returns: ByAgent) -> ByAgent:
        """Returns that were counted inside, by the agents' names outside."""
        return returns

    def _method_masks(self, agents: Sequence[Hashable]) -> ByAgent:
        """The masks from the env's `action_masks()`, for the agents and actions of this layer."""
        return self._reader.method_masks(agents)


def own_layers(env: Env) -> list[Any]:
    """The `layers` that are ours, innermost first."""
    return [layer for layer in layers(env) if isinstance(layer, OwnLayer)][::-1]


def declares(layer: object, name: str) -> bool:
    """Whether `name` is the layer's own, and not read through from one inside it."""
    return inspect.getattr_static(layer, name, declares) is not declares


def layer_with(env: object, name: str) -> Any:
    """The outermost layer through which `name` can be read, or None."""
    return next((layer for layer in layers(env) if hasattr(layer, name)), None)


def layer_owning(env: object, name: str) -> Any:
    """The layer on which `name` has to be set to take effect, or None if none has it."""
    copies = [layer for layer in layers(env) if declares(layer, name)]
    for layer in copies:
        found = inspect.getattr_static(layer, name)
        read_only = isinstance(found, property) and found.fset is None
        if not read_only and not isinstance(found, Forwarded):
            return layer
    return copies[-1] if copies else None


def by_outer_agent(returns: ByAgent, outer_layers: Iterable[OwnLayer]) -> ByAgent:
    """Returns that were counted inside these layers, by the agents' names outside them."""
    for layer in outer_layers:
        returns = layer._by_outer_agent(returns)  # noqa: SLF001
    return returns

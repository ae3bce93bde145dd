"""What all our wrappers share, on each API."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Space
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper, BaseWrapper

from .._util.descriptions import is_built_in
from .._util.names import SOLE_AGENT
from ..spaces.masks import flat_mask
from ..spaces.values import Info
from .layers import Env, Forwarded, OwnLayer, api_of, declares, layers, space_of
from .reading.aec import AECReader
from .reading.base import Reader
from .reading.gym import GymReader
from .reading.masks import METHOD
from .reading.parallel import ParallelReader
from .reading.results import ApiDeviation
from .specs import with_steps


class Layer(OwnLayer):
    """A wrapper of ours that keeps its env's API. It goes before the ecosystem's base wrapper."""

    env: Any
    _api: str
    _reader_type: Callable[[Any], Reader]
    _changes_masks = False
    """Whether the env's own `action_masks()` would not fit this layer's actions or agents."""

    def __init__(self, env: Env) -> None:
        if api_of(env) != self._api:
            raise TypeError(
                f"{type(self).__name__} takes {self._api} envs, not {api_of(env)} ones; "
                "wrap() picks the right class"
            )
        super().__init__(env)  # type: ignore[call-arg]
        self._reader = self._reader_type(env)

    @property
    def steps_applied(self) -> Sequence[object]:
        """The modifiers or the flow wrapper that this layer stands for, innermost first."""
        return ()

    def __getattr__(self, name: str) -> Any:
        # While a pickle loads there is no `env` yet, and looking for it would never end.
        if name == "env" or (name.startswith("_") and name != "_cumulative_rewards"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        if name == METHOD and self._changes_masks and self._reader.method_masks is not None:
            return self._action_masks
        return self._inner_attribute(name)

    def _action_masks(self, agent: Hashable = None) -> Any:
        """Stands in for the env's `action_masks()`, and answers in the same form."""
        if agent is None and self._api != "Parallel":
            agent = self.agent_selection if self._api == "AEC" else SOLE_AGENT
        if agent is not None:
            return self._flat_masks([agent])[agent]
        inner = self._inner_attribute(METHOD)()
        if isinstance(inner, Mapping):
            return self._flat_masks(self.agents)
        masks = list(self._flat_masks(self.possible_agents).values())
        if not np.isscalar(inner[0]):
            return np.array(masks)
        return masks[0] if len(inner) <= len(masks[0]) else np.concatenate(masks)

    def _flat_masks(self: Any, agents: Sequence[Hashable]) -> dict[Any, np.ndarray]:
        masks = self._method_masks(agents)
        return {a: flat_mask(space_of(self, "action", a), masks[a]).astype(bool) for a in agents}

    def _inner_attribute(self, name: str) -> Any:
        # PettingZoo's deprecated dicts of spaces must show the outer ones.
        if name in ("observation_spaces", "action_spaces"):
            return {agent: getattr(self, name[:-1])(agent) for agent in self.possible_agents}
        return getattr(self.env, name)


class PettingZooLayer(Layer):
    """What our AEC and Parallel wrappers share."""

    agents: Any = Forwarded()

    def observation_space(self, agent: Hashable) -> Space:
        return space_of(self.env, "observation", agent)

    def action_space(self, agent: Hashable) -> Space:
        return space_of(self.env, "action", agent)


class AECLayer(PettingZooLayer, BaseWrapper, ABC):
    """The base of our AEC wrappers."""

    _api = "AEC"
    _reader_type = AECReader
    _reader: AECReader
    env: AECEnv
    agent_selection: Any = Forwarded()
    rewards: Any = Forwarded()
    terminations: Any = Forwarded()
    truncations: Any = Forwarded()
    infos: Any = Forwarded()

    @abstractmethod
    def _info_of(self, agent: Hashable) -> Info:
        """`infos[agent]`, without making the others'."""

    def last(self, observe: bool = True) -> tuple[Any, Any, bool, bool, Info]:
        agent = self.agent_selection
        obs = self.observe(agent) if observe else None
        reward = self._cumulative_rewards[agent]
        return obs, reward, self.terminations[agent], self.truncations[agent], self._info_of(agent)


class ParallelLayer(PettingZooLayer, BaseParallelWrapper):
    """The base of our Parallel wrappers."""

    _api = "Parallel"
    _reader_type = ParallelReader
    _reader: ParallelReader
    env: ParallelEnv


class GymLayer(Layer, gymnasium.Wrapper):
    """The base of our Gymnasium wrappers. Unlike Gymnasium's own, it forwards attributes."""

    _api = "Gymnasium"
    _reader_type = GymReader
    _reader: GymReader
    env: gymnasium.Env

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """The inner env's, with this layer's steps."""
        if not is_built_in(self):  # A spec can't tell how to build a user's subclass.
            return super().spec
        return with_steps(self.env.spec, type(self).__name__, self.steps_applied)

    def _inner_attribute(self, name: str) -> Any:
        return self.env.get_wrapper_attr(name)

    def set_wrapper_attr(self, name: str, value: object, *, force: bool = True) -> bool:
        # The inherited one would take a forwarded attribute for this layer's, and shadow it.
        if not declares(self, name) and self.env.set_wrapper_attr(name, value, force=False):
            return True
        return super().set_wrapper_attr(name, value, force=force)


def steps_applied(env: Env) -> list[object]:
    """All our modifiers and flow wrappers in `env`, innermost first."""
    ours = [layer for layer in layers(env) if isinstance(layer, Layer)]
    return [step for layer in reversed(ours) for step in layer.steps_applied]


def deviations_inside(env: Env) -> set[ApiDeviation]:
    """What our wrappers have corrected, and so hide from whoever plays `env`."""
    ours = (layer for layer in layers(env) if isinstance(layer, Layer))
    return set().union(*(layer._reader.deviations for layer in ours))

"""What all our wrappers share, on each API."""

from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium.utils import RecordConstructorArgs
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper, BaseWrapper

from .layers import Env, Forwarded, api_of, declares, layers


class Layer:
    """What all our wrappers share. It goes before the ecosystem's base wrapper."""

    env: Any
    _api: str

    def __init__(self, env: Env) -> None:
        if api_of(env) != self._api:
            raise TypeError(
                f"{type(self).__name__} takes {self._api} envs, not {api_of(env)} ones; "
                "wrap() picks the right class"
            )
        super().__init__(env)  # type: ignore[call-arg]

    @property
    def steps_applied(self) -> Sequence[object]:
        """The modifiers or the flow wrapper that this layer stands for, innermost first."""
        return ()

    def __getattr__(self, name: str) -> Any:
        # While a pickle loads there is no `env` yet, and looking for it would never end.
        if name == "env" or name.startswith("_"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return self._inner_attribute(name)

    def _inner_attribute(self, name: str) -> Any:
        # PettingZoo's deprecated dicts of spaces must show the outer ones.
        if name in ("observation_spaces", "action_spaces"):
            return {agent: getattr(self, name[:-1])(agent) for agent in self.possible_agents}
        return getattr(self.env, name)


class AECLayer(Layer, BaseWrapper):
    """The base of our AEC wrappers."""

    _api = "AEC"
    env: AECEnv
    agents: Any = Forwarded()
    agent_selection: Any = Forwarded()
    rewards: Any = Forwarded()
    _cumulative_rewards: Any = Forwarded()
    terminations: Any = Forwarded()
    truncations: Any = Forwarded()
    infos: Any = Forwarded()


class ParallelLayer(Layer, BaseParallelWrapper):
    """The base of our Parallel wrappers."""

    _api = "Parallel"
    env: ParallelEnv
    agents: Any = Forwarded()


class GymLayer(Layer, gymnasium.Wrapper, RecordConstructorArgs):
    """The base of our Gymnasium wrappers. Unlike Gymnasium's own, it forwards attributes."""

    _api = "Gymnasium"
    env: Any  # Gymnasium's type for rewards allows no arithmetic.

    def __init__(self, env: gymnasium.Env) -> None:
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True)
        super().__init__(env)

    def _inner_attribute(self, name: str) -> Any:
        return self.env.get_wrapper_attr(name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        # The inherited one would take a forwarded attribute for this layer's, and shadow it.
        if not declares(self, name) and self.env.set_wrapper_attr(name, value, force=False):
            return True
        return super().set_wrapper_attr(name, value, force=force)


def steps_applied(env: Env) -> list[object]:
    """All our modifiers and flow wrappers in `env`, innermost first."""
    ours = [layer for layer in layers(env) if isinstance(layer, Layer)]
    return [step for layer in reversed(ours) for step in layer.steps_applied]

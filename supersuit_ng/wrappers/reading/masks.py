"""Masks that come from an env's `action_masks()` method, as MaskablePPO has them."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ..._util.names import SOLE_AGENT, short_list
from ...spaces.masks import flat_mask, mask_size
from ...spaces.values import ByAgent
from ..layers import Env, OwnLayer, api_of, layers, possible_agents_of, space_of

METHOD = "action_masks"
MethodMasks = Callable[[Sequence[Hashable]], ByAgent]
"""Gives some agents' masks from an env's method; None for one that has none."""


def method_masks(env: Env) -> MethodMasks | None:
    """What asks the outermost such method, through our wrappers; None if there is none."""
    for layer in layers(env):
        if callable(inspect.getattr_static(layer, METHOD, None)):
            return MaskMethod(layer)
        if isinstance(layer, OwnLayer):
            return None if layer._reader.method_masks is None else layer._method_masks
    return None


class MaskMethod:
    """The method may take an agent, or give a dict by agent, a row for each, or one mask."""

    def __init__(self, layer: Any) -> None:
        self._layer = layer
        self._api = api_of(layer)
        self.latest: Mapping[Any, Any] | None = None
        """All agents' masks, kept only if a reader drops them at each step."""
        self.is_told_of_steps = False
        parameters = inspect.signature(getattr(layer, METHOD)).parameters.values()
        self._takes_agent = self._api != "Gymnasium" and any(
            p.kind <= p.POSITIONAL_OR_KEYWORD and (p.default is p.empty or "agent" in p.name)
            for p in parameters
        )

    def __call__(self, agents: Sequence[Hashable]) -> ByAgent:
        try:
            given = self._ask(agents)
        except NotImplementedError:  # That of a base class, in an env without masks.
            return dict.fromkeys(agents)
        except Exception as error:
            raise ValueError(
                f"the env's action_masks() failed for {short_list(agents)}: {error!r}. Correct "
                "it, or rename it if it does not give the legal actions"
            ) from error
        return {agent: self._checked(agent, given.get(agent)) for agent in agents}

    def _ask(self, agents: Sequence[Hashable]) -> Mapping[Any, Any]:
        method = getattr(self._layer, METHOD)
        if self._takes_agent:
            return {agent: method(agent) for agent in agents}
        if self.latest is None or not self.is_told_of_steps:
            self.latest = self._split(method())
        return self.latest

    def _split(self, result: Any) -> Mapping[Any, Any]:
        env = self._layer
        if self._api == "Gymnasium":
            return {SOLE_AGENT: result}
        everyone = possible_agents_of(env) or env.agents
        if result is None or (
            isinstance(result, Mapping) and not result.keys().isdisjoint(everyone)
        ):
            return result or {}
        whose = [env.agent_selection] if self._api == "AEC" else env.agents
        if not isinstance(result, Mapping) and len(everyone) > 1:
            for agents in (everyone, env.agents):
                sizes = [mask_size(env.action_space(agent)) for agent in agents]
                if len(result) == len(agents) and all(np.ndim(row) == 1 for row in result):
                    if list(map(len, result)) == sizes:
                        return dict(zip(agents, result, strict=True))
                elif len(result) == sum(sizes) and len(agents) > 1:
                    return dict(
                        zip(agents, np.split(np.array(result), np.cumsum(sizes)), strict=False)
                    )
        return dict.fromkeys(whose, result)

    def _checked(self, agent: Hashable, mask: Any) -> np.ndarray | None:
        space = space_of(self._layer, "action", agent)
        if mask is None or not mask_size(space):
            return None
        try:
            return flat_mask(space, mask)
        except ValueError as error:
            raise ValueError(
                f"the env's action_masks() is wrong for agent {agent!r}: {error}"
            ) from None

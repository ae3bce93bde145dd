"""The returns that an env's `EpisodeStatistics` has counted, before other wrappers change them."""

from collections.abc import Hashable
from typing import Any

from ...modifiers.rewards import EpisodeStatistics
from ...wrappers.layers import Env, layers
from ...wrappers.modifier_wrapper import ModifierWrapper


class RawReturns:
    """Adds up what the innermost `EpisodeStatistics` reports during an episode."""

    def __init__(self, wrapper: ModifierWrapper, position: int, key: str) -> None:
        self._wrapper, self._position, self._key = wrapper, position, key
        self._returns: dict[Hashable, float] = {}

    @classmethod
    def of(cls, env: Env) -> "RawReturns | None":
        """None if the env has no such wrapper."""
        for layer in reversed(list(layers(env))):
            for template in layer.registry.templates if isinstance(layer, ModifierWrapper) else ():
                if isinstance(template.modifier, EpisodeStatistics):
                    return cls(layer, template.position, template.modifier.key)
        return None

    def note(self, agent: Hashable, info: Any) -> None:
        """Take in the info that an agent is shown."""
        if isinstance(info, dict) and isinstance(report := info.get(self._key), dict):
            self._returns[agent] = self._returns.get(agent, 0.0) + report["r"]

    def forget(self) -> None:
        """Start anew."""
        self._returns = {}

    def totals(self) -> dict[Hashable, float]:
        """Those of the episode that has just ended."""
        returns = dict(self._returns)
        # A wrapper further out, such as a time limit, may have ended the episode unseen.
        for agent, chain in self._wrapper.registry.live.items():
            if self._position in chain.stages and not (chain.context.done and agent in returns):
                modifier: Any = chain.stages[self._position].modifier
                returns[agent] = returns.get(agent, 0.0) + modifier._return
        return returns

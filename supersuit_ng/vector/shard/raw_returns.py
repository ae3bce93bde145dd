"""The returns that an env's `EpisodeStatistics` has counted, before other wrappers change them."""

from collections.abc import Hashable
from typing import Any

from ...modifiers.core.chain import Chain
from ...modifiers.rewards import EpisodeStatistics
from ...wrappers.layers import Env, declares, layers
from ...wrappers.modifier_wrapper import ModifierWrapper

AgentReturns = dict[Hashable, list[float]]
"""For each agent, a return for each time that it was in play."""


class _Counted:
    """What one wrapper's `EpisodeStatistics` counted since that wrapper was reset.

    It is read from the modifiers. Infos would not do: anyone may write the same key, and a
    wrapper further out, such as a time limit, may end the episode before there is a report.
    """

    def __init__(self, wrapper: ModifierWrapper, positions: list[int]) -> None:
        self._registry, self._positions = wrapper.registry, positions
        self._finished: AgentReturns = {}
        self._episode = 0

    def __call__(self, agent: Hashable, chain: Chain) -> None:
        """Note an agent that leaves."""
        if self._registry.has_played(chain):  # Or else it is a reset that sends it away.
            if chain.episode != self._episode:
                self._finished, self._episode = {}, chain.episode
            self._add(self._finished, agent, chain)

    def _add(self, returns: AgentReturns, agent: Hashable, chain: Chain) -> None:
        for position in self._positions:
            if position in chain.stages:
                modifier: Any = chain.stages[position].modifier
                returns.setdefault(agent, []).append(modifier._return)
                return

    def returns(self) -> AgentReturns:
        """By the names that the agents have at this wrapper."""
        finished = self._finished if self._episode == self._registry._episode else {}
        returns = {agent: list(own) for agent, own in finished.items()}
        for agent, chain in self._registry.live.items():
            self._add(returns, agent, chain)
        return returns


class RawReturns:
    """Each agent's return, as the innermost `EpisodeStatistics` that applies to it counts it."""

    def __init__(self, env: Env) -> None:
        self._sources: list[tuple[_Counted, list[Any]]] = []
        for depth, layer in enumerate(stack := list(layers(env))):
            templates = layer.registry.templates if isinstance(layer, ModifierWrapper) else ()
            positions = [t.position for t in templates if isinstance(t.modifier, EpisodeStatistics)]
            if positions:
                counted = layer.registry._on_release or _Counted(layer, positions)
                layer.registry._on_release = counted
                renamers = [
                    outer for outer in stack[:depth] if declares(outer, "_returns_by_outer_agent")
                ]
                self._sources.append((counted, renamers))

    def totals(self) -> dict[Hashable, float]:
        """Those of the episode that has just ended. Agents that nothing counts are left out."""
        totals: dict[Hashable, float] = {}
        for counted, renamers in self._sources:
            returns = counted.returns()
            for layer in reversed(renamers):
                returns = layer._returns_by_outer_agent(returns)
            totals |= {agent: sum(own) for agent, own in returns.items()}
        return totals

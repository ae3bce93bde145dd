"""The returns that an env's `EpisodeStatistics` has counted, before other wrappers change them."""

from collections.abc import Hashable

from ...wrappers.layers import Env, own_layers
from ...wrappers.modifier_wrapper import counted_returns


class RawReturns:
    """Each agent's return, as the innermost `EpisodeStatistics` that applies to it counts it.

    It is read from the modifiers. Infos would not do: anyone may write the same key, and a reward
    may come after an agent's last info.
    """

    def __init__(self, env: Env) -> None:
        stack = own_layers(env)
        self._sources = [
            (counted, stack[depth:])
            for depth, layer in reversed(list(enumerate(stack)))
            for counted in counted_returns(layer)
        ]
        for counted, _ in self._sources:
            counted.is_wanted = True

    def before_reset(self) -> None:
        """The reset that comes next starts the count anew."""
        for counted, _ in self._sources:
            counted.outlasts_resets = False

    def after_reset(self) -> None:
        """Later ones, by a wrapper that plays several games, clear nothing."""
        for counted, _ in self._sources:
            counted.outlasts_resets = True

    def totals(self) -> dict[Hashable, float]:
        """Those of the episode that has just ended. Agents that nothing counts are left out."""
        totals: dict[Hashable, float] = {}
        for counted, outer_layers in self._sources:
            returns: dict[Hashable, float] = counted
            for layer in outer_layers:
                returns = layer._by_outer_agent(returns)
            totals |= returns
            counted.outlasts_resets = False
        return totals

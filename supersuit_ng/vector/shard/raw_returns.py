"""The returns that an env's `EpisodeStatistics` has counted, before other wrappers change them."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self

from ...modifiers.rewards import CountedReturns
from ...wrappers.layers import Env, by_outer_agent, own_layers
from ...wrappers.modifier_wrapper import counted_returns


class RawReturns:
    """Each agent's return, as the innermost `EpisodeStatistics` that applies to it counts it.

    It is read from the modifiers. Infos would not do: anyone may write the same key, and a reward
    may come after an agent's last info.
    """

    def __init__(self, sources: list[tuple[CountedReturns, list[Any]]]) -> None:
        self._sources = sources
        for counted, _ in sources:
            counted.is_wanted = True

    @classmethod
    def of(cls, env: Env) -> Self | None:
        """None for an env that has no `EpisodeStatistics`."""
        stack = own_layers(env)
        by_layer = reversed(list(enumerate(map(counted_returns, stack))))
        sources = [(counted, stack[depth:]) for depth, own in by_layer for counted in own]
        return cls(sources) if sources else None

    @contextlib.contextmanager
    def counting_anew(self) -> Iterator[None]:
        """Goes round a reset. Later ones, by a wrapper that plays several games, clear nothing."""
        for counted, _ in self._sources:
            counted.outlasts_resets = False
        yield
        for counted, _ in self._sources:
            counted.outlasts_resets = True

    def totals(self) -> dict[Any, float]:
        """Those of the episode that has just ended. Agents that nothing counts are left out."""
        totals: dict[Any, float] = {}
        for counted, outer_layers in self._sources:
            totals |= by_outer_agent(counted, outer_layers)
            counted.outlasts_resets = False
        return totals

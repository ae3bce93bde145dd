"""The agents' cached outer spaces, and the inner ones that they were derived from."""

import copy
from collections.abc import Callable
from typing import Any

from gymnasium.spaces import Space

from ...spaces.bounds import compacted
from ...spaces.compare import AgentSpaces, fingerprint, same_space


class CachedSpaces:
    """Keeps handing out the same space objects for as long as they are right."""

    def __init__(self) -> None:
        self.outer: list[Space | None] = [None, None]
        """The observation and the action space; None where it is the inner env's own."""
        self.episode = -1
        self._inner: Any = None

    def follows_from(self, inner: AgentSpaces) -> bool:
        """Whether the inner spaces are exactly what they were at the last `update`."""
        return bool(self._inner == (fingerprint(inner[0]), fingerprint(inner[1])))

    def forget_inner(self) -> None:
        """Make the next check fail, in case the derivation that is beginning does."""
        self._inner = None

    def update(self, inner: AgentSpaces, derived: AgentSpaces, seed: Callable[[int], int]) -> None:
        """Take on newly derived spaces. `seed(side)` seeds one that really is new."""
        for side, (before, after) in enumerate(zip(inner, derived, strict=True)):
            cached = self.outer[side]
            if after is before:
                self.outer[side] = None
            elif cached is None or not same_space(cached, after):
                # Seeding the original could reseed leaves that the env or the user owns.
                self.outer[side] = fresh = compacted(copy.deepcopy(after))
                fresh.seed(seed(side))
        self._inner = (fingerprint(inner[0]), fingerprint(inner[1]))

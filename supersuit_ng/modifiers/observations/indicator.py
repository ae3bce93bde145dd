"""`AgentIndicator`, which lets one shared policy tell the agents apart."""

import copy
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from ..._util.names import agent_type
from ...spaces.bounds import with_bounds
from ...spaces.fitting import Fit
from ..core.batchable import Batchable
from .arrays import CheckedModifier


class AgentIndicator(Batchable, CheckedModifier):
    """Append a one-hot mark of who is observing: entries to a vector, channels to an image.

    The mark is the space's highest bound (255 in an image), or 1 if that is infinite or not
    above zero. `Discrete(n)` becomes `Discrete(n * agents)`. With `type_only`, agents whose
    names differ only in a final `_<number>` share a mark. Needs `possible_agents`.

    >>> ss.wrap(pettingzoo.make("aec", "classic/tictactoe-v3"), ss.AgentIndicator()
    ...         ).observation_space("player_1")["observation"].shape
    (3, 3, 4)
    """

    _fit = Fit("same", "in range")
    needs_roster = returns_copies = True
    takes = "a Discrete, or a Box with one to three dimensions (Flatten makes one)"

    def __init__(self, type_only: bool = False, **selection: Any) -> None:
        super().__init__(**selection)
        self.type_only = bool(type_only)

    def fits(self, space: Space) -> bool:
        return isinstance(space, Discrete) or (isinstance(space, Box) and 0 < len(space.shape) < 4)

    def _kind(self, agent: Hashable) -> Hashable:
        return agent_type(agent) if self.type_only else agent

    def _numbered_kinds(self) -> dict[Hashable, int]:
        return {kind: i for i, kind in enumerate(dict.fromkeys(map(self._kind, self.roster)))}

    def observation_space(self, space: Any) -> Space:
        kinds = self.roster.once("kinds", self._numbered_kinds)
        self._index, self._count = kinds[self._kind(self.agent)], len(kinds)
        self._start = int(space.start) if isinstance(space, Discrete) else None
        if self._start is not None:
            return Discrete(int(space.n) * self._count)
        low, high = (np.atleast_3d(b) if b.ndim == 2 else b for b in (space.low, space.high))
        mark = high.max() if space.is_bounded("above") and 0 < high.max() < np.inf else 1
        marks = np.zeros((*low.shape[:-1], self._count), space.dtype)
        # Only the front of this array is rewritten, so a step costs one copy.
        self._marked = np.concatenate([low, marks], axis=-1)
        self._marked[..., low.shape[-1] + self._index] = mark
        self._front = (..., 0 if len(space.shape) == 2 else slice(0, low.shape[-1]))
        return with_bounds(
            space,
            np.concatenate([low, marks], axis=-1),
            np.concatenate([high, np.full_like(marks, mark)], axis=-1),
        )

    def observation(self, obs: Any) -> Any:
        if self._start is not None:
            return np.int64((int(obs) - self._start) * self._count + self._index)
        self._marked[self._front] = obs
        return self._marked.copy()

    def _batched(self, copies: Sequence[Self]) -> Self:
        batched = copy.copy(self)
        batched._marked = np.array([modifier._marked for modifier in copies])
        return batched

"""`AgentIndicator`, which lets one shared policy tell the agents apart."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from ..._util.arguments import flag
from ..._util.names import agent_type
from ...spaces.bounds import with_bounds
from ...spaces.fitting import Fit
from ..core.base import Agents, Keys
from ..core.batch_modifier import BatchModifier
from ..core.context import Slots


class AgentIndicator(BatchModifier):
    """Append a one-hot mark of who is observing: entries to a vector, channels to an image.

    The mark is the space's highest bound (255 in an image), or 1 if that is infinite or not above
    zero. `Discrete(n)` becomes `Discrete(n * agents)`. Needs `possible_agents`.

    Args:
        type_only: Let agents whose names differ only in a final `_<number>` share a mark.
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> ss.wrap(pettingzoo.make("aec", "classic/tictactoe-v3"), ss.AgentIndicator()
    ...         ).observation_space("player_1")["observation"].shape
    (3, 3, 4)
    """

    fit = Fit("same", "in range")
    needs_roster = True
    takes = "a Discrete, or a Box with one to three dimensions (Flatten makes one)"

    def __init__(
        self, type_only: bool = False, *, keys: Keys = None, agents: Agents = None
    ) -> None:
        super().__init__(keys=keys, agents=agents)
        self.type_only = flag("AgentIndicator's type_only", type_only)

    def fits(self, space: Space) -> bool:
        return isinstance(space, Discrete) or (isinstance(space, Box) and 0 < len(space.shape) < 4)

    def _kind(self, agent: Hashable) -> Hashable:
        return agent_type(agent) if self.type_only else agent

    def _numbered_kinds(self) -> dict[Any, int]:
        return {kind: i for i, kind in enumerate(dict.fromkeys(map(self._kind, self.roster)))}

    def observation_space(self, space: Any) -> Space:
        kinds = self.roster.once("kinds", self._numbered_kinds)
        self._space = space
        self._kinds = len(kinds)
        self._own = np.array([kinds[self._kind(agent)] for agent in self.slot_agents])
        if isinstance(space, Discrete):
            return Discrete(int(space.n) * self._kinds)
        is_usable = space.is_bounded("above") and 0 < space.high.max() < np.inf
        mark = np.array(space.high.max() if is_usable else 1, space.dtype)
        marks = np.zeros((len(self._own), self._kinds), space.dtype)
        marks[np.arange(self.num_slots), self._own] = mark
        self._marks = marks if len(space.shape) == 1 else marks[:, None, None]
        return with_bounds(space, self._joined(space.low, 0), self._joined(space.high, mark))

    @BatchModifier.stateless
    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> Any:
        if isinstance(self._space, Discrete):
            choices = observations.astype(np.int64) - int(self._space.start)
            return choices * self._kinds + self._own[slots]
        return self._joined(observations, self._marks[slots])

    def _joined(self, obs: np.ndarray, marks: Any) -> np.ndarray:
        obs = obs[..., None] if len(self._space.shape) == 2 else obs
        *others, length = obs.shape
        joined = np.empty((*others, length + self._kinds), self._space.dtype)
        joined[..., :length] = obs
        joined[..., length:] = marks
        return joined

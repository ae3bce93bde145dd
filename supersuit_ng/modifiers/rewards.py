"""Modifiers for rewards."""

from collections.abc import Hashable, Iterable
from typing import Any

from .arguments import real_number
from .base import Modifier


class ClipReward(Modifier):
    """Clip each reward to `low` and `high`, either of which may be infinite.

    On an AEC env each step's reward is clipped, and `last()` gives their sum.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.ClipReward(-0.5, 0.5))
    >>> _ = env.reset(seed=0)
    >>> env.step(0)[1]
    0.5
    """

    def __init__(
        self, low: float = -1.0, high: float = 1.0, *, agents: Iterable[Hashable] | None = None
    ) -> None:
        super().__init__(agents=agents)
        self.low = real_number("ClipReward's low", low)
        self.high = real_number("ClipReward's high", high, self.low)

    def reward(self, reward: Any) -> Any:
        return self.high if reward > self.high else self.low if reward < self.low else reward

"""Modifiers for rewards."""

from collections.abc import Hashable, Iterable
from typing import Any

from .._util.arguments import finite_number, real_number
from ..spaces.fitting import NUMBERS, as_number, summable
from ..spaces.values import Info
from .core.modifier import Modifier
from .core.slot_modifier import At, SlotModifier, where


class ClipReward(SlotModifier):
    """Clip each reward to `low` and `high`, either of which may be infinite.

    On an AEC env each step's reward is clipped, and `last()` gives their sum.

    Args:
        low: The lowest reward.
        high: The highest.
        agents: The agents, or types of agents, to apply it to; by default all.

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

    def reward(self, reward: Any, at: At = 0) -> Any:
        value = reward if type(reward) in NUMBERS else self._as_numbers(reward, at)
        return where(value > self.high, self.high, where(value < self.low, self.low, reward))


class ScaleReward(SlotModifier):
    """Multiply each reward by `scale`, which must be finite.

    Args:
        scale: The factor.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.ScaleReward(0.1))
    >>> _ = env.reset(seed=0)
    >>> env.step(0)[1]
    0.1
    """

    def __init__(self, scale: float, *, agents: Iterable[Hashable] | None = None) -> None:
        super().__init__(agents=agents)
        self.scale = finite_number("ScaleReward's scale", scale)

    def reward(self, reward: Any, at: At = 0) -> Any:
        return summable(reward) * self.scale


class CountedReturns(dict[Hashable, float]):
    """What one `EpisodeStatistics` has counted for each agent, over an episode of a vector env."""

    is_wanted = False
    """Until a vector env asks, nothing is kept: in an endless env with births it would grow."""
    outlasts_resets = False

    def add(self, agent: Hashable, reward: float) -> None:
        """Count a reward."""
        if self.is_wanted:
            self[agent] = self.get(agent, 0.0) + reward


def returns_in(shared_state: dict[Any, Any]) -> CountedReturns:
    """The returns that all copies of an `EpisodeStatistics` keep together."""
    if "returns" not in shared_state:
        shared_state["returns"] = CountedReturns()
    return shared_state["returns"]


class EpisodeStatistics(Modifier):
    """Put each agent's return and length in its last info, as `info[key] = {"r": ..., "l": ...}`.

    The length counts the agent's own actions. Rewards count as they reach this modifier, so put
    it before any that clip or normalise them. If a Parallel env pays an agent that has left, that
    step has the agent's last info again, with the new return.

    Args:
        key: Where in the info to put them.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.EpisodeStatistics(), ss.TimeLimit(2))
    >>> _ = env.reset(seed=0), env.step(0)
    >>> env.step(0)[4]
    {'episode': {'r': 2.0, 'l': 2}}
    """

    _only_reads_actions = True

    def __init__(self, key: str = "episode", *, agents: Iterable[Hashable] | None = None) -> None:
        super().__init__(agents=agents)
        self.key = key

    def reset(self) -> None:
        self._return = 0.0
        self._length = 0
        self._counted = returns_in(self.shared_state)
        self._counted.add(self.agent, 0.0)

    def action(self, action: Any) -> Any:
        self._length += 1
        return action

    def reward(self, reward: Any) -> Any:
        number = as_number(reward, "EpisodeStatistics", self.agent)
        self._return += number
        self._counted.add(self.agent, number)
        return reward

    def info(self, info: Info) -> Info:
        if not self.agent_is_done:
            return info
        return {**info, self.key: {"r": self._return, "l": self._length}}

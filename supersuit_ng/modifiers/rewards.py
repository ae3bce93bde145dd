"""Modifiers for rewards."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from .._util.arguments import finite_number, real_number
from ..spaces.values import Info
from .core.batch_modifier import BatchModifier
from .core.context import Slots


class ClipReward(BatchModifier):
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

    ignores_spaces = True
    takes_newcomers = True

    def __init__(
        self, low: float = -1.0, high: float = 1.0, *, agents: Iterable[Hashable] | None = None
    ) -> None:
        super().__init__(agents=agents)
        self.low = real_number("ClipReward's low", low)
        self.high = real_number("ClipReward's high", high, self.low)

    def rewards(self, rewards: np.ndarray, slots: Slots) -> np.ndarray:
        return np.minimum(np.maximum(rewards, self.low), self.high)


class ScaleReward(BatchModifier):
    """Multiply each reward by `scale`, which must be finite.

    Args:
        scale: The factor.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.ScaleReward(0.1))
    >>> _ = env.reset(seed=0)
    >>> env.step(0)[1]
    0.1
    """

    ignores_spaces = True
    takes_newcomers = True
    takes_reward_vectors = True

    def __init__(self, scale: float, *, agents: Iterable[Hashable] | None = None) -> None:
        super().__init__(agents=agents)
        self.scale = finite_number("ScaleReward's scale", scale)

    def rewards(self, rewards: np.ndarray, slots: Slots) -> np.ndarray:
        return rewards * self.scale


class CountedReturns(dict[Any, float]):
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
    return shared_state.setdefault("returns", CountedReturns())


class EpisodeStatistics(BatchModifier):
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

    ignores_spaces = True
    infos_needed = "last"

    def __init__(self, key: str = "episode", *, agents: Iterable[Hashable] | None = None) -> None:
        super().__init__(agents=agents)
        self.key = key

    def setup_slots(self) -> None:
        self._returns = np.zeros(self.num_slots)
        self._lengths = np.zeros(self.num_slots, np.int64)
        self._since_env_reset = np.zeros(self.num_slots)
        """It also has what an agent was paid before it joined, or came back."""
        self._counted = returns_in(self.shared_state)

    def reset_envs(self, env_ids: np.ndarray) -> None:
        self._since_env_reset.reshape(self.num_envs, -1)[env_ids] = 0

    def reset(self, slots: Slots) -> None:
        self._returns[slots] = 0
        self._lengths[slots] = 0
        for agent in (
            self.slot_agents[slots][self.have_joined(slots)] if self._counted.is_wanted else ()
        ):
            self._counted.add(agent, 0.0)

    def acted(self, slots: Slots) -> None:
        self._lengths[slots] += 1

    @BatchModifier.only_reads
    def rewards(self, rewards: np.ndarray, slots: Slots) -> np.ndarray:
        self._returns[slots] += rewards
        self._since_env_reset[slots] += rewards
        if self._counted.is_wanted:
            for agent, reward in zip(self.slot_agents[slots], rewards.tolist(), strict=True):
                self._counted[agent] = self._counted.get(agent, 0.0) + reward
        return rewards

    def infos(self, infos: list[Info], slots: Slots) -> list[Info]:
        infos = list(infos)
        returns = self._returns[slots]
        lengths = self._lengths[slots]
        for row in self.are_done(slots).nonzero()[0].tolist():
            infos[row] = {**infos[row], self.key: {"r": returns.item(row), "l": lengths.item(row)}}
        return infos

    def returns(self, returns: np.ndarray, slots: Slots) -> np.ndarray:
        return np.where(np.isnan(returns), self._since_env_reset[slots], returns)

"""Modifiers that learn running statistics."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from .._util.arguments import flag, real_number
from ..spaces.compare import AgentSpaces
from ..spaces.fitting import Fit
from ..spaces.masks import is_foreign_mask
from ..spaces.tree import leaves
from .core.base import Agents, Keys
from .core.context import Slots
from .observations.arrays import BoxModifier, float_dtype
from .open_returns import OpenReturns
from .statistics import ENTRIES_AT_ONCE, Moments
from .statistics_modifier import BatchStatisticsModifier

# With small batches, NumPy spends more on converting a Python float than on the sums.
_ONE = np.array(1.0)
_EPSILON = np.array(1e-8)
_ROUNDING = np.array(1e-14)
"""The variance that float32's rounding alone gives a constant near 1."""
_EARLY_SPREAD = np.array(1e-4)


def checked_clip(user: str, clip: float | None) -> float | None:
    """A `clip` argument as a positive float, or None."""
    if clip is not None and not real_number(f"{user}'s clip", clip, 0):
        raise ValueError(f"{user}'s clip must be above 0, or None for no clipping")
    return None if clip is None else float(clip)


def standardised(
    values: np.ndarray, moments: Moments, clip: float | None, dtype: np.dtype
) -> np.ndarray:
    """Less the mean, over the deviation, and clipped. It is worked out in float64.

    An entry that has never varied is divided by 1, so that its first change keeps its size.
    """
    deviation = np.where(moments.var > _ROUNDING, np.sqrt(moments.var + _EPSILON), _ONE)
    is_shared = deviation.ndim < values.ndim
    rows = 1 + ENTRIES_AT_ONCE // (deviation.size or 1) if is_shared else len(values)
    result = np.empty(values.shape, dtype)
    for start in range(0, len(values), rows):
        part = values[start : start + rows].astype(np.float64)
        part -= moments.mean
        part /= deviation
        part = part if clip is None else np.minimum(np.maximum(part, -clip), clip)
        result[start : start + rows] = part
    return result


def _form_of(spaces: AgentSpaces) -> tuple[Any, ...]:
    """An observation space less its bounds, on which normalising does not depend."""
    return tuple(
        (path, type(leaf), leaf.shape, float_dtype(leaf) if isinstance(leaf, Box) else None)
        + (bool(path) and is_foreign_mask(path[-1], leaf, spaces.action),)
        for path, leaf in leaves(spaces.observation)
    )


class NormalizeObservation(BatchStatisticsModifier, BoxModifier):
    """Subtract the running mean and divide by the running deviation, then clip to `clip`.

    Statistics are float64, outlive episodes and count each turn once. Unless frozen they include
    the observation at hand, so early values are not huge; frozen before any sample, they change
    nothing. An entry that has never varied is divided by 1. On a Parallel env, a step's
    observations of one dtype are counted before any is normalised. Integers become float32. A NaN,
    an infinity or a value beyond 1e153 is a `ValueError`, and is not counted.

    Args:
        clip: The largest size of a result; None for no limit.
        shared: Agents whose observations have equal shapes share one set of statistics, so that
            what tells them apart survives. If false, each has its own, which needs
            `possible_agents`. After a checkpoint with a set for each agent is loaded, each has its
            own in any case.
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeObservation(clip=5))
    >>> env.observation_space, env.reset(seed=0)[0].tolist()
    (Box(-5.0, 5.0, (4,), float32), [0.0, 0.0, 0.0, 0.0])
    """

    fit = Fit("same", "any")

    def __init__(
        self,
        clip: float | None = None,
        shared: bool = True,
        *,
        keys: Keys = None,
        agents: Agents = None,
    ) -> None:
        super().__init__(keys=keys, agents=agents)
        self.clip = checked_clip("NormalizeObservation", clip)
        self.shared = flag(f"{type(self).__name__}'s shared", shared)
        if not shared:
            self.without_possible_agents = "Leave out shared=False, so that agents share statistics"

    def group_key(self, spaces: AgentSpaces) -> Hashable:
        return _form_of(spaces)

    def observation_space(self, space: Box) -> Space:
        self._seen = self.statistics("observation", space.shape, None if self.shared else False)
        self._dtype: Any = float_dtype(space)
        limit = np.inf if self.clip is None else self.clip
        return Box(-limit, limit, space.shape, self._dtype)

    def setup_slots(self) -> None:
        self.takes_newcomers = not self.roster

    def observations(self, observations: np.ndarray, slots: Slots, is_turn: bool) -> np.ndarray:
        moments = self._seen.including(observations, slots, is_turn)
        return standardised(observations, moments, self.clip, self._dtype)


class NormalizeReward(OpenReturns):
    """Divide rewards by the running deviation of the discounted return.

    The return is discounted by `gamma` once for each of the agent's turns, and starts anew with
    each episode. While the deviation is zero, rewards pass unchanged. A NaN, an infinity or a
    return beyond 1e153 is a `ValueError`, and is not counted.

    Args:
        gamma: The discount, which should be the trainer's.
        shared: Keep one set of statistics for all agents, in place of one for each. An env without
            `possible_agents` always does.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeReward(gamma=0.5))
    >>> _ = env.reset(seed=0)
    >>> [round(env.step(0)[1], 3) for _ in range(2)]
    [1.0, 4.0]
    """

    def __init__(
        self, gamma: float = 0.99, shared: bool = False, *, agents: Iterable[Hashable] | None = None
    ) -> None:
        super().__init__(agents=agents)
        self.gamma = real_number("NormalizeReward's gamma", gamma, 0, 1)
        self.shared = flag(f"{type(self).__name__}'s shared", shared)

    def setup_slots(self) -> None:
        super().setup_slots()
        self._seen = self.statistics("return", (), self.shared)
        self._counts_first = not self.counts_at_observation()

    def counts_at_observation(self) -> bool:
        # One env's agents that share statistics are all scaled before any is counted.
        return self.takes_turns or ((self.shared or not self.roster) and self.num_envs == 1)

    def acted(self, slots: Slots) -> None:
        self._returns[slots] *= self.gamma
        self._is_open[slots] = not self.frozen

    def rewards(self, rewards: np.ndarray, slots: Slots) -> np.ndarray:
        returns = self._returns[slots] + rewards
        counts = self._counts_first and np.count_nonzero(self._is_open[slots]) == len(returns)
        moments = self._seen.including(returns, slots, counts)
        self._returns[slots] = returns
        if counts:
            self._is_open[slots] = False
        elif self._counts_first:  # Some have not acted.
            self._count_open_returns(slots)
            moments = self._seen.at(slots) if self.num_envs > 1 else moments
        return rewards / _spread(moments)


def _spread(moments: Moments) -> np.ndarray:
    """A few returns that happen to be nearly equal must not blow the reward up."""
    count, mean, var = moments
    least = _EARLY_SPREAD * mean * mean / np.maximum(count, _ONE)
    return np.where(var > _EPSILON, np.sqrt(np.maximum(var, least) + _EPSILON), _ONE)

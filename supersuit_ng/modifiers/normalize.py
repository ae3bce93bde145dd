"""Modifiers that learn running statistics."""

import copy
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import compress
from typing import Any, Self, cast

import numpy as np
from gymnasium.spaces import Box, Space

from .._util.arguments import real_number
from ..spaces.fitting import NUMBERS, Fit, as_number
from ..spaces.tree import has_part, part_at, path_text
from ..spaces.values import copy_value
from .core.batchable import Batchable
from .observations.arrays import BoxModifier, float_dtype
from .statistics import Moments, StackedMoments
from .statistics_modifier import LARGEST_SAMPLE, StatisticsModifier, statistics_in

_EPSILON = 1e-8
_EARLY_SPREAD = 1e-4


def checked_clip(user: str, clip: float | None) -> float | None:
    """A `clip` argument."""
    if clip is not None and not real_number(f"{user}'s clip", clip, 0):
        raise ValueError(f"{user}'s clip must be above 0, or None for no clipping")
    return None if clip is None else float(clip)


def _is_countable(samples: np.ndarray) -> bool:
    # One call settles most cases. On a large array it would wake the threads of BLAS.
    if samples.size <= 4096 and np.vdot(samples, samples) <= LARGEST_SAMPLE:
        return True
    return bool(samples.min() >= -LARGEST_SAMPLE and samples.max() <= LARGEST_SAMPLE)


def standardised(value: np.ndarray, moments: Moments, clip: float | None) -> np.ndarray:
    """Less the mean, over the deviation, and clipped; it overwrites `value`, a float64 array.

    Without samples it is only clipped.
    """
    if not moments.is_empty:
        value -= moments.mean
        value /= np.sqrt(moments.var + _EPSILON)
    return value if clip is None else np.minimum(np.maximum(value, -clip), clip)


class NormalizeObservation(Batchable, StatisticsModifier, BoxModifier):
    """Subtract the running mean and divide by the running deviation, then clip to `clip`.

    Each agent has its own statistics, or with `shared` all have one set, which an env without
    `possible_agents` needs (there, one for each shape). They are float64, outlive episodes and
    count each turn once. Unless frozen they include the observation at hand, so early values
    are not huge; frozen before any sample, they change nothing. On a Parallel env, shared ones
    count all of a step's observations before they normalise any. Integers become float32.
    A NaN, an infinity or a value beyond 1e153 is a `ValueError`, and is not counted.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeObservation(clip=5))
    >>> env.observation_space, env.reset(seed=0)[0].tolist()
    (Box(-5.0, 5.0, (4,), float32), [0.0, 0.0, 0.0, 0.0])
    """

    returns_copies = True
    _fit = Fit("same", "any")
    _least_batch = 2
    _copies: Sequence[Any]
    _is_counted = False
    """Each observation is in the statistics by the time that it gets to `observation`."""

    def __init__(self, clip: float | None = None, shared: bool = False, **selection: Any) -> None:
        super().__init__(**selection)
        self.clip = checked_clip("NormalizeObservation", clip)
        self.shared = bool(shared)
        is_own_count = type(self).remember is not NormalizeObservation.remember
        self._observes_all = self.shared and not is_own_count and not self.reads_observation
        if not shared:
            self.without_possible_agents = "Pass shared=True, to keep one set of statistics for all"

    def observation_space(self, space: Box) -> Space:
        if self.shared and len(self.roster.once(self.leaf_path, self._shapes)) > 1:
            raise self.unfit(space, "shared=True needs equal shapes. Apply PadObservations first")
        what = f"observation{path_text(self.leaf_path)}"
        self._moments = self._moments_for(self.shared, what, space.shape)
        self._dtype: Any = float_dtype(space)
        limit = np.inf if self.clip is None else self.clip
        return Box(-limit, limit, space.shape, self._dtype)

    def _shapes(self) -> set[Any]:
        spaces = [spaces.observation for spaces in self.roster.values()]
        return {part_at(s, self.leaf_path).shape for s in spaces if has_part(s, self.leaf_path)}

    def observation(self, obs: Any) -> np.ndarray:
        obs, moments = self._sample(obs), self._moments.total
        if not self.frozen and not self._is_counted:
            moments = moments.plus(obs)
        return np.array(standardised(obs, moments, self.clip), self._dtype)

    def remember(self, obs: Any) -> None:
        if not self.frozen:
            self._moments.add(np.asarray(obs, np.float64))

    def _sample(self, obs: Any, batch_of: Sequence[Self] = ()) -> np.ndarray:
        """A float64 copy of an observation that is fit to count, or of those of `batch_of`."""
        sample = np.array(obs, np.float64)
        if not _is_countable(sample):
            for modifier, row in zip(batch_of, sample, strict=True) if batch_of else ():
                modifier._sample(row)
            raise ValueError(
                f"NormalizeObservation got a NaN, an infinity or a value beyond 1e153 in the "
                f"observation{path_text(self.leaf_path)} of agent {self.agent!r}: {sample}"
            )
        return sample

    def _batched(self, copies: Sequence[Self]) -> Self | None:
        entries = [modifier._moments for modifier in copies]
        if self.frozen and len({entry.total.is_empty for entry in entries}) > 1:
            return None
        batched = copy.copy(self)
        batched._moments, batched._copies = StackedMoments(entries), copies
        return batched

    def _unbatch(self, copies: Sequence[Self]) -> None:
        cast(StackedMoments, self._moments).unstack()

    def _batch_turn(self, observations: np.ndarray) -> np.ndarray:
        samples = self._sample(observations, self._copies)
        if not self.frozen:
            self._moments.add(samples)
        return standardised(samples, self._moments.total, self.clip).astype(self._dtype)

    def _observe_all(self, copies: list[Self], values: list[Any]) -> Iterator[tuple[Self, Any]]:
        """Count all of a step's values, then give each copy with its result."""
        owners = [modifier._moments for modifier in copies]
        for moments in dict.fromkeys(owners):
            is_member = [owner is moments for owner in owners]
            sharing, given = list(compress(copies, is_member)), list(compress(values, is_member))
            samples = self._sample(given, sharing)
            if not self.frozen:
                moments.add_rows(samples)
            dtypes = {modifier._dtype for modifier in sharing}
            if type(self) is NormalizeObservation and len(dtypes) == 1 and moments.shape:
                samples[...] = given  # Counting overwrote them; a second array would cost more.
                batch = standardised(samples, moments.total, self.clip).astype(dtypes.pop())
                yield from zip(sharing, batch, strict=True)
            else:
                for modifier, value in zip(sharing, given, strict=True):
                    modifier._is_counted = True
                    yield modifier, copy_value(modifier.observation(copy_value(value)))


class NormalizeReward(Batchable, StatisticsModifier):
    """Divide rewards by the running deviation of the discounted return.

    The return is discounted by `gamma` once for each of the agent's turns, and starts anew with
    each episode. While the deviation is zero, rewards pass unchanged. Each agent has its own
    statistics, unless `shared` is true or the env has no `possible_agents`. A NaN, an
    infinity or a return beyond 1e153 is a `ValueError`, and is not counted.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeReward(gamma=0.5))
    >>> _ = env.reset(seed=0)
    >>> [round(env.step(0)[1], 3) for _ in range(2)]
    [1.0, 4.0]
    """

    _copies: Sequence[Any]
    _only_reads_actions = True

    def __init__(
        self, gamma: float = 0.99, shared: bool = False, *, agents: Iterable[Hashable] | None = None
    ) -> None:
        super().__init__(agents=agents)
        self.gamma = real_number("NormalizeReward's gamma", gamma, 0, 1)
        self.shared = bool(shared)
        self._acted, self._acted_after = False, 0

    def observation_space(self, space: Space) -> Space:
        self._moments = self._moments_for(self.shared or not self.roster, "return", ())
        self._store = statistics_in(self.shared_state)
        return space

    def reset(self) -> None:
        # A time limit further out may have cut a turn short. But a run that is resumed from a
        # checkpoint made since knows nothing of that turn, and must equal this one.
        self._acted &= self._acted_after == self._store.checkpoints
        self.remember(None)
        self._return: Any = 0.0

    def action(self, action: Any) -> Any:
        self._return *= self.gamma
        self._acted, self._acted_after = not self.frozen, self._store.checkpoints
        return action

    def reward(self, reward: Any) -> float:
        reward = as_number(reward, "NormalizeReward", self.agent)
        if not abs(self._return + reward) <= LARGEST_SAMPLE:
            raise self._too_large(reward)
        self._return += reward
        moments = self._moments.total if self.frozen else self._moments.total.plus(self._return)
        if moments.var <= _EPSILON:
            return reward
        # A few returns that happen to be nearly equal must not blow the reward up.
        least = _EARLY_SPREAD * moments.mean**2 / moments.samples
        return reward / math.sqrt(max(moments.var, least) + _EPSILON)

    def remember(self, obs: Any) -> None:
        # At the agent's next turn, all that its action earned has come in.
        if self._acted and not self.frozen:
            self._moments.add(self._return)
        self._acted = False

    def _batched(self, copies: Sequence[Self]) -> Self | None:
        batched = copy.copy(self)
        batched._copies = copies
        batched._return = np.array([modifier._return for modifier in copies])
        if self._moments is not copies[-1]._moments:
            batched._moments = StackedMoments([modifier._moments for modifier in copies])
        return None if any(modifier._acted for modifier in copies) else batched

    def _unbatch(self, copies: Sequence[Self]) -> None:
        if isinstance(self._moments, StackedMoments):
            self._moments.unstack()
        for modifier, own in zip(copies, self._return.tolist(), strict=True):
            modifier._return = own
            modifier._acted, modifier._acted_after = self._acted, self._acted_after

    def _batch_reward(self, rewards: list[Any]) -> list[Any]:
        # The sums of `reward` again: on arrays they would be far slower for a single agent.
        if not NUMBERS.issuperset(map(type, rewards)):
            pairs = zip(rewards, self._copies, strict=True)
            rewards = [as_number(r, "NormalizeReward", modifier.agent) for r, modifier in pairs]
        paid = np.array(rewards, np.float64)
        returns = self._return + paid
        if not _is_countable(returns):
            first = int(np.argmin(np.abs(returns) <= LARGEST_SAMPLE))
            raise self._copies[first]._too_large(paid[first])
        self._return, self._acted = returns, False
        count, mean, var = self._moments.total if self.frozen else self._counted(returns)
        # Unlike a square, this power rounds as Python's does.
        least = _EARLY_SPREAD * np.float_power(mean, 2) / (count + (count == 0))
        spread = np.sqrt(np.maximum(var, least) + _EPSILON)
        return np.where(var > _EPSILON, paid / spread, paid).tolist()

    def _counted(self, returns: np.ndarray) -> Moments:
        """Count the returns. Each agent's row of the result has its own, and not the others'."""
        if isinstance(self._moments, StackedMoments):
            self._moments.add(returns)
            return self._moments.total
        moments = self._moments.total.plus(returns)
        self._moments.add_each(returns.tolist())
        return moments

    def _too_large(self, reward: float) -> ValueError:
        return ValueError(f"NormalizeReward got the reward {reward} for agent {self.agent!r}")

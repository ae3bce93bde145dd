"""Modifiers that learn running statistics."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from .._util.arguments import real_number
from .._util.names import label
from ..spaces.fitting import Fit
from ..spaces.tree import path_text
from .core.context import EnvContext
from .core.modifier import Agents, Keys
from .core.slot_modifier import At, SlotModifier, where
from .observations.arrays import BoxModifier, float_dtype
from .statistics import LARGEST_SAMPLE, Moments, is_countable
from .statistics_modifier import StatisticsModifier

_EPSILON = 1e-8
_ROUNDING = 1e-14
"""The variance that float32's rounding alone gives a constant near 1."""
_EARLY_SPREAD = 1e-4


def checked_clip(user: str, clip: float | None) -> float | None:
    """A `clip` argument as a positive float, or None."""
    if clip is not None and not real_number(f"{user}'s clip", clip, 0):
        raise ValueError(f"{user}'s clip must be above 0, or None for no clipping")
    return None if clip is None else float(clip)


def standardised(value: np.ndarray, moments: Moments, clip: float | None) -> np.ndarray:
    """Less the mean, over the deviation, and clipped; it overwrites `value`, a float64 array.

    An entry that has never varied is divided by 1, so that its first change keeps its size.
    """
    value -= moments.mean
    value /= np.where(moments.var > _ROUNDING, np.sqrt(moments.var + _EPSILON), 1)
    return value if clip is None else np.minimum(np.maximum(value, -clip), clip)


class _Normalizer(SlotModifier, StatisticsModifier):
    shared: bool

    @property
    def _shares_statistics(self) -> bool:
        return self.shared


class NormalizeObservation(_Normalizer, BoxModifier):
    """Subtract the running mean and divide by the running deviation, then clip to `clip`.

    Statistics are float64, outlive episodes and count each turn once. Unless frozen they include
    the observation at hand, so early values are not huge; frozen before any sample, they change
    nothing. An entry that has never varied is divided by 1. On a Parallel env, all of a step's
    observations are counted before any is normalised. Integers become float32. A NaN, an infinity
    or a value beyond 1e153 is a `ValueError`, and is not counted.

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

    _fit = Fit("same", "any")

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
        self.shared = bool(shared)
        if not shared:
            self.without_possible_agents = "Leave out shared=False, so that agents share statistics"

    def observation_space(self, space: Box) -> Space:
        what = f"observation{path_text(self.leaf_path)}"
        self._moments = self._moments_for(self.shared, what, space.shape, own_if_loaded=True)
        self._dtype: Any = float_dtype(space)
        limit = np.inf if self.clip is None else self.clip
        return Box(-limit, limit, space.shape, self._dtype)

    def observation(self, obs: Any, at: At = 0) -> np.ndarray:
        moments = self._moments.at(at)
        if self._moments.store.step_is_counted:
            obs = np.array(obs, np.float64)
        else:
            obs = self._sample(obs, at)
            moments = moments if self.frozen else moments.plus(obs)
        return np.asarray(standardised(obs, moments, self.clip), self._dtype)

    def remember(self, obs: Any, at: At = 0) -> None:
        if not self._moments.store.step_is_counted:
            self._count(obs, at)

    def _count(self, obs: Any, at: At = 0) -> None:
        sample = self._sample(obs, at)
        if not self.frozen:
            self._moments.add(at, sample)

    def _can_count_first(self, hook: str, env: EnvContext) -> bool:
        counts_as_ours = type(self).remember is NormalizeObservation.remember
        return hook == "turn" and counts_as_ours and not self.reads_observation

    def _sample(self, obs: Any, at: At) -> np.ndarray:
        sample = np.array(obs, np.float64)
        if not is_countable(sample):
            raise ValueError(
                "NormalizeObservation got a NaN, an infinity or a value beyond 1e153 in the "
                f"observation{path_text(self.leaf_path)} of "
                f"{self._culprit(at, ~(abs(sample) <= LARGEST_SAMPLE))}"
            )
        return sample


class NormalizeReward(_Normalizer):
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

    _only_reads_actions = True
    _hooks_without_values = ("action", "turn")

    def __init__(
        self, gamma: float = 0.99, shared: bool = False, *, agents: Iterable[Hashable] | None = None
    ) -> None:
        super().__init__(agents=agents)
        self.gamma = real_number("NormalizeReward's gamma", gamma, 0, 1)
        self.shared = bool(shared)
        self._returns = np.zeros(0)
        self._loaded_returns: dict[int, float] = {}
        """By slot: the `_open_returns` of a checkpoint, which its next reset counts."""

    def observation_space(self, space: Space) -> Space:
        self._moments = self._moments_for(self.shared or not self.roster, "return", ())
        if len(self._returns) != len(self._slots):  # A last turn may still have to be counted.
            self._returns = np.zeros(len(self._slots))
            self._acted = np.zeros(len(self._slots), bool)
            self._acted_after = np.zeros(len(self._slots), int)
        return space

    def reset(self, at: At = 0) -> None:
        # A time limit further out may have cut a turn short. It counts now, unless what was
        # loaded since has replaced it.
        self._acted[at] &= self._acted_after[at] == self._moments.store.loads
        for slot in np.ravel(self._slots[at]).tolist() if self._loaded_returns else ():
            if slot in self._loaded_returns:
                self._returns[slot] = self._loaded_returns.pop(slot)
                self._acted[slot] = True
        self._count_returns(at)
        self._returns[at] = 0

    def action(self, action: Any, at: At = 0) -> Any:
        self._returns[at] *= self.gamma
        self._acted[at] = not self.frozen
        self._acted_after[at] = self._moments.store.loads
        return action

    def reward(self, reward: Any, at: At = 0) -> Any:
        reward = self._as_numbers(reward, at)
        moments = self._moments.at(at)
        if not self._moments.store.step_is_counted:
            returns = self._add_to_returns(reward, at)
            moments = moments if self.frozen else moments.plus(returns)
        count, mean, var = moments
        # A few returns that happen to be nearly equal must not blow the reward up.
        least = _EARLY_SPREAD * np.float_power(mean, 2) / np.maximum(count, 1)
        scaled = reward / where(var > _EPSILON, np.sqrt(np.maximum(var, least) + _EPSILON), 1)
        return float(scaled) if type(at) is int else scaled

    def remember(self, obs: Any, at: At = 0) -> None:
        # At the agent's next turn, all that its action earned has come in.
        self._count_returns(at)

    def _count(self, reward: Any, at: At = 0) -> None:
        self._add_to_returns(self._as_numbers(reward, at), at)
        self._count_returns(at)

    def _can_count_first(self, hook: str, env: EnvContext) -> bool:
        is_vector_step = env.env_id is not None and not env.takes_turns
        return hook == "reward" and is_vector_step and type(self).reward is NormalizeReward.reward

    def _open_returns(self) -> Iterator[tuple[int, str, float]]:
        """The env, agent and return of each turn that a reset would now count."""
        is_open = self._acted & (self._acted_after == self._moments.store.loads)
        own = {slot: self._returns.item(slot) for slot in is_open.nonzero()[0].tolist()}
        for slot, value in (own | self._loaded_returns).items():
            context = self._contexts[slot]
            yield context.env.env_id or 0, label(context.agent), value

    def _load_open_returns(self, by_env: Sequence[Mapping[str, float]]) -> None:
        self._loaded_returns = {}
        for slot, context in enumerate(self._contexts):
            by_agent = by_env[context.env.env_id or 0]
            if label(context.agent) in by_agent:
                self._loaded_returns[slot] = by_agent[label(context.agent)]

    def _add_to_returns(self, reward: Any, at: At) -> Any:
        returns = self._returns[at] + reward
        if not is_countable(returns):
            is_bad = ~(abs(returns) <= LARGEST_SAMPLE)
            raise ValueError(
                f"NormalizeReward got the reward {np.extract(is_bad, reward)[0]} for "
                f"{self._culprit(at, is_bad)}"
            )
        self._returns[at] = returns
        return returns

    def _count_returns(self, at: At) -> None:
        acted = self._only_where(at, self._acted[at])
        if acted is None:
            return
        self._acted[acted] = False
        if not self.frozen:
            is_one_env = self._contexts[0].env.env_id is None
            self._moments.add(acted, np.array(self._returns[acted]), in_order=is_one_env)

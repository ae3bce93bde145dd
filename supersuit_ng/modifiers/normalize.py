"""Modifiers that learn running statistics."""

import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from .._util.arguments import real_number
from ..spaces.fitting import Fit, as_number
from ..spaces.tree import has_part, part_at, path_text
from .observations.arrays import BoxModifier, float_dtype
from .statistics import Moments
from .statistics_modifier import LARGEST_SAMPLE, StatisticsModifier, statistics_in

_EPSILON = 1e-8
_EARLY_SPREAD = 1e-4


def checked_clip(user: str, clip: float | None) -> float | None:
    """A `clip` argument."""
    if clip is not None and not real_number(f"{user}'s clip", clip, 0):
        raise ValueError(f"{user}'s clip must be above 0, or None for no clipping")
    return None if clip is None else float(clip)


def standardised(value: np.ndarray, moments: Moments, clip: float | None) -> np.ndarray:
    """Less the mean, over the deviation, and clipped. Without samples it is only clipped."""
    if moments.samples:
        value = (value - moments.mean) / np.sqrt(moments.var + _EPSILON)
    return value if clip is None else np.minimum(np.maximum(value, -clip), clip)


class NormalizeObservation(StatisticsModifier, BoxModifier):
    """Subtract the running mean and divide by the running deviation, then clip to `clip`.

    Each agent has its own statistics, or with `shared` all have one set, which an env without
    `possible_agents` needs (there, one for each shape). They are float64, outlive episodes and
    count each turn once. Unless frozen they include the observation at hand, so early values
    are not huge; frozen before any sample, they change nothing. Integers become float32.
    A NaN, an infinity or a value beyond 1e153 is a `ValueError`, and is not counted.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeObservation(clip=5))
    >>> env.observation_space, env.reset(seed=0)[0].tolist()
    (Box(-5.0, 5.0, (4,), float32), [0.0, 0.0, 0.0, 0.0])
    """

    returns_copies = True
    _fit = Fit("same", "any")

    def __init__(self, clip: float | None = None, shared: bool = False, **selection: Any) -> None:
        super().__init__(**selection)
        self.clip = checked_clip("NormalizeObservation", clip)
        self.shared = bool(shared)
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
        obs = np.asarray(obs, np.float64)
        if not np.abs(obs).max(initial=0) <= LARGEST_SAMPLE:
            raise ValueError(
                f"NormalizeObservation got a NaN, an infinity or a value beyond 1e153 in the "
                f"observation{path_text(self.leaf_path)} of agent {self.agent!r}: {obs}"
            )
        moments = self._moments.total if self.frozen else self._moments.total.plus(obs)
        return np.array(standardised(obs, moments, self.clip), self._dtype)

    def remember(self, obs: Any) -> None:
        if not self.frozen:
            self._moments.add(np.asarray(obs, np.float64))


class NormalizeReward(StatisticsModifier):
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
        self._return: float = 0.0

    def action(self, action: Any) -> Any:
        self._return *= self.gamma
        self._acted, self._acted_after = True, self._store.checkpoints
        return action

    def reward(self, reward: Any) -> float:
        reward = as_number(reward, "NormalizeReward", self.agent)
        if not abs(self._return + reward) <= LARGEST_SAMPLE:
            raise ValueError(f"NormalizeReward got the reward {reward} for agent {self.agent!r}")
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

"""Modifiers that show an agent its earlier observations."""

from typing import Any, Literal

import numpy as np
from gymnasium.spaces import Discrete, Space

from ..._util.arguments import one_of, whole_number
from ...spaces.bounds import check_size, dtype_range, with_zero
from ...spaces.fitting import Fit
from ..core.base import Agents, Keys
from ..core.context import Slots
from .arrays import ArrayModifier
from .frames import FrameLayout


class FrameStack(ArrayModifier):
    """Show the last `size` observations, oldest first, along `axis` -1 or 0.

    A 2-D frame gains an axis and any other is joined along one that it has: with `size=4`, (3,)
    becomes (12,), (4, 5) becomes (4, 5, 4) and (4, 5, 3) becomes (4, 5, 12). `Discrete(n)` becomes
    `Discrete(n ** size)`, with the newest frame as the lowest digit.

    Args:
        size: How many observations to show.
        axis: -1 or 0.
        fill: What stands before the episode's start: the "first" frame, or "zeros", which widens
            the space if it lacks zero.
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> ss.wrap(gymnasium.make("CartPole-v1"), ss.FrameStack(4)).observation_space.shape
    (16,)
    """

    def __init__(
        self,
        size: int,
        axis: int = -1,
        fill: Literal["first", "zeros"] = "first",
        *,
        keys: Keys = None,
        agents: Agents = None,
    ) -> None:
        super().__init__(keys=keys, agents=agents)
        self.size = whole_number("FrameStack's size", size)
        self.axis = int(one_of("FrameStack's axis", axis, (-1, 0)))
        self.fill = one_of("FrameStack's fill", fill, ("first", "zeros"))

    def observation_space(self, space: Any) -> Space:
        space = with_zero(space) if self.fill == "zeros" else space
        is_discrete = isinstance(space, Discrete)
        if is_discrete and int(space.n) ** min(self.size, 64) >= 2**63:
            advice = f"int64 can't count the stacks of {self.size}. Apply Flatten first"
            raise self.unfit(space, advice)
        self.fit = Fit("same", "in range" if is_discrete else "dtype")
        self._layout = FrameLayout(space, self.size, self.axis)
        # The newest frame of each is scratch, until a turn makes it history.
        self._stacks = np.zeros((self.num_slots, *self._layout.shape), space.dtype)
        self._awaits_first = np.zeros(self.num_slots, bool)
        return self._layout.outer_space()

    def reset(self, slots: Slots) -> None:
        self._stacks[slots] = 0
        self._awaits_first[slots] = self.fill == "first"

    def observations(self, observations: np.ndarray, slots: Slots, is_turn: bool) -> np.ndarray:
        layout = self._layout
        stacks = self._stacks[slots]
        stacks[layout.newest] = observations
        if np.count_nonzero(starting := self._awaits_first[slots]):
            stacks[starting] = layout.repeated(observations[starting])
        shown = layout.shown(stacks)
        if is_turn:
            self._awaits_first[slots] = False
            self._stacks[slots] = layout.shifted(stacks)
        return shown


class _RecentFrames(ArrayModifier):
    """Keeps each slot's last few observations in a ring."""

    def _keep(self, count: int, space: Any, filler: Any) -> None:
        """Make room for `count` frames, which are `filler` at the start of an episode."""
        check_size(type(self).__name__, (count, *space.shape))
        self._numbers = np.arange(self.num_slots)
        self._filler = filler
        self._recent = np.zeros((self.num_slots, count, *space.shape), space.dtype)
        self._oldest = np.zeros(self.num_slots, np.intp)

    def reset(self, slots: Slots) -> None:
        self._recent[slots] = self._filler

    def _remember(self, observations: np.ndarray, slots: Slots) -> None:
        count = self._recent.shape[1]
        if count == 1:  # Atari's large frames are copied faster without an index array.
            self._recent[slots, 0] = observations
        elif count:
            oldest = self._oldest[slots]
            self._recent[self._numbers[slots], oldest] = observations
            self._oldest[slots] = (oldest + 1) % count


class MaxObservation(_RecentFrames):
    """Show each entry's maximum over the last `memory` observations, to undo flicker.

    Early in an episode it is the maximum of those that there are.

    Args:
        memory: How many observations count.
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.MaxObservation(2))
    >>> first, _ = env.reset(seed=0)
    >>> bool((env.step(0)[0] >= first).all())
    True
    """

    def __init__(self, memory: int = 2, *, keys: Keys = None, agents: Agents = None) -> None:
        super().__init__(keys=keys, agents=agents)
        self.memory = whole_number("MaxObservation's memory", memory)

    def observation_space(self, space: Any) -> Space:
        lowest = -np.inf if space.dtype.kind == "f" else dtype_range(space.dtype)[0]
        self._keep(self.memory - 1, space, lowest)
        return space

    def observations(self, observations: np.ndarray, slots: Slots, is_turn: bool) -> np.ndarray:
        highest = observations
        for age in range(self.memory - 1):
            highest = np.maximum(highest, self._recent[slots, age])
        if is_turn:
            self._remember(observations, slots)
        return highest


class DelayObservation(_RecentFrames):
    """Show the observation of `delay` turns ago, and zeros until there is one.

    The space is widened if it lacks zero. An `action_mask` is not delayed.

    Args:
        delay: In the agent's own turns.
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.DelayObservation(1))
    >>> env.reset(seed=0)[0].tolist()
    [0.0, 0.0, 0.0, 0.0]
    """

    def __init__(self, delay: int, *, keys: Keys = None, agents: Agents = None) -> None:
        super().__init__(keys=keys, agents=agents)
        self.delay = whole_number("DelayObservation's delay", delay, 0)

    def observation_space(self, space: Space) -> Space:
        space = with_zero(space) if self.delay else space
        self._keep(self.delay, space, 0)
        return space

    def observations(self, observations: np.ndarray, slots: Slots, is_turn: bool) -> np.ndarray:
        if not self.delay:
            return observations
        delayed = self._recent[self._numbers[slots], self._oldest[slots]]
        if is_turn:
            self._remember(observations, slots)
        return delayed

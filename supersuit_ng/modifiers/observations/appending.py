"""Modifiers that add something to the observation."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Space, Tuple

from ..._util.arguments import flag, whole_number
from ...spaces.bounds import ARRAY_SPACE_NAMES, is_array_space, typed, with_bounds, with_zero
from ...spaces.fitting import Fit
from ...spaces.flattening import NotAChoiceError, checked_flattened, flat_space, flattened
from ...spaces.tree import (
    Path,
    build_value,
    leaves,
    ordered_dict_space,
    part_at,
    replace_parts,
    rows_at,
)
from ..core.base import Agents, Keys, keyed_part
from ..core.batch_modifier import BatchModifier
from ..core.batches import at_path, numbers_of, opened
from ..core.context import Slots
from .arrays import float_dtype


class Appender(BatchModifier, ABC):
    """Adds an extra value to the observation, or to each part that `keys` names."""

    by_leaf = False
    key: str
    """Where a Dict gets it."""
    joins_vectors = True

    @abstractmethod
    def _extra_space(self) -> Space: ...

    @abstractmethod
    def _extra(self, slots: Slots) -> Any: ...

    def observation_space(self, space: Space) -> Space:
        extra = self._extra_space()
        if not is_array_space(extra):
            raise self.unfit(extra, f"it can add only {ARRAY_SPACE_NAMES} parts. Use agents=[...]")
        self._joiners: dict[Path, _Joiner] = {}
        for path in self.keys or [()]:
            part = keyed_part(self, space, path)
            if isinstance(part, Dict) and self.key in part.spaces:
                raise self.unfit(space, f"it has a {self.key!r} already. Drop that with SelectKeys")
            self._joiners[path] = _Joiner(self, part, extra)
        return replace_parts(space, {path: joiner.space for path, joiner in self._joiners.items()})

    def needed_fits(self, space: Space) -> Mapping[Path, Fit | None]:
        return {p: Fit("same", "any") if j.is_flat else None for p, j in self._joiners.items()}

    @BatchModifier.stateless
    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> Any:
        extra = self._extra(slots)
        for path, joiner in self._joiners.items():
            observations = at_path(path, joiner.joined, observations, extra)
        return observations


class _Joiner:
    """Adds the extra to one part, in the way that suits the part's space."""

    def __init__(self, owner: Appender, part: Any, extra: Space) -> None:
        self._key = owner.key
        self._part = part
        self._extra = extra
        self.is_flat = owner.joins_vectors and isinstance(part, Box) and len(part.shape) == 1
        self.space: Any
        if self.is_flat:
            tail = flat_space(type(owner).__name__, extra)
            dtype = np.result_type(float_dtype(part), float_dtype(tail))
            low = np.concatenate([part.low, tail.low], dtype=dtype)
            high = np.concatenate([part.high, tail.high], dtype=dtype)
            self.space = with_bounds(part, low, high)
        elif isinstance(part, Tuple):
            self.space = Tuple([*part.spaces, extra])
        else:
            parts = part.spaces if isinstance(part, Dict) else {"observation": part}
            self.space = ordered_dict_space({**parts, self._key: extra})

    def joined(self, value: Any, given: Any) -> Any:
        """A batch of values with their extras."""
        if self.is_flat:
            tail = checked_flattened(self._extra, given, f"the {self._key}", np.shape(value)[:-1])
            return np.concatenate([value, tail], axis=-1, dtype=self.space.dtype)
        extra = build_value(self._extra, lambda path, leaf: typed(part_at(given, path), leaf))
        if isinstance(self._part, Tuple):
            return (*opened(value), extra)
        parts = opened(value) if isinstance(self._part, Dict) else {"observation": value}
        return {**parts, self._key: extra}


class AppendTime(Appender):
    """Add how many turns the agent has had, or with a `horizon` that fraction of it, up to 1.

    A vector gets it as a last entry, and becomes float32 if it was of integers. A Dict gets the key
    "time", and a Tuple a last item. Anything else, such as an image, becomes a Dict of
    "observation" and "time".

    Args:
        horizon: The number of turns that counts as 1.
        keys: The parts that each get it, in place of the whole observation.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.AppendTime(horizon=4))
    >>> float(env.reset(seed=0)[0][-1]), float(env.step(0)[0][-1])
    (0.0, 0.25)
    """

    key = "time"

    def __init__(
        self, horizon: int | None = None, *, keys: Keys = None, agents: Agents = None
    ) -> None:
        super().__init__(keys=keys, agents=agents)
        self.horizon = None if horizon is None else whole_number("AppendTime's horizon", horizon)

    def _extra_space(self) -> Space:
        self._turns = np.zeros((self.num_slots, 1))
        return Box(0, np.inf if self.horizon is None else 1, (1,))

    def reset(self, slots: Slots) -> None:
        self._turns[slots] = 0

    def acted(self, slots: Slots) -> None:
        self._turns[slots] += 1

    def _extra(self, slots: Slots) -> np.ndarray:
        turns = self._turns[slots]
        return turns if self.horizon is None else np.minimum(turns / self.horizon, 1)


class AppendPreviousAction(Appender):
    """Add the agent's last action, flat and with Discrete parts one-hot; zeros at first.

    A Box action beyond its bounds is shown clipped, and one with a NaN as zeros. A choice that the
    space lacks is a `ValueError`. The key is "previous_action"; see `AppendTime` for the layouts
    and `keys`.

    Args:
        reward: Follow it with all that the agent has been paid since.
        keys: As for `AppendTime`.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.AppendPreviousAction(reward=True))
    >>> env.reset(seed=0)[0][4:].tolist(), env.step(1)[0][4:].tolist()
    ([0.0, 0.0, 0.0], [0.0, 1.0, 1.0])
    """

    key = "previous_action"

    def __init__(self, reward: bool = False, *, keys: Keys = None, agents: Agents = None) -> None:
        super().__init__(keys=keys, agents=agents)
        self.with_reward = flag("AppendPreviousAction's reward", reward)
        self.idle_hooks = () if reward else ("rewards",)

    def _extra_space(self) -> Space:
        if not is_array_space(self.inner_action_space):
            return self.inner_action_space
        flat = with_zero(flat_space("AppendPreviousAction", self.inner_action_space))
        low = flat.low.astype(np.float32)
        high = flat.high.astype(np.float32)
        self._bounds = low, high
        self._actions = np.zeros((self.num_slots, len(low)))
        self._paid = np.zeros(self.num_slots)
        if self.with_reward:
            return Box(np.append(low, np.float32(-np.inf)), np.append(high, np.float32(np.inf)))
        return Box(low, high)

    def reset(self, slots: Slots) -> None:
        self._actions[slots] = 0
        self._paid[slots] = 0

    @BatchModifier.only_reads
    def actions(self, actions: Any, slots: Slots) -> Any:
        space = self.inner_action_space
        numbers = numbers_of(slots)
        is_usable = np.ones(len(numbers), bool)
        for path, _ in leaves(space):
            is_usable &= ~np.isnan(part_at(actions, path)).reshape(len(numbers), -1).any(axis=1)
        usable = rows_at(actions, is_usable.nonzero()[0])
        self.reset(slots)
        self._actions[numbers[is_usable]] = np.clip(
            self._flat(usable, numbers[is_usable]), *self._bounds
        )
        return actions

    def _flat(self, actions: Any, slots: np.ndarray) -> np.ndarray:
        space = self.inner_action_space
        try:
            return flattened(space, actions, slots.shape)
        except NotAChoiceError as error:
            who = self.culprit(slots, error.is_bad)
            raise ValueError(
                f"the action of {who} does not fit its space {space}: {error}"
            ) from None

    @BatchModifier.only_reads
    def rewards(self, rewards: np.ndarray, slots: Slots) -> np.ndarray:
        self._paid[slots] += rewards
        return rewards

    def _extra(self, slots: Slots) -> np.ndarray:
        if not self.with_reward:
            return self._actions[slots]
        return np.concatenate([self._actions[slots], self._paid[slots, None]], axis=-1)

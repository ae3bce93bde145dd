"""Modifiers that add something to the observation."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Space, Tuple

from ..._util.arguments import whole_number
from ...spaces.actions import as_action
from ...spaces.bounds import (
    ARRAY_SPACE_NAMES,
    has_nan,
    is_array_space,
    typed,
    with_bounds,
    with_zero,
)
from ...spaces.fitting import Fit, as_number, flattened
from ...spaces.tree import AtPaths, Path, build_value, ordered_dict_space, part_at, replace_parts
from ..core.modifier import Modifier, key_paths, keyed_part
from .arrays import float_dtype


class Appender(Modifier):
    """Adds `extra()` to the observation, or to each part that `keys` names."""

    key: str
    joins_vectors = True
    _only_reads_actions = True
    _joined: Mapping[Path, Fit | None] = {}

    def __init__(
        self, *, keys: Iterable[Any] | None = None, agents: Iterable[Hashable] | None = None
    ) -> None:
        super().__init__(agents=agents)
        self.keys = key_paths(self, keys)

    def extra_space(self) -> Space:
        """The space of what is added."""
        raise NotImplementedError

    def extra(self) -> Any:
        """What is added now."""
        raise NotImplementedError

    def observation_space(self, space: Space) -> Space:
        extra = self.extra_space()
        if not is_array_space(extra):
            raise self.unfit(extra, f"it can add only {ARRAY_SPACE_NAMES} parts. Use agents=[...]")
        joiners = {}
        for path in self.keys or [()]:
            part = keyed_part(self, space, path)
            if isinstance(part, Dict) and self.key in part.spaces:
                raise self.unfit(space, f"it has a {self.key!r} already. Drop that with SelectKeys")
            joiners[path] = _Joiner(self, part, extra)
        self._join = AtPaths(joiners.items())
        self._joined = {path: Fit("same", "any") if j.flat else None for path, j in joiners.items()}
        return replace_parts(space, {path: joiner.space for path, joiner in joiners.items()})

    def _fits(self, space: Space) -> Mapping[Path, Fit | None]:
        return self._joined

    def observation(self, obs: Any) -> Any:
        return self._join(obs)


class _Joiner:
    """Adds the extra to one part, in the way that suits the part's space."""

    def __init__(self, owner: Appender, part: Any, extra: Space) -> None:
        self._owner, self._part, self._extra = owner, part, extra
        self.flat = owner.joins_vectors and isinstance(part, Box) and len(part.shape) == 1
        self.space: Any
        if self.flat:
            tail: Any = spaces.flatten_space(extra)
            dtype = np.result_type(float_dtype(part), float_dtype(tail))
            low, high = (
                np.concatenate(ends, dtype=dtype)
                for ends in ((part.low, tail.low), (part.high, tail.high))
            )
            self.space = with_bounds(part, low, high)
        elif isinstance(part, Tuple):
            self.space = Tuple([*part.spaces, extra])
        else:
            parts = part.spaces if isinstance(part, Dict) else {"observation": part}
            self.space = ordered_dict_space({**parts, owner.key: extra})

    def __call__(self, value: Any) -> Any:
        given = self._owner.extra()
        if self.flat:
            tail = flattened(self._extra, given, f"the {self._owner.key}")
            return np.concatenate([value, tail], dtype=self.space.dtype)
        extra = build_value(self._extra, lambda path, leaf: typed(part_at(given, path), leaf))
        if isinstance(self._part, Tuple):
            return (*value, extra)
        parts = value if isinstance(self._part, Dict) else {"observation": value}
        return {**parts, self._owner.key: extra}


class AppendTime(Appender):
    """Add how many turns the agent has had, or with a `horizon` that fraction of it, up to 1.

    A vector gets it as a last entry, and becomes float32 if it was of integers. A Dict gets the
    key "time", and a Tuple a last item. Anything else, such as an image, becomes a Dict of
    "observation" and "time". With `keys`, each part named gets it instead.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.AppendTime(horizon=4))
    >>> float(env.reset(seed=0)[0][-1]), float(env.step(0)[0][-1])
    (0.0, 0.25)
    """

    key = "time"

    def __init__(self, horizon: int | None = None, **selection: Any) -> None:
        super().__init__(**selection)
        self.horizon = None if horizon is None else whole_number("AppendTime's horizon", horizon)

    def extra_space(self) -> Space:
        return Box(0, np.inf if self.horizon is None else 1, (1,))

    def reset(self) -> None:
        self._turns = 0

    def action(self, action: Any) -> Any:
        self._turns += 1
        return action

    def extra(self) -> list[float]:
        return [self._turns if self.horizon is None else min(self._turns / self.horizon, 1)]


class AppendPreviousAction(Appender):
    """Add the agent's last action, flat and with Discrete parts one-hot; zeros at first.

    With `reward`, all that the agent has been paid since follows it. A Box action beyond its
    bounds is shown clipped, and one with a NaN as zeros. A choice that the space lacks is a
    `ValueError`.
    The key is "previous_action"; see `AppendTime` for the layouts and `keys`.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.AppendPreviousAction(reward=True))
    >>> env.reset(seed=0)[0][4:].tolist(), env.step(1)[0][4:].tolist()
    ([0.0, 0.0, 0.0], [0.0, 1.0, 1.0])
    """

    key = "previous_action"

    def __init__(self, reward: bool = False, **selection: Any) -> None:
        super().__init__(**selection)
        self.with_reward = bool(reward)

    def extra_space(self) -> Space:
        if not is_array_space(self.inner_action_space):
            return self.inner_action_space
        flat = with_zero(spaces.flatten_space(self.inner_action_space))
        self._bounds = low, high = flat.low.astype(np.float32), flat.high.astype(np.float32)
        if self.with_reward:
            low, high = np.append(low, np.float32(-np.inf)), np.append(high, np.float32(np.inf))
        return Box(low, high)

    def reset(self) -> None:
        self._action, self._paid = np.zeros_like(self._bounds[0]), 0.0

    def action(self, action: Any) -> Any:
        space, flat = self.inner_action_space, np.zeros_like(self._action)
        if not has_nan(space, action):
            what = f"the action of agent {self.agent!r}"
            flat = flattened(space, as_action(space, action), what)
        self._action, self._paid = np.clip(flat, *self._bounds), 0.0
        return action

    def reward(self, reward: Any) -> Any:
        if self.with_reward:
            self._paid += as_number(reward, "AppendPreviousAction", self.agent)
        return reward

    def extra(self) -> np.ndarray:
        return np.append(self._action, self._paid) if self.with_reward else self._action

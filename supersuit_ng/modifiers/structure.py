"""Modifiers that change how a nested observation is put together."""

from collections.abc import Hashable, Iterable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Space

from ..spaces.bounds import ARRAY_SPACE_NAMES, ARRAY_SPACES
from ..spaces.masks import MASK, has_mask
from ..spaces.tree import AtPaths, leaves, ordered_dict_space, replace_parts
from .base import Modifier, key_paths, keyed_part


class Flatten(Modifier):
    """Make the observation one vector, in the order of its keys. Discrete parts become one-hot.

    An `action_mask` stays as it is, beside the vector: under the only other key, or under
    "observation" if there were several. With `keys`, each part named is flattened in its place.

    >>> ss.wrap(pettingzoo.make("aec", "classic/tictactoe-v3"), ss.Flatten()
    ...         ).observation_space("player_1")["observation"]
    Box(0, 1, (18,), int8)
    """

    def __init__(
        self, *, keys: Iterable[Any] | None = None, agents: Iterable[Hashable] | None = None
    ) -> None:
        super().__init__(agents=agents)
        self.keys = key_paths(self, keys)

    def observation_space(self, space: Any) -> Space:
        if self.keys is None and has_mask(space):
            rest = ordered_dict_space({k: v for k, v in space.items() if k != MASK})
            key = next(iter(rest)) if len(rest) == 1 else "observation"
            self._flatten: Any = partial(_flatten_beside_mask, rest, key)
            return Dict({key: self._flat_space(rest), MASK: space[MASK]})
        parts = {path: keyed_part(self, space, path) for path in self.keys or [()]}
        self._flatten = AtPaths((path, partial(_flatten, part)) for path, part in parts.items())
        return replace_parts(space, {path: self._flat_space(part) for path, part in parts.items()})

    def _flat_space(self, space: Space) -> Space:
        found = [leaf for _, leaf in leaves(space)]
        if not found or not all(isinstance(leaf, ARRAY_SPACES) for leaf in found):
            raise self.unfit(space, f"it needs {ARRAY_SPACE_NAMES} parts. Pick with keys=[...]")
        return spaces.flatten_space(space)

    def observation(self, obs: Any) -> Any:
        return self._flatten(obs)


def _flatten(space: Space, value: Any) -> Any:
    if isinstance(space, Box):
        return np.asarray(value, space.dtype).reshape(-1)
    return spaces.flatten(space, value)


def _flatten_beside_mask(rest: Space, key: str, obs: dict[str, Any]) -> dict[str, Any]:
    return {key: spaces.flatten(rest, obs), MASK: obs[MASK]}

"""`LayerViews`: the state and the pixels of the env inside a wrapper, for its modifiers."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from ..modifiers.core.context import EnvViews
from ..spaces.objects import stack_entries
from ..spaces.tree import rows_at
from ..spaces.values import Info
from .layers import api_of
from .reading.masks import MethodMasks


class LayerViews(EnvViews):
    """Calls `state` or `render` at most once a step, however many agents look."""

    def __init__(self, env: Any, method_masks: MethodMasks | None) -> None:
        self._env = env
        self.method_masks = method_masks
        self.follow({}.get)

    def follow(self, info_of: Callable[[Any], Any]) -> None:
        """Due after the env has been reset or stepped. `info_of` gives an agent's info."""
        self._info_of = info_of
        self._state = None
        self._pixels = None

    def info(self, env_id: int, agent: Hashable) -> Info | None:
        return self._info_of(agent)

    def method_mask(self, env_id: int, agent: Hashable) -> Any:
        return self.method_masks and self.method_masks([agent])[agent]

    def state_space(self, user: str) -> Space:
        """The env's `state_space`, without which `user` can't work."""
        if api_of(self._env) == "Gymnasium":
            raise several_agents_error(user)
        space = getattr(self._env, "state_space", None)
        if not isinstance(space, Space):
            raise ValueError(f"{user} needs a state_space, which {self._env} lacks. Define one")
        return space

    def state(self, env_id: int) -> Any:
        if self._state is None:
            self._state = self._env.state()
        return self._state

    def states(self, env_ids: np.ndarray) -> Any:
        return rows_at(stack_entries(self._env.state_space, [self.state(0)]), env_ids)

    def pixels_shape(self, user: str, given: Sequence[int] | None) -> Sequence[int]:
        """Unless it is given, the env is reset to find it."""
        mode = getattr(self._env, "render_mode", None)
        if mode != "rgb_array":
            raise ValueError(
                f"{user} needs an env built with render_mode='rgb_array', not {mode!r}"
            )
        if given is not None:
            return given
        self._env.reset()
        return self._env.render().shape

    def pixels(self) -> Any:
        """The env's `render()`."""
        if self._pixels is None:
            self._pixels = self._env.render()
        return self._pixels


def several_agents_error(user: str) -> TypeError:
    """The error for a step that has no meaning on a Gymnasium env."""
    return TypeError(
        f"{user} is for AEC and Parallel envs, which have several agents, and a Gymnasium env has "
        "one. Leave it out, or wrap a PettingZoo env"
    )

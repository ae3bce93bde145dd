"""`AppendState` and `RenderObservation`, which show agents a view of the whole env."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Space

from ..._util.arguments import several, whole_number
from ...spaces.compare import fingerprint
from ...spaces.masks import MASK, has_mask
from ..core.context import EnvContext
from ..core.slot_modifier import At
from .appending import Appender


class AppendState(Appender):
    """Add the env's global `state()` to every observation, for a centralised critic.

    It is flattened onto the end of a vector, and is otherwise added under the key "state"; see
    `AppendTime` for the layouts and `keys`. The env needs a `state_space`.

    Args:
        keys: As for `AppendTime`.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> from mpe2 import simple_spread_v4
    >>> env = ss.wrap(simple_spread_v4.parallel_env(), ss.AppendState())
    >>> env.observation_space("agent_0").shape[0] - env.state_space.shape[0]
    18
    """

    _key = "state"

    def _prepare(self, env: EnvContext) -> None:
        self._state_space = fingerprint(env.views.state_space("AppendState"))

    def _needs_new_spaces(self, env: EnvContext) -> bool:
        before = self._state_space
        self._prepare(env)
        return self.spaces_vary or self._state_space != before

    def _extra_space(self) -> Space:
        return self._contexts[0].env.views.state_space("AppendState")

    def _extra(self, at: At) -> Any:
        return self._contexts[0].env.views.state()


class RenderObservation(Appender):
    """Show every agent the pixels of `render()`, which needs `render_mode="rgb_array"`.

    Args:
        render_only: Replace the observation, but for an `action_mask`. If false, the pixels join it
            under the key "pixels".
        shape: That of the pixels. Without it, the env is reset once to find it.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = gymnasium.make("CartPole-v1", render_mode="rgb_array")
    >>> ss.wrap(env, ss.RenderObservation()).observation_space
    Box(0, 255, (400, 600, 3), uint8)
    """

    _key = "pixels"
    _joins_vectors = False

    def __init__(
        self,
        render_only: bool = True,
        shape: Sequence[int] | None = None,
        *,
        agents: Iterable[Hashable] | None = None,
    ) -> None:
        super().__init__(agents=agents)
        self.render_only = bool(render_only)
        name = "RenderObservation's shape"
        self.shape = (
            shape if shape is None else [whole_number(name, n) for n in several(name, shape)]
        )

    def _prepare(self, env: EnvContext) -> None:
        self.shape = list(env.views.pixels_shape("RenderObservation", self.shape))

    def _extra_space(self) -> Space:
        return Box(0, 255, self.shape, np.uint8)

    def _extra(self, at: At) -> np.ndarray:
        pixels = np.asarray(self._contexts[0].env.views.pixels())
        if list(pixels.shape) != self.shape:
            expected = tuple(self.shape or ())
            raise ValueError(f"RenderObservation expects frames of {expected}, not {pixels.shape}")
        return pixels

    def observation_space(self, space: Any) -> Space:
        if not self.render_only:
            return super().observation_space(space)
        self._is_masked = has_mask(space)
        pixels = self._extra_space()
        return Dict({"observation": pixels, MASK: space[MASK]}) if self._is_masked else pixels

    def observation(self, obs: Any, at: At = 0) -> Any:
        if not self.render_only:
            return super().observation(obs)
        pixels = self._extra(at)
        return {"observation": pixels, MASK: obs[MASK]} if self._is_masked else pixels

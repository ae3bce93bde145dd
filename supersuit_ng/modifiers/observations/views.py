"""`AppendState` and `RenderObservation`, which show agents a view of the whole env."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Space

from ..._util.arguments import flag, several, whole_number
from ...spaces.fitting import Fit
from ...spaces.masks import MASK, has_mask
from ...spaces.tree import Path
from ..core.batch_modifier import BatchModifier
from ..core.context import EnvViews, Slots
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

    key = "state"

    def prepare(self, views: EnvViews, possible_agents: list[Hashable] | None) -> None:
        views.state_space("AppendState")

    def _extra_space(self) -> Space:
        return self.env_state_space()

    def _extra(self, slots: Slots) -> Any:
        return self.env_states(slots)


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

    key = "pixels"
    joins_vectors = False

    def __init__(
        self,
        render_only: bool = True,
        shape: Sequence[int] | None = None,
        *,
        agents: Iterable[Hashable] | None = None,
    ) -> None:
        super().__init__(agents=agents)
        self.render_only = flag("RenderObservation's render_only", render_only)
        name = "RenderObservation's shape"
        self.shape = (
            shape if shape is None else [whole_number(name, n) for n in several(name, shape)]
        )

    def prepare(self, views: EnvViews, possible_agents: list[Hashable] | None) -> None:
        self.shape = list(views.pixels_shape("RenderObservation", self.shape))

    def _extra_space(self) -> Space:
        return Box(0, 255, self.shape, np.uint8)

    def _extra(self, slots: Slots) -> np.ndarray:
        pixels = np.asarray(self.env_pixels())
        if list(pixels.shape) != self.shape:
            expected = tuple(self.shape or ())
            raise ValueError(f"RenderObservation expects frames of {expected}, not {pixels.shape}")
        return np.array([pixels] * len(self.slot_envs[slots]))

    def observation_space(self, space: Any) -> Space:
        if not self.render_only:
            return super().observation_space(space)
        self._is_masked = has_mask(space)
        pixels = self._extra_space()
        return Dict({"observation": pixels, MASK: space[MASK]}) if self._is_masked else pixels

    def needed_fits(self, space: Space) -> Mapping[Path, Fit | None]:
        if not self.render_only:
            return super().needed_fits(space)
        return {(MASK,): None} if self._is_masked else {}

    @BatchModifier.stateless
    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> Any:
        if not self.render_only:
            return super().observations(observations, slots, is_turn)
        pixels = self._extra(slots)
        return {"observation": pixels, MASK: observations[MASK]} if self._is_masked else pixels

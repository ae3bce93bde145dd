"""`AppendState` and `RenderObservation`, which show agents a view of the whole env."""

import copy
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium.spaces import Box, Dict, Space

from ..._util.arguments import several, whole_number
from ..._util.descriptions import built, description_of
from ...modifiers.core.modifier import Modifier
from ...modifiers.observations.appending import Appender
from ...spaces.masks import MASK, has_mask
from ...spaces.values import ResetOptions
from ..aec import AECWrapper
from ..gym import GymWrapper
from ..layers import Env
from ..modifier_wrapper import ModifierWrapper
from ..parallel import ParallelWrapper
from .base import FlowWrapper


class _View:
    """Calls `state` or `render` at most once a step, however many agents look."""

    def __init__(self, env: Any, method: str) -> None:
        self.env, self._method = env, method
        self.value: Any = None

    def get(self) -> Any:
        if self.value is None:
            self.value = getattr(self.env, self._method)()
        return self.value


class _Viewing(ModifierWrapper):
    """A wrapper with one modifier, which it lets see a `_View`."""

    def __init__(self, env: Env, flow: "AppendState | RenderObservation") -> None:
        flow = built(flow)
        self._flow, self._view = flow, _View(env, flow.method)
        super().__init__(env, [flow.modifier(self._view)])
        self._saved_kwargs = {"flow": description_of(flow)}

    @property
    def steps_applied(self) -> Sequence[object]:
        return [self._flow]

    def reset(self, seed: int | None = None, options: ResetOptions = None) -> Any:
        self._view.value = None
        return super().reset(seed=seed, options=options)  # type: ignore[misc]

    def step(self, action: Any) -> Any:
        self._view.value = None
        return super().step(action)  # type: ignore[misc]


class AECView(_Viewing, AECWrapper):
    """`AppendState` or `RenderObservation` on an AEC env."""


class ParallelView(_Viewing, ParallelWrapper):
    """`AppendState` or `RenderObservation` on a Parallel env."""


class GymView(_Viewing, GymWrapper):
    """`RenderObservation` on a Gymnasium env."""


class _ViewAppender(Appender):
    def __init__(self, view: _View, key: str, space: Space | None, **selection: Any) -> None:
        super().__init__(**selection)
        self._view, self.key, self._space = view, key, space
        self.spaces_vary = space is None

    def clone(self) -> Self:
        return copy.copy(self)

    def extra_space(self) -> Space:
        return self._view.env.state_space if self._space is None else self._space

    def extra(self) -> Any:
        return self._view.get()


class _PixelsBeside(_ViewAppender):
    joins_vectors = False

    def extra(self) -> Any:
        pixels, shape = np.asarray(self._view.get()), self.extra_space().shape
        if pixels.shape != shape:
            raise ValueError(f"RenderObservation expects frames of {shape}, not {pixels.shape}")
        return pixels


class _PixelsOnly(_PixelsBeside):
    def observation_space(self, space: Any) -> Space:
        self._masked = has_mask(space)
        pixels = self.extra_space()
        return Dict({"observation": pixels, MASK: space[MASK]}) if self._masked else pixels

    def observation(self, obs: Any) -> Any:
        return {"observation": self.extra(), MASK: obs[MASK]} if self._masked else self.extra()


class AppendState(FlowWrapper):
    """Add the env's global `state()` to every observation, for a centralised critic.

    It is flattened onto the end of a vector, and is otherwise added under the key "state"; see
    `AppendTime` for the layouts and `keys`. The env needs a `state_space`.

    >>> from mpe2 import simple_spread_v4
    >>> env = ss.wrap(simple_spread_v4.parallel_env(), ss.AppendState())
    >>> env.observation_space("agent_0").shape[0] - env.state_space.shape[0]
    18
    """

    layer_by_api: ClassVar = {"AEC": AECView, "Parallel": ParallelView}
    method = "state"

    def __init__(
        self, *, keys: Iterable[Any] | None = None, agents: Iterable[Hashable] | None = None
    ) -> None:
        self.keys, self.agents = keys, agents

    def modifier(self, view: _View) -> Modifier:
        """What does the work."""
        if not hasattr(view.env, "state_space"):
            raise ValueError(f"AppendState needs a state_space, which {view.env} lacks. Define one")
        return _ViewAppender(view, "state", None, keys=self.keys, agents=self.agents)


class RenderObservation(FlowWrapper):
    """Show every agent the pixels of `render()`, which needs `render_mode="rgb_array"`.

    They replace the observation, but for an `action_mask`; without `render_only` they join it,
    under the key "pixels". Unless you give their `shape`, the env is reset once to find it.

    >>> env = gymnasium.make("CartPole-v1", render_mode="rgb_array")
    >>> ss.wrap(env, ss.RenderObservation()).observation_space
    Box(0, 255, (400, 600, 3), uint8)
    """

    layer_by_api: ClassVar = {"AEC": AECView, "Parallel": ParallelView, "Gymnasium": GymView}
    method = "render"

    def __init__(
        self,
        render_only: bool = True,
        shape: Sequence[int] | None = None,
        *,
        agents: Iterable[Hashable] | None = None,
    ) -> None:
        self.render_only, self.agents = bool(render_only), agents
        name = "RenderObservation's shape"
        self.shape = (
            None if shape is None else [whole_number(name, n) for n in several(name, shape)]
        )

    def modifier(self, view: _View) -> Modifier:
        """What does the work."""
        env, shape = view.env, self.shape
        mode = getattr(env, "render_mode", None)
        if mode != "rgb_array":
            raise ValueError(
                f"RenderObservation needs an env built with render_mode='rgb_array', not {mode!r}"
            )
        if shape is None:
            env.reset()
            shape = env.render().shape
        kind = _PixelsOnly if self.render_only else _PixelsBeside
        return kind(view, "pixels", Box(0, 255, shape, np.uint8), agents=self.agents)

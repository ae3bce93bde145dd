"""`GymWrapper`."""

from collections.abc import Iterable
from typing import Any

import gymnasium
from gymnasium.spaces import Space

from .._util.names import SOLE_AGENT
from ..modifiers.core.modifier import Modifier
from ..spaces.values import GymStepResult, Info, ResetOptions
from .base import GymLayer
from .env_views import several_agents_error
from .modifier_wrapper import ModifierWrapper


class GymWrapper(ModifierWrapper, GymLayer):
    """Attaches `modifiers`, innermost first, to a Gymnasium env. `wrap` builds it for you.

    The env counts as the one agent "agent_0". Its public attributes read through, and
    `set_wrapper_attr` reaches the layer that owns one.

    Args:
        env: The env to wrap.
        modifiers: Innermost first.

    >>> env = ss.GymWrapper(gymnasium.make("CartPole-v1"), [ss.FrameStack(2)])
    >>> env.observation_space.shape, env.gravity
    ((8,), 9.8)
    """

    def __init__(self, env: gymnasium.Env, modifiers: Iterable[Modifier]) -> None:
        super().__init__(env, modifiers)
        for modifier in self.registry.modifiers:
            if modifier.needs_roster:
                raise several_agents_error(type(modifier).__name__)
        self._slot = self.registry.slots[0][SOLE_AGENT]

    @property
    def observation_space(self) -> Space:
        assigned = self._observation_space
        return self.registry.observation_space(SOLE_AGENT) if assigned is None else assigned

    @observation_space.setter
    def observation_space(self, space: Space) -> None:
        self._observation_space = space

    @property
    def action_space(self) -> Space:
        assigned = self._action_space
        return self.registry.action_space(SOLE_AGENT) if assigned is None else assigned

    @action_space.setter
    def action_space(self, space: Space) -> None:
        self._action_space = space

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> tuple[Any, Info]:
        obs, info = self._reset_inner(seed, options)
        self.registry.context.info_of = {SOLE_AGENT: info}.get
        self.registry.start([SOLE_AGENT])
        return self._slot.observe(obs, is_turn=True), self._slot.run("info", info)

    def step(self, action: Any) -> GymStepResult:
        slot = self._slot
        if not self.registry.live:  # The env was reset before it was wrapped.
            self.registry.start([SOLE_AGENT])
        obs, reward, terminated, truncated, info = self._step_inner(slot.run("action", action))
        self.registry.context.info_of = {SOLE_AGENT: info}.get
        obs = slot.checked(obs)
        reward = slot.run("reward", reward)
        obs = slot.observe(obs, is_turn=True)
        if terminated or truncated:
            slot.finish(terminated, truncated)
        return obs, reward, terminated, truncated, slot.run("info", info)

"""`GymWrapper`."""

from collections.abc import Iterable
from typing import Any

import gymnasium
from gymnasium.spaces import Space

from .._util.names import SOLE_AGENT
from ..modifiers.core.base import BaseModifier
from ..modifiers.core.selection import Participants
from ..spaces.values import GymStepResult, Info, ResetOptions
from .base import GymLayer
from .env_views import several_agents_error
from .modifier_wrapper import ModifierWrapper

_AGENTS = (SOLE_AGENT,)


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

    def __init__(self, env: gymnasium.Env, modifiers: Iterable[BaseModifier]) -> None:
        super().__init__(env, modifiers)
        for own in self.registry.batch_modifiers:
            if own.needs_roster or own.sees_all_agents:
                raise several_agents_error(own.modifier_name)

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
        self._views.follow({SOLE_AGENT: info}.get)
        self.registry.begin_episode(_AGENTS)
        own = self.registry.selections[_AGENTS]
        observations, infos, _ = Participants(own, own).transform(
            {SOLE_AGENT: obs}, {SOLE_AGENT: info}
        )
        return observations[SOLE_AGENT], infos[SOLE_AGENT]

    def step(self, action: Any) -> GymStepResult:
        registry = self.registry
        agent = SOLE_AGENT
        if not registry.live:  # The env was reset before it was wrapped.
            registry.begin_episode(_AGENTS)
        own = registry.selections[_AGENTS]
        if "actions" in own.hooks:
            action = own.run_one("actions", action)
        obs, reward, terminated, truncated, info = self._source.step(action)
        self._views.follow({agent: info}.get)
        ends = (terminated or truncated) and not registry.envs.is_done.item()
        observed = registry.selections[()] if obs is None else own
        who = Participants(observed, own, own, own, ending=own if ends else None)
        observations, infos, rewards = who.transform(
            {agent: obs}, {agent: info}, {agent: reward}, {agent: (terminated, truncated)}
        )
        return observations[agent], rewards[agent], terminated, truncated, infos[agent]

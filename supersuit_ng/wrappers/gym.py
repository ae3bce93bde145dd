"""`GymWrapper`."""

from collections.abc import Iterable
from typing import Any

import gymnasium
from gymnasium.spaces import Space

from .._util.arguments import seed_or_none
from .._util.descriptions import built, description_of
from .._util.names import SOLE_AGENT
from ..modifiers.core.modifier import Modifier
from ..spaces.values import GymStepResult, Info, ResetOptions
from .base import GymLayer
from .modifier_wrapper import ModifierWrapper


class GymWrapper(ModifierWrapper, GymLayer):
    """Attaches `modifiers`, innermost first, to a Gymnasium env. `wrap` builds it for you.

    The env counts as the one agent "agent_0". Its public attributes read through, and
    `set_wrapper_attr` reaches the layer that owns one.

    >>> env = ss.GymWrapper(gymnasium.make("CartPole-v1"), [ss.FrameStack(2)])
    >>> env.observation_space.shape, env.gravity
    ((8,), 9.8)
    """

    def __init__(self, env: gymnasium.Env, modifiers: Iterable[Modifier]) -> None:
        super().__init__(env, built(modifiers))
        for modifier in self.registry.modifiers:
            if modifier.needs_roster:
                raise TypeError(
                    f"{type(modifier).__name__} is about several agents, and a Gymnasium env has "
                    "one. Leave it out, or wrap a PettingZoo env"
                )
        self._saved_kwargs = {"modifiers": list(map(description_of, self.registry.modifiers))}
        self._chain = self.registry.permanent_chains[SOLE_AGENT]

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
        seed = seed_or_none(seed)
        obs, info = self._source.reset(seed=seed, options=options)
        self._follow_reset(seed)
        self.registry.context.info_of = {SOLE_AGENT: info}.get
        self.registry.start(SOLE_AGENT)
        return self._chain.observe(obs, True), self._chain.transform_info(info)

    def step(self, action: Any) -> GymStepResult:
        chain = self._chain
        if not chain.playing:  # The env was reset before it was wrapped.
            self.registry.start(SOLE_AGENT)
        obs, reward, terminated, truncated, info = self._source.step(chain.transform_action(action))
        self.registry.context.info_of = {SOLE_AGENT: info}.get
        if chain.first_check is not None and obs is not None:
            obs = chain.first_check(obs)
        reward = chain.transform_reward(reward)
        obs = chain.observe(obs, True)
        if terminated or truncated:
            chain.finish(terminated, truncated)
        return obs, reward, terminated, truncated, chain.transform_info(info)

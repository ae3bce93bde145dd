"""The wrappers that attach a `JointModifier` to an env."""

from collections.abc import Hashable, Sequence
from typing import Any

from ..modifiers.core.base_registry import BaseRegistry
from ..modifiers.core.context import EnvContext
from ..modifiers.core.joint import JointModifier, JointRegistry
from ..modifiers.core.modifier import Modifier
from ..spaces.actions import as_action
from ..spaces.values import ByAgent, Info, ResetOptions, StepResult, copy_value
from .aec import AECWrapper
from .base import steps_applied
from .layers import Env, possible_agents_of, space_of
from .modifier_wrapper import ModifierWrapper
from .parallel import ParallelWrapper


class _JointWrapper(ModifierWrapper):
    """The base of wrappers with a `JointModifier`. Their `registry` only caches the spaces."""

    def __init__(self, env: Env, modifier: JointModifier) -> None:
        super().__init__(env, modifier)  # type: ignore[arg-type]
        self._changes_rewards = "rewards" in self._joint.hooks
        if self._joint.state_space is not None:
            self.state_space = self._joint.state_space

    def _modifiers_for_registry(self, given: Any, context: EnvContext) -> list[Modifier]:
        position = len(steps_applied(self.env))
        self._joint = JointRegistry(given, possible_agents_of(self.env), position, [context])
        (self._modifier,) = self._joint.copies
        return self._joint.space_modifiers()

    @property
    def steps_applied(self) -> Sequence[object]:
        return self._joint.modifiers

    @property
    def learning_registry(self) -> BaseRegistry[Any]:
        return self._joint

    def state(self) -> Any:
        state = self.env.state()
        if self._joint.state_space is None:
            return state
        return self._modifier._outer_state(copy_value(state))

    def _follow_reset(self, seed: int | None) -> None:
        super()._follow_reset(seed)
        self._joint.reseed(0, seed)
        self._modifier.reset()
        self._remember_state()

    def _remember_state(self) -> None:
        if self._joint.state_space is not None and not self._modifier.frozen:
            self._modifier._remember_state(self.env.state())

    def _inner_actions(self, actions: ByAgent) -> ByAgent:
        changed = self._joint.call("actions", actions)
        return {a: as_action(space_of(self.env, "action", a), own) for a, own in changed.items()}

    def _outer_rewards(self, rewards: ByAgent, present: Sequence[Hashable]) -> ByAgent:
        self._modifier.present_agents = list(present)
        agents = {*present, *self.registry.slots[0]}
        own = {key: reward for key, reward in rewards.items() if key in agents}
        return {**rewards, **self._joint.call("rewards", own)} if own else rewards


class ParallelJointWrapper(_JointWrapper, ParallelWrapper):
    """A `JointModifier` on a Parallel env."""

    def reset(
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[ByAgent, ByAgent]:
        observations, infos = super().reset(seed, options)
        return self._outer_observations(observations), infos

    def step(self, actions: ByAgent) -> StepResult:
        if "actions" in self._joint.hooks:
            acting = {a: actions[a] for a in self._reader.agents if actions.get(a) is not None}
            actions = {**actions, **self._inner_actions(acting)}
        observations, rewards, terminations, truncations, infos = super().step(actions)
        self._remember_state()
        if self._changes_rewards:
            rewards = self._outer_rewards(rewards, self._reader.present)
        return self._outer_observations(observations), rewards, terminations, truncations, infos

    def _outer_observations(self, observations: ByAgent) -> ByAgent:
        if "observations" not in self._joint.hooks:
            return observations
        present = (a for a in self._reader.present if observations.get(a) is not None)
        own = {agent: observations[agent] for agent in present}
        return {**observations, **self._joint.call("observations", own)} if own else observations


class AECJointWrapper(_JointWrapper, AECWrapper):
    """A `JointModifier` on an AEC env."""

    _observations: ByAgent | None = None
    """The outer ones of all agents, once any has been read since the last step."""

    def _begin_turn(self) -> None:
        super()._begin_turn()
        self._observations = None

    def note_loaded_state(self) -> None:
        super().note_loaded_state()
        self._observations = None

    def observe(self, agent: Hashable) -> Any:
        if "observations" not in self._joint.hooks:
            return super().observe(agent)
        if not self._in_turn:
            self._catch_up()
        if self._observations is None:
            self._observations = self._outer_observations(self._reader.agents)
        if agent in self._observations:
            return copy_value(self._observations[agent])
        return self._outer_observations([*self._reader.agents, agent]).get(agent)

    def _outer_observations(self, agents: Sequence[Hashable]) -> ByAgent:
        # Each is copied at once, as the env may fill one buffer for all.
        inner = {agent: copy_value(self._source.observe(agent)) for agent in agents}
        inner = {agent: obs for agent, obs in inner.items() if obs is not None}
        return self._joint.call("observations", inner) if inner else {}

    def last(self, observe: bool = True) -> tuple[Any, Any, bool, bool, Info]:
        if "observations" not in self._joint.hooks:
            return super().last(observe)
        _, reward, terminated, truncated, info = super().last(observe=False)
        obs = self.observe(self.agent_selection) if observe else None
        return obs, reward, terminated, truncated, info

    def step(self, action: Any) -> None:
        if action is not None and "actions" in self._joint.hooks:
            mover = self.agent_selection
            action = self._inner_actions({mover: action})[mover]
        super().step(action)
        if action is not None:
            self._remember_state()

    def _transform_rewards(self, rewards: ByAgent, due: ByAgent) -> ByAgent:
        return self._outer_rewards(rewards, self._reader.agents)

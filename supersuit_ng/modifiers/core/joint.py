"""`JointModifier`, and the registry that holds its copy for each env."""

import copy
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Space

from ..._util.names import keys_mismatch, no_possible_agents_error, unknown_agent_error
from ...spaces.values import ByAgent, copy_value
from ..statistics import StatisticsStore
from .base_registry import BaseRegistry
from .context import AgentContext, EnvContext
from .modifier import BaseModifier, Modifier, is_built_in, overrides
from .slot_batch import SlotBatch, in_order

Spaces = dict[Hashable, Space]


class JointModifier(BaseModifier):
    """A transform that sees all agents at once: for communication, shared views or shaping.

    It is written once for AEC envs, Parallel envs and what `vectorize` returns. Each env gets its
    own copy. Override only the hooks for what changes. Each takes a dict by agent, with copies of
    the values, and returns one with the same keys. On an AEC env, `observations` gets every live
    agent's present observation, `actions` the mover's alone, and `rewards` those of each action.
    The space hooks need `possible_agents`. A subclass need not call `__init__`.

    >>> class Envy(ss.JointModifier):
    ...     def rewards(self, rewards):
    ...         best = max(rewards.values())
    ...         return {agent: reward - best for agent, reward in rewards.items()}
    >>> env = ss.wrap(pettingzoo.make("parallel", "classic/rps-v2"), Envy())
    >>> _ = env.reset(seed=0)
    >>> env.step({"player_0": 1, "player_1": 0})[1]
    {'player_0': 0, 'player_1': -2}
    """

    present_agents: Sequence[Hashable] = ()
    """In `rewards`: who took part in the step. An agent that has left may be paid as well."""

    _context: AgentContext
    _statistics: StatisticsStore | None = None

    def __init__(self) -> None:
        """Without it, a subclass that has no settings would accept any."""
        super().__init__()

    def observation_spaces(self, spaces: Spaces) -> Spaces:
        """The outer observation space of each possible agent."""
        return spaces

    def action_spaces(self, spaces: Spaces) -> Spaces:
        """The outer action space of each. It is called before `observation_spaces`."""
        return spaces

    def observations(self, observations: ByAgent) -> ByAgent:
        """The observations to hand out. It may be called at any time, so it changes no state."""
        return observations

    def actions(self, actions: ByAgent) -> ByAgent:
        """The actions to pass inwards, which are then given the types of the inner spaces."""
        return actions

    def rewards(self, rewards: ByAgent) -> ByAgent:
        """The rewards to hand out. It is called after the env has stepped."""
        return rewards

    def reset(self) -> None:
        """Called after each reset of the env, before its first observations."""

    def state(self) -> Any:
        """A copy of the env's present `state()`. On a vector env, that needs its `state=`."""
        return copy_value(self._context.env.views.state())

    @property
    def rng(self) -> np.random.Generator:
        """This copy's own stream, which follows from the reset's seed."""
        return self._context.stream(self._position)

    def _prepare(self, env: EnvContext, possible_agents: list[Hashable] | None) -> None:
        """Called once, before the envs' copies are made."""

    def _outer_state_space(self) -> Space | None:
        """The new state space, if this is a built-in modifier that changes the env's state."""
        return None

    def _remember_state(self, state: Any, batch_shape: tuple[int, ...] = ()) -> None:
        """Called with the state after each reset and action, unless frozen."""

    def _outer_state(self, state: Any, batch_shape: tuple[int, ...] = ()) -> Any:
        return state


class JointRegistry(BaseRegistry[JointModifier]):
    """Holds one `JointModifier`, and calls its hooks."""

    def __init__(
        self,
        modifier: JointModifier,
        possible_agents: list[Hashable] | None,
        position: int,
        envs: Sequence[EnvContext],
    ) -> None:
        self.name = type(modifier).__name__
        self._changes_spaces = overrides(modifier, "observation_spaces", "action_spaces")
        if self._changes_spaces and possible_agents is None:
            raise no_possible_agents_error(self.name)
        template = modifier.clone()
        template._position = position
        template._prepare(envs[0], possible_agents)
        super().__init__([template], len(envs))
        self.copies = [template.clone() for _ in envs]
        """One for each env."""
        for own, env in zip(self.copies, envs, strict=True):
            own._context = AgentContext(None, 0, env)
        self.hooks = {h for h in ("observations", "actions", "rewards") if overrides(modifier, h)}
        self.state_space = template._outer_state_space()
        """None unless it changes the state."""

    def _copies(self) -> Iterable[JointModifier]:
        return self.copies

    def statistics_of(self, modifier: JointModifier) -> StatisticsStore | None:
        return self.copies[0]._statistics

    def learners_of(self, modifier: JointModifier) -> dict[str, list[JointModifier]]:
        # The first copy keeps the running statistics of all envs.
        return {"shared": self.copies if modifier._statistics is None else self.copies[:1]}

    def space_modifiers(self) -> list[Modifier]:
        """What gives its spaces in a `ModifierRegistry`, which caches them."""
        return [_JointSpaces(self)] if self._changes_spaces else []

    def reseed(self, env_id: int, seed: int | None) -> None:
        """Take note of a reset's seed, which the env's context already has."""
        if seed is not None:
            self.copies[env_id]._context.streams.clear()

    def passes(self) -> dict[str, list["JointPass"]]:
        """The modifier's hooks, as a `ModifierRegistry` over the same envs would run them."""
        names = {"observations": "turn", "actions": "action", "rewards": "reward"}
        return {names[hook]: [JointPass(self, hook, names[hook])] for hook in self.hooks}

    def call(self, hook: str, by_agent: ByAgent, env_id: int = 0) -> ByAgent:
        """What a hook gives for these values."""
        own = self.copies[env_id]
        result = getattr(own, hook)(by_agent if is_built_in(own) else copy_value(by_agent))
        if not isinstance(result, Mapping) or result.keys() != by_agent.keys():
            raise ValueError(f"{self.name}'s {hook} must return {keys_mismatch(by_agent, result)}")
        # It may give several agents one array, or keep it.
        return {agent: copy_value(result[agent]) for agent in by_agent}

    def spaces(self, side: str, inner: Spaces) -> Spaces:
        """What the hook for the "observation" or "action" spaces gives. Each copy is asked."""
        for env_id in range(len(self.copies)):
            outer = self.call(f"{side}_spaces", inner, env_id)
        for agent, space in outer.items():
            if not isinstance(space, Space):
                raise TypeError(
                    f"{self.name} gave {space!r} as the {side} space of agent {agent!r}; it must "
                    "return Gymnasium spaces"
                )
        return outer


class JointPass:
    """Like a `Pass`, but it calls one hook of a `JointModifier` once for each env."""

    needs_values = True

    def __init__(self, joint: JointRegistry, joint_hook: str, hook: str) -> None:
        self._joint = joint
        self._joint_hook = joint_hook
        self._hook = hook

    def count(self, batches: list[SlotBatch]) -> None:
        """Do nothing: a joint modifier counts no values ahead of its hooks."""

    def run(self, batches: list[SlotBatch], is_counted: bool = False) -> None:
        """Replace the batches' values."""
        by_env: dict[Any, dict[Hashable, tuple[list[Any], int]]] = {}
        for slot, values, row in in_order(batches, self._hook):
            by_env.setdefault(slot.context.env.env_id or 0, {})[slot.context.agent] = values, row
        for env_id, places in by_env.items():
            given = {agent: values[row] for agent, (values, row) in places.items()}
            for agent, value in self._joint.call(self._joint_hook, given, env_id).items():
                values, row = places[agent]
                values[row] = value


class _JointSpaces(Modifier):
    """Gives each agent the spaces that a `JointModifier` has for it."""

    def __init__(self, joint: JointRegistry) -> None:
        self._joint = joint

    def clone(self) -> Self:
        return copy.copy(self)

    def _own(self, side: str) -> Space:
        def all_spaces() -> Spaces:
            inner = {agent: getattr(spaces, side) for agent, spaces in self.roster.items()}
            return self._joint.spaces(side, inner)

        if not self.roster:
            raise unknown_agent_error(self._joint.name, self.agent)
        return self.roster.once(side, all_spaces)[self.agent]

    def action_space(self, space: Space) -> Space:
        return self._own("action")

    def observation_space(self, space: Space) -> Space:
        return self._own("observation")

"""`JointModifier`: a transform that is written for all agents of one env."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from ...spaces.values import ByAgent, copy_value
from .base import BaseModifier, with_default_hooks

Spaces = dict[Any, Space]


@with_default_hooks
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

    present_agents: Sequence[Any] = ()
    """In `rewards`: who took part in the step. An agent that has left may be paid as well."""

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
        return copy_value(self._context.envs.views.state(self._context.env_id))

    @property
    def rng(self) -> np.random.Generator:
        """This copy's own stream, which follows from the reset's seed."""
        return self._context.generator()

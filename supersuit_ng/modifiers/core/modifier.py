"""`Modifier` and `LeafModifier`: transforms that are written for one agent."""

from typing import Any

import numpy as np

from .base import ActsOnLeaves, AgentModifier, with_default_hooks


@with_default_hooks
class Modifier(AgentModifier):
    """A transform that knows no env. Override only the hooks for what changes.

    Each agent gets its own copy, so state on `self` is that agent's alone. Within a step the
    hooks run in the order `action`, `reward`, `observation`, `remember`, `end`, `info`. Each gets
    its own copy of the arrays and containers in its argument, to write into or to keep.
    `agents` limits the modifier to the agents named, or to types of them, such as "red" for "red_0"
    and "red_1". A subclass need not call `__init__`.

    Reading an observation again, freezing and loading never repeat `remember`. If any modifier of
    an AEC env has a `state_dict`, an episode's first turn is observed when it is first read, so
    that it shows what was loaded after the reset. An agent that has yet to join is read through
    throwaway copies.

    Args:
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> class Halve(ss.Modifier):
    ...     def observation_space(self, space):
    ...         return gymnasium.spaces.Box(space.low / 2, space.high / 2)
    ...     def observation(self, obs):
    ...         return obs / 2
    >>> ss.wrap(gymnasium.make("Pendulum-v1"), Halve()).observation_space.high.tolist()
    [0.5, 0.5, 4.0]
    """

    latest_observation: Any
    """With `reads_observation`: what `observation` was last given."""

    def observation(self, obs: Any) -> Any:
        """The observation to hand out. Called on every read, so it changes no state."""
        return obs

    def remember(self, obs: Any) -> None:
        """Called once for each turn of the agent, after `observation`, with the same input."""

    def action(self, action: Any) -> Any:
        """The action to pass inwards, which is then given the types of the inner space.

        The `None` of a finished agent does not come here.
        """
        return action

    def reward(self, reward: Any) -> Any:
        """The reward to hand out. On an AEC env it is called after any agent's action."""
        return reward

    def info(self, info: dict[str, Any]) -> dict[str, Any]:
        """The info to hand out. It changes no state, and returns a new dict to add a key."""
        return info

    def reset(self) -> None:
        """Called when the agent's episode starts, which for a latecomer is when it joins."""

    def end(self, terminated: bool, truncated: bool) -> None:
        """Called when the agent's episode ends; not if the env is reset before that."""

    @property
    def rng(self) -> np.random.Generator:
        """This agent's and modifier's own stream, which follows from the reset's seed."""
        return self._context.generator()

    @property
    def latest_info(self) -> dict[str, Any]:
        """The agent's present info, as the layers inside this one give it."""
        envs, position, env_id, agent, _ = self._context
        return envs.info_before(env_id, agent, position)

    @property
    def agent_is_done(self) -> bool:
        """In `info`: whether the agent is terminated or truncated."""
        envs, _, env_id, agent, _ = self._context
        return agent in envs.columns and envs.is_done.item(env_id, envs.columns[agent])


class LeafModifier(ActsOnLeaves, Modifier):
    """A modifier written for one array, which then works on Dict and Tuple spaces too.

    A leaf is a part of such a space that has no parts itself. Each leaf that `fits` gets a copy
    of its own, whose space, `observation`, `remember` and `action` hooks see only that leaf. An
    `action_mask` is left alone, as is a 0/1 part of the actions' size under a key such as "mask"
    or "avail_actions". `keys` picks parts instead: each is a key, a Tuple's index, or a tuple of
    these that leads further in.
    A space or a key in which no leaf fits is a `ValueError`.

    Args:
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> class Negate(ss.LeafModifier):
    ...     takes = "a Box"
    ...     def fits(self, space):
    ...         return isinstance(space, gymnasium.spaces.Box)
    ...     def observation_space(self, space):
    ...         return gymnasium.spaces.Box(-space.high, -space.low, dtype=space.dtype)
    ...     def observation(self, obs):
    ...         return -obs
    >>> env = ss.wrap(pettingzoo.make("aec", "classic/tictactoe-v3"), Negate())
    >>> env.observation_space("player_1")["observation"]
    Box(-1, 0, (3, 3, 2), int8)
    """

"""Modifiers made from the user's functions."""

import copy
import inspect
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box, Space

from .._util.plain_data import object_name
from ..spaces.inference import inferred_space, is_beyond
from ..spaces.values import copy_value
from .core.modifier import Modifier

VALUE_ARGUMENTS = ("value", "space", "agent")
SPACE_ARGUMENTS = ("space", "agent")

_TELLING_NAMES = {
    "space": ("space", "obs_space", "observation_space", "act_space", "action_space"),
    "agent": ("agent", "agent_id", "agent_name"),
}


class UserFunction:
    """Calls a function with as many of the offered arguments as it asks for.

    An optional parameter, like the `k` of `lambda obs, k=k`, is filled only if its name tells
    what it is for; or if it is among the first `usual` ones and has no default but None.
    """

    def __init__(
        self, name: str, function: Callable[..., Any], offered: tuple[str, ...], usual: int = 1
    ) -> None:
        if not callable(function):
            raise TypeError(f"{name} must be a function, not {function!r}")
        self._function = function
        self._count = _arguments_wanted(function, offered, usual)
        if not 1 <= self._count <= len(offered):
            raise TypeError(
                f"{name} must take ({', '.join(offered)}), or the first of them; "
                f"{function!r} takes {self._count} arguments"
            )
        is_usual = self._count == _arguments_wanted(function, offered, 1)
        self.__name__ = object_name(function) + ("" if is_usual else " with its optional arguments")
        """What a config calls it."""

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments[: self._count])


def _arguments_wanted(function: Callable[..., Any], offered: tuple[str, ...], usual: int) -> int:
    if isinstance(function, UserFunction):
        return len(offered)
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Built-ins such as `int` have no signature.
        return 1
    count = 0
    for index, parameter in enumerate(parameters):
        if parameter.kind is parameter.VAR_POSITIONAL:
            return max(count, usual)
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD):
            break
        named = index < len(offered) and parameter.name in _TELLING_NAMES.get(offered[index], ())
        expected = index == 0 or (index < usual and parameter.default is None)
        if named or expected or parameter.default is parameter.empty:
            count = index + 1
    return count


class _Transform(Modifier):
    """A value function and, if the space changes, a space or a function that gives it."""

    def __init__(
        self,
        function: Callable[..., Any],
        space: Callable[..., Space] | Space | None = None,
        *,
        agents: Iterable[Hashable] | None = None,
    ) -> None:
        super().__init__(agents=agents)
        name = type(self).__name__
        self._function = UserFunction(f"{name}'s function", function, VALUE_ARGUMENTS)
        self._space: Any = space
        if space is not None and not isinstance(space, Space):
            self._space = UserFunction(f"{name}'s space function", space, SPACE_ARGUMENTS)
            self.spaces_vary = True

    def clone(self) -> Self:
        # A function's owner, which may be a model or the env itself, is not copied.
        return copy.copy(self)

    def _given_space(self, inner: Space) -> Space:
        return self._space(inner, self.agent) if self.spaces_vary else self._space


class TransformObservation(_Transform):
    """Change observations with `function(obs[, inner_space[, agent]])`.

    Without `space` the inner space must be a Box, and the function is tried at its bounds and at a
    few points between. The new bounds are its values at the old ones. If a value between lies
    beyond those, as for `obs**2`, the new space is unbounded. Should an observation of the inner
    space still come out beyond the new bounds, that is a `ValueError`.

    Args:
        function: It gets whole observations, as copies that it may write into.
        space: The new space, or `space(inner_space[, agent])`, which is called again after every
            reset.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> ss.wrap(gymnasium.make("Pendulum-v1"), ss.TransformObservation(lambda obs: obs[:2] * 3)
    ...         ).observation_space
    Box(-3.0, 3.0, (2,), float32)
    """

    _inferred: Box | None = None

    def observation_space(self, space: Space) -> Space:
        if self._space is not None:
            return self._given_space(space)
        if not isinstance(space, Box):
            raise self.unfit(space, "only a Box's bounds can be worked out. Pass the new space")
        self._inferred = inferred_space(self._transformed, space)
        if self._inferred is None:
            raise self.unfit(space, "the function gives no numbers at its bounds. Pass the space")
        return self._inferred

    def _transformed(self, obs: Any) -> Any:
        return self._function(copy_value(obs), self.inner_observation_space, self.agent)

    def observation(self, obs: Any) -> Any:
        result = self._transformed(obs)
        if (
            self._inferred is not None
            and is_beyond(self._inferred, result)
            and not is_beyond(self.inner_observation_space, obs)
        ):
            raise ValueError(
                f"TransformObservation's function gave agent {self.agent!r} {result}, beyond the "
                f"bounds {self._inferred} that were worked out for it. Pass the new space"
            )
        return result


class TransformAction(_Transform):
    """Change actions on their way in with `function(action[, inner_space[, agent]])`.

    The `None` with which a finished agent steps does not go through the function.

    Args:
        function: Gives the action for the env.
        space: The outer action space, or `space(inner_space[, agent])`, which is called again after
            every reset. By default the space stays as it is.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"),
    ...               ss.TransformAction(lambda action: action % 2, gymnasium.spaces.Discrete(6)))
    >>> env.action_space
    Discrete(6)
    """

    def action_space(self, space: Space) -> Space:
        return space if self._space is None else self._given_space(space)

    def action(self, action: Any) -> Any:
        return self._function(copy_value(action), self.inner_action_space, self.agent)


GETS_VECTORS = "gets vectors"
"""In a `TransformReward`'s `shared_state`, once it has been given a vector of rewards."""


class TransformReward(_Transform):
    """Change rewards with `function(reward[, agent])`.

    On an AEC env it acts on every agent's entry of `rewards` after every action, zeros
    included, so a constant that it adds is added once for each step of any agent.

    Args:
        function: Gives the new reward.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.TransformReward(lambda reward: reward + 10))
    >>> _ = env.reset(seed=0)
    >>> env.step(0)[1]
    11.0
    """

    def __init__(
        self, function: Callable[..., Any], *, agents: Iterable[Hashable] | None = None
    ) -> None:
        Modifier.__init__(self, agents=agents)
        self._function = UserFunction("TransformReward's function", function, ("reward", "agent"))

    def reward(self, reward: Any) -> Any:
        if type(reward) is not float and np.size(reward) > 1:
            self.shared_state[GETS_VECTORS] = True
        return self._function(reward, self.agent)

"""`CheckSpaces`."""

from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Space

from ..spaces.bounds import ARRAY_SPACES, as_member, bounds
from ..spaces.tree import Path, children, path_text
from .core.modifier import Modifier


def first_misfit(space: Space, value: Any, any_dtype: bool, path: Path = ()) -> str | None:
    """Which leaf of `value` is outside `space`, and how; None if it lies within."""
    parts = children(space)
    where = path_text(path)
    if parts is not None:
        kinds = dict if isinstance(space, Dict) else (tuple, list)
        found = isinstance(value, kinds) and set(value if kinds is dict else range(len(value)))
        if found != set(parts):
            return f"{where} is {value!r}, which does not have the parts {list(parts)}"
        misfits = (first_misfit(part, value[k], any_dtype, (*path, k)) for k, part in parts.items())
        return next(filter(None, misfits), None)
    if not isinstance(space, ARRAY_SPACES):
        return None if space.contains(value) else f"{where} is {value!r}, outside {space}"
    if as_member(space, value) is None:
        array = np.asarray(value)
        low, high = bounds(space)
        if array.shape == space.shape and array.ndim and array.dtype.kind in "biuf":
            for index in np.argwhere(~((low <= array) & (array <= high)))[:1].tolist():
                return f"{where}{index} is {array[tuple(index)]}, outside {space}"
        if array.shape != space.shape:
            return f"{where} has the shape {array.shape}, unlike {space}: {value!r}"
        return f"{where} is {value!r}, outside {space}"
    dtype = getattr(value, "dtype", None)
    if not any_dtype and dtype is not None and not np.can_cast(dtype, space.dtype):
        return f"{where} is {value!r}, whose dtype {dtype} is not that of {space}"
    return None


class CheckSpaces(Modifier):
    """Raise `ValueError` at the first value outside its space, or reward that is not finite.

    The message names the agent, its step, the leaf and the value. An observation's dtype must
    fit too; an action may have any that holds its value. Put it where you want to look: the
    first in a stack checks the env, and the last what the trainer sees and sends.

    Args:
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(gymnasium.make("Pendulum-v1"), ss.CheckSpaces())
    >>> _ = env.reset(seed=0)
    >>> env.step([3.0])
    Traceback (most recent call last):
    ValueError: CheckSpaces: at step 0 of agent 'agent_0', the action[0] is 3.0, outside Box(...)
    """

    def reset(self) -> None:
        self._step = 0

    def _refuse(self, what: str, problem: str | None) -> None:
        if problem is not None:
            raise ValueError(
                f"CheckSpaces: at step {self._step} of agent {self.agent!r}, the {what}{problem}"
            )

    def remember(self, obs: Any) -> None:
        self._refuse("observation", first_misfit(self.inner_observation_space, obs, False))

    @Modifier.only_reads
    def action(self, action: Any) -> Any:
        self._refuse("action", first_misfit(self.inner_action_space, action, True))
        self._step += 1
        return action

    @Modifier.only_reads
    def reward(self, reward: Any) -> Any:
        array = np.asarray(reward)
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            self._refuse("reward", f" is {reward!r}, not a finite number")
        return reward

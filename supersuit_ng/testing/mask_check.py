"""Whether the masks still fit after a user's modifier has changed the actions."""

from collections.abc import Hashable
from typing import Any

from .._util.descriptions import is_built_in
from .._util.names import SOLE_AGENT
from ..modifiers.core.adapting import changes
from ..modifiers.core.base import BaseModifier
from ..modifiers.functions import TransformAction
from ..spaces.masks import allows, find_mask, flat_mask
from ..wrappers.layers import Env, api_of, layers, space_of
from ..wrappers.modifier_wrapper import ModifierWrapper
from .trial import Trial, Violation


def _runs_users_code(modifier: BaseModifier) -> bool:
    if is_built_in(modifier):
        return isinstance(modifier, TransformAction)
    return changes(modifier, "actions")


def layers_that_map_actions(env: Env) -> list[ModifierWrapper]:
    """Those in which a user's code changes the actions. We can't rewrite the masks for it."""
    ours = (layer for layer in layers(env) if isinstance(layer, ModifierWrapper))
    return [layer for layer in ours if any(map(_runs_users_code, layer.registry.modifiers))]


class _MaskWatcher:
    """Takes the place of an env's `reset` and `step`, to refuse what its masks forbid."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._api = api_of(env)
        self._reset = env.reset
        self._step = env.step
        self._result: Any = None
        env.reset = self.reset
        env.step = self.step

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        self._result = self._reset(*args, **kwargs)
        return self._result

    def step(self, action: Any) -> Any:
        env = self._env
        if self._api == "Gymnasium":
            self._check(SOLE_AGENT, action, self._result[0], self._result[-1])
        elif self._api == "Parallel":
            observations = self._result[0]
            infos = self._result[-1] or {}
            for agent in action.keys() & observations.keys():
                self._check(agent, action[agent], observations[agent], infos.get(agent))
        elif action is not None:
            agent = env.agent_selection
            self._check(agent, action, env.observe(agent), env.infos.get(agent))
        self._result = self._step(action)
        return self._result

    def _check(self, agent: Hashable, action: Any, obs: Any, info: Any) -> None:
        space = space_of(self._env, "action", agent)
        mask = find_mask(obs, info)
        if not allows(space, mask, action) and flat_mask(space, mask).any():
            raise Violation(
                f"an action that the mask allowed became {action}, which the env's own mask "
                "forbids. A modifier that changes the actions must change the action_mask to match"
            )


def masks_fit_the_actions(trial: Trial) -> None:
    """An action that is legal for the trainer is legal when it reaches the env."""
    env = trial.make()
    for layer in layers_that_map_actions(env):
        _MaskWatcher(layer.env)
    for _ in trial.episodes(env):
        pass

"""`EachEnv`: a `JointModifier` as a `BatchModifier`, with a copy of it for each env."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from ..._util.names import keys_mismatch
from ...spaces.actions import as_action
from ...spaces.compare import AgentSpaces
from ...spaces.values import ByAgent, copy_value
from .base import BaseModifier, Roster, checked_space, overrides, working_copy
from .batches import rewards_of, rows_of
from .context import CopyContext, EnvContext, Slots
from .each_agent import ModifierAdapter
from .joint import JointModifier

_JOINT_HOOKS = {
    "observation_space": "observation_spaces",
    "action_space": "action_spaces",
    "observations": "observations",
    "actions": "actions",
    "rewards": "rewards",
    "reset_envs": "reset",
}


class EachEnv(ModifierAdapter):
    """Calls the envs' copies in a loop, each with dicts by agent."""

    by_leaf = False
    ignores_spaces = True
    sees_all_agents = True
    takes_newcomers = True

    def __init__(self, template: JointModifier) -> None:
        self._template = template
        self._copies: list[JointModifier] = []
        self.needs_roster = overrides(template, "observation_spaces", "action_spaces")

    def attach(
        self,
        envs: EnvContext,
        position: int,
        spaces: Mapping[Any, AgentSpaces],
        roster: Roster,
    ) -> None:
        super().attach(envs, position, spaces, roster)
        self._spaces = spaces
        for env_id in range(len(self._copies), envs.num_envs):
            self._copies.append(working_copy(self._template, CopyContext(envs, position, env_id)))

    def has_hook(self, name: str) -> bool:
        return name in _JOINT_HOOKS and overrides(self._template, _JOINT_HOOKS[name])

    def needs_turns(self) -> bool:
        return False

    def learners(self, part: str) -> dict[str, list[BaseModifier]]:
        return {"shared": list(self._copies)}

    def _call(self, env_id: int, hook: str, given: ByAgent) -> ByAgent:
        result = getattr(self._copies[env_id], hook)(copy_value(given))
        if not isinstance(result, Mapping) or result.keys() != given.keys():
            mismatch = keys_mismatch(given, result)
            raise ValueError(f"{self.modifier_name}'s {hook} must return {mismatch}")
        # It may give several agents one array, or keep it.
        return {agent: copy_value(result[agent]) for agent in given}

    def outer_spaces(self, side: str, inner: Mapping[Any, Space]) -> dict[Any, Space]:
        for env_id in range(self.num_envs):
            outer = self._call(env_id, f"{side}_spaces", dict(inner))
        return {a: checked_space(own, self.modifier_name, side, a) for a, own in outer.items()}

    def reset_envs(self, env_ids: np.ndarray) -> None:
        for env_id in env_ids.tolist():
            self._copies[env_id].reset()

    def _by_env(self, values: Any, slots: Slots) -> dict[int, ByAgent]:
        """A batch has each env's slots side by side."""
        by_env: dict[int, ByAgent] = {}
        for (env_id, agent), value in zip(self._pairs(slots), values, strict=True):
            by_env.setdefault(env_id, {})[agent] = value
        return by_env

    def _each(self, hook: str, values: list[Any], slots: Slots) -> list[Any]:
        by_env = self._by_env(values, slots).items()
        return [own for env_id, given in by_env for own in self._call(env_id, hook, given).values()]

    def actions(self, actions: Any, slots: Slots) -> list[Any]:
        made = zip(
            self.slot_agents[slots], self._each("actions", rows_of(actions), slots), strict=True
        )
        return [as_action(self._spaces[agent].action, action) for agent, action in made]

    def rewards(self, rewards: Any, slots: Slots) -> Any:
        for env_id, flags in self._by_env(self.are_present(slots), slots).items():
            self._copies[env_id].present_agents = list(itertools.compress(flags, flags.values()))
        return self._each("rewards", rewards_of(rewards), slots)

    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> list[Any]:
        return self._each("observations", rows_of(observations), slots)

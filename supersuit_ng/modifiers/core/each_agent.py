"""`EachAgent`: a `Modifier` as a `BatchModifier`, with a copy of it for each slot."""

import copy
import itertools
from collections.abc import Hashable, Mapping
from typing import Any, Self

from gymnasium.spaces import Space

from ..._util.descriptions import is_built_in
from ..._util.names import label
from ...spaces.actions import as_action
from ...spaces.compare import AgentSpaces
from ...spaces.fitting import Fit
from ...spaces.tree import Path, rows_at
from ...spaces.values import Info, copy_value, is_tensor
from .base import BaseModifier, Roster, checked_space, overrides, working_copy
from .batch_modifier import BatchModifier
from .batches import rewards_of, rows_of
from .context import CopyContext, EnvContext, Slots
from .modifier import LeafModifier, Modifier

PER_AGENT_HOOKS = {
    "observation_space": ("observation_space",),
    "action_space": ("action_space",),
    "observations": ("observation", "remember"),
    "actions": ("action",),
    "rewards": ("reward",),
    "infos": ("info",),
    "reset": ("reset",),
    "ends": ("end",),
}
"""The hooks of a `Modifier` that each hook of a `BatchModifier` stands for."""
_DECLARATIONS = (
    "agents",
    "needs_roster",
    "without_possible_agents",
    "spaces_vary",
    "reads_observation",
)


def _as_it_is(value: object) -> Any:
    return value


class ModifierAdapter(BatchModifier):
    """Runs copies of another kind of modifier."""

    takes_lists = True
    _template: Any

    def clone(self) -> Self:
        return copy.copy(self)

    @property
    def modifier_name(self) -> str:
        return type(self._template).__name__


class EachAgent(ModifierAdapter):
    """Calls the slots' copies in a loop. Those of possible agents last as long as the registry."""

    def __init__(self, template: Modifier) -> None:
        self._template = template
        self._kept: dict[Any, list[Modifier]] = {}
        self._copies = [template]
        self._given_spaces: dict[str, Mapping[Any, Space]] = {}
        # The env may fill the same array again, and the trainer may have stored it.
        self._own = _as_it_is if is_built_in(template) else copy_value
        for declared in _DECLARATIONS:
            setattr(self, declared, getattr(template, declared))

    def attach(
        self,
        envs: EnvContext,
        position: int,
        spaces: Mapping[Any, AgentSpaces],
        roster: Roster,
    ) -> None:
        super().attach(envs, position, spaces, roster)
        self._spaces = spaces
        self._given_spaces = {}
        self._copies = []
        if not roster:
            self._kept = {}
        for env_id, agent in self._pairs(slice(None)):
            by_env = self._kept.setdefault((agent, self.leaf_side, self.leaf_path), [])
            if len(by_env) == env_id:
                by_env.append(
                    working_copy(self._template, CopyContext(envs, position, env_id, agent))
                )
            self._copies.append(self._told(by_env[env_id], env_id, agent))

    def _told(self, own: Modifier, env_id: int, agent: Hashable) -> Modifier:
        envs, position, *_ = self._context
        own.agent = agent
        own.shared_state = envs.shared_states[position, 0 if own.shares_state else env_id]
        own.inner_observation_space, own.inner_action_space = self._spaces[agent]
        own.roster = self.roster
        if isinstance(own, LeafModifier):
            own.leaf_path = self.leaf_path
        return own

    def chosen_leaves(self, space: Space) -> dict[Path, Space]:
        return self._copies[0].chosen_leaves(space)

    def needed_fits(self, space: Space) -> Mapping[Path, Fit | None]:
        return self._copies[0].needed_fits(space) or ({(): None} if self.leaf_path else {})

    def outer_spaces(self, side: str, inner: Mapping[Any, Space]) -> dict[Any, Space]:
        self._given_spaces[side] = inner
        outer: dict[Any, Space] = {}
        for own in self._copies:
            space = getattr(own, f"{side}_space")(inner[own.agent])
            outer.setdefault(own.agent, checked_space(space, self.modifier_name, side, own.agent))
        return outer

    def _uses(self, hook: str) -> bool:
        if hook in ("observation", "remember") and self._is_beside_leaves():
            return False
        return any(overrides(own, hook) and hook not in own.idle_hooks for own in self._copies)

    def _is_beside_leaves(self) -> bool:
        """Whether other copies get the observation's leaves, and this one may only read it."""
        return self._copies[0] is not self._template and "observation" not in self._given_spaces

    def has_hook(self, name: str) -> bool:
        reads = name == "observations" and self.reads_observation
        return reads or any(map(self._uses, PER_AGENT_HOOKS.get(name, ())))

    def types_actions(self) -> bool:
        return overrides(self._template, "action") and not self._only_reads("action")

    def changes(self, name: str) -> bool:
        hook = PER_AGENT_HOOKS.get(name, ("",))[0]
        return self.has_hook(name) and self._uses(hook) and not self._only_reads(hook)

    def _only_reads(self, hook: str) -> bool:
        return hasattr(getattr(self._template, hook), "only_reads")

    def needs_turns(self) -> bool:
        return self.reads_observation or self._uses("remember")

    def learners(self, part: str) -> dict[str, list[BaseModifier]]:
        learners: dict[str, list[BaseModifier]] = {}
        for own in self._copies:
            learners.setdefault(f"{label(own.agent)} {part}".strip(), []).append(own)
        return learners

    def _at(self, slots: Slots) -> Any:
        """The slots' copies. An agent that has yet to join leaves no trace in its own."""
        copies = rows_at(self._copies, slots)
        have_joined = self.have_joined(slots).tolist()
        if all(have_joined) or not overrides(self._template, "reset"):
            return copies
        entries = zip(copies, self._pairs(slots), have_joined, strict=True)
        return [own if joined else self._stand_in(own, *pair) for own, pair, joined in entries]

    def _stand_in(self, own: Modifier, env_id: int, agent: Hashable) -> Modifier:
        """A throwaway copy that has learned the same, at the start of an episode."""
        envs, position, *_ = self._context
        generator = envs.new_generator(env_id, agent, position)
        context = CopyContext(envs, position, env_id, agent, generator)
        stand_in = self._told(working_copy(self._template, context), env_id, agent)
        for side, spaces in self._given_spaces.items():
            getattr(stand_in, f"{side}_space")(spaces[agent])
        if overrides(own, "state_dict") and not own.shares_state:
            stand_in.load_state_dict(copy.deepcopy(own.state_dict()))
        stand_in.reset()
        return stand_in

    def _each(self, hook: str, copies: Any, values: list[Any]) -> list[Any]:
        return [
            value if hook in own.idle_hooks else getattr(own, hook)(self._own(value))
            for own, value in zip(copies, values, strict=True)
        ]

    def reset(self, slots: Slots) -> None:
        for own in itertools.compress(rows_at(self._copies, slots), self.have_joined(slots)):
            own.reset()

    def actions(self, actions: Any, slots: Slots) -> list[Any]:
        given = rows_of(actions)
        copies = rows_at(self._copies, slots)
        spaces = self._given_spaces["action"]
        return [
            # A tensor that the hook has made is for an env that wants one.
            made if is_tensor(made) and not is_tensor(old) else as_action(spaces[own.agent], made)
            for own, old, made in zip(
                copies, given, self._each("action", copies, given), strict=True
            )
        ]

    def rewards(self, rewards: Any, slots: Slots) -> Any:
        return self._each("reward", self._at(slots), rewards_of(rewards))

    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> list[Any]:
        given = rows_of(observations)
        copies = rows_at(self._copies, slots) if is_turn else self._at(slots)
        if self.reads_observation:
            for own, obs in zip(copies, given, strict=True):
                own.latest_observation = copy_value(obs)
        if "observation" not in self._given_spaces:
            return given
        results = self._each("observation", copies, given)
        if is_turn and overrides(self._template, "remember"):
            # Afterwards, so that shared statistics treat all rows alike.
            results = copy_value(results)
            self._each("remember", copies, given)
        return results

    def ends(self, flags: Any, slots: Slots) -> None:
        for own, (terminated, truncated) in zip(rows_at(self._copies, slots), flags, strict=True):
            own.end(bool(terminated), bool(truncated))

    def infos(self, infos: list[Info], slots: Slots) -> list[Info]:
        return self._each("info", self._at(slots), infos)

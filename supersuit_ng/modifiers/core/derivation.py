"""Deriving agents' spaces through the modifiers, and finding who can share each one's copies."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from ...spaces.compare import AgentSpaces
from ...spaces.mask_places import MaskPlace, place_after
from ...spaces.masks import has_mask
from .base import Roster
from .batch_modifier import BatchModifier
from .context import EnvContext
from .copies import ModifierCopies
from .mask_keepers import CopyMaskToInfo, DropMaskFromInfo, MasksInInfos


class Derivation:
    """Takes some agents through `templates`, of which the first is at the position `depth`.

    They are the env's possible agents if `has_roster`, and else a stranger. Any of the `known`
    copies that would serve the very same agents are used again, with all that they have learned.
    """

    def __init__(
        self,
        templates: Sequence[BatchModifier],
        depth: int,
        envs: EnvContext,
        inner: Mapping[Any, AgentSpaces],
        has_roster: bool,
        known: Iterable[ModifierCopies] = (),
    ) -> None:
        self._envs = envs
        self._known = {(id(own.template), *own.inner): own for own in known}
        self._places = dict.fromkeys(inner, envs.mask_place)
        self.spaces = dict(inner)
        """Each agent's outer spaces."""
        self.copies: list[ModifierCopies] = []
        """Innermost first."""
        for position, template in enumerate(templates, depth):
            chosen = template.agents
            subjects = {a: own for a, own in self.spaces.items() if chosen is None or a in chosen}
            roster = Roster(subjects if has_roster else {})
            for key, group in self._groups(template, subjects).items():
                self._add(template, position, key, group, roster)
        self.mask_place = max(self._places.values(), default=envs.mask_place)
        """What the modifiers have made of the observation's mask, for any agent."""

    def _groups(
        self, template: BatchModifier, subjects: Mapping[Any, AgentSpaces]
    ) -> dict[Any, dict[Any, AgentSpaces]]:
        groups: dict[Any, dict[Any, AgentSpaces]] = {}
        if template.sees_all_agents:  # It is told of resets and states, even with no agents.
            return {None: dict(subjects)}
        keys: dict[tuple[int, ...], Hashable] = {}  # Most envs give all their agents one object.
        for agent, spaces in subjects.items():
            identity = tuple(map(id, spaces))
            if identity not in keys:
                keys[identity] = template.group_key(spaces)
            groups.setdefault(keys[identity], {})[agent] = spaces
        return groups

    def _add(
        self,
        template: BatchModifier,
        position: int,
        key: Hashable,
        group: dict[Any, AgentSpaces],
        roster: Roster,
    ) -> None:
        own = self._known.get((id(template), *group)) or ModifierCopies(
            template, position, self._envs
        )
        own.key = key
        outer = own.derive(group, roster)
        for keeper, agents in self._follow_masks(own, outer).items():
            hidden = ModifierCopies(keeper(), position, self._envs, goes_first=True)
            hidden.derive({agent: group[agent] for agent in agents}, roster)
            self.copies.append(hidden)
        self.copies.append(own)
        self.spaces |= outer

    def _follow_masks(
        self, own: ModifierCopies, spaces: Mapping[Any, AgentSpaces]
    ) -> dict[type[BatchModifier], list[Hashable]]:
        """Find where each agent's mask is after a modifier, and who needs which keeper for that."""
        keepers: dict[type[BatchModifier], list[Hashable]] = {}
        for agent, inner in own.inner.items():
            outer = spaces[agent]
            was_in_info = self._places[agent] is MaskPlace.IN_INFO
            may_rewrite = ("infos" if was_in_info else "observations") in own.changes
            self._places[agent] = place_after(self._places[agent], inner, outer, may_rewrite)
            if self._places[agent] is not MaskPlace.IN_INFO:
                if was_in_info and not has_mask(outer.observation):
                    keepers.setdefault(DropMaskFromInfo, []).append(agent)
            elif has_mask(inner.observation) and not isinstance(own.whole, MasksInInfos):
                keepers.setdefault(CopyMaskToInfo, []).append(agent)
        return keepers

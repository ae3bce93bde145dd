"""`ModifierCopies`: one modifier for one group of agents, with a copy for each leaf."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from ..._util.descriptions import is_built_in
from ...spaces.compare import AgentSpaces, same_space
from ...spaces.tree import Path, leaves, part_at, replace_parts
from ...spaces.values import Info, copy_value
from .base import Roster, working_copy
from .batch_modifier import BatchModifier
from .batches import at_path, has_rows, rows_of
from .context import EnvContext, Slots
from .stacking import (
    action_stacker,
    as_actions,
    is_scalar_box,
    observation_stacker,
    stacked_rewards,
)

Hook = Callable[..., Any]
"""Takes a batch and its slots, and gives the batch to pass on. Some take only the slots."""

VALUE_HOOKS = ("actions", "rewards", "observations", "infos", "returns")
NOTICE_HOOKS = ("reset", "acted", "ends", "reset_envs")
"""Those that return nothing."""


class ModifierCopies:
    """Derives the agents' spaces through the modifier, and lists its hooks for a `Chain`."""

    key: Hashable = None
    """The `group_key` of its agents."""

    def __init__(
        self, template: BatchModifier, position: int, envs: EnvContext, goes_first: bool = False
    ) -> None:
        self.template = template
        self.position = position
        self.order = position, not goes_first
        self.whole = working_copy(template)
        self._envs = envs
        self._by_leaf: dict[str, dict[Path, BatchModifier]] = {"action": {}, "observation": {}}

    def derive(self, inner: dict[Any, AgentSpaces], roster: Roster) -> dict[Any, AgentSpaces]:
        """Serve these agents, and give their outer spaces. What was learned outlives that."""
        self.inner = inner
        self._roster = roster
        self.attach([self.whole])
        actions = self._derive_side("action")
        observations = self._derive_side("observation")
        outer = {a: AgentSpaces(observations[a], actions[a]) for a in inner}
        self._new_actions = {a for a in inner if not same_space(inner[a].action, actions[a])}
        self.changes_action_spaces = bool(self._new_actions)
        self._list_hooks(next(iter(outer.values()), None))
        return outer

    def attach(self, copies: list[BatchModifier] | None = None) -> None:
        """Tell the copies whom they serve. It is due whenever `inner` gains or loses an agent."""
        self.members = {agent: member for member, agent in enumerate(self.inner)}
        for own in copies or {self.whole, *self.working_copies()}:
            own.attach(self._envs, self.position, self.inner, self._roster)

    def _derive_side(self, side: str) -> dict[Any, Space]:
        spaces = {agent: getattr(own, side) for agent, own in self.inner.items()}
        if not any(map(self.template.has_hook, (f"{side}_space", f"{side}s"))):
            return spaces
        if not spaces:  # It waits for newcomers.
            self._by_leaf[side] = {(): self.whole}
            return spaces
        known = {(): self.whole, **self._by_leaf[side]}
        paths = self.whole.chosen_leaves(spaces[self.whole.agent])
        self._by_leaf[side] = {p: known.get(p) or self._leaf_copy(side, p) for p in paths}
        derived = {}
        for path, own in self._by_leaf[side].items():
            if path:
                self.attach([own])
            derived[path] = own.outer_spaces(side, {a: part_at(s, path) for a, s in spaces.items()})
        return {
            agent: replace_parts(space, {path: own[agent] for path, own in derived.items()})
            for agent, space in spaces.items()
        }

    def _leaf_copy(self, side: str, path: Path) -> BatchModifier:
        own = working_copy(self.template)
        own.leaf_side = side
        own.leaf_path = path
        return own

    def working_copies(self) -> list[BatchModifier]:
        """The copies that are given any values."""
        served = [own for by_path in self._by_leaf.values() for own in by_path.values()]
        of_leaves = [own for own in served if own is not self.whole]
        has_hooks = self.whole.has_hook("rewards") or self.whole.has_hook("infos")
        is_idle = of_leaves and len(of_leaves) == len(served) and not has_hooks
        return of_leaves if is_idle else [self.whole, *of_leaves]

    def _serving(self, name: str) -> dict[Path, BatchModifier]:
        by_path = self._by_leaf.get(name.removesuffix("s"), {(): self.whole})
        if name == "observations" and self.whole.reads_observation:
            by_path = {(): self.whole} | by_path
        return {path: own for path, own in by_path.items() if own.has_hook(name)}

    def _list_hooks(self, outer: Any) -> None:
        self.hooks: dict[str, list[Hook]] = {}
        self.stackers: dict[str, Hook] = {}
        """What must come before those hooks, unless the batch is known to be stacked."""
        self.changes: set[str] = set()
        """The hooks that may return other values than they get."""
        self.gives_stacked: set[str] = set()
        """Those that give one new array, on which any other hook can rely."""
        for name in NOTICE_HOOKS:
            if hooks := [getattr(own, name) for own in self.working_copies() if own.has_hook(name)]:
                self.hooks[name] = hooks
        for name in VALUE_HOOKS:
            if serving := self._serving(name):
                self._list_value_hooks(name, serving, outer)
        lacks_types = self.inner and "actions" not in self.hooks and not self._envs.is_vector
        if lacks_types and self.whole.types_actions():
            self.hooks["actions"] = [partial(as_actions, self.inner[self.whole.agent].action)]
        self.needs_turns = any(own.needs_turns() for own in self._serving("observations").values())

    def _list_value_hooks(
        self, name: str, serving: Mapping[Path, BatchModifier], outer: Any
    ) -> None:
        hooks = [_hook_at(path, own, name) for path, own in serving.items()]
        stacker = self._stacker(name, serving, outer)
        if not any(own.changes(name) for own in serving.values()):
            self.hooks[name] = [partial(_only_reading, [stacker, *hooks] if stacker else hooks)]
            return
        self.changes.add(name)
        if self._gives_stacked(name, outer):
            self.gives_stacked.add(name)
        self.hooks[name] = [*hooks, *self._finishers(name, outer)]
        if stacker:
            self.stackers[name] = stacker

    def _stacker(self, name: str, serving: Mapping[Path, BatchModifier], outer: Any) -> Hook | None:
        whole = self.whole
        if name == "observations" and self.inner:
            space = self.inner[whole.agent].observation
            fits = {
                (*path, *below): fit
                for path, own in serving.items()
                for below, fit in own.needed_fits(part_at(space, path)).items()
            }
            return observation_stacker(whole, space, fits) if fits else None
        if name == "actions" and not whole.takes_lists:
            return action_stacker(whole, outer.action, list(serving))
        return (
            partial(stacked_rewards, whole) if name == "rewards" and not whole.takes_lists else None
        )

    def _finishers(self, name: str, outer: Any) -> Iterator[Hook]:
        """What gives the results the types of their spaces."""
        whole = self.whole
        if name == "actions" and (self._by_leaf["action"].keys() != {()} or not whole.takes_lists):
            yield partial(as_actions, self.inner[whole.agent].action)
        if name == "observations" and not whole.takes_lists and not self._envs.is_vector:
            for path, leaf in leaves(outer.observation):
                if is_scalar_box(leaf):
                    yield partial(at_path, path, _as_arrays)

    def _gives_stacked(self, name: str, outer: Any) -> bool:
        if not is_built_in(self.whole) or self.whole.takes_lists:
            return False
        if name != "observations":
            return name == "rewards" and not self.whole.takes_reward_vectors
        is_whole = self.inner[self.whole.agent].observation.shape is not None
        return is_whole and isinstance(outer.observation, Box) and bool(outer.observation.shape)

    def outer_info(self, env_id: int, agent: Hashable, info: Info) -> Info:
        """One agent's info after this modifier."""
        slot = env_id * len(self.members) + self.members[agent]
        for hook in self.hooks.get("infos", ()):
            (info,) = hook([info], slice(slot, slot + 1))
        return info

    def outer_mask(self, agent: Hashable, mask: Any) -> Any:
        """One agent's mask after this modifier; None if it no longer means anything."""
        return self.whole.action_mask(mask) if agent in self._new_actions else mask


def _hook_at(path: Path, own: BatchModifier, name: str) -> Hook:
    hook = getattr(own, name) if is_built_in(own) else partial(_users_hook, own, name)
    return partial(at_path, path, hook) if path else hook


def _users_hook(own: BatchModifier, name: str, batch: Any, slots: Slots, *more: Any) -> Any:
    """It may write into what it gets, and return what it goes on writing into."""
    result = getattr(own, name)(copy_value(batch), slots, *more)
    count = len(own.slot_envs[slots])
    if not own.changes(name):
        return batch
    if not has_rows(result, count):
        raise ValueError(
            f"{own.modifier_name}'s {name} must return a row for each of its {count} slots, "
            f"not {result!r}"
        )
    return copy_value(result)


def _only_reading(hooks: list[Hook], batch: Any, slots: Slots, *more: Any) -> Any:
    read = batch
    for hook in hooks:
        read = hook(read, slots, *more)
    return batch


def _as_arrays(batch: Any, *_: object) -> list[Any]:
    return batch if type(batch) is list else [np.array(row) for row in rows_of(batch)]

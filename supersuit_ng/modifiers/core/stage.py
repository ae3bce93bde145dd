"""One modifier as it applies to some slots, with a copy for each leaf where it needs them."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from ...spaces.actions import as_action
from ...spaces.bounds import ARRAY_SPACES
from ...spaces.compare import AgentSpaces, same_space
from ...spaces.fitting import NUMBERS, ObservationCheck
from ...spaces.mask_places import MaskPlace, info_mask, place_after, without_info_mask
from ...spaces.masks import MASK, has_mask
from ...spaces.tree import Path, part_at, replace_parts, take, with_part
from ...spaces.values import copy_value, is_tensor
from .context import AgentContext
from .modifier import LeafModifier, Modifier, Roster, is_built_in, overrides
from .slot_modifier import At, SlotModifier, runs_on_slots
from .stacking import reward_stacker, stacker_for

Hook = Callable[[Any, At], Any]
"""Takes a whole value and its slots, and gives the value to pass on."""

_HOOKS_BY_SIDE = {
    "action": ("action_space", "action"),
    "observation": ("observation_space", "observation", "remember"),
}


class Stage:
    """Derives the spaces through one modifier, and gives its hooks in one form.

    `template` is the modifier as the registry holds it. `contexts` has one entry, unless that
    `runs_on_slots`.
    """

    def __init__(self, template: Modifier, contexts: Sequence[AgentContext]) -> None:
        self.template = template
        self.contexts = contexts
        self.on_slots = runs_on_slots(template)
        self.modifier = self._new_copy()
        self._by_leaf: dict[str, dict[Path, Modifier]] = {side: {} for side in _HOOKS_BY_SIDE}

    def _new_copy(self) -> Modifier:
        modifier = self.template.clone()
        modifier.agent = self.contexts[0].agent
        modifier.shared_state = self.contexts[0].env.shared_states[self.template._position]
        modifier._contexts = self.contexts
        modifier._slots = np.arange(len(self.contexts))
        modifier._position = self.template._position
        return modifier

    def copies(self) -> Iterator[tuple[str, Path, Modifier]]:
        """Every copy once, with the side and the path of its leaf."""
        yield "", (), self.modifier
        for side, by_path in self._by_leaf.items():
            yield from ((side, path, modifier) for path, modifier in by_path.items() if path)

    def working_copies(self) -> list[tuple[str, Path, Modifier]]:
        """The `copies` that are given any values."""
        whole, *leaves = self.copies()
        if not leaves or any(() in by_path for by_path in self._by_leaf.values()):
            return [whole, *leaves]
        return [whole, *leaves] if overrides(self.modifier, "reward", "info") else leaves

    def derive(self, inner: AgentSpaces, roster: Roster, mask_place: MaskPlace) -> AgentSpaces:
        """The outer spaces. Copies, and what they have learned, outlive a change of space."""
        self.inner = inner
        self.roster = roster
        self._tell_of_spaces(self.modifier)
        by_side = inner._asdict()
        for side, hooks in _HOOKS_BY_SIDE.items():
            if overrides(self.template, *hooks):
                by_side[side] = self._derive_side(side)
        outer = AgentSpaces(**by_side)
        self._outer_action_space = outer.action
        fits = {
            (*path, *below): fit
            for path, modifier in self._by_leaf["observation"].items()
            for below, fit in modifier._fits(part_at(inner.observation, path)).items()
        }
        self.check = ObservationCheck(inner.observation, fits) if fits else None
        self._working: list[tuple[Path, Any]] = [entry[1:] for entry in self.working_copies()]
        self._observation = self._value_hook("observation")
        self._remember = self._value_hook("remember")
        self.changes_observations = self._observation is not None
        self.inner_mask_place = mask_place
        was_in_info = mask_place is MaskPlace.IN_INFO
        may_rewrite = self._value_hook("info" if was_in_info else "observation") is not None
        self.mask_place = place_after(mask_place, inner, outer, may_rewrite)
        is_in_info = self.mask_place is MaskPlace.IN_INFO
        self._carries_mask = is_in_info and has_mask(inner.observation)
        self._drops_mask = was_in_info and not is_in_info and not has_mask(outer.observation)
        self._latest_mask: Any = None
        self.info_needs_observation = self._carries_mask or self.modifier.reads_observation
        self.remembers = self._remember is not None
        self.returns_new_arrays = self.on_slots and outer.observation.shape is not None
        self.returns_new_arrays &= isinstance(inner.observation, ARRAY_SPACES)
        # `ClipReward` leaves a reward's type alone, and an array would not.
        self.stackers = {
            "reward": reward_stacker(NUMBERS if self.modifier.shares_state else frozenset({float})),
            "action": stacker_for(outer.action),
            "turn": stacker_for(inner.observation),
        }
        """For the values that each of these hooks takes."""
        self.hooks = self._all_hooks()
        """Those that do anything. "turn" is "observation" and then `remember`."""
        return outer

    def free(self) -> None:
        """Drop the copies now, rather than when the garbage collector finds the cycle."""
        vars(self).clear()

    def _tell_of_spaces(self, modifier: Modifier) -> None:
        modifier.inner_observation_space, modifier.inner_action_space = self.inner
        modifier.roster = self.roster

    def _derive_side(self, side: str) -> Space:
        space = getattr(self.inner, side)
        whole = self.modifier
        parts: dict[Path, Space] = {(): space}
        if isinstance(whole, LeafModifier):
            parts = whole.chosen_leaves(space)
        known: dict[Path, Modifier] = {(): whole, **self._by_leaf[side]}
        self._by_leaf[side] = {
            path: known[path] if path in known else self._new_copy() for path in parts
        }
        derived: dict[Path, Space] = {}
        for path, modifier in self._by_leaf[side].items():
            if isinstance(modifier, LeafModifier):
                modifier.leaf_path = path
            self._tell_of_spaces(modifier)
            derived[path] = getattr(modifier, f"{side}_space")(parts[path])
            if not isinstance(derived[path], Space):
                raise TypeError(
                    f"{type(whole).__name__} gave {derived[path]!r} as the {side} space of agent "
                    f"{whole.agent!r}; it must return a Gymnasium space"
                )
        return replace_parts(space, derived)

    def stand_in(self, context: AgentContext) -> "Stage":
        """A throwaway copy for one slot that has learned the same, at the start of an episode."""
        stage = Stage(self.template, [context])
        stage.derive(self.inner, self.roster, self.inner_mask_place)
        if overrides(self.modifier, "state_dict") and not self.modifier.shares_state:
            pairs = zip(stage.working_copies(), self.working_copies(), strict=True)
            for (*_, new), (*_, old) in pairs:
                new.load_state_dict(copy.deepcopy(old.state_dict()))
        for *_, new in stage.working_copies():
            new.reset()
        return stage

    def mask_hook(self) -> Callable[[Any], Any] | None:
        """Converts a mask, or drops one that no longer means anything; None if it stays right."""
        if same_space(self._outer_action_space, self.inner.action):
            return None
        return self.modifier._action_mask if overrides(self.modifier, "_action_mask") else _no_mask

    def _all_hooks(self) -> dict[str, Hook]:
        hooks = {name: self._value_hook(name) for name in ("action", "reward", "info")}
        is_only_read = self.modifier._only_reads_actions and not self._is_users("action")
        if overrides(self.modifier, "action") and not is_only_read:
            hooks["action"] = partial(_typed_action, self.inner.action, hooks["action"])
        if self._carries_mask or self._drops_mask:
            hooks["info"] = partial(self._follow_mask, hooks["info"])
        if self.changes_observations or self.remembers or self.info_needs_observation:
            hooks["observation"] = self._observe
            hooks["turn"] = self._take_turn
        if overrides(self.modifier, "reset"):
            hooks["reset"] = self._reset
        if overrides(self.modifier, "end"):
            hooks["end"] = self._end
        if isinstance(self.modifier, SlotModifier):
            hooks["count"] = self._count
        return {name: hook for name, hook in hooks.items() if hook is not None}

    def _follow_mask(self, hook: Hook | None, info: Any, at: At) -> Any:
        if self._drops_mask:
            info = without_info_mask(info)
        elif self._latest_mask is not None:
            info = {**info, MASK: copy_value(self._latest_mask)}
        return info if hook is None else hook(info, at)

    def _is_users(self, hook: str) -> bool:
        module = getattr(getattr(self.modifier, hook), "__module__", None)
        return not str(module).startswith("supersuit_ng.")

    def _value_hook(self, name: str) -> Hook | None:
        if not overrides(self.modifier, name):
            return None
        by_path: dict[Path, Modifier] = {(): self.modifier}
        if name not in ("reward", "info"):
            by_path = self._by_leaf["action" if name == "action" else "observation"]
        hooks = {p: getattr(m, name) for p, m in by_path.items() if name not in m.idle_hooks}
        if not hooks:
            return None
        if not self.on_slots:
            hooks = {path: partial(_for_one_slot, hook) for path, hook in hooks.items()}
        hook = hooks[()] if () in hooks else partial(_for_each_leaf, hooks)
        return partial(_with_a_copy, hook) if self._is_users(name) else hook

    def checked(self, obs: Any, at: At) -> Any:
        """An observation as the modifier relies on it, or a `ValueError` that names the agent."""
        if self.check is None or (
            type(obs) is np.ndarray and (obs.shape, obs.dtype) == self.check.plain_format
        ):
            return obs
        if type(at) is int:
            return self.check(obs, self.contexts[at if self.on_slots else 0].agent)
        row = self.check.first_out_of_range(obs)  # A batch has its space's shapes and dtypes.
        if row is not None:
            self.checked(take(obs, row), self.modifier._slots[at].item(row))
        return obs

    def _observe(self, obs: Any, at: At, is_turn: bool = False) -> Any:
        obs = self.checked(obs, at)
        if self._carries_mask:
            self._latest_mask = info_mask(obs) if MASK in obs else None
        if self.modifier.reads_observation:
            # A user's hooks may read it after the caller has written into the observation.
            self.modifier.latest_observation = (
                obs if is_built_in(self.modifier) else copy_value(obs)
            )
        result = obs if self._observation is None else self._observation(obs, at)
        if is_turn and self._remember is not None:
            self._remember(obs, at)
        return result

    def _take_turn(self, obs: Any, at: At) -> Any:
        return self._observe(obs, at, True)

    def _count(self, value: Any, at: At) -> Any:
        checked = self.checked(value, at)
        for path, modifier in self._working:
            modifier._count(part_at(checked, path), at if self.on_slots else 0)
        return value

    def _reset(self, nothing: None, at: At) -> None:
        for _, modifier in self._working:
            if self.on_slots:
                modifier.reset(at)
            else:
                modifier.reset()

    def _end(self, flags: tuple[bool, bool], at: At) -> tuple[bool, bool]:
        for _, modifier in self._working:
            modifier.end(*flags)
        return flags


def _for_one_slot(hook: Callable[[Any], Any], value: object, at: At) -> Any:
    return hook(value)


def _for_each_leaf(hooks: dict[Path, Hook], value: object, at: At) -> Any:
    result = value
    for path, hook in hooks.items():
        result = with_part(result, path, hook(part_at(value, path), at))
    return result


def _with_a_copy(hook: Hook, value: object, at: At) -> Any:
    """The env may fill the same array again, and the trainer may have stored it."""
    return hook(copy_value(value), at)


def _typed_action(space: Space, hook: Hook | None, action: Any, at: At) -> Any:
    result = action if hook is None else hook(action, at)
    if type(at) is not int:
        return result
    if result is not action and is_tensor(result) and not is_tensor(action):
        return result  # The user has made one for an env that wants it.
    return as_action(space, result)


def _no_mask(mask: object) -> None:
    return None

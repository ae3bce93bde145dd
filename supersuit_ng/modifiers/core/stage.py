"""One modifier as it applies to one agent, with a copy for each leaf where it needs them."""

import copy
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import Any, Self

from gymnasium.spaces import Space

from ...spaces.actions import as_action
from ...spaces.compare import AgentSpaces, same_space
from ...spaces.fitting import ObservationCheck
from ...spaces.tree import AtPaths, Path, part_at, replace_parts
from ...spaces.values import copy_value, is_tensor
from .context import AgentContext
from .modifier import LeafModifier, Modifier, Roster, overrides

_HOOKS = ("action", "observation", "remember", "reward", "info", "reset", "end")
_HOOKS_BY_SIDE = {
    "action": ("action_space", "action"),
    "observation": ("observation_space", "observation", "remember"),
}


class _AgentNames(tuple[Hashable, ...]):
    """Shared by all copies and searched at once, so that the cost for each agent stays level."""

    def __init__(self, names: Iterable[Hashable]) -> None:
        self._names = frozenset(self)

    def __contains__(self, agent: object) -> bool:
        return agent in self._names

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Template:
    """A modifier as the user gave it, from which the agents' copies are made."""

    def __init__(self, modifier: Modifier, position: int) -> None:
        self.modifier = modifier.clone()
        if self.modifier.agents is not None:
            self.modifier.agents = _AgentNames(self.modifier.agents)
        self.position = position
        self.shared_state: dict[Any, Any] = {}
        self.hooks = {hook for hook in _HOOKS if overrides(modifier, hook)}
        self.sides = [side for side, hooks in _HOOKS_BY_SIDE.items() if overrides(modifier, *hooks)]

    def applies_to(self, agent: Hashable) -> bool:
        """Whether `agents=` leaves this agent in."""
        return self.modifier.agents is None or agent in self.modifier.agents

    def new_copy(self) -> Modifier:
        """A copy that belongs to no agent yet."""
        modifier = self.modifier.clone()
        modifier.shared_state = self.shared_state
        return modifier


class Stage:
    """Derives one agent's spaces through one modifier, and gives the hooks to call."""

    def __init__(self, template: Template, context: AgentContext) -> None:
        self.template = template
        self._context = context
        self.modifier = self._new_copy()
        self.check: ObservationCheck | None = None
        self.changes_action_space = False
        self._by_leaf: dict[str, dict[Path, Modifier]] = {side: {} for side in _HOOKS_BY_SIDE}

    def _new_copy(self) -> Modifier:
        modifier = self.template.new_copy()
        modifier.agent = self._context.agent
        modifier._context, modifier._position = self._context, self.template.position
        return modifier

    def copies(self) -> Iterator[tuple[str, Path, Modifier]]:
        """Every copy once, with the side and the path of its leaf."""
        yield "", (), self.modifier
        for side, by_path in self._by_leaf.items():
            yield from ((side, path, modifier) for path, modifier in by_path.items() if path)

    def working_copies(self) -> list[tuple[str, Path, Modifier]]:
        """`copies`, less the one for a whole nested value if it has seen no space and is idle."""
        whole, *nested = self.copies()
        is_a_leaf = any(() in by_path for by_path in self._by_leaf.values())
        if nested and not is_a_leaf and not overrides(self.modifier, "reward", "info"):
            return nested
        return [whole, *nested]

    def derive(self, inner: AgentSpaces, roster: Roster) -> AgentSpaces:
        """Run the space hooks. Copies, and what they have learned, outlive a change of space."""
        _set_inner_spaces(self.modifier, inner, roster)
        outer = inner._asdict()
        for side in self.template.sides:
            outer[side] = self._derive_side(side, inner, roster)
        fits = {
            (*path, *below): fit
            for path, modifier in self._by_leaf["observation"].items()
            for below, fit in modifier._fits(part_at(inner.observation, path)).items()
        }
        self.check = (
            ObservationCheck(self._context.agent, inner.observation, fits) if fits else None
        )
        self.changes_action_space = not same_space(outer["action"], inner.action)
        return AgentSpaces(**outer)

    def _derive_side(self, side: str, inner: AgentSpaces, roster: Roster) -> Space:
        space, whole = getattr(inner, side), self.modifier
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
            _set_inner_spaces(modifier, inner, roster)
            derived[path] = getattr(modifier, f"{side}_space")(parts[path])
            if not isinstance(derived[path], Space):
                raise TypeError(
                    f"{type(whole).__name__} gave {derived[path]!r} as the {side} space of agent "
                    f"{whole.agent!r}; it must return a Gymnasium space"
                )
        return replace_parts(space, derived)

    def stand_in(self, context: AgentContext) -> "Stage":
        """A throwaway copy that has learned the same, at the start of an episode."""
        stage, own = Stage(self.template, context), self.modifier
        stage.derive(AgentSpaces(own.inner_observation_space, own.inner_action_space), own.roster)
        if overrides(own, "state_dict") and not own.shares_state:
            for (*_, new), (*_, old) in zip(
                stage.working_copies(), self.working_copies(), strict=True
            ):
                new.load_state_dict(copy.deepcopy(old.state_dict()))
        for *_, new in stage.working_copies():
            new.reset()
        return stage

    def hook(self, name: str) -> Callable[..., Any] | None:
        """The hook as a function of whole values, or None if it would do nothing."""
        if name not in self.template.hooks and name not in vars(self.modifier):
            return None
        if name in ("reset", "end"):
            calls = [getattr(modifier, name) for *_, modifier in self.working_copies()]
            return calls[0] if len(calls) == 1 else partial(_call_all, calls)
        hook = self._value_hook(name)
        module = getattr(getattr(self.modifier, name), "__module__", None)
        is_users = not str(module).startswith("supersuit_ng.")
        if hook and is_users:
            hook = partial(_call_with_copy, hook)
        if name == "action" and (is_users or not self.modifier._only_reads_actions):
            return partial(_action_for, self.modifier.inner_action_space, hook)
        return hook

    def _value_hook(self, name: str) -> Callable[[Any], Any] | None:
        if name in ("reward", "info"):
            by_path: dict[Path, Modifier] = {(): self.modifier}
        else:
            by_path = self._by_leaf["action" if name == "action" else "observation"]
        hooks = {p: getattr(m, name) for p, m in by_path.items() if name not in m.idle_hooks}
        if not hooks or () in hooks:
            return hooks.get(())
        return partial(_show_leaves, hooks) if name == "remember" else AtPaths(hooks.items())

    @property
    def observed_leaves(self) -> dict[Path, Modifier]:
        """The copy for each part of the observation that this modifier acts on."""
        return self._by_leaf["observation"]

    def mask_hook(self) -> Callable[[Any], Any] | None:
        """Converts a mask, or drops one that no longer means anything; None if it stays right."""
        if not self.changes_action_space:
            return None
        return self.modifier._action_mask if overrides(self.modifier, "_action_mask") else _no_mask

    @property
    def returns_copies(self) -> bool:
        """Whether the whole of each observation that leaves this stage is a new one."""
        return self.modifier.returns_copies and () in self._by_leaf["observation"]


def _set_inner_spaces(modifier: Modifier, inner: AgentSpaces, roster: Roster) -> None:
    modifier.inner_observation_space, modifier.inner_action_space = inner
    modifier.roster = roster


def _call_with_copy(hook: Callable[[Any], Any], value: Any) -> Any:
    """The env may fill the same array again, and the trainer may have stored it."""
    return hook(copy_value(value))


def _action_for(space: Space, hook: Callable[[Any], Any] | None, action: Any) -> Any:
    result = action if hook is None else hook(action)
    if result is not action and is_tensor(result) and not is_tensor(action):
        return result  # The user has made one for an env that wants it.
    return as_action(space, result)


def _no_mask(mask: object) -> None:
    return None


def _call_all(hooks: list[Callable[..., None]], *arguments: Any) -> None:
    for hook in hooks:
        hook(*arguments)


def _show_leaves(hooks: dict[Path, Callable[[Any], None]], value: Any) -> None:
    for path, hook in hooks.items():
        hook(part_at(value, path))

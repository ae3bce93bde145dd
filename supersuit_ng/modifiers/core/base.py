"""What all kinds of modifier share: freezing, saving, spaces, and the choice of leaves."""

import contextlib
import copy
import inspect
import sys
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any, Self, TypeVar

from gymnasium.spaces import Space

from ..._util.arguments import several
from ..._util.descriptions import Described, set_wrapped
from ...spaces.compare import AgentSpaces
from ...spaces.fitting import Fit
from ...spaces.masks import MASK, is_foreign_mask
from ...spaces.tree import Path, has_part, leaves, part_at, path_text
from .context import CopyContext, EnvContext

T = TypeVar("T")
ModifierT = TypeVar("ModifierT", bound="BaseModifier")

Agents = Iterable[Hashable] | None
"""The agents, or types of agents, that a modifier applies to; None for all."""
Keys = Iterable[Any] | None
"""The parts of a Dict or Tuple that a modifier applies to; None for all."""


class Roster(dict[Any, AgentSpaces]):
    """The spaces that one modifier is given, for every possible agent that it applies to."""

    def __init__(self, spaces: Mapping[Any, AgentSpaces]) -> None:
        super().__init__(spaces)
        self._results: dict[Any, Any] = {}

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, worked out by the first agent's copy that asks and shared by the rest."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]


def with_default_hooks(kind: type[T]) -> type[T]:
    """Mark the methods of a base class as those that nobody has overridden."""
    for method in filter(inspect.isfunction, vars(kind).values()):
        vars(method)["is_default"] = True
    return kind


def overrides(modifier: object, *hooks: str) -> bool:
    """Whether a modifier, or its class, has a version of its own of any of these hooks."""
    return not all(hasattr(getattr(modifier, hook), "is_default") for hook in hooks)


def learns(steps: Iterable[object]) -> bool:
    """Whether any of these has something for a checkpoint."""
    return any(isinstance(step, BaseModifier) and overrides(step, "state_dict") for step in steps)


class _Frozen:
    """A flag that a modifier has in common with all its copies."""

    def __get__(self, modifier: "BaseModifier | None", kind: "type[BaseModifier]") -> bool:
        return bool((kind if modifier is None else modifier)._stops)

    def __set__(self, modifier: "BaseModifier", frozen: bool) -> None:
        set_stop(modifier, "frozen", frozen)


@with_default_hooks
class BaseModifier(Described):
    """What all modifiers share."""

    frozen = _Frozen()
    """Set by `freeze`: learn nothing while it is true."""

    _stops: Collection[str] = frozenset()
    """Why it learns nothing just now: "frozen", "paused", or both."""
    _context = CopyContext(EnvContext(), 0)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if isinstance(vars(cls).get("frozen"), bool):  # It would hide the shared flag.
            cls._stops = frozenset(["frozen"] if cls.frozen else [])
            del cls.frozen

    def __call__(self, env: T) -> T:
        """`wrap(env, self)`, so that it can stand in a list such as Gymnasium's `wrappers=`."""
        # That imports us, so we can't import it.
        return sys.modules["supersuit_ng"].wrap(env, self)

    def state_dict(self) -> dict[str, Any]:
        """What has been learned, for checkpoints: arrays, numbers, text, lists and dicts."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take on what `state_dict` returned. Raise `ValueError` if it doesn't fit."""

    def clone(self) -> Self:
        """A copy for one agent or env. Override it to share something large between them."""
        return copy.deepcopy(self)


def stops_of(modifier: BaseModifier) -> set[str]:
    """Why a modifier and its copies learn nothing. It is empty while they do learn."""
    return vars(modifier).setdefault("_stops", set(modifier._stops))


def set_stop(modifier: BaseModifier, reason: str, holds: bool) -> None:
    """Add a reason for which a modifier learns nothing, or take it away."""
    (stops_of(modifier).add if holds else stops_of(modifier).discard)(reason)


def template_of(given: ModifierT) -> ModifierT:
    """The copy that a registry makes its others from. It is frozen apart from `given`."""
    template = given.clone()
    set_wrapped(template, False)
    template._stops = {"frozen"} if given.frozen else set()
    return template


def working_copy(template: ModifierT, context: CopyContext | None = None) -> ModifierT:
    """A copy that is frozen together with its template."""
    own = template.clone()
    set_wrapped(own, False)
    own._stops = stops_of(template)
    own._context = context or own._context
    return own


def scratch_copy(own: ModifierT) -> ModifierT:
    """A deep copy of what a working copy has learned, on which to try loading."""
    kept = [own._context.envs, getattr(own, "roster", None)]
    scratch = copy.copy(own)
    memo = {id(part): part for part in kept} | {id(own): scratch}
    for name, value in vars(own).items():
        with contextlib.suppress(TypeError):  # A handle that `clone` shares, such as a lock.
            vars(scratch)[name] = copy.deepcopy(value, memo)
    return scratch


@with_default_hooks
class AgentModifier(BaseModifier):
    """What `Modifier` and `BatchModifier` share: they apply to agents, and derive their spaces."""

    agents: tuple[Hashable, ...] | None = None
    """The agents, or types of agents, that it applies to; None for all."""

    # What a subclass may declare.
    needs_roster = False
    """Set this to refuse Gymnasium envs, and envs without `possible_agents`."""
    without_possible_agents: str | None = None
    """Set this to refuse only envs without `possible_agents`, with this advice in the error."""
    spaces_vary = False
    """Set this to have the space hooks called after every reset, even if no inner space changed."""
    reads_observation = False
    """Set this if the info that you hand out depends on the present observation."""
    shares_state = False
    """Set this if `state_dict` covers all agents, through `shared_state`. It is saved once."""
    idle_hooks: Collection[str] = ()
    """List hooks that do nothing for this copy, to have them skipped. A space hook can set it."""

    # What a copy can read, from its first space hook on.
    agent: Any
    """The agent that this copy belongs to. In a `BatchModifier`, the first of them."""
    inner_observation_space: Space
    """The observation space that this modifier was given."""
    inner_action_space: Space
    """The action space that this modifier was given."""
    roster: Roster
    """Every possible agent's inner spaces, as `roster[agent].observation` and `.action`.

    It is empty if the env has no `possible_agents`. `roster.once(key, compute)` calls `compute`
    for the first copy that asks, and gives the others the same result.
    """
    shared_state: dict[Any, Any]
    """One dict for all copies in one env; with `shares_state`, or in a batch, in all envs."""

    def __init__(self, *, agents: Iterable[Hashable] | None = None) -> None:
        if agents is not None:
            self.agents = several(f"{type(self).__name__}'s agents", agents)

    def observation_space(self, space: Any) -> Space:
        """The outer observation space. Also the place to check and to precompute."""
        return space

    def action_space(self, space: Any) -> Space:
        """The outer action space. It is called before `observation_space`."""
        return space

    def chosen_leaves(self, space: Space) -> dict[Path, Space]:
        """The parts of `space` that each get a copy of this modifier."""
        return {(): space}

    def needed_fits(self, space: Space) -> Mapping[Path, Fit | None]:
        """By path, what its hooks rely on in an observation. None: only that the part exists."""
        return {}

    def unfit(self, space: Space, advice: str) -> ValueError:
        """An error to raise from a space hook, naming this modifier, the agent and the space."""
        return ValueError(
            f"{type(self).__name__} can't take the space {space} of agent {self.agent!r}: {advice}"
        )

    @staticmethod
    def only_reads(hook: T) -> T:
        """Decorates a hook that changes no value. The values then go on as they came."""
        vars(hook)["only_reads"] = True
        return hook


class ActsOnLeaves(AgentModifier):
    """What `LeafModifier` and `BatchModifier` share: a copy for each leaf that fits."""

    keys: tuple[Path, ...] | None = None
    """The paths of the parts that it applies to; None for all."""
    takes = "a space that it fits"
    """What `fits` accepts, in words, for the error message."""
    leaf_path: Path = ()
    """Where in the whole value this copy's leaf is."""

    def __init__(
        self, *, keys: Iterable[Any] | None = None, agents: Iterable[Hashable] | None = None
    ) -> None:
        super().__init__(agents=agents)
        self.keys = key_paths(self, keys)

    def fits(self, space: Space) -> bool:
        """Whether to act on this leaf."""
        return True

    def chosen_leaves(self, space: Space) -> dict[Path, Space]:
        """The leaves of `space` that this modifier acts on."""
        chosen: dict[Path, Space] = {}
        for start in self.keys or [()]:
            fitting = {
                path: leaf
                for path, leaf in leaves(keyed_part(self, space, start), start)
                if not self._is_mask(path[len(start) :], leaf, space) and self.fits(leaf)
            }
            if not fitting:
                where = f" at {path_text(start)}" if start else ""
                raise self.unfit(
                    space,
                    f"it needs {self.takes}{where}. Convert the space first, or choose what to "
                    "modify with keys=[...] or agents=[...]",
                )
            chosen |= fitting
        return chosen

    def _is_mask(self, path: Path, leaf: Space, whole: Space) -> bool:
        if not path or whole is not self.inner_observation_space:
            return MASK in path
        return MASK in path or is_foreign_mask(path[-1], leaf, self.inner_action_space)


def key_paths(modifier: AgentModifier, keys: Iterable[Any] | None) -> tuple[Path, ...] | None:
    """A `keys` argument as paths."""
    if keys is None:
        return None
    named = several(f"{type(modifier).__name__}'s keys", keys)
    return tuple(tuple(key) if isinstance(key, (tuple, list)) else (key,) for key in named)


def keyed_part(modifier: AgentModifier, space: Space, path: Path) -> Space:
    """The part of `space` that one of a modifier's `keys` names."""
    if not has_part(space, path):
        raise modifier.unfit(space, f"it has no {path_text(path)}. Correct keys=[...]")
    return part_at(space, path)


def checked_space(space: object, user: str, side: str, agent: Hashable) -> Space:
    """What a space hook has returned, if it is a space."""
    if not isinstance(space, Space):
        raise TypeError(
            f"{user} gave {space!r} as the {side} space of agent {agent!r}; it must return a "
            "Gymnasium space"
        )
    return space

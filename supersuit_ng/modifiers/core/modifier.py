"""`Modifier` and `LeafModifier`: the classes that transforms are written against."""

import copy
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from gymnasium.spaces import Space

from ..._util.arguments import several
from ..._util.descriptions import Described
from ...spaces.compare import AgentSpaces
from ...spaces.fitting import Fit
from ...spaces.masks import MASK, is_foreign_mask
from ...spaces.tree import Path, has_part, leaves, part_at, path_text
from ..statistics import StatisticsStore
from .context import AgentContext, EnvContext

T = TypeVar("T")

Agents = Iterable[Hashable] | None
"""The agents, or types of agents, that a modifier applies to; None for all."""
Keys = Iterable[Any] | None
"""The parts of a Dict or Tuple that a modifier applies to; None for all."""

HOOKS = ("action", "observation", "remember", "reward", "info", "reset", "end")


class Roster(dict[Hashable, AgentSpaces]):
    """The spaces that one modifier is given, for every possible agent that it applies to."""

    def __init__(self, spaces: Mapping[Hashable, AgentSpaces]) -> None:
        super().__init__(spaces)
        self._results: dict[Hashable, Any] = {}

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, worked out by the first agent's copy that asks and shared by the rest."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]


class BaseModifier(Described):
    """What `Modifier` and `JointModifier` share."""

    frozen = False
    """Set by `freeze`: learn nothing while it is true."""

    _position: int
    """How many steps of the stack lie further in."""

    def state_dict(self) -> dict[str, Any]:
        """What has been learned, for checkpoints: arrays, numbers, text, lists and dicts."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take on what `state_dict` returned. Raise `ValueError` if it doesn't fit."""

    def clone(self) -> Self:
        """A copy for one agent or env. Override it to share something large between them."""
        return copy.deepcopy(self)


class Modifier(BaseModifier):
    """A transform that knows no env. Override only the hooks for what changes.

    Each agent gets its own copy, so state on `self` is that agent's alone. Within a step the
    hooks run in the order `action`, `reward`, `observation`, `remember`, `end`, `info`. Each gets
    its own copy of the arrays and containers in its argument, to write into or to keep.
    `agents` limits the modifier to the agents named, or to types of them, such as "red" for "red_0"
    and "red_1". A subclass need not call `__init__`.

    Reading an observation again, freezing and loading never repeat `remember`. If any modifier of
    an AEC env has a `state_dict`, an episode's first turn is observed when it is first read, so
    that it shows what was loaded after the reset. An agent that has yet to join is read through
    throwaway copies.

    Args:
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> class Halve(ss.Modifier):
    ...     def observation_space(self, space):
    ...         return gymnasium.spaces.Box(space.low / 2, space.high / 2)
    ...     def observation(self, obs):
    ...         return obs / 2
    >>> ss.wrap(gymnasium.make("Pendulum-v1"), Halve()).observation_space.high.tolist()
    [0.5, 0.5, 4.0]
    """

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
    """Set this if your `info` uses `latest_observation`."""
    shares_state = False
    """Set this if `state_dict` covers all agents, through `shared_state`. It is saved once."""
    idle_hooks: Collection[str] = ()
    """List hooks that do nothing for this agent, to have them skipped. A space hook can set it."""

    # What an agent's copy can read, from its first space hook on.
    agent: Hashable
    """The agent that this copy belongs to."""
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
    """One dict for the copies of all agents of one env; with `shares_state`, of all envs."""
    latest_observation: Any
    """With `reads_observation`: what `observation` was last given."""

    _contexts: Sequence[AgentContext] = (AgentContext(None, 0, EnvContext()),)
    """Whom it works for: one agent, unless it is a `SlotModifier`."""
    _slots = np.arange(1)
    """The number of each of those."""
    _only_reads_actions = False
    """Its `action` hook changes nothing, so the env gets actions in whatever form they came."""

    def __init__(self, *, agents: Iterable[Hashable] | None = None) -> None:
        if agents is not None:
            self.agents = several(f"{type(self).__name__}'s agents", agents)

    def observation_space(self, space: Any) -> Space:
        """The outer observation space. Also the place to check and to precompute."""
        return space

    def action_space(self, space: Any) -> Space:
        """The outer action space. It is called before `observation_space`."""
        return space

    def observation(self, obs: Any) -> Any:
        """The observation to hand out. Called on every read, so it changes no state."""
        return obs

    def remember(self, obs: Any) -> None:
        """Called once for each turn of the agent, after `observation`, with the same input."""

    def action(self, action: Any) -> Any:
        """The action to pass inwards, which is then given the types of the inner space.

        The `None` of a finished agent does not come here.
        """
        return action

    def reward(self, reward: Any) -> Any:
        """The reward to hand out. On an AEC env it is called after any agent's action."""
        return reward

    def info(self, info: dict[str, Any]) -> dict[str, Any]:
        """The info to hand out. It changes no state, and returns a new dict to add a key."""
        return info

    def reset(self) -> None:
        """Called when the agent's episode starts, which for a latecomer is when it joins."""

    def end(self, terminated: bool, truncated: bool) -> None:
        """Called when the agent's episode ends; not if the env is reset before that."""

    @property
    def rng(self) -> np.random.Generator:
        """This agent's and modifier's own stream, which follows from the reset's seed."""
        return self._contexts[0].stream(self._position)

    @property
    def latest_info(self) -> dict[str, Any]:
        """The agent's present info, as the layers inside this one give it."""
        return self._contexts[0].info_before(self._position)

    @property
    def agent_is_done(self) -> bool:
        """In `info`: whether the agent is terminated or truncated."""
        return self._contexts[0].done

    def _prepare(self, env: EnvContext) -> None:
        """Called once, before the agents' copies are made."""

    def _needs_new_spaces(self, env: EnvContext) -> bool:
        """Asked after each reset that has changed no inner space."""
        return self.spaces_vary

    def _statistics_in(self, shared_state: dict[Any, Any]) -> StatisticsStore | None:
        """The running statistics that its copies keep there, if any."""
        return None

    def _fits(self, space: Space) -> Mapping[Path, Fit | None]:
        """What a built-in modifier relies on in the observations of `space`, by path."""
        return {}

    def _action_mask(self, mask: Any) -> Any:
        """The mask for the outer actions, from a built-in modifier that changes those."""
        return mask

    def unfit(self, space: Space, advice: str) -> ValueError:
        """An error to raise from a space hook, naming this modifier, the agent and the space."""
        return ValueError(
            f"{type(self).__name__} can't take the space {space} of agent {self.agent!r}: {advice}"
        )


class LeafModifier(Modifier):
    """A modifier written for one array, which then works on Dict and Tuple spaces too.

    A leaf is a part of such a space that has no parts itself. Each leaf that `fits` gets a copy
    of its own, whose space, `observation`, `remember` and `action` hooks see only that leaf. An
    `action_mask` is left alone, as is a 0/1 part of the actions' size under a key such as "mask"
    or "avail_actions". `keys` picks parts instead: each is a key, a Tuple's index, or a tuple of
    these that leads further in.
    A space or a key in which no leaf fits is a `ValueError`.

    Args:
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> class Negate(ss.LeafModifier):
    ...     takes = "a Box"
    ...     def fits(self, space):
    ...         return isinstance(space, gymnasium.spaces.Box)
    ...     def observation_space(self, space):
    ...         return gymnasium.spaces.Box(-space.high, -space.low, dtype=space.dtype)
    ...     def observation(self, obs):
    ...         return -obs
    >>> env = ss.wrap(pettingzoo.make("aec", "classic/tictactoe-v3"), Negate())
    >>> env.observation_space("player_1")["observation"]
    Box(-1, 0, (3, 3, 2), int8)
    """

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


def key_paths(modifier: Modifier, keys: Iterable[Any] | None) -> tuple[Path, ...] | None:
    """A `keys` argument as paths."""
    if keys is None:
        return None
    named = several(f"{type(modifier).__name__}'s keys", keys)
    return tuple(tuple(key) if isinstance(key, (tuple, list)) else (key,) for key in named)


def keyed_part(modifier: Modifier, space: Space, path: Path) -> Space:
    """The part of `space` that one of a modifier's `keys` names."""
    if not has_part(space, path):
        raise modifier.unfit(space, f"it has no {path_text(path)}. Correct keys=[...]")
    return part_at(space, path)


def is_built_in(step: object) -> bool:
    """Whether its class is one of ours, and no user's subclass."""
    return type(step).__module__.startswith("supersuit_ng.")


def overrides(modifier: BaseModifier, *hooks: str) -> bool:
    """Whether `modifier` has a version of its own of any of these hooks."""
    return not all(_is_default(getattr(modifier, hook)) for hook in hooks)


def _is_default(hook: object) -> bool:
    owner, _, _ = getattr(hook, "__qualname__", "").partition(".")
    is_ours = str(getattr(hook, "__module__", None)).startswith("supersuit_ng.")
    return is_ours and owner in ("BaseModifier", "Modifier", "SlotModifier", "JointModifier")

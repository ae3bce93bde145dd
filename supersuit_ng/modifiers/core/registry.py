"""`ModifierRegistry`: the modifiers of one wrapper, who is in play, and the space caches."""

import zlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from ..._util.descriptions import set_wrapped
from ..._util.names import AgentSelection, label, no_possible_agents_error, unknown_agent_error
from ...spaces.compare import AgentSpaces
from .adapting import as_batch_modifier
from .base import AgentModifier, BaseModifier, template_of
from .batch_modifier import BatchModifier
from .context import EnvContext
from .copies import ModifierCopies
from .derivation import Derivation
from .selection import SelectedAgents, Selection
from .space_cache import CachedSpaces

# How many agents outside `possible_agents` keep their space objects while out of play.
_MOST_ABSENT_SPACES = 256
_ONLY_ENV = np.zeros(1, np.intp)


class _Selections(dict[tuple[Hashable, ...], SelectedAgents]):
    """Most steps have the very agents that an earlier one had."""

    def __init__(self, envs: EnvContext) -> None:
        self._envs = envs
        self._size = 0

    def __missing__(self, agents: tuple[Hashable, ...]) -> SelectedAgents:
        self._size += len(agents) + 1
        if self._size > 16 * len(self._envs.columns) + 256:
            self.clear()
            self._size = len(agents)
        self[agents] = SelectedAgents(self._envs, agents)
        return self[agents]


class ModifierRegistry:
    """Gives each agent its own state in each modifier, and owns the space caches.

    The wrapper classes hold one as `registry`. The state of `possible_agents` lasts as long as the
    registry; that of others is made when the agent is met and freed when it leaves. `reset`
    invalidates every cached space; one that comes out exactly as it was stays the same object, and
    is not reseeded. (Of other agents than `possible_agents`, the 256 that left last keep theirs.) A
    new space is seeded from the last reset's seed and the agent. One that no modifier changes is
    the env's own.

    An agent outside `possible_agents` is a stranger. `meet` gives it slots, `admit` also counts it
    as `live`, and `start` also begins its episode. It gets copies of the modifiers for itself,
    except that strangers share a copy that `takes_newcomers`.

    Args:
        modifiers: Innermost first.
        observation_space: Gives an agent's inner observation space.
        action_space: Gives its inner action space.
        possible_agents: The env's, if it has any.
        depth: How many modifiers lie further in, so that no two share a random stream.
        envs: From the wrapper classes: what the modifiers read infos and masks through.

    >>> box = gymnasium.spaces.Box(0, 1, (3,))
    >>> registry = ss.ModifierRegistry([ss.FrameStack(2)], lambda a: box, lambda a: box, ["a"])
    >>> stacked = registry.observation_space("a")
    >>> registry.reset(0, ["a"])
    >>> stacked.shape, registry.observation_space("a") is stacked
    ((6,), True)
    """

    modifiers: list[Any]
    """The modifiers as they were given, innermost first. They belong to no agent."""

    def __init__(
        self,
        modifiers: Iterable[BaseModifier],
        observation_space: Callable[[Hashable], Space],
        action_space: Callable[[Hashable], Space],
        possible_agents: Iterable[Hashable] | None = None,
        depth: int = 0,
        *,
        envs: EnvContext | None = None,
    ) -> None:
        agents = None if possible_agents is None else list(possible_agents)
        self.envs = envs or EnvContext()
        self.depth = depth
        self.has_possible_agents = agents is not None
        self.modifiers = [self._template(given, agents) for given in modifiers]
        self.batch_modifiers = [self._prepared(own, agents) for own in self.modifiers]
        """Each of `modifiers`, or the adapter that runs it."""
        self.sees_all_agents = any(own.sees_all_agents for own in self.batch_modifiers)
        if self.sees_all_agents and len(self.modifiers) > 1:
            raise TypeError(
                "a modifier that sees all agents needs a wrapper of its own: use wrap()"
            )
        self.copies: list[ModifierCopies] = []
        """Those that serve the possible agents, innermost first."""
        self.hooks: set[str] = set()
        """The names of those that any agent has ever had."""
        self.selections = _Selections(self.envs)
        """For a tuple of agents that are possible ones, in play, or `met`."""
        self.live: dict[Any, None] = {}
        """The agents in play, in a single env."""
        self._roster: dict[Any, CachedSpaces] = {}
        self._strangers: dict[Any, CachedSpaces] = {}
        """The agents outside `possible_agents` that have slots just now."""
        self._absent: OrderedDict[Hashable, CachedSpaces] = OrderedDict()
        self._inner_getters = (observation_space, action_space)
        self._episode = 0
        self._arrivals = 0
        self._derive_roster(agents or [])
        self.state_space: Space | None = None
        """The outer one, if the modifier changes the state."""
        if self.may_have("states"):
            own = self.copies[-1].whole
            self.state_space = own.state_space(self.envs.views.state_space(own.modifier_name))

    def _template(self, given: BaseModifier, agents: list[Hashable] | None) -> BaseModifier:
        name = as_batch_modifier(given).modifier_name
        template = template_of(given)
        if isinstance(template, AgentModifier) and template.agents is not None:
            template.agents = AgentSelection(template.agents).among(
                f"{name}'s agents=[...]", agents
            )
        return template

    def _prepared(self, template: BaseModifier, agents: list[Hashable] | None) -> BatchModifier:
        own = as_batch_modifier(template)
        if (own.needs_roster or own.without_possible_agents) and agents is None:
            raise no_possible_agents_error(own.modifier_name, own.without_possible_agents)
        if own.has_hook("states") and not own.sees_all_agents:
            raise TypeError(f"{own.modifier_name} has a states hook, so set sees_all_agents = True")
        own.prepare(self.envs.views, agents)
        set_wrapped(template, True)
        return own

    def may_have(self, hook: str) -> bool:
        """Whether any modifier has that hook, even if no agent has needed it yet."""
        return any(own.has_hook(hook) for own in self.batch_modifiers)

    def states(self, states: Any, is_turn: bool) -> Any:
        """A batch of states after the modifier that gives the `state_space`."""
        return self.copies[-1].whole.states(states, is_turn)

    def is_possible(self, agent: Hashable) -> bool:
        """Whether an agent is one of `possible_agents`."""
        return agent in self._roster

    def has_info_hooks(self, agent: Hashable) -> bool:
        """Whether any modifier changes the infos of an agent that has slots."""
        return any(["infos" in own.hooks for own in self.envs.modifiers_of[agent]])

    def position_of(self, modifier: BaseModifier) -> int:
        """How many steps of the stack lie inside one of `modifiers`."""
        return self.depth + list(map(id, self.modifiers)).index(id(modifier))

    def shared_state(self, modifier: BaseModifier) -> dict[Any, Any]:
        """The `shared_state` that its copies have, in the first env."""
        return self.envs.shared_states[self.position_of(modifier), 0]

    def copies_of(self, modifier: BaseModifier) -> list[BatchModifier]:
        """The working copies of one of `modifiers`, or of its adapter."""
        template = self.batch_modifiers[self.position_of(modifier) - self.depth]
        every = (own for own in self.all_copies() if own.template is template)
        return [working for own in every for working in own.working_copies()]

    def all_copies(self) -> list[Any]:
        """`copies`, and those of agents outside `possible_agents`."""
        of_strangers = (own for agent in self._strangers for own in self.envs.modifiers_of[agent])
        return list(dict.fromkeys([*self.copies, *of_strangers]))

    def observation_space(self, agent: Hashable) -> Space:
        """The agent's outer observation space."""
        return self._space(agent, 0)

    def action_space(self, agent: Hashable) -> Space:
        """The agent's outer action space."""
        return self._space(agent, 1)

    def reset(self, seed: int | None, possible_agents: Iterable[Hashable] | None) -> None:
        """Follow a reset of the env: nobody is in play, and every cached space is stale."""
        self._episode += 1
        self.live = {}
        if self._strangers:
            self.forget_absent(trim=False)
        self.envs.reseed(0, seed)
        if seed is not None:
            self._arrivals = 0
        agents = [] if possible_agents is None else list(possible_agents)
        if agents != list(self._roster) or self._are_spaces_stale():
            self._derive_roster(agents)

    def begin_episodes(self, env_ids: np.ndarray, everyone: Selection, present: Selection) -> None:
        """Start new episodes in some envs, which have the slots `everyone`."""
        self.envs.clear_flags(env_ids)
        present.enter()
        for own in self.all_copies() if "reset_envs" in self.hooks else ():
            for hook in own.hooks.get("reset_envs", ()):
                hook(env_ids)
        everyone.tell("reset")

    def begin_episode(self, agents: Iterable[Hashable]) -> None:
        """`begin_episodes` for a single env, in which these agents are now in play."""
        present = self.admit(agents) or self.selections[()]
        everyone = self.selections[(*self._roster, *self._strangers)]
        self.begin_episodes(_ONLY_ENV, everyone, present)

    def admit(self, agents: Iterable[Hashable]) -> SelectedAgents | None:
        """Those of these agents that are not `live`, and now are. They have yet to `enter`."""
        joining = tuple([agent for agent in agents if agent not in self.live])
        if not joining:
            return None
        self._add_strangers(joining, are_joining=True)
        self.live.update(dict.fromkeys(joining))
        return self.selections[joining]

    def start(self, agents: Iterable[Hashable]) -> None:
        """Begin the episodes of those of these agents that are not in play."""
        if (joining := self.admit(agents)) is not None:
            joining.join()

    def meet(self, agents: Iterable[Hashable]) -> None:
        """Give agents out of play slots until `forget_absent`, if they have none."""
        if strangers := self._add_strangers(agents, are_joining=False):
            self.selections[strangers].tell("reset")

    def release(self, agents: Iterable[Hashable]) -> None:
        """Take agents out of play, if they are in."""
        for agent in [agent for agent in agents if agent in self.live]:
            del self.live[agent]
            self.envs.is_playing[0, self.envs.columns[agent]] = False
            self.envs.is_done[0, self.envs.columns[agent]] = True
        if self._strangers:
            self.forget_absent()

    def forget_absent(self, trim: bool = True) -> None:
        """Free the slots of the agents outside `possible_agents` that are not in play."""
        shared = set()
        for agent in [agent for agent in self._strangers if agent not in self.live]:
            for own in self._shared_copies.intersection(self.envs.modifiers_of[agent]):
                del own.inner[agent]
                shared.add(own)
            self.envs.remove_agent(agent)
            self._absent[agent] = self._strangers.pop(agent)
            self.selections.clear()
        for own in shared:
            own.attach()
        if trim:
            self._trim_absent()

    def _trim_absent(self) -> None:
        while len(self._absent) > _MOST_ABSENT_SPACES:
            self._absent.popitem(last=False)

    def _add_strangers(self, agents: Iterable[Hashable], are_joining: bool) -> tuple[Hashable, ...]:
        strangers = tuple([agent for agent in agents if agent not in self.envs.columns])
        shared = set()
        try:
            for agent in strangers:
                shared |= self._add_stranger(agent)
                self._arrivals += are_joining
        finally:
            for own in shared:
                own.attach()
                self.selections.clear()
        return strangers

    def _add_stranger(self, agent: Hashable) -> set[ModifierCopies]:
        """Give an agent copies of its own, or a place in others'. Returns the latter."""
        cached = self._absent.pop(agent, None) or CachedSpaces()
        self.envs.add_agent(agent, len(self._roster) + self._arrivals)
        try:
            copies = self._derive({agent: cached}, has_roster=False).copies
        except BaseException:
            self.envs.remove_agent(agent)
            raise
        shared = {(own.order, own.key): own for own in self._shared_copies}
        for place, own in enumerate(copies):
            if own.whole.takes_newcomers:
                copies[place] = shared.get((own.order, own.key), own)
                copies[place].inner.update(own.inner)
                self._shared_copies.add(copies[place])
        self.envs.modifiers_of[agent] = copies
        self._strangers[agent] = cached
        return self._shared_copies.intersection(copies)

    def _space(self, agent: Hashable, side: int) -> Space:
        cached = self._roster.get(agent) or self._strangers.get(agent) or self._while_absent(agent)
        outer = cached.outer[side]
        return self._inner_getters[side](agent) if outer is None else outer

    def _while_absent(self, agent: Hashable) -> CachedSpaces:
        cached = self._absent.get(agent) or CachedSpaces()
        if cached.episode != self._episode or not cached.follows_from(self._inner(agent)):
            self._derive({agent: cached}, has_roster=False)
        self._absent[agent] = cached
        self._absent.move_to_end(agent)
        self._trim_absent()
        return cached

    def _inner(self, agent: Hashable) -> AgentSpaces:
        observation_space, action_space = self._inner_getters
        return AgentSpaces(observation_space(agent), action_space(agent))

    def _are_spaces_stale(self) -> bool:
        may_vary = [own.spaces_vary for own in self.batch_modifiers]
        if any(may_vary) or self.envs.has_new_state_space():
            return True
        return not all([own.follows_from(self._inner(a)) for a, own in self._roster.items()])

    def _derive_roster(self, agents: list[Hashable]) -> None:
        """Padding makes one agent's space depend on the others', so all are derived together."""
        self._roster = {agent: self._roster.get(agent) or CachedSpaces() for agent in agents}
        self.envs.set_agents(agents)
        self.selections.clear()
        self.copies = self._derive(self._roster, has_roster=True).copies
        self._shared_copies = {own for own in self.copies if own.whole.takes_newcomers}
        """The copies that take in newcomers."""
        self.envs.modifiers_of = {agent: [] for agent in agents}
        for own in self.copies:
            for agent in own.inner:
                self.envs.modifiers_of[agent].append(own)

    def _derive(self, caches: dict[Any, CachedSpaces], has_roster: bool) -> Derivation:
        for agent, cached in caches.items():
            cached.forget_inner()
            for own in () if has_roster else self.batch_modifiers:
                if own.needs_roster and (own.agents is None or agent in own.agents):
                    raise unknown_agent_error(own.modifier_name, agent)
        inner = {agent: self._inner(agent) for agent in caches}
        known = self.copies if has_roster else ()
        derived = Derivation(self.batch_modifiers, self.depth, self.envs, inner, has_roster, known)
        self.mask_place = derived.mask_place
        self.hooks.update(name for own in derived.copies for name in own.hooks)
        for agent, cached in caches.items():
            cached.update(inner[agent], derived.spaces[agent], partial(self._space_seed, agent))
            cached.episode = self._episode
        return derived

    def _space_seed(self, agent: Hashable, side: int) -> int:
        seeds = self.envs.seeds[0]
        return seeds.integer(self.depth, 1 + side, zlib.crc32(label(agent).encode()), seeds.resets)

"""`ModifierRegistry`: every agent's copies of a wrapper's modifiers, and the space caches."""

import itertools
import zlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial

from gymnasium.spaces import Space

from ..._util.names import check_known, label, no_possible_agents_error
from ...spaces.compare import AgentSpaces
from .batching import Batching
from .slot import Chain
from .context import AgentContext, EnvContext
from .modifier import Modifier, Roster, overrides
from .space_cache import CachedSpaces
from .stage import Template

# How many agents outside `possible_agents` keep their space objects while out of play.
_MOST_ABSENT_SPACES = 256


class ModifierRegistry:
    """Gives each agent its own copy of each modifier, and owns the space caches.

    The wrapper classes hold one as `registry`. `observation_space` and `action_space` give the
    inner spaces by agent. Copies for `possible_agents` last as long as the registry; others are
    made when the agent is met and freed when it leaves. `reset` invalidates every cached space;
    one that comes out exactly as it was stays the same object, and is not reseeded. (Of other
    agents than `possible_agents`, the 256 that left last keep theirs.) A new space is seeded from
    the last reset's seed and the agent. One that no modifier changes is the env's own. `depth`
    counts the modifiers further in, so that no two of a stack share a random stream.

    >>> box = gymnasium.spaces.Box(0, 1, (3,))
    >>> registry = ss.ModifierRegistry([ss.FrameStack(2)], lambda a: box, lambda a: box, ["a"])
    >>> stacked = registry.observation_space("a")
    >>> registry.reset(0, ["a"])
    >>> stacked.shape, registry.observation_space("a") is stacked
    ((6,), True)
    """

    def __init__(
        self,
        modifiers: Iterable[Modifier],
        observation_space: Callable[[Hashable], Space],
        action_space: Callable[[Hashable], Space],
        possible_agents: Iterable[Hashable] | None = None,
        depth: int = 0,
    ) -> None:
        self.templates = [Template(_checked(m), depth + i) for i, m in enumerate(modifiers)]
        self.context = EnvContext()
        self.permanent_chains: dict[Hashable, Chain] = {}
        """The chains of `possible_agents`."""
        self.live: dict[Hashable, Chain] = {}
        """The chains of the agents in play."""
        self.batching = Batching(self.live, self.templates)
        self.has_possible_agents = possible_agents is not None
        self.active: set[str] = set()
        """Which of "action", "observation", "check" and "info" any agent has ever needed."""
        self._depth = depth
        self._inner_getters = (observation_space, action_space)
        self._spaces: dict[Hashable, CachedSpaces] = {}
        self._absent_spaces: OrderedDict[Hashable, CachedSpaces] = OrderedDict()
        self._spaces_vary = any(modifier.spaces_vary for modifier in self.modifiers)
        self._is_frozen = any(modifier.frozen for modifier in self.modifiers)
        self._is_paused = False
        self._episode = 0
        self._arrivals = 0
        agents = None if possible_agents is None else list(possible_agents)
        for modifier in self.modifiers:
            _check_agents(modifier, agents)
        self._refresh_permanent(agents or [])

    @property
    def modifiers(self) -> list[Modifier]:
        """The modifiers as they were given, innermost first. They belong to no agent."""
        return [template.modifier for template in self.templates]

    def uses(self, *hooks: str) -> bool:
        """Whether any modifier has one of these hooks."""
        return any(overrides(modifier, *hooks) for modifier in self.modifiers)

    def copies(self) -> Iterator[Modifier]:
        """Every agent's copy of every modifier. From then on none is batched: they stay current."""
        self.batching.switch_off()
        return self._copies()

    @property
    def is_frozen(self) -> bool:
        """Whether the modifiers learn nothing just now."""
        return self._is_frozen or self._is_paused

    def set_frozen(self, frozen: bool) -> None:
        """Stop or resume learning, for agents yet to be born too."""
        self._is_frozen = frozen
        self._tell_of_freezing()

    def set_paused(self, paused: bool) -> None:
        """Stop learning for a while, and afterwards be frozen only if that was asked for."""
        self._is_paused = paused
        self._tell_of_freezing()

    def _tell_of_freezing(self) -> None:
        self.batching.stop()
        for modifier in (*self.modifiers, *self._copies()):
            modifier.frozen = self.is_frozen

    def _copies(self) -> Iterator[Modifier]:
        for chain in (self.permanent_chains | self.live).values():
            for stage in chain.stages.values():
                yield from (modifier for *_, modifier in stage.copies())

    def observation_space(self, agent: Hashable) -> Space:
        """The agent's outer observation space."""
        return self._space(agent, 0)

    def action_space(self, agent: Hashable) -> Space:
        """The agent's outer action space."""
        return self._space(agent, 1)

    def reset(self, seed: int | None, possible_agents: Iterable[Hashable] | None) -> None:
        """Follow a reset of the env: nobody is in play, and every cached space is stale."""
        self.batching.stop()
        self._episode += 1
        self.context.seeds.reset(seed)
        for agent in list(self.live):
            self.release(agent, trim=False)
        if seed is not None:
            self._arrivals = 0
            for chain in self.permanent_chains.values():
                chain.context.streams.clear()
        self._refresh_permanent([] if possible_agents is None else list(possible_agents))

    def start(self, agent: Hashable) -> Chain:
        """Bring an agent into play."""
        chain = self.permanent_chains.get(agent)
        if chain is None:
            self.batching.forget_plan()
            cached = self._absent_spaces.pop(agent, None) or CachedSpaces()
            chain = self._temporary_chain(agent, cached)
            self._arrivals += 1
            self._spaces[agent] = cached
        self.live[agent] = chain
        chain.start(self._episode)
        return chain

    def release(self, agent: Hashable, trim: bool = True) -> None:
        """Take an agent out of play, if it is in."""
        chain = self.live.pop(agent, None)
        if chain is None:
            return
        chain.playing = False
        if agent not in self.permanent_chains:
            chain.free()
            self._absent_spaces[agent] = self._spaces.pop(agent)
            if trim:
                self._trim_absent_spaces()

    def absent_chain(self, agent: Hashable, hook: str) -> Chain:
        """A chain through which to run `hook` for an agent that has left, or has yet to join."""
        chain = self.permanent_chains.get(agent) or self._temporary_chain(agent, CachedSpaces())
        return chain if self.has_played(chain) else chain.preview(hook)

    def has_played(self, chain: Chain) -> bool:
        """Whether this agent has been in play since the last reset."""
        return chain.episode == self._episode

    def _space(self, agent: Hashable, side: int) -> Space:
        cached = self._spaces.get(agent) or self._spaces_while_absent(agent)
        outer = cached.outer[side]
        return self._inner_getters[side](agent) if outer is None else outer

    def _spaces_while_absent(self, agent: Hashable) -> CachedSpaces:
        cached = self._absent_spaces.get(agent) or CachedSpaces()
        if cached.episode != self._episode or not cached.follows_from(self._inner(agent)):
            self._temporary_chain(agent, cached).free()
        self._absent_spaces[agent] = cached
        self._absent_spaces.move_to_end(agent)
        self._trim_absent_spaces()
        return cached

    def _trim_absent_spaces(self) -> None:
        while len(self._absent_spaces) > _MOST_ABSENT_SPACES:
            self._absent_spaces.popitem(last=False)

    def _inner(self, agent: Hashable) -> AgentSpaces:
        observation_space, action_space = self._inner_getters
        return AgentSpaces(observation_space(agent), action_space(agent))

    def _new_chain(self, agent: Hashable, serial: int) -> Chain:
        return Chain(AgentContext(agent, serial, self.context), self.templates)

    def _temporary_chain(self, agent: Hashable, cached: CachedSpaces) -> Chain:
        """A new chain for an agent outside `possible_agents`."""
        chain = self._new_chain(agent, len(self.permanent_chains) + self._arrivals)
        for stage in chain.stages.values():
            if stage.modifier.needs_roster:
                name = type(stage.modifier).__name__
                raise ValueError(f"{name} met agent {agent!r}, which is not in possible_agents")
        self._derive({agent: chain}, {agent: cached}, are_possible_agents=False)
        return chain

    def _refresh_permanent(self, possible_agents: list[Hashable]) -> None:
        if possible_agents != list(self.permanent_chains):
            self.permanent_chains = {
                agent: self.permanent_chains.get(agent) or self._new_chain(agent, i)
                for i, agent in enumerate(possible_agents)
            }
            for serial, chain in enumerate(self.permanent_chains.values()):
                chain.context.serial = serial
            self._spaces = {
                agent: self._spaces.get(agent) or CachedSpaces() for agent in possible_agents
            }
        elif not self._spaces_vary and all(
            cached.follows_from(self._inner(agent)) for agent, cached in self._spaces.items()
        ):
            return
        self.batching.forget_plan()
        # Padding makes one agent's space depend on the others', so all are derived together.
        self._derive(self.permanent_chains, self._spaces, are_possible_agents=True)

    def _derive(
        self,
        chains: dict[Hashable, Chain],
        caches: dict[Hashable, CachedSpaces],
        are_possible_agents: bool,
    ) -> None:
        for cached in caches.values():
            cached.forget_inner()
        inner = {agent: self._inner(agent) for agent in chains}
        spaces = dict(inner)
        for template in self.templates:
            subjects = {agent: spaces[agent] for agent in chains if template.applies_to(agent)}
            roster = Roster(subjects if are_possible_agents else {})
            for agent, given in subjects.items():
                spaces[agent] = chains[agent].stages[template.position].derive(given, roster)
        for agent, chain in chains.items():
            chain.compile()
            needs = chain.action_hooks, chain.observers, chain.first_check, chain.info_hooks
            self.active.update(
                itertools.compress(("action", "observation", "check", "info"), needs)
            )
            caches[agent].update(inner[agent], spaces[agent], partial(self._space_seed, agent))
            caches[agent].episode = self._episode

    def _space_seed(self, agent: Hashable, side: int) -> int:
        seeds = self.context.seeds
        return seeds.integer(self._depth, 1 + side, zlib.crc32(label(agent).encode()), seeds.resets)


def _checked(modifier: Modifier) -> Modifier:
    if not isinstance(modifier, Modifier):
        raise TypeError(f"expected a Modifier, not {modifier!r}; wrap() takes other wrappers too")
    return modifier


def _check_agents(modifier: Modifier, possible_agents: list[Hashable] | None) -> None:
    name = type(modifier).__name__
    if (modifier.needs_roster or modifier.without_possible_agents) and possible_agents is None:
        raise no_possible_agents_error(name, modifier.without_possible_agents)
    check_known(f"{name}'s agents=[...]", modifier.agents or (), possible_agents)

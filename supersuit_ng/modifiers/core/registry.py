"""`ModifierRegistry`: the slots of a wrapper's agents, and the space caches."""

import zlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from gymnasium.spaces import Space

from ..._util.names import AgentSelection, label, no_possible_agents_error, unknown_agent_error
from ...spaces.compare import AgentSpaces
from ...spaces.tree import path_text
from ...spaces.values import ByAgent
from ..statistics import StatisticsStore
from .base_registry import BaseRegistry
from .context import AgentContext, EnvContext
from .derivation import derive
from .modifier import Modifier, overrides
from .passes import plan_passes
from .slot import Slot
from .slot_batch import SlotBatch, batches_of
from .space_cache import CachedSpaces

# How many agents outside `possible_agents` keep their space objects while out of play.
_MOST_ABSENT_SPACES = 256


class ModifierRegistry(BaseRegistry[Modifier]):
    """Gives each agent its own state in each modifier, and owns the space caches.

    The wrapper classes hold one as `registry`. The state of `possible_agents` lasts as long as the
    registry; that of others is made when the agent is met and freed when it leaves. `reset`
    invalidates every cached space; one that comes out exactly as it was stays the same object, and
    is not reseeded. (Of other agents than `possible_agents`, the 256 that left last keep theirs.) A
    new space is seeded from the last reset's seed and the agent. One that no modifier changes is
    the env's own.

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

    def __init__(
        self,
        modifiers: Iterable[Modifier],
        observation_space: Callable[[Hashable], Space],
        action_space: Callable[[Hashable], Space],
        possible_agents: Iterable[Hashable] | None = None,
        depth: int = 0,
        *,
        envs: Sequence[EnvContext] = (),
    ) -> None:
        agents = None if possible_agents is None else list(possible_agents)
        self.envs = envs or [EnvContext()]
        self.context = self.envs[0]
        templates = [self._template(own, depth + i, agents) for i, own in enumerate(modifiers)]
        super().__init__(templates, len(self.envs))
        self.slots: list[dict[Hashable, Slot]] = [{} for _ in self.envs]
        """Those of `possible_agents`, by env."""
        self.live: dict[Hashable, Slot] = {}
        """Those of the agents in play. A vector env keeps track of its own."""
        self.passes: dict[str, list[Any]] = {}
        """For each hook that takes batches, and that any slot has ever had."""
        self.changes_infos = False
        """Whether any slot has ever had an "info" hook."""
        self._positions: dict[str, set[int]] = {}
        self._last_batches: dict[str, tuple[list[Slot | None], list[SlotBatch]]] = {}
        self._has_possible_agents = agents is not None
        self._depth = depth
        self.mask_place = self.context.mask_place
        """What these modifiers have made of the observation's mask, for any agent."""
        self._inner_getters = (observation_space, action_space)
        self._spaces: dict[Hashable, CachedSpaces] = {}
        self._absent_spaces: OrderedDict[Hashable, CachedSpaces] = OrderedDict()
        self._episode = 0
        self._arrivals = 0
        self._refresh_slots(agents or [])

    def _template(self, given: Modifier, position: int, agents: list[Hashable] | None) -> Modifier:
        """The copy from which the agents' copies are made."""
        if not isinstance(given, Modifier):
            raise TypeError(f"expected a Modifier, not {given!r}; wrap() takes other wrappers too")
        name = type(given).__name__
        if (given.needs_roster or given.without_possible_agents) and agents is None:
            raise no_possible_agents_error(name, given.without_possible_agents)
        template = given.clone()
        template._position = position
        if template.agents is not None:
            template.agents = AgentSelection(template.agents).among(
                f"{name}'s agents=[...]", agents
            )
        template._prepare(self.context)
        learned: dict[Any, Any] = {}  # One for all envs.
        for env in self.envs:
            env.shared_states[position] = learned if template.shares_state else {}
        return template

    def uses(self, *hooks: str) -> bool:
        """Whether any modifier has one of these hooks."""
        return any(overrides(modifier, *hooks) for modifier in self.modifiers)

    def _copies(self) -> Iterator[Modifier]:
        slots = [slot for by_agent in (*self.slots, self.live) for slot in by_agent.values()]
        for stage in dict.fromkeys(stage for slot in slots for stage in slot.stages.values()):
            yield from (modifier for *_, modifier in stage.copies())

    def statistics_of(self, modifier: Modifier) -> StatisticsStore | None:
        return modifier._statistics_in(self.context.shared_states[modifier._position])

    def learners_of(self, modifier: Modifier) -> dict[str, list[Modifier]]:
        if modifier.shares_state:
            reader = modifier.clone()
            reader.shared_state = self.context.shared_states[modifier._position]
            return {"shared": [reader]}
        if not self._has_possible_agents:
            raise ValueError(
                f"{type(modifier).__name__} learns for each agent, but the env has no "
                "possible_agents to save that for. Keep it in shared_state and set shares_state"
            )
        learners: dict[str, list[Modifier]] = {}
        for slots in self.slots:
            for agent, slot in slots.items():
                stage = slot.stages.get(modifier._position)
                for side, path, own in stage.working_copies() if stage else ():
                    key = f"{label(agent)} {side}{path_text(path)}".strip()
                    learners.setdefault(key, []).append(own)
        return learners

    def observation_space(self, agent: Hashable) -> Space:
        """The agent's outer observation space."""
        return self._space(agent, 0)

    def action_space(self, agent: Hashable) -> Space:
        """The agent's outer action space."""
        return self._space(agent, 1)

    def reset(self, seed: int | None, possible_agents: Iterable[Hashable] | None) -> None:
        """Follow a reset of the env: nobody is in play, and every cached space is stale."""
        self._episode += 1
        for agent in list(self.live):
            self.release(agent, trim=False)
        self.reseed(0, seed)
        if seed is not None:
            self._arrivals = 0
        self._refresh_slots([] if possible_agents is None else list(possible_agents))

    def reseed(self, env_id: int, seed: int | None) -> None:
        """Take note of a reset's seed. Without one, the random streams carry on."""
        self.envs[env_id].seeds.reset(seed)
        if seed is not None:
            for slot in self.slots[env_id].values():
                slot.context.streams.clear()

    def start(self, agents: Iterable[Hashable]) -> None:
        """Bring those of these agents into play that are not."""
        joining = []
        for agent in agents:
            if agent in self.live:
                continue
            slot = self.live[agent] = self.slots[0].get(agent) or self._arrive(agent)
            slot.begin(self._episode)
            if agent in self.slots[0]:
                joining.append(slot)
            else:
                slot.run("reset", None)
        if joining and "reset" in self.passes:
            self.run("reset", batches_of(joining))

    def _arrive(self, agent: Hashable) -> Slot:
        cached = self._absent_spaces.pop(agent, None) or CachedSpaces()
        slot = self._temporary_slot(agent, cached)
        self._arrivals += 1
        self._spaces[agent] = cached
        return slot

    def release(self, agent: Hashable, trim: bool = True) -> None:
        """Take an agent out of play, if it is in."""
        slot = self.live.pop(agent, None)
        if slot is not None and agent not in self.slots[0]:
            slot.free()
            self._absent_spaces[agent] = self._spaces.pop(agent)
            if trim:
                self._trim_absent_spaces()

    def absent_slot(self, agent: Hashable, hook: str) -> Slot:
        """A slot through which to run `hook` for an agent that has left, or has yet to join."""
        slot = self.slots[0].get(agent) or self._temporary_slot(agent, CachedSpaces())
        return slot if slot.episode == self._episode else slot.preview(hook)

    def has_left(self, slot: Slot) -> bool:
        """Whether this agent has been in play since the last reset, and is no longer."""
        return slot.episode == self._episode and slot.context.agent not in self.live

    def batches(self, hook: str, by_agent: ByAgent, slots: list[Slot | None]) -> list[SlotBatch]:
        """The values of these slots' agents, by group. Any None among them is left out."""
        last_slots, batches = self._last_batches.get(hook, (None, []))
        if slots != last_slots:
            batches = batches_of(slots)
            self._last_batches[hook] = slots, batches
        for batch in batches:
            batch.values = [*map(by_agent.__getitem__, batch.agents)]
        return batches

    def count(self, hook: str, batches: list[SlotBatch]) -> None:
        """Count the values for several runs at once. No earlier modifier may change them."""
        for each in self.passes.get(hook, ()):
            each.count(batches)

    def run(self, hook: str, batches: list[SlotBatch], is_counted: bool = False) -> None:
        """Take batches through all hooks of that name. With `is_counted`, `count` has had them."""
        for each in self.passes.get(hook, ()):
            each.run(batches, is_counted)

    def transformed(self, hook: str, by_agent: ByAgent, batches: list[SlotBatch]) -> ByAgent:
        """A new dict, after `run` on the `batches` of this one."""
        self.run(hook, batches)
        result = dict(by_agent)
        for batch in batches:
            result.update(zip(batch.agents, batch.results(hook)))  # noqa: B905
            batch.values = None
        return result

    def _space(self, agent: Hashable, side: int) -> Space:
        cached = self._spaces.get(agent) or self._spaces_while_absent(agent)
        outer = cached.outer[side]
        return self._inner_getters[side](agent) if outer is None else outer

    def _spaces_while_absent(self, agent: Hashable) -> CachedSpaces:
        cached = self._absent_spaces.get(agent) or CachedSpaces()
        if cached.episode != self._episode or not cached.follows_from(self._inner(agent)):
            self._temporary_slot(agent, cached).free()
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

    def _temporary_slot(self, agent: Hashable, cached: CachedSpaces) -> Slot:
        """A new slot, in a group of its own, for an agent outside `possible_agents`."""
        for modifier in self.modifiers:
            if modifier.needs_roster and (modifier.agents is None or agent in modifier.agents):
                raise unknown_agent_error(type(modifier).__name__, agent)
        slot = Slot(AgentContext(agent, len(self.slots[0]) + self._arrivals, self.context))
        self._derive([{agent: slot}], {agent: cached}, are_possible_agents=False)
        return slot

    def _refresh_slots(self, possible_agents: list[Hashable]) -> None:
        if possible_agents != list(self.slots[0]):
            self.slots = [
                {a: known.get(a) or Slot(AgentContext(a, 0, env)) for a in possible_agents}
                for known, env in zip(self.slots, self.envs, strict=True)
            ]
            for slots in self.slots:
                for serial, slot in enumerate(slots.values()):
                    slot.context.serial = serial
            self._spaces = {
                agent: self._spaces.get(agent) or CachedSpaces() for agent in possible_agents
            }
        elif not self._are_spaces_stale():
            return
        self._last_batches = {}
        # Padding makes one agent's space depend on the others', so all are derived together.
        self._derive(self.slots, self._spaces, are_possible_agents=True)

    def _are_spaces_stale(self) -> bool:
        if any(modifier._needs_new_spaces(self.context) for modifier in self.modifiers):
            return True
        return not all(own.follows_from(self._inner(agent)) for agent, own in self._spaces.items())

    def _derive(
        self,
        slots_by_env: list[dict[Hashable, Slot]],
        caches: dict[Hashable, CachedSpaces],
        are_possible_agents: bool,
    ) -> None:
        for cached in caches.values():
            cached.forget_inner()
        inner = {agent: self._inner(agent) for agent in caches}
        outer = derive(
            self.modifiers, slots_by_env, inner, are_possible_agents, self.context.mask_place
        )
        self.mask_place = max(
            (
                slot.stages[max(slot.stages)].mask_place
                for slot in slots_by_env[0].values()
                if slot.stages
            ),
            default=self.context.mask_place,
        )
        for agent, slot in slots_by_env[0].items():
            self._plan_for(slot)
            caches[agent].update(inner[agent], outer[agent], partial(self._space_seed, agent))
            caches[agent].episode = self._episode

    def _plan_for(self, slot: Slot) -> None:
        """Have the passes cover all of a slot's hooks. Idle ones would only break batches up."""
        self.changes_infos |= bool(slot.hooks["info"])
        for hook in ("action", "reward", "turn", "reset"):
            positions = self._positions.setdefault(hook, set())
            if not positions.issuperset(slot.hooks[hook]):
                positions.update(slot.hooks[hook])
                having = [
                    modifier for modifier in self.modifiers if modifier._position in positions
                ]
                in_order = having[::-1] if hook == "action" else having
                self.passes[hook] = plan_passes(hook, in_order, self.context)

    def _space_seed(self, agent: Hashable, side: int) -> int:
        seeds = self.context.seeds
        return seeds.integer(self._depth, 1 + side, zlib.crc32(label(agent).encode()), seeds.resets)

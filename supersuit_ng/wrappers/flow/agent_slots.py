"""`AgentSlots`."""

import copy
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, ClassVar

from gymnasium.spaces import Space

from ..._util.arguments import whole_number
from ..._util.descriptions import as_part_of_next
from ...modifiers.padding import PadActions, PadObservations
from ...spaces.compare import AgentSpaces, fingerprint
from ...spaces.objects import blank_observation
from ...spaces.tree import leaves
from ...spaces.values import ByAgent, Info, ResetOptions, StepResult, without
from ..base import AECLayer
from ..layers import Env, layers, possible_agents_of, spaces_of
from ..modifier_wrapper import counted_returns
from ..wrap import wrap
from .base import FlowLayer, FlowWrapper, ParallelFlow

MAX_SLOTS = 100_000


def _leaf_prints(space: Space) -> dict[Any, Any]:
    """A fingerprint to which the order of keys makes no difference."""
    return {path: fingerprint(leaf) for path, leaf in leaves(space)}


class _SlotsLayer(FlowLayer["AgentSlots"]):
    """Who sits in which slot."""

    _changes_masks = True

    def _prepare(self) -> None:
        self.possible_agents: list[Any] = [f"slot_{i}" for i in range(self._flow.n)]
        self._spaces: AgentSpaces | None = None
        self._inner_returns = [own for layer in layers(self.env) for own in counted_returns(layer)]
        self._clear_slots()

    def _clear_slots(self) -> None:
        self._slots: dict[Any, str] = {}
        self._occupants: dict[Any, Hashable] = {}
        self._former_slots: dict[Any, str] = {}
        self._used = 0

    def _common(self) -> AgentSpaces:
        if self._spaces is None:
            spaces: list[Any] = [self._flow.observation_space, self._flow.action_space]
            if None in spaces:
                if not possible_agents_of(self.env) and not getattr(self.env, "agents", None):
                    self.env.reset()  # There is no other way to meet an agent.
                first = spaces_of(self.env, (possible_agents_of(self.env) or self.env.agents)[0])
                spaces = [
                    own if given is None else given
                    for given, own in zip(spaces, first, strict=True)
                ]
            self._spaces = AgentSpaces(*copy.deepcopy(spaces))
        return self._spaces

    def observation_space(self, agent: Hashable) -> Space:
        return self._common().observation

    def action_space(self, agent: Hashable) -> Space:
        return self._common().action

    def _assign_slots(self, agents: Iterable[Hashable]) -> None:
        for agent in agents:
            if agent not in self._slots:
                self._check_room(agent)
                slot = self._slots[agent] = self.possible_agents[self._used]
                self._occupants[slot] = agent
                self._used += 1

    def _check_room(self, agent: Hashable) -> None:
        if self._used == self._flow.n:
            raise ValueError(
                f"AgentSlots has no slot left for agent {agent!r}: this episode has used all "
                f"n={self._flow.n}, and none may be used twice. Raise n"
            )
        for side, own, common in zip(
            AgentSpaces._fields, spaces_of(self.env, agent), self._common(), strict=True
        ):
            if _leaf_prints(own) != _leaf_prints(common):
                raise ValueError(
                    f"AgentSlots' {side} space is {common}, but that of agent {agent!r} is {own}. "
                    f"Pass an {side}_space= that is large enough for all, to pad to"
                )

    def _free_slots(self, agents: Iterable[Hashable]) -> None:
        for agent in list(agents):
            slot = self._former_slots[agent] = self._slots.pop(agent)
            del self._occupants[slot]
            for counted in self._inner_returns:  # If the agent comes back, it gets another slot.
                if agent in counted:
                    counted.add(slot, counted.pop(agent))

    def _renamed(self, by_agent: ByAgent) -> ByAgent:
        slots = self._slots
        return {
            slots.get(k) or self._former_slots.get(k, k): value for k, value in by_agent.items()
        }

    def _by_outer_agent(self, returns: dict[Any, float]) -> dict[Any, float]:
        """Returns by slot. Those of agents that have left may be under either name."""
        by_slot: dict[Any, float] = {}
        for key, total in returns.items():
            slot = self._slots.get(key) or self._former_slots.get(key) or key
            by_slot[slot] = by_slot.get(slot, 0.0) + total
        return by_slot

    def _truncate(self, added: ByAgent) -> ByAgent:
        return self._renamed(added)

    def _method_masks(self, agents: Sequence[Hashable]) -> ByAgent:
        masks = super()._method_masks([self._occupants[s] for s in agents if s in self._occupants])
        return {slot: masks.get(self._occupants.get(slot)) for slot in agents}

    def _slot_infos(self, infos: ByAgent) -> ByAgent:
        named = {s: {**infos.get(agent, {}), "occupant": agent} for agent, s in self._slots.items()}
        return self._renamed(infos) | named


class ParallelAgentSlots(_SlotsLayer, ParallelFlow["AgentSlots"]):
    """`AgentSlots` on a Parallel env."""

    def reset(
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[ByAgent, ByAgent]:
        observations, infos = self._reset_inner(seed, options)
        self._clear_slots()
        self._assign_slots(self._reader.agents)
        self.agents = list(self._occupants)
        return self._renamed(observations), self._slot_infos(infos)

    def step(self, actions: ByAgent) -> StepResult:
        self._require_reset()
        inner = {agent: actions[slot] for slot, agent in self._occupants.items()}
        observations, rewards, terminations, truncations, infos = self._reader.step(inner)
        self._assign_slots([*self._reader.agents, *self._reader.present])
        result = (
            self._renamed(observations),
            self._renamed(rewards),
            self._renamed(terminations),
            self._renamed(truncations),
            self._slot_infos(infos),
        )
        self._free_slots(self._slots.keys() - self._reader.agents)
        self.agents = list(self._occupants)
        return result


class AECAgentSlots(_SlotsLayer, AECLayer):
    """`AgentSlots` on an AEC env."""

    def reset(self, seed: int | None = None, options: ResetOptions = None) -> None:
        self._reset_inner(seed, options)
        self._clear_slots()
        self._mirror()

    def step(self, action: Any) -> None:
        self._require_reset()
        agent = self._occupants.get(self.agent_selection)
        leaves = action is None and agent is not None and any(self._reader.flags(agent))
        self._reader.step(action)
        if leaves:  # If it comes back, it is a newcomer.
            self._free_slots([agent])
        self._mirror()

    def _mirror(self) -> None:
        reader = self._reader
        self._free_slots(self._slots.keys() - reader.agents)
        self._assign_slots(reader.agents)
        self.agents = [self._slots[agent] for agent in reader.agents]
        self.agent_selection = self._slots.get(reader.agent_selection)
        self._infos: ByAgent = {}
        totals = reader._cumulative_rewards
        self._cumulative_rewards = {s: totals.get(agent, 0.0) for agent, s in self._slots.items()}
        departed = self._former_slots.keys() - self._slots
        self.rewards = self._renamed(without(reader.rewards, departed) | reader.late_rewards())
        self.terminations = self._renamed(without(reader.terminations, departed))
        self.truncations = self._renamed(without(reader.truncations, departed))

    @property
    def infos(self) -> ByAgent:  # type: ignore[override]
        """Made when they are read, since that can mean observing every agent."""
        common = without(self._reader.infos, self._slots | self._former_slots)
        return common | {slot: self._info_of(slot) for slot in self.agents}

    def _info_of(self, agent: Hashable) -> Info:
        if agent not in self._infos:
            occupant = self._occupants[agent]
            self._infos[agent] = {**self._reader.info(occupant), "occupant": occupant}
        return self._infos[agent]

    def last(self, observe: bool = True) -> tuple[Any, Any, bool, bool, Info]:
        obs, reward, terminated, truncated, _ = self._reader.last(observe)
        return obs, reward, terminated, truncated, self._info_of(self.agent_selection)

    def observe(self, agent: Hashable) -> Any:
        if agent in self._occupants:
            return self._reader.observe(self._occupants[agent])
        return blank_observation(*self._common())


class AgentSlots(FlowWrapper):
    """Give an env that creates agents on the fly the `possible_agents` "slot_0", "slot_1", ...

    Each newcomer takes the next slot, whose info names it as "occupant". PettingZoo forbids
    reviving an agent, so `n` must cover all that are born in an episode; running out is a
    `ValueError`.

    Args:
        n: How many slots there are.
        observation_space: The space to pad to, where the agents' spaces differ or change. By
            default the first agent's, for which an env that has no agents yet is reset once.
        action_space: Likewise.

    >>> from pettingzoo.test.example_envs import generated_agents_parallel_v0
    >>> slots = ss.AgentSlots(80, gymnasium.spaces.Box(0, 1, (50,)), gymnasium.spaces.Discrete(10))
    >>> env = ss.wrap(generated_agents_parallel_v0.parallel_env(), ss.TimeLimit(100), slots)
    >>> env.reset(seed=0)[0]["slot_0"].shape, len(env.possible_agents)
    ((50,), 80)
    """

    layer_by_api: ClassVar = {"AEC": AECAgentSlots, "Parallel": ParallelAgentSlots}

    def __init__(
        self, n: int, observation_space: Space | None = None, action_space: Space | None = None
    ) -> None:
        self.n = whole_number("AgentSlots' n", n)
        if self.n > MAX_SLOTS:
            raise ValueError(f"AgentSlots' n may be at most {MAX_SLOTS:,}, not {n}")
        self.observation_space = observation_space
        self.action_space = action_space
        self._padding = [
            pad(space)
            for pad, space in ((PadActions, action_space), (PadObservations, observation_space))
            if space is not None
        ]
        for step in self._padding:
            as_part_of_next(step)

    def __call__(self, env: Env) -> Any:
        return super().__call__(wrap(env, *self._padding))

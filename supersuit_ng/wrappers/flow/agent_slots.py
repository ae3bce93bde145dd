"""`AgentSlots`."""

import copy
from collections.abc import Hashable, Iterable
from typing import Any, ClassVar

from gymnasium.spaces import Space

from ..._util.arguments import whole_number
from ...modifiers.padding import PadActions, PadObservations
from ...spaces.bounds import blank
from ...spaces.compare import AgentSpaces, fingerprint
from ...spaces.tree import leaves
from ...spaces.values import ByAgent, ResetOptions, StepResult
from ..base import AECLayer
from ..layers import Env, possible_agents_of, spaces_of
from ..wrap import wrap
from .base import FlowLayer, FlowWrapper, ParallelFlow

MAX_SLOTS = 100_000


def _leaf_prints(space: Space) -> dict[Any, Any]:
    """A fingerprint to which the order of keys makes no difference."""
    return {path: fingerprint(leaf) for path, leaf in leaves(space)}


class _SlotsLayer(FlowLayer["AgentSlots"]):
    """Who sits in which slot."""

    def _prepare(self) -> None:
        self.possible_agents: list[Any] = [f"slot_{i}" for i in range(self._flow.n)]
        self._spaces: AgentSpaces | None = None
        self._clear_slots()

    def _clear_slots(self) -> None:
        self._slots: dict[Hashable, str] = {}
        self._occupants: dict[Hashable, Hashable] = {}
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
            del self._occupants[self._slots.pop(agent)]

    def _renamed(self, by_agent: ByAgent) -> ByAgent:
        return {self._slots.get(key, key): value for key, value in by_agent.items()}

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
        self._assign_slots(self.env.agents)
        self.agents = list(self._occupants)
        return self._renamed(observations), self._slot_infos(infos)

    def step(self, actions: ByAgent) -> StepResult:
        self._require_reset()
        inner = {agent: actions[slot] for slot, agent in self._occupants.items()}
        observations, rewards, terminations, truncations, infos = self.env.step(inner)
        in_play = dict.fromkeys(self.env.agents)
        self._assign_slots(
            [*in_play, *(a for a in observations if a in terminations and a not in self._gone)]
        )
        result = (
            self._renamed(observations),
            self._renamed(rewards),
            self._renamed(terminations),
            self._renamed(truncations),
            self._slot_infos(infos),
        )
        self._gone.update(agent for agent in self._slots if agent not in in_play)
        self._free_slots(agent for agent in self._slots if agent not in in_play)
        self.agents = list(self._occupants)
        return result

    def _clear_slots(self) -> None:
        super()._clear_slots()
        self._gone: set[Hashable] = set()


class AECAgentSlots(_SlotsLayer, AECLayer):
    """`AgentSlots` on an AEC env."""

    def reset(self, seed: int | None = None, options: ResetOptions = None) -> None:
        self._reset_inner(seed, options)
        self._clear_slots()
        self._mirror()

    def step(self, action: Any) -> None:
        self._require_reset()
        self.env.step(action)
        self._mirror()

    def _mirror(self) -> None:
        env = self.env
        self._free_slots(self._slots.keys() - set(env.agents))
        self._assign_slots(env.agents)
        self.agents = [self._slots[agent] for agent in env.agents]
        self.agent_selection = self._slots.get(env.agent_selection)
        self.infos = self._slot_infos(env.infos)
        for name in ("rewards", "_cumulative_rewards", "terminations", "truncations"):
            setattr(self, name, self._renamed(getattr(env, name)))

    def observe(self, agent: Hashable) -> Any:
        if agent in self._occupants:
            return self.env.observe(self._occupants[agent])
        return blank(self.observation_space(agent))


class AgentSlots(FlowWrapper):
    """Give an env that creates agents on the fly the `possible_agents` "slot_0", "slot_1", ...

    Each newcomer takes the next slot, whose info names it as "occupant". PettingZoo forbids
    reviving an agent, so `n` must cover all that are born in an episode; running out is a
    `ValueError`. Where the agents' spaces differ or change, give the `observation_space` and
    the `action_space` to pad to. Otherwise the first agent's are taken, for which an env that
    has no agents yet is reset once.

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
        self.observation_space, self.action_space = observation_space, action_space
        self._padding = [
            pad(space)
            for pad, space in ((PadActions, action_space), (PadObservations, observation_space))
            if space is not None
        ]

    def __call__(self, env: Env) -> Any:
        return super().__call__(wrap(env, *self._padding))

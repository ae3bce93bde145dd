"""The base of AEC flow wrappers, whose turns are not the inner env's."""

import itertools
from collections.abc import Hashable
from typing import Any, NamedTuple

from ...spaces.fitting import summable
from ...spaces.values import ByAgent, Info, ResetOptions, copy_value, without
from ..base import AECLayer
from ..reading.results import read_flag, vanished_error
from .base import FlowLayer, FlowT


class Ending(NamedTuple):
    """How an agent's episode ended."""

    observation: Any
    terminated: bool
    truncated: bool
    info: Info


class AECFlow(FlowLayer[FlowT], AECLayer):
    """Maintains `agents`, rewards and done flags, so that a subclass only chooses the moves.

    A subclass calls `_step_inner` as often as it likes in `_step_live`. Finished inner agents get
    their `step(None)` at once. The caller then gets their last turns first, with what they last
    saw and all that they were paid. So between outer steps the inner env is over or at a live
    agent's turn.
    """

    _endings: dict[Any, Ending]
    _hides_flags = False
    """Whether an agent's inner flag says nothing about its outer episode."""

    def _step_live(self, agent: Hashable, action: Any) -> None:
        """Carry out a live agent's outer step."""
        self._step_inner(action)

    def _start_episode(self, seed: int | None, options: ResetOptions) -> None:
        """Bring the inner env to the first outer turn."""
        self._reset_episode(seed, options)

    def _resume(self) -> None:
        """Called when agents that came back have rejoined, as in a second game of one episode."""

    @property
    def _can_move(self) -> bool:
        """Whether the inner env may be given another live step within this outer one."""
        return bool(self._reader.agents) and not self._back

    def _is_visible(self, agent: Hashable) -> bool:
        """Whether the caller sees this agent of the inner env."""
        return True

    def _next_live_agent(self) -> Hashable:
        return self._reader.agent_selection

    def _reset_episode(self, seed: int | None, options: ResetOptions) -> None:
        """Reset the inner env and forget the last episode."""
        self._reset_inner(seed, options)
        self.agents: list[Hashable] = []
        self._cumulative_rewards: ByAgent = {}
        self._unpaid: ByAgent = {}
        self._endings = {}
        self._back: ByAgent = {}
        """Who has come back before its outer dead step, and what it has been paid since."""
        self._collect_rewards()
        self._step_finished_agents()

    def _step_inner(self, action: Any) -> None:
        """Take one live step in the inner env, and the dead steps that follow it."""
        self._reader.step(action)
        self._collect_rewards()
        self._step_finished_agents()

    def _inner_rewards(self) -> ByAgent:
        return self._reader.rewards

    def _collect_rewards(self) -> None:
        rewards = self._inner_rewards()
        unpaid = self._unpaid
        for agent in self._reader.agents:
            if agent not in self._cumulative_rewards:
                if not self._is_visible(agent):
                    continue
                self._add_agent(agent)
            due = self._back if agent in self._endings else unpaid
            due[agent] = due.get(agent, 0.0) + summable(rewards.get(agent, 0.0))
        for agent, reward in self._reader.late_rewards().items():
            if self._is_visible(agent):
                self._pay_late(agent, reward)
        if (
            len(self.agents) - len(self._endings) > len(self._reader.agents)
            and not self._hides_flags
        ):
            raise vanished_error(
                (set(self.agents) - self._endings.keys() - set(self._reader.agents)).pop()
            )

    def _pay_late(self, agent: Hashable, reward: Any) -> None:
        """Pay an agent that is out of play in the inner env."""
        self._unpaid[agent] = self._unpaid.get(agent, 0.0) + summable(reward)
        if (ending := self._endings.get(agent)) is not None:  # It may have a return in its info.
            info = ending.info | copy_value(self._reader.info(agent))
            self._endings[agent] = ending._replace(info=info)

    def _add_agent(self, agent: Hashable) -> None:
        self.agents.append(agent)
        self._cumulative_rewards[agent] = 0.0

    def _step_finished_agents(self) -> None:
        reader = self._reader
        while reader.agents and (agent := reader.agent_selection) not in self._back:
            terminated, truncated = reader.flags(agent)
            if not (terminated or truncated):
                return
            if self._is_visible(agent):
                self._on_finished(agent, self._ending(agent, terminated, truncated))
            else:
                self._on_hidden_agent_finished(agent)
            reader.step(None)
            self._collect_rewards()

    def _ending(self, agent: Hashable, terminated: bool, truncated: bool) -> Ending:
        obs = copy_value(self._reader.observe(agent))
        return Ending(obs, terminated, truncated, copy_value(self._reader.info(agent)))

    def _on_finished(self, agent: Hashable, ending: Ending) -> None:
        """Take note that an agent has finished in the inner env."""
        self._endings[agent] = ending

    def _on_hidden_agent_finished(self, agent: Hashable) -> None:
        """Take note that an agent whom the caller does not see has finished."""

    def reset(self, seed: int | None = None, options: ResetOptions = None) -> None:
        self._start_episode(seed, options)
        # PettingZoo allows no reward or ending at a reset: both wait for the first step.
        self._publish({}, reveal=False)

    def step(self, action: Any) -> None:
        self._require_reset()
        if not self.agents:
            if action is None:
                return
            raise RuntimeError("the episode is over; call reset() before stepping again")
        agent = self.agent_selection
        if agent in self._endings:
            if action is not None:
                raise ValueError(f"agent {agent!r} is finished: its action must be None")
            self.agents.remove(agent)
            del self._endings[agent], self._cumulative_rewards[agent]
            if self._back and not self._endings:
                self._rejoin()
            else:
                self._publish({})
                return
        else:
            self._step_live(agent, action)
            self._cumulative_rewards[agent] = 0.0
        self._pay_out()

    def _pay_out(self) -> None:
        paid = self._unpaid
        self._unpaid = {}
        self._publish(paid)

    def _rejoin(self) -> None:
        back = self._back
        self._back = {}
        for agent in back:
            self._add_agent(agent)
        self._unpaid |= back
        self._step_finished_agents()
        self._resume()

    def _publish(self, paid: ByAgent, reveal: bool = True) -> None:
        agents = self.agents
        reader = self._reader
        self._infos: ByAgent = {}
        self.rewards = dict.fromkeys(agents, 0.0) | paid
        for agent, reward in paid.items():
            if agent in self._cumulative_rewards:
                self._cumulative_rewards[agent] = self._cumulative_rewards[agent] + reward
        self.terminations = dict.fromkeys(agents, False)
        self.truncations = dict.fromkeys(agents, False)
        if reveal and not self._hides_flags:  # Some envs let a dead step wait for the agent's turn.
            for own, inner in (
                (self.terminations, reader.terminations),
                (self.truncations, reader.truncations),
            ):
                for agent in itertools.compress(inner, inner.values()):
                    if agent in own:
                        own[agent] = read_flag(inner[agent], agent, reader.deviations)
        finished = [a for a in agents if a in self._endings] if reveal and self._endings else []
        for agent in finished:
            _, self.terminations[agent], self.truncations[agent], _ = self._endings[agent]
        if agents:
            self.agent_selection = finished[0] if finished else self._next_live_agent()

    @property
    def infos(self) -> ByAgent:  # type: ignore[override]
        """Made when they are read, since that can mean observing every agent."""
        inner = self._reader.infos
        common = without(inner, set(self._reader.agents))
        return common | {agent: self._info_of(agent) for agent in self.agents}

    def _info_of(self, agent: Hashable) -> Info:
        if agent not in self._infos:
            self._infos[agent] = self._make_info(agent)
        return self._infos[agent]

    def _make_info(self, agent: Hashable) -> Info:
        return self._endings[agent].info if agent in self._endings else self._reader.info(agent)

    def observe(self, agent: Hashable) -> Any:
        if self._was_reset and agent in self._endings:
            return copy_value(self._endings[agent].observation)
        return self._reader.observe(agent)


class CountingAECFlow(AECFlow[FlowT]):
    """Counts each agent's inner turns. A latecomer is counted as if it had been there all along."""

    def _reset_episode(self, seed: int | None, options: ResetOptions) -> None:
        self._turns: dict[Any, int] = {}
        self._rounds = 0
        super()._reset_episode(seed, options)

    def _step_inner(self, action: Any) -> None:
        agent = self._reader.agent_selection
        self._turns[agent] += 1
        self._rounds = max(self._rounds, self._turns[agent])
        super()._step_inner(action)

    def _add_agent(self, agent: Hashable) -> None:
        super()._add_agent(agent)
        self._turns[agent] = self._rounds

    def _on_finished(self, agent: Hashable, ending: Ending) -> None:
        super()._on_finished(agent, ending)
        del self._turns[agent]

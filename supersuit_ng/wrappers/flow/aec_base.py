"""The base of AEC flow wrappers, whose turns are not the inner env's."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from ...spaces.values import ByAgent, Info, ResetOptions, copy_value
from ..base import AECLayer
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
    their `step(None)` at once; outside they take theirs first, with what they last saw and all
    that they were paid. So between outer steps the inner env is over or at a live agent's turn.
    """

    _endings: dict[Hashable, Ending]

    def _step_live(self, agent: Hashable, action: Any) -> None:
        """Carry out a live agent's outer step."""
        self._step_inner(action)

    def _start_episode(self, seed: int | None, options: ResetOptions) -> None:
        """Bring the inner env to the first outer turn."""
        self._reset_episode(seed, options)

    def _is_visible(self, agent: Hashable) -> bool:
        """Whether an inner agent exists outside."""
        return True

    def _next_live_agent(self) -> Hashable:
        return self.env.agent_selection

    def _reset_episode(self, seed: int | None, options: ResetOptions) -> None:
        """Reset the inner env and forget the last episode."""
        self._reset_inner(seed, options)
        self.agents: list[Hashable] = []
        self._cumulative_rewards: ByAgent = {}
        self._unpaid: ByAgent = {}
        self._endings = {}
        self._collect_rewards()
        self._step_finished_agents()

    def _step_inner(self, action: Any) -> None:
        """Take one live step in the inner env, and the dead steps that follow it."""
        self.env.step(action)
        self._collect_rewards()
        self._step_finished_agents()

    def _inner_rewards(self) -> ByAgent:
        return self.env.rewards

    def _collect_rewards(self) -> None:
        rewards, unpaid = self._inner_rewards(), self._unpaid
        for agent in self.env.agents:
            if agent not in self._cumulative_rewards:
                if not self._is_visible(agent):
                    continue
                self._add_agent(agent)
            unpaid[agent] = unpaid.get(agent, 0.0) + rewards.get(agent, 0.0)

    def _add_agent(self, agent: Hashable) -> None:
        self.agents.append(agent)
        self._cumulative_rewards[agent] = 0.0

    def _step_finished_agents(self) -> None:
        env = self.env
        while env.agents:
            agent = env.agent_selection
            terminated, truncated = env.terminations[agent], env.truncations[agent]
            if not (terminated or truncated):
                return
            if self._is_visible(agent):
                self._on_finished(agent, self._ending(agent, terminated, truncated))
            env.step(None)
            self._collect_rewards()

    def _ending(self, agent: Hashable, terminated: bool, truncated: bool) -> Ending:
        obs, info = copy_value((self.env.observe(agent), self.env.infos[agent]))
        return Ending(obs, bool(terminated), bool(truncated), info)

    def _on_finished(self, agent: Hashable, ending: Ending) -> None:
        """Take note that an agent has finished in the inner env."""
        self._endings[agent] = ending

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
            self._publish({})
        else:
            self._step_live(agent, action)
            self._cumulative_rewards[agent] = 0.0
            paid, self._unpaid = self._unpaid, {}
            self._publish(paid)

    def _publish(self, paid: ByAgent, reveal: bool = True) -> None:
        agents, inner_infos = self.agents, self.env.infos
        self.rewards = {agent: paid.get(agent, 0.0) for agent in agents}
        for agent, reward in paid.items():
            self._cumulative_rewards[agent] += reward
        self.terminations = dict.fromkeys(agents, False)
        self.truncations = dict.fromkeys(agents, False)
        self.infos = {agent: self._info(agent, inner_infos) for agent in agents}
        inner_agents = self.env.terminations
        for key in inner_infos.keys() - inner_agents.keys() - self.infos.keys():
            self.infos[key] = inner_infos[key]
        finished = [agent for agent in agents if agent in self._endings] if reveal else []
        for agent in finished:
            _, self.terminations[agent], self.truncations[agent], _ = self._endings[agent]
        if agents:
            self.agent_selection = finished[0] if finished else self._next_live_agent()

    def _info(self, agent: Hashable, inner_infos: ByAgent) -> Info:
        return self._endings[agent].info if agent in self._endings else inner_infos[agent]

    def observe(self, agent: Hashable) -> Any:
        if self._was_reset and agent in self._endings:
            return copy_value(self._endings[agent].observation)
        return self.env.observe(agent)


class CountingAECFlow(AECFlow[FlowT]):
    """Counts each agent's inner turns. A latecomer is counted as if it had been there all along."""

    def _reset_episode(self, seed: int | None, options: ResetOptions) -> None:
        self._turns: dict[Hashable, int] = {}
        self._rounds = 0
        super()._reset_episode(seed, options)

    def _step_inner(self, action: Any) -> None:
        agent = self.env.agent_selection
        self._turns[agent] += 1
        self._rounds = max(self._rounds, self._turns[agent])
        super()._step_inner(action)

    def _add_agent(self, agent: Hashable) -> None:
        super()._add_agent(agent)
        self._turns[agent] = self._rounds

    def _on_finished(self, agent: Hashable, ending: Ending) -> None:
        super()._on_finished(agent, ending)
        del self._turns[agent]

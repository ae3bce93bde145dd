"""`AECWrapper`."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
from pettingzoo import AECEnv

from .._util.arguments import turn_numbers
from ..modifiers.core.base import BaseModifier, learns
from ..spaces.fitting import summable
from ..spaces.values import ByAgent, Info, ResetOptions, copy_value
from .base import AECLayer, steps_applied
from .layers import Forwarded
from .modifier_wrapper import PettingZooWrapper
from .reading.aec import AECReader
from .reading.results import pays


class _Modified(Forwarded):
    """Rewards and infos, which this wrapper and those inside it may change."""

    def __get__(self, wrapper: Any, owner: type | None = None) -> Any:
        if wrapper is None:
            return self
        if self._name == "infos" and "infos" in wrapper.registry.hooks:
            return wrapper._all_infos()
        return getattr(wrapper._source, self._name)


class AECWrapper(PettingZooWrapper, AECLayer):
    """Attaches `modifiers`, innermost first, to an AEC env. `wrap` builds it for you.

    History moves once, when an agent's turn begins, whether or not anyone looks. `observe` out
    of turn shows the present frame and changes nothing. Reward modifiers act on each entry of
    `rewards` after each action, and `last()` gives their sum.

    Args:
        env: The env to wrap.
        modifiers: Innermost first.

    >>> env = ss.AECWrapper(pettingzoo.make("aec", "classic/rps-v2"), [ss.Flatten()])
    >>> env.reset(seed=0)
    >>> env.last()[0].tolist()
    [0, 0, 0, 1]
    """

    rewards = _Modified()
    _cumulative_rewards: Any = _Modified()
    infos = _Modified()

    def __init__(self, env: AECEnv, modifiers: Iterable[BaseModifier]) -> None:
        super().__init__(env, modifiers)
        self._inner_info = (
            self._source.info if self._source is self._reader else self._source._info_of
        )
        self._views.follow(self._inner_info)
        registry = self.registry
        self._follows_turns = registry.may_have("ends")
        self._follows_turns |= any(own.needs_turns() for own in registry.batch_modifiers)
        self._reads_actions = registry.may_have("actions") or registry.may_have("acted")
        self._reads_rewards = registry.may_have("rewards")
        self._reads_observations = registry.may_have("observations")
        # The first observation is read only after `reset`, and must show what was loaded by then.
        self._defers_first_turn = learns(steps_applied(self))
        self._in_episode = False
        self._in_turn = False
        self._first_turn_counts = False
        self._turn: tuple[Hashable, Any] | None = None
        """Whose turn has been remembered, and its observation."""
        self._infos: dict[Any, Info] = {}
        self._ended: set[Hashable] = set()
        """Who is on its last turn, and has had its `end`."""

    def reset(self, seed: int | None = None, options: ResetOptions = None) -> None:
        self.take_first_turn()
        self._reset_inner(seed, options)
        self._views.follow(self._inner_info)
        self._begin_episode()
        if self.registry.state_space is not None:
            self._count_state()
        if not self._defers_first_turn:
            self._begin_turn()

    def _begin_episode(self) -> None:
        self.registry.begin_episode(self._reader.agents)
        self._ended = set()
        self._in_episode = True
        self._in_turn = False
        self._first_turn_counts = True
        if self._reads_rewards:
            self._cumulative_rewards = {}
            self._update_rewards(after_live_step=False)

    def _catch_up(self) -> None:
        if not self._in_episode:  # The env was reset before it was wrapped.
            self._begin_episode()
        self._begin_turn()

    def take_first_turn(self) -> None:
        """Count a first turn that nobody has read, as it would have been counted at the reset."""
        if self._first_turn_counts and not self._in_turn:
            self._begin_turn()

    def note_loaded_state(self) -> None:
        """What was loaded replaces all that came before, a first turn that nobody read too."""
        self._first_turn_counts = False

    def _begin_turn(self) -> None:
        self._in_turn = True
        self._turn = None
        self._infos = {}
        if not (self._follows_turns or "infos" in self.registry.hooks) or not self._reader.agents:
            return
        agent = self._reader.agent_selection
        if agent not in self.registry.live:
            self.registry.start([agent])
        mover = self.registry.selections[agent,]
        if mover.needs_turns:
            obs = self._source.observe(agent)
            if not mover.changes_observations:
                obs = copy_value(obs)  # The env may fill the same buffer for the next agent.
            if obs is not None:
                obs = mover.run_one("observations", obs, True)
            self._turn = agent, obs
        if "ends" in mover.hooks:
            self._end_if_finished(agent)

    def _end_if_finished(self, agent: Hashable) -> None:
        if agent not in self._ended and any(flags := self._reader.flags(agent)):
            self._ended.add(agent)
            self.registry.selections[agent,].end({agent: flags})

    def _run(self, hook: str, by_agent: ByAgent, *more: Any) -> ByAgent:
        """Some agents' values after the hooks, also for agents that are new or out of play."""
        registry = self.registry
        if by_agent.keys() <= registry.live.keys():
            return registry.selections[tuple(by_agent)].run(hook, by_agent, *more)
        self.registry.start(agent for agent in self._reader.agents if agent in by_agent)
        registry.meet(by_agent)
        try:
            return registry.selections[tuple(by_agent)].run(hook, by_agent, *more)
        finally:
            registry.forget_absent()

    def observe(self, agent: Hashable) -> Any:
        if not self._in_turn:
            self._catch_up()
        if self._turn is not None and self._turn[0] == agent:
            return copy_value(self._turn[1])
        obs = self._source.observe(agent)
        if obs is None or not (self._reads_observations or "observations" in self.registry.hooks):
            return obs
        if agent in self.registry.live:
            return self.registry.selections[agent,].run_one("observations", obs, False)
        return self._run("observations", {agent: obs}, False)[agent]

    def last(self, observe: bool = True) -> tuple[Any, Any, bool, bool, Info]:
        if not self._in_turn:
            self._catch_up()
        turn = self._turn if observe else None
        obs, reward, terminated, truncated, info = self._source.last(observe and turn is None)
        reads_infos = "infos" in self.registry.hooks
        if obs is not None or self._reads_rewards or reads_infos:
            agent = self._reader.agent_selection
        if turn is not None:
            obs = copy_value(turn[1])
        elif obs is not None and (self._reads_observations or reads_infos):
            obs = self._run("observations", {agent: obs}, False)[agent]
        if self._reads_rewards:
            reward = self._cumulative_rewards[agent]
        if reads_infos:
            info = self._modified_info(agent, info)
        return obs, reward, terminated, truncated, info

    def agent_iter(self, max_iter: int = 2**63) -> Iterable[Hashable]:  # type: ignore[override]
        return _Turns(self.env.agent_iter(max_iter), self._reader, max_iter)

    def step(self, action: Any) -> None:
        if not self._in_turn:
            self._catch_up()
        reader = self._reader
        if action is None and not reader.agents:
            self.env.step(action)
            return
        registry = self.registry
        leaves = False
        if action is None or self._reads_rewards or self._reads_actions:
            agent = reader.agent_selection
            leaves = action is None and any(reader.flags(agent))
        acts = action is not None and self._reads_actions
        if acts:
            if agent not in registry.live:
                registry.start([agent])
            action = registry.selections[agent,].run_one("actions", action)
        self._source.step(action)
        self._views.follow(self._inner_info)
        if acts and "acted" in registry.hooks:
            registry.selections[agent,].tell("acted")
        if leaves:
            self._ended.discard(agent)
            registry.release([agent])
        if self._reads_rewards:
            self._cumulative_rewards.pop(agent, None)
            self._update_rewards(after_live_step=not leaves)
        if not leaves and registry.state_space is not None:
            self._count_state()
        self._begin_turn()

    def _update_rewards(self, after_live_step: bool) -> None:
        rewards = dict(self._source.rewards)
        due = rewards
        if not after_live_step:
            due = {agent: reward for agent, reward in rewards.items() if pays(reward)}
            # No hook sees these zeros, and one may be there to make a vector a scalar.
            rewards |= {a: 0.0 for a, r in rewards.items() if a not in due and np.ndim(r)}
        if due and self.registry.sees_all_agents:
            due = self._rewards_of_all(rewards)
        if due:
            rewards |= self._run("rewards", due)
        totals = self._cumulative_rewards
        for agent, reward in rewards.items():
            if type(reward) is not float:
                rewards[agent] = reward = summable(reward)
            totals[agent] = totals.get(agent, 0) + reward
        self.rewards = rewards

    def _rewards_of_all(self, rewards: ByAgent) -> ByAgent:
        """For a modifier that mixes them: zeros too, with just the env's agents in play."""
        registry = self.registry
        present = set(self._reader.agents)
        registry.release(registry.live.keys() - present)
        return {a: own for a, own in rewards.items() if a in present or registry.is_possible(a)}

    def _info_of(self, agent: Hashable) -> Info:
        if not self._in_turn:
            self._catch_up()
        info = self._inner_info(agent)
        return self._modified_info(agent, info) if "infos" in self.registry.hooks else info

    def _modified_info(self, agent: Hashable, inner: Info) -> Info:
        """Made once for each step, because PettingZoo compares infos that hold arrays with ==."""
        registry = self.registry
        if agent not in self._infos:
            if agent not in registry.live and agent in self._reader.agents:
                self.registry.start([agent])
            if agent in registry.envs.columns and registry.selections[agent,].reads_observations:
                self.observe(agent)
            if agent in registry.live:
                registry.envs.is_done[registry.selections[agent,].index] = any(
                    self._reader.flags(agent)
                )
            self._infos[agent] = self._run("infos", {agent: inner})[agent]
        return self._infos[agent]

    def _truncate(self, added: ByAgent) -> ByAgent:
        for agent in list(self.registry.live):
            self._info_of(agent)  # The hooks may need the agent's present observation.
            self._end_if_finished(agent)
        return super()._truncate(added)

    def _all_infos(self) -> ByAgent:
        return self._source.infos | {agent: self._info_of(agent) for agent in self._reader.agents}


class _Turns:
    """The env's own `agent_iter`, with its checks, but with the turns that the reader gives."""

    def __init__(self, turns: Iterable[Hashable], reader: AECReader, most: int) -> None:
        self._turns = turns
        self._reader = reader
        self._most = most

    def __iter__(self) -> Iterator[Hashable]:
        turns = iter(self._turns)
        reader = self._reader
        for _ in turn_numbers(self._most):
            if not reader.agents or (not reader.removed and next(turns, self) is self):
                return
            yield reader.agent_selection

"""`AECWrapper`."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Space
from pettingzoo import AECEnv

from .._util.arguments import seed_or_none, turn_numbers
from ..modifiers.core.slot import Chain
from ..modifiers.core.modifier import Modifier, overrides
from ..spaces.fitting import NUMBERS, summable
from ..spaces.values import ByAgent, Info, ResetOptions, copy_value
from .base import AECLayer, steps_applied
from .layers import Forwarded
from .modifier_wrapper import ModifierWrapper
from .reading.aec import AECReader
from .reading.results import pays


class _Modified(Forwarded):
    """Rewards and infos, which this wrapper and those inside it may change."""

    def __get__(self, wrapper: Any, owner: type | None = None) -> Any:
        if wrapper is None:
            return self
        if self._name == "infos" and wrapper._changes_infos:
            return wrapper._all_infos()
        return getattr(wrapper._source, self._name)


class AECWrapper(ModifierWrapper, AECLayer):
    """Attaches `modifiers`, innermost first, to an AEC env. `wrap` builds it for you.

    History moves once, when an agent's turn begins, whether or not anyone looks. `observe` out
    of turn shows the present frame and changes nothing. Reward modifiers act on each entry of
    `rewards` after each action, and `last()` gives their sum.

    >>> env = ss.AECWrapper(pettingzoo.make("aec", "classic/rps-v2"), [ss.Flatten()])
    >>> env.reset(seed=0)
    >>> env.last()[0].tolist()
    [0, 0, 0, 1]
    """

    rewards = _Modified()
    _cumulative_rewards: Any = _Modified()
    infos = _Modified()

    def __init__(self, env: AECEnv, modifiers: Iterable[Modifier]) -> None:
        super().__init__(env, modifiers)
        self._inner_info = (
            self._source.info if self._source is self._reader else self._source._info_of
        )
        self.registry.context.info_of = self._inner_info
        self._changes_infos = self.registry.uses("info")
        self._follows_turns = self.registry.uses("remember", "end") or any(
            modifier.reads_observation for modifier in self.registry.modifiers
        )
        # The first observation is read only after `reset`, and must show what was loaded by then.
        self._defers_first_turn = any(
            isinstance(step, Modifier) and overrides(step, "state_dict")
            for step in steps_applied(self)
        )
        self._in_episode = self._in_turn = self._first_turn_counts = False
        self._turn: tuple[Hashable, Any] | None = None
        """Whose turn has been remembered, and its observation."""
        self._infos: dict[Hashable, Info] = {}

    def observation_space(self, agent: Hashable) -> Space:
        return self.registry.observation_space(agent)

    def action_space(self, agent: Hashable) -> Space:
        return self.registry.action_space(agent)

    def reset(self, seed: int | None = None, options: ResetOptions = None) -> None:
        seed = seed_or_none(seed)
        self.take_first_turn()
        self._source.reset(seed=seed, options=options)
        self._follow_reset(seed)
        self._begin_episode()
        if not self._defers_first_turn:
            self._begin_turn()

    def _begin_episode(self) -> None:
        for agent in self._reader.agents:
            self.registry.start(agent)
        self._in_episode, self._in_turn, self._first_turn_counts = True, False, True
        if self._changes_rewards:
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
        self._in_turn, self._turn, self._infos = True, None, {}
        if not self._follows_turns or not self._reader.agents:
            return
        agent = self._reader.agent_selection
        chain = self.registry.live.get(agent) or self.registry.start(agent)
        if chain.observes_each_turn:
            obs = self._source.observe(agent)
            # The env may fill the same buffer for the next agent that anyone looks at.
            obs = copy_value(obs) if chain.keeps_input else obs
            if chain.first_check is not None and obs is not None:
                obs = chain.first_check(obs)
            self._turn = agent, chain.observe(obs, True)
        if chain.awaits_end and any(flags := self._reader.flags(agent)):
            chain.finish(*flags)

    def _chain(self, agent: Hashable, hook: str) -> Chain:
        """For an agent that may not be among the registry's live ones."""
        registry = self.registry
        if agent in registry.live:
            return registry.live[agent]
        return (
            registry.start(agent)
            if agent in self._reader.agents
            else registry.absent_chain(agent, hook)
        )

    def observe(self, agent: Hashable) -> Any:
        if not self._in_turn:
            self._catch_up()
        if self._turn is not None and self._turn[0] == agent:
            return copy_value(self._turn[1])
        chain = self.registry.live.get(agent) or self._chain(agent, "observation")
        obs = self._source.observe(agent)
        return chain.observe(obs) if chain.observers else obs

    def last(self, observe: bool = True) -> tuple[Any, Any, bool, bool, Info]:
        if not self._in_turn:
            self._catch_up()
        agent = self._reader.agent_selection
        remembered = self._turn is not None and self._turn[0] == agent
        obs, reward, terminated, truncated, info = self._source.last(observe and not remembered)
        chain = self.registry.live.get(agent) or self._chain(agent, "observation")
        if observe and remembered:
            obs = self.observe(agent)
        elif chain.observers:
            obs = chain.observe(obs)
        if self._changes_rewards:
            reward = self._cumulative_rewards[agent]
        if chain.info_hooks:
            info = self._modified_info(agent, chain, info)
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
        leaves = False
        if action is None or self._changes_rewards or "action" in self.registry.active:
            agent = reader.agent_selection
            leaves = action is None and any(reader.flags(agent))
            if action is not None:
                action = self._chain(agent, "action").transform_action(action)
        self._source.step(action)
        if leaves:
            self.registry.release(agent)
        if self._changes_rewards:
            self._cumulative_rewards.pop(agent, None)
            self._update_rewards(after_live_step=not leaves)
        self._begin_turn()

    def _update_rewards(self, after_live_step: bool) -> None:
        live, totals = self.registry.live, self._cumulative_rewards
        self.rewards = rewards = dict(self._source.rewards)
        for agent, reward in rewards.items():
            if after_live_step or pays(reward):
                for hook in (live.get(agent) or self._chain(agent, "reward")).reward_hooks:
                    reward = hook(reward)
            elif type(reward) not in NUMBERS and np.ndim(reward):
                reward = 0.0  # No hook sees this zero, and one may be there to make it a scalar.
            rewards[agent] = reward = summable(reward)
            totals[agent] = totals.get(agent, 0) + reward

    def _info_of(self, agent: Hashable) -> Info:
        if not self._in_turn:
            self._catch_up()
        info = self._inner_info(agent)
        return (
            self._modified_info(agent, self._chain(agent, "info"), info)
            if self._changes_infos
            else info
        )

    def _modified_info(self, agent: Hashable, chain: Chain, inner: Info) -> Info:
        """Made once for each step, because PettingZoo compares infos that hold arrays with ==."""
        if not chain.info_hooks:
            return inner
        if agent not in self._infos:
            if chain.info_needs_observation:
                self.observe(agent)
            has_left = not chain.playing and self.registry.has_played(chain)
            chain.context.done = has_left or any(self._reader.flags(agent))
            self._infos[agent] = chain.transform_info(inner)
        return self._infos[agent]

    def _truncate(self, added: ByAgent) -> ByAgent:
        for agent, chain in self.registry.live.items():
            self._info_of(agent)  # The hooks may need the agent's present observation.
            if any(flags := self._reader.flags(agent)):
                chain.finish(*flags)
        return super()._truncate(added)

    def _all_infos(self) -> ByAgent:
        return self._source.infos | {agent: self._info_of(agent) for agent in self._reader.agents}


class _Turns:
    """The env's own `agent_iter`, with its checks, but with the turns that the reader gives."""

    def __init__(self, turns: Iterable[Hashable], reader: AECReader, most: int) -> None:
        self._turns, self._reader, self._most = turns, reader, most

    def __iter__(self) -> Iterator[Hashable]:
        turns, reader = iter(self._turns), self._reader
        for _ in turn_numbers(self._most):
            if not reader.agents or (not reader.removed and next(turns, self) is self):
                return
            yield reader.agent_selection

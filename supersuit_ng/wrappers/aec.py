"""`AECWrapper`."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Space
from pettingzoo import AECEnv

from .._util.arguments import turn_numbers
from ..modifiers.core.modifier import BaseModifier, Modifier, overrides
from ..modifiers.core.slot import Slot
from ..spaces.fitting import summable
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

    def __init__(self, env: AECEnv, modifiers: Iterable[Modifier]) -> None:
        super().__init__(env, modifiers)
        self._inner_info = (
            self._source.info if self._source is self._reader else self._source._info_of
        )
        self.registry.context.info_of = self._inner_info
        may_move_masks = self.registry.uses("observation_space", "action_space")
        self._follows_turns = may_move_masks or self.registry.uses("remember", "end")
        self._follows_turns |= any(own.reads_observation for own in self.registry.modifiers)
        # The first observation is read only after `reset`, and must show what was loaded by then.
        self._defers_first_turn = any(
            isinstance(step, BaseModifier) and overrides(step, "state_dict")
            for step in steps_applied(self)
        )
        self._in_episode = False
        self._in_turn = False
        self._first_turn_counts = False
        self._turn: tuple[Hashable, Any] | None = None
        """Whose turn has been remembered, and its observation."""
        self._infos: dict[Hashable, Info] = {}

    @property
    def _changes_infos(self) -> bool:
        return self.registry.changes_infos

    def observation_space(self, agent: Hashable) -> Space:
        return self.registry.observation_space(agent)

    def action_space(self, agent: Hashable) -> Space:
        return self.registry.action_space(agent)

    def reset(self, seed: int | None = None, options: ResetOptions = None) -> None:
        self.take_first_turn()
        self._reset_inner(seed, options)
        self._begin_episode()
        if not self._defers_first_turn:
            self._begin_turn()

    def _begin_episode(self) -> None:
        self.registry.start(self._reader.agents)
        self._in_episode = True
        self._in_turn = False
        self._first_turn_counts = True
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
        self._in_turn = True
        self._turn = None
        self._infos = {}
        if not self._follows_turns or not self._reader.agents:
            return
        agent = self._reader.agent_selection
        slot = self.registry.live.get(agent) or self._start(agent)
        if slot.observes_each_turn:
            obs = self._source.observe(agent)
            if slot.info_needs_observation or not slot.changes_observations:
                obs = copy_value(obs)  # The env may fill the same buffer for the next agent.
            self._turn = agent, slot.observe(slot.checked(obs), is_turn=True)
        if slot.hooks["end"] and any(flags := self._reader.flags(agent)):
            slot.finish(*flags)

    def _start(self, agent: Hashable) -> Slot:
        self.registry.start([agent])
        return self.registry.live[agent]

    def _slot(self, agent: Hashable, hook: str) -> Slot:
        """The one through which to run `hook`, also for an agent that is new or out of play."""
        if (slot := self.registry.live.get(agent)) is not None:
            return slot
        if agent in self._reader.agents:
            return self._start(agent)
        return self.registry.absent_slot(agent, hook)

    def observe(self, agent: Hashable) -> Any:
        if not self._in_turn:
            self._catch_up()
        if self._turn is not None and self._turn[0] == agent:
            return copy_value(self._turn[1])
        return self._slot(agent, "observation").observe(self._source.observe(agent))

    def last(self, observe: bool = True) -> tuple[Any, Any, bool, bool, Info]:
        if not self._in_turn:
            self._catch_up()
        agent = self._reader.agent_selection
        remembered = self._turn is not None and self._turn[0] == agent
        obs, reward, terminated, truncated, info = self._source.last(observe and not remembered)
        slot = self._slot(agent, "observation")
        if observe and remembered:
            obs = self.observe(agent)
        elif slot.hooks["observation"]:
            obs = slot.observe(obs)
        if self._changes_rewards:
            reward = self._cumulative_rewards[agent]
        if slot.hooks["info"]:
            info = self._modified_info(agent, slot, info)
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
        if action is None or self._changes_rewards or "action" in self.registry.passes:
            agent = reader.agent_selection
            leaves = action is None and any(reader.flags(agent))
            if action is not None:
                action = self._slot(agent, "action").run("action", action)
        self._step_inner(action)
        if leaves:
            self.registry.release(agent)
        if self._changes_rewards:
            self._cumulative_rewards.pop(agent, None)
            self._update_rewards(after_live_step=not leaves)
        self._begin_turn()

    def _update_rewards(self, after_live_step: bool) -> None:
        rewards = dict(self._source.rewards)
        due = rewards
        if not after_live_step:
            due = {agent: reward for agent, reward in rewards.items() if pays(reward)}
            # No hook sees these zeros, and one may be there to make a vector a scalar.
            rewards |= {a: 0.0 for a, r in rewards.items() if a not in due and np.ndim(r)}
        if due:
            rewards |= self._transform_rewards(rewards, due)
        totals = self._cumulative_rewards
        for agent, reward in rewards.items():
            if type(reward) is not float:
                rewards[agent] = reward = summable(reward)
            totals[agent] = totals.get(agent, 0) + reward
        self.rewards = rewards

    def _transform_rewards(self, rewards: ByAgent, due: ByAgent) -> ByAgent:
        """The new values of at least those `rewards` that are `due` to go through the hooks."""
        slots = [*map(self.registry.live.get, due)]
        if None in slots:  # A newcomer's `reset` is called just before its `reward`.
            return {a: self._slot(a, "reward").run("reward", reward) for a, reward in due.items()}
        return self.registry.transformed("reward", due, self.registry.batches("reward", due, slots))

    def _info_of(self, agent: Hashable) -> Info:
        if not self._in_turn:
            self._catch_up()
        info = self._inner_info(agent)
        if not self._changes_infos:
            return info
        return self._modified_info(agent, self._slot(agent, "info"), info)

    def _modified_info(self, agent: Hashable, slot: Slot, inner: Info) -> Info:
        """Made once for each step, because PettingZoo compares infos that hold arrays with ==."""
        if not slot.hooks["info"]:
            return inner
        if agent not in self._infos:
            if slot.info_needs_observation:
                self.observe(agent)
            slot.context.done = self.registry.has_left(slot) or any(self._reader.flags(agent))
            self._infos[agent] = slot.run("info", inner)
        return self._infos[agent]

    def _truncate(self, added: ByAgent) -> ByAgent:
        for agent, slot in self.registry.live.items():
            self._info_of(agent)  # The hooks may need the agent's present observation.
            if any(flags := self._reader.flags(agent)):
                slot.finish(*flags)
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

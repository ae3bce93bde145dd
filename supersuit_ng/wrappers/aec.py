"""`AECWrapper`."""

from collections.abc import Hashable, Iterable
from functools import partial
from typing import Any

from gymnasium.spaces import Space
from pettingzoo import AECEnv

from .._util.arguments import seed_or_none
from ..modifiers.core.chain import Chain
from ..modifiers.core.modifier import Modifier, overrides
from ..spaces.values import ByAgent, Info, ResetOptions, copy_value
from .base import AECLayer, steps_applied
from .layers import Forwarded, possible_agents_of
from .modifier_wrapper import ModifierWrapper


def _info_of(env: AECEnv, agent: Hashable) -> Info | None:
    return env.infos.get(agent)


class _ModifiedInfos(Forwarded):
    def __get__(self, wrapper: Any, owner: type | None = None) -> Any:
        if wrapper is None or not wrapper._changes_infos:
            return super().__get__(wrapper, owner)
        return wrapper._all_infos()


class AECWrapper(ModifierWrapper, AECLayer):
    """Attaches `modifiers`, innermost first, to an AEC env. `wrap` builds it for you.

    History moves once, when an agent's turn begins, whether or not anyone looks. `observe` out
    of turn shows the present frame and changes nothing. Reward modifiers act on each entry of
    `rewards` after each live step, and `last()` gives their sum.

    >>> env = ss.AECWrapper(pettingzoo.make("aec", "classic/rps-v2"), [ss.Flatten()])
    >>> env.reset(seed=0)
    >>> env.last()[0].tolist()
    [0, 0, 0, 1]
    """

    infos = _ModifiedInfos()

    def __init__(self, env: AECEnv, modifiers: Iterable[Modifier]) -> None:
        super().__init__(env, modifiers)
        self.registry.context.info_of = partial(_info_of, env)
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
        self.env.reset(seed=seed, options=options)
        self.registry.reset(seed, possible_agents_of(self.env))
        self._begin_episode()
        if not self._defers_first_turn:
            self._begin_turn()

    def _begin_episode(self) -> None:
        for agent in self.env.agents:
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
        env = self.env
        if not self._follows_turns or not env.agents:
            return
        agent = env.agent_selection
        chain = self.registry.live.get(agent) or self.registry.start(agent)
        if chain.observes_each_turn:
            obs = env.observe(agent)
            self._turn = agent, None if obs is None else chain.take_turn(obs)
        if chain.awaits_end and any(ending := self._ending(agent)):
            chain.finish(*ending)

    def _ending(self, agent: Hashable) -> tuple[bool, bool]:
        return self.env.terminations[agent], self.env.truncations[agent]

    def _chain(self, agent: Hashable, hook: str = "observation") -> Chain:
        registry = self.registry
        chain = registry.live.get(agent)
        if chain is not None:
            return chain
        return (
            registry.start(agent)
            if agent in self.env.agents
            else registry.absent_chain(agent, hook)
        )

    def observe(self, agent: Hashable) -> Any:
        if not self._in_turn:
            self._catch_up()
        if self._turn is not None and self._turn[0] == agent:
            return copy_value(self._turn[1])
        obs = self.env.observe(agent)
        return None if obs is None else self._chain(agent).observe(obs)

    def last(self, observe: bool = True) -> tuple[Any, Any, bool, bool, Info]:
        if not self._in_turn:
            self._catch_up()
        env = self.env
        agent = env.agent_selection
        remembered = self._turn is not None and self._turn[0] == agent
        obs, reward, terminated, truncated, info = env.last(observe and not remembered)
        if observe and remembered:
            obs = self.observe(agent)
        elif obs is not None:
            obs = self._chain(agent).observe(obs)
        if self._changes_rewards:
            reward = self._cumulative_rewards[agent]
        if self._changes_infos:
            info = self._info(agent, info, terminated or truncated)
        return obs, reward, terminated, truncated, info

    def agent_iter(self, max_iter: int = 2**63) -> Any:
        return self.env.agent_iter(max_iter)

    def step(self, action: Any) -> None:
        if not self._in_turn:
            self._catch_up()
        env = self.env
        if action is None and not env.agents:
            env.step(action)
            return
        agent = env.agent_selection
        leaves = action is None and any(self._ending(agent))
        if action is not None and self._changes_actions:
            action = self._chain(agent).transform_action(action)
        env.step(action)
        if leaves:
            self.registry.release(agent)
        if self._changes_rewards:
            self._cumulative_rewards.pop(agent, None)
            self._update_rewards(after_live_step=not leaves)
        self._begin_turn()

    def _update_rewards(self, after_live_step: bool) -> None:
        live, totals = self.registry.live, self._cumulative_rewards
        self.rewards = rewards = dict(self.env.rewards)
        for agent, reward in rewards.items():
            if after_live_step or reward != 0:
                for hook in (live.get(agent) or self._chain(agent, "reward")).reward_hooks:
                    reward = hook(reward)
                rewards[agent] = reward
            totals[agent] = totals.get(agent, 0) + reward

    def _info(self, agent: Hashable, inner: dict[str, Any], done: bool) -> Info:
        """Made once for each step, because PettingZoo compares infos that hold arrays with ==."""
        chain = self._chain(agent, "info")
        if not chain.info_hooks:
            return inner
        if agent not in self._infos:
            if chain.info_needs_observation:
                self.observe(agent)
            chain.context.done = done
            self._infos[agent] = chain.transform_info(inner)
        return self._infos[agent]

    def _all_infos(self) -> ByAgent:
        env = self.env
        terminations, truncations = env.terminations, env.truncations
        if not self._in_turn:
            self._catch_up()
        return {
            key: self._info(key, info, terminations[key] or truncations[key])
            if key in terminations
            else info
            for key, info in env.infos.items()
        }

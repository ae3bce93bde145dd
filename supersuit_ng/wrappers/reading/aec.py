"""Reading an AEC env."""

import contextlib
from collections.abc import Container, Hashable
from typing import Any

import numpy as np
from pettingzoo import AECEnv

from ...spaces.fitting import summable
from ...spaces.masks import allows, has_mask
from ...spaces.values import ByAgent, Info, ResetOptions, copy_value
from ..layers import OwnLayer, layers, possible_agents_of
from ..streamline import STOCK_WRAPPERS, StreamlinedAEC
from .base import Reader
from .results import ALL, ApiDeviation, pays, read_flag, read_info

# These keep no rewards or flags of their own, and reading through them takes longer than a move.
_PASSIVE_WRAPPERS = (*STOCK_WRAPPERS, StreamlinedAEC)
_SPARE_DEAD_STEPS = 1000


def any_paid(rewards: ByAgent) -> bool:
    """Whether any of these rewards is not zero."""
    try:
        return any(rewards.values())
    except ValueError:  # They are vectors.
        return any(map(pays, rewards.values()))


class AECReader(Reader):
    """A finished agent takes one dead step, and is then gone until it is listed without a flag.

    `rewards` holds what the last step paid, each reward once.
    """

    def __init__(self, env: AECEnv) -> None:
        super().__init__(env)
        # Until a reset, PettingZoo's errors for early reads must come through.
        self._core: Any = env
        self._inner: Any = next(
            layer for layer in layers(env) if type(layer) not in _PASSIVE_WRAPPERS
        )
        self._is_ours = isinstance(self._inner, OwnLayer)
        self._has_own_last = (
            self._inner is env and not self._is_ours and type(env).last is not AECEnv.last
        )
        self._fills_rewards = self._is_ours
        """Whether the env has ever been seen to pay through `rewards`."""
        self._gone: set[Hashable] = set()
        """Who has had its dead step, and is still listed."""
        self.removed: list[Hashable] = []
        """Whom the env took out of `agents` before its dead step, which is then not passed on."""
        self._left: set[Hashable] = set()
        """Who left `agents` on the last step, other than by a dead step of its own."""
        self._own_reward: tuple[Any] | None = None
        self._rewards: ByAgent | None = None
        self._totals: ByAgent = {}
        self._dead_steps = self._most_agents = 0
        self._overpaid: ByAgent = {}
        """What dead steps have added to each total for a second time."""
        self._left_behind: ByAgent = {}
        """The entries of `rewards` that agents had when they left, while they stay as they were."""
        self._last_observations: ByAgent = {}

    @property
    def agents(self) -> list[Hashable]:
        """Who is in play, or has its dead step to take."""
        agents = self._core.agents
        if self.removed:
            agents = [*agents, *self.removed]
        return [agent for agent in agents if agent not in self._gone] if self._gone else agents

    @property
    def agent_selection(self) -> Hashable:
        """Who is to step."""
        return self.removed[0] if self.removed else self._core.agent_selection

    def _of_agents(self, by_key: ByAgent, default: Any, keep: Container[Hashable] = ()) -> ByAgent:
        """An entry for each of `agents`, and of other agents only for those to `keep`."""
        agents = self._core.agents
        conforms = len(by_key) == len(agents) and not self._gone and not self.removed
        if conforms and (not agents or agents[0] in by_key):
            return by_key
        agents = self.agents
        absent = self._gone.union(possible_agents_of(self._core) or ()).difference(agents)
        kept = {k: v for k, v in by_key.items() if k not in absent or k in keep}
        return {agent: copy_value(default) for agent in agents} | kept

    @property
    def rewards(self) -> ByAgent:
        """What the last step paid. Of agents out of play, it has only those that got something."""
        paid = self._core.rewards if self._rewards is None else self._rewards
        own = self._of_agents(paid, 0.0, self._left)
        if own is paid or not self._fills_rewards:
            return own
        late = (agent for agent in paid if agent not in own and agent not in self._left_behind)
        return own | {agent: paid[agent] for agent in late if pays(paid[agent])}

    def late_rewards(self) -> ByAgent:
        """The `rewards` that are for agents out of play."""
        rewards = self.rewards
        agents = self.agents
        if len(rewards) == len(agents):
            return {}
        absent = set(possible_agents_of(self._core) or ()).difference(agents)
        return {agent: reward for agent, reward in rewards.items() if agent in absent}

    @property
    def _cumulative_rewards(self) -> ByAgent:
        """What `last` would pay each agent."""
        totals = self._core._cumulative_rewards
        if not self._overpaid:
            return totals
        return {agent: self._paid_once(agent, total) for agent, total in totals.items()}

    def _paid_once(self, agent: Hashable, total: Any) -> Any:
        return summable(total) - self._overpaid[agent] if agent in self._overpaid else total

    @property
    def terminations(self) -> ByAgent:
        """The env's flags, for `agents`."""
        return self._flags(self._core.terminations)

    @property
    def truncations(self) -> ByAgent:
        """The env's flags, for `agents`."""
        return self._flags(self._core.truncations)

    def _flags(self, flags: ByAgent) -> ByAgent:
        flags = self._of_agents(flags, False)
        if ApiDeviation.SEVERAL_FLAGS in self.deviations:
            return {key: read_flag(flag, key, self.deviations) for key, flag in flags.items()}
        return flags

    @property
    def infos(self) -> ByAgent:
        """The env's infos, for `agents`. Ask `info` for one: all of them can be costly."""
        return self._of_agents(self._core.infos, {})

    def flags(self, agent: Hashable) -> tuple[bool, bool]:
        """Whether the agent is terminated, and whether it is truncated."""
        terminated = self._core.terminations.get(agent)
        truncated = self._core.truncations.get(agent)
        if type(terminated) is bool is type(truncated):
            return terminated, truncated
        return read_flag(terminated, agent, self.deviations), read_flag(
            truncated, agent, self.deviations
        )

    def info(self, agent: Hashable) -> Info:
        """The agent's info."""
        if self._is_ours and self._core is self._inner:
            return self._inner._info_of(agent)
        info = self._core.infos.get(agent)
        return info if type(info) is dict else read_info(info, self.deviations)

    def observe(self, agent: Hashable) -> Any:
        """The agent's observation, which for a terminated one may be None."""
        obs = None
        if agent in self.removed:
            with contextlib.suppress(LookupError, ValueError):  # The env may have forgotten it.
                obs = self.env.observe(agent)
        else:
            obs = self.env.observe(agent)
        return self._or_previous(agent, obs)

    def _or_previous(self, agent: Hashable, obs: Any) -> Any:
        """A trainer bootstraps from what comes with a truncation."""
        if obs is not None:
            if not self._is_ours:  # Its own reader has seen to it.
                self._last_observations[agent] = copy_value(obs)
            return obs
        if self.flags(agent) != (False, True):
            return None
        self.deviations.add(ApiDeviation.NO_LAST_OBSERVATION)
        return copy_value(self._last_observations.get(agent))

    def last(self, observe: bool = True) -> tuple[Any, Any, bool, bool, Info]:
        """The env's `last`."""
        core = self._core
        removed = self.removed
        agent = removed[0] if removed else core.agent_selection
        if self._has_own_last and not removed:
            obs, reward, terminated, truncated, info = self.env.last(observe)
            (reward,) = self._own_reward or (reward,)  # Some envs give it only once.
            terminated, truncated = (
                read_flag(f, agent, self.deviations) for f in (terminated, truncated)
            )
            obs = self._or_previous(agent, obs) if observe else None
            info = read_info(info, self.deviations)
            return obs, self._paid_once(agent, reward), terminated, truncated, info
        obs = self.observe(agent) if observe else None
        terminated, truncated = self.flags(agent)
        reward = self._paid_once(agent, core._cumulative_rewards.get(agent, 0.0))
        return obs, reward, terminated, truncated, self.info(agent)

    def mask_in_turn(self, agent: Hashable) -> Any:
        """`mask`. The agent is observed only if its observations hold one."""
        obs = self.observe(agent) if has_mask(self.env.observation_space(agent)) else None
        return self.mask(agent, obs, self.info(agent))

    def allows_in_turn(self, agent: Hashable, action: Any) -> bool:
        """Whether that mask permits `action`."""
        mask = self.mask_in_turn(agent)
        return mask is None or allows(self.env.action_space(agent), mask, action)

    def reset(self, seed: int | None, options: ResetOptions) -> None:
        """The env's `reset`."""
        self.env.reset(seed=seed, options=options)
        self._core = self._inner
        self._gone = set()
        self._totals = {}
        self._dead_steps = 0
        self.removed = []
        self._left = set()
        self._own_reward = None
        self._overpaid = {}
        self._left_behind = {}
        self._last_observations = {}
        self._rewards = None if self._fills_rewards else self._paid_through_last(None)

    def step(self, action: Any) -> None:
        """The env's `step`."""
        core = self._core
        self._own_reward = None
        if self._left:
            self._left = set()
        if self.removed:
            self._step_removed(action)
            return
        listed = list(core.agents)
        agent = core.agent_selection if listed else None
        self._overpaid.pop(agent, None)
        leaving = []
        if action is None and listed and any(self.flags(agent)):
            leaving.append(agent)
            listed.remove(agent)
            self._last_observations.pop(agent, None)
            self._rewards = self._step_finished(agent)
        else:
            self.env.step(action)
            self._dead_steps = 0
            self._rewards = None if self._fills_rewards else self._paid_through_last(agent)
        if core.agents != listed:
            left = self._left = set(listed).difference(core.agents, self._gone)
            self.removed = [agent for agent in listed if agent in left and any(self.flags(agent))]
            if self.removed:
                self.deviations.add(ApiDeviation.LEAVES_AT_ONCE)
            leaving += left
        if (leaving or self._left_behind) and not self._is_ours:
            self._follow_rewards_left_behind(leaving)
        if self._gone:
            self._pass_over_the_gone()
        if ALL in core.terminations or ALL in core.truncations:
            self._refuse_ending_by_all()

    def _follow_rewards_left_behind(self, leaving: list[Hashable]) -> None:
        """Some envs never clear the reward of an agent that has left, and that is no new one."""
        rewards = self._core.rewards
        self._left_behind = {
            agent: reward
            for agent, reward in self._left_behind.items()
            if np.array_equal(reward, rewards.get(agent))
        }
        self._left_behind |= {a: copy_value(rewards[a]) for a in leaving if pays(rewards.get(a))}

    def _step_removed(self, action: Any) -> None:
        if action is not None:
            raise ValueError(f"agent {self.removed[0]!r} is finished: its action must be None")
        self._last_observations.pop(self.removed[0], None)
        self.removed = self.removed[1:]
        self._rewards = {}

    def _paid_through_last(self, mover: Hashable) -> ByAgent | None:
        """What a step paid, if `rewards` is silent about it while `last` is not."""
        core = self._core
        if any_paid(core.rewards) and ApiDeviation.PAYS_BY_LAST not in self.deviations:
            self._fills_rewards = True
            return None
        totals = getattr(core, "_cumulative_rewards", {})
        if self._has_own_last and core.agents:
            self._own_reward = (self.env.last(False)[1],)
            totals = {**totals, core.agent_selection: self._own_reward[0]}
        before = self._totals
        self._totals = copy_value(dict(totals)) if any_paid(totals) else {}
        before.pop(mover, None)  # It has had what it was due.
        if not self._totals and not any_paid(before):
            return None
        self.deviations.add(ApiDeviation.PAYS_BY_LAST)
        return {a: summable(total) - summable(before.get(a, 0)) for a, total in totals.items()}

    def _step_finished(self, agent: Hashable) -> ByAgent | None:
        """Take a dead step, and give what it paid unless that is just `rewards`."""
        core = self._core
        self._most_agents = max(self._most_agents, len(core.agents))
        self._dead_steps += 1
        if self._dead_steps > 2 * self._most_agents + _SPARE_DEAD_STEPS:
            raise RuntimeError(
                f"the env selects finished agents, such as {agent!r}, for ever. On a dead step, "
                "step(None), it must take the agent out of `agents`: call _was_dead_step"
            )
        was_over = all(any(self.flags(other)) for other in core.agents)
        before = copy_value(dict(getattr(core, "_cumulative_rewards", {})))
        earlier_rewards = copy_value(dict(core.rewards))
        try:
            self.env.step(None)
        except (TypeError, AssertionError) as error:
            error.add_note(f"It was the dead step of {agent!r}: the env must call _was_dead_step.")
            raise
        paid = {}
        if self._fills_rewards and not self._is_ours:
            paid = self._added_to_totals(before, earlier_rewards)
        if agent in core.agents:
            stays = any(self.flags(agent))
            self.deviations.add(ApiDeviation.STAYS_LISTED if stays else ApiDeviation.COMES_BACK)
            if stays:
                self._gone.add(agent)
                if was_over and not self._has_own_last:
                    return {}  # Anything that it pays now, it pays again.
        if self._is_ours:
            return None
        if not self._fills_rewards:
            due = self._paid_through_last(None if agent in self._gone else agent)
            return due and {a: reward for a, reward in due.items() if a not in self._gone}
        return dict.fromkeys(core.rewards, 0.0) | paid if any_paid(core.rewards) else None

    def _added_to_totals(self, earlier_totals: ByAgent, earlier_rewards: ByAgent) -> ByAgent:
        """The `rewards` of a dead step, unless they are left over from the step before."""
        rewards = self._core.rewards
        if not any_paid(rewards):
            return {}
        totals = getattr(self._core, "_cumulative_rewards", {})
        added = {
            agent: reward
            for agent, reward in rewards.items()
            if pays(reward)
            and not np.array_equal(totals.get(agent, 0), earlier_totals.get(agent, 0))
        }
        if not all(np.array_equal(r, earlier_rewards.get(agent, 0)) for agent, r in added.items()):
            return added
        self.deviations.add(ApiDeviation.PAYS_AGAIN if added else ApiDeviation.STALE_REWARDS)
        for agent, reward in added.items():
            if pays(totals.get(agent, 0)):  # Or the env has only zeroed it.
                self._overpaid[agent] = self._overpaid.get(agent, 0.0) + summable(reward)
        return {}

    def _pass_over_the_gone(self) -> None:
        """Take the further dead steps of agents that the env keeps selecting."""
        core = self._core
        paid = copy_value(dict(self.rewards))
        while True:
            self._gone = {a for a in self._gone.intersection(core.agents) if any(self.flags(a))}
            if not self.agents or core.agent_selection not in self._gone:
                break
            more = self._step_finished(core.agent_selection)
            for agent, reward in (core.rewards if more is None else more).items():
                paid[agent] = paid.get(agent, 0.0) + summable(reward)
        self._rewards = paid

    def _refuse_ending_by_all(self) -> None:
        if any(self.flags(ALL)) and not all(any(self.flags(agent)) for agent in self.agents):
            raise ValueError(
                f'only "{ALL}" says that the episode of this AEC env is over. Set the flag of '
                "every agent too, so that each takes its dead step"
            )

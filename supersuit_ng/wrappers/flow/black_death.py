"""`BlackDeath`."""

from collections import deque
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, ClassVar

from gymnasium.spaces import Space

from ...modifiers.core.modifier import Modifier
from ...modifiers.core.registry import ModifierRegistry
from ...spaces.bounds import ARRAY_SPACE_NAMES, is_array_space, with_zero
from ...spaces.compare import same_space
from ...spaces.masks import MASK, find_mask, only_first_action
from ...spaces.objects import blank_observation
from ...spaces.values import ByAgent, Info, ResetOptions, StepResult, copy_value
from ..base import steps_applied
from ..layers import require_possible_agents, space_of
from .aec_base import AECFlow, Ending
from .base import FlowLayer, FlowWrapper, ParallelFlow
from .delayed_endings import DelayedEndings, report_keys


class _RoomForZero(Modifier):
    def observation_space(self, space: Space) -> Space:
        if not is_array_space(space):
            raise ValueError(
                f"BlackDeath can't show zeros in the space {space} of agent {self.agent!r}: it "
                f"needs {ARRAY_SPACE_NAMES} parts. Drop the others with SelectKeys"
            )
        return with_zero(space)


class _BlackDeathLayer(FlowLayer["BlackDeath"]):
    """The spaces, and what an absent agent is shown."""

    def _prepare(self) -> None:
        env = self.env
        possible_agents = require_possible_agents("BlackDeath", self.env)
        self._spaces = ModifierRegistry(
            [_RoomForZero()],
            partial(space_of, env, "observation"),
            self.action_space,
            possible_agents,
            self._depth,
        )
        self._blanks: ByAgent = {}
        self._info_masks: ByAgent = {}
        self._report_keys = report_keys(steps_applied(env))
        self._delayed = DelayedEndings(self._report_keys)

    def observation_space(self, agent: Hashable) -> Space:
        return self._spaces.observation_space(agent)

    def is_in_play(self, agent: Hashable) -> bool:
        """Whether the agent is in the inner env just now."""
        return agent in self._reader.agents

    def _follow_reset(self, seed: int | None, infos: ByAgent) -> None:
        self._spaces.reset(None if seed is None else int(seed), self.possible_agents)
        self._blanks = {}
        masks = {agent: find_mask(None, infos.get(agent)) for agent in self._reader.agents}
        self._info_masks = {a: copy_value(mask) for a, mask in masks.items() if mask is not None}

    def _last_turn(self, agent: Hashable, obs: Any, info: Info, anyone_truncated: bool) -> Ending:
        """RLlib ends an episode only if all agents are terminated, or all truncated."""
        held = self._delayed.release(agent, anyone_truncated)
        return Ending(
            obs if held.observation is None else held.observation,
            held.terminated,
            held.truncated or anyone_truncated,
            held.info | info,
        )

    def _truncate(self, added: ByAgent) -> ByAgent:
        return added | {agent: self._delayed.release(agent, True).info for agent in self._delayed}

    def _blank(self, agent: Hashable) -> Any:
        if agent not in self._blanks:
            spaces = self.observation_space(agent), self.action_space(agent)
            self._blanks[agent] = blank_observation(*spaces)
        return copy_value(self._blanks[agent])

    def _blank_info(self, agent: Hashable) -> Info:
        if not self._info_masks:
            return {}
        space = self.action_space(agent)
        alike = (m for a, m in self._info_masks.items() if same_space(self.action_space(a), space))
        return {MASK: only_first_action(space, next(alike, None))}

    def _method_masks(self, agents: Sequence[Hashable]) -> ByAgent:
        present = set(self._reader.agents)
        masks = super()._method_masks([agent for agent in agents if agent in present])
        return {
            a: masks[a] if a in present else only_first_action(self.action_space(a)) for a in agents
        }


class ParallelBlackDeath(_BlackDeathLayer, ParallelFlow["BlackDeath"]):
    """`BlackDeath` on a Parallel env."""

    def reset(
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[ByAgent, ByAgent]:
        observations, infos = self._reset_inner(seed, options)
        self._follow_reset(seed, infos)
        self.agents = list(self.possible_agents)
        self._delayed = DelayedEndings(self._report_keys)
        return self._filled(observations, infos)

    def _filled(self, observations: ByAgent, infos: ByAgent) -> tuple[ByAgent, ByAgent]:
        observations = dict(observations)
        infos = dict(infos)
        present = set(self._reader.present)
        for agent in self.possible_agents:
            if agent not in observations:
                observations[agent] = self._blank(agent)
            if agent not in present:  # It has an info already if it is paid late.
                infos[agent] = infos.get(agent, {}) | self._blank_info(agent)
        return observations, infos

    def step(self, actions: ByAgent) -> StepResult:
        self._require_reset()
        possible_agents = self.possible_agents
        reader = self._reader
        result = reader.step({agent: actions[agent] for agent in reader.agents})
        infos = result[4] if reader.same_agents else self._hold_endings(result)
        observations, infos = self._filled(result[0], infos)
        rewards = dict.fromkeys(possible_agents, 0.0) | dict(result[1])
        terminations: ByAgent = dict.fromkeys(possible_agents, False)
        truncations: ByAgent = dict.fromkeys(possible_agents, False)
        if not reader.agents:
            self.agents = []
            anyone_truncated = any(result[3].values())
            for agent in possible_agents:
                last = self._last_turn(agent, observations[agent], infos[agent], anyone_truncated)
                observations[agent], terminations[agent], truncations[agent], infos[agent] = last
        return observations, rewards, terminations, truncations, infos

    def _hold_endings(self, result: StepResult) -> ByAgent:
        """Take in a step on which agents leave, come back or are paid late. Gives its infos."""
        observations, _, terminations, truncations, infos = result
        infos = dict(infos)
        for agent in self._delayed:
            if agent in terminations:
                infos[agent] = self._delayed.forget(agent) | infos[agent]
            elif agent in infos:
                infos[agent] = self._delayed.hold_info(agent, infos[agent])
        for agent in self._reader.present:
            flags = terminations[agent], truncations[agent]
            if any(flags):
                ending = Ending(observations.get(agent), *flags, infos[agent])
                infos[agent] = self._delayed.hold(agent, ending)
        return infos


class AECBlackDeath(_BlackDeathLayer, AECFlow["BlackDeath"]):
    """`BlackDeath` on an AEC env. Absent agents take turns in the order of `possible_agents`."""

    _hides_flags = True

    def _start_episode(self, seed: int | None, options: ResetOptions) -> None:
        self._delayed = DelayedEndings(self._report_keys)
        self._unseen: dict[Any, Ending] = {}
        self._waiting: list[Any] = []
        self._last_truncated = False
        self._reset_episode(seed, options)
        first = self._reader.agent_selection
        self._follow_reset(seed, {first: self._reader.info(first)})
        self.agents = list(self.possible_agents)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self._places = {agent: i for i, agent in enumerate(self.agents)}
        self._absent_turns = deque(self._absent(0, self._places[self._reader.agent_selection]))

    def _absent(self, start: int, stop: int | None) -> list[Hashable]:
        present = self._reader.terminations
        return [agent for agent in self.possible_agents[start:stop] if agent not in present]

    def _on_finished(self, agent: Hashable, ending: Ending) -> None:
        self._unseen[agent] = ending._replace(info=self._delayed.hold(agent, ending))
        self._last_truncated |= ending.truncated

    def _pay_late(self, agent: Hashable, reward: Any) -> None:
        super()._pay_late(agent, reward)
        self._delayed.hold_info(agent, self._reader.info(agent))

    def _step_live(self, agent: Hashable, action: Any) -> None:
        if self._absent_turns:
            self._unseen.pop(self._absent_turns.popleft(), None)
            if self._waiting and not self._absent_turns:
                self._advance(self._waiting.pop(), len(self._places))
            return
        after = self._places[agent] + 1
        rest = self.possible_agents[after:]
        if rest and rest[-1] not in self._reader.terminations and self._absent(after, None) == rest:
            # The world must move on the last turn of a cycle, or it can't be made Parallel.
            self._absent_turns.extend(rest)
            self._waiting.append(copy_value(action))
        else:
            self._advance(action, after)

    def _advance(self, action: Any, place: int) -> None:
        self._last_truncated = False
        self._step_inner(action)
        if not self._reader.agents:
            for agent in self.agents:
                obs = self.observe(agent)
                info = self._make_info(agent)
                self._endings[agent] = self._last_turn(agent, obs, info, self._last_truncated)
            return
        upcoming = self._places[self._reader.agent_selection]
        if upcoming < place:
            self._absent_turns.extend(self._absent(place, None))
            place = 0
        self._absent_turns.extend(self._absent(place, upcoming))

    def _next_live_agent(self) -> Hashable:
        return self._absent_turns[0] if self._absent_turns else self._reader.agent_selection

    def _make_info(self, agent: Hashable) -> Info:
        if agent in self._endings or agent in self._reader.terminations:
            return super()._make_info(agent)
        return self._unseen[agent].info if agent in self._unseen else self._blank_info(agent)

    def observe(self, agent: Hashable) -> Any:
        if agent in self._reader.terminations or agent in self._endings:
            return super().observe(agent)
        if agent in self._unseen and self._unseen[agent].observation is not None:
            return copy_value(self._unseen[agent].observation)
        return self._blank(agent)


class BlackDeath(FlowWrapper):
    """Keep all `possible_agents` in play until the env's episode is over.

    An agent is shown its real last observation and reward. While absent, before joining or
    after leaving, it sees zeros (the space is widened if it lacks them) and its action is
    ignored; its mask allows only the first action.

    At the end, each agent is terminated or truncated as it was when it left, and gets its last
    info again. The report of an `EpisodeStatistics` further in comes only then. One that was
    truncated early sees its last observation again. If anyone is truncated on the last step, all
    are; those who died are then terminated as well.

    >>> env = ss.wrap(pettingzoo.make("parallel", "butterfly/knights_archers_zombies-v11"),
    ...               ss.BlackDeath())
    >>> len(env.reset(seed=0)[0])
    4
    """

    layer_by_api: ClassVar = {"AEC": AECBlackDeath, "Parallel": ParallelBlackDeath}

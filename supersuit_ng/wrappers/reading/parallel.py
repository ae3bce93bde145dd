"""Reading a Parallel env."""

from collections.abc import Hashable, Mapping
from typing import Any

from pettingzoo import ParallelEnv

from ...spaces.bounds import blank, is_array_space
from ...spaces.values import ByAgent, Info, ResetOptions, StepResult, copy_value, without
from ..layers import OwnLayer, possible_agents_of
from .base import Reader
from .masks import MaskMethod
from .results import ALL, ApiDeviation, pays, read_flag, read_info, read_reset, step_error

_EMPTY: Info = {}


def _are_dicts(infos: Mapping[Any, Any]) -> bool:
    return {dict}.issuperset(map(type, infos.values()))


class ParallelReader(Reader):
    """An agent is finished from its flag on, until it is listed and observed without one.

    Each agent that is `present` has a reward, two flags and an info; one that finishes may lack
    an observation, unless it is truncated. Of other agents, only those that are paid something are
    left, with their reward and any info. Keys of no agent stay.
    """

    def __init__(self, env: ParallelEnv) -> None:
        super().__init__(env)
        self.present: list[Hashable] = []
        """Who took part in the last step: in play before it, or after it, or only within it."""
        self.same_agents = False
        """The last step ended nobody's episode, and began nobody's."""
        self.finished: set[Hashable] = set()
        self._set_live([])
        self._inner = env._reader if isinstance(env, OwnLayer) and env._keeps_agents else None
        """The reader of a wrapper of ours, which has looked at each step already."""
        self._still_listed: set[Hashable] = set()
        self._last_observations: ByAgent = {}

    def _forget_masks(self) -> None:
        if isinstance(self.method_masks, MaskMethod):
            self.method_masks.latest = None
            self.method_masks.is_told_of_steps = True

    def _set_live(self, agents: list[Hashable]) -> None:
        self.live = agents
        # One comparison with these checks both the keys and the values.
        self._no_flags = dict.fromkeys(agents, False)
        self._no_infos = dict.fromkeys(agents, _EMPTY)

    @property
    def agents(self) -> list[Hashable]:
        """Who acts on the next step."""
        if self._still_listed:
            return [agent for agent in self.env.agents if agent not in self._still_listed]
        return self.env.agents

    def reset(self, seed: int | None, options: ResetOptions) -> tuple[ByAgent, ByAgent]:
        """The env's `reset`."""
        self._forget_masks()
        observations, infos = read_reset(self.env.reset(seed=seed, options=options))
        if not isinstance(observations, Mapping) or not hasattr(self.env, "agents"):
            raise TypeError(
                "a Parallel env's reset() must set `agents`, and return the observations as a "
                f"dict by agent; this one returned a {type(observations).__name__}"
            )
        self.present = list(self.env.agents)
        self._set_live(self.present)
        self.finished = set()
        self._still_listed = set()
        self.same_agents = False
        if not observations.keys() == infos.keys() == set(self.live) or not _are_dicts(infos):
            absent = set(possible_agents_of(self.env) or ()).difference(self.live)
            self.finished = absent & observations.keys()
            observations = self._without(observations, absent)
            infos = self._infos(infos, absent)
        self._last_observations = dict(observations)
        return observations, infos

    def step(self, actions: ByAgent) -> StepResult:
        """The env's `step`."""
        env = self.env
        if self._still_listed:
            actions = self._for_all_listed(actions)
        if self.method_masks is not None:
            self._forget_masks()
        result = env.step(actions)
        if self._inner is not None and self._inner.same_agents and self._inner.live == self.live:
            self.same_agents = True
            self.present = self.live
            return result
        try:
            observations, rewards, terminations, truncations, infos = result
            live = self.live
            in_order = (
                env.agents == live
                and terminations == self._no_flags == truncations
                and [*observations] == live == [*rewards]
            )
            self.same_agents = in_order and infos == self._no_infos
            if not self.same_agents:
                self.same_agents = (in_order and [*infos] == live and _are_dicts(infos)) or (
                    env.agents == live and self._has_only_the_live(result)
                )
        except (ValueError, TypeError, AttributeError):
            self.same_agents = False
        if self.same_agents:
            self.present = self.live
        else:
            result = self._corrected(result)
        self._last_observations = {**result[0]}
        return result

    def _for_all_listed(self, actions: ByAgent) -> ByAgent:
        """An env may expect an action for each of its `agents`, and even in that order."""
        filled = {}
        for agent in self.env.agents:
            if agent in actions:
                filled[agent] = actions[agent]
            elif agent in self._still_listed:
                space = self.env.action_space(agent)
                filled[agent] = blank(space) if is_array_space(space) else space.sample()
        return filled | dict(actions)

    def _has_only_the_live(self, result: StepResult) -> bool:
        """Whether a step lists the live agents with no flag, in any order and beside other keys."""
        live = set(self.live)
        if any(result[2].values()) or any(result[3].values()):
            return False
        if not all(type(result[4].get(agent)) is dict for agent in live):
            return False
        absent = self.finished.union(possible_agents_of(self.env) or ()) - live
        return all(part.keys() >= live and absent.isdisjoint(part) for part in result)

    def _corrected(self, result: Any) -> StepResult:
        if not isinstance(result, (tuple, list)) or len(result) != 5:
            raise step_error(result)
        observations, rewards, terminations, truncations, infos = result
        infos = infos or {}
        if not all(isinstance(part, Mapping) for part in (*result[:4], infos)):
            raise step_error(result)
        observations = {key: obs for key, obs in observations.items() if obs is not None}
        terminations, truncations = (
            {key: read_flag(flag, key, self.deviations) for key, flag in flags.items()}
            for flags in (terminations, truncations)
        )
        absent = self._follow_agents(observations, terminations, truncations)
        for agent in self.present:  # A trainer bootstraps from what comes with a truncation.
            is_cut_short = truncations.get(agent) and not terminations.get(agent)
            if is_cut_short and agent not in observations and agent in self._last_observations:
                observations[agent] = copy_value(self._last_observations[agent])
        unpaid = {agent for agent in absent if not pays(rewards.get(agent))}
        return (
            self._without(observations, absent),
            self._filled(rewards, unpaid, 0.0),
            self._filled(terminations, absent, False),
            self._filled(truncations, absent, False),
            self._infos(infos, {a for a in absent if a in unpaid or not infos.get(a)}),
        )

    def _follow_agents(
        self, observations: ByAgent, terminations: ByAgent, truncations: ByAgent
    ) -> set[Hashable]:
        """Work out who is present and who finishes, and give the other agents."""
        listed = list(self.env.agents)
        possible = set(possible_agents_of(self.env) or ())
        flagged = [
            k for flags in (terminations, truncations) for k, up in flags.items() if up and k != ALL
        ]
        if back := (self.finished & observations.keys()).intersection(listed).difference(flagged):
            self.deviations.add(ApiDeviation.COMES_BACK)
            self.finished -= back
        all_end = terminations.get(ALL) or truncations.get(ALL)
        reported = (a for a in self.live if all_end or a in observations or a in terminations)
        short_lived = (key for key in flagged if key in observations or key in possible)
        taking_part = dict.fromkeys([*reported, *listed, *short_lived])
        self.present = [agent for agent in taking_part if agent not in self.finished]
        ended = set(flagged).intersection(self.present)
        if all_end and len(ended) < len(self.present):
            self.deviations.add(ApiDeviation.ENDS_BY_ALL)
            for flags in (terminations, truncations):
                flags |= {a: flags.get(ALL, False) for a in self.present if a not in ended}
            ended = set(self.present)
        if not ended <= observations.keys():
            self.deviations.add(ApiDeviation.NO_LAST_OBSERVATION)
        absent = (self.finished | possible).difference(self.present)
        # An agent outside `possible_agents` is forgotten once the env is silent about it.
        self.finished &= possible.union(listed, observations, terminations)
        self.finished |= ended
        self._still_listed = self.finished.intersection(listed)
        if self._still_listed and ApiDeviation.ENDS_BY_ALL not in self.deviations:
            self.deviations.add(ApiDeviation.STAYS_LISTED)
        self._set_live([agent for agent in listed if agent not in self._still_listed])
        return absent

    def _without(self, by_key: Mapping[Any, Any], absent: set[Hashable]) -> ByAgent:
        kept = without(by_key, absent)
        if len(kept) < len(by_key):
            self.deviations.add(ApiDeviation.STILL_REPORTED)
        return kept

    def _filled(self, by_key: Mapping[Any, Any], absent: set[Hashable], default: Any) -> ByAgent:
        filled = self._without(by_key, absent)
        for agent in self.present:
            if agent not in filled:
                self.deviations.add(ApiDeviation.MISSING_ENTRIES)
                filled[agent] = copy_value(default)
        return filled

    def _infos(self, infos: Mapping[Any, Any], absent: set[Hashable]) -> ByAgent:
        agents = {*self.present, *self.finished}
        given = {k: read_info(v, self.deviations) if k in agents else v for k, v in infos.items()}
        return self._filled(given, absent, {})

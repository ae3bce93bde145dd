"""`ParallelWrapper`."""

from collections.abc import Hashable
from typing import Any

from gymnasium.spaces import Space
from numpy import ndarray

from .._util.arguments import seed_or_none
from ..spaces.values import ByAgent, ResetOptions, StepResult
from .base import ParallelLayer
from .modifier_wrapper import ModifierWrapper


class ParallelWrapper(ModifierWrapper, ParallelLayer):
    """Attaches `modifiers`, innermost first, to a Parallel env. `wrap` builds it for you.

    Entries of the env's dicts that belong to no agent pass through unchanged.

    >>> env = ss.ParallelWrapper(pettingzoo.make("parallel", "classic/rps-v2"), [ss.Flatten()])
    >>> env.reset(seed=0)[0]["player_0"].tolist()
    [0, 0, 0, 1]
    """

    _keeps_agents = True
    """Its results have the very agents and flags that its reader gives. A subclass's may not."""

    def observation_space(self, agent: Hashable) -> Space:
        return self.registry.observation_space(agent)

    def action_space(self, agent: Hashable) -> Space:
        return self.registry.action_space(agent)

    def reset(
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[ByAgent, ByAgent]:
        seed, registry = seed_or_none(seed), self.registry
        observations, infos = self._source.reset(seed=seed, options=options)
        self._follow_reset(seed)
        registry.context.info_of = infos.get
        self._start(self._reader.present)
        if "check" in registry.active:
            self._check(observations)
        return self._take_turns(observations), self._transform_infos(infos)

    def step(self, actions: ByAgent) -> StepResult:
        registry, reader = self.registry, self._reader
        chains, active, batching = registry.live, registry.active, registry.batching
        if not chains:  # The env was reset before it was wrapped.
            self._start(reader.agents)
        if "action" in active:
            if batching.plan is not None and batching.takes_actions(actions):
                actions = batching.plan.transform_actions(actions)
            else:
                actions = dict(actions)
                for agent, chain in chains.items():
                    if chain.action_hooks and (action := actions.get(agent)) is not None:
                        actions[agent] = chain.transform_action(action)
        observations, rewards, terminations, truncations, infos = self._source.step(actions)
        registry.context.info_of = infos.get
        if not reader.same_agents:
            batching.stop()
            self._start(reader.present)
        fits_exactly = batching.plan is not None and batching.plan.fits_exactly(observations)
        if "check" in active and not fits_exactly:
            self._check(observations)
        if batching.plan is not None and (
            fits_exactly or batching.takes_observations(observations)
        ):
            observations, rewards = batching.plan.transform(observations, rewards)
        else:
            if self._changes_rewards:
                rewards = {
                    a: chains[a].transform_reward(r) if a in chains else self._late_reward(a, r)
                    for a, r in rewards.items()
                }
            if "observation" in active:
                observations = self._take_turns(observations)
            if batching.counts_steps and reader.same_agents:
                batching.note_steady_step(observations)
        leaving = () if reader.same_agents else chains.keys() - reader.agents
        if leaving:
            for agent in reader.present:
                if terminations[agent] or truncations[agent]:
                    chains[agent].finish(terminations[agent], truncations[agent])
                    chains[agent].keep_last_info(infos[agent])
        if "info" in active:
            infos = self._transform_infos(infos)
            if not reader.same_agents:
                infos |= self._late_infos(rewards, infos)
        if leaving:
            for agent in [agent for agent in chains if agent in leaving]:
                registry.release(agent)
        return observations, rewards, terminations, truncations, infos

    def _start(self, agents: list[Hashable]) -> None:
        for agent in agents:
            if agent not in self.registry.live:
                self.registry.start(agent)

    def _check(self, observations: ByAgent) -> None:
        for agent, chain in self.registry.live.items():
            if (check := chain.first_check) and (obs := observations.get(agent)) is not None:
                exact = (
                    type(obs) is ndarray and obs.shape == check.shape and obs.dtype == check.dtype
                )
                if not exact:
                    check(obs)

    def _late_reward(self, key: Hashable, reward: Any) -> Any:
        if key in self.registry.permanent_chains or key in self._reader.finished:
            return self.registry.absent_chain(key, "reward").transform_reward(reward)
        return reward

    def _late_infos(self, rewards: ByAgent, infos: ByAgent) -> ByAgent:
        """The last infos again, of agents that are paid after leaving: a return has changed."""
        late = {}
        for agent in rewards:
            chain = self.registry.permanent_chains.get(agent)
            if chain and chain.info_hooks and not chain.playing and self.registry.has_played(chain):
                late[agent] = chain.transform_info(chain.last_info | infos.get(agent, {}))
        return late

    def _take_turns(self, observations: ByAgent) -> ByAgent:
        if passes := self.registry.batching.unbatched_passes:
            for each in passes:
                observations = each(observations)
            return observations
        chains = self.registry.live
        return {
            a: chains[a].observe(o, True) if a in chains else o for a, o in observations.items()
        }

    def _transform_infos(self, infos: ByAgent) -> ByAgent:
        chains = self.registry.live
        return {a: chains[a].transform_info(i) if a in chains else i for a, i in infos.items()}

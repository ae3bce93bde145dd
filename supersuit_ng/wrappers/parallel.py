"""`ParallelWrapper`."""

from collections.abc import Hashable

from gymnasium.spaces import Space

from .._util.arguments import seed_or_none
from ..modifiers.core.chain import Chain
from ..spaces.values import ByAgent, ResetOptions, StepResult
from .base import ParallelLayer
from .layers import possible_agents_of
from .modifier_wrapper import ModifierWrapper


class ParallelWrapper(ModifierWrapper, ParallelLayer):
    """Attaches `modifiers`, innermost first, to a Parallel env. `wrap` builds it for you.

    Entries of the env's dicts that belong to no agent pass through unchanged.

    >>> env = ss.ParallelWrapper(pettingzoo.make("parallel", "classic/rps-v2"), [ss.Flatten()])
    >>> env.reset(seed=0)[0]["player_0"].tolist()
    [0, 0, 0, 1]
    """

    def observation_space(self, agent: Hashable) -> Space:
        return self.registry.observation_space(agent)

    def action_space(self, agent: Hashable) -> Space:
        return self.registry.action_space(agent)

    def reset(
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[ByAgent, ByAgent]:
        seed = seed_or_none(seed)
        observations, infos = self.env.reset(seed=seed, options=options)
        self.registry.reset(seed, possible_agents_of(self.env))
        self.registry.context.info_of = infos.get
        chains = self._update_chains([*self.env.agents, *observations], {})
        observations = _take_turns(chains, observations)
        return observations, _transform_infos(chains, infos) if self._changes_infos else infos

    def step(self, actions: ByAgent) -> StepResult:
        registry = self.registry
        chains = registry.live
        if self._changes_actions:
            actions = self._inner_actions(actions)
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        registry.context.info_of = infos.get
        if observations.keys() != chains.keys() or len(rewards) != len(chains):
            flagged = {a: done or truncations.get(a) for a, done in terminations.items()}
            chains = self._update_chains([*observations, *rewards], flagged)
        if self._changes_rewards:
            rewards = {
                a: chains[a].transform_reward(r) if a in chains else r for a, r in rewards.items()
            }
        observations = _take_turns(chains, observations)
        leaving = []
        if any(terminations.values()) or any(truncations.values()):
            leaving = [a for a in registry.live if terminations.get(a) or truncations.get(a)]
            for agent in leaving:
                ending = terminations.get(agent, False), truncations.get(agent, False)
                registry.live[agent].finish(*ending)
        if self._changes_infos:
            infos = _transform_infos(chains, infos)
        for agent in leaving:
            registry.release(agent)
        return observations, rewards, terminations, truncations, infos

    def _inner_actions(self, actions: ByAgent) -> ByAgent:
        chains = self.registry.live
        if not chains:  # The env was reset before it was wrapped.
            chains = self._update_chains(list(actions), {})
        inner = dict(actions)
        for agent, chain in chains.items():
            if chain.action_hooks and (action := inner.get(agent)) is not None:
                inner[agent] = chain.transform_action(action)
        return inner

    def _is_out_of_play(self, agent: Hashable, finished: bool) -> bool:
        """A possible agent that is reported out of play, unless this step is its whole life."""
        chain = self.registry.permanent_chains.get(agent)
        return chain is not None and (not finished or self.registry.has_played(chain))

    def _update_chains(self, reported: list[Hashable], flagged: ByAgent) -> dict[Hashable, Chain]:
        """Catch up with who has joined or vanished; the chains for the agents among `reported`."""
        registry, in_play = self.registry, set(self.env.agents)
        chains = {}
        for key in dict.fromkeys(reported):
            if key in registry.live:
                chains[key] = registry.live[key]
            elif key in in_play or (key in flagged and not self._is_out_of_play(key, flagged[key])):
                chains[key] = registry.start(key)
            elif key in registry.permanent_chains:
                chains[key] = registry.absent_chain(key, "observation")
        for agent in registry.live.keys() - chains.keys() - in_play - flagged.keys():
            registry.release(agent)
        return chains


def _take_turns(chains: dict[Hashable, Chain], observations: ByAgent) -> ByAgent:
    return {a: chains[a].take_turn(obs) if a in chains else obs for a, obs in observations.items()}


def _transform_infos(chains: dict[Hashable, Chain], infos: ByAgent) -> ByAgent:
    informed = dict(infos)
    for agent, chain in chains.items():
        if chain.info_hooks:
            informed[agent] = chain.transform_info(infos.get(agent, {}))
    return informed

"""`TeamReward`."""

from collections.abc import Hashable
from typing import Any, ClassVar

from ..._util.arguments import real_number
from ..._util.names import Groups, agent_type, check_known, group_by_agent
from ...spaces.fitting import summable
from ...spaces.values import ByAgent, StepResult
from ..layers import Env, possible_agents_of
from .aec_base import AECFlow
from .base import FlowWrapper, ParallelFlow


class ParallelTeamReward(ParallelFlow["TeamReward"]):
    """`TeamReward` on a Parallel env."""

    def step(self, actions: ByAgent) -> StepResult:
        observations, rewards, terminations, truncations, infos = self._reader.step(actions)
        own = {agent: rewards[agent] for agent in self._reader.present}
        return observations, {**rewards, **self._flow.mixed(own)}, terminations, truncations, infos


class AECTeamReward(AECFlow["TeamReward"]):
    """`TeamReward` on an AEC env."""

    def _inner_rewards(self) -> ByAgent:
        rewards = self._reader.rewards
        return self._flow.mixed({agent: rewards.get(agent, 0.0) for agent in self._reader.agents})


class TeamReward(FlowWrapper):
    """Pay each agent `1 - weight` of its own reward and `weight` of its team's mean.

    The mean is over the members present on that step, so every step's total is kept. `groups` is
    None for one team of all, "type" for teams by name, or `{team: agents}`; an agent in no team
    keeps its own reward.

    >>> env = ss.wrap(pettingzoo.make("parallel", "classic/rps-v2"), ss.TeamReward(0.25))
    >>> _ = env.reset(seed=0)
    >>> env.step({"player_0": 1, "player_1": 0})[1]
    {'player_0': 0.75, 'player_1': -0.75}
    """

    layer_by_api: ClassVar = {"AEC": AECTeamReward, "Parallel": ParallelTeamReward}

    def __init__(self, weight: float = 1.0, groups: Groups = None) -> None:
        self.weight = real_number("TeamReward's weight", weight, 0, 1)
        self.teams = None if groups is None else group_by_agent(groups)
        self._by_type = groups is not None and self.teams is None

    def __call__(self, env: Env) -> Any:
        layer = super().__call__(env)
        check_known("TeamReward's groups", self.teams or (), possible_agents_of(env))
        return layer

    def mixed(self, rewards: ByAgent) -> ByAgent:
        """One step's rewards, shared out."""
        rewards = {agent: summable(reward) for agent, reward in rewards.items()}
        teams: dict[Any, list[Hashable]] = {}
        for agent in rewards:
            if self.teams is None:
                teams.setdefault(agent_type(agent) if self._by_type else None, []).append(agent)
            elif agent in self.teams:
                teams.setdefault(self.teams[agent], []).append(agent)
        mixed = dict(rewards)
        for members in teams.values():
            share = self.weight * sum(rewards[agent] for agent in members) / len(members)
            mixed |= {agent: (1 - self.weight) * rewards[agent] + share for agent in members}
        return mixed

"""`TeamReward`."""

from collections.abc import Hashable
from typing import Any

from .._util.arguments import real_number
from .._util.names import Groups, agent_type, check_known, group_by_agent
from ..spaces.fitting import summable
from ..spaces.values import ByAgent
from .core.context import EnvContext
from .core.joint import JointModifier


class TeamReward(JointModifier):
    """Pay each agent `1 - weight` of its own reward and `weight` of its team's mean.

    The mean is over the members present on that step, so every step's total is kept.

    Args:
        weight: From 0, for only its own reward, to 1, for only the team's mean.
        groups: None for one team of all, "type" for teams by name, or `{team: agents}`. An agent in
            no team keeps its own reward.

    >>> env = ss.wrap(pettingzoo.make("parallel", "classic/rps-v2"), ss.TeamReward(0.25))
    >>> _ = env.reset(seed=0)
    >>> env.step({"player_0": 1, "player_1": 0})[1]
    {'player_0': 0.75, 'player_1': -0.75}
    """

    def __init__(self, weight: float = 1.0, groups: Groups = None) -> None:
        self.weight = real_number("TeamReward's weight", weight, 0, 1)
        self._team_of = None if groups is None else group_by_agent(groups)
        self._by_type = groups is not None and self._team_of is None

    def _prepare(self, env: EnvContext, possible_agents: list[Hashable] | None) -> None:
        check_known("TeamReward's groups", self._team_of or (), possible_agents)

    def rewards(self, rewards: ByAgent) -> ByAgent:
        own = {agent: summable(rewards[agent]) for agent in self.present_agents}
        teams: dict[Any, list[Hashable]] = {}
        for agent in own:
            if self._team_of is None:
                teams.setdefault(agent_type(agent) if self._by_type else None, []).append(agent)
            elif agent in self._team_of:
                teams.setdefault(self._team_of[agent], []).append(agent)
        mixed = rewards | own
        for members in teams.values():
            share = self.weight * sum(own[agent] for agent in members) / len(members)
            mixed |= {agent: (1 - self.weight) * own[agent] + share for agent in members}
        return mixed

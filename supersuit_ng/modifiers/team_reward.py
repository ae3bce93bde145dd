"""`TeamReward`."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._util.arguments import real_number
from .._util.names import Groups, agent_type, check_known, group_by_agent
from .core.batch_modifier import BatchModifier
from .core.context import EnvViews, Slots


class TeamReward(BatchModifier):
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

    ignores_spaces = True
    sees_all_agents = True
    takes_newcomers = True
    takes_reward_vectors = True

    def __init__(self, weight: float = 1.0, groups: Groups = None) -> None:
        self.weight = real_number("TeamReward's weight", weight, 0, 1)
        self._team_of = None if groups is None else group_by_agent(groups)
        self._by_type = groups is not None and self._team_of is None

    def prepare(self, views: EnvViews, possible_agents: list[Hashable] | None) -> None:
        check_known("TeamReward's groups", self._team_of or (), possible_agents)

    def _team(self, agent: Hashable) -> Hashable:
        if self._team_of is None:
            return agent_type(agent) if self._by_type else None
        return ("team", self._team_of[agent]) if agent in self._team_of else ("alone", agent)

    def setup_slots(self) -> None:
        numbers: dict[Any, int] = {}
        agents = self.slot_agents[: self.num_slots // self.num_envs]
        teams = [numbers.setdefault(self._team(agent), len(numbers)) for agent in agents]
        self._teams = self.slot_envs * len(numbers) + np.tile(teams, self.num_envs).astype(int)
        """A number for each slot, which it has in common with its team in its env."""

    def rewards(self, rewards: np.ndarray, slots: Slots) -> np.ndarray:
        are_present = self.are_present(slots)
        teams = self._teams[slots][are_present]
        own = rewards[are_present]
        sizes = np.bincount(teams)
        totals = np.zeros((len(sizes), *own.shape[1:]))
        np.add.at(totals, teams, own)
        mixed = rewards.copy()
        mixed[are_present] = (1 - self.weight) * own + (
            self.weight * totals[teams].T / sizes[teams]
        ).T
        return mixed

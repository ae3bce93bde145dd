"""A game that pays agents who have left."""

import supersuit_ng as ss
from tests.envs import WORLDS, B


class PaysTheDead:
    """`B` dies on step 1 with a return of 1, and is paid 10 more when the episode ends."""

    def __init__(self):
        super().__init__(deaths={B: 1}, length=3)

    def step(self, actions):
        before, result = self.t, super().step(actions)
        rewards = self.rewards if result is None else result[1]
        if B not in self.agents and self.t > 1:
            rewards[B] = 10.0 * (self.t == 3 != before)
        return result

    def _accumulate_rewards(self):
        self._cumulative_rewards = {
            a: total + self.rewards[a] for a, total in self._cumulative_rewards.items()
        }


def team_game(api, *steps):
    return ss.wrap(type("TeamGame", (PaysTheDead, WORLDS[api]), {})(), *steps)

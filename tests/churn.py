"""An env whose agents keep coming and going."""

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

from tests.envs import box


class Churn(ParallelEnv):
    """At every step the oldest `turnover` agents die and as many are born."""

    metadata = {"name": "churn"}
    render_mode = None

    def __init__(self, turnover=1):
        self.turnover, self.space, self.moves = turnover, box(), Discrete(2)

    def observation_space(self, agent):
        return self.space

    def action_space(self, agent):
        return self.moves

    def reset(self, seed=None, options=None):
        self.agents = [("cell", i) for i in range(2 * self.turnover)]
        return dict.fromkeys(self.agents, np.float32([1])), {a: {} for a in self.agents}

    def step(self, actions):
        born = [("cell", self.agents[-1][1] + 1 + i) for i in range(self.turnover)]
        present, self.agents = self.agents + born, self.agents[self.turnover :] + born
        return (
            dict.fromkeys(present, np.float32([1])),
            dict.fromkeys(present, 1.0),
            {agent: i < self.turnover for i, agent in enumerate(present)},
            dict.fromkeys(present, False),
            {agent: {} for agent in present},
        )

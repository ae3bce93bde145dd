"""What must work with no extras. It is copied out of the checkout and run there."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

import supersuit_ng as ss


class Counter(ParallelEnv):
    metadata = {"name": "counter"}
    possible_agents = ["left_0", "right_0"]

    def __init__(self):
        self.spaces = Box(0, 3, (1,)), Discrete(2)

    def observation_space(self, agent):
        return self.spaces[0]

    def action_space(self, agent):
        return self.spaces[1]

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def reset(self, seed=None, options=None):
        self.agents, self.count = self.possible_agents[:], 0
        return self.each(np.float32([0])), self.each({})

    def step(self, actions):
        self.count += 1
        over = self.count == 3
        self.agents = [] if over else self.agents
        return tuple(map(self.each, (np.float32([self.count]), 1.0, over, False, {})))


def make_env():
    return ss.wrap(Counter(), ss.FrameStack(2), ss.ScaleReward(2))


if __name__ == "__main__":
    with ss.vectorize(make_env, num_envs=4, num_workers=2) as venv:
        assert ss.rollout(venv, num_episodes=5).returns["left_0"].tolist() == [6] * 5

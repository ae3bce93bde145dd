"""A stack that learns in several ways, to save and load."""

import numpy as np
from gymnasium.spaces import Dict

import supersuit_ng as ss
from tests.envs import ParallelWorld, box
from tests.helpers import play


class Tally(ss.LeafModifier):
    """A user's modifier that learns."""

    def observation_space(self, space):
        self.total, self.turns = np.zeros(space.shape), 0
        return space

    def remember(self, obs):
        self.total, self.turns = self.total + obs, self.turns + 1

    def state_dict(self):
        return {
            "total": self.total,
            "more": {1: (self.turns, np.float32(2), "naïve", None, [True])},
        }

    def load_state_dict(self, state):
        self.total[:], self.turns = state["total"], state["more"][1][0]


def stack(shape=(1,)):
    world = ParallelWorld(Dict(a=box(shape=shape), b=box()), length=3)
    return ss.wrap(world, Tally(), ss.FrameSkip(1), ss.NormalizeObservation(), ss.NormalizeReward())


def trained():
    env = stack()
    play(env)
    return env

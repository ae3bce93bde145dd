"""Vector envs with normalisers inside, and what those have seen."""

import numpy as np

import supersuit_ng as ss
from tests.envs import A, B, rolled
from tests.vector.helpers import TroubledWorld, zeros


class Logged(TroubledWorld):
    """Keeps every observation that it has given."""

    def __init__(self):
        super().__init__(show=rolled, length=4)
        self.log = {A: [], B: []}

    def observe(self, agent):
        obs = super().observe(agent) + np.float32(50)
        self.log[agent].append(obs)
        return obs


def normalized(shared=False):
    return ss.wrap(Logged(), ss.NormalizeObservation(shared=shared), ss.NormalizeReward())


def observation_statistics(state):
    """The first modifier's first entry."""
    return next(iter(state["learned"][0]["state"]["shared"].values()))


def held_by_each_env(venv, env_ids=None):
    """Read without the sync that `state_dict` would make."""
    states = venv.apply(ss.state_dict, env_ids)
    return list(map(observation_statistics, states))


def advance(venv, steps):
    for _ in range(steps):
        venv.step(zeros(venv))

"""Two small envs whose values follow from the seed and the actions, and ways to play them."""

import copy
import pickle
import threading

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import AECEnv, ParallelEnv

import supersuit_ng as ss


class Walk(ParallelEnv):
    """Three agents whose observations and rewards follow from the seed and their actions."""

    metadata = {"name": "walk"}
    render_mode = None
    possible_agents = ["red_0", "red_1", "blue_0"]

    def __init__(self, length=50):
        self.length = length
        self.sees, self.does = Box(-1000, 1000, (2,)), Discrete(4)
        self.rng = np.random.default_rng(0)

    def observation_space(self, agent):
        return self.sees

    def action_space(self, agent):
        return self.does

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.t = list(self.possible_agents), 0
        self.start = self.rng.random() * 10 + (options or {}).get("level", 0)
        return {a: np.float32([self.start, 0]) for a in self.agents}, {a: {} for a in self.agents}

    def step(self, actions):
        self.t += 1
        agents, is_over = self.agents, self.t >= self.length
        self.agents = [] if is_over else agents
        return (
            {a: np.float32([self.start + self.t, actions[a]]) for a in agents},
            dict.fromkeys(agents, 1.0),
            dict.fromkeys(agents, is_over),
            dict.fromkeys(agents, False),
            {a: {} for a in agents},
        )


class Turns(AECEnv):
    """Two players move in turn. The first action is never legal, as `action_masks()` says."""

    metadata = {"name": "turns"}
    render_mode = None
    possible_agents = ["red_0", "blue_0"]
    sees, does = Box(0, 99, (1,)), Discrete(2)

    def __init__(self, length):
        self.length = length

    def observation_space(self, agent):
        return self.sees

    def action_space(self, agent):
        return self.does

    def action_masks(self):
        return np.int8([0, 1])

    def observe(self, agent):
        return np.float32([self.t])

    def reset(self, seed=None, options=None):
        self.agents, self.t = list(self.possible_agents), 0
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos, self.agent_selection = {a: {} for a in self.agents}, "red_0"

    def step(self, action):
        if self.truncations[self.agent_selection]:
            return self._was_dead_step(action)
        self.t += 1
        self._cumulative_rewards[self.agent_selection] = 0
        self.rewards = dict.fromkeys(self.agents, self.t)
        self.truncations = dict.fromkeys(self.agents, self.t >= self.length)
        self.agent_selection = self.agents[self.t % 2]
        self._accumulate_rewards()


def moves(venv, move=0):
    return {agent: np.full(venv.num_envs, move) for agent in venv.possible_agents}


def played(venv, steps=30):
    results = [venv.step(moves(venv, step % 4)) for step in range(steps)]
    return [(obs["red_0"].tolist(), rewards["red_0"].tolist()) for obs, rewards, *_ in results]


def pickled(value):
    return pickle.loads(pickle.dumps(value))


class CountTurns(ss.Modifier):
    """Shares a handle between its copies, as `clone` is there for."""

    def __init__(self):
        self.handle = threading.Lock()
        self.turns = 0

    def clone(self):
        return copy.copy(self)

    def remember(self, obs):
        self.turns += 1

    def state_dict(self):
        return {"turns": self.turns}

    def load_state_dict(self, state):
        self.turns = state["turns"]

"""One game with deaths, masks, a state and a time limit, as a Parallel env and as a BatchedEnv."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import ParallelEnv

import supersuit_ng as ss

AGENTS = ["red_0", "red_1", "blue_0"]
GOAL, LIMIT = 6, 5


class Rules:
    """Each agent walks by its action, and leaves at the goal. Starts go by the count of resets."""

    possible_agents = AGENTS
    metadata = {"name": "walkers", "render_fps": 10}
    render_mode = "rgb_array"
    state_space = Box(0, 99, (4,))

    def observation_space(self, agent):
        place = Box(0, 99, (2,))
        return Dict(place=place, time=Discrete(99)) if agent == "blue_0" else place

    def action_space(self, agent):
        return Discrete(4)

    def start(self, env_id, resets, options):
        return (env_id + resets + np.arange(3)) % 4 + (options or {}).get("level", 0)

    def see(self, agent, places, time):
        place = np.stack([places[..., AGENTS.index(agent)], time], -1).astype(np.float32)
        return {"place": place, "time": time} if agent == "blue_0" else place

    def info(self, agent, places):
        own = places[..., AGENTS.index(agent)]
        return {
            "action_mask": (np.arange(4) != 1 + own[..., None] % 3).astype(np.int8),
            "at": own + 0,
        }


class Single(Rules, ParallelEnv):
    def __init__(self, env_id=0):
        self.env_id = env_id
        self.resets = 0

    def reset(self, seed=None, options=None):
        self.places = self.start(self.env_id, self.resets, options)
        self.resets += 1
        self.time = np.int64(0)
        self.agents = list(AGENTS)
        return self._shown()

    def _shown(self):
        observations = {a: self.see(a, self.places, self.time) for a in self.agents}
        return observations, {a: self.info(a, self.places) for a in self.agents}

    def step(self, actions):
        self.time += 1
        self.places += [actions.get(agent, 0) for agent in AGENTS]
        observations, infos = self._shown()
        places = {agent: self.places[AGENTS.index(agent)] for agent in self.agents}
        terminations = {agent: bool(place >= GOAL) for agent, place in places.items()}
        truncations = dict.fromkeys(self.agents, bool(self.time >= LIMIT))
        self.agents = [a for a in self.agents if not terminations[a] and not truncations[a]]
        return observations, {a: p / 2 for a, p in places.items()}, terminations, truncations, infos

    def state(self):
        return np.float32([*self.places, self.time])


class Batched(Rules, ss.BatchedEnv):
    """Its flags stay up, it goes on paying the dead, and it writes into what it has returned."""

    def __init__(self, num_envs=4):
        self.num_envs = num_envs
        self.places = np.zeros((num_envs, 3), np.int64)
        self.time, self.resets = np.zeros((2, num_envs), np.int64)
        self.seeds = []
        self.closed = 0

    def reset(self, mask, seed, options):
        self.seeds.append(seed)
        for env_id in np.flatnonzero(mask):
            self.places[env_id] = self.start(env_id, self.resets[env_id], options)
        self.resets += mask
        self.time[mask] = 0
        return self._shown()

    def _shown(self):
        observations = {agent: self.see(agent, self.places, self.time) for agent in AGENTS}
        return observations, {agent: self.info(agent, self.places) for agent in AGENTS}

    def step(self, actions):
        self.time += 1
        self.places += np.stack([actions[agent] for agent in AGENTS], 1)
        observations, infos = self._shown()
        rewards, terminations = (
            dict(zip(AGENTS, own.T, strict=True)) for own in (self.places / 2, self.places >= GOAL)
        )
        return observations, rewards, terminations, self.time >= LIMIT, infos

    def state(self):
        return np.float32(np.column_stack([self.places, self.time]))

    def render(self, env_id):
        return np.full((8, 8, 3), 10 * self.time[env_id] + env_id, np.uint8)

    def close(self):
        self.closed += 1

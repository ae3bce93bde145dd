"""A game that any trainer learns in seconds, and in which an agent dies."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

import supersuit_ng as ss


class CopyGame(ParallelEnv):
    """Each player sees one of three cues, and is paid 1 for naming it.

    The second player dies after 5 steps, and the game is cut off after 10. Together they get 5 by
    random play, and 15 at best.
    """

    metadata = {"name": "copy_game", "is_parallelizable": True}
    possible_agents = ["player_0", "player_1"]
    render_mode = None

    def __init__(self):
        self.observations = Box(0, 10, (3,))
        self.actions = Discrete(3)
        self.np_random = np.random.default_rng()

    def observation_space(self, agent):
        return self.observations

    def action_space(self, agent):
        return self.actions

    def _deal(self, agents):
        self.cues = {agent: self.np_random.integers(3) for agent in agents}
        return {agent: 10 * np.eye(3, dtype=np.float32)[cue] for agent, cue in self.cues.items()}

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self.steps = 0
        return self._deal(self.agents), {agent: {} for agent in self.agents}

    def step(self, actions):
        players = self.agents
        self.steps = self.steps + 1
        rewards = {agent: float(actions[agent] == self.cues[agent]) for agent in players}
        terminations = {agent: agent == "player_1" and self.steps == 5 for agent in players}
        truncations = dict.fromkeys(players, self.steps == 10)
        self.agents = [a for a in players if not terminations[a] and not truncations[a]]
        return self._deal(players), rewards, terminations, truncations, {a: {} for a in players}


def make_env():
    return ss.wrap(CopyGame(), ss.RescaleObservation())


def mean_return(policy):
    """Of both players together, over 50 games. `policy` is as `ss.rollout` takes it."""
    result = ss.rollout(ss.vectorize(make_env, 10), policy, num_episodes=50)
    return float(sum(result.returns.values()).mean())

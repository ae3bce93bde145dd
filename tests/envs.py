"""One scripted world in all three APIs, whose every output can be worked out by hand."""

import copy
import zlib
from functools import cache

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import AECEnv, ParallelEnv

from supersuit_ng.spaces.compare import fingerprint
from supersuit_ng.spaces.tree import build_value
from supersuit_ng.spaces.values import copy_value

A, B, C = "red_0", "blue_0", "blue_1"


def box(low=0, high=100, shape=(1,), dtype=np.float32):
    return Box(low, high, shape, dtype)


def masked(actions, observation=None):
    return Dict(observation=observation or box(), action_mask=box(0, 1, (actions,), np.int8))


def counting(world, agent):
    """`t + 1` everywhere, plus 10 for each agent before this one; masks allow everything."""
    value = world.t + 1 + 10 * world.possible_agents.index(agent)
    return build_value(
        world.observation_spaces[agent],
        lambda path, leaf: np.full(leaf.shape, 1 if "action_mask" in path else value, leaf.dtype)[
            ()
        ],
    )


def scrambled(world, agent):
    """A member of the space that depends only on agent and time. A mask forbids one action."""
    space = copy.deepcopy(world.observation_spaces[agent])
    space.seed(zlib.crc32(f"{agent} {world.t}".encode()))
    obs = space.sample()
    if isinstance(obs, dict) and "action_mask" in obs:
        size = len(obs["action_mask"])
        obs["action_mask"] = (np.arange(size) != 1 + world.t % (size - 1)).astype(np.int8)
    return obs


def rolled(world, agent):
    """A draw from the env's own generator."""
    return np.array([world.np_random.random()], np.float32)


def always(obs):
    return lambda world, agent: obs


class World:
    """Settings for all three APIs.

    Spaces are one for all, or a plain dict by agent. `deaths` and `joins` map agents to steps;
    at step `length` all who are left are truncated. A step pays `pay`, or `pay(agent, t)`.
    """

    metadata = {"name": "world", "render_modes": ["rgb_array"], "is_parallelizable": True}
    level = 3

    def __init__(
        self,
        obs_space=None,
        act_space=None,
        *,
        agents=(A, B),
        show=counting,
        length=50,
        deaths=None,
        joins=None,
        pay=1.0,
        info=None,
        common_info=None,
        render_mode="rgb_array",
    ):
        self.possible_agents = list(agents)
        self.observation_spaces = self._by_agent(box() if obs_space is None else obs_space)
        self.action_spaces = self._by_agent(Discrete(100) if act_space is None else act_space)
        self.state_space = box(0, 1000, (2,))
        self.show, self.length, self.pay, self.extra_info = show, length, pay, info
        self.deaths, self.joins, self.common_info = deaths or {}, joins or {}, common_info or {}
        self.render_mode = render_mode
        self.np_random = np.random.default_rng(0)
        self.t = self.resets = self.steps = self.looks = 0

    def _by_agent(self, space):
        if isinstance(space, dict):
            return space
        return {agent: copy.deepcopy(space) for agent in self.possible_agents}

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def begin(self, seed, options):
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        self.t, self.received, self.seed_given, self.options = 0, [], seed, options
        self.resets += 1
        self.agents = [agent for agent in self.possible_agents if agent not in self.joins]

    def observe(self, agent):
        self.looks += 1
        return self.show(self, agent)

    def info(self, agent):
        extra = self.extra_info(self, agent) if self.extra_info else {}
        return {"who": agent, "t": self.t, **extra}

    def reward(self, agent):
        return self.pay(agent, self.t) if callable(self.pay) else self.pay

    def ending(self, agent):
        terminated = self.deaths.get(agent) == self.t
        return terminated, not terminated and self.t >= self.length

    def joining(self):
        return [agent for agent, t in self.joins.items() if t == self.t]

    def level_times(self, factor):
        return self.level * factor

    def state(self):
        return np.array([self.t, 2 * self.t], np.float32)

    def render(self):
        return np.full((16, 16, 3), self.t, np.uint8)

    def close(self):
        pass


class ParallelWorld(World, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.begin(seed, options)
        return {a: self.observe(a) for a in self.agents}, self._infos(self.agents)

    def _infos(self, agents):
        return {**{a: self.info(a) for a in agents}, **self.common_info}

    def step(self, actions):
        self.received += [(agent, copy.deepcopy(action)) for agent, action in actions.items()]
        self.t += 1
        self.steps += 1
        present = self.agents + self.joining()
        self.agents = [agent for agent in present if not any(self.ending(agent))]
        return (
            {a: self.observe(a) for a in present},
            {a: self.reward(a) for a in present},
            {a: self.ending(a)[0] for a in present},
            {a: self.ending(a)[1] for a in present},
            self._infos(present),
        )


class AECWorld(World, AECEnv):
    """Time moves, and everyone is paid, when the last agent has acted."""

    def reset(self, seed=None, options=None):
        self.begin(seed, options)
        self.agent_selection, self._skip_agent_selection = self.agents[0], None
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {**{a: self.info(a) for a in self.agents}, **self.common_info}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
            return
        self.received.append((mover, copy.deepcopy(action)))
        self._cumulative_rewards[mover] = 0.0
        self._clear_rewards()
        if mover != self.agents[-1]:
            self.agent_selection = self.agents[self.agents.index(mover) + 1]
            return
        self.t += 1
        self.steps += 1
        self.agents += self.joining()
        for agent in self.agents:
            self.rewards[agent] = self.reward(agent)
            self._cumulative_rewards.setdefault(agent, 0.0)
            self.terminations[agent], self.truncations[agent] = self.ending(agent)
            self.infos[agent] = self.info(agent)
        self._accumulate_rewards()
        alive = [agent for agent in self.agents if not any(self.ending(agent))]
        self.agent_selection = (alive or self.agents)[0]
        self._deads_step_first()


class GymWorld(gymnasium.Env):
    """The first agent of a `ParallelWorld`, which is its `world`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    level = 3
    world_class = ParallelWorld

    def __init__(self, *spaces, **settings):
        self.world = self.world_class(*spaces, **{**settings, "agents": [A], "joins": None})
        self.render_mode = self.world.render_mode
        self.observation_space = self.world.observation_space(A)
        self.action_space = self.world.action_space(A)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return tuple(part[A] for part in self.world.reset(seed, options))

    def step(self, action):
        return tuple(part[A] for part in self.world.step({A: action}))

    def render(self):
        return self.world.render()


WORLDS = {"AEC": AECWorld, "Parallel": ParallelWorld, "Gymnasium": GymWorld}


def world_in(env):
    return getattr(env.unwrapped, "world", env.unwrapped)


def clock(level=100, kind=ParallelWorld, **settings):
    """Everyone sees `level` plus the step, and is paid 1 a step until the cut-off at step 4."""

    def show(world, agent):
        return np.float32([level + world.t])

    return kind(box(-1e4, 1e4), Discrete(2), **{"show": show, "length": 4} | settings)


@cache
def uneven_pay(agent, t):
    return np.random.default_rng(zlib.crc32(f"{agent} {t}".encode())).normal(3, 2)


_SHOWN = {}


def varied(world, agent):
    """`scrambled`, worked out once."""
    space = world.observation_spaces[agent]
    key = agent, world.t, repr(fingerprint(space))
    if key not in _SHOWN:
        _SHOWN[key] = scrambled(world, agent)
    return copy_value(_SHOWN[key])

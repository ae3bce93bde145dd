"""Envs and wrappers that are each broken in one way."""

import functools

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo.utils.conversions import aec_to_parallel
from pettingzoo.utils.wrappers import BaseParallelWrapper, BaseWrapper, TerminateIllegalWrapper

import supersuit_ng as ss
from tests.envs import A, AECWorld, GymWorld, ParallelWorld, always, box, masked, rolled, scrambled


def sound():
    return ss.wrap(ParallelWorld(length=4), ss.Cast("float64"), ss.FrameStack(2))


class Overshoot(ss.Modifier):
    def observation(self, obs):
        return obs * 30


class Growing(ParallelWorld):
    def reset(self, seed=None, options=None):
        self.observation_spaces[A] = box(0, 100 - (seed or 0) % 50)
        return super().reset(seed, options)


class CachesSpaces(BaseParallelWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = functools.cache(env.observation_space)


class ReusesABuffer(BaseWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.buffer = np.zeros(1, np.float32)

    def observe(self, agent):
        self.buffer[:] = self.env.observe(agent)
        return self.buffer


class DoublesOnlyRewards(BaseWrapper):
    @property
    def rewards(self):
        return {agent: 2 * reward for agent, reward in self.env.rewards.items()}


class Vanishing(ParallelWorld):
    def step(self, actions):
        observations, rewards, terminations, _, infos = super().step(actions)
        return observations, rewards, terminations, terminations, infos


class SharesAClock(ParallelWorld):
    clock = 0

    def reset(self, seed=None, options=None):
        SharesAClock.clock = 0
        return super().reset(seed, options)

    def reward(self, agent):
        SharesAClock.clock += 1
        return SharesAClock.clock


class NewSpaceEachTime(BaseWrapper):
    def observation_space(self, agent):
        return box()


class IgnoresTheSeed(BaseParallelWrapper):
    def reset(self, seed=None, options=None):
        return self.env.reset(int(np.random.default_rng().integers(2**31)))


class WrongState(ParallelWorld):
    def state(self):
        return super().state() - 5 * (self.t == 2)


class FloatFrames(GymWorld):
    def render(self):
        return super().render() / 255


class Mirror(ss.Modifier):
    def action(self, action):
        return self.inner_action_space.n - 1 - action


def outside(env):
    """Sound wrappers on top, which must not get the blame."""
    return ss.wrap(env, ss.ClipReward(-1e9, 1e9), ss.ScaleReward(1))


def overshooting():
    return outside(ss.wrap(ParallelWorld(length=4), ss.Flatten(), Overshoot(), ss.FrameStack(2)))


IMAGE = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
BROKEN = {
    "spaces": (overshooting, "Overshoot"),
    "fresh spaces": (lambda: outside(CachesSpaces(Growing(length=4))), "CachesSpaces"),
    "observations stay": (lambda: outside(ReusesABuffer(AECWorld(length=4))), "ReusesABuffer"),
    "rewards add up": (
        lambda: BaseWrapper(DoublesOnlyRewards(AECWorld(length=4))),
        "DoublesOnlyRewards",
    ),
    "wrapper order": (
        lambda: TerminateIllegalWrapper(outside(AECWorld(masked(2), Discrete(2), length=4)), -1),
        "TerminateIllegalWrapper",
    ),
    "streamlined": (
        lambda: outside(ss.streamline(aec_to_parallel(AECWorld(show=rolled, length=4)))),
        "StreamlinedParallel",
    ),
    "masks fit": (
        lambda: outside(ss.wrap(AECWorld(masked(4), Discrete(4), show=scrambled), Mirror())),
        "Mirror",
    ),
    "episode ends": (lambda: outside(Vanishing(length=4)), "the bare env Vanishing"),
    "images change": (
        lambda: outside(ParallelWorld(box(0, 255, IMAGE.shape, np.uint8), show=always(IMAGE))),
        "the bare env ParallelWorld",
    ),
    "complete reset": (
        lambda: outside(ParallelWorld(show=lambda world, _: np.float32([world.steps]), length=4)),
        "the bare env ParallelWorld",
    ),
    "vectorised": (lambda: outside(SharesAClock(length=4)), "the bare env SharesAClock"),
    "API test": (lambda: outside(NewSpaceEachTime(AECWorld(length=4))), "NewSpaceEachTime"),
    "seed test": (
        lambda: outside(IgnoresTheSeed(ParallelWorld(show=rolled, length=4))),
        "IgnoresTheSeed",
    ),
    "state": (lambda: outside(WrongState(length=4)), "the bare env WrongState"),
    "render": (lambda: outside(FloatFrames(length=4)), "the bare env FloatFrames"),
}


def endless():
    return ParallelWorld(show=always(np.float32([1])), length=10**9, render_mode=None)

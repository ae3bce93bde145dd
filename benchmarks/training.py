"""A whole training stack on 64 envs, beside other ways to do it: python -m benchmarks.training"""

import contextlib
import itertools
from functools import partial

import gymnasium
import lbforaging  # noqa: F401  (It registers its envs.)
import numpy as np
import supersuit
from gymnasium.wrappers import vector as gymnasium_vector
from mpe2 import simple_spread_v4
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import supersuit_ng as ss
from benchmarks import workloads as w

ENVS = 64


def normalisers():
    return ss.NormalizeObservation(), ss.NormalizeReward()


def training_stack():
    """The wrappers of an ordinary run on an env whose agents see vectors."""
    observations = ss.NormalizeObservation(), ss.AgentIndicator(), ss.FrameStack(4)
    return *observations, ss.NormalizeReward(), ss.ClipReward()


def ours(stack, make_env):
    """Each env repeats the actions that `plain_loop` gives it."""
    venv = stack.enter_context(ss.wrap(ss.vectorize(make_env, ENVS), training_stack()))
    venv.reset(seed=0)
    actions = {}
    for agent in venv.possible_agents:
        venv.action_space(agent).seed(0)
        actions[agent] = np.stack([venv.action_space(agent).sample()] * ENVS)
    return partial(venv.step, actions)


def peers(stack, make_env):
    """The same work, as people do it with SuperSuit and Stable-Baselines3."""
    one = supersuit.pettingzoo_env_to_vec_env_v1(supersuit.agent_indicator_v0(make_env()))
    many = supersuit.concat_vec_envs_v1(one, ENVS, base_class="stable_baselines3")
    venv = VecFrameStack(VecNormalize(many), 4)
    stack.callback(venv.close)
    venv.reset()
    return partial(venv.step, np.zeros(venv.num_envs, int))


def plain_loop(make_env):
    """The limit: step the envs with no wrappers, and keep nothing."""
    steppers = [w.parallel_stepper(make_env()) for _ in range(ENVS)]
    return lambda: [step() for step in steppers]


def whole_episodes(step, length):
    """So that every timing has its share of resets. As in a trainer, no result is kept."""

    def play():
        for _ in range(length):
            step()

    return play


def race(steppers, length, rounds=3):
    episodes = {name: whole_episodes(step, length) for name, step in steppers.items()}
    times = w.race(episodes, rounds=rounds, calls_at_once=1)
    return {name: time / length for name, time in times.items()}


def simple_spread(stack):
    stock = simple_spread_v4.parallel_env
    steppers = {
        "ours": ours(stack, lambda: ss.streamline(stock())),
        "plain loop": plain_loop(stock),
        "peers": peers(stack, stock),
    }
    times = race(steppers, 25)
    w.report("64 x simple_spread", times, "plain loop", 1.25)
    w.report("64 x simple_spread", times, "peers", 2.3)


def foraging(stack):
    def make():
        return ss.multi_agent(gymnasium.make("Foraging-8x8-2p-2f-v3", disable_env_checker=True))

    times = race({"ours": ours(stack, make), "plain loop": plain_loop(make)}, 50)
    w.report("64 x Foraging-8x8-2p-2f", times, "plain loop", 0.77)


def idle(stack):
    make = partial(w.Idle, 3, (18,), horizon=25)
    times = race({"ours": ours(stack, make), "peers": peers(stack, make)}, 25, rounds=5)
    w.report("64 x 3 x 18 floats", times, "peers", 27)


def cartpole(stack):
    make = partial(gymnasium.make, "CartPole-v1")
    venv = stack.enter_context(ss.wrap(ss.vectorize(make, ENVS), normalisers()))
    peer = gymnasium.vector.SyncVectorEnv([make] * ENVS)
    peer = gymnasium_vector.NormalizeReward(gymnasium_vector.NormalizeObservation(peer))
    venv.reset(seed=0)
    peer.reset(seed=0)
    moves = itertools.cycle(np.random.default_rng(0).integers(2, size=(1000, ENVS)))
    steppers = {
        "ours": lambda: venv.step({"agent_0": next(moves)}),
        "Gymnasium": lambda: peer.step(next(moves)),
    }
    w.report("64 x CartPole, both normalisers", race(steppers, 25, rounds=7), "Gymnasium", 0.68)


def deaths(stack):
    steppers = {
        name: w.parallel_stepper(ss.wrap(kind(64, horizon=50), normalisers()))
        for name, kind in (("ours", w.Attrition), ("no deaths", w.Idle))
    }
    w.report("one env of 64 agents who die", race(steppers, 50, rounds=5), "no deaths", 0.5)


if __name__ == "__main__":
    for benchmark in (simple_spread, foraging, idle, cartpole, deaths):
        with contextlib.ExitStack() as exit_stack:
            benchmark(exit_stack)

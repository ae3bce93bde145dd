"""VMAS's simple_spread, beside the simulator alone and TorchRL: python -m benchmarks.batched"""

import time
import tracemalloc
from functools import partial

import numpy as np
import torch
import vmas
from torchrl import envs as torchrl

import supersuit_ng as ss
from benchmarks import workloads as w
from benchmarks.training import race, training_stack

ENVS = 1024
LENGTH = 25
SETTINGS = {"continuous_actions": False, "max_steps": LENGTH, "seed": 0}


def simulator(num_envs=ENVS):
    return vmas.make_env("simple_spread", num_envs, terminated_truncated=True, **SETTINGS)


def alone():
    env = simulator()
    actions = [torch.ones(ENVS, 1, dtype=torch.int64) for _ in env.agents]

    def step():
        if env.step(actions)[3].all():
            env.reset()

    return step


def ours(*steps, num_envs=ENVS):
    venv = ss.wrap(ss.vectorize_batched(simulator(num_envs)), steps)
    venv.reset(seed=0)
    return partial(venv.step, dict.fromkeys(venv.possible_agents, np.ones(num_envs, int)))


def through_sb3():
    env = ss.to_sb3(ss.wrap(ss.vectorize_batched(simulator()), training_stack()))
    env.reset()
    return partial(env.step, np.ones(env.num_envs, int))


def peer():
    """TorchRL's wrappers that are like the training stack. It has no agent indicator."""
    observation, reward = ("agents", "observation"), ("agents", "reward")
    transforms = torchrl.Compose(
        torchrl.VecNormV2([observation, reward], reduce_batch_dims=True),
        torchrl.CatFrames(4, dim=-1, in_keys=[observation]),
        torchrl.RewardClipping(-1, 1, in_keys=[reward]),
    )
    env = torchrl.TransformedEnv(
        torchrl.VmasEnv("simple_spread", num_envs=ENVS, **SETTINGS), transforms
    )
    latest = env.reset()
    actions = env.rand_action(latest.clone())[env.action_key]

    def step():
        nonlocal latest
        _, latest = env.step_and_maybe_reset(latest.set(env.action_key, actions))

    return step


def speed():
    logging = ss.EpisodeStatistics(), ss.TeamReward(0.5)
    steppers = {
        "bare": ours(),
        "the training stack": ours(*training_stack()),
        "and EpisodeStatistics, TeamReward": ours(*logging, *training_stack()),
        "the training stack, to_sb3": through_sb3(),
    }
    times = race(steppers | {"simulator": alone(), "TorchRL": peer()}, LENGTH, rounds=5)
    for name, most in zip(steppers, (1.3, 1.65, 2.0, 2.5), strict=True):
        w.report(f"1,024 x VMAS, {name}", times, "simulator", 1 / most, name)
    w.report("1,024 x VMAS, the training stack", times, "TorchRL", 1, "the training stack")


def growth():
    """Memory is the peak of what Python and NumPy allocate, without torch's own."""
    for num_envs in (ENVS, 10 * ENVS):
        step = ours(*training_stack(), num_envs=num_envs)
        start = time.process_time()
        for _ in range(2 * LENGTH):
            step()
        seconds = (time.process_time() - start) / (2 * LENGTH)
        tracemalloc.start()
        step = ours(*training_stack(), num_envs=num_envs)
        for _ in range(LENGTH + 1):
            step()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        microseconds, kilobytes = seconds / num_envs * 1e6, peak / num_envs / 1e3
        print(f"{num_envs} envs: {microseconds:.1f} us and {kilobytes:.1f} kB an env")


if __name__ == "__main__":
    torch.set_num_threads(1)
    speed()
    growth()

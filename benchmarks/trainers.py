"""An adapter beside the trainer's own vector env: python -m benchmarks.trainers torchrl|agilerl"""

import sys
import time
import warnings

import supersuit_ng as ss
from benchmarks import workloads as w

ENVS = 16


def torchrl():
    from torchrl.envs import PettingZooWrapper, SerialEnv

    def stepper(env):
        tensordict = env.rand_action(env.reset())
        return lambda: env.step_and_maybe_reset(tensordict.copy())

    warnings.filterwarnings("ignore", "PettingZoo in TorchRL")
    steppers = {
        "ours": stepper(ss.to_torchrl(ss.vectorize(w.Idle, ENVS))),
        "SerialEnv": stepper(SerialEnv(ENVS, lambda: PettingZooWrapper(w.Idle(), use_mask=True))),
    }
    times = w.race(steppers, clock=time.perf_counter)
    w.report("to_torchrl, floats, 0 workers", times, "SerialEnv", 20)


def agilerl():
    from agilerl.vector.pz_async_vec_env import AsyncPettingZooVecEnv

    def stepper(env):
        env.reset(seed=0)
        actions = {agent: env.action_space(agent).sample() for agent in env.agents}
        return lambda: env.step(actions)

    envs = {n: ss.to_agilerl(ss.vectorize(w.Idle, ENVS, n), off_policy=False) for n in (0, 2)}
    envs["AgileRL"] = AsyncPettingZooVecEnv([w.Idle] * ENVS)
    times = w.race({name: stepper(env) for name, env in envs.items()}, clock=time.perf_counter)
    for workers in (0, 2):
        w.report(f"to_agilerl, floats, {workers} workers", times, "AgileRL", 3, workers)
    for env in envs.values():
        env.close()


if __name__ == "__main__":
    {"torchrl": torchrl, "agilerl": agilerl}[sys.argv[1]]()

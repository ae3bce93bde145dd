"""Vector envs beside SuperSuit's and Gymnasium's, by the wall clock: python -m benchmarks.vector"""

import contextlib
import time
import tracemalloc
from functools import partial

import gymnasium
import numpy as np
import pettingzoo
import supersuit
from mpe2 import simple_spread_v4

import supersuit_ng as ss
from benchmarks import workloads as w

race = partial(w.race, clock=time.perf_counter, rounds=7)


def ours(stack, make, envs, workers, **options):
    venv = stack.enter_context(ss.vectorize(make, envs, workers, **options))
    venv.reset(seed=0)
    return partial(
        venv.step, {a: np.stack([venv.action_space(a).sample()] * envs) for a in venv.members}
    )


def concatenated(stack, library, env, envs, workers):
    venv = library.concat_vec_envs_v1(library.pettingzoo_env_to_vec_env_v1(env), envs, workers)
    stack.callback(venv.close)
    venv.reset(seed=0)
    return partial(venv.step, np.stack([venv.action_space.sample()] * venv.num_envs))


def idle_envs():
    images = partial(w.Idle, 2, (84, 84, 4), np.uint8)
    for name, make, workers, targets in [
        ("16 x 8 x 32 floats", w.Idle, 0, (3.6, 2.5)),
        ("16 x 8 x 32 floats", w.Idle, 2, (3, 2.5)),
        ("16 x 2 x 84x84x4", images, 0, (3, 2.5)),
        ("16 x 2 x 84x84x4", images, 2, (2.5, 2)),
    ]:
        with contextlib.ExitStack() as stack:
            times = race(
                {
                    "SuperSuit": concatenated(stack, supersuit, make(), 16, workers),
                    "vectorize": ours(stack, make, 16, workers),
                    "concat": concatenated(stack, ss, make(), 16, workers),
                }
            )
        for way, target in zip(("vectorize", "concat"), targets, strict=True):
            w.report(f"{way}, {name}, {workers} workers", times, "SuperSuit", target, way)


def busy_envs():
    make = partial(w.Idle, 4, busy_us=500)
    with contextlib.ExitStack() as stack:
        times = race({"ours": ours(stack, make, 8, 2), "0 workers": ours(stack, make, 8, 0)})
    w.report("8 x 4, 500 us of work, 2 workers", times, "0 workers", 1.6)


def real_envs():
    def fast(library, env):
        return ss.streamline(env) if library is ss else env

    def pistonball(library):
        env = pettingzoo.make("parallel", "butterfly/pistonball-v6", render_mode="rgb_array")
        return w.tutorial_chain(library, fast(library, env))

    for name, make, envs, target in [
        ("simple_spread", lambda library: fast(library, simple_spread_v4.parallel_env()), 8, 2),
        ("pistonball, tutorial chain", pistonball, 4, None),
    ]:
        with contextlib.ExitStack() as stack:
            steppers = {
                "SuperSuit": concatenated(stack, supersuit, make(supersuit), envs, 2),
                "ours": ours(stack, partial(make, ss), envs, 2),
            }
            w.report(f"{envs} x {name}, 2 workers", race(steppers, rounds=5), "SuperSuit", target)


def fixed_cost():
    """Beside a loop that only steps and stacks, and beside Gymnasium's vector envs."""
    with contextlib.ExitStack() as stack:
        bare = w.bare_loop([w.Idle() for _ in range(16)])
        times = race({"ours": ours(stack, w.Idle, 16, 0), "bare loop": bare})
    w.report("16 x 8 x 32 floats, 0 workers", times, "bare loop", 1 / 1.5)
    cartpole = partial(gymnasium.make, "CartPole-v1")
    for envs, workers, target in [(16, 0, 0.55), (2, 0, None), (2, 2, None), (16, 2, 1)]:
        peer = gymnasium.vector.AsyncVectorEnv if workers else gymnasium.vector.SyncVectorEnv
        with contextlib.ExitStack() as stack:
            steppers = {}
            own = ss.vectorize(cartpole, envs, workers, autoreset="NextStep")
            for label, venv in [
                ("ours", ss.to_gymnasium(own)),
                (peer.__name__, peer([cartpole] * envs)),
            ]:
                stack.callback(venv.close)
                venv.reset(seed=0)
                steppers[label] = partial(venv.step, np.zeros(envs, int))
            steppers["envs alone"] = w.envs_alone([cartpole() for _ in range(envs)])
            name = f"{envs} x CartPole, to_gymnasium, {workers} workers"
            times = race(steppers)
            w.report(name, times, peer.__name__, target)
            print(f"  of which the envs themselves: {times['envs alone']:.1f} us")


def scaling():
    for workers in (0, 2):
        with contextlib.ExitStack() as stack:
            steppers = {envs: ours(stack, w.Idle, envs, workers) for envs in (16, 160)}
            costs = ", ".join(f"{t / n:.1f} us at {n}" for n, t in race(steppers).items())
        print(f"cost for each env, {workers} workers: {costs}")
    for envs in (16, 160):
        with contextlib.ExitStack() as stack:
            tracemalloc.start()
            ours(stack, w.Idle, envs, 0)()
            peak = tracemalloc.get_traced_memory()[1]
            print(f"peak memory for each of {envs} envs: {peak / envs / 1e3:.1f} kB")
            tracemalloc.stop()


def turns():
    make = partial(pettingzoo.make, "aec", "classic/connect_four-v3")
    envs = [make() for _ in range(16)]
    venv = ss.vectorize_turns(lambda: ss.streamline(make()), 16)
    for env in envs:
        env.reset(seed=0)
    turn = venv.reset(seed=0)

    def plain_loop():
        for env in envs:
            obs, _, terminated, truncated, _ = env.last()
            while terminated or truncated:
                env.step(None)
                if not env.agents:
                    env.reset()
                obs, _, terminated, truncated, _ = env.last()
            env.step(obs["action_mask"].argmax())

    def vectorized():
        nonlocal turn
        turn = venv.step(turn.action_masks.argmax(axis=1))

    times = race({"ours": vectorized, "plain loop": plain_loop}, rounds=11)
    w.report("16 x connect_four, vectorize_turns", times, "plain loop", 1.2)


if __name__ == "__main__":
    for benchmark in (idle_envs, busy_envs, real_envs, fixed_cost, scaling, turns):
        benchmark()

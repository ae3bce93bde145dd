"""Wrapper chains beside SuperSuit and PettingZoo's ports: python -m benchmarks.wrappers"""

import tracemalloc
from functools import partial

import gymnasium
import numpy as np
import supersuit
from magent2.environments import battle_v4
from pettingzoo.utils.conversions import parallel_to_aec

import supersuit_ng as ss
from benchmarks import workloads as w


def small_chains():
    for name, make, stepper, targets in [
        ("small chain, Parallel", w.Idle, w.parallel_stepper, (35, 6)),
        ("small chain, 25-step episodes", lambda: w.Idle(horizon=25), w.parallel_stepper, (30, 4)),
        ("small chain, AEC", lambda: parallel_to_aec(w.Idle()), w.aec_stepper, (5, 3.5)),
    ]:
        times = w.race(
            {
                "ours": stepper(w.small_chain(ss, make())),
                "SuperSuit": stepper(w.small_chain(supersuit, make())),
                "ports": stepper(w.small_chain_ports(make())),
            }
        )
        for peer, target in zip(("SuperSuit", "ports"), targets, strict=True):
            w.report(name, times, peer, target)


def image_chains():
    for name, chain, agents, shape, target in [
        ("Atari chain", w.atari_chain, 2, (210, 160, 3), 3.1),
        ("tutorial chain", w.tutorial_chain, 20, (457, 120, 3), 7),
    ]:
        steppers = {
            label: w.parallel_stepper(chain(library, w.Idle(agents, shape, np.uint8)))
            for label, library in (("ours", ss), ("SuperSuit", supersuit))
        }
        w.report(name, w.race(steppers, rounds=9), "SuperSuit", target)


def batching():
    """Our time over that of NumPy code written for the one workload."""
    battle = partial(battle_v4.parallel_env, max_cycles=10**6)

    def normalised(make, shared):
        steps = ss.NormalizeObservation(shared=shared), ss.NormalizeReward(shared=shared)
        return ss.wrap(make(), steps), w.HandNormalised(make(), shared)

    steps = ss.PadObservations(), ss.PadActions(), ss.RescaleObservation(), ss.AgentIndicator()
    small = ss.wrap(w.Idle(64), steps, ss.FrameStack(4), ss.ClipReward())
    for name, (ours, by_hand), most in [
        ("both normalisers, 8 agents", normalised(w.Idle, False), 1 / 0.45),
        ("both normalisers, 64 agents", normalised(partial(w.Idle, 64), False), 2),
        ("both normalisers, shared, battle", normalised(battle, True), 1.5),
        ("small chain, 64 agents", (small, w.HandSmallChain(w.Idle(64))), 2),
    ]:
        times = w.race({"ours": w.parallel_stepper(ours), "by hand": w.parallel_stepper(by_hand)})
        w.report(name, times, "by hand", 1 / most)


def cartpole():
    def stepper(env):
        env.reset(seed=0)
        return lambda: any(env.step(0)[2:4]) and env.reset()

    make = partial(gymnasium.make, "CartPole-v1")
    theirs = gymnasium.wrappers.NormalizeReward(gymnasium.wrappers.NormalizeObservation(make()))
    ours = ss.wrap(make(), ss.NormalizeObservation(), ss.NormalizeReward())
    times = w.race({"ours": stepper(ours), "Gymnasium": stepper(theirs)})
    w.report("one CartPole, both normalisers", times, "Gymnasium", 1.2)


def scaling():
    """The small chain less the indicator, whose size grows with the number of agents."""
    steps = [ss.PadObservations(), ss.PadActions(), ss.RescaleObservation(), ss.FrameStack(4)]
    steppers = {}
    memory = {}
    for agents in (64, 640):
        env = w.Idle(agents, horizon=25)
        tracemalloc.start()
        steppers[agents] = w.parallel_stepper(ss.wrap(env, steps, ss.ClipReward()))
        memory[agents] = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    for agents, time in w.race(steppers).items():
        print(f"{agents} agents: {time / agents:.2f} us, {memory[agents] / agents / 1e3:.1f} kB")


def large_frames():
    env = w.Idle(2, (1080, 1920, 3), np.uint8)
    tracemalloc.start()
    env = ss.wrap(env, ss.FrameStack(4))
    w.parallel_stepper(env)()
    held = tracemalloc.get_traced_memory()[0] / 2 / 1e6
    tracemalloc.stop()
    print(f"FrameStack(4) on 1080p holds {held:.0f} MB an agent, for 25 MB of frames; at most 80")


if __name__ == "__main__":
    small_chains()
    image_chains()
    batching()
    cartpole()
    scaling()
    large_frames()

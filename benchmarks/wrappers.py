"""Wrapper chains beside SuperSuit and PettingZoo's ports: python -m benchmarks.wrappers"""

import tracemalloc

import numpy as np
import supersuit
from pettingzoo.utils.conversions import parallel_to_aec

import supersuit_ng as ss
from benchmarks import workloads as w


def small_chains():
    for name, make, stepper, targets in [
        ("small chain, Parallel", w.Idle, w.parallel_stepper, (35, 5)),
        ("small chain, 25-step episodes", lambda: w.Idle(horizon=25), w.parallel_stepper, (30, 4)),
        ("small chain, AEC", lambda: parallel_to_aec(w.Idle()), w.aec_stepper, (5, 3)),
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
        ("Atari chain", w.atari_chain, 2, (210, 160, 3), 4),
        ("tutorial chain", w.tutorial_chain, 20, (457, 120, 3), 7),
    ]:
        steppers = {
            label: w.parallel_stepper(chain(library, w.Idle(agents, shape, np.uint8)))
            for label, library in (("ours", ss), ("SuperSuit", supersuit))
        }
        w.report(name, w.race(steppers, rounds=9), "SuperSuit", target)


def scaling():
    """The small chain less the indicator, whose size grows with the number of agents."""
    steps = [ss.PadObservations(), ss.PadActions(), ss.RescaleObservation(), ss.FrameStack(4)]
    steppers, memory = {}, {}
    for agents in (64, 640):
        env = w.Idle(agents, horizon=25)
        tracemalloc.start()
        steppers[agents] = w.parallel_stepper(ss.wrap(env, steps, ss.ClipReward()))
        memory[agents] = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    for agents, time in w.race(steppers).items():
        print(f"{agents} agents: {time / agents:.2f} us, {memory[agents] / agents / 1e3:.1f} kB")


if __name__ == "__main__":
    small_chains()
    image_chains()
    scaling()

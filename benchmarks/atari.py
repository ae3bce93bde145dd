"""`atari_preprocessing` beside Gymnasium's, which has OpenCV: python -m benchmarks.atari"""

import ale_py
import gymnasium
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

import supersuit_ng as ss
from benchmarks import workloads as w

gymnasium.register_envs(ale_py)


def pong():
    return gymnasium.make("ALE/Pong-v5", frameskip=1)


def stepper(env):
    env.reset(seed=0)

    def step():
        if any(env.step(0)[2:4]):
            env.reset()

    return step


if __name__ == "__main__":
    steppers = {
        way: stepper(ss.atari_preprocessing(pong(), interpolation=way))
        for way in ("bilinear", "area")
    }
    steppers["Gymnasium"] = stepper(FrameStackObservation(AtariPreprocessing(pong()), 4))
    times = w.race(steppers, seconds=0.1, rounds=30)
    for way, longest in (("bilinear", 1.15), ("area", 1.3)):
        w.report(f"Pong, {way}", times, "Gymnasium", 1 / longest, way)

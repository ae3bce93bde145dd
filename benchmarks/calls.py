"""How many of the package's own functions one step calls: python -m benchmarks.calls

Unlike a time, the count is the same on every machine. It exits with 1 if a step is over its budget.
"""

import collections
import sys
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
from pettingzoo.utils.conversions import parallel_to_aec

import supersuit_ng as ss
from benchmarks import workloads as w

PACKAGE = str(Path(ss.__file__).parent)
STEPS = 200
NORMALISERS = ss.NormalizeObservation(), ss.NormalizeReward()
TRAINING = NORMALISERS[0], ss.AgentIndicator(), ss.FrameStack(4), NORMALISERS[1], ss.ClipReward()
cartpole = partial(gymnasium.make, "CartPole-v1")


def calls_by_file(step):
    """Comprehensions are left out, since only some versions of Python call them."""
    counts = collections.Counter()

    def note(frame, event, _):
        code = frame.f_code
        if event == "call" and code.co_filename.startswith(PACKAGE):
            counts[code.co_filename] += not code.co_name.endswith("comp>")

    for number in range(-30, STEPS):
        sys.setprofile(note if number >= 0 else None)
        step()
    sys.setprofile(None)
    return counts


def one_cartpole():
    env = ss.wrap(cartpole(), NORMALISERS)
    env.reset(seed=0)
    return lambda: any(env.step(0)[2:4]) and env.reset()


def many(num_envs, *steps, horizon=10**9):
    venv = ss.vectorize(partial(w.Idle, 3, (18,), horizon=horizon), num_envs, groups="type")
    venv = ss.wrap(venv, *steps, TRAINING)
    venv.reset(seed=0)
    return partial(venv.step, {"agent": np.zeros((num_envs, 3), int)})


def cartpoles():
    envs = ss.to_gymnasium(ss.vectorize(cartpole, 16))
    envs.reset(seed=0)
    return partial(envs.step, np.zeros(16, int))


def main():
    dying = ss.wrap(w.Attrition(16, horizon=50), TRAINING)
    team = ss.EpisodeStatistics(), ss.TeamReward(0.5)
    is_over = False
    for name, step, budget in [
        ("Parallel, the training stack", w.parallel_stepper(ss.wrap(w.Idle(3), TRAINING)), 50),
        ("the same, with deaths and resets", w.parallel_stepper(dying), 80),
        ("Parallel, the small chain", w.parallel_stepper(w.small_chain(ss, w.Idle())), 70),
        ("AEC, the small chain", w.aec_stepper(w.small_chain(ss, parallel_to_aec(w.Idle()))), 90),
        ("CartPole, both normalisers", one_cartpole(), 35),
        ("8 envs, the training stack", many(8), 120),
        ("64 envs, the same, with resets", many(64, horizon=25), 500),
        ("and EpisodeStatistics, TeamReward", many(64, team, horizon=25), 600),
        ("16 CartPoles through to_gymnasium", cartpoles(), 150),
    ]:
        calls = round(calls_by_file(step).total() / STEPS)
        print(f"{name:36} {calls:4} calls, of at most {budget}")
        is_over |= calls > budget
    return is_over


if __name__ == "__main__":
    sys.exit(main())

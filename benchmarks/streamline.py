"""Real envs, streamlined beside stock: python -m benchmarks.streamline"""

from functools import partial

import pettingzoo
from mpe2 import simple_spread_v4

import supersuit_ng as ss
from benchmarks import workloads as w

parallel = partial(pettingzoo.make, "parallel")
aec = partial(pettingzoo.make, "aec")
ENVS = [
    ("simple_spread", simple_spread_v4.parallel_env, w.parallel_stepper, 1.5),
    (
        "knights_archers_zombies",
        partial(parallel, "butterfly/knights_archers_zombies-v11"),
        w.parallel_stepper,
        1.8,
    ),
    ("pistonball", partial(parallel, "butterfly/pistonball-v6"), w.parallel_stepper, 1.7),
    ("connect_four", partial(aec, "classic/connect_four-v3"), w.masked_stepper, 1.6),
    ("tictactoe", partial(aec, "classic/tictactoe-v3"), w.masked_stepper, 2.5),
]

if __name__ == "__main__":
    for name, make, stepper, target in ENVS:
        times = w.race({"ours": stepper(ss.streamline(make())), "stock": stepper(make())})
        w.report(name, times, "stock", target)

"""The cost of a step's round trip on each backend: .ci/loopback-only python -m benchmarks.scale"""

import contextlib
from functools import partial

import numpy as np

from benchmarks import workloads as w
from benchmarks.vector import ours, race
from tests.local_ray import local_ray

BACKENDS = {"in process": (0, "queue"), "queue": (2, "queue"), "Ray": (2, "ray")}
WORKLOADS = {
    "2 envs x 1 agent x 32 floats": (partial(w.Idle, 1), 2),
    "16 envs x 8 agents x 32 floats": (w.Idle, 16),
    "16 envs x 2 agents x 84x84x4 bytes": (partial(w.Idle, 2, (84, 84, 4), np.uint8), 16),
}

if __name__ == "__main__":
    with local_ray():
        for name, (make, envs) in WORKLOADS.items():
            with contextlib.ExitStack() as stack:
                steppers = {}
                for label, (workers, backend) in BACKENDS.items():
                    method = "spawn" if label == "queue" else None  # Ray's threads don't fork.
                    steppers[label] = ours(
                        stack, make, envs, workers, backend=backend, start_method=method
                    )
                times = race(steppers)
            print(name)
            for label, time in times.items():
                # Two workers save half of the envs' work, and that has to cover the extra cost.
                break_even = max(0, 2 * (time - times["in process"]) / envs)
                pays = f"; pays above {break_even:.0f} us an env" if BACKENDS[label][0] else ""
                print(f"  {label:10} {time:8.0f} us a step{pays}")

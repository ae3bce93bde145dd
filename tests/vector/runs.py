"""A run of a vector env, as values to compare."""

import dataclasses

import numpy as np


def run(venv, steps=40):
    rng = np.random.default_rng(0)
    results = [venv.reset(seed=3)]
    for _ in range(steps):
        results.append(venv.step({a: rng.integers(5, size=venv.num_envs) for a in venv.members}))
    return [(*result[:-1], dataclasses.asdict(result[-1])) for result in results]

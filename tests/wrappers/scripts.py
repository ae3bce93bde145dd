"""Random scripts of deaths and births for a world."""

import numpy as np


def random_script(seed):
    rng = np.random.default_rng(seed)
    agents = [f"agent_{i}" for i in range(rng.integers(1, 6))]
    length = int(rng.integers(1, 16))
    joins = {a: int(rng.integers(1, 12)) for a in agents[1:] if rng.random() < 0.5}
    deaths = {a: joins.get(a, 1) + int(rng.integers(0, 8)) for a in agents if rng.random() < 0.6}
    script = {"agents": agents, "length": length, "joins": joins, "deaths": deaths}
    return script, int(rng.integers(1, 5))


def pay(agent, t):
    return 2.0**t * (1 + int(agent[-1]))  # No two sets of steps have the same sum.

"""Level-Based Foraging and the warehouse."""

import gymnasium

from tests.helpers import require

BENCHMARKS = ["lbforaging:Foraging-5x5-2p-1f-v3", "rware:rware-tiny-2ag-v2"]


def benchmark(name):
    require(name.partition(":")[0])
    return gymnasium.make(name, disable_env_checker=True)

"""The one place where tests and benchmarks start Ray."""

import contextlib
import os


@contextlib.contextmanager
def local_ray():
    if not os.environ.get("SUPERSUIT_NG_LOOPBACK_ONLY"):
        raise RuntimeError("run this through .ci/loopback-only, which keeps Ray off the network")
    import ray

    ray.init(
        address="local",
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        num_gpus=0,
        num_cpus=2,
    )
    try:
        yield ray
    finally:
        ray.shutdown()

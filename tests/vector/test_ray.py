"""What is particular to Ray. The other tests of this folder run on it too, with `-m ray`."""

import pytest

import supersuit_ng as ss
from tests.envs import ParallelWorld
from tests.helpers import require
from tests.vector.helpers import TroubledWorld, is_running, soon


def test_without_a_connection_none_is_started():
    ray = require("ray")
    with pytest.raises(RuntimeError, match=r"ray\.init"):
        ss.vectorize(ParallelWorld, 2, 2, backend="ray")
    assert not ray.is_initialized()


@pytest.mark.ray
def test_actors_get_their_resources_and_close_gives_them_back(ray):
    with ss.vectorize(TroubledWorld, 4, 2, backend="ray", actor_options={"num_cpus": 0.75}) as venv:
        pids = set(venv.call("pid"))
        assert len(pids) == 2
        assert soon(lambda: ray.available_resources().get("CPU") == 0.5)
    assert soon(lambda: not any(map(is_running, pids)))
    assert soon(lambda: ray.available_resources().get("CPU") == 2)

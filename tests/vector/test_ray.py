"""What is particular to Ray. The other tests of this folder run on it too, with `-m ray`."""

import pytest

import supersuit_ng as ss
from tests.envs import ParallelWorld
from tests.helpers import require
from tests.vector.helpers import TroubledWorld, is_running, kill_worker_of, soon, zeros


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


@pytest.mark.ray
def test_several_actors_take_a_name(ray):
    options = {"backend": "ray", "actor_options": {"name": "arena"}, "on_failure": "restart"}
    with ss.vectorize(TroubledWorld, 2, 2, **options) as venv:
        assert sorted(ray.util.list_named_actors()) == ["arena", "arena-1"]
        kill_worker_of(venv, 1)
        assert venv.get_attr("level") == [3, 3]


@pytest.mark.ray
def test_an_actor_that_is_unavailable_for_a_while_is_not_lost(ray, monkeypatch):
    with ss.vectorize(TroubledWorld, 1, 1, backend="ray") as venv:
        venv.reset()
        get, failures = ray.get, [ray.exceptions.ActorUnavailableError("no route", None)] * 3

        def flaky_get(reply):
            if failures:
                raise failures.pop()
            return get(reply)

        monkeypatch.setattr(ray, "get", flaky_get)
        venv.step(zeros(venv))
        assert (failures, venv.get_attr("steps")) == ([], [1])

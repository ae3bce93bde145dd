import collections
import contextlib
import gc
import os
import random
import signal
import time

import pytest

import supersuit_ng as ss
from tests.helpers import require
from tests.local_ray import local_ray

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
os.environ.update(WANDB_MODE="disabled", HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A shell's background job ignores SIGINT, and so would the processes that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a test marked `sampled(n)`, about one case in n is quick, and the others are `slow`.

    Which ones goes by their places among the test's cases, so that no renaming changes it.
    """
    places = collections.Counter()
    for item in items:
        marker, on_ray = item.get_closest_marker("sampled"), item.get_closest_marker("ray")
        if marker and not on_ray:
            place = places[item.function]
            places[item.function] += 1
            if place and random.Random(place).randrange(marker.args[0]):
                item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would walk all the modules and tests.


@pytest.fixture(scope="session")
def ray():
    require("ray")
    with local_ray() as module:
        yield module


@pytest.fixture
def closing():
    """Closes what it is given when the test is over."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def stopped_clock(monkeypatch):
    """So that what `inspect_env` finds does not depend on the speed of the machine."""
    monkeypatch.setattr(time, "perf_counter", lambda: 0.0)


class Builder:
    """Builds vector envs on one backend, with two workers unless told otherwise."""

    def __init__(self, request, closing):
        self.name, self.closing = request.param, closing
        self.in_process = self.name == "in process"
        self.options = {} if self.in_process else {"num_workers": 2, "backend": self.name}
        if self.name == "ray":
            request.getfixturevalue("ray")

    def __call__(self, make_env, num_envs=None, **options):
        return self.closing(ss.vectorize(make_env, num_envs, **self.options | options))

    def turns(self, make_env, num_envs=None, **options):
        return self.closing(ss.vectorize_turns(make_env, num_envs, **self.options | options))


WITH_WORKERS = ["queue", pytest.param("ray", marks=pytest.mark.ray)]


@pytest.fixture(params=["in process", *WITH_WORKERS])
def anywhere(request, closing):
    return Builder(request, closing)


@pytest.fixture(params=WITH_WORKERS)
def on_workers(request, closing):
    return Builder(request, closing)

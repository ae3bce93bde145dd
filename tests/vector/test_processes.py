"""The queue backend's processes, signals and shared memory."""

import errno
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import supersuit_ng as ss
from tests.envs import A, ParallelWorld
from tests.helpers import ROOT, assert_same, run_python
from tests.vector.helpers import TroubledWorld, dice, is_running, soon, zeros
from tests.vector.runs import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

SCRIPT = """
import functools, signal, sys, time
import supersuit_ng as ss
from tests.vector.helpers import TroubledWorld, sleep, zeros

method, mode, log = sys.argv[1:]
handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
venv = ss.vectorize(TroubledWorld, 2, 2, start_method=method)
assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
venv.reset()
venv.set_attr("close_log", log)
venv.set_attr("trouble", functools.partial(sleep, 600), [0])
with open("/proc/self/maps") as maps:
    segments = {line.split()[5] for line in maps if "/dev/shm/" in line}
try:
    print(*venv.call("pid"), *segments, flush=True)
    if mode != "exit":
        venv.step(zeros(venv))
except KeyboardInterrupt:
    pass
"""


@pytest.mark.sampled(6)
@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
@pytest.mark.parametrize("mode", ["exit", "ctrl-c", "kill"])
def test_the_end_of_the_parent_leaves_nothing(method, mode, tmp_path):
    command = [sys.executable, "-W", "error", "-c", SCRIPT, method, mode, tmp_path / "log"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True, **pipes) as script:
        try:
            first, second, *segments = script.stdout.readline().split()
            time.sleep(0.2)
            if mode == "ctrl-c":
                os.killpg(script.pid, signal.SIGINT)
            elif mode == "kill":
                script.kill()
            _, noise = script.communicate(timeout=15)
        finally:
            script.kill()
    assert (script.returncode, noise) == (-9 if mode == "kill" else 0, "")
    assert soon(lambda: not is_running(first) and not is_running(second))
    assert len(segments) == 2
    assert not any(Path(segment).exists() for segment in segments)
    assert (tmp_path / "log").read_text() == "xx"


@pytest.mark.slow
def test_200_rounds_leak_nothing():
    code = """
import multiprocessing, os, supersuit_ng as ss
from tests.envs import ParallelWorld
def held():
    segments = open("/proc/self/maps").read().count("/dev/shm/")
    return len(os.listdir("/proc/self/fd")), segments, multiprocessing.active_children()
ss.vectorize(ParallelWorld, 2, 2).close()
before, kept = held(), []
for _ in range(200):
    with ss.vectorize(ParallelWorld, 2, 2) as venv:
        venv.reset()
    kept.append(venv)
assert held() == before, (held(), before)
"""
    assert run_python("-c", code).stderr == ""


@pytest.mark.parametrize("on_failure", ["raise", "restart"])
def test_dropping_a_vector_env_ends_its_workers(on_failure):
    venv = ss.vectorize(TroubledWorld, 1, 1, on_failure=on_failure)
    venv.reset()
    pid = venv.envs[0].pid()
    del venv
    assert not is_running(pid)


def test_too_little_shared_memory(monkeypatch, closing):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", full)
    with pytest.warns(UserWarning, match="shared memory") as caught:
        venv = closing(ss.vectorize(dice, 3, 2))
    assert len([warning for warning in caught if warning.category is UserWarning]) == 1
    assert_same(run(venv), run(ss.vectorize(dice, 3)))


def test_an_env_may_start_processes(closing):
    def make():
        child = multiprocessing.get_context("fork").Process(target=int)
        child.start()
        child.join()
        return ParallelWorld()

    venv = closing(ss.vectorize(make, 1, 1))
    venv.reset()
    assert venv.step(zeros(venv))[1][A] == 1


def test_idle_workers_use_no_cpu(closing):
    venv = closing(ss.vectorize(TroubledWorld, 1, 1))
    stat = Path(f"/proc/{venv.envs[0].pid()}/stat")

    def ticks():
        return sum(map(int, stat.read_text().rpartition(")")[2].split()[11:13]))

    before = ticks()
    time.sleep(0.6)
    assert ticks() - before <= 2


def test_workers_run_without_ctypes():
    code = """
import sys
import gymnasium, numpy, pettingzoo
for name in ("ctypes", "_ctypes", "multiprocessing.sharedctypes"):
    sys.modules[name] = None  # From here on, importing them fails.
import supersuit_ng as ss
from tests.envs import ParallelWorld
with ss.vectorize(ParallelWorld, 2, 2) as venv:
    print(len(venv.reset()[0]["red_0"]))
"""
    assert run_python("-c", code).stdout == "2\n"

"""Envs that misbehave on demand, and drivers for vector envs."""

import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from tests.envs import AECWorld, ParallelWorld, rolled

KILL = 9  # SIGKILL. On Windows, which has no name for it, it is the exit code.

dice = partial(ParallelWorld, show=rolled, length=5)


class Troubled:
    """Runs `trouble(env)` before each step, which `set_attr` can change."""

    trouble = None
    close_log = None

    def step(self, actions):
        if self.trouble:
            self.trouble(self)
        return super().step(actions)

    def pid(self):
        return os.getpid()

    def close(self):
        if self.close_log:
            with Path(self.close_log).open("a") as log:
                log.write("x")


class TroubledWorld(Troubled, ParallelWorld):
    pass


class TroubledTurns(Troubled, AECWorld):
    pass


def sleep(seconds, env):
    time.sleep(seconds)


def wait_for(path, env):
    while not Path(path).exists():
        time.sleep(0.01)


def crash(env):
    os.kill(os.getpid(), KILL)


def once(marker, trouble, env):
    """Trouble that a replacement env doesn't have again."""
    if not Path(marker).exists():
        Path(marker).touch()
        trouble(env)


def zeros(venv, rows=None):
    rows = venv.num_envs if rows is None else rows
    shapes = {k: (rows, len(m)) if venv.grouped else rows for k, m in venv.members.items()}
    return {key: np.zeros(shape, int) for key, shape in shapes.items()}


def column(batch):
    return np.ravel(batch).tolist()


def is_running(pid):
    if sys.platform == "win32":
        import _winapi

        try:
            process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
        except OSError:
            return False
        return _winapi.WaitForSingleObject(process, 0) == _winapi.WAIT_TIMEOUT
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def soon(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def kill_worker_of(venv, env_id):
    pid = venv.envs[env_id].pid()
    os.kill(pid, KILL)
    assert soon(lambda: not is_running(pid))

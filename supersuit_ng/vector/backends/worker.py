"""The life of a worker process of the queue backend."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from typing import Any

import numpy as np

from .channel import Channel
from .host import Host

_ORPHAN_GRACE = 1.0


class _Terminated(BaseException):
    """SIGTERM, as an exception that gets a worker out of a stuck env to close it."""


def _terminate(*_: Any) -> None:
    raise _Terminated


def _exit_with_parent() -> None:
    """An idle worker sees its queue close when the parent dies. This is for a busy one."""
    parent: Any = multiprocessing.parent_process()
    parent_id = os.getppid()
    # The parent's other children may hold its sentinel open, hence the second check.
    while parent.is_alive() and os.getppid() == parent_id:
        parent.join(0.5)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_ORPHAN_GRACE)
    os._exit(1)


def serve(host: Host, requests: Any, replies: Any) -> None:
    """Answer requests until the parent closes its end."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    signal.set_wakeup_fd(-1)
    # A daemon may not have children, and some envs start processes.
    multiprocessing.current_process()._config["daemon"] = False  # type: ignore[attr-defined]
    # A fork would replay the parent's global streams.
    np.random.seed()
    if (torch := sys.modules.get("torch")) is not None:
        torch.default_generator.seed()
    if hasattr(os, "SCHED_BATCH"):
        # Otherwise a waking worker takes the parent's core before the others have their requests.
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    channel = Channel(requests, replies)
    terminated = False
    try:
        signal.signal(signal.SIGTERM, _terminate)
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        with contextlib.suppress(EOFError, OSError):
            while True:
                channel.send(host.handle(channel.receive()))
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    except _Terminated:
        terminated = True
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        host.close()
    if terminated:  # Die of the signal after all, so that the exit code tells of it.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTERM)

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

from .channel import Channel, process_exists
from .host import Host

_ORPHAN_GRACE = 3.0


class _Terminated(BaseException):
    """A request to stop, as an exception that gets a worker out of a stuck env to close it."""


class _Signals:
    """The parent decides what Ctrl-C and SIGTERM mean, so that it can save before it stops.

    A worker heeds SIGTERM only once the parent has closed its queue, or is gone.
    Signals are handled, not ignored: the programs that an env runs would inherit that.
    """

    def __init__(self, channel: Channel) -> None:
        self.closing = False
        self._stop_asked = False
        self._channel = channel
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, self._handle)
        self._heeds_ctrl_c = signal.getsignal(signal.SIGINT) is not signal.SIG_IGN
        if self._heeds_ctrl_c or sys.platform == "win32":
            signal.signal(signal.SIGINT, self._handle)
        if sys.platform != "win32":
            signal.siginterrupt(signal.SIGINT, False)
            os.register_at_fork(after_in_child=self._restore)

    def _handle(self, number: int, _: object) -> None:
        is_from_parent = number == signal.SIGTERM and self._channel.was_closed()
        if not self.closing and (is_from_parent or self._stop_asked):
            self.closing = True
            raise _Terminated

    def _restore(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if self._heeds_ctrl_c:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def stop(self) -> None:
        """Interrupt the main thread, from another."""
        self._stop_asked = True
        if sys.platform == "win32":  # There SIGTERM kills outright, and only SIGINT ends a sleep.
            signal.raise_signal(signal.SIGINT)
        else:
            os.kill(os.getpid(), signal.SIGTERM)


def _exit_with_parent(channel: Channel, signals: _Signals) -> None:
    """An idle worker sees its queue close when the parent dies. This is for a busy one."""
    parent: Any = multiprocessing.parent_process()
    is_own_child = os.getppid() == parent.pid  # Or else a fork server's, which may die first.
    while parent.is_alive() and not (sys.platform == "win32" and channel.was_closed()):
        # The parent's other children may hold its sentinel open.
        if os.name == "posix" and not (
            os.getppid() == parent.pid if is_own_child else process_exists(parent.pid)
        ):
            break
        parent.join(0.5)
    signals.stop()
    time.sleep(_ORPHAN_GRACE)
    os._exit(1)


def serve(host: Host, requests: Any, replies: Any, is_forked: bool) -> None:
    """Answer requests until the parent closes its end."""
    channel = Channel(requests, replies)
    signals = _Signals(channel)
    # A daemon may not have children, and some envs start processes.
    multiprocessing.current_process()._config["daemon"] = False  # type: ignore[attr-defined]  # noqa: SLF001
    # A fork would replay the parent's global streams.
    np.random.seed()
    if (torch := sys.modules.get("torch")) is not None:
        torch.default_generator.seed()
        if is_forked:  # It would wait for ever for the parent's threads, which a fork lacks.
            torch.set_num_threads(1)
    if hasattr(os, "SCHED_BATCH"):
        # Otherwise a waking worker takes the parent's core before the others have their requests.
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    terminated = False
    try:
        threading.Thread(target=_exit_with_parent, args=(channel, signals), daemon=True).start()
        with contextlib.suppress(EOFError, OSError):
            while True:
                channel.send(host.handle(channel.receive()))
        signals.closing = True
    except _Terminated:
        terminated = True
    finally:
        signals.closing = True
        host.close()
    if terminated:  # Die of the signal after all, so that the exit code tells of it.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTERM)

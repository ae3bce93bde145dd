"""Worker processes on this machine, each with a pair of queues and a segment for its rows."""

import contextlib
import errno
import math
import multiprocessing
import os
import signal
import sys
import time
import warnings
from collections.abc import Iterator
from multiprocessing import resource_tracker
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np

from ..errors import WorkerError
from ..shard.env_shard import ShardSpec
from .base import Backend, WorkerLost
from .channel import (
    UNKNOWN_EXIT_CODE,
    Channel,
    has_ended,
    new_queue,
    new_segment,
    reserve,
)
from .host import Boot, Host, MapRows, rows_in
from .pickling import Classes, classes_to_inherit
from .worker import serve

# How long `close` waits for a step to end, and then for the envs' own `close`.
_STEP_GRACE = 0.5
_CLOSE_GRACE = 3.0
_GUARD_ADVICE = ". With this start method, a script needs `if __name__ == '__main__':`"


def _jax_is_running() -> bool:
    """Once JAX has started its threads, a forked process that uses it hangs."""
    bridge = sys.modules.get("jax._src.xla_bridge")
    return bridge is not None and bridge.backends_are_initialized()


@contextlib.contextmanager
def _naming_the_limit_of_open_files(worker: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno != errno.EMFILE:
            raise
        raise OSError(
            errno.EMFILE,
            f"no file descriptors are left for worker {worker}; each takes about six. Raise the "
            "limit with `ulimit -n`, or use fewer workers",
        ) from error


class _Worker:
    def __init__(self, start_method: str, host: Host, name: str) -> None:
        self.is_forked = start_method == "fork"
        requests = new_queue()
        replies = new_queue()
        context: Any = multiprocessing.get_context(start_method)
        self.process = context.Process(
            target=serve, args=(host, requests, replies, self.is_forked), name=name, daemon=True
        )
        self.process.start()
        self.channel = Channel(replies, requests)
        self.memory: SharedMemory | None = None
        self.has_answered = False
        self._linked = False

    def allocate(self, command: MapRows) -> np.ndarray:
        self._linked = True
        self.memory = new_segment(math.prod(command.shape))
        reserve(self.memory)
        command.segment = self.memory.name
        return rows_in(self.memory, command.shape)

    def unlink(self) -> None:
        """Once the worker has the segment it needs no name, and no crash can leave it behind."""
        if self.memory is not None and self._linked:
            with contextlib.suppress(FileNotFoundError):  # A Ctrl-C came just after the last try.
                self.memory.unlink()
            self._linked = False

    def release_memory(self) -> None:
        self.unlink()
        if self.memory is not None:
            self.memory.close()
            self.memory = None

    def discard(self) -> None:
        """End the process, and leave nothing behind. It may be called again."""
        self.release_memory()
        self.channel.close()
        if not has_ended(self.process):
            self.send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
            self.process.join()
            has_ended(self.process)

    def send_signal(self, number: int) -> None:
        """`process.kill` would send none once a fork server has died."""
        with contextlib.suppress(OSError):  # It has just ended.
            os.kill(self.process.pid, number)


class QueueBackend(Backend):
    """The reply on a worker's queue is the only sign that its rows are ready."""

    def __init__(self, start_method: str | None) -> None:
        self._may_choose = start_method is None
        # Asking for the default context would fix it, and break a later set_start_method.
        chosen = start_method or multiprocessing.get_start_method(allow_none=True)
        self._start_method = chosen or multiprocessing.get_all_start_methods()[0]
        self._workers: dict[int, _Worker] = {}
        self._warned = False
        self._inherited: Classes = {}
        if self._start_method == "fork":
            self._inherited = classes_to_inherit()
            self.hang_advice = (
                " A forked worker can hang in a library that had started threads before; "
                "start_method='spawn' or 'forkserver' avoids that."
            )
        if os.name == "posix":
            resource_tracker.ensure_running()  # Or each fork starts its own, and reports leaks.

    def inherited_classes(self, worker: int) -> Classes:
        return self._inherited if self._workers[worker].is_forked else {}

    def start(self, worker: int, spec: ShardSpec) -> Boot:
        if worker in self._workers:
            self._workers[worker].discard()
        method = self._start_method
        if method == "fork" and self._may_choose and _jax_is_running():
            method = "spawn"
        # Not an argument of the process, whose start would block if it died before reading it.
        boot = Boot(list(spec.factories.env_ids)) if method == "fork" else Boot.sending(spec)
        host = Host(spec, self._inherited) if method == "fork" else Host()
        try:
            with _naming_the_limit_of_open_files(worker):
                self._workers[worker] = _Worker(method, host, f"supersuit_ng worker {worker}")
        except (ConnectionError, EOFError) as error:  # The fork server died importing the script.
            message = f"worker {worker} could not be started ({error!r}){_GUARD_ADVICE}"
            raise WorkerError(message, spec.factories.env_ids) from error
        return boot

    def share_rows(self, worker: int, command: MapRows) -> np.ndarray | None:
        try:
            with _naming_the_limit_of_open_files(worker):
                return self._workers[worker].allocate(command)
        except OSError as error:
            self._workers[worker].release_memory()
            if error.errno == errno.EMFILE:
                raise
            if not self._warned:
                self._warned = True
                warnings.warn(
                    f"no {math.prod(command.shape):,} bytes of shared memory for a worker "
                    f"({error}), so queues carry the observations, which is slower. In Docker, "
                    "raise --shm-size",
                    stacklevel=2,
                )
            return None

    def rows_are_mapped(self, worker: int) -> None:
        self._workers[worker].unlink()

    def post(self, worker: int, payload: bytes) -> None:
        self._workers[worker].channel.post(payload)

    def ready(self, workers: list[int], timeout: float) -> list[int]:
        numbers = {self._workers[worker].channel: worker for worker in workers}
        answered = [numbers[channel] for channel in Channel.wait(list(numbers), timeout)]
        if answered or not timeout:
            return answered
        # A process that an env forked may keep a dead worker's queues open.
        for worker in workers:
            if has_ended(self._workers[worker].process):
                self._workers[worker].channel.close()
                answered.append(worker)
        return answered

    def receive(self, worker: int) -> bytes | None:
        owner = self._workers[worker]
        try:
            payload = owner.channel.poll()
        except InterruptedError:
            raise WorkerLost(
                "was interrupted while its reply was read; build a new vector env"
            ) from None
        except (EOFError, OSError):
            owner.process.join(1)
            is_known = has_ended(owner.process) and owner.process.exitcode != UNKNOWN_EXIT_CODE
            code = f"exit code {owner.process.exitcode}" if is_known else "an unknown exit code"
            advice = "" if owner.has_answered or owner.is_forked else _GUARD_ADVICE
            raise WorkerLost(f"died with {code}{advice}") from None
        owner.has_answered = True
        return payload

    def close(self) -> None:
        workers = list(self._workers.values())
        self._workers = {}
        with contextlib.ExitStack() as discarding:
            for worker in workers:
                discarding.callback(worker.discard)
            for worker in workers:
                worker.channel.close()
            _join(workers, _STEP_GRACE)
            if os.name == "posix":  # On Windows this would kill, so workers stop themselves.
                for worker in workers:
                    if not has_ended(worker.process):
                        # One that is closing its envs ignores it.
                        worker.send_signal(signal.SIGTERM)
            _join(workers, _CLOSE_GRACE)


def _join(workers: list[_Worker], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for worker in workers:
        worker.process.join(max(0, deadline - time.monotonic()))
        while not has_ended(worker.process) and time.monotonic() < deadline:
            time.sleep(0.01)  # Without its fork server, `join` returns at once.

"""Worker processes on this machine, each with a pair of queues and a segment for its rows."""

import math
import multiprocessing
import os
import time
import warnings
from multiprocessing import resource_tracker
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np

from ..errors import WorkerError
from ..shard.shard import ShardSpec
from .base import Backend, WorkerLost
from .channel import Channel, new_queue, reserve
from .host import Boot, Host, MapRows, rows_in
from .pickling import classes_to_inherit
from .worker import serve

# How long `close` waits for a step to end, and then for the envs' own `close`.
_STEP_GRACE = 0.5
_CLOSE_GRACE = 3.0
_GUARD_ADVICE = ". With this start method, a script needs `if __name__ == '__main__':`"


class _Worker:
    def __init__(self, context: Any, host: Host, name: str) -> None:
        requests, replies = new_queue(), new_queue()
        self.process = context.Process(
            target=serve, args=(host, requests, replies), name=name, daemon=True
        )
        self.process.start()
        self.channel = Channel(replies, requests)
        self.memory: SharedMemory | None = None
        self.has_answered = False
        self._linked = False

    def allocate(self, command: MapRows) -> np.ndarray:
        self.memory = SharedMemory(create=True, size=math.prod(command.shape))
        self._linked = True
        reserve(self.memory)
        command.segment = self.memory.name
        return rows_in(self.memory, command.shape)

    def unlink(self) -> None:
        """Once the worker has the segment it needs no name, and no crash can leave it behind."""
        if self.memory is not None and self._linked:
            self._linked = False
            self.memory.unlink()

    def release_memory(self) -> None:
        self.unlink()
        if self.memory is not None:
            self.memory.close()
            self.memory = None

    def discard(self) -> None:
        self.process.kill()
        self.process.join()
        self.process.close()
        self.channel.close()
        self.release_memory()


class QueueBackend(Backend):
    """The reply on a worker's queue is the only sign that its rows are ready."""

    def __init__(self, start_method: str | None) -> None:
        # Asking for the default context would fix it, and break a later set_start_method.
        chosen = start_method or multiprocessing.get_start_method(allow_none=True)
        method = chosen or multiprocessing.get_all_start_methods()[0]
        self._context = multiprocessing.get_context(method)
        self._workers: dict[int, _Worker] = {}
        self._warned = False
        self._forks = method == "fork"
        if self._forks:
            self.inherited = classes_to_inherit()
            self.hang_advice = (
                " A forked worker can hang in a library with threads, such as torch; "
                "start_method='spawn' or 'forkserver' avoids that."
            )
        if os.name == "posix":
            resource_tracker.ensure_running()  # Or each fork starts its own, and reports leaks.

    def start(self, worker: int, spec: ShardSpec) -> Boot:
        if worker in self._workers:
            self._workers.pop(worker).discard()
        # Not an argument of the process, whose start would block if it died before reading it.
        boot = Boot(list(spec.factories.env_ids)) if self._forks else Boot.sending(spec)
        host = Host(spec, self.inherited) if self._forks else Host()
        try:
            self._workers[worker] = _Worker(self._context, host, f"supersuit_ng worker {worker}")
        except (ConnectionError, EOFError) as error:  # The fork server died importing the script.
            message = f"worker {worker} could not be started ({error!r}){_GUARD_ADVICE}"
            raise WorkerError(message, spec.factories.env_ids) from error
        return boot

    def share_rows(self, worker: int, command: MapRows) -> np.ndarray | None:
        try:
            return self._workers[worker].allocate(command)
        except OSError as error:
            self._workers[worker].release_memory()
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
            if not self._workers[worker].process.is_alive():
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
            advice = "" if owner.has_answered or self._forks else _GUARD_ADVICE
            raise WorkerLost(f"died with exit code {owner.process.exitcode}{advice}") from None
        owner.has_answered = True
        return payload

    def close(self) -> None:
        workers, self._workers = list(self._workers.values()), {}
        try:
            for worker in workers:
                worker.channel.close()
            _join(workers, _STEP_GRACE)
            if os.name == "posix":  # On Windows this would kill, so workers stop themselves.
                for worker in workers:
                    worker.process.terminate()  # Ignored by one that is already closing its envs.
            _join(workers, _CLOSE_GRACE)
        finally:
            for worker in workers:
                worker.discard()


def _join(workers: list[_Worker], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for worker in workers:
        worker.process.join(max(0, deadline - time.monotonic()))

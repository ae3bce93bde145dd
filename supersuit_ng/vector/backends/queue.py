"""Worker processes on this machine, each with a pair of queues and a segment for its rows."""

import multiprocessing
import os
import time
import warnings
from multiprocessing import resource_tracker
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np

from ..shard.shard import Shard
from .base import Request, WorkerLost
from .channel import Channel, new_queue, reserve
from .host import Host, RemoteBackend, pickled_shard, rows_in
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
        self.rows: Any = None
        self._linked = False

    def allocate(self, like: np.ndarray) -> None:
        self.memory = SharedMemory(create=True, size=like.nbytes)
        self._linked = True
        reserve(self.memory)
        self.rows = rows_in(self.memory, like.shape)

    def unlink(self) -> None:
        """Once the worker has the segment it needs no name, and no crash can leave it behind."""
        if self.memory is not None and self._linked:
            self._linked = False
            self.memory.unlink()

    def release_memory(self) -> None:
        self.unlink()
        if self.memory is not None:
            self.rows = None
            self.memory.close()
            self.memory = None

    def discard(self) -> None:
        self.process.kill()
        self.process.join()
        self.process.close()
        self.channel.close()
        self.release_memory()


class QueueBackend(RemoteBackend):
    """The reply on a worker's queue is the only sign that its rows are ready."""

    def __init__(self, start_method: str | None) -> None:
        super().__init__()
        # Asking for the default context would fix it, and break a later set_start_method.
        chosen = start_method or multiprocessing.get_start_method(allow_none=True)
        method = chosen or multiprocessing.get_all_start_methods()[0]
        self._context = multiprocessing.get_context(method)
        self._workers: dict[int, _Worker] = {}
        self._warned = False
        self._forks = method == "fork"
        if self._forks:
            self._inherited = classes_to_inherit()
            self.hang_advice = (
                " A forked worker can hang in a library with threads, such as torch; "
                "start_method='spawn' or 'forkserver' avoids that."
            )
        if os.name == "posix":
            resource_tracker.ensure_running()  # Or each fork starts its own, and reports leaks.

    def _launch(self, worker: int, shard: Shard) -> tuple[Any, ...]:
        if worker in self._workers:
            self._workers.pop(worker).discard()
        # Not an argument of the process, whose start would block if it died before reading it.
        boot = () if self._forks else (pickled_shard(shard),)
        host = Host(shard, self._inherited) if self._forks else Host()
        self._workers[worker] = _Worker(self._context, host, f"supersuit_ng worker {worker}")
        return boot

    def share_rows(self, worker: int, rows: np.ndarray) -> Any:
        in_replies, owner = super().share_rows(worker, rows), self._workers[worker]
        try:
            owner.allocate(rows)
        except OSError as error:
            owner.release_memory()
            if not self._warned:
                self._warned = True
                warnings.warn(
                    f"no {rows.nbytes:,} bytes of shared memory for a worker ({error}), so queues "
                    "carry the observations, which is slower. In Docker, raise --shm-size",
                    stacklevel=2,
                )
        return in_replies if owner.memory is None else (rows.shape, owner.memory.name)

    def _shared_rows(self, worker: int) -> np.ndarray:
        return self._workers[worker].rows

    def post(self, request: Request) -> None:
        self._workers[request.worker].channel.post(request.payload)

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

    def take(self, request: Request) -> bool:
        worker = self._workers[request.worker]
        try:
            payload = worker.channel.poll(patience=0.05)
        except (EOFError, OSError):
            worker.process.join(1)
            advice = _GUARD_ADVICE if request.method == "boot" and not self._forks else ""
            raise WorkerLost(f"died with exit code {worker.process.exitcode}{advice}") from None
        if payload is None:
            return False
        if request.method == "attach":
            worker.unlink()
        self._read_reply(request, payload)
        return True

    def close(self) -> None:
        workers, self._workers = list(self._workers.values()), {}
        try:
            for worker in workers:
                worker.channel.close()
            _join(workers, _STEP_GRACE)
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

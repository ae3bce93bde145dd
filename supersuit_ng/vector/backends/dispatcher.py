"""Keeps one request outstanding for each worker, and never waits on one unnoticed."""

import math
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

from ..errors import WorkerError, WorkerTimeout, envs_text, logger
from .base import Backend, Request, WorkerLost

WARNING_INTERVAL = 60.0
_LONGEST_SLEEP = 1.0
# Starting an interpreter or an actor takes seconds, and is no fault of an env.
_BOOT_ALLOWANCE = 60.0

Replace = Callable[[int, WorkerError], list[Request]]
"""Starts a lost worker anew and gives the requests that set it up; or raises the error."""


class Dispatcher:
    """Replies come in the order of each worker's requests, so none is taken for another's."""

    def __init__(self, backend: Backend, shares: Sequence[range], timeout: float | None) -> None:
        self.backend, self._shares, self._timeout = backend, shares, timeout
        self.replace: Replace | None = None
        self._queues: list[deque[Request]] = [deque() for _ in shares]
        self._busy_since: dict[int, float] = {}
        self._warned_at: dict[int, float] = {}
        self._dead: dict[int, BaseException] = {}

    def submit(self, requests: Sequence[Request]) -> None:
        """Queue all of these requests, or raise and queue none."""
        if self._dead:
            self.check_alive(request.worker for request in requests)
        for request in requests:
            self.backend.prepare(request)
        for request in requests:
            queue = self._queues[request.worker]
            if queue and not request.patient and all(earlier.patient for earlier in queue):
                self._start_clock(request.worker)
            queue.append(request)
            if len(queue) == 1:
                self._post_next(request.worker)

    def check_alive(self, workers: Iterable[int]) -> None:
        """Raise again what ended any of these workers."""
        for worker in workers:
            if worker in self._dead:
                raise self._dead[worker]

    def run(self, requests: Sequence[Request]) -> None:
        """Submit and wait."""
        self.submit(requests)
        self.wait_for(requests)

    def wait_for(self, requests: Collection[Request]) -> None:
        """Wait until all are answered, or raise the first error that comes back."""
        self.wait(partial(_settled, requests))
        for request in requests:
            if request.error is not None:
                raise request.error

    def wait(self, finished: Callable[[], bool], timeout: float | None = None) -> bool:
        """Take replies until `finished()`; False if `timeout` passes first."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while not finished():
            now, wake = time.monotonic(), deadline
            if self._timeout is not None:
                due = (since + self._limit(worker) for worker, since in self._busy_since.items())
                wake = min(deadline, min(due, default=math.inf))
            self.poll(max(0, min(wake - now, _LONGEST_SLEEP)))
            if now >= deadline:
                return finished()
        return True

    def poll(self, seconds: float) -> None:
        """Wait once for any reply, then see who has been silent for too long."""
        # Judged by the time before looking: a reply that waited for us was not late.
        now, busy = time.monotonic(), dict(self._busy_since)
        if not busy:
            return
        for worker in self.backend.ready(list(busy), seconds):
            self._take(worker)
        for worker, since in busy.items():
            if self._busy_since.get(worker) == since:
                self._watch(worker, now - since)

    def _start_clock(self, worker: int) -> None:
        self._busy_since[worker], self._warned_at[worker] = time.monotonic(), 0.0

    def _limit(self, worker: int) -> float:
        queue = self._queues[worker]
        if self._timeout is None or all(request.patient for request in queue):
            return math.inf
        return self._timeout + (_BOOT_ALLOWANCE if queue[0].method == "boot" else 0)

    def _watch(self, worker: int, silence: float) -> None:
        overdue = silence >= self._limit(worker)
        if not overdue and silence - self._warned_at[worker] < WARNING_INTERVAL:
            return
        env_ids = self._queues[worker][0].env_ids
        message = (
            f"worker {worker}, with {envs_text(env_ids)}, has not answered for {silence:.3g} s."
            f"{self.backend.hang_advice}"
        )
        if not overdue:
            self._warned_at[worker] = silence
            logger.warning("%s Still waiting.", message)
        elif self.replace is not None:
            self._lose(worker, WorkerTimeout(message, env_ids))
        else:
            self._start_clock(worker)
            raise WorkerTimeout(message, env_ids)

    def _post_next(self, worker: int) -> None:
        if self._queues[worker]:
            self._start_clock(worker)
            self.backend.post(self._queues[worker][0])
        else:
            self._busy_since.pop(worker, None)

    def _take(self, worker: int) -> None:
        queue, share = self._queues[worker], self._shares[worker]
        request = queue[0]
        try:
            if not self.backend.take(request):
                return
        except WorkerLost as lost:
            self._lose(
                worker, WorkerError(f"worker {worker}, with {envs_text(share)}, {lost}", share)
            )
            return
        except BaseException:
            message = f"a reply from {envs_text(share)} was interrupted; build a new vector env"
            self._give_up(worker, WorkerError(message, share))
            raise
        if request.sets_up and request.error is not None:
            self._give_up(worker, request.error)
            return
        queue.popleft()
        self._post_next(worker)
        _finish(request)

    def _lose(self, worker: int, error: WorkerError) -> None:
        if self.replace is None:
            self._give_up(worker, error)
            return
        try:
            set_up = self.replace(worker, error)
        except WorkerError as final:
            self._give_up(worker, final)
            return
        for request in set_up:
            self.backend.prepare(request)
        unanswered = [request for request in self._queues[worker] if not request.sets_up]
        self._queues[worker] = deque(set_up + unanswered)
        self._post_next(worker)

    def _give_up(self, worker: int, error: BaseException) -> None:
        self._dead[worker] = error
        self._busy_since.pop(worker, None)
        while self._queues[worker]:
            request = self._queues[worker].popleft()
            request.error = error
            _finish(request)


def _settled(requests: Collection[Request]) -> bool:
    settled = True
    for request in requests:
        if request.error is not None:
            return True
        settled &= request.done
    return settled


def _finish(request: Request) -> None:
    request.done = True
    if request.on_done is not None:
        request.on_done(request)

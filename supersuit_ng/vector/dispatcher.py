"""Keeps one request outstanding for each worker, and never waits on one unnoticed."""

import math
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence

from .backend import Backend, Request, WorkerLost
from .errors import WorkerError, WorkerTimeout, envs_text, logger

WARNING_INTERVAL = 60.0
_LONGEST_SLEEP = 1.0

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
        self.wait(lambda: all(r.done for r in requests) or any(r.error for r in requests))
        for request in requests:
            if request.error is not None:
                raise request.error

    def wait(
        self, finished: Callable[[], bool], timeout: float | None = None, watchdog: bool = True
    ) -> bool:
        """Take replies until `finished()`; False if `timeout` passes first.

        With the `watchdog`, a worker that overruns the vector env's own timeout is hung.
        """
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        limit = self._timeout if watchdog else None
        while not finished():
            now = time.monotonic()
            self.poll(
                max(0, min(deadline - now, _LONGEST_SLEEP, self._next_due(limit) - now)), limit
            )
            if now >= deadline:
                return finished()
        return True

    def catch_up(self) -> None:
        """Take the replies that are there already, so that no worker idles or hangs unseen."""
        self.poll(0, self._timeout)

    def poll(self, seconds: float, limit: float | None) -> None:
        """Wait once for any reply, then see who has been silent for longer than `limit`."""
        # Judged by the time before looking: a reply that waited for us was not late.
        now, busy = time.monotonic(), dict(self._busy_since)
        if not busy:
            return
        for worker in self.backend.ready(list(busy), seconds):
            self._take(worker)
        for worker, since in busy.items():
            if self._busy_since.get(worker) == since:
                self._watch(worker, now - since, limit)

    def excuse(self, worker: int) -> None:
        """Start a busy worker's clock again, now that the caller knows of the delay."""
        if worker in self._busy_since:
            self._busy_since[worker], self._warned_at[worker] = time.monotonic(), 0.0

    def _next_due(self, limit: float | None) -> float:
        if limit is None:
            return math.inf
        timed = (since for worker, since in self._busy_since.items() if self._is_timed(worker))
        return min(timed, default=math.inf) + limit

    def _is_timed(self, worker: int) -> bool:
        # Starting an interpreter takes seconds, and is no fault of an env.
        return self._queues[worker][0].method != "boot"

    def _watch(self, worker: int, silence: float, limit: float | None) -> None:
        overdue = limit is not None and silence >= limit and self._is_timed(worker)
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
            self.excuse(worker)
            raise WorkerTimeout(message, env_ids)

    def _post_next(self, worker: int) -> None:
        if self._queues[worker]:
            self._busy_since[worker], self._warned_at[worker] = time.monotonic(), 0.0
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


def _finish(request: Request) -> None:
    request.done = True
    if request.on_done is not None:
        request.on_done(request)

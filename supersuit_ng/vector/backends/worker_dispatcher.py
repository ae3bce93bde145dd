"""Keeps one request outstanding for each worker, and never waits on one unnoticed."""

import contextlib
import dataclasses
import math
import multiprocessing.util
import pickle
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import WorkerError, WorkerTimeout, envs_text, logger
from ..options import Options
from ..shard.commands import Command, LoadShard, SaveShard
from ..shard.env_shard import ShardSpec
from ..shard.shard import Outcome
from .base import Backend, WorkerLost
from .ctrl_c import ctrl_c_postponed
from .dispatcher import Dispatcher, Request, answer_numbers
from .host import SERIAL_BYTES, Boot, MapRows
from .pickling import dumps_for_worker
from .queue import QueueBackend
from .ray import RayBackend

WARNING_INTERVAL = 60.0
_LONGEST_SLEEP = 1.0
# Starting an interpreter or an actor takes seconds, and is no fault of an env.
_BOOT_ALLOWANCE = 60.0

Restore = Callable[[range, int], list[Command]]
"""From a lost worker's envs and the count of its restarts, what its replacement must be sent."""


@dataclass(slots=True)
class _Worker:
    number: int
    env_ids: range
    queue: deque[Request] = field(default_factory=deque)
    shared_rows: np.ndarray | None = None
    silent_since: float = 0.0
    warned_after: float = 0.0
    restarts: int = 0
    serial: int = 0
    failure: BaseException | None = None


class WorkerDispatcher(Dispatcher):
    """A Ctrl-C may come between any two lines, so a request that is in doubt is posted again.

    Its serial number keeps it from being run twice, and its reply from being taken for another's.
    """

    def __init__(self, spec: ShardSpec, options: Options) -> None:
        num_envs = len(spec.factories.env_ids)
        super().__init__(num_envs, min(options.num_workers, num_envs))
        self._backend: Backend = (
            RayBackend(options.actor_options)
            if options.backend == "ray"
            else QueueBackend(options.start_method)
        )
        self._spec = spec
        self._options = options
        self.restore: Restore | None = None
        """Lost workers are restarted once this is set."""
        self._workers = [_Worker(number, share) for number, share in enumerate(self.shares)]
        self._row_width = 0
        self._sent_classes: set[type] = set()
        # Runs at garbage collection too, and at exit before multiprocessing kills daemons.
        self._close = multiprocessing.util.Finalize(self, self._backend.close, exitpriority=10)

    def __getstate__(self) -> dict[str, Any]:
        """Not the workers, but what each holds."""
        saves = [
            Request(worker.number, SaveShard(list(worker.env_ids))) for worker in self._workers
        ]
        self.run(saves)
        return {
            "spec": self._spec.for_a_copy(may_restart=self.restore is not None),
            "options": self._options,
            "restore": self.restore,
            "row_width": self._row_width,
            "restarts": [worker.restarts for worker in self._workers],
            "shards": [save.result for save in saves],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        WorkerDispatcher.__init__(self, state["spec"], state["options"])
        loads = []
        for worker in self._workers:
            worker.restarts = state["restarts"][worker.number]
            load = LoadShard(list(worker.env_ids), state["shards"][worker.number])
            loads.append(Request(worker.number, load, sets_up=True))
        try:
            self.boot()
            self.make_room(state["row_width"])
            self.run(loads)
        except BaseException:
            self.close()
            raise
        self.restore = state["restore"]

    @ctrl_c_postponed()
    def close(self) -> None:
        self.closed = True
        for worker in self._workers:
            worker.shared_rows = None
        self._close()

    @ctrl_c_postponed()
    def boot(self) -> None:
        self.submit([self._boot_request(worker) for worker in self._workers])

    @ctrl_c_postponed()
    def make_room(self, row_width: int) -> None:
        self._row_width = row_width
        self.submit([self._rows_request(worker) for worker in self._workers])

    def _boot_request(self, worker: _Worker) -> Request:
        worker.shared_rows = None
        spec = dataclasses.replace(self._spec, factories=self._spec.factories.part(worker.env_ids))
        return Request(worker.number, self._backend.start(worker.number, spec), sets_up=True)

    def _rows_request(self, worker: _Worker) -> Request:
        command = MapRows(list(worker.env_ids), (len(worker.env_ids), self._row_width))
        worker.shared_rows = self._backend.share_rows(worker.number, command)
        return Request(worker.number, command, sets_up=True)

    def check_usable(self, env_ids: list[int]) -> None:
        super().check_usable(env_ids)
        for number, *_ in self.split(env_ids):
            if (failure := self._workers[number].failure) is not None:
                raise failure

    def _pickle(self, request: Request) -> None:
        command = request.command
        inherited = self._backend.inherited_classes(request.worker)
        request.payload = dumps_for_worker(
            command, inherited, self._sent_classes, command.only_data
        )

    def submit(self, requests: Sequence[Request]) -> None:
        super().check_usable([])
        for request in requests:
            if (failure := self._workers[request.worker].failure) is not None:
                raise failure
            self._pickle(request)
        for request in requests:
            worker = self._workers[request.worker]
            if worker.queue and not request.patient and all(r.patient for r in worker.queue):
                _start_clock(worker)
            worker.queue.append(request)
            self._post_next(worker)

    def _post_next(self, worker: _Worker) -> None:
        queue = worker.queue
        while queue and queue[0].done:
            queue.popleft()
        if queue and worker.failure is not None:
            self._give_up(worker, worker.failure)
        elif queue and not (request := queue[0]).started:
            if not request.serial:
                worker.serial += 1
                request.serial = worker.serial.to_bytes(SERIAL_BYTES, "big")
            _start_clock(worker)
            self._backend.post(worker.number, request.serial + request.payload)
            request.started = True

    def wait(self, finished: Callable[[], bool], timeout: float | None = None) -> bool:
        super().check_usable([])
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        for worker in self._workers:
            if worker.queue:
                self._post_next(worker)
        if finished():
            self._poll(-math.inf)  # No worker may idle or hang unseen.
        while not finished():
            if self._poll(deadline) >= deadline:
                return finished()
        return True

    def _poll(self, deadline: float) -> float:
        """Wait once for any reply, and see who has been silent for too long; when it looked."""
        # Judged by the time before looking: a reply that waited for us was not late.
        now = time.monotonic()
        busy = {w.number: w.silent_since for w in self._workers if w.queue}
        if self._options.timeout is not None:
            due = (since + self._limit(self._workers[number]) for number, since in busy.items())
            deadline = min([deadline, *due])
        if busy:
            for number in self._backend.ready(
                list(busy), max(0, min(deadline - now, _LONGEST_SLEEP))
            ):
                self._receive(self._workers[number])
        soonest = min(WARNING_INTERVAL, math.inf if self._options.timeout is None else 0)
        for number, since in busy.items():
            worker = self._workers[number]
            if worker.silent_since == since and worker.queue and now - since >= soonest:
                self._watch(worker, now - since)
        return now

    def _limit(self, worker: _Worker) -> float:
        timeout = self._options.timeout
        if timeout is None or all(request.patient for request in worker.queue):
            return math.inf
        return timeout + (_BOOT_ALLOWANCE if isinstance(worker.queue[0].command, Boot) else 0)

    def _watch(self, worker: _Worker, silence: float) -> None:
        overdue = silence >= self._limit(worker)
        if not overdue and silence - worker.warned_after < WARNING_INTERVAL:
            return
        env_ids = worker.queue[0].command.env_ids
        message = (
            f"worker {worker.number}, with {envs_text(env_ids)}, has not answered for "
            f"{silence:.3g} s.{self._backend.hang_advice}"
        )
        if not overdue:
            worker.warned_after = silence
            logger.warning("%s Still waiting.", message)
        elif self.restore is not None:
            self._lose(worker, WorkerTimeout(message, env_ids))
        else:
            _start_clock(worker)
            raise WorkerTimeout(message, env_ids)

    def _receive(self, worker: _Worker) -> None:
        request = worker.queue[0]
        envs = worker.env_ids
        request.started = False  # Should the reply be dropped here, it is asked for again.
        try:
            payload = self._backend.receive(worker.number)
        except WorkerLost as lost:
            self._lose(
                worker, WorkerError(f"worker {worker.number}, with {envs_text(envs)}, {lost}", envs)
            )
            return
        if payload is None or not payload.startswith(request.serial):
            request.started = True
            return
        _read_reply(request, memoryview(payload)[SERIAL_BYTES:], worker.shared_rows)
        if isinstance(request.command, MapRows):
            self._backend.rows_are_mapped(worker.number)
        if request.sets_up and request.error is not None:
            self._give_up(worker, request.error)
        else:
            request.done = next(answer_numbers)
            self._post_next(worker)

    @ctrl_c_postponed()
    def _lose(self, worker: _Worker, error: WorkerError) -> None:
        limit = self._options.max_restarts
        if self.restore is None:
            self._give_up(worker, error)
        elif worker.restarts == limit:
            message = f"{error}\nThat worker has used up max_restarts={limit}."
            self._give_up(worker, type(error)(message, worker.env_ids))
        else:
            worker.restarts += 1
            logger.warning("%s\nRestarting it (%d of %d).", error, worker.restarts, limit)
            self._restart(worker, self.restore)

    def _restart(self, worker: _Worker, restore: Restore) -> None:
        message = f"restarting worker {worker.number} did not succeed; build a new vector env"
        worker.failure = WorkerError(message, worker.env_ids)
        set_up = [self._boot_request(worker), self._rows_request(worker)]
        for command in restore(worker.env_ids, worker.restarts):
            set_up.append(Request(worker.number, command, sets_up=True))
        waiting = [request for request in worker.queue if not request.sets_up]
        for request in set_up + waiting:  # The new worker may not have the old one's classes.
            self._pickle(request)
        worker.queue[0].started = False
        worker.queue[0].serial = b""
        worker.queue = deque(set_up + waiting)
        worker.failure = None
        self._post_next(worker)

    def _give_up(self, worker: _Worker, error: BaseException) -> None:
        worker.failure = error
        for request in worker.queue:
            if not request.done:
                request.error = error
                request.done = next(answer_numbers)
        worker.queue.clear()


def _start_clock(worker: _Worker) -> None:
    worker.silent_since = time.monotonic()
    worker.warned_after = 0.0


def _read_reply(request: Request, payload: memoryview, shared_rows: np.ndarray | None) -> None:
    env_ids = request.command.env_ids
    try:
        result, rows, objects, failure = pickle.loads(payload)
    except Exception as error:
        message = f"an info or result of {envs_text(env_ids)} can't be unpickled: {error!r}"
        request.error = WorkerError(message, env_ids)
        return
    if failure is not None:
        env_ids = env_ids if failure.env_id is None else [failure.env_id]
        message = f"{envs_text(env_ids)} failed in worker {request.worker}:\n{failure.traceback}"
        request.error = WorkerError(message, env_ids)
        with contextlib.suppress(Exception):  # The traceback says it all, if this won't load.
            request.error.__cause__ = pickle.loads(failure.pickled)
    elif request.table is not None:
        # A copy, so that a worker which dies while writing its next rows spoils nothing.
        raw = rows if shared_rows is None else shared_rows[: len(env_ids)]
        places = slice(request.first_row, request.first_row + len(env_ids))
        request.table.put(places, (raw, objects))
        request.result = Outcome(*result)
    else:
        request.result = result

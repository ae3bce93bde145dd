"""Both ends of the bytes that pass between the caller and a shard in another process."""

import contextlib
import pickle
import traceback
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np

from ..errors import WorkerError, envs_text
from ..shard.shard import Shard
from .base import ROW_METHODS, Backend, Request
from .pickling import Classes, dumps


def pickled_shard(shard: Shard) -> bytes:
    """A shard that has built no env yet, for a worker that inherits nothing."""
    try:
        return dumps(shard, {})
    except Exception as error:
        raise TypeError(
            f"make_env can't be sent to a worker ({error}). Create what can't be pickled inside "
            "the function"
        ) from error


class Host:
    """The worker's end: answers each request with exactly one reply.

    A forked one inherits its shard and some classes. Any other gets its shard with "boot".
    """

    def __init__(self, shard: Shard | None = None, inherited: Classes | None = None) -> None:
        self._shard: Any = shard
        self._inherited = inherited or {}
        self._memory: SharedMemory | None = None

    def handle(self, payload: bytes) -> bytes:
        """The reply. It exists only once the rows that it speaks of are written."""
        try:
            if self._shard is not None:
                self._shard.current = None
            method, arguments = pickle.loads(payload)
            return self._reply(method, arguments, self._run(method, arguments))
        except Exception as error:
            cause = None
            with contextlib.suppress(Exception):
                cause = dumps(error, self._inherited)
            culprit = getattr(self._shard, "current", None)
            return pickle.dumps((None, None, (culprit, traceback.format_exc(), cause)))

    def _run(self, method: str, arguments: tuple[Any, ...]) -> Any:
        if method == "boot":
            self._shard = self._shard or pickle.loads(*arguments)
            return None
        if method == "attach":
            layout, (shape, name) = arguments
            self._memory = None if name is None else SharedMemory(name)
            raw = (
                np.zeros(shape, np.uint8) if self._memory is None else rows_in(self._memory, shape)
            )
            arguments = layout, raw
        return getattr(self._shard, method)(*arguments)

    def _reply(self, method: str, arguments: tuple[Any, ...], result: Any) -> bytes:
        shard, rows, has_rows = self._shard, None, method in ROW_METHODS
        if has_rows and self._memory is None:
            rows = shard.raw[_local(arguments[0], shard.env_ids.start)]
        try:
            return dumps((result, rows, None), self._inherited, has_rows)
        except Exception as error:
            if isinstance(result, list):
                failed = (i for i, part in enumerate(result) if not self._pickles(part, has_rows))
                shard.current = arguments[0][next(failed, 0)]
            what = "an info" if has_rows else "the result"
            raise TypeError(f"{what} can't be pickled to leave the worker: {error}") from None

    def _pickles(self, value: Any, only_data: bool) -> bool:
        try:
            dumps(value, self._inherited, only_data)
        except Exception:
            return False
        return True

    def close(self) -> None:
        """Close the envs."""
        if self._shard is not None:
            self._shard.close()


def rows_in(memory: SharedMemory, shape: tuple[int, ...]) -> np.ndarray:
    """A view of a segment. It must not outlive it: reading it then would crash the process."""
    return np.ndarray(shape, np.uint8, memory.buf)


def _local(env_ids: Any, first: int) -> Any:
    """The rows of some of a worker's envs: a slice where that will do, which copies less."""
    start = env_ids[0] - first
    if env_ids == list(range(env_ids[0], env_ids[0] + len(env_ids))):
        return slice(start, start + len(env_ids))
    return [env_id - first for env_id in env_ids]


class RemoteBackend(Backend):
    """The caller's end. A subclass only moves the bytes."""

    def __init__(self) -> None:
        self._inherited: Classes = {}
        self._first_env: dict[int, int] = {}
        self._rows: dict[int, np.ndarray] = {}

    def start(self, worker: int, shard: Shard) -> tuple[Any, ...]:
        self._first_env[worker] = shard.env_ids.start
        return self._launch(worker, shard)

    def _launch(self, worker: int, shard: Shard) -> tuple[Any, ...]:
        """Do the work of `start`."""
        raise NotImplementedError

    def share_rows(self, worker: int, rows: np.ndarray) -> Any:
        self._rows[worker] = rows
        return rows.shape, None

    def _shared_rows(self, worker: int) -> np.ndarray:
        """Where a worker that was given shared memory writes."""
        raise NotImplementedError

    def prepare(self, request: Request) -> None:
        message = request.method, request.arguments
        request.payload = dumps(message, self._inherited, request.method == "step")

    def _read_reply(self, request: Request, payload: bytes) -> None:
        try:
            request.result, rows, failure = pickle.loads(payload)
        except Exception as error:
            message = f"an info or result of {envs_text(request.env_ids)} can't be unpickled"
            request.error = WorkerError(f"{message}: {error!r}", request.env_ids)
            return
        if failure is not None:
            request.error = _worker_error(request, *failure)
        elif request.method in ROW_METHODS:
            worker = request.worker
            index = _local(request.env_ids, self._first_env[worker])
            self._rows[worker][index] = self._shared_rows(worker)[index] if rows is None else rows


def _worker_error(request: Request, culprit: int | None, text: str, cause: Any) -> WorkerError:
    env_ids = request.env_ids if culprit is None else [culprit]
    error = WorkerError(f"{envs_text(env_ids)} failed in worker {request.worker}:\n{text}", env_ids)
    with contextlib.suppress(Exception):  # The traceback above says it all, if this won't load.
        error.__cause__ = pickle.loads(cause)
    return error

"""Both ends of the bytes that pass between the caller and a shard in another process."""

import contextlib
import copyreg
import io
import pickle
import traceback
from collections import ChainMap
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import cloudpickle
import numpy as np

from .backend import ROW_METHODS, Backend, Request
from .errors import WorkerError, envs_text
from .shard import Shard


def _reduce_array(array: np.ndarray) -> Any:
    """Half the time of NumPy's own way, which pickles the dtype as an object."""
    if array.dtype.kind not in "biuf":
        return array.__reduce__()
    return np.ndarray, (array.shape, array.dtype.str, bytearray(array.tobytes()))


_REDUCERS: Any = ChainMap[Any, Any]({np.ndarray: _reduce_array}, copyreg.dispatch_table)


class _StepPickler(pickle.Pickler):
    dispatch_table = _REDUCERS


def _dumps(method: str, message: Any) -> bytes:
    # Steps are what must be fast; other requests may carry lambdas.
    if method != "step":
        return cloudpickle.dumps(message)
    buffer = io.BytesIO()
    _StepPickler(buffer, pickle.HIGHEST_PROTOCOL).dump(message)
    return buffer.getvalue()


def pickled_shard(shard: Shard) -> bytes:
    """A shard that has built no env yet, for a worker that inherits nothing."""
    try:
        return cloudpickle.dumps(shard)
    except Exception as error:
        raise TypeError(
            f"make_env can't be sent to a worker ({error}). Create what can't be pickled inside "
            "the function"
        ) from error


class Host:
    """The worker's end: answers each request with exactly one reply."""

    def __init__(self, shard: Shard | bytes) -> None:
        self._shard: Any = shard
        self._memory: SharedMemory | None = None

    def handle(self, payload: bytes) -> bytes:
        """The reply. It exists only once the rows that it speaks of are written."""
        try:
            if isinstance(self._shard, bytes):
                self._shard = pickle.loads(self._shard)
            self._shard.current = None
            method, arguments = pickle.loads(payload)
            return self._reply(method, arguments, self._run(method, arguments))
        except Exception as error:
            cause = None
            with contextlib.suppress(Exception):
                cause = cloudpickle.dumps(error)
            culprit = getattr(self._shard, "current", None)
            return pickle.dumps((None, None, (culprit, traceback.format_exc(), cause)))

    def _run(self, method: str, arguments: tuple[Any, ...]) -> Any:
        if method == "attach":
            layout, (shape, name) = arguments
            self._memory = None if name is None else SharedMemory(name)
            raw = (
                np.zeros(shape, np.uint8) if self._memory is None else rows_in(self._memory, shape)
            )
            arguments = layout, raw
        return None if method == "boot" else getattr(self._shard, method)(*arguments)

    def _reply(self, method: str, arguments: tuple[Any, ...], result: Any) -> bytes:
        shard, rows = self._shard, None
        if method in ROW_METHODS and self._memory is None:
            rows = shard.raw[_local(arguments[0], shard.env_ids.start)]
        try:
            return _dumps(method, (result, rows, None))
        except Exception as error:
            if isinstance(result, list):
                failed = (i for i, part in enumerate(result) if not _pickles(method, part))
                shard.current = arguments[0][next(failed, 0)]
            what = "an info" if method in ROW_METHODS else "the result"
            raise TypeError(f"{what} can't be pickled to leave the worker: {error}") from None

    def close(self) -> None:
        """Close the envs."""
        if isinstance(self._shard, Shard):
            self._shard.close()


def _pickles(method: str, value: Any) -> bool:
    try:
        _dumps(method, value)
    except Exception:
        return False
    return True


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
        self._first_env: dict[int, int] = {}
        self._rows: dict[int, np.ndarray] = {}

    def start(self, worker: int, shard: Shard) -> None:
        self._first_env[worker] = shard.env_ids.start

    def share_rows(self, worker: int, rows: np.ndarray) -> Any:
        self._rows[worker] = rows
        return rows.shape, None

    def _shared_rows(self, worker: int) -> np.ndarray:
        """Where a worker that was given shared memory writes."""
        raise NotImplementedError

    def prepare(self, request: Request) -> None:
        request.payload = _dumps(request.method, (request.method, request.arguments))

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

"""What a backend is, and the one that runs its shard in this process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import WorkerError
from ..shard.shard import Shard

ROW_METHODS = ("reset", "step", "observe")
"""The methods of `Shard` that write the rows of the envs that they are given."""


@dataclass(eq=False, slots=True)
class Request:
    """A call of one method of one worker's shard, and in time its outcome."""

    worker: int
    env_ids: Sequence[int]
    method: str
    arguments: tuple[Any, ...] = ()
    on_done: Callable[["Request"], None] | None = None
    sets_up: bool = False
    """Part of starting a worker, which is of no use if this fails."""
    patient: bool = False
    """The sender has a timeout of its own, and the vector env's does not apply."""
    payload: bytes = b""
    done: bool = False
    result: Any = None
    error: BaseException | None = None


class WorkerLost(WorkerError):
    """The worker is gone. The message says how it went."""


class Backend:
    """Carries requests to shards and their results back, one at a time for each worker."""

    hang_advice = ""

    def start(self, worker: int, shard: Shard) -> tuple[Any, ...]:
        """Start a worker for `shard`, in place of any with this number; the arguments of "boot"."""
        raise NotImplementedError

    def share_rows(self, worker: int, rows: np.ndarray) -> Any:
        """Have the worker's results end up in `rows`; the `raw` to give its `attach`."""
        raise NotImplementedError

    def prepare(self, request: Request) -> None:
        """Do now whatever could fail for a request's arguments, before any worker has one."""

    def post(self, request: Request) -> None:
        """Hand a request to its worker, which is idle. Never blocks."""
        raise NotImplementedError

    def ready(self, workers: list[int], timeout: float) -> list[int]:
        """Wait until any of these busy workers has answered or is lost."""
        raise NotImplementedError

    def take(self, request: Request) -> bool:
        """Fill in a ready worker's outcome, or raise `WorkerLost`. False: not all there yet."""
        raise NotImplementedError

    def close(self) -> None:
        """Close the envs and end the workers, within seconds."""
        raise NotImplementedError


class InProcessBackend(Backend):
    """One shard, which works when it is waited for, straight into the caller's table."""

    def start(self, worker: int, shard: Shard) -> tuple[Any, ...]:
        self._shard = shard
        return ()

    def share_rows(self, worker: int, rows: np.ndarray) -> Any:
        return rows

    def post(self, request: Request) -> None:
        pass

    def ready(self, workers: list[int], timeout: float) -> list[int]:
        return workers

    def take(self, request: Request) -> bool:
        try:
            if request.method != "boot":
                request.result = getattr(self._shard, request.method)(*request.arguments)
        except BaseException as error:  # Ctrl-C too: it fails this request, not the vector env.
            error.add_note(f"Raised in env {self._shard.current} of the vector env.")
            request.error = error
        return True

    def close(self) -> None:
        self._shard.close()

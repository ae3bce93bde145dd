"""`Backend`: what a way of running workers has to provide."""

from abc import ABC, abstractmethod

import numpy as np

from ..errors import WorkerError
from ..shard.env_shard import ShardSpec
from .host import Boot, MapRows
from .pickling import Classes


class WorkerLost(WorkerError):
    """The worker is gone. The message says how it went."""


class Backend(ABC):
    """Runs a `Host` for each worker, and moves bytes to and from it, one request at a time."""

    hang_advice = ""

    def inherited_classes(self, worker: int) -> Classes:
        """The classes that a worker has without being sent them."""
        return {}

    @abstractmethod
    def start(self, worker: int, spec: ShardSpec) -> Boot:
        """Start a worker, in place of any with this number; the first command to send it."""

    def share_rows(self, worker: int, command: MapRows) -> np.ndarray | None:
        """Put a segment's name into `command`, and give its rows; None if replies carry them."""
        return None

    @abstractmethod
    def post(self, worker: int, payload: bytes) -> None:
        """Hand a request to a worker. Never blocks."""

    @abstractmethod
    def ready(self, workers: list[int], timeout: float) -> list[int]:
        """Wait until any of these busy workers has answered or is lost."""

    @abstractmethod
    def receive(self, worker: int) -> bytes | None:
        """A ready worker's reply, or None if it is not all there yet. It may raise `WorkerLost`."""

    def rows_are_mapped(self, worker: int) -> None:
        """Told once the worker has carried out its `MapRows`."""

    @abstractmethod
    def close(self) -> None:
        """Close the envs and end the workers, within seconds."""

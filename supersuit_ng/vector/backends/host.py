"""`Host`: a worker's end of the bytes that pass between the caller and a shard."""

import contextlib
import pickle
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from multiprocessing.shared_memory import SharedMemory
from typing import Any, NamedTuple

import numpy as np

from ...modifiers.core.batches import rows_of
from ..events import Event
from ..shard.commands import Command, RowCommand, ShardCommand
from ..shard.env_shard import ShardSpec
from ..tables.table import NO_TABLE, RowData
from .pickling import Classes, dumps, dumps_for_worker, loads_from_parent

SERIAL_BYTES = 8

WORKER_SETUP: list[Callable[[], object]] = []
"""Importable functions, which a worker that inherits nothing calls before any env's code."""


@dataclass
class Boot(Command):
    """A worker's first command. A forked one has inherited its `ShardSpec`, and is sent none."""

    pickled_spec: bytes | None = None
    setup: tuple[Callable[[], object], ...] = ()

    @classmethod
    def sending(cls, spec: ShardSpec) -> "Boot":
        """The first command of a worker that inherits nothing, and so is sent its spec."""
        try:
            return cls(
                list(spec.factories.env_ids), dumps_for_worker(spec, {}, set()), tuple(WORKER_SETUP)
            )
        except Exception as error:
            raise TypeError(
                f"make_env can't be sent to a worker ({error}). Create what can't be pickled "
                "inside the function"
            ) from error


@dataclass
class MapRows(Command):
    """Make room for rows: in the shared memory of that name, or else to send in replies."""

    shape: tuple[int, int]
    segment: str | None = None


class Failure(NamedTuple):
    """An exception, in a form that always pickles."""

    env_id: int | None
    traceback: str
    pickled: bytes


def rows_in(memory: SharedMemory, shape: tuple[int, ...]) -> np.ndarray:
    """A view of a segment. It must not outlive it: reading it then would crash the process."""
    return np.ndarray(shape, np.uint8, memory.buf)


class Host:
    """Answers each command with exactly one reply: `(result, rows, objects, failure)`."""

    _table = NO_TABLE

    def __init__(self, spec: ShardSpec | None = None, inherited: Classes | None = None) -> None:
        self._shard = None if spec is None else spec.new_shard()
        self._shared_classes = dict(inherited or {})
        self._last_reply = b""
        self._memory: SharedMemory | None = None
        self._rows = np.empty((0, 0), np.uint8)

    def handle(self, payload: bytes) -> bytes:
        """The reply. It exists only once the rows that it speaks of are written.

        Both begin with a serial number. A request that comes again is answered, not run again.
        """
        serial = payload[:SERIAL_BYTES]
        if serial > self._last_reply[:SERIAL_BYTES]:
            self._last_reply = serial + self._answer(memoryview(payload)[SERIAL_BYTES:])
        return self._last_reply

    def _answer(self, payload: memoryview) -> bytes:
        try:
            if self._shard is not None:
                self._shard.current = None
            command = loads_from_parent(payload, self._shared_classes)
            return self._reply(command, self._run(command))
        except Exception as error:
            cause = b""
            with contextlib.suppress(Exception):
                cause = dumps(error, self._shared_classes)
            env_id = None if self._shard is None else self._shard.current
            return pickle.dumps((None, None, None, Failure(env_id, traceback.format_exc(), cause)))

    def _run(self, command: Command) -> object:
        if isinstance(command, Boot):
            for function in command.setup:
                function()
            if command.pickled_spec is not None:
                spec = loads_from_parent(command.pickled_spec, self._shared_classes)
                self._shard = spec.new_shard()
        elif isinstance(command, MapRows):
            self._rows = np.zeros(command.shape, np.uint8)
            if command.segment is not None:
                self._memory = SharedMemory(command.segment)
                self._rows = rows_in(self._memory, command.shape)
        elif isinstance(command, ShardCommand) and self._shard is not None:
            count = len(command.env_ids)
            if isinstance(command, RowCommand) and (
                not self._table or len(self._table.raw) != count
            ):
                self._table = self._shard.row_format.table(self._rows[:count])
            return command.run(self._shard, self._table)
        return None

    def _reply(self, command: Command, result: Any) -> bytes:
        rows = None
        objects = None
        has_rows = isinstance(command, RowCommand)
        if has_rows:
            rows = self._rows[: len(command.env_ids)] if self._memory is None else None
            objects = self._table.objects
            result = tuple(result)
            if rows is None and objects is None and _is_plain(*result):
                return pickle.dumps((result, None, None, None))  # Far faster to set up.
        try:
            return dumps((result, rows, objects, None), self._shared_classes, has_rows)
        except Exception as error:
            parts = _infos_by_env(*result) if has_rows else _by_env(command, result)
            with contextlib.suppress(Exception):  # It stops at the env to blame.
                for env_id, part in parts:
                    self._shard.current = env_id  # type: ignore[union-attr]
                    dumps(part, self._shared_classes, has_rows)
            what = "an info" if has_rows else "the result"
            raise TypeError(f"{what} can't be pickled to leave the worker: {error}") from None

    def close(self) -> None:
        """Close the envs."""
        if self._shard is not None:
            self._shard.close()


def _is_plain(lists: Event, resets: tuple[RowData, Event] | None) -> bool:
    """Whether a reply holds no arrays, and nothing of the envs' own making."""
    if resets is not None:
        return False
    return "states" not in lists and not any([any(lists[n]) for n in lists.keys() - {"env_ids"}])


def _by_env(command: Command, result: object) -> Iterable[tuple[int, object]]:
    return zip(command.env_ids, result, strict=False) if isinstance(result, list) else ()


def _infos_by_env(lists: Event, resets: tuple[RowData, Event] | None) -> list[tuple[int, object]]:
    rows = rows_of(lists) + (rows_of(resets[1]) if resets else [])
    return [(row["env_ids"], row) for row in rows]

"""A pair of queues between two processes. It alone uses multiprocessing's private parts."""

import _thread
import contextlib
import os
import select
import sys
import threading
import time
import weakref
from multiprocessing import connection
from multiprocessing.queues import SimpleQueue
from multiprocessing.shared_memory import SharedMemory
from typing import Any

# Up to this size a message fits into the system's pipe at once, so that sending can't block.
_SMALL = 4_000 if sys.platform == "win32" else 16_000
_MOST_HANDLES = 60  # Windows waits on at most 63.
_CHUNK = 2**16
UNKNOWN_EXIT_CODE = 256  # No process has it.

_open_channels: "weakref.WeakSet[Channel]" = weakref.WeakSet()


def _close_inherited() -> None:
    """A forked child that kept these ends would hide from each side that the other has died."""
    for channel in list(_open_channels):
        channel.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)


class _WithoutLocks:
    """A queue with one reader and one writer needs none, and a killed process would leak them."""

    Lock = contextlib.nullcontext


class _BytesQueue(SimpleQueue):
    """Messages are pickled already; this spares each a second pickler."""

    _reader: Any
    _writer: Any

    def put(self, obj: bytes) -> None:
        self._writer.send_bytes(obj)

    def get(self) -> bytes:
        return self._reader.recv_bytes()


def new_queue() -> Any:
    """A queue for one direction of one worker."""
    context: Any = _WithoutLocks
    return _BytesQueue(ctx=context)


def reserve(memory: SharedMemory) -> None:
    """Claim a segment's pages now. Otherwise too little room shows as SIGBUS, on first use."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(memory._fd, 0, memory.size)  # type: ignore[attr-defined]


def new_segment(size: int) -> SharedMemory:
    """Shared memory of that size, or an `OSError`."""
    # If `SharedMemory` runs out of descriptors half way, the resource tracker prints a traceback.
    for descriptor in os.pipe():
        os.close(descriptor)
    return SharedMemory(create=True, size=size)


def has_ended(process: Any) -> bool:
    """Whether a process is gone, even if somebody else has collected its exit status."""
    # A fork server that dies, as of a SIGTERM to the whole job, seems to take its children along.
    is_in_doubt = process.exitcode in (None, UNKNOWN_EXIT_CODE) and not hasattr(process, "is_gone")
    if is_in_doubt and os.name == "posix":
        if process_exists(process.pid):
            return False
        process._popen.returncode = UNKNOWN_EXIT_CODE
        process.is_gone = True
    return process.exitcode is not None


def process_exists(pid: int) -> bool:
    """On POSIX: whether a process of this user has that id."""
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, PermissionError):  # The latter: its id is another's by now.
        return False
    return True


def _readable(readers: list[Any], timeout: float) -> list[Any]:
    if not hasattr(select, "poll"):
        groups = [readers[i : i + _MOST_HANDLES] for i in range(0, len(readers), _MOST_HANDLES)]
        if len(groups) == 1:
            return connection.wait(readers, timeout)
        deadline = time.monotonic() + timeout
        while not (ready := [r for group in groups for r in connection.wait(group, 0)]):
            if time.monotonic() >= deadline:
                break
            time.sleep(0.001)
        return ready
    # What `connection.wait` does, without the selector that takes longer than a small step.
    by_descriptor = {}
    poller = select.poll()
    for reader in readers:
        by_descriptor[descriptor := reader.fileno()] = reader
        poller.register(descriptor, select.POLLIN)
    return [by_descriptor[descriptor] for descriptor, _ in poller.poll(timeout * 1000)]


class Channel:
    """One process's ends. The other's death shows as `EOFError` or `OSError`."""

    def __init__(self, inbox: Any, outbox: Any) -> None:
        self._inbox = inbox
        self._outbox = outbox
        inbox._writer.close()
        outbox._reader.close()
        if os.name == "posix":  # A program that an env runs must not hold them open.
            os.set_inheritable(inbox._reader.fileno(), False)
            os.set_inheritable(outbox._writer.fileno(), False)
        self._sending = threading.Lock()
        self._received = bytearray()
        self._mid_read = False
        _open_channels.add(self)

    def send(self, payload: bytes) -> None:
        """Send, and wait for as long as the other side takes to read."""
        with self._sending:
            self._outbox.put(payload)

    def receive(self) -> bytes:
        """Wait for the next message, however long."""
        return self._inbox.get()

    def post(self, payload: bytes) -> None:
        """Send without waiting. If the other side is gone, the next `poll` says so."""
        if len(payload) > _SMALL or self._sending.locked():
            # Not `threading`, whose own locks a Ctrl-C can leave held.
            _thread.start_new_thread(self._try_to_send, (payload,))
        else:
            self._try_to_send(payload)

    def _try_to_send(self, payload: bytes) -> None:
        try:  # noqa: SIM105  (`suppress` is slow.)
            self.send(payload)
        except (OSError, TypeError):  # TypeError: closed under the thread.
            pass

    def poll(self) -> bytes | None:
        """The next message of a ready channel, or None if only a part of it has come."""
        if sys.platform == "win32":  # Its pipes carry whole messages.
            if self._mid_read:
                raise InterruptedError
            self._mid_read = True
            payload = self._inbox.get()
            self._mid_read = False
            return payload
        received = self._received
        if not received or self._next_message() is None:
            size = len(received)
            # One call into C, so that no Ctrl-C can come between reading bytes and keeping them.
            any(map(received.extend, map(os.read, [self._inbox._reader.fileno()], [_CHUNK])))
            if len(received) == size:
                raise EOFError
        if (span := self._next_message()) is None:
            return None
        payload = bytes(received[span])
        del received[: span.stop]
        return payload

    def _next_message(self) -> slice | None:
        """Where it lies, once it is whole. `send_bytes` puts a length before each."""
        received = self._received
        start = 4
        if len(received) < start:
            return None
        size = int.from_bytes(received[:start], "big", signed=True)
        if size == -1:  # Beyond 2 GiB, eight more bytes hold it.
            start = 12
            size = int.from_bytes(received[4:12], "big")
        return slice(start, start + size) if len(received) >= start + size else None

    @staticmethod
    def wait(channels: "list[Channel]", timeout: float) -> "list[Channel]":
        """The channels for which `poll` has something, as soon as there is one."""
        begun = [c for c in channels if c._mid_read or (c._received and c._next_message())]
        readers = {c._inbox._reader: c for c in channels if c not in begun}
        return begun + [readers[r] for r in _readable(list(readers), 0 if begun else timeout)]

    def was_closed(self) -> bool:
        """Whether the other side has closed, without reading anything."""
        if sys.platform == "win32":
            import _winapi

            try:
                _winapi.PeekNamedPipe(self._inbox._reader.fileno())
            except OSError:
                return True
            return False
        poller = select.poll()
        poller.register(self._inbox._reader.fileno(), select.POLLHUP)
        return bool(poller.poll(0))

    def close(self) -> None:
        """Close both ends, which tells a worker to close its envs and exit."""
        _open_channels.discard(self)
        self._inbox._reader.close()
        self._outbox._writer.close()

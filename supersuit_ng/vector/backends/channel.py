"""A pair of queues between two processes. It alone uses queues' and segments' private parts."""

import contextlib
import os
import select
import threading
import weakref
from multiprocessing import connection
from multiprocessing.queues import SimpleQueue
from multiprocessing.shared_memory import SharedMemory
from typing import Any

# Up to this size a message fits into any system's pipe at once, so that neither side can block.
_SMALL = 16_000
_LARGE_FOLLOWS = b""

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


def _readable(readers: list[Any], timeout: float) -> list[Any]:
    if not hasattr(select, "poll"):
        return connection.wait(readers, timeout)
    # What `connection.wait` does, without the selector that takes longer than a small step.
    by_descriptor, poller = {reader.fileno(): reader for reader in readers}, select.poll()
    for descriptor in by_descriptor:
        poller.register(descriptor, select.POLLIN)
    return [by_descriptor[descriptor] for descriptor, _ in poller.poll(timeout * 1000)]


class Channel:
    """One process's ends. The other's death shows as `EOFError` or `OSError`."""

    def __init__(self, inbox: Any, outbox: Any) -> None:
        self._inbox, self._outbox = inbox, outbox
        inbox._writer.close()
        outbox._reader.close()
        if os.name == "posix":  # A program that an env runs must not hold them open.
            os.set_inheritable(inbox._reader.fileno(), False)
            os.set_inheritable(outbox._writer.fileno(), False)
        self._reading: threading.Thread | None = None
        self._large: bytes | None = None
        _open_channels.add(self)

    def send(self, payload: bytes) -> None:
        """Send, and wait for as long as the other side takes to read."""
        if len(payload) > _SMALL:
            self._outbox.put(_LARGE_FOLLOWS)
        self._outbox.put(payload)

    def receive(self) -> bytes:
        """Wait for the next message, however long."""
        return self._inbox.get() or self._inbox.get()

    def post(self, payload: bytes) -> None:
        """Send without waiting. If the other side is gone, the next `poll` says so."""
        if len(payload) > _SMALL:
            threading.Thread(target=self._try_to_send, args=(payload,), daemon=True).start()
        else:
            self._try_to_send(payload)

    def _try_to_send(self, payload: bytes) -> None:
        with contextlib.suppress(OSError, TypeError):  # TypeError: closed under the thread.
            self.send(payload)

    def poll(self, patience: float) -> bytes | None:
        """The message of a ready channel, or None if its sender stalls halfway through it."""
        if self._reading is None:
            payload = self._inbox.get()
            if payload != _LARGE_FOLLOWS:
                return payload
            self._reading = threading.Thread(target=self._read_large, daemon=True)
            self._reading.start()
        self._reading.join(patience)
        if self._reading.is_alive():
            return None
        payload, self._large, self._reading = self._large, None, None
        if payload is None:
            raise EOFError
        return payload

    def _read_large(self) -> None:
        with contextlib.suppress(EOFError, OSError, TypeError):
            self._large = self._inbox.get()

    @staticmethod
    def wait(channels: "list[Channel]", timeout: float) -> "list[Channel]":
        """Those that `poll` has something for, as soon as there is one."""
        begun = [channel for channel in channels if channel._reading is not None]
        readers = {c._inbox._reader: c for c in channels if c._reading is None}
        return begun + [readers[r] for r in _readable(list(readers), 0 if begun else timeout)]

    def close(self) -> None:
        """Close both ends, which tells a worker to close its envs and exit."""
        _open_channels.discard(self)
        self._inbox._reader.close()
        self._outbox._writer.close()

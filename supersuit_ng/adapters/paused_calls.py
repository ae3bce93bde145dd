"""Functions that can pause in the middle, as SB3's `learn` must while other teams choose."""

import threading
from collections.abc import Callable, Iterable
from typing import Any


class PausedCall:
    """Runs a function in a thread of its own, but only while the caller waits in `resume`."""

    class Stop(BaseException):
        """Raised by `pause`, to unwind the function. It passes an `except Exception`."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function = function
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._may_run = threading.Semaphore(0)
        self._has_paused = threading.Semaphore(0)
        self._must_stop = False
        self._has_ended = False
        self._answer: Any = None
        self._error: BaseException | None = None
        self.is_running = False
        self.request: Any = None
        """What it gave to `pause`."""
        self.result: Any = None
        """What the function returned."""

    def _run(self) -> None:
        try:
            self.result = self._function()
        except BaseException as error:
            self._error = error
        self._has_ended = True
        self._has_paused.release()

    def resume(self, answer: Any) -> bool:
        """Start it, or have its `pause` return `answer`. True once it pauses, false if it ends."""
        self._answer = answer
        self.is_running = True
        if self._thread.ident is None:
            self._thread.start()
        else:
            self._may_run.release()
        while not self._has_paused.acquire(timeout=0.2):  # On Windows, Ctrl-C ends no other wait.
            pass
        self.is_running = False
        return not self._has_ended

    def pause(self, request: Any) -> Any:
        """Called by the function: wait for the next `resume`, and give its answer."""
        if not self._must_stop:
            self.request = request
            self._has_paused.release()
            self._may_run.acquire()
        if self._must_stop:
            raise self.Stop
        return self._answer

    def is_this_thread(self) -> bool:
        """Whether the function itself asks."""
        return threading.current_thread() is self._thread

    def raise_any_error(self) -> None:
        """Raise what the function has raised."""
        if self._error is not None:
            raise self._error

    def ask_to_stop(self) -> None:
        """Have its present or next `pause` raise `Stop`."""
        self._must_stop = True
        self._may_run.release()

    def wait(self) -> None:
        """Until its thread is gone."""
        if self._thread.ident is not None:
            self._thread.join()


def stop_all(calls: Iterable[PausedCall]) -> None:
    """End them one by one. One that Ctrl-C has left running goes first."""
    in_order = sorted(calls, key=lambda call: not call.is_running)
    try:
        for call in in_order:
            call.ask_to_stop()
            call.wait()
    finally:
        for call in in_order:  # After a second Ctrl-C, none may be left waiting.
            call.ask_to_stop()

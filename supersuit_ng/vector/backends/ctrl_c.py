"""`ctrl_c_postponed`."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def ctrl_c_postponed() -> Iterator[None]:
    """A Ctrl-C takes effect at the end of the block. A second one does so at once.

    `multiprocessing` leaks descriptors, or closes them twice, if it is interrupted.
    """
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return
    was_pressed = False

    def note_press(*_: object) -> None:
        nonlocal was_pressed
        was_pressed = True
        signal.signal(signal.SIGINT, usual)

    try:
        signal.signal(signal.SIGINT, note_press)
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if was_pressed:
            signal.raise_signal(signal.SIGINT)

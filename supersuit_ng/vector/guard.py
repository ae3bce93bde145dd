"""`Guard`."""

from threading import get_ident

from .errors import OrderError


class Guard:
    """Goes round each call on a vector env. It keeps a second thread out, and notes a Ctrl-C."""

    def __init__(self) -> None:
        self._inside: dict[None, int] = {}
        self.gave_up = False
        """A wait was cut short, so `reset` may drop the steps that are still in flight."""

    def __enter__(self) -> None:
        thread = get_ident()
        if self._inside.setdefault(None, thread) != thread:
            raise OrderError(
                "another thread is using this vector env. Give each thread its own, or hold a lock"
            )

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._inside.clear()
        if kind is not None and not issubclass(kind, Exception):
            self.gave_up = True

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Guard, ()

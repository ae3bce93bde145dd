"""Who is calling. Trainers tell their env nothing, so an adapter may have to look."""

import inspect
from collections.abc import Iterator
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None and (frame := frame.f_back) is not None:
        yield frame


def calling_object(kind: type[T]) -> T | None:
    """The nearest object of that class that has a method running in this thread."""
    for frame in _frames():
        if frame.f_code.co_varnames[:1] == ("self",):
            owner = frame.f_locals.get("self")
            if isinstance(owner, kind):
                return owner
    return None


def variables_of_caller(function_name: str) -> dict[str, Any]:
    """The local variables of the nearest running function of that name; none if there is none."""
    found = (frame for frame in _frames() if frame.f_code.co_name == function_name)
    frame = next(found, None)
    return {} if frame is None else dict(frame.f_locals)

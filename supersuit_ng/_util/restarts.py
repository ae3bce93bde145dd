"""`repeat_after_restart`."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from .names import label

MethodT = TypeVar("MethodT", bound=Callable[..., Any])

_MARK = "repeat_after_restart"


def repeat_after_restart(*identifying: str) -> Callable[[MethodT], MethodT]:
    """Mark a method of an env whose effect must outlive the restart of a worker.

    With `on_failure="restart"`, the last `venv.call` of it is repeated on the new env, with the
    arguments as they were then.

    Args:
        *identifying: The names of the parameters that say what it sets. The last call for each of
            their values is repeated.

    >>> class Tunable(gymnasium.Wrapper):
    ...     @ss.repeat_after_restart("name")
    ...     def tune(self, name, value):
    ...         setattr(self.unwrapped, name, value)
    >>> make = lambda: Tunable(gymnasium.make("CartPole-v1"))
    >>> with ss.vectorize(make, 1, 1, on_failure="restart") as venv:
    ...     _ = venv.call("tune", "gravity", 1.6)
    ...     venv.get_attr("gravity")
    [1.6]
    """
    if not all(isinstance(name, str) for name in identifying):
        raise TypeError("write @repeat_after_restart(), with parentheses and any parameters' names")

    def mark(method: MethodT) -> MethodT:
        if unknown := set(identifying) - set(inspect.signature(method).parameters):
            raise ValueError(f"{method.__qualname__} has no parameters {sorted(unknown)}")
        setattr(method, _MARK, identifying)
        return method

    return mark


def restart_key(method: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
    """What a call of a marked method sets, as text; None for any other."""
    if not inspect.ismethod(method) or not hasattr(method, _MARK):
        return None
    try:
        given = inspect.signature(method).bind(*args, **kwargs)
    except TypeError:  # A wrapper further out has a method of that name that takes others.
        return None
    given.apply_defaults()
    return label(tuple(given.arguments[name] for name in getattr(method, _MARK)))

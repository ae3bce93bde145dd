"""What goes wrong with vector envs."""

import logging
from collections.abc import Iterable

from .._util.names import short_list

logger = logging.getLogger("supersuit_ng")


class WorkerError(RuntimeError):
    """An env raised in a worker, or the worker was lost. `env_ids` lists the envs concerned.

    The message holds the worker's traceback or exit code, and the original exception is the
    `__cause__` where it can be pickled. Without workers, an env's exception comes out as itself.

    Args:
        message: What happened.
        env_ids: The envs concerned.

    >>> try:
    ...     ss.vectorize(lambda: 1 / 0, num_envs=1, num_workers=1)
    ... except ss.WorkerError as error:
    ...     print(error.env_ids, repr(error.__cause__))
    [0] ZeroDivisionError('division by zero')
    """

    def __init__(self, message: str, env_ids: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.env_ids = list(env_ids)


class WorkerTimeout(WorkerError):
    """A worker did not answer in time. Its envs stay in flight, so `recv` may yet get them.

    Args:
        message: What happened.
        env_ids: The envs concerned.

    >>> issubclass(ss.WorkerTimeout, ss.WorkerError)
    True
    """


class OrderError(RuntimeError, ValueError):
    """A call that is wrong only at this moment, such as stepping an env that is in flight."""


def envs_text(env_ids: Iterable[int]) -> str:
    """Some envs, as a message names them."""
    ids = list(env_ids)
    return f"env {ids[0]}" if len(ids) == 1 else f"envs {short_list(ids)}"

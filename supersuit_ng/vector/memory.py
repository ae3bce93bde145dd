"""Refusing a vector env whose batches would not fit the memory."""

import math
import os
from pathlib import Path

import numpy as np

# The pool's, the worker's and the caller's; and the least that an env itself takes.
_COPIES_OF_A_ROW = 3
_BYTES_FOR_AN_ENV = 4096
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_memory(num_envs: int, row: int) -> None:
    """Raise a `ValueError` with the size, if rows of that many bytes are too large."""
    needed = num_envs * (_COPIES_OF_A_ROW * row + _BYTES_FOR_AN_ENV)
    if not _machine_has(needed):
        raise ValueError(
            f"{num_envs:,} envs need {needed / 2**30:,.1f} GiB of buffers, which is more memory "
            "than this machine or container has. Use fewer envs or smaller observations"
        )


def _container_limit() -> float:
    try:
        return int(_CONTAINER_LIMIT.read_text())
    except (OSError, ValueError):  # There is no container, or it says "max".
        return math.inf


def _machine_has(size: int) -> bool:
    if hasattr(os, "sysconf"):
        return size <= min(
            os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), _container_limit()
        )
    try:  # Windows promises no memory that it lacks, and this touches none.
        np.empty(size, np.uint8)
    except (MemoryError, ValueError):
        return False
    return True

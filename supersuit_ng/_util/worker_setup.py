"""What has to be done again in each worker process that does not inherit it."""

from collections.abc import Callable

WORKER_SETUP: list[Callable[[], object]] = []
"""Importable functions, which a worker calls before it loads any env's code."""

"""The options that all vector envs share."""

import multiprocessing
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from gymnasium.vector import AutoresetMode

from .._util.arguments import one_of, real_number, whole_number

Autoreset = Literal["SameStep", "NextStep", "Disabled"]
AUTORESET_MODES: tuple[Autoreset, ...] = ("SameStep", "NextStep", "Disabled")


SyncEvery = int | Literal["auto"] | None


def autoreset_name(mode: str | AutoresetMode, choices: tuple[Autoreset, ...]) -> Autoreset:
    """An autoreset mode, given by name or as Gymnasium's enum, as its name."""
    name = mode.value if isinstance(mode, AutoresetMode) else mode
    return one_of("autoreset", name, choices)


def seconds_or_none(timeout: float | None) -> float | None:
    """A `timeout` argument in seconds, or None."""
    return None if timeout is None else real_number("timeout", timeout, 0)


class OptionArguments(TypedDict, total=False):
    """`Options` as keyword arguments, for type checkers."""

    timeout: float | None
    start_method: Literal["fork", "forkserver", "spawn"] | None
    sync_every: SyncEvery
    on_failure: Literal["raise", "restart"]
    max_restarts: int
    backend: Literal["queue", "ray"]
    actor_options: dict[str, Any] | None


@dataclass
class Options:
    """Where envs run, and what happens when that fails. `vectorize` describes each."""

    num_workers: int = 0
    timeout: float | None = None
    start_method: str | None = None
    sync_every: SyncEvery = "auto"
    on_failure: str = "raise"
    max_restarts: int = 3
    backend: str = "queue"
    actor_options: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        self.num_workers = whole_number("num_workers", self.num_workers, 0)
        self.max_restarts = whole_number("max_restarts", self.max_restarts, 0)
        self.timeout = seconds_or_none(self.timeout)
        if isinstance(self.sync_every, str):
            one_of("sync_every, unless a number or None,", self.sync_every, ["auto"])
        elif self.sync_every is not None:
            self.sync_every = whole_number("sync_every", self.sync_every)
        one_of("on_failure", self.on_failure, ("raise", "restart"))
        one_of("backend", self.backend, ("queue", "ray"))
        one_of("start_method", self.start_method, (None, *multiprocessing.get_all_start_methods()))
        for setting, is_set in {
            "timeout": self.timeout is not None,
            "on_failure='restart'": self.on_failure == "restart",
            "backend='ray'": self.backend == "ray",
        }.items():
            if is_set and not self.num_workers:
                raise ValueError(f"{setting} needs workers: set num_workers to 1 or more")
        if self.actor_options is not None and self.backend != "ray":
            raise ValueError("actor_options is for backend='ray'")
        if self.start_method is not None and self.backend == "ray":
            raise ValueError("start_method is for backend='queue'")

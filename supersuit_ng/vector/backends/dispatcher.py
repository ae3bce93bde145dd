"""`Dispatcher`, which gets commands to the shards of their envs, and the one in this process."""

import bisect
import itertools
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from ...wrappers.layers import Env
from ..errors import OrderError
from ..shard.commands import Apply, ApplyEach, Command, Places
from ..shard.shard import Spec
from ..tables.table import NO_TABLE, Table

T = TypeVar("T")

answer_numbers = itertools.count(1)


@dataclass(eq=False, slots=True)
class Request:
    """A command for one worker, and in time its outcome."""

    worker: int
    command: Command
    table: Table | None = None
    first_row: int = 0
    """Where the rows that the command writes end up."""
    sets_up: bool = False
    """Part of starting a worker, which is of no use if this fails."""
    patient: bool = False
    """The sender has a timeout of its own, and the vector env's does not apply."""
    payload: bytes = b""
    serial: bytes = b""
    started: bool = False
    done: int = 0
    """0 until it is answered; then it counts up in the order of the answers."""
    result: Any = None
    error: BaseException | None = None


class Dispatcher(ABC):
    """Each worker has a range of the envs, and runs its requests in the order submitted."""

    def __init__(self, num_envs: int, num_workers: int) -> None:
        self._starts = [-(-w * num_envs // num_workers) for w in range(num_workers + 1)]
        self.shares = list(itertools.starmap(range, itertools.pairwise(self._starts)))
        self.all_ids = list(range(num_envs))
        self._whole: list[tuple[int, Places, list[int]]] = [
            (worker, slice(ids.start, ids.stop), list(ids))
            for worker, ids in enumerate(self.shares)
        ]
        self.closed = False

    def boot(self) -> None:
        """Start the workers. It does not wait for them."""

    def make_room(self, row_width: int) -> None:
        """Get the workers ready to write rows of that many bytes."""

    @abstractmethod
    def submit(self, requests: Sequence[Request]) -> None:
        """Queue all of these requests, or raise and queue none."""

    @abstractmethod
    def wait(self, finished: Callable[[], bool], timeout: float | None = None) -> bool:
        """Take replies, at least those that are there, until `finished()`; False on a timeout."""

    def check_usable(self, env_ids: list[int]) -> None:
        """Refuse use after `close`, and raise again what ended the worker of any of these envs."""
        if self.closed:
            raise OrderError("the vector env is closed")

    @abstractmethod
    def close(self) -> None:
        """Close the envs and end the workers, once."""

    def split(self, env_ids: list[int]) -> list[tuple[int, Places, list[int]]]:
        """For each worker concerned: its number, its envs' places in `env_ids`, and their ids."""
        if env_ids == self.all_ids:
            return self._whole
        places: dict[int, list[int]] = {}
        for place, env_id in enumerate(env_ids):
            places.setdefault(bisect.bisect(self._starts, env_id) - 1, []).append(place)
        return [(worker, own, [env_ids[place] for place in own]) for worker, own in places.items()]

    def wait_for(self, requests: Collection[Request]) -> None:
        """Wait until all are answered, or raise the first error that comes back."""
        self.wait(partial(_are_settled, requests))
        raise_first_error(requests)

    def run(self, requests: Sequence[Request]) -> None:
        """Submit and wait."""
        self.submit(requests)
        self.wait_for(requests)

    def apply_requests(
        self, env_ids: list[int], function: Callable[[Env], object]
    ) -> list[Request]:
        """Requests that call `function` on each of these envs."""
        return [Request(worker, Apply(ids, function)) for worker, _, ids in self.split(env_ids)]

    def apply(self, env_ids: list[int], function: Callable[[Env], T]) -> list[T]:
        """`function(env)` for each env."""
        return self.ask(env_ids, partial(Apply, function=function))

    def apply_each(self, functions: Sequence[Callable[[Env], T]]) -> list[T]:
        """`apply` to all envs, with a function for each."""
        return self.ask(self.all_ids, lambda ids: ApplyEach(ids, [functions[i] for i in ids]))

    def ask(self, env_ids: list[int], command_for: Callable[[list[int]], Command]) -> list[Any]:
        """What a command gives for each env. `command_for` makes it for one worker's share."""
        requests = [Request(worker, command_for(ids)) for worker, _, ids in self.split(env_ids)]
        self.run(requests)
        results: dict[int, Any] = {}
        for request in requests:
            results.update(zip(request.command.env_ids, request.result or (), strict=False))
        return [results.get(env_id) for env_id in env_ids]


def _are_settled(requests: Collection[Request]) -> bool:
    settled = True
    for request in requests:
        if not request.done:
            settled = False
        elif request.error is not None:
            return True
    return settled


def raise_first_error(requests: Collection[Request]) -> None:
    """If any of these requests has failed."""
    for request in requests:
        if request.error is not None:
            raise request.error


class InProcessDispatcher(Dispatcher):
    """One shard, which works when it is waited for, straight into the caller's rows."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec.num_envs, 1)
        self._shard = spec.new_shard()
        self._queue: deque[Request] = deque()

    def submit(self, requests: Sequence[Request]) -> None:
        if self.closed:
            self.check_usable([])
        self._queue.extend(requests)

    def wait(self, finished: Callable[[], bool], timeout: float | None = None) -> bool:
        self._work()
        return True

    def wait_for(self, requests: Collection[Request]) -> None:
        self._work()
        raise_first_error(requests)

    def _work(self) -> None:
        queue = self._queue
        while queue:
            request = queue[0]
            if not request.started:
                request.started = True
                command: Any = request.command  # Without workers, all are `ShardCommand`s.
                try:
                    request.result = command.run(self._shard, request.table or NO_TABLE)
                except Exception as error:
                    if self._shard.current is not None:
                        error.add_note(f"Raised in env {self._shard.current} of the vector env.")
                    request.error = error
            elif not request.done:
                request.error = OrderError(
                    "an earlier call was interrupted: reset() the vector env"
                )
            request.done = request.done or next(answer_numbers)
            queue.popleft()

    def close(self) -> None:
        self.closed = True
        self._shard.close()

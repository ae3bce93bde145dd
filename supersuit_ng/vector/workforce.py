"""The workers of one vector env: starting them, addressing envs, replacing and ending them."""

import bisect
import itertools
import multiprocessing.util
import os
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from .backends.base import Backend, InProcessBackend, Request
from .backends.dispatcher import Dispatcher
from .backends.queue import QueueBackend
from .backends.ray import RayBackend
from .batch.layout import Layout
from .batch.table import Table, row_bytes
from .errors import OrderError, WorkerError, logger
from .factories import Factories
from .options import Options
from .shard.shard import Runner, Shard

# The table, the worker's copy and the caller's; and the least that an env itself takes.
_COPIES_OF_A_ROW = 3
_BYTES_FOR_AN_ENV = 4096


def _new_backend(options: Options) -> Backend:
    if options.backend == "ray":
        return RayBackend(options.actor_options)
    return QueueBackend(options.start_method) if options.num_workers else InProcessBackend()


def _check_memory(num_envs: int, row: int) -> None:
    if hasattr(os, "sysconf"):
        needed = num_envs * (_COPIES_OF_A_ROW * row + _BYTES_FOR_AN_ENV)
        present = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        if needed > present:
            raise ValueError(
                f"{num_envs:,} envs need {needed / 2**30:,.1f} GiB of buffers, and this machine "
                f"has {present / 2**30:,.1f} GiB of memory. Use fewer envs or smaller observations"
            )


class Workforce:
    """Built envs on running workers, and the table that their results arrive in."""

    def __init__(self, runner_type: type[Runner], factories: Factories, options: Options) -> None:
        self.num_envs = len(factories.env_ids)
        self.options, self._runner_type, self._factories = options, runner_type, factories
        _check_memory(self.num_envs, 0)
        count = min(options.num_workers, self.num_envs) or 1
        self._starts = [-(-worker * self.num_envs // count) for worker in range(count + 1)]
        self.shares = list(itertools.starmap(range, itertools.pairwise(self._starts)))
        self.all_ids = list(range(self.num_envs))
        self._whole = [(w, slice(s.start, s.stop), list(s)) for w, s in enumerate(self.shares)]
        self.lasting: dict[Hashable, tuple[list[int], tuple[Any, ...]]] = {}
        """What was applied to envs, oldest first, that their replacements need too."""
        self._restarts = [0] * count
        backend = _new_backend(options)
        self._dispatcher = Dispatcher(backend, self.shares, options.timeout)
        self.closed = False
        self._close: Callable[[], Any] = backend.close
        if options.num_workers:
            # Runs at garbage collection too, and at exit before multiprocessing kills daemons.
            self._close = multiprocessing.util.Finalize(self, backend.close, exitpriority=10)
        try:
            self._start_all()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Close the envs and end the workers, once."""
        if not self.closed:
            self.closed = True
            self._close()

    def check_open(self) -> None:
        """Refuse use after `close`."""
        if self.closed:
            raise OrderError("the vector env is closed")

    @property
    def dispatcher(self) -> Dispatcher:
        """The way to the workers, for as long as there are any."""
        self.check_open()
        return self._dispatcher

    def _start_all(self) -> None:
        workers = range(len(self.shares))
        boots = [self._start(worker) for worker in workers]
        first = Request(0, self.shares[0][:1], "describe", sets_up=True)
        self.dispatcher.run([*boots, first])
        self.layout: Layout = first.result
        columns = self._runner_type.columns(self.layout)
        _check_memory(self.num_envs, row_bytes(columns))
        self.table = Table(columns, np.zeros((self.num_envs, row_bytes(columns)), np.uint8))
        self.dispatcher.run([self._attach(worker) for worker in workers])

    def _start(self, worker: int) -> Request:
        share = self.shares[worker]
        shard = Shard(self._runner_type, self._factories.part(share))
        boot = self.dispatcher.backend.start(worker, shard)
        return Request(worker, share, "boot", boot, sets_up=True)

    def _attach(self, worker: int) -> Request:
        share = self.shares[worker]
        raw = self.dispatcher.backend.share_rows(worker, self.table.raw[share.start : share.stop])
        return Request(worker, share, "attach", (self.layout, raw), sets_up=True)

    def split(self, env_ids: list[int]) -> Iterator[tuple[int, Any, list[int]]]:
        """For each worker concerned: its number, its envs' places in `env_ids`, and their ids."""
        if env_ids == self.all_ids:
            yield from self._whole
            return
        places: dict[int, list[int]] = {}
        for place, env_id in enumerate(env_ids):
            places.setdefault(bisect.bisect(self._starts, env_id) - 1, []).append(place)
        for worker, own in places.items():
            yield worker, own, [env_ids[place] for place in own]

    def requests_to_apply(self, env_ids: list[int], *call: Any) -> list[Request]:
        """Requests that run `call`, a function and its arguments, on each of these envs."""
        return [
            Request(worker, ids, "apply", (ids, *call)) for worker, _, ids in self.split(env_ids)
        ]

    def apply(self, env_ids: list[int], *call: Any, lasting: Hashable = None) -> list[Any]:
        """`function(env, *arguments)` for each env, where `call` is `function, *arguments`.

        With a `lasting` key it is repeated on replacements, until the key is used again.
        """
        requests = self.requests_to_apply(env_ids, *call)
        self.dispatcher.run(requests)
        if lasting is not None:
            self.make_lasting(lasting, env_ids, *call)
        results = {i: r for q in requests for i, r in zip(q.env_ids, q.result, strict=True)}
        return [results[env_id] for env_id in env_ids]

    def make_lasting(self, key: Hashable, env_ids: Sequence[int], *call: Any) -> None:
        """Have `call` applied to the envs that replace these."""
        if self.options.on_failure == "restart":
            for env_id in env_ids:
                self.lasting.pop((key, env_id), None)
                self.lasting[key, env_id] = [env_id], call

    def restart_with(self, take_over: Callable[[int, int], list[Request]]) -> None:
        """Replace lost workers from now on. `take_over(worker, restarts)` ends their set-up."""
        # Weak, so that dropping the vector env closes it at once.
        workforce, finish = weakref.proxy(self), weakref.WeakMethod(take_over)

        def replace(worker: int, error: WorkerError) -> list[Request]:
            return workforce._replace(worker, error, finish())

        self.dispatcher.replace = replace

    def _replace(self, worker: int, error: WorkerError, take_over: Any) -> list[Request]:
        limit, share = self.options.max_restarts, self.shares[worker]
        if self._restarts[worker] == limit:
            raise type(error)(f"{error}\nThat worker has used up max_restarts={limit}.", share)
        self._restarts[worker] += 1
        logger.warning("%s\nRestarting it (%d of %d).", error, self._restarts[worker], limit)
        set_up = [self._start(worker), self._attach(worker)]
        for env_ids, call in self.lasting.values():
            if env_ids[0] in share:
                set_up += self.requests_to_apply(env_ids, *call)
        set_up += take_over(worker, self._restarts[worker])
        for request in set_up:
            request.sets_up = True
        return set_up

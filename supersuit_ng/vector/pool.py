"""`EnvPool`: which envs are in flight, which are ready, and which need a reset."""

import itertools
from typing import Any

import numpy as np

from .._util.arguments import seed_or_none, whole_number
from .._util.seeds import Seeds
from ..spaces.tree import take
from ..spaces.values import copy_value
from .backends.base import Request
from .errors import OrderError, WorkerTimeout, envs_text
from .factories import Factories
from .options import Options, seconds_or_none
from .shard.shard import Runner
from .sync import Learning
from .workforce import Workforce

_SYNC_TIMEOUT = 60.0


class _Flights:
    """The envs that have been sent a request whose result the caller has not had yet."""

    def __init__(self) -> None:
        self.sent: dict[int, Request] = {}
        self.landed: dict[int, Any] = {}
        """Those that have answered, first come first."""
        self.reports: dict[int, Any] = {}
        """What each env reported beside its latest row."""
        self.failed: list[Request] = []

    def land(self, request: Request) -> None:
        if self.sent.get(request.env_ids[0]) is not request:
            return  # Abandoned.
        if request.error is not None:
            self.failed.append(request)
        else:
            reports = dict(zip(request.env_ids, request.result, strict=True))
            self.landed |= reports
            self.reports |= reports

    def remove(self, env_ids: list[int]) -> None:
        if self.sent.keys() <= set(env_ids):
            self.sent, self.landed = {}, {}
        else:
            for env_id in env_ids:
                self.sent.pop(env_id, None)
                self.landed.pop(env_id, None)
        if self.failed:
            self.failed = [r for r in self.failed if self.sent.get(r.env_ids[0]) is r]


class EnvPool:
    """What every vector env and adapter stands on. Results are read from `table`.

    An env's row is not written again until the env is sent another request.
    """

    def __init__(self, runner_type: type[Runner], factories: Factories, options: Options) -> None:
        self.workforce = workforce = Workforce(runner_type, factories, options)
        self.layout, self.table = workforce.layout, workforce.table
        self.num_envs, self.all_ids = workforce.num_envs, workforce.all_ids
        self.learning = Learning(workforce)
        self._factories, self._flights = factories, _Flights()
        self._unready = set(self.all_ids)
        self._last_seeds: dict[int, int | None] = {}
        self._steps_since_sync = 0
        if options.on_failure == "restart":
            workforce.restart_with(self._take_over)

    def checked_ids(self, env_ids: Any) -> list[int]:
        """An `env_ids` argument as a list: all envs for None."""
        if env_ids is None:
            return self.all_ids
        try:
            listed = env_ids if np.iterable(env_ids) else [env_ids]
            ids = [whole_number("an env id", env_id, 0) for env_id in listed]
        except TypeError as error:
            raise ValueError(f"bad env_ids {env_ids!r}: {error}") from None
        if not ids or max(ids) >= self.num_envs or len(set(ids)) < len(ids):
            raise ValueError(
                f"env_ids must be one or more different numbers below {self.num_envs}, not {ids}"
            )
        return ids

    def rows(self, env_ids: list[int]) -> Any:
        """The index of these envs in `table`."""
        return slice(None) if env_ids == self.all_ids else np.array(env_ids)

    def seeds_for(self, seed: Any, env_ids: list[int]) -> list[int | None]:
        """A `seed` argument as one for each env: env i gets `seed + i`, or a list is taken."""
        if isinstance(seed, (list, tuple, range)) or np.ndim(seed):
            if len(seed) != len(env_ids):
                raise ValueError(f"{len(seed)} seeds were given for {len(env_ids)} envs")
            return [seed_or_none(one) for one in seed]
        first = seed_or_none(seed)
        return [None if first is None else first + env_id for env_id in env_ids]

    def check_idle(self, env_ids: list[int]) -> None:
        """Refuse envs that are in flight, and a pool that is closed."""
        self.workforce.check_open()
        if self._flights.sent and (busy := [i for i in env_ids if i in self._flights.sent]):
            raise OrderError(f"{envs_text(busy)} still in flight: recv() the results first")

    def check_steppable(self, env_ids: list[int], autoreset: str) -> None:
        """Refuse envs that are in flight or need a reset."""
        self.check_idle(env_ids)
        if self._unready and (unready := [i for i in env_ids if i in self._unready]):
            self.workforce.dispatcher.check_alive(w for w, *_ in self.workforce.split(unready))
            raise OrderError(
                f"reset {envs_text(unready)} first: a step needs a reset before it, and a new one "
                "after an error"
            )
        over = self.table["awaits_reset"].tolist()
        if autoreset != "NextStep" and (finished := [i for i in env_ids if over[i]]):
            raise OrderError(f"the episode of {envs_text(finished)} is over: reset(env_ids=...)")

    def reset(
        self, env_ids: list[int], seeds: list[Any], options: list[Any], *settings: Any
    ) -> Any:
        """Reset some envs, each with its own seed and options, and give their reports."""
        self.check_idle(env_ids)
        own = (
            np.fromiter(map(self._seed, env_ids, seeds), object),
            np.fromiter(map(copy_value, options), object),
        )
        self._launch("reset", env_ids, own, settings)
        self._unready.difference_update(env_ids)
        return self.finish(env_ids)

    def _seed(self, env_id: int, seed: int | None) -> int | None:
        if seed is None and env_id not in self._last_seeds and self._factories.has_twins(env_id):
            seed = Seeds().integer()  # Copies would all replay one generator.
        if seed is not None or env_id not in self._last_seeds:
            self._last_seeds[env_id] = seed
        return seed

    def send(self, env_ids: list[int], actions: Any, *settings: Any) -> None:
        """Start a step. `actions` holds arrays of our own, with a row for each env named."""
        self._launch("step", env_ids, (actions,), settings)

    def _launch(self, method: str, env_ids: list[int], own: Any, settings: Any) -> None:
        requests, land = [], self._flights.land
        for worker, places, ids in self.workforce.split(env_ids):
            parts = own if len(ids) == len(env_ids) else take(own, places)
            requests.append(Request(worker, ids, method, (ids, *parts, *settings), land))
        self.workforce.dispatcher.submit(requests)
        by_env = {env_id: request for request in requests for env_id in request.env_ids}
        self._flights.sent.update(by_env if len(requests) == 1 else {i: by_env[i] for i in env_ids})

    def observe(self, agent: Any) -> None:
        """Have all AEC envs write what `agent` sees."""
        self._launch("observe", self.all_ids, (), (agent,))
        self.finish(self.all_ids)

    def finish(self, env_ids: list[int]) -> list[Any]:
        """Wait for exactly these envs. If that fails they all need a reset, unless it timed out."""
        flights = self._flights
        requests = dict.fromkeys(map(flights.sent.__getitem__, env_ids))
        try:
            self.workforce.dispatcher.wait_for(requests)
        except BaseException as error:
            if not isinstance(error, WorkerTimeout) or any(r.error for r in requests):
                self.abandon(env_ids)
            raise
        return self._hand_over(env_ids)

    def first_ready(self, batch_size: int | None, timeout: float | None) -> tuple[list[int], Any]:
        """The first `batch_size` envs to finish, or all in the order sent; and their reports."""
        flights, dispatcher = self._flights, self.workforce.dispatcher
        flying = len(flights.sent)
        count = flying if batch_size is None else whole_number("batch_size", batch_size)
        if not 0 < count <= flying:
            wanted = "results" if batch_size is None else f"{count} envs"
            raise OrderError(f"recv() was asked for {wanted}, but {flying} are in flight")
        if timeout is not None and not self.workforce.options.num_workers:
            raise ValueError("timeout needs workers: set num_workers to 1 or more")
        timeout = seconds_or_none(timeout)
        dispatcher.poll(0)  # Even if enough are ready: no worker may idle or hang unseen.
        if not dispatcher.wait(
            lambda: len(flights.landed) >= count or bool(flights.failed), timeout
        ):
            late = [env_id for env_id in flights.sent if env_id not in flights.landed]
            raise WorkerTimeout(f"no result from {envs_text(late)} within {timeout} s", late)
        if flights.failed:
            request: Any = flights.failed[0]
            self.abandon(request.env_ids)
            raise request.error
        env_ids = list(itertools.islice(flights.landed if batch_size else flights.sent, count))
        return env_ids, self._hand_over(env_ids)

    def abandon(self, env_ids: list[int]) -> None:
        """Forget any results that these envs owe. They need a reset."""
        self._flights.remove(env_ids)
        self._unready.update(env_ids)

    def _hand_over(self, env_ids: list[int]) -> list[Any]:
        flights, every = self._flights, self.workforce.options.sync_every
        if every is not None:
            self._steps_since_sync += sum(flights.sent[i].method == "step" for i in env_ids)
            if self._steps_since_sync >= every * self.num_envs:
                self._steps_since_sync = 0
                self.learning.sync(
                    _SYNC_TIMEOUT if self.workforce.options.timeout is None else None
                )
        flights.remove(env_ids)
        return [flights.reports[env_id] for env_id in env_ids]

    def _take_over(self, worker: int, restarts: int) -> list[Request]:
        """The request that lets a new worker's envs end the episodes of those that were lost."""
        reports = self._flights.reports
        env_ids = [env_id for env_id in self.workforce.shares[worker] if env_id in reports]
        seeds = [Seeds(self._last_seeds[env_id]).integer(env_id, restarts) for env_id in env_ids]
        last = self.table.raw[env_ids], [reports[env_id] for env_id in env_ids]
        return [Request(worker, env_ids, "take_over", (env_ids, seeds, *last))] if env_ids else []

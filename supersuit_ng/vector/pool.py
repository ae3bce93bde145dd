"""`EnvPool`: the envs of one vector env, and the status of each."""

import collections
import contextlib
import enum
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from .._util.arguments import seeds_for, whole_number
from .._util.rebuilding import is_rebuilt
from .._util.seeds import Seeds
from ..modifiers.core.batches import rows_of
from ..spaces.mask_places import MaskPlace
from ..spaces.values import ResetOptions
from ..wrappers.layers import Env, layers
from ..wrappers.learning import follows_another
from ..wrappers.modifier_wrapper import mask_place_of
from .backends.dispatcher import Dispatcher, InProcessDispatcher, Request
from .backends.worker_dispatcher import WorkerDispatcher
from .errors import OrderError, WorkerTimeout, envs_text
from .events import Events
from .factories import following_copies_error
from .guard import Guard
from .latest import LatestEvents
from .memory import check_memory
from .options import Autoreset, Options, seconds_or_none
from .pickled_together import PickledTogether
from .recovery import Recovery
from .results import ResultStore, RowRequest
from .shard.commands import Build, Describe, Reset, RowCommand, SampleState, SetResetOptions, Step
from .shard.env_shard import ShardSpec
from .shard.global_state import joined_space, space_like
from .shard.shard import DefaultOptions, Spec
from .sync import StatisticsSync
from .tables.layout import Layout

EnvIds = int | Iterable[int] | None
Seed = int | Sequence[int | None] | np.ndarray | None

_SYNC_TIMEOUT = 60.0
_AFTER_BORROWING = (0, 0, 0, 0)
"""Unlike the key of any wrapper's stream, or of a restart's seed."""


class Status(enum.IntEnum):
    """What an env may be sent next."""

    IN_EPISODE = 0
    EPISODE_OVER = 1
    UNKNOWN = 2
    """Its last command has not been seen to succeed: it is in flight, or needs a reset."""


def _rebuilt_part(env: Env) -> str | None:
    """The name of the layer that has come out of a copy without its episode, if any."""
    return next((type(layer).__name__ for layer in layers(env) if is_rebuilt(layer)), None)


class EnvPool(PickledTogether):
    """What every vector env stands on. Only those and checkpoints may use it."""

    def __init__(self, spec: Spec, options: Options) -> None:
        self._options = options
        self.guard = Guard()
        self.num_envs = spec.num_envs
        self.has_workers = options.num_workers > 0
        self.may_restart = options.on_failure == "restart"
        check_memory(self.num_envs, 0)
        self.dispatcher: Dispatcher
        self.dispatcher = dispatcher = (
            WorkerDispatcher(spec, options)
            if self.has_workers and isinstance(spec, ShardSpec)
            else InProcessDispatcher(spec)
        )
        self.all_ids = dispatcher.all_ids
        try:
            has_statistics = self._build(spec)
        except BaseException:
            dispatcher.close()
            raise
        self.state_source = spec.state
        self.recovery = Recovery(
            Build([], self.layout, self._row_format), self._results, self.may_restart
        )
        if isinstance(dispatcher, WorkerDispatcher) and self.may_restart:
            dispatcher.restore = self.recovery.commands
        # A single env has nobody to sync with, but its replacement starts from the last sync.
        needs_syncs = has_statistics and (self.num_envs > 1 or self.may_restart)
        self._sync_every = options.sync_every if needs_syncs else None
        self.statistics = StatisticsSync(dispatcher, self.recovery, self._sync_every)
        self.counts_resets = True
        self.before_reset: Callable[[], None] | None = None
        self._status = np.full(self.num_envs, Status.UNKNOWN, np.uint8)
        self.results_received = np.zeros(self.num_envs, np.int64)
        """By this count for each env, a wrapper can tell whether it has seen them all."""
        self._next_seeds: dict[int, int] = {}
        """For the next reset of each env whose seed has been borrowed, if that is given none."""
        factories = spec.factories if isinstance(spec, ShardSpec) else None
        self.first_factory = factories[0] if factories else None
        """For the checkers. A copy has none, as it may not pickle."""
        self._steps_all_envs = spec.steps_all_envs
        self._autoreset_refusals = dict(spec.autoreset_refusals)
        self._built_alike = factories.built_alike() if factories else set()
        """The envs that would all replay one generator, if none got a seed."""
        self._rebuilt: dict[int, str] = {}
        """The envs that came out of a copy as if they were new, with their classes' names."""

    def __getstate__(self) -> dict[str, Any]:
        if self._results.in_flight:
            raise OrderError(
                "a vector env can't be copied or pickled with "
                f"{envs_text(self._results.in_flight)} in flight: recv() the results first, or "
                "cancel()"
            )
        return vars(self) | {"first_factory": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        names = [] if self.dispatcher.closed else self.dispatcher.apply(self.all_ids, _rebuilt_part)
        self._rebuilt = {env_id: name for env_id, name in enumerate(names) if name}
        self._status[list(self._rebuilt)] = Status.UNKNOWN
        if not self.counts_resets:  # Nothing would end the evaluation of a copy.
            self.counts_resets = True
            self.statistics.resume()

    def _build(self, spec: Spec) -> bool:
        """Build the envs, and tell whether any has running statistics."""
        dispatcher = self.dispatcher
        describe = Request(0, Describe([0]), sets_up=True)
        dispatcher.boot()
        dispatcher.run([describe])
        self.layout: Layout = describe.result
        if spec.state == "observations":
            self.state_space = joined_space(self.layout)
        self._row_format = spec.row_format(self.layout)
        self.latest = LatestEvents(self.layout, self.num_envs, self.may_restart)
        """What the caller last had from each env."""
        self._results = ResultStore(self._row_format, self.latest)
        check_memory(self.num_envs, self._row_format.width)
        dispatcher.make_room(self._row_format.width)
        builds = [
            Request(worker, Build(ids, self.layout, self._row_format), sets_up=True)
            for worker, _, ids in dispatcher.split(self.all_ids)
        ]
        dispatcher.run(builds)
        has_statistics = any(build.result for build in builds)
        if has_statistics and self.has_workers and any(dispatcher.apply([0], follows_another)):
            raise following_copies_error()
        return has_statistics

    def checked_ids(self, env_ids: EnvIds) -> list[int]:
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

    def index(self, env_ids: list[int]) -> slice | list[int]:
        """What picks these envs from an array with an entry for each."""
        return slice(None) if env_ids == self.all_ids else env_ids

    def _check_idle(self, env_ids: list[int]) -> None:
        self.dispatcher.check_usable(env_ids)
        if busy := [env_id for env_id in env_ids if env_id in self._results.in_flight]:
            raise OrderError(
                f"{envs_text(busy)} still in flight: recv() the results first, or cancel()"
            )

    def check_steppable(self, env_ids: list[int], index: Any, autoreset: Autoreset) -> None:
        """Refuse envs that are in flight or need a reset, and a pool that is closed."""
        statuses = self._status[index].tobytes()
        if self.dispatcher.closed or Status.UNKNOWN in statuses:
            self._check_idle(env_ids)
            unready = sorted(i for i in env_ids if self._status[i] == Status.UNKNOWN)
            reason = "a step needs a reset before it, and a new one after an error"
            if names := {self._rebuilt[i] for i in unready if i in self._rebuilt}:
                reason = f"{', '.join(names)} can't be copied, and was built anew, with no episode"
            raise OrderError(f"reset {envs_text(unready)} first: {reason}")
        if autoreset != "NextStep" and Status.EPISODE_OVER in statuses:
            over = sorted(i for i in env_ids if self._status[i] == Status.EPISODE_OVER)
            raise OrderError(f"the episode of {envs_text(over)} is over: reset(env_ids=...)")
        if self._steps_all_envs and len(env_ids) < self.num_envs:
            playing = np.flatnonzero(self._status == Status.IN_EPISODE).tolist()
            if left_out := sorted(set(playing).difference(env_ids)):
                raise OrderError(
                    f"this simulator steps all its envs at once, so {envs_text(left_out)} can't "
                    "wait in mid-episode. Leave out env_ids"
                )

    def check_can_change(self, env_ids: list[int]) -> None:
        """Refuse to set an attribute, or to call a method, of only a part of one simulator."""
        if self._steps_all_envs and len(env_ids) < self.num_envs:
            raise ValueError(
                "all envs are one simulator, which has its attributes and methods only once. Leave "
                "out env_ids"
            )

    def check_serves(self, autoreset: Autoreset) -> None:
        """Refuse a mode in which the envs can't be played."""
        if autoreset in self._autoreset_refusals:
            raise ValueError(self._autoreset_refusals[autoreset])

    def abandon(self, env_ids: list[int]) -> None:
        """Give up these envs' episodes, so that they need a reset."""
        self.cancel(env_ids)
        self._status[env_ids] = Status.UNKNOWN

    def reset_command(self, env_ids: list[int], seed: Seed, options: ResetOptions) -> Reset:
        """The reset of some idle envs. Env i gets `seed + i`, or each has its own in a list."""
        seeds = dict(zip(env_ids, seeds_for(seed, env_ids), strict=True))
        known = self.recovery.seeds
        if self.guard.gave_up:
            self.cancel(env_ids)
        self._check_idle(env_ids)
        for env_id in self._rebuilt.keys() & env_ids:
            known.pop(env_id, None)
        for env_id, own in seeds.items():
            if own is None and env_id in self._next_seeds:
                seeds[env_id] = self._next_seeds[env_id]
            elif own is None and env_id not in known and env_id in self._built_alike:
                seeds[env_id] = Seeds().env_seed()  # Copies would all replay one generator.
        return Reset(env_ids, seeds, options, self.counts_resets)

    def step_command(self, env_ids: list[int], actions: object, autoreset: Autoreset) -> Step:
        """The step of some envs. One whose episode is over is reset instead."""
        waiting = self._next_seeds.keys() & env_ids if self._next_seeds else ()
        seeds = {i: self._next_seeds[i] for i in waiting if self._status[i] == Status.EPISODE_OVER}
        return Step(env_ids, actions, autoreset, seeds)

    @contextlib.contextmanager
    def borrowed_seeds(self) -> Iterator[None]:
        """Whatever seeds the envs meanwhile, their next episodes follow from those before."""
        seeds = dict(self.recovery.seeds)
        waiting = dict(self._next_seeds)
        received = self.results_received.copy()
        try:
            yield
        finally:
            for env_id in np.flatnonzero(self.results_received != received).tolist():
                following = Seeds(seeds.get(env_id)).env_seed(*_AFTER_BORROWING)
                self._next_seeds[env_id] = waiting.get(env_id, following)
                if self._status[env_id] == Status.IN_EPISODE:  # It was cut short by an error.
                    self._status[env_id] = Status.UNKNOWN

    def send(self, command: RowCommand) -> list[RowRequest]:
        """Start a command, whose envs are idle."""
        env_ids = command.env_ids
        shares = self.dispatcher.split(env_ids)
        table = self._results.buffers.table(len(env_ids))
        requests = []
        by_env: dict[int, Any] = dict.fromkeys(env_ids if shares[1:] else ())  # It fixes the order.
        table_ids: list[int] = []
        for worker, places, ids in shares:
            part = command if len(shares) == 1 else command.part(ids, places)
            request = RowRequest(worker, part, table, len(table_ids), table_ids=table_ids)
            table_ids += ids
            requests.append(request)
            by_env |= dict.fromkeys(ids, request)
        self._status[self.index(env_ids)] = Status.UNKNOWN
        self.guard.gave_up &= bool(self._results.in_flight)
        self.dispatcher.submit(requests)
        self._results.in_flight.update(by_env)
        return requests

    def run(self, command: RowCommand) -> Events:
        """Send, and wait. If that fails all its envs need a reset, unless it only timed out."""
        requests = self.send(command)
        try:
            self.dispatcher.wait_for(requests)
        except BaseException as error:
            if not isinstance(error, WorkerTimeout) or any(r.error for r in requests):
                self.cancel(command.env_ids)
            self.guard.gave_up = True
            raise
        return self._hand_over(command.env_ids)

    def first_ready(self, batch_size: int | None, timeout: float | None) -> Events:
        """The results of the first `batch_size` envs to finish, or of all in the order sent."""
        self.dispatcher.check_usable([])
        flying = self._results.in_flight
        count = len(flying) if batch_size is None else whole_number("batch_size", batch_size)
        if not 0 < count <= len(flying):
            wanted = "results" if batch_size is None else f"{count} envs"
            raise OrderError(f"recv() was asked for {wanted}, but {len(flying)} are in flight")
        if timeout is not None and not self._options.num_workers:
            raise ValueError(
                "timeout needs workers, which vectorize starts for num_workers=1 or more"
            )
        sizes = collections.Counter(flying.values())

        def enough() -> bool:
            answered = sum(size for request, size in sizes.items() if request.done)
            return answered >= count or any(request.error for request in sizes)

        timeout = seconds_or_none(timeout)
        start = time.monotonic()
        gave_up = self.guard.gave_up
        self.guard.gave_up = True
        if not self.dispatcher.wait(enough, timeout):
            late = [env_id for env_id, request in flying.items() if not request.done]
            raise WorkerTimeout(f"no result from {envs_text(late)} within {timeout} s", late)
        for request in sizes:
            if request.error is not None:
                self.cancel([env_id for env_id, own in flying.items() if own is request])
                raise request.error
        env_ids = list(flying)
        if batch_size is not None:
            env_ids = sorted((i for i in flying if flying[i].done), key=lambda i: flying[i].done)
        self.guard.gave_up = gave_up
        left = None if timeout is None else max(0, start + timeout - time.monotonic())
        return self._hand_over(env_ids[:count], left)

    def _hand_over(self, env_ids: list[int], seconds_left: float | None = None) -> Events:
        store = self._results
        if self._sync_every is not None:
            steps = sum(store.in_flight[env_id].command.is_step for env_id in env_ids)
            usual = _SYNC_TIMEOUT if self._options.timeout is None else None
            timeout = usual if seconds_left is None else seconds_left / 2  # A sync waits twice.
            # A first-ready batch must not wait for the envs that were too slow to be in it.
            may_wait = not self.has_workers or len(store.in_flight) == len(env_ids)
            self.statistics.count_steps(steps, timeout, may_wait)
        events = store.gather(env_ids)
        if events.started is not None:
            for env_id in events.started["env_ids"].tolist():
                if (command := store.in_flight[env_id].command).seeds:
                    self._note_reset(env_id, command)
        index = self.index(env_ids)
        self.results_received[index] += 1
        events = self.latest.update(events)
        self.cancel(env_ids)
        if events.stepped is not None:  # `EPISODE_OVER`, if true.
            self._status[events.stepped["env_ids"]] = events.stepped["episode_over"]
        if events.started is not None:
            self._status[events.started["env_ids"]] = Status.IN_EPISODE
        return events

    def _note_reset(self, env_id: int, command: RowCommand) -> None:
        if isinstance(command, Reset):
            self.recovery.note_reset(env_id, command.options)
            self._rebuilt.pop(env_id, None)
            self.recovery.seeds.setdefault(env_id, None)
        if (seed := command.seeds.get(env_id)) is not None:
            self.recovery.seeds[env_id] = seed
            self._next_seeds.pop(env_id, None)

    @property
    def mask_place(self) -> MaskPlace:
        """What the wrappers in the envs have made of the observation's mask."""
        return self.dispatcher.apply([0], mask_place_of)[0]

    def set_reset_options(self, env_ids: list[int], options: DefaultOptions) -> None:
        """Set the options of resets that are given none."""
        shares = self.dispatcher.split(env_ids)
        self.dispatcher.run([Request(w, SetResetOptions(ids, options)) for w, _, ids in shares])
        self.recovery.note_default_options(env_ids, options)

    @cached_property
    def state_space(self) -> Space | None:
        """That of one env's state. Where nothing declares it, it is told from a state."""
        source = self.state_source
        if not source:
            return None
        if source is True and self.layout.state_space is not None:
            return self.layout.state_space
        played = [env_id for env_id in self.all_ids if env_id in self.latest]
        if played:
            return space_like(rows_of(self.latest.of(played[:1]).after_resets(())["states"])[0])
        self.dispatcher.run([request := Request(0, SampleState([0]))])
        return space_like(request.result)

    def cancel(self, env_ids: list[int]) -> None:
        """Forget any results that these envs owe. Those that did need a reset."""
        in_flight = self._results.in_flight
        if len(env_ids) == self.num_envs:
            in_flight.clear()
        for env_id in env_ids if in_flight else ():
            in_flight.pop(env_id, None)

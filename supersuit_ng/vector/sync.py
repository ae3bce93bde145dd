"""What the modifiers of many envs learn together: syncing, saving and freezing it."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..modifiers.statistics import Moments, Summary, Unsynced
from ..wrappers import wrapper_state
from ..wrappers.layers import Env
from .backends.dispatcher import Dispatcher, Request, raise_first_error
from .errors import OrderError, WorkerError, envs_text, logger
from .options import SyncEvery
from .recovery import Recovery
from .shard.commands import Apply

_USUAL_INTERVAL = 32

Merged = dict[Hashable, Summary]
"""All envs' samples, for each modifier with statistics."""


@dataclass(frozen=True)
class SyncReport:
    """Which envs a `sync_statistics` reached, and which it `missed` for lack of an answer.

    >>> with ss.vectorize(lambda: gymnasium.make("CartPole-v1"), 2) as venv:
    ...     venv.sync_statistics()
    SyncReport(synced=[0, 1], missed=[])
    """

    synced: list[int]
    """The ids of the envs that took part."""
    missed: list[int]
    """The ids of the envs whose worker did not answer in time."""


class StatisticsSync:
    """Holds the merged statistics: all samples that any env has handed over."""

    def __init__(self, dispatcher: Dispatcher, recovery: Recovery, every: SyncEvery) -> None:
        self._dispatcher = dispatcher
        self._recovery = recovery
        self._every = every
        self._steps = 0
        """Those of all envs together, since the last periodic sync."""
        self._is_idle = False
        """The last periodic sync found every modifier frozen."""
        self._drains: list[Request] = []
        self._merged: Merged = {}
        self._started: set[Hashable] = set()
        """The normalisers whose merged statistics include initial or loaded ones."""
        self._update_interval()

    def sync(self, timeout: float | None, frozen_too: bool = True) -> SyncReport:
        """Gather, merge and hand out. Each of the two rounds waits at most `timeout`.

        Without one, the vector env's own timeout applies.
        """
        everyone = self._dispatcher.all_ids
        drains = self._dispatcher.apply_requests(everyone, partial(_drain, frozen_too=frozen_too))
        self._drains += drains
        self._run(drains, timeout)
        rebase = self._merge_answers(frozen_too)
        rebases = self._dispatcher.apply_requests(_answered(drains), rebase)
        self._run(rebases, timeout)
        synced = _answered(rebases)
        missed = sorted(set(everyone) - set(synced))
        if missed:
            logger.warning(
                "sync_statistics left out %s: no answer within %g s. A later sync will add "
                "those samples.",
                envs_text(missed),
                timeout,
            )
        return SyncReport(synced, missed)

    def _sync_without_waiting(self) -> None:
        """Hand out the samples that have come in so far, and ask for the next."""
        dispatcher = self._dispatcher
        rebase = self._merge_answers(frozen_too=False)
        owing = {env_id for request in self._drains for env_id in request.command.env_ids}
        env_ids = [env_id for env_id in dispatcher.all_ids if env_id not in owing]
        drains = dispatcher.apply_requests(env_ids, partial(_drain, frozen_too=False))
        self._drains += drains
        self._run(dispatcher.apply_requests(env_ids, rebase) + drains, timeout=0)

    def _merge_answers(self, frozen_too: bool) -> Callable[[Env], None]:
        """Take in the samples that envs have handed over. Gives what passes the result to one."""
        answers = _answers(self._drains)
        late = [request for request in self._drains if not request.done]
        # At once, for Ctrl-C.
        self._drains, (self._merged, self._started) = late, self._merged_with(answers)
        self._is_idle = bool(answers) and not any(answers)
        rebase = partial(_rebase, merged=self._merged, frozen_too=frozen_too)
        # A periodic sync leaves frozen modifiers out, so it must not replace one that had them.
        everyone = self._dispatcher.all_ids
        self._recovery.repeat_first(("statistics", frozen_too), Apply(everyone, rebase))
        return rebase

    def count_steps(self, steps: int, timeout: float | None, may_wait: bool) -> None:
        """Add some envs' steps, and sync if that is due."""
        self._steps += steps
        if self._interval and self._steps >= self._interval * len(self._dispatcher.all_ids):
            self._steps = 0
            if may_wait:
                self.sync(timeout, frozen_too=False)
            else:
                self._sync_without_waiting()
            self._update_interval()

    def _update_interval(self) -> None:
        """While samples are few, each changes much, so "auto" syncs as often as they double."""
        if self._every != "auto":
            self._interval = self._every
        elif self._is_idle:
            self._interval = _USUAL_INTERVAL
        else:
            counts = (m.samples for summary in self._merged.values() for m in summary.values())
            in_each_env = max(counts, default=0) // len(self._dispatcher.all_ids)
            self._interval = min(max(in_each_env, 1), _USUAL_INTERVAL)

    def _run(self, requests: list[Request], timeout: float | None) -> None:
        for request in requests:
            request.patient = timeout is not None
        self._dispatcher.submit(requests)
        self._dispatcher.wait(lambda: all(request.done for request in requests), timeout)

    def _merged_with(self, answers: list[dict[Hashable, Unsynced]]) -> tuple[Merged, set[Hashable]]:
        """New `_merged` and `_started`. Env by env, so that the worker count changes no bit."""
        merged = dict(self._merged)
        started = set(self._started)
        for key in dict.fromkeys(key for answer in answers for key in answer):
            by_env = [answer[key] for answer in answers if key in answer]
            total = merged[key] = self._starting_point(key, by_env, started)
            for unsynced in by_env:
                _merge_into(total, unsynced.fresh)
        return merged, started

    def _starting_point(
        self, key: Hashable, by_env: Sequence[Unsynced], started: set[Hashable]
    ) -> Summary:
        """What envs were built with counts once, and what was loaded replaces everything."""
        total = dict(self._merged.get(key, {}))
        loaded = [unsynced.loaded for unsynced in by_env if unsynced.loaded is not None]
        initial = max((unsynced.initial or {} for unsynced in by_env), key=_sample_count)
        if loaded:
            total = dict(loaded[0])
            started.add(key)
        elif key not in started and _sample_count(initial):
            _merge_into(total, initial)
            started.add(key)
        return total

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Nothing is learned meanwhile, and all envs use the statistics that a sync would give."""
        dispatcher, everyone = self._dispatcher, self._dispatcher.all_ids
        merged: Merged = {}
        if self._every is not None:
            unsynced = dispatcher.apply(everyone, _peek)
            merged, _ = self._merged_with(_answers(self._drains) + unsynced)
        pause = partial(wrapper_state.pause_learning, statistics=merged)
        interval, steps = self._interval, self._steps
        try:
            self._interval = None
            dispatcher.apply(everyone, pause)
            self._recovery.pause = pause
            yield
        finally:
            self._interval, self._steps = interval, steps
            self._recovery.pause = None
            self._tell_all_that_work(wrapper_state.resume_learning)

    def _tell_all_that_work(self, function: Callable[[Env], None]) -> None:
        """Without waiting: it may come after an error, and a worker may be stuck or gone."""
        for request in self._dispatcher.apply_requests(self._dispatcher.all_ids, function):
            with contextlib.suppress(WorkerError, OrderError):
                self._dispatcher.submit([request])
                self._dispatcher.wait(lambda: True)

    def read_state(self) -> dict[str, Any]:
        """The state of the first env, once every env's samples are in it."""
        self._steps = 0  # A run that resumes from here then syncs at the same steps.
        self.sync(None)
        self._update_interval()
        self._dispatcher.apply(self._dispatcher.all_ids, wrapper_state.mark_checkpoint)
        return self._dispatcher.apply([0], wrapper_state.read_state)[0]

    def write_state(self, state: Any, strict: bool) -> None:
        """Give every env the state, or raise `ValueError` and change none."""
        dispatcher, load = self._dispatcher, partial(_load, state=state)
        for problem in dispatcher.apply(
            dispatcher.all_ids, partial(_objection, state=state, strict=strict)
        ):
            if problem is not None:
                raise ValueError(problem)
        loaded = dispatcher.apply(dispatcher.all_ids, load)[0]
        self._recovery.repeat_first("state", Apply(dispatcher.all_ids, load))
        self._steps, self._drains, self._merged = 0, [], loaded
        self._started = set(self._merged)
        self._is_idle = False
        self._update_interval()

    def set_frozen(self, frozen: bool) -> None:
        """Freezing syncs first, so that all envs then treat an observation alike."""
        if frozen:
            self.sync(None)
        freeze = partial(wrapper_state.set_frozen, frozen=frozen)
        self._dispatcher.apply(self._dispatcher.all_ids, freeze)
        self._recovery.repeat_first("frozen", Apply(self._dispatcher.all_ids, freeze))


def _sample_count(summary: Summary) -> int:
    return sum(moments.samples for moments in summary.values())


def _merge_into(total: Summary, more: Summary) -> None:
    for name, moments in more.items():
        total[name] = total.get(name, Moments()).merged(moments)


def _peek(env: Env) -> dict[Hashable, Unsynced]:
    stores = wrapper_state.statistics_stores(env, frozen_too=False)
    return {key: store.unsynced() for key, store in stores.items()}


def _drain(env: Env, frozen_too: bool) -> dict[Hashable, Unsynced]:
    stores = wrapper_state.statistics_stores(env, frozen_too)
    return {key: store.drain() for key, store in stores.items()}


def _rebase(env: Env, merged: Merged, frozen_too: bool) -> None:
    for key, store in wrapper_state.statistics_stores(env, frozen_too).items():
        store.rebase(merged.get(key, {}))


def _load(env: Env, state: dict[str, Any]) -> Merged:
    wrapper_state.write_state(env, state)
    return {key: unsynced.loaded or {} for key, unsynced in _drain(env, True).items()}


def _answers(drains: list[Request]) -> list[dict[Hashable, Unsynced]]:
    """Those of each env that has answered, to this sync or late to an earlier one."""
    return [answer for request in drains if request.done for answer in request.result or ()]


def _answered(requests: list[Request]) -> list[int]:
    raise_first_error(requests)
    return [env_id for r in requests if r.done for env_id in r.command.env_ids]


def _objection(env: Env, state: Any, strict: bool) -> str | None:
    try:
        wrapper_state.check_state(env, state, strict)
    except ValueError as error:
        return str(error)
    return None

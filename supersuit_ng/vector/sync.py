"""What the modifiers of many envs learn together: syncing and freezing it."""

import contextlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..modifiers.statistics import Moments, Summary, Unsynced
from ..wrappers import learning
from ..wrappers.layers import Env
from .backends.dispatcher import Dispatcher, Request, raise_first_error
from .errors import OrderError, WorkerError, envs_text, logger
from .options import SyncEvery
from .recovery import Recovery
from .shard.commands import Apply, CollectSamples
from .sync_progress import Merged, Progress

_USUAL_INTERVAL = 32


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


class _Merge(NamedTuple):
    """All samples that any env has handed over. It is replaced in one piece, for Ctrl-C."""

    merged: Merged
    started: frozenset[Hashable]
    """The normalisers whose merged statistics include initial or loaded ones."""
    arrived: dict[tuple[int, Hashable], int]
    """By env and normaliser: the last sync whose samples are in."""

    def with_answers(self, requests: Iterable[Request]) -> "_Merge":
        """With the samples in these `CollectSamples`. Env by env, so workers change no bit."""
        arrived = dict(self.arrived)
        new: dict[Any, list[Unsynced]] = {}
        for request in requests:
            for env_id, answer in zip(request.command.env_ids, request.result or (), strict=False):
                for key, by_sync in answer.items():
                    last = arrived.get((env_id, key), 0)
                    new.setdefault(key, []).extend(own for n, own in by_sync.items() if n > last)
                    arrived[env_id, key] = max(last, *by_sync)
        merged = dict(self.merged)
        started = set(self.started)
        for key, by_env in new.items():
            total = merged[key] = self._starting_point(key, by_env, started)
            for unsynced in by_env:
                _merge_into(total, unsynced.fresh)
        return _Merge(merged, frozenset(started), arrived)

    def _starting_point(
        self, key: Hashable, by_env: Sequence[Unsynced], started: set[Hashable]
    ) -> Summary:
        """What envs were built with counts once, and what was loaded replaces everything."""
        total = dict(self.merged.get(key, {}))
        loaded = [unsynced.loaded for unsynced in by_env if unsynced.loaded is not None]
        initial = max((own.initial or {} for own in by_env), key=_sample_count, default={})
        if loaded:
            total = dict(loaded[0])
            started.add(key)
        elif key not in started and _sample_count(initial):
            _merge_into(total, initial)
            started.add(key)
        return total


class StatisticsSync:
    """Holds the merged statistics, and has the envs hand over their samples."""

    def __init__(self, dispatcher: Dispatcher, recovery: Recovery, every: SyncEvery) -> None:
        self._dispatcher = dispatcher
        self._recovery = recovery
        self._every = every
        self._steps = 0
        """Those of all envs together, since the last periodic sync."""
        self._is_idle = False
        """The last periodic sync found every modifier frozen."""
        self._syncs = 0
        self._collecting: list[Request] = []
        self._merge = _Merge({}, frozenset(), {})
        self._update_interval()

    def __getstate__(self) -> dict[str, Any]:
        self._dispatcher.wait(lambda: all(request.done for request in self._collecting))
        return vars(self)

    def sync(self, timeout: float | None, frozen_too: bool = True) -> SyncReport:
        """Gather, merge and hand out. Each of the two rounds waits at most `timeout`.

        Without one, the vector env's own timeout applies.
        """
        everyone = self._dispatcher.all_ids
        collecting = self._collect_requests(everyone, frozen_too)
        self._collecting += collecting
        self._run(collecting, timeout)
        rebase = self._merge_answers(frozen_too)
        rebases = self._dispatcher.apply_requests(_answered(collecting), rebase)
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
        owing = {env_id for request in self._collecting for env_id in request.command.env_ids}
        env_ids = [env_id for env_id in dispatcher.all_ids if env_id not in owing]
        collecting = self._collect_requests(env_ids, frozen_too=False)
        self._collecting += collecting
        self._run(dispatcher.apply_requests(env_ids, rebase) + collecting, timeout=0)

    def _collect_requests(
        self, env_ids: list[int], frozen_too: bool, only_look: bool = False
    ) -> list[Request]:
        self._syncs += 1
        requests = []
        for worker, _, ids in self._dispatcher.split(env_ids):
            own = set(ids)
            arrived = {where: n for where, n in self._merge.arrived.items() if where[0] in own}
            command = CollectSamples(ids, self._syncs, arrived, frozen_too, only_look)
            requests.append(Request(worker, command))
        return requests

    def _merge_answers(self, frozen_too: bool) -> Callable[[Env], None]:
        """Take in the samples that envs have handed over. Gives what passes the result to one."""
        answered = [request for request in self._collecting if request.done]
        self._merge = self._merge.with_answers(answered)
        self._collecting = [request for request in self._collecting if not request.done]
        answers = [answer for request in answered for answer in request.result or ()]
        self._is_idle = bool(answers) and not any(answers)
        rebase = partial(_rebase, merged=self._merge.merged, frozen_too=frozen_too)
        # A periodic sync leaves frozen modifiers out, so it must not replace one that had them.
        everyone = self._dispatcher.all_ids
        self._recovery.repeat_first(("statistics", frozen_too), Apply(everyone, rebase))
        return rebase

    def preview(self, frozen_too: bool) -> Merged:
        """What a sync would give. Nothing changes."""
        return self._merge.with_answers(self._look(frozen_too)).merged

    def _look(self, frozen_too: bool) -> list[Request]:
        looking = self._collect_requests(self._dispatcher.all_ids, frozen_too, only_look=True)
        self._dispatcher.run(looking)
        return looking

    def count_steps(self, steps: int, timeout: float | None, may_wait: bool) -> None:
        """Add some envs' steps, and sync if that is due. Those of an evaluation don't count."""
        if self._recovery.pause is not None:
            return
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
            counts = (
                m.samples for summary in self._merge.merged.values() for m in summary.values()
            )
            in_each_env = max(counts, default=0) // len(self._dispatcher.all_ids)
            self._interval = min(max(in_each_env, 1), _USUAL_INTERVAL)

    def _run(self, requests: list[Request], timeout: float | None) -> None:
        for request in requests:
            request.patient = timeout is not None
        self._dispatcher.submit(requests)
        self._dispatcher.wait(lambda: all(request.done for request in requests), timeout)

    def pause(self) -> None:
        """Until `resume` nothing is learned, and all envs use what a sync would give."""
        merged = {} if self._every is None else self.preview(frozen_too=False)
        pause = partial(learning.pause_learning, statistics=merged)
        self._dispatcher.apply(self._dispatcher.all_ids, pause)
        self._recovery.pause = pause

    def resume(self) -> None:
        """Undo `pause`, without waiting: after an error, a worker may be stuck or gone."""
        self._recovery.pause = None
        dispatcher = self._dispatcher
        for request in dispatcher.apply_requests(dispatcher.all_ids, learning.resume_learning):
            with contextlib.suppress(WorkerError, OrderError):
                dispatcher.submit([request])
                dispatcher.wait(lambda: True)

    def state_dict(self) -> dict[str, Any]:
        """Where the envs stand between two syncs; empty if they have no statistics."""
        looking = self._look(frozen_too=True)
        fresh = [_take_newest_samples(own) for request in looking for own in request.result or ()]
        if not any(fresh):
            return {}
        synced = self._merge.with_answers(looking).merged
        totals = self._dispatcher.apply(self._dispatcher.all_ids, _totals)
        if all(_are_equal(own[key], synced[key]) for own in totals for key in own):
            totals = []
            fresh = []
        progress = Progress(self._steps, self._interval, synced, totals, fresh)
        return self._settings() | progress.as_plain_data()

    def _settings(self) -> dict[str, Any]:
        return {"num_envs": len(self._dispatcher.all_ids), "sync_every": self._every}

    def checked_progress(self, saved: Any) -> Progress | None:
        """What `state_dict` gave, if that was in a vector env of this size that syncs alike."""
        try:
            if saved is None or any(saved[k] != own for k, own in self._settings().items()):
                return None
            return Progress.from_plain_data(saved, saved["num_envs"])
        except (TypeError, LookupError, ValueError, AttributeError) as error:
            raise ValueError(f"the state's unsynced statistics are damaged: {error!r}") from error

    def start_from(self, loaded: list[Merged], progress: Progress | None) -> None:
        """Follow the loading of these statistics into the envs."""
        merged = {key: summary for own in loaded for key, summary in own.items()}
        self._steps = 0
        self._collecting = []
        self._merge = _Merge(merged, frozenset(merged), {})
        self._is_idle = False
        self._update_interval()
        if progress is not None and progress.fits(loaded):
            self._take_on(progress)
        if self._recovery.pause is not None:  # The evaluation goes on, with these statistics.
            self.resume()
            self.pause()

    def _take_on(self, progress: Progress) -> None:
        self._steps = progress.steps
        # A checkpoint of format 2 from within an evaluation has none.
        self._interval = progress.interval or self._interval
        if not progress.totals:
            return
        self._merge = self._merge._replace(merged=self._merge.merged | progress.synced)
        self._dispatcher.apply_each(
            [
                partial(_take_on, synced=progress.synced, totals=totals, fresh=fresh)
                for totals, fresh in zip(progress.totals, progress.fresh, strict=True)
            ]
        )

    def set_frozen(self, frozen: bool) -> None:
        """Freezing syncs first, so that all envs then treat an observation alike."""
        if frozen:
            self.sync(None)
        freeze = partial(learning.set_frozen, frozen=frozen)
        self._dispatcher.apply(self._dispatcher.all_ids, freeze)
        self._recovery.repeat_first("frozen", Apply(self._dispatcher.all_ids, freeze))


def _sample_count(summary: Summary) -> int:
    return sum(moments.samples for moments in summary.values())


def _merge_into(total: Summary, more: Summary) -> None:
    for name, moments in more.items():
        total[name] = total.get(name, Moments()).merged(moments)


def _rebase(env: Env, merged: Merged, frozen_too: bool) -> None:
    for key, store in learning.statistics_stores(env, frozen_too).items():
        store.rebase(merged.get(key, {}))


def _take_newest_samples(answer: dict[Any, dict[int, Unsynced]]) -> Merged:
    """Remove from one env's answer the samples that it has yet to hand over, and give them."""
    newest = {}
    for key, by_sync in answer.items():
        number = max(by_sync)
        newest[key] = by_sync[number].fresh
        by_sync[number] = by_sync[number]._replace(fresh={})
    return newest


def _totals(env: Env) -> Merged:
    return {key: store.summary() for key, store in learning.statistics_stores(env).items()}


def _are_equal(first: Summary, second: Summary) -> bool:
    return all(
        name in second and all(map(np.array_equal, own, second[name]))
        for name, own in first.items()
    )


def _take_on(env: Env, synced: Merged, totals: Merged, fresh: Merged) -> None:
    for key, store in learning.statistics_stores(env).items():
        if key in totals:  # Any other was saved on the vector env itself, and took part in no sync.
            store.resume(synced.get(key, {}), totals[key], fresh.get(key, {}))


def _answered(requests: list[Request]) -> list[int]:
    raise_first_error(requests)
    return [env_id for r in requests if r.done for env_id in r.command.env_ids]

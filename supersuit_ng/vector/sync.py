"""What the modifiers of many envs learn together: syncing, saving and freezing it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..modifiers.statistics import Moments, Summary, Unsynced
from ..wrappers import wrapper_state
from ..wrappers.layers import Env
from .backends.dispatcher import Dispatcher, Request, raise_first_error
from .errors import envs_text, logger
from .recovery import Recovery
from .shard.commands import Apply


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

    def __init__(self, dispatcher: Dispatcher, recovery: Recovery) -> None:
        self._dispatcher, self._recovery = dispatcher, recovery
        self._steps = 0
        self._drains: list[Request] = []
        self._merged: dict[int, Summary] = {}
        self._started: set[int] = set()
        """The normalisers whose merged statistics include initial or loaded ones."""

    def sync(self, timeout: float | None) -> SyncReport:
        """Gather, merge and hand out. Each of the two rounds waits at most `timeout`.

        Without one, the vector env's own timeout applies.
        """
        everyone = self._dispatcher.all_ids
        drains = self._dispatcher.apply_requests(everyone, _drain)
        self._drains += drains
        self._run(drains, timeout)
        self._merge_answers()
        rebase = partial(_rebase, merged=self._merged)
        self._recovery.repeat("statistics", Apply(everyone, rebase))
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

    def count_steps(self, steps: int) -> int:
        """Add some envs' steps to those since the last periodic sync, and give the total."""
        self._steps += steps
        return self._steps

    def sync_periodically(self, timeout: float | None) -> None:
        """`sync`, and start counting steps anew."""
        self._steps = 0
        self.sync(timeout)

    def _run(self, requests: list[Request], timeout: float | None) -> None:
        for request in requests:
            request.patient = timeout is not None
        self._dispatcher.submit(requests)
        self._dispatcher.wait(lambda: all(request.done for request in requests), timeout)

    def _merge_answers(self) -> None:
        """Late answers to earlier syncs too. Env by env, so the worker count changes no bit."""
        answers = [
            answer for request in self._drains if request.done for answer in request.result or ()
        ]
        late = [request for request in self._drains if not request.done]
        merged, started = dict(self._merged), set(self._started)
        for index, by_env in enumerate(zip(*answers, strict=True)):
            total = merged[index] = self._starting_point(index, by_env, started)
            for unsynced in by_env:
                _merge_into(total, unsynced.fresh)
        self._drains, self._merged, self._started = late, merged, started  # At once, for Ctrl-C.

    def _starting_point(self, index: int, by_env: Sequence[Unsynced], started: set[int]) -> Summary:
        """What envs were built with counts once, and what was loaded replaces everything."""
        total = dict(self._merged.get(index, {}))
        loaded = [unsynced.loaded for unsynced in by_env if unsynced.loaded is not None]
        initial = max((unsynced.initial or {} for unsynced in by_env), key=_sample_count)
        if loaded:
            total = dict(loaded[0])
            started.add(index)
        elif index not in started and _sample_count(initial):
            _merge_into(total, initial)
            started.add(index)
        return total

    def read_state(self) -> dict[str, Any]:
        """The state of the first env, once every env's samples are in it."""
        self.sync_periodically(None)  # A run that resumes from here then syncs at the same steps.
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
        self._recovery.repeat("state", Apply(dispatcher.all_ids, load))
        self._steps, self._drains, self._merged = 0, [], dict(enumerate(loaded))
        self._started = set(self._merged)

    def set_frozen(self, frozen: bool) -> None:
        """Freezing syncs first, so that all envs then treat an observation alike."""
        if frozen:
            self.sync(None)
        freeze = partial(wrapper_state.set_frozen, frozen=frozen)
        self._dispatcher.apply(self._dispatcher.all_ids, freeze)
        self._recovery.repeat("frozen", Apply(self._dispatcher.all_ids, freeze))


def _sample_count(summary: Summary) -> int:
    return sum(moments.samples for moments in summary.values())


def _merge_into(total: Summary, more: Summary) -> None:
    for name, moments in more.items():
        total[name] = total.get(name, Moments()).merged(moments)


def _drain(env: Env) -> list[Unsynced]:
    return [store.drain() for store in wrapper_state.statistics_stores(env)]


def _rebase(env: Env, merged: dict[int, Summary]) -> None:
    for index, store in enumerate(wrapper_state.statistics_stores(env)):
        store.rebase(merged.get(index, {}))


def _load(env: Env, state: dict[str, Any]) -> list[Summary]:
    wrapper_state.write_state(env, state)
    return [unsynced.loaded or {} for unsynced in _drain(env)]


def _answered(requests: list[Request]) -> list[int]:
    raise_first_error(requests)
    return [env_id for r in requests if r.done for env_id in r.command.env_ids]


def _objection(env: Env, state: Any, strict: bool) -> str | None:
    try:
        wrapper_state.check_state(env, state, strict)
    except ValueError as error:
        return str(error)
    return None

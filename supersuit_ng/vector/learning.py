"""What the modifiers of many envs learn together: syncing, saving and freezing it."""

from dataclasses import dataclass
from typing import Any

from ..modifiers.statistics import Moments, Summary
from ..wrappers import learned
from .backend import Request
from .errors import envs_text, logger
from .workforce import Workforce


@dataclass(frozen=True)
class SyncReport:
    """Which envs a `sync_statistics` reached, and which it `missed` for lack of an answer.

    >>> with ss.vectorize(lambda: gymnasium.make("CartPole-v1"), 2) as venv:
    ...     venv.sync_statistics()
    SyncReport(synced=[0, 1], missed=[])
    """

    synced: list[int]
    missed: list[int]


class Learning:
    """Holds the merged statistics: all samples that any env has handed over."""

    def __init__(self, workforce: Workforce) -> None:
        self._workforce = workforce
        self._drains: list[Request] = []
        self._read_merged()

    def _read_merged(self) -> None:
        self._merged: list[Summary] = self._workforce.apply([0], learned.shared_statistics)[0]

    def sync(self, timeout: float | None, watchdog: bool = False) -> SyncReport:
        """Gather, merge and hand out. Each of the two rounds waits at most `timeout`."""
        workforce = self._workforce
        everyone = workforce.all_ids
        drains = workforce.requests_to_apply(everyone, learned.drain_statistics)
        workforce.dispatcher.submit(drains)
        self._drains += drains
        workforce.dispatcher.wait(lambda: all(r.done for r in drains), timeout, watchdog)
        self._merge_answers()
        call = learned.rebase_statistics, self._merged
        workforce.make_lasting("statistics", everyone, *call)
        rebases = workforce.requests_to_apply(_answered(drains), *call)
        workforce.dispatcher.submit(rebases)
        workforce.dispatcher.wait(lambda: all(r.done for r in rebases), timeout, watchdog)
        synced = _answered(rebases)
        missed = sorted(set(everyone) - set(synced))
        if missed:
            for worker, *_ in workforce.split(missed):
                workforce.dispatcher.excuse(worker)
            logger.warning(
                "sync_statistics left out %s: no answer within %g s. A later sync will add "
                "those samples.",
                envs_text(missed),
                timeout,
            )
        return SyncReport(synced, missed)

    def _merge_answers(self) -> None:
        """Late answers to earlier syncs too. Env by env, so the worker count changes no bit."""
        merged = [dict(summary) for summary in self._merged]
        for request in self._drains:
            for summaries in request.result or ():
                for total, fresh in zip(merged, summaries, strict=True):
                    for name, moments in fresh.items():
                        total[name] = total.get(name, Moments()).merged(moments)
        self._merged = merged
        self._drains = [request for request in self._drains if not request.done]

    def read_state(self) -> dict[str, Any]:
        """The state of the first env, once every env's samples are in it."""
        self.sync(None, watchdog=True)
        return self._workforce.apply([0], learned.read_state)[0]

    def write_state(self, state: Any, strict: bool) -> None:
        """Give every env the state, or raise `ValueError` and change none."""
        workforce = self._workforce
        for problem in workforce.apply(workforce.all_ids, _objection, state, strict):
            if problem is not None:
                raise ValueError(problem)
        workforce.apply(workforce.all_ids, learned.write_state, state, lasting="state")
        self._drains = []
        self._read_merged()

    def set_frozen(self, frozen: bool) -> None:
        """Freezing syncs first, so that all envs then treat an observation alike."""
        if frozen:
            self.sync(None, watchdog=True)
        workforce = self._workforce
        workforce.apply(workforce.all_ids, learned.set_frozen, frozen, lasting="frozen")


def _answered(requests: list[Request]) -> list[int]:
    for request in requests:
        if request.error is not None:
            raise request.error
    return [env_id for request in requests if request.done for env_id in request.env_ids]


def _objection(env: Any, state: Any, strict: bool) -> str | None:
    try:
        learned.check_state(env, state, strict)
    except ValueError as error:
        return str(error)
    return None

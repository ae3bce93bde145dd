"""Events: what one step, or one reset, of some envs has given, in columns.

An event is a dict of batches with a row for each env. Once it is handed on, it never changes.
Those marked * are `[rows, agents]`.

    env_ids             which env each row is
    (block, path)       a leaf of the observations of a block of agents, as `[rows, members, ...]`
    rewards *           with `terminations` * and `truncations` *; all zero in a reset
    acted *             whose action counted
    paid *              only after a layer: who has a reward, even if that is now zero
    alive *             who is in play afterwards
    observed *          whose observation is the env's own, and no blank
    episode_over        with `restarted`: the env was lost with its worker
    returns *           the sums of the env's rewards so far, with `lengths` and `resets`
    counted_returns *   where the episode is over: those of an `EpisodeStatistics`, or else NaN
    infos               a list of dicts by agent, with None for a row whose infos are all empty
    method_masks        likewise, from the env's `action_masks()`
    last_observations   likewise, those of an ending that have no place in the columns
    states              only with `state=`

For envs of turns, the observations are those of `players` alone, and there are `last_infos`.
"""

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..modifiers.core.batches import concatenated
from ..spaces.tree import rows_at

Event = dict[Any, Any]

_NO_ARRAYS = {"infos", "method_masks", "last_observations", "last_infos", "states"}


@dataclass(eq=False, slots=True)
class Events:
    """The step of some envs, and the resets after it. Each env is in either or in both.

    The rows of both are in the order of `env_ids`. An event with no rows is None.
    """

    env_ids: list[int]
    stepped: Event | None
    started: Event | None
    _places: list[np.ndarray] | None = None

    def places(self) -> list[np.ndarray]:
        """If it has both events: where the rows of each are in `env_ids`."""
        if self._places is None:
            env_ids = np.array(self.env_ids)
            order = env_ids.argsort()
            both: Any = self.stepped, self.started
            self._places = [order[env_ids.searchsorted(e["env_ids"], sorter=order)] for e in both]
        return self._places

    def after_resets(self, names: Iterable[Hashable]) -> Event:
        """At least these columns for all envs, as things now stand."""
        above: Any = self.started or self.stepped
        is_whole = len(above["env_ids"]) == len(self.env_ids)
        return above if is_whole else self._joined(names, self.stepped, above)

    def before_resets(self, names: Iterable[Hashable]) -> Event:
        """At least these columns for all envs: as the step left them, wherever there was one."""
        above: Any = self.stepped or self.started
        is_whole = len(above["env_ids"]) == len(self.env_ids)
        return above if is_whole else self._joined(names, self.started, above)

    def _joined(self, names: Iterable[Hashable], below: Any, above: Event) -> Event:
        lower, upper = self.places() if below is self.stepped else self.places()[::-1]
        joined: Event = {}
        for name in names:
            if name in _NO_ARRAYS:
                order = np.empty(len(self.env_ids), np.intp)
                order[lower] = np.arange(len(lower))
                order[upper] = np.arange(len(upper)) + len(lower)
                joined[name] = rows_at(concatenated([below[name], above[name]]), order)
            else:
                joined[name] = np.empty(
                    (len(self.env_ids), *below[name].shape[1:]), below[name].dtype
                )
                joined[name][lower] = below[name]
                joined[name][upper] = above[name]
        return joined


def _rows_for(event: Event | None, env_ids: Sequence[int]) -> Event | None:
    """The rows of those of these envs that an event has, in this order."""
    own = [] if event is None else event["env_ids"].tolist()
    row_of = dict(zip(own, itertools.count()))
    rows = [row_of[env_id] for env_id in env_ids if env_id in row_of]
    if not rows:
        return None
    return event if rows == list(range(len(own))) else rows_at(event, np.array(rows))


def gathered(sources: Mapping[int, Events], env_ids: list[int]) -> Events:
    """The events of some envs, each of which has its own among `sources`."""
    first = sources[env_ids[0]]
    if first.env_ids == env_ids and len(set(map(sources.__getitem__, env_ids))) == 1:
        return first
    by_source: dict[Events, list[int]] = {}
    for env_id in env_ids:
        by_source.setdefault(sources[env_id], []).append(env_id)

    def of_kind(kind: str) -> Event | None:
        parts = [_rows_for(getattr(source, kind), ids) for source, ids in by_source.items()]
        found = [part for part in parts if part is not None]
        return _rows_for(concatenated(found), env_ids) if found else None

    return Events(env_ids, of_kind("stepped"), of_kind("started"))

"""`StatisticsModifier`: the base of modifiers whose statistics are synced, frozen and saved."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._util.names import label, short_list
from ..spaces.tree import path_text
from .core.modifier import Modifier
from .statistics import RunningMoments, StatisticsStore

LARGEST_SAMPLE = 1e153
"""The square of anything larger could overflow a variance."""


def statistics_in(shared_state: dict[Any, Any]) -> StatisticsStore:
    """The statistics that all copies of a `StatisticsModifier` keep together."""
    return shared_state.setdefault("statistics", StatisticsStore())


class RunningStatistics:
    """The `count`, `mean` and `var` of all samples here, and in other envs up to the last sync."""

    def __init__(self, owner: Modifier, name: str, moments: RunningMoments) -> None:
        self._owner, self._name, self._moments = owner, name, moments

    def add(self, sample: ArrayLike) -> None:
        """Count a sample, unless frozen. One of another shape, or not finite, is a `ValueError`."""
        array = np.asarray(sample, np.float64)
        if array.shape != self._moments.shape or not np.abs(array).max(initial=0) <= LARGEST_SAMPLE:
            raise ValueError(
                f"the statistics of {self._name!r} take numbers within 1e153 in the shape "
                f"{self._moments.shape}, not {sample!r}"
            )
        if not self._owner.frozen:
            self._moments.add(array)

    @property
    def count(self) -> int:
        """How many samples there are."""
        return self._moments.total.samples

    @property
    def mean(self) -> np.ndarray:
        """Zero until there is a sample."""
        return np.broadcast_to(self._moments.total.mean, self._moments.shape)

    @property
    def var(self) -> np.ndarray:
        """Zero until there are two samples."""
        return np.broadcast_to(self._moments.total.var, self._moments.shape)


class StatisticsModifier(Modifier):
    """A modifier with running statistics, which are synced between envs, frozen and saved.

    Ask for them with `statistics` in a space hook, and `add` samples in `remember`, `action` or
    `reward`. For a copy on each leaf, inherit from `LeafModifier` as well.

    >>> class Centre(ss.StatisticsModifier):
    ...     def observation_space(self, space):
    ...         self.seen = self.statistics("observation", space.shape)
    ...         return gymnasium.spaces.Box(-np.inf, np.inf, space.shape, np.float64)
    ...     def observation(self, obs):
    ...         return obs - self.seen.mean
    ...     def remember(self, obs):
    ...         self.seen.add(obs)
    >>> with ss.vectorize(lambda: ss.wrap(gymnasium.make("CartPole-v1"), Centre()), 3) as venv:
    ...     _ = venv.reset(seed=0), venv.sync_statistics()
    ...     venv.apply(lambda env: next(env.registry.copies()).seen.count)
    [3, 3, 3]
    """

    shares_state = True

    def statistics(
        self, name: str, shape: Sequence[int] = (), shared: bool = False
    ) -> RunningStatistics:
        """This agent's running `mean`, `var` and `count` of that name. `add(sample)` updates them.

        All agents have one set if `shared` is true, or if the env has no `possible_agents`.
        """
        name += path_text(getattr(self, "leaf_path", ()))
        moments = self._moments_for(shared or not self.roster, name, tuple(map(int, shape)))
        return RunningStatistics(self, name, moments)

    def _moments_for(self, shared: bool, what: str, shape: tuple[int, ...]) -> RunningMoments:
        owner = "all agents" if shared else label(self.agent)
        name = f"{owner}: {what} of shape {shape}" if shape else f"{owner}: {what}"
        if self.roster:
            self.shared_state.setdefault("in use", {})[self.agent, what] = name
        return statistics_in(self.shared_state).entry(name, shape)

    def state_dict(self) -> dict[str, Any]:
        return statistics_in(self.shared_state).state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        missing = sorted(set(self.shared_state.get("in use", {}).values()) - state.keys())
        if missing:
            raise ValueError(
                f"it has statistics for {short_list(sorted(state))}, "
                f"but none for {short_list(missing)}"
            )
        statistics_in(self.shared_state).load_state_dict(state)

"""`StatisticsModifier`: the base of modifiers whose statistics are synced, frozen and saved."""

from collections.abc import Container, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._util.names import label
from ..spaces.tree import path_text
from .core.modifier import Modifier
from .core.slot_modifier import At
from .statistics import Moments, Rows, StatisticsStore, is_countable, statistics_in


class StatisticsName(NamedTuple):
    """What an agent's statistics of something are called in a store or a checkpoint."""

    usual: str
    own: str
    """The name that counts instead, wherever there are statistics under it."""
    shape: tuple[int, ...]

    def among(self, names: Container[str]) -> str:
        """The name that counts where there are these."""
        return self.own if self.own in names else self.usual


class SlotMoments:
    """The running moments of each slot of a modifier. Slots with one name have the same."""

    def __init__(self, store: StatisticsStore, names: list[StatisticsName]) -> None:
        self.store = store
        self._names = names
        self._find_rows()

    def _find_rows(self) -> None:
        store = self.store
        shape = self._names[0].shape
        names = [name.among(store) for name in self._names]
        self.table, _ = store.row(names[0], shape)
        rows = [store.row(name, shape)[1] for name in names]
        self._version = store.version
        self._rows = np.array(rows)
        # Either of these spares gathering a row for each slot.
        self._sole_row = rows[0] if len(set(rows)) == 1 else None
        self._rows_are_slots = rows == list(range(len(rows)))
        agents = len(set(rows))
        is_same_in_each_env = rows == list(range(agents)) * (len(rows) // agents)
        self._by_env = (-1, agents, *shape) if is_same_in_each_env else None
        """The shape of all slots' samples, if each env has one for each row in turn."""

    def _rows_at(self, at: At) -> Rows:
        if self._sole_row is not None:
            return self._sole_row
        return at if self._rows_are_slots else self._rows[at]

    def at(self, at: At) -> Moments:
        """The moments of some slots, in a shape that broadcasts with their values."""
        if self._version != self.store.version:
            self._find_rows()
        return self.table.at(self._rows_at(at))

    def add(self, at: At, samples: np.ndarray, in_order: bool = False) -> None:
        """Count a sample for each slot. With `in_order`, shared numbers count one by one."""
        if self._version != self.store.version:
            self._find_rows()
        if in_order and self._sole_row is not None:
            self.table.add_in_order(self._sole_row, samples.ravel().tolist())
        elif self._by_env and self._sole_row is None and _covers(at, len(self._rows)):
            self.table.add(slice(self._by_env[1]), samples.reshape(self._by_env))
        else:
            self.table.add(self._rows_at(at), samples)


def _covers(at: At, slots: int) -> bool:
    return isinstance(at, slice) and at.stop - (at.start or 0) == slots


class RunningStatistics:
    """The `count`, `mean` and `var` of all samples here, and in other envs up to the last sync."""

    def __init__(self, owner: Modifier, name: str, moments: SlotMoments) -> None:
        self._owner = owner
        self._name = name
        self._moments = moments

    def add(self, sample: ArrayLike) -> None:
        """Count a sample, unless frozen. One of another shape, or not finite, is a `ValueError`."""
        array = np.array(sample, np.float64)
        shape = self._moments.table.shape
        if array.shape != shape or not is_countable(array):
            raise ValueError(
                f"the statistics of {self._name!r} take numbers within 1e153 in the shape "
                f"{shape}, not {sample!r}"
            )
        if not self._owner.frozen:
            self._moments.add(0, array)

    @property
    def count(self) -> int:
        """How many samples there are."""
        return int(self._moments.at(0).samples.item())

    @property
    def mean(self) -> np.ndarray:
        """Zero until there is a sample."""
        return np.array(self._moments.at(0).mean)

    @property
    def var(self) -> np.ndarray:
        """Zero until there are two samples."""
        return np.array(self._moments.at(0).var)


class StatisticsModifier(Modifier):
    """A modifier with running statistics, which are synced between envs, frozen and saved.

    Ask for them with `statistics` in a space hook, and `add` samples in `remember`, `action` or
    `reward`. For a copy on each leaf, inherit from `LeafModifier` as well.

    Args:
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> class Centre(ss.StatisticsModifier):
    ...     def observation_space(self, space):
    ...         self.seen = self.statistics("observation", space.shape)
    ...         return gymnasium.spaces.Box(-np.inf, np.inf, space.shape, np.float64)
    ...     def observation(self, obs):
    ...         return obs - self.seen.mean
    ...     def remember(self, obs):
    ...         self.seen.add(obs)
    >>> with ss.vectorize(lambda: ss.wrap(gymnasium.make("CartPole-v1"), Centre()), 3) as venv:
    ...     _ = venv.reset(seed=0)
    ...     (seen,) = ss.state_dict(venv)["learned"][0]["state"]["shared"].values()
    >>> seen["count"]
    3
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

    def _moments_for(
        self, shared: bool, what: str, shape: tuple[int, ...], own_if_loaded: bool = False
    ) -> SlotMoments:
        subject = f"{what} of shape {shape}" if shape else what
        names = []
        for context in self._contexts:
            own = f"{label(context.agent)}: {subject}"
            usual = f"all agents: {subject}" if shared else own
            names.append(StatisticsName(usual, own if own_if_loaded else usual, shape))
            if self.roster:
                self.shared_state.setdefault("in use", {})[context.agent, what] = names[-1]
        return SlotMoments(statistics_in(self.shared_state), names)

    def _statistics_in(self, shared_state: dict[Any, Any]) -> StatisticsStore:
        return statistics_in(shared_state)

    def _statistics_in_use(self) -> dict[tuple[Hashable, str], StatisticsName]:
        """Their names in the store, by agent and by what they are of."""
        return self.shared_state.get("in use", {})

    def _agents_without_samples(self) -> set[Hashable]:
        """Those whose statistics are all empty; just None if that holds for everyone."""
        store = statistics_in(self.shared_state)
        counted = store.names_with_samples()
        in_use = self._statistics_in_use()
        served = {agent for (agent, _), name in in_use.items() if name.among(store) in counted}
        return {agent for agent, _ in in_use} - served if counted else {None}

    def state_dict(self) -> dict[str, Any]:
        return statistics_in(self.shared_state).state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        needed = {name.among(state): name.shape for name in self._statistics_in_use().values()}
        statistics_in(self.shared_state).load_state_dict(state, needed)

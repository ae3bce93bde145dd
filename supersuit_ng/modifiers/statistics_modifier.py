"""The bases of modifiers whose running statistics are synced, frozen and saved."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._util.arguments import flag
from .._util.names import label
from ..spaces.tree import path_text
from .core.base import AgentModifier, stops_of
from .core.batch_modifier import BatchModifier
from .core.context import Slots
from .core.modifier import Modifier
from .slot_statistics import SlotStatistics, StatisticsName
from .statistics import LARGEST_SAMPLE, statistics_in

_ONLY_SLOT = slice(0, 1)


def names_in_use(shared_state: dict[Any, Any]) -> dict[tuple[Hashable, str], StatisticsName]:
    """The names of a modifier's statistics in its store, by agent and by what they are of."""
    return shared_state.setdefault("in use", {})


def agents_without_samples(shared_state: dict[Any, Any]) -> set[Hashable]:
    """Those whose statistics are all empty; just None if that holds for everyone."""
    store = statistics_in(shared_state)
    counted = store.names_with_samples()
    in_use = names_in_use(shared_state)
    served = {agent for (agent, _), name in in_use.items() if name.among(store) in counted}
    return {agent for agent, _ in in_use} - served if counted else {None}


class KeepsStatistics(AgentModifier):
    """What `StatisticsModifier` and `BatchStatisticsModifier` share: one store for all copies."""

    shares_state = True

    def _names(
        self, agents: Sequence[Hashable], what: str, shape: Sequence[int], shared: bool | None
    ) -> list[StatisticsName]:
        shape = tuple(map(int, shape))
        subject = f"{what} of shape {shape}" if shape else what
        of_all = f"all agents: {subject}"
        if not self.roster:
            return [StatisticsName(of_all, of_all, shape)]
        names = []
        for agent in agents:
            own = f"{label(agent)}: {subject}"
            names.append(
                StatisticsName(own if shared is False else of_all, of_all if shared else own, shape)
            )
            names_in_use(self.shared_state)[agent, what] = names[-1]
        return names

    def state_dict(self) -> dict[str, Any]:
        return statistics_in(self.shared_state).state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        needed = {n.among(state): n.shape for n in names_in_use(self.shared_state).values()}
        statistics_in(self.shared_state).load_state_dict(state, needed)


class RunningStatistics:
    """The `count`, `mean` and `var` of all samples here, and in other envs up to the last sync."""

    def __init__(self, owner: Modifier, what: str, names: Sequence[StatisticsName]) -> None:
        self._what = what
        store = statistics_in(owner.shared_state)
        self._statistics = SlotStatistics(store, names, 1, stops_of(owner), self._refusal)

    def _refusal(self, samples: np.ndarray, slots: Slots) -> ValueError:
        return ValueError(
            f"the statistics of {self._what!r} take numbers within 1e153 in the shape "
            f"{self._statistics.shape}, not {samples[0]!r}"
        )

    def add(self, sample: ArrayLike) -> None:
        """Count a sample, unless frozen. One of another shape, or not finite, is a `ValueError`."""
        samples = np.array([sample], np.float64)
        if samples.shape[1:] != self._statistics.shape:
            raise self._refusal(samples, _ONLY_SLOT)
        self._statistics.including(samples, _ONLY_SLOT)

    @property
    def count(self) -> int:
        """How many samples there are."""
        return int(self._statistics.at(_ONLY_SLOT).samples.item())

    @property
    def mean(self) -> np.ndarray:
        """Zero until there is a sample."""
        return np.array(self._statistics.at(_ONLY_SLOT).mean)

    @property
    def var(self) -> np.ndarray:
        """Zero until there are two samples."""
        return np.array(self._statistics.at(_ONLY_SLOT).var)


class StatisticsModifier(KeepsStatistics, Modifier):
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

    def statistics(
        self, name: str, shape: Sequence[int] = (), shared: bool = False
    ) -> RunningStatistics:
        """This agent's running `mean`, `var` and `count` of that name. `add(sample)` updates them.

        All agents have one set if `shared` is true, or if the env has no `possible_agents`.
        """
        name += path_text(getattr(self, "leaf_path", ()))
        return RunningStatistics(
            self, name, self._names([self.agent], name, shape, flag("shared", shared))
        )


class BatchStatisticsModifier(KeepsStatistics, BatchModifier):
    """A `BatchModifier` with running statistics, which are synced between envs, frozen and saved.

    Args:
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> class Centre(ss.BatchStatisticsModifier):
    ...     def observation_space(self, space):
    ...         self.seen = self.statistics("observation", space.shape)
    ...         return gymnasium.spaces.Box(-np.inf, np.inf, space.shape, np.float64)
    ...     def observations(self, observations, slots, is_turn):
    ...         return observations - self.seen.including(observations, slots, is_turn).mean
    >>> ss.wrap(gymnasium.make("CartPole-v1"), Centre()).reset(seed=0)[0].tolist()
    [0.0, 0.0, 0.0, 0.0]
    """

    def statistics(
        self, name: str, shape: Sequence[int] = (), shared: bool | None = False
    ) -> SlotStatistics:
        """The slots' running statistics of that name: for each agent, over all envs.

        `including(samples, slots, counts)` gives their `mean` and `var` with these samples,
        which are kept if `counts` is true. `at(slots)` only reads. All agents have one set if
        `shared` is true, or if the env has no `possible_agents`. With None they have one too, until
        a checkpoint with a set for each is loaded.
        """
        name += path_text(self.leaf_path)
        agents = self.slot_agents[: self.num_slots // self.num_envs].tolist()
        names = self._names(agents, name, shape, shared)
        refusal = partial(self.uncountable_error, name)
        store = statistics_in(self.shared_state)
        return SlotStatistics(store, names, self.num_envs, stops_of(self), refusal)

    def uncountable_error(self, name: str, samples: np.ndarray, slots: Slots) -> ValueError:
        """The error for samples that would spoil the statistics of that name."""
        return ValueError(
            f"{type(self).__name__} got a NaN, an infinity or a value beyond 1e153 in the {name} "
            f"of {self.culprit(slots, ~(abs(np.float64(samples)) <= LARGEST_SAMPLE))}"
        )

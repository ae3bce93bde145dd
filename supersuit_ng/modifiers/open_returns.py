"""`OpenReturns`: discounted returns that wait to be counted, until their turn is over."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from .._util.names import label
from ..spaces.fitting import Fit
from ..spaces.tree import Path
from .core.batch_modifier import BatchModifier
from .core.batches import numbers_of
from .core.context import Slots
from .slot_statistics import SlotStatistics
from .statistics import LARGEST_SAMPLE
from .statistics_modifier import BatchStatisticsModifier


class OpenReturns(BatchStatisticsModifier):
    """A slot's return is open from its action on, until it is counted in `_seen`.

    On an AEC env that is at its next turn, when all that the action earned has come in. If a time
    limit further out cuts the turn short, it is at the reset, so checkpoints hold open returns.
    """

    by_leaf = False
    ignores_spaces = True
    _seen: SlotStatistics

    def setup_slots(self) -> None:
        self._returns = np.zeros(self.num_slots)
        self._is_open = np.zeros(self.num_slots, bool)
        self._loaded: dict[int, float] = {}
        """By slot: the open returns of a checkpoint, which the next reset counts."""
        self.idle_hooks = () if self.counts_at_observation() else ("observations",)

    def counts_at_observation(self) -> bool:
        """Whether a return stays open until the agent's next observation."""
        return self.takes_turns

    def needed_fits(self, space: Space) -> Mapping[Path, Fit | None]:
        return {}

    def reset(self, slots: Slots) -> None:
        for slot in self._loaded.keys() & numbers_of(slots).tolist() if self._loaded else ():
            self._returns[slot] = self._loaded.pop(slot)
            self._is_open[slot] = True
        self._count_open_returns(slots)
        self._returns[slots] = 0

    @BatchModifier.only_reads
    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> Any:
        if is_turn:
            self._count_open_returns(slots)
        return observations

    def _count_open_returns(self, slots: Slots) -> None:
        if np.count_nonzero(is_open := self._is_open[slots]):
            counted = numbers_of(slots)[is_open]
            self._seen.including(self._returns[counted], counted)
            self._is_open[counted] = False

    def uncountable_error(self, name: str, samples: np.ndarray, slots: Slots) -> ValueError:
        is_bad = ~(abs(samples) <= LARGEST_SAMPLE)
        culprit = self.culprit(slots, is_bad)
        return ValueError(
            f"{type(self).__name__} got the reward {samples[is_bad][0]} for {culprit}"
        )

    def open_returns(self) -> Iterator[tuple[int, str, float]]:
        """The env, agent and return of each turn that a reset would now count."""
        own = {slot: self._returns.item(slot) for slot in self._is_open.nonzero()[0].tolist()}
        for slot, value in (own | self._loaded).items():
            yield self.slot_envs.item(slot), label(self.slot_agents[slot]), value

    def load_open_returns(self, by_env: Sequence[Mapping[str, float]]) -> None:
        """Replace them with those of a checkpoint, which has them by env and agent."""
        was_open = self._is_open.copy()
        self._is_open[:] = False
        self._loaded = {}
        for slot in range(self.num_slots) if any(by_env) else ():
            by_agent = by_env[self.slot_envs[slot]]
            saved = by_agent.get(label(self.slot_agents[slot]))
            if was_open[slot] and saved == self._returns[slot]:  # Its own turn goes on.
                self._is_open[slot] = True
            elif saved is not None:
                self._loaded[slot] = saved

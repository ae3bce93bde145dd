"""`Ledger`."""

import numpy as np

from ..events import Event


class Ledger:
    """How the episode of each of a shard's envs stands. Every row gets a copy of that.

    Its methods take `places`, which pick the envs of an event.
    """

    def __init__(self, env_ids: range, num_agents: int) -> None:
        self._env_ids = list(env_ids)
        self._first = env_ids.start
        self.resets = np.zeros(len(env_ids), np.int64)
        """The count by which a curriculum goes."""
        self.is_over = np.ones(len(env_ids), bool)
        self.is_lost = np.zeros(len(env_ids), bool)
        """The env replaces one that was lost, and the caller has yet to be told."""
        self._returns = np.zeros((len(env_ids), num_agents))
        self._lengths = np.zeros(len(env_ids), np.int64)

    def places(self, env_ids: list[int]) -> slice | np.ndarray:
        """What picks these envs from its arrays."""
        return slice(None) if env_ids == self._env_ids else np.array(env_ids, int) - self._first

    def add(self, places: slice | np.ndarray, stepped: Event) -> None:
        """Count a step, and put the totals into it."""
        stepped["returns"][:] = self._returns[places] = self._returns[places] + stepped["rewards"]
        # The step that ends a lost episode is none of the env's.
        self._lengths[places] += ~stepped["restarted"]
        stepped["lengths"][:] = self._lengths[places]
        stepped["resets"][:] = self.resets[places]
        self.is_over[places] = stepped["episode_over"]
        self.is_lost[places] = False

    def start(self, places: slice | np.ndarray, started: Event, counts: bool) -> None:
        """Begin new episodes. With `counts` they add to `resets`."""
        self._returns[places] = 0
        self._lengths[places] = 0
        self.resets[places] += counts
        started["resets"][:] = self.resets[places]
        self.is_over[places] = False
        self.is_lost[places] = False

    def carry_on_from(self, places: slice | np.ndarray, last: Event) -> None:
        """Take on the totals in the last rows of lost envs."""
        self._returns[places] = last["returns"]
        self._lengths[places] = last["lengths"]
        self.is_over[places] = ~last["alive"].any(axis=1)
        self.is_lost[places] = True

"""`Ledger`."""

import numpy as np

from ..tables.table import Table


class Ledger:
    """The returns and the length of each env's episode so far. Every row gets a copy of them."""

    def __init__(self, env_ids: range, num_agents: int) -> None:
        self._env_ids = list(env_ids)
        self._returns = np.zeros((len(env_ids), num_agents))
        self._lengths = np.zeros(len(env_ids), np.int64)

    def _places(self, env_ids: list[int]) -> slice | np.ndarray:
        return slice(None) if env_ids == self._env_ids else np.array(env_ids) - self._env_ids[0]

    def add(self, env_ids: list[int], table: Table) -> None:
        """Count the rows that the runners have written, and put the totals into them."""
        places = self._places(env_ids)
        self._returns[places] += table["rewards"]
        self._lengths[places] += 1
        table["returns"][:] = self._returns[places]
        table["lengths"][:] = self._lengths[places]
        self._start_anew(env_ids, table)

    def carry_on_from(self, env_ids: list[int], table: Table) -> None:
        """Take on the totals in the last rows of lost envs."""
        places = self._places(env_ids)
        self._returns[places] = table["returns"]
        self._lengths[places] = table["lengths"]
        self._start_anew(env_ids, table)
        self._lengths[places] -= 1  # The step that ends a lost episode is none of the env's.

    def _start_anew(self, env_ids: list[int], table: Table) -> None:
        for row in (table["started"] | table["episode_over"]).nonzero()[0].tolist():
            self._returns[env_ids[row] - self._env_ids[0]] = 0
            self._lengths[env_ids[row] - self._env_ids[0]] = 0

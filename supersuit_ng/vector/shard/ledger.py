"""`Ledger`."""

import numpy as np

from ..batch.table import Table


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
        np.add(self._returns[places], table["rewards"], out=table["returns"])
        np.add(self._lengths[places], ~table["restarted"], out=table["lengths"])
        self.carry_on_from(env_ids, table)

    def carry_on_from(self, env_ids: list[int], table: Table) -> None:
        """Take the totals in these rows, or zeros where a new episode comes next."""
        places = self._places(env_ids)
        is_new = table["started"] | table["episode_over"]
        self._returns[places] = np.where(is_new[:, None], 0, table["returns"])
        self._lengths[places] = np.where(is_new, 0, table["lengths"])

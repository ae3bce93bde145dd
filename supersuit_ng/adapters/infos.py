"""Infos in Gymnasium's batched form: an array for each key, and `_key` for the rows with it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from ..spaces.values import Info


class InfoBatcher(VectorEnv):
    """It is a Gymnasium vector env only to have the method that batches."""

    def __init__(self, rows: int) -> None:
        self.num_envs = rows

    def __call__(self, infos: Iterable[tuple[int, dict[Any, Any]]]) -> dict[Any, Any]:
        """Batch the infos of some rows."""
        batched: Info = {}
        for row, info in infos:
            if info:
                self._add_info(batched, info, row)
        return batched

    def _add_info(self, vector_infos: Info, env_info: Info, env_num: int) -> Info:
        """In Gymnasium's own, the first value fixes the dtype, so 0 and 0.7 would give [0, 0]."""
        for key, value in env_info.items():
            column = vector_infos.get(key)
            is_numeric = isinstance(value, (int, float, np.generic, np.ndarray))
            if is_numeric and isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
                dtype = np.asarray(value).dtype
                if dtype.kind in "iuf" and not np.can_cast(dtype, column.dtype):
                    vector_infos[key] = column.astype(np.result_type(column, dtype))
        return super()._add_info(vector_infos, env_info, env_num)

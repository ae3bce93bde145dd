"""Infos in Gymnasium's batched form: an array for each key, and `_key` for the rows with it."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def batched_infos(infos: Iterable[tuple[int, dict[Any, Any]]], rows: int) -> dict[Any, Any]:
    """Batch the infos of some rows. Values that fit no one array of numbers stay objects."""
    columns: dict[Any, dict[int, Any]] = {}
    for row, info in infos:
        for key, value in info.items():
            columns.setdefault(key, {})[row] = value
    batched = {}
    for key, by_row in columns.items():
        batched[key] = _objects(by_row, rows) if key == "final_obs" else _column(by_row, rows)
        if f"_{key}" not in columns:
            batched[f"_{key}"] = np.zeros(rows, bool)
            batched[f"_{key}"][list(by_row)] = True
    return batched


def _column(by_row: dict[int, Any], rows: int) -> Any:
    values = list(by_row.values())
    if all([isinstance(value, dict) for value in values]):
        return batched_infos(by_row.items(), rows)
    is_numeric = all(isinstance(value, (int, float, np.number, np.ndarray)) for value in values)
    if not is_numeric or len({getattr(value, "shape", ()) for value in values}) > 1:
        return _objects(by_row, rows)
    stacked = np.array(values)
    column = np.zeros((rows, *stacked.shape[1:]), stacked.dtype)
    column[list(by_row)] = stacked
    return column


def _objects(by_row: dict[int, Any], rows: int) -> np.ndarray:
    column = np.full(rows, None, object)
    for row, value in by_row.items():
        column[row] = value
    return column

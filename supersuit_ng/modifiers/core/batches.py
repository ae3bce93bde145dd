"""Batches: the values of several slots, with a row for each.

A batch is an array, or a dict or tuple of batches. Values that nobody has needed to stack, because
they may be of any kind, stay a list.
"""

import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...spaces.tree import Path, with_part

_MISSING = object()
"""Stands for a key that one agent's dict lacks, and another's has."""


def rows_of(batch: Any, *_: object) -> list[Any]:
    """A batch as a list of single values, which may be views of it."""
    return batch if type(batch) is list else list(_rows(batch))


def _rows(batch: Any) -> Iterable[Any]:
    if not isinstance(batch, (dict, tuple)):
        return batch
    if not batch:
        return itertools.repeat(batch)
    if isinstance(batch, tuple):
        return zip(*map(_rows, batch), strict=False)
    return (
        {key: part for key, part in zip(batch, row, strict=True) if part is not _MISSING}
        for row in zip(*map(_rows, batch.values()), strict=False)
    )


def has_rows(batch: Any, count: int) -> bool:
    """Whether every part of a batch has that many rows."""
    if isinstance(batch, (dict, tuple)):
        parts = batch.values() if isinstance(batch, dict) else batch
        return all(has_rows(part, count) for part in parts)
    return np.iterable(batch) and operator.length_hint(batch) == count


def rewards_of(batch: Any, *_: object) -> list[Any]:
    """`rows_of`, with Python's floats in place of NumPy's."""
    return batch.tolist() if type(batch) is np.ndarray and batch.ndim == 1 else list(batch)


def opened(batch: Any) -> Any:
    """A list of dicts as a dict of lists, and likewise for tuples."""
    if type(batch) is not list:
        return batch
    if not isinstance(batch[0], Mapping):
        return tuple(map(list, zip(*batch, strict=True)))
    keys = dict.fromkeys(itertools.chain.from_iterable(batch))
    return {key: [row[key] if key in row else _MISSING for row in batch] for key in keys}  # noqa: SIM401


def has_gaps(batch: Any) -> bool:
    """Whether a part of an `opened` batch is missing in any row."""
    return type(batch) is list and any(row is _MISSING for row in batch)


def at_path(path: Path, function: Callable[..., Any], batch: Any, *arguments: Any) -> Any:
    """A batch in which `function(part, *arguments)` has replaced the part at `path`."""
    if not path:
        return function(batch, *arguments)
    parts = opened(batch)
    return with_part(parts, path[:1], at_path(path[1:], function, parts[path[0]], *arguments))


def concatenated(batches: Sequence[Any]) -> Any:
    """The rows of several batches as one. Where they are not alike, it has lists."""
    first = batches[0]
    if len(batches) == 1:
        return first
    forms = [
        (type(b), b.shape[1:], b.dtype) if type(b) is np.ndarray else _form(b) for b in batches
    ]
    if type(first) is list or forms.count(forms[0]) < len(forms):
        return [row for batch in batches for row in rows_of(batch)]
    if isinstance(first, dict):
        return {key: concatenated([batch[key] for batch in batches]) for key in first}
    if isinstance(first, tuple):
        return tuple(map(concatenated, zip(*batches, strict=True)))
    return np.concatenate(batches)


def _form(batch: Any) -> object:
    return set(batch) if isinstance(batch, dict) else (type(batch), len(batch))


def as_slots(numbers: Any) -> slice | np.ndarray:
    """Numbers as an index: a slice where they run on, which is faster and copies nothing."""
    numbers = np.asarray(numbers, np.intp)
    if len(numbers) and not np.count_nonzero(numbers[1:] - numbers[:-1] - 1):
        return slice(numbers.item(0), numbers.item(-1) + 1)
    return numbers


def numbers_of(slots: slice | np.ndarray) -> np.ndarray:
    """Undo `as_slots`."""
    return np.arange(slots.start, slots.stop) if isinstance(slots, slice) else slots

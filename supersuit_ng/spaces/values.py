"""Observations, actions and infos: their types, and copies of them."""

import copy
import sys
from collections import deque
from collections.abc import Container, Hashable, Mapping
from typing import Any

import numpy as np

Info = dict[str, Any]
ByAgent = dict[Any, Any]
StepResult = tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]
"""What a Parallel env's `step` returns."""
GymStepResult = tuple[Any, Any, bool, bool, Info]
ResetOptions = dict[str, Any] | None

_IMMUTABLE = frozenset({int, float, bool, str, type(None), np.int64, np.float32, np.float64})


def is_tensor(value: object) -> bool:
    """Whether it is a torch tensor, without importing torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def as_array(value: Any, dtype: Any = None) -> np.ndarray:
    """`np.asarray`, also for a tensor that needs a gradient or is on another device."""
    if type(value) is not np.ndarray and is_tensor(value):
        value = value.numpy(force=True)
    return np.asarray(value, dtype)


def copy_value(value: Any) -> Any:
    """Copy arrays, tensors and the built-in containers round them. Other objects are shared."""
    kind = type(value)
    if kind is np.ndarray:
        return value.copy()
    if kind is dict:
        return {key: copy_value(part) for key, part in value.items()}
    if kind in _IMMUTABLE:
        return value
    if kind is list or kind is tuple:
        return kind([copy_value(part) for part in value])
    if isinstance(value, dict):
        copied = copy.copy(value)
        for key, part in value.items():
            copied[key] = copy_value(part)
        return copied
    if isinstance(value, (np.ndarray, set, deque, bytearray)):
        return value.copy()
    if is_tensor(value):
        return value.clone()
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(copy_value, value))
    return value


def keep_value(value: object) -> Any:
    """Like `copy_value`, for what leaves a vector env: objects of any class are copied too."""
    if type(value) is dict:
        # Most infos are empty, and a call for each would cost more than the rest of a step.
        return {k: {} if type(v) is dict and not v else keep_value(v) for k, v in value.items()}
    if type(value) is np.ndarray or type(value) in _IMMUTABLE:
        return copy_value(value)
    try:
        return copy.deepcopy(value)
    except Exception:  # A handle, such as a lock or a file, has no contents to lose.
        return copy_value(value)


def are_same(first: Any, second: Any) -> bool:
    """Whether two nested values, such as observations or configs, are equal. NaN equals NaN."""
    if first is second:
        return True
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(are_same(first[k], second[k]) for k in first)
    if isinstance(first, (list, tuple)) and isinstance(second, (list, tuple)):
        return len(first) == len(second) and all(map(are_same, first, second))
    if isinstance(first, (Mapping, list, tuple)) or isinstance(second, (Mapping, list, tuple)):
        return False
    if np.shape(first) != np.shape(second):
        return False
    return bool(np.all(np.asarray((first == second) | ((first != first) & (second != second)))))


def without(entries: Mapping[Any, Any], keys: Container[Hashable]) -> dict[Any, Any]:
    """A new dict that lacks these keys."""
    return {key: value for key, value in entries.items() if key not in keys}

"""Classes and functions that a pickle can't name, such as a script's own."""

import contextlib
import pickle
import sys
import uuid
import weakref
from typing import Any

import cloudpickle

_ALWAYS_THERE = {"builtins", "numpy", "supersuit_ng.vector.shard.commands"}
_tokens: "weakref.WeakKeyDictionary[type, str]" = weakref.WeakKeyDictionary()


def _found_by_name(module: str, qualified_name: str) -> object:
    found: object = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found


def cannot_be_imported(kind: Any) -> bool:
    """Whether a class or a function is a script's own, or was defined in a function."""
    module = vars(kind).get("__module__") if isinstance(kind, type) else kind.__module__
    if not isinstance(module, str) or module in _ALWAYS_THERE:
        return False
    return module == "__main__" or _found_by_name(module, kind.__qualname__) is not kind


def describe_class(kind: type) -> tuple[str, str, bytes]:
    """Its token in this process, its name if it is a script's, and the class itself."""
    by_value = b""
    with contextlib.suppress(Exception):  # The script that loads it may well define it.
        by_value = cloudpickle.dumps(kind)
    name = kind.__qualname__ if kind.__module__ == "__main__" else ""
    return _tokens.setdefault(kind, uuid.uuid4().hex), name, by_value


def class_for(token: str, name: str, by_value: bytes) -> type:
    """The class that `describe_class` has described."""
    # Loading a class that this process has would cut its methods off from their globals.
    known = next((kind for kind, own in _tokens.items() if own == token), None)
    found = known or (_found_by_name("__main__", name) if name else None)
    if not isinstance(found, type) and not by_value:
        raise pickle.UnpicklingError(f"define the class {name} before you load this pickle")
    return found if isinstance(found, type) else pickle.loads(by_value)

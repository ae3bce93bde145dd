"""Optional dependencies, imported where they are used."""

import importlib
import sys
from typing import Any


def import_extra(module: str, extra: str, user: str) -> Any:
    """The module, or an `ImportError` that names the extra which brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{user} needs {module}, which comes with the extra '{extra}': in a clone of "
            f"supersuit_ng, run pip install '.[{extra}]'"
        ) from error


def is_instance(value: object, module: str, *classes: str) -> bool:
    """`isinstance` for an optional library's classes. It imports nothing."""
    found = (getattr(sys.modules.get(module), name, None) for name in classes)
    return isinstance(value, tuple(kind for kind in found if kind is not None))

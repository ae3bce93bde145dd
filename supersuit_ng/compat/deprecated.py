"""The error for names that SuperSuit had already replaced."""

import re
from collections.abc import Iterable


class DeprecatedWrapper(ImportError):
    """Raised for an older version of one of SuperSuit's names; it gives the present one.

    >>> try:
    ...     ss.action_lambda_v0
    ... except ss.DeprecatedWrapper as error:
    ...     print(error)
    action_lambda_v0 has been replaced by action_lambda_v1
    """


def error_for_missing(name: str, present: Iterable[str]) -> Exception:
    """What to raise for a name that the package lacks."""
    if asked := re.fullmatch(r"(\w+_v)(\d{1,3})", name):
        for candidate in sorted(present):
            version = candidate.removeprefix(asked[1])
            if version.isdigit() and int(version) > int(asked[2]):
                return DeprecatedWrapper(f"{name} has been replaced by {candidate}")
    return AttributeError(f"module 'supersuit_ng' has no attribute {name!r}")

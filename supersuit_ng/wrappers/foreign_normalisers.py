"""Other libraries' normalisers, whose statistics we can neither save nor freeze."""

import re
import warnings
from collections.abc import Iterable, Mapping

from .layers import Env, layers

_STATISTICS_NAME = re.compile("mean|rms")


def _keeps_statistics(layer: object) -> bool:
    held = getattr(layer, "__dict__", {})
    if re.search("normali[sz]", type(layer).__name__, re.IGNORECASE) and any(
        map(_STATISTICS_NAME.search, held)
    ):
        return True
    values = (next(iter(v.values()), None) if isinstance(v, Mapping) else v for v in held.values())
    return any({"mean", "var", "count"} <= getattr(v, "__dict__", {}).keys() for v in values)


def normalisers_among(stack: Iterable[object]) -> list[str]:
    """The names of the layers that seem to keep running statistics of their own."""
    return [type(layer).__name__ for layer in stack if _keeps_statistics(layer)]


def normalisers_in(env: Env) -> list[str]:
    """`normalisers_among` the wrappers of an env."""
    return normalisers_among(list(layers(env))[:-1])


def warn_of(names: list[str]) -> None:
    """Tell the caller of one of our checkpoint functions what it leaves out."""
    if names:
        warnings.warn(
            f"the running statistics of {', '.join(names)} are not supersuit_ng's, so they are "
            "not saved, loaded or frozen. Use ss.NormalizeObservation and ss.NormalizeReward, or "
            "see to them yourself",
            stacklevel=5,
        )

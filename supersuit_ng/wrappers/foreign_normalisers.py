"""Other libraries' normalisers, such as Gymnasium's and SB3's: finding, freezing, saving them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._util.extras import is_instance
from .layers import declares

_MOMENTS = ("mean", "var", "count")
_SWITCHES = {"update_running_mean": True, "training": True, "frozen": False}
"""The attributes by which a wrapper is told whether to learn, each with its value for yes."""
_BEFORE_PAUSE = "_switches_before_pause"


def _running_statistics(layer: object) -> dict[str, Any]:
    """The layer's objects like `RunningMeanStd`, by name. SB3 has a dict of them for a Dict."""
    held: dict[str, Any] = {}
    for name, value in getattr(layer, "__dict__", {}).items():
        if isinstance(value, Mapping):
            held |= {f"{name}[{key!r}]": part for key, part in value.items()}
        else:
            held[name] = value
    return {
        name: value
        for name, value in held.items()
        if set(_MOMENTS) <= getattr(value, "__dict__", {}).keys()
    }


def is_torchrl_normaliser(transform: object) -> bool:
    """Whether it is one of TorchRL's transforms that keep running statistics."""
    return is_instance(transform, "torchrl.envs", "VecNorm", "VecNormV2")


def is_normaliser(layer: object) -> bool:
    """Whether a wrapper is TorchRL's normaliser, or holds a `RunningMeanStd` as all others do."""
    return is_torchrl_normaliser(layer) or bool(_running_statistics(layer))


def settings_of(layer: object, names: Iterable[str]) -> dict[str, float]:
    """Those of these attributes that are numbers, less any by which it is frozen."""
    held = {name: vars(layer).get(name) for name in names if name not in _SWITCHES}
    return {name: value for name, value in held.items() if isinstance(value, (int, float))}


def has_state_dict(layer: object) -> bool:
    """Whether a layer has both methods itself, and does not read them from one inside it."""
    return declares(layer, "state_dict") and declares(layer, "load_state_dict")


def _switches(layer: object) -> dict[str, bool]:
    found = {name: learning for name, learning in _SWITCHES.items() if declares(layer, name)}
    return found if found and (has_state_dict(layer) or is_normaliser(layer)) else {}


def why_not_freezable(layer: object) -> str | None:
    """An error message, for a normaliser that has no switch that we know."""
    if _switches(layer) or not is_normaliser(layer):
        return None
    return (
        f"{type(layer).__name__} keeps running statistics, but can't be frozen. Give it an "
        "attribute `frozen` that it obeys, or use ss.NormalizeObservation and ss.NormalizeReward"
    )


def is_layer_frozen(layer: object) -> bool:
    """Whether a layer has a switch for its learning, and that is off."""
    return any(getattr(layer, name) != learning for name, learning in _switches(layer).items())


def set_layer_frozen(layer: object, frozen: bool) -> None:
    """Stop or resume a layer's learning, if it has a switch for that."""
    for name, learning in _switches(layer).items():
        setattr(layer, name, learning != frozen)


def pause_layer(layer: object) -> None:
    """Freeze a layer until `resume_layer`."""
    if switches := _switches(layer):
        vars(layer).setdefault(_BEFORE_PAUSE, {name: getattr(layer, name) for name in switches})
        set_layer_frozen(layer, True)


def resume_layer(layer: object) -> None:
    """Undo `pause_layer`."""
    for name, value in vars(layer).pop(_BEFORE_PAUSE, {}).items():
        setattr(layer, name, value)


class NormaliserState:
    """Gives a normaliser the `state_dict` and `load_state_dict` that it lacks."""

    def __init__(self, layer: Any) -> None:
        self._layer = layer

    def _fields(self) -> dict[str, tuple[Any, str]]:
        """The owner and the name of each attribute to save."""
        fields = {
            f"{name}.{moment}": (statistics, moment)
            for name, statistics in _running_statistics(self._layer).items()
            for moment in _MOMENTS
        }
        if "discounted_reward" in vars(self._layer):  # Gymnasium carries it over a reset.
            fields["discounted_reward"] = self._layer, "discounted_reward"
        return fields

    def state_dict(self) -> dict[str, Any]:
        """Each mean, variance and count."""
        return {key: getattr(owner, name) for key, (owner, name) in self._fields().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Replace them with others of the same shapes."""
        own = self.state_dict()
        if own.keys() != state.keys():
            raise ValueError(f"it has {list(state)}, not {list(own)}")
        for key, (owner, name) in self._fields().items():
            if np.shape(state[key]) != np.shape(own[key]) or not np.isfinite(state[key]).all():
                raise ValueError(f"{key} is not finite, or not of shape {np.shape(own[key])}")
            setattr(owner, name, state[key])

"""How long each layer of an env takes by itself, without the layers inside it."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..wrappers.layers import Env
from ..wrappers.modifier_wrapper import ModifierWrapper
from .sublayers import sublayers
from .trial import Trial

_WARM_UP_STEPS = 3


class _Stopwatch:
    """Gives all time to the innermost of the timed functions that is running."""

    def __init__(self, count: int) -> None:
        self.seconds = [0.0] * count
        self._inside = 0.0

    def timed(self, index: int, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            before = self._inside
            start = time.perf_counter()
            try:
                return function(*args, **kwargs)
            finally:
                elapsed = time.perf_counter() - start
                self.seconds[index] += elapsed - (self._inside - before)
                self._inside = before + elapsed

        return call

    def lap(self) -> list[float]:
        seconds = list(self.seconds)
        self.seconds[:] = [0.0] * len(seconds)
        return seconds


class _TimedHooks(dict[str, Any]):
    """Marks a modifier's hooks as timed. A change of its spaces gives it new ones."""


def _time_new_hooks(wrapper: ModifierWrapper, indices: dict[int, int], watch: _Stopwatch) -> None:
    for own in wrapper.registry.all_copies():
        if type(own.hooks) is not _TimedHooks:
            timed = partial(watch.timed, indices[own.position])
            own.hooks = _TimedHooks(
                {name: [*map(timed, hooks)] for name, hooks in own.hooks.items()}
            )
            wrapper.registry.selections.clear()


def seconds_by_layer(trial: Trial, env: Env, seed: int) -> np.ndarray:
    """`[steps, sublayers]`, for `trial.max_steps` steps of play, with the resets between them.

    What a wrapper does for all its modifiers is shared equally among them.
    """
    found = sublayers(env)
    watch = _Stopwatch(2 * len(found))  # First the sublayers' hooks, and then the layers.
    by_layer: dict[int, list[int]] = {}
    for index, sublayer in enumerate(found):
        by_layer.setdefault(id(sublayer.layer), []).append(index)
    wrappers = []
    for indices in by_layer.values():
        layer = found[indices[0]].layer
        for name in ("reset", "step", "observe"):
            if hasattr(type(layer), name):
                vars(layer)[name] = watch.timed(len(found) + indices[0], getattr(layer, name))
        if len(indices) > 1:
            wrappers.append(
                (layer, {layer.registry.position_of(found[i].step): i for i in indices})
            )

    laps = []
    place = None
    for _ in trial.turns(env, seed, _WARM_UP_STEPS + trial.max_steps):
        if place == (trial.seed, trial.step) or not trial.step:  # A reset goes with the next step.
            continue
        place = trial.seed, trial.step
        laps.append(watch.lap())
        for wrapper, positions in wrappers:
            _time_new_hooks(wrapper, positions, watch)
    hooks, own = np.split(np.array(laps[_WARM_UP_STEPS:] or laps or [watch.lap()]), 2, axis=1)
    for indices in by_layer.values():
        hooks[:, indices] += own[:, indices[:1]] / len(indices)
    return hooks

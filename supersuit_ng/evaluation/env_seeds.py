"""Giving a plain env back to its run, after `rollout` has played it with seeds of its own."""

import contextlib
import copy
import random
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from .._util.global_generators import global_states
from .._util.seeds import Seeds
from ..wrappers.layers import Env, bare_env, layers

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class _SeededReset:
    """Stands in for a layer's `reset` until that is called, and gives it a seed if it gets none."""

    def __init__(self, layer: Any, seed: int) -> None:
        self.seed = seed
        self._layer = layer
        self._assigned = vars(layer).get("reset")

    def __call__(self, seed: int | None = None, *args: Any, **kwargs: Any) -> Any:
        layer = self._layer
        if vars(layer).get("reset") is self:
            del layer.reset
            seed = self.seed if seed is None else seed
            if self._assigned is not None:
                layer.reset = self._assigned
        reset = self._assigned or type(layer).reset.__get__(layer)
        return reset(seed, *args, **kwargs) if args else reset(seed=seed, **kwargs)


def _generators(env: Env) -> dict[str, tuple[object, float]]:
    """Those of the bare env and of the objects that it holds, each with its next number."""
    bare = bare_env(env)
    found = {}
    for name, part in [("", bare), *vars(bare).items()]:
        held = {} if isinstance(part, Space) else getattr(part, "__dict__", {})
        for key, value in held.items():
            if type(value) in _GENERATORS:
                found[f"{name}.{key}"] = value, copy.deepcopy(value).random()
    return found


def _following_seed(env: Env, generators: dict[str, Any], states: dict[str, bytes]) -> int:
    """A seed from what the env's generators were, if they have been used since; else fresh."""
    now = _generators(env)
    used = [old[1] for name, old in generators.items() if old != now.get(name)]
    states_now = global_states()
    used = used or [old for name, old in states.items() if old != states_now[name]]
    return Seeds(zlib.crc32(repr(used).encode()) if used else None).env_seed()


@contextlib.contextmanager
def borrowed_env_seed(env: Env) -> Iterator[None]:
    """Whatever seeds `env` meanwhile, its next episodes then follow from the seed it had before."""
    waiting = vars(env).get("reset")
    generators = _generators(env)
    states = global_states()
    try:
        yield
    finally:
        if isinstance(waiting, _SeededReset):
            seed = waiting.seed
        else:
            seed = _following_seed(env, generators, states)
        for layer in layers(env):
            if not isinstance(vars(layer).get("reset"), _SeededReset):
                layer.reset = _SeededReset(layer, seed)

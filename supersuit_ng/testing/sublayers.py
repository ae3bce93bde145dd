"""An env as a list of layers from the inside out, with each of our modifiers as one."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..wrappers.aec import AECWrapper
from ..wrappers.base import Layer
from ..wrappers.gym import GymWrapper
from ..wrappers.layers import Env, layers
from ..wrappers.parallel import ParallelWrapper


class Sublayer(NamedTuple):
    """A layer's name, and how to get the env that ends with it."""

    name: str
    layer: Any
    modifiers: int | None = None
    """How many of the layer's modifiers to keep, if not all."""

    def env(self) -> Any:
        """This layer and all that is inside it."""
        if self.modifiers is None:
            return self.layer
        return type(self.layer)(self.layer.env, self.layer.registry.modifiers[: self.modifiers])


def sublayers(env: Env) -> list[Sublayer]:
    """The layers of `env`, the bare env first."""
    bare, *wrappers = reversed(list(layers(env)))
    found = [Sublayer(f"the bare env {type(bare).__name__}", bare)]
    for wrapper in wrappers:
        found += _sublayers_of(wrapper)
    return found


def _sublayers_of(wrapper: Any) -> Iterator[Sublayer]:
    steps = wrapper.steps_applied if isinstance(wrapper, Layer) else ()
    if type(wrapper) in (AECWrapper, ParallelWrapper, GymWrapper):
        for count, modifier in enumerate(steps[:-1], 1):
            yield Sublayer(type(modifier).__name__, wrapper, count)
    yield Sublayer(type(steps[-1] if steps else wrapper).__name__, wrapper)

"""An env as a list of layers from the inside out, with each of our modifiers as one."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .._util.descriptions import name_of
from ..checkpoint.learners import ModifierLearner
from ..modifiers.core.base import overrides
from ..wrappers.aec import AECWrapper
from ..wrappers.base import Layer
from ..wrappers.gym import GymWrapper
from ..wrappers.layers import Env, layers
from ..wrappers.parallel import ParallelWrapper


class Sublayer(NamedTuple):
    """A layer's name, and how to get the env that ends with it."""

    name: str
    layer: Any
    step: Any = None
    """The modifier or flow wrapper of ours that it stands for, if any."""
    modifiers: int | None = None
    """How many of the layer's modifiers to keep, if not all."""

    def title(self) -> str:
        """The layer's name, with any arguments."""
        return self.name if self.step is None else step_title(self.step)

    def env(self) -> Any:
        """This layer and all that is inside it, with what its modifiers have learned."""
        if self.modifiers is None:
            return self.layer
        whole = self.layer.registry
        env = type(self.layer)(self.layer.env, whole.modifiers[: self.modifiers])
        for own, original in zip(env.registry.modifiers, whole.modifiers, strict=False):
            if own.frozen and overrides(own, "state_dict"):
                ModifierLearner(env.registry, own).load(ModifierLearner(whole, original).entries())
        return env


def step_title(step: object) -> str:
    """A step's call, or only its name if it has no arguments."""
    return name_of(step) if repr(step) == f"{name_of(step)}()" else repr(step)


def sublayers(env: Env) -> list[Sublayer]:
    """The layers of `env`, the bare env first."""
    bare, *wrappers = reversed(list(layers(env)))
    found = [Sublayer(f"the bare env {type(bare).__name__}", bare)]
    for wrapper in wrappers:
        found += _sublayers_of(wrapper)
    return found


def _sublayers_of(wrapper: Any) -> Iterator[Sublayer]:
    steps = wrapper.steps_applied if isinstance(wrapper, Layer) else ()
    if not steps:
        yield Sublayer(type(wrapper).__name__, wrapper)
        return
    if type(wrapper) in (AECWrapper, ParallelWrapper, GymWrapper):
        for count, modifier in enumerate(steps[:-1], 1):
            yield Sublayer(type(modifier).__name__, wrapper, modifier, count)
    yield Sublayer(type(steps[-1]).__name__, wrapper, steps[-1])

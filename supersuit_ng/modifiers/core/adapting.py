"""Any kind of modifier as the `BatchModifier` that the engine runs."""

import inspect
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from ..._util.descriptions import is_built_in
from .base import BaseModifier
from .batch_modifier import BatchModifier
from .each_agent import PER_AGENT_HOOKS, EachAgent
from .each_env import EachEnv
from .joint import JointModifier
from .modifier import Modifier


def as_batch_modifier(modifier: BaseModifier) -> BatchModifier:
    """The modifier itself, or an adapter that runs copies of it."""
    if isinstance(modifier, Modifier):
        return EachAgent(modifier)
    if isinstance(modifier, JointModifier):
        return EachEnv(modifier)
    if not isinstance(modifier, BatchModifier):
        raise TypeError(f"expected a Modifier, not {modifier!r}; wrap() takes other wrappers too")
    if not is_built_in(modifier) or any(map(callable, vars(modifier).values())):
        _refuse_per_agent_hooks(modifier)
    return modifier


def by_wrapper(steps: Iterable[Any]) -> Iterator[list[Any]]:
    """Runs of modifiers that can share a wrapper. Any other step comes alone."""
    for can_share, group in itertools.groupby(steps, _can_share):
        run = list(group)
        yield from [run] if can_share else ([step] for step in run)


def _can_share(step: object) -> bool:
    return isinstance(step, BaseModifier) and not as_batch_modifier(step).sees_all_agents


def has_hook(step: object, name: str) -> bool:
    """Whether a step is a modifier, of any kind, that has that hook of a `BatchModifier`."""
    return isinstance(step, BaseModifier) and as_batch_modifier(step).has_hook(name)


def changes(step: object, name: str) -> bool:
    """Likewise, and whether that may change the values."""
    return isinstance(step, BaseModifier) and as_batch_modifier(step).changes(name)


def _refuse_per_agent_hooks(modifier: BatchModifier) -> None:
    """They would never be called."""
    for batch_hook, hooks in PER_AGENT_HOOKS.items():
        arguments = list(inspect.signature(getattr(BatchModifier, batch_hook)).parameters)[1:]
        for hook in hooks:
            method = getattr(modifier, hook, None)
            is_of_batches = hook == batch_hook and (hook != "reset" or _takes_slots(method))
            if callable(method) and not is_of_batches:
                raise TypeError(
                    f"{type(modifier).__name__} takes many agents at once, so its {hook} for one "
                    f"agent would be ignored. Override {batch_hook}({', '.join(arguments)}) instead"
                )


def _takes_slots(reset: object) -> bool:
    return callable(reset) and bool(inspect.signature(reset).parameters)

"""`wrap`, the one way in to all the wrappers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from ..modifiers.core.adapting import as_batch_modifier, by_wrapper
from ..modifiers.core.base import BaseModifier
from .aec import AECWrapper
from .flow.base import FlowWrapper
from .foreign_masks import mask_keeper_for
from .gym import GymWrapper
from .joint import AECJointWrapper
from .layers import Env, api_of
from .parallel import ParallelWrapper
from .specs import step_of

EnvT = TypeVar("EnvT")
WrapStep = Callable[[Any], Any]

WRAPPER_BY_API = {"AEC": AECWrapper, "Parallel": ParallelWrapper, "Gymnasium": GymWrapper}


class Wrappable(ABC):
    """What `wrap` takes besides envs: a vector env, which knows how to wrap itself."""

    @abstractmethod
    def _wrapped_in(self, steps: list[Any]) -> Any: ...


def wrap(env: EnvT, *steps: WrapStep | Sequence[Any]) -> EnvT:
    """Wrap an env of any API, or a vector env, in `steps`, innermost first. It keeps its kind.

    `RenderObservation` without a `shape`, and `AgentSlots` without spaces, may reset the env once
    while wrapping, to find those out.

    On what `vectorize` or `vectorize_turns` returns, modifiers run in this process, once a step for
    all envs. Running statistics are then one set for all envs, and count a step's samples before
    any is normalised. A step that needs the env itself, such as `FrameSkip`, is a `TypeError`. The
    result needs a reset.

    Args:
        env: An env or a vector env. It is not copied: stepping the result steps it.
        *steps: Each is one of this package's wrappers, a `Modifier` of your own, any `env -> env`
            callable, or a sequence of these. They are copied, so they can be used again.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.FrameSkip(2), ss.FrameStack(3))
    >>> env.reset(seed=0)[0].shape
    (12,)
    """
    if isinstance(env, Wrappable):
        return env._wrapped_in(list(_flat(steps)))  # noqa: SLF001
    api_of(env)
    wrapped: Any = env
    for run in by_wrapper(_flat(steps)):
        wrapped = (
            _attach(run, wrapped) if isinstance(run[0], BaseModifier) else _call(run[0], wrapped)
        )
    return wrapped


def wrap_from_spec(env: EnvT, modifiers: list[Any]) -> EnvT:
    """What `gymnasium.make` calls for one of our layers in a spec."""
    return wrap(env, list(map(step_of, modifiers)))


def _flat(steps: tuple[Any, ...]) -> Iterator[Any]:
    for given in steps:
        is_several = isinstance(given, Sequence) and not isinstance(given, str)
        for step in given if is_several else [given]:
            if isinstance(step, type) and issubclass(step, (BaseModifier, FlowWrapper)):
                name = step.__name__
                raise TypeError(f"wrap takes an instance: write {name}(...), with parentheses")
            if not callable(step):
                raise TypeError(
                    f"wrap takes wrappers, modifiers and env -> env callables, not {step!r}"
                )
            yield step


def _attach(modifiers: list[BaseModifier], env: Any) -> Any:
    first = as_batch_modifier(modifiers[0])
    if api_of(env) == "AEC" and first.sees_all_agents and first.has_hook("observations"):
        return AECJointWrapper(env, modifiers)
    return WRAPPER_BY_API[api_of(env)](env, modifiers)


def _call(step: Any, env: Env) -> Any:
    wrapped = step(env)
    if not isinstance(wrapped, Env):
        raise TypeError(f"{step!r} returned {wrapped!r}; a step of wrap must return an env")
    if found := mask_keeper_for(env, wrapped):
        holder, keeper = found
        holder.env = wrap(env, keeper)
    return wrapped

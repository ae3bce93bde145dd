"""`wrap`, the one way in to all the wrappers."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from ..modifiers.core.joint import JointModifier
from ..modifiers.core.modifier import BaseModifier, Modifier
from .aec import AECWrapper
from .env_views import several_agents_error
from .flow.base import FlowWrapper
from .gym import GymWrapper
from .joint import AECJointWrapper, ParallelJointWrapper
from .layers import Env, api_of
from .parallel import ParallelWrapper

EnvT = TypeVar("EnvT")
WrapStep = BaseModifier | Callable[[Any], Any]

_WRAPPER_BY_API = {"AEC": AECWrapper, "Parallel": ParallelWrapper, "Gymnasium": GymWrapper}
_JOINT_WRAPPER_BY_API = {"AEC": AECJointWrapper, "Parallel": ParallelJointWrapper}


def wrap(env: EnvT, *steps: WrapStep | Sequence[WrapStep]) -> EnvT:
    """Wrap an AEC, Parallel or Gymnasium env in `steps`, innermost first. It keeps its API.

    A step is one of this package's wrappers, a `Modifier` of your own, or any `env -> env`
    callable. A list of steps counts as its items. The steps are copied, so they can be used
    again. The env is not copied: stepping the result steps it. `RenderObservation` without a
    `shape`, and `AgentSlots` without spaces, may reset it once while wrapping, to find those out.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.FrameSkip(2), ss.FrameStack(3))
    >>> env.reset(seed=0)[0].shape
    (12,)
    """
    api_of(env)
    wrapped: Any = env
    for are_modifiers, run in itertools.groupby(_flat(steps), lambda s: isinstance(s, Modifier)):
        if are_modifiers:
            wrapped = _WRAPPER_BY_API[api_of(wrapped)](wrapped, list(run))
        else:
            for step in run:
                wrapped = _call(step, wrapped)
    return wrapped


def _flat(steps: tuple[Any, ...]) -> Iterator[Any]:
    for step in steps:
        yield from step if isinstance(step, (list, tuple)) else [step]


def _call(step: Any, env: Env) -> Any:
    if isinstance(step, JointModifier):
        if api_of(env) not in _JOINT_WRAPPER_BY_API:
            raise several_agents_error(type(step).__name__)
        return _JOINT_WRAPPER_BY_API[api_of(env)](env, step)
    if isinstance(step, type) and issubclass(step, (BaseModifier, FlowWrapper)):
        raise TypeError(f"wrap takes an instance: write {step.__name__}(...), with parentheses")
    if not callable(step):
        raise TypeError(f"wrap takes wrappers, modifiers and env -> env callables, not {step!r}")
    wrapped = step(env)
    if not isinstance(wrapped, Env):
        raise TypeError(f"{step!r} returned {wrapped!r}; a step of wrap must return an env")
    return wrapped

"""Giving the env of Stable-Baselines3's `EvalCallback` the statistics of the training env.

The callback copies only those of a `VecNormalize`. To pose as one would make off-policy models
fill their buffers from us, past any wrapper in between. So the adapter finds the callback.
"""

from collections.abc import Iterator
from typing import Any

from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from .._util.callers import variables_of_caller
from ..vector.base import VectorBase
from ..vector.outer_layers import vector_layers
from .evaluation_statistics import copy_statistics


def _evaluations(callback: Any) -> Iterator[EvalCallback]:
    if isinstance(callback, EvalCallback):
        yield callback
    for inner in (*getattr(callback, "callbacks", ()), getattr(callback, "callback", None)):
        if inner is not None:
            yield from _evaluations(inner)


def prepare_evaluations(venv: VectorBase) -> None:
    """Call it at the end of each step of `venv`, just before a model's callbacks see that step."""
    training = variables_of_caller("collect_rollouts")
    for evaluation in _evaluations(training.get("callback")):
        is_due = evaluation.eval_freq > 0 and (evaluation.n_calls + 1) % evaluation.eval_freq == 0
        if is_due and _runs_on(training["env"], venv):
            for target in _targets(evaluation.eval_env, venv):
                copy_statistics(venv, target, "EvalCallback's env")


def _runs_on(vec_env: object, venv: VectorBase) -> bool:
    innermost = vector_layers(vec_env)[-1]
    return isinstance(innermost, VectorBase) and innermost.is_view_of(venv)


def _targets(eval_env: Any, venv: VectorBase) -> list[Any]:
    *outer, innermost = vector_layers(eval_env)
    if isinstance(innermost, VectorBase):
        return [] if innermost.is_view_of(venv) else [innermost]
    if isinstance(outer[-1], DummyVecEnv):
        return outer[-1].envs
    if isinstance(outer[-1], SubprocVecEnv):
        raise ValueError(
            "EvalCallback's env needs the training env's running statistics, which can't reach a "
            "SubprocVecEnv. Build it with to_sb3(vectorize(...))"
        )
    return []

"""Finding the envs inside adapters, and inside other libraries' vector envs and wrappers."""

from functools import partial
from typing import Any

from gymnasium.vector import SyncVectorEnv

from .._util.extras import is_instance
from ..wrappers.layers import Env
from .base import VectorBase
from .env import VectorEnv, vectorize

SB3_VEC_ENVS = "stable_baselines3.common.vec_env"
SB3_CHANGE_NO_VALUE = ("VecCheckNan", "VecMonitor", "VecTransposeImage", "VecVideoRecorder")
"""A model's `predict` takes images either way round."""


def vector_layers(target: object) -> list[Any]:
    """`target` and what it holds, outermost first, down to a vector env of ours or else None."""
    found = [target]
    while not isinstance(found[-1], VectorBase | None):
        held = getattr(found[-1], "__dict__", {})
        base_env = held.get("_modules", {}).get("base_env")  # Of TorchRL's TransformedEnv.
        found.append(held.get("venv", held.get("env", base_env)))
    return found


def envs_held_by(layer: Any) -> list[Env]:
    """The envs of Stable-Baselines3's `DummyVecEnv` or Gymnasium's `SyncVectorEnv`; else none."""
    is_list = isinstance(layer, SyncVectorEnv) or is_instance(layer, SB3_VEC_ENVS, "DummyVecEnv")
    return list(layer.envs) if is_list else []


def borrowed_vector_env(envs: list[Env]) -> VectorEnv:
    """A vector env over these very envs, which stay their owner's to close."""
    return vectorize([partial(lambda own: own, env) for env in envs])

"""SuperSuit's names, thin, over the rest of the package.

`SB3VecEnvWrapper` is here too. It imports torch, so it is loaded only when it is asked for.
"""

from typing import TYPE_CHECKING

from .alias import alias_supersuit
from .vector import sb3_wrapper_class as _sb3_wrapper_class
from .vector_classes import (
    ConcatVecEnv,
    MakeCPUAsyncConstructor,
    MarkovVectorEnv,
    ProcConcatVec,
    SingleVecEnv,
    vec_env_args,
)

__all__ = [
    "ConcatVecEnv",
    "MakeCPUAsyncConstructor",
    "MarkovVectorEnv",
    "ProcConcatVec",
    "SingleVecEnv",
    "alias_supersuit",
    "vec_env_args",
]

if TYPE_CHECKING:
    from .sb3_wrapper import SB3VecEnvWrapper as SB3VecEnvWrapper
else:

    def __getattr__(name: str) -> object:
        if name != "SB3VecEnvWrapper":
            raise AttributeError(f"module 'supersuit_ng.compat' has no attribute {name!r}")
        return _sb3_wrapper_class()

"""`SB3VecEnvWrapper`. It is in a module of its own, because importing it imports torch."""

from abc import ABCMeta
from typing import Any

from .._util.arguments import whole_number
from ..adapters.sb3_statistics import with_statistics
from ..adapters.sb3_vec_env import SB3Adapter
from ..spaces.values import ResetOptions
from .vector_classes import ConcatVecEnv, MarkovVectorEnv, check_is_not_overridden


class _WithStatistics(ABCMeta):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return with_statistics(super().__call__(*args, **kwargs))


class SB3VecEnvWrapper(SB3Adapter, metaclass=_WithStatistics):
    """A `MarkovVectorEnv` or a `ConcatVecEnv` as a Stable-Baselines3 `VecEnv`.

    If running statistics shape the observations, it comes in a `VecNormalize`, as from `to_sb3`.
    """

    def __init__(self, venv: MarkovVectorEnv | ConcatVecEnv) -> None:
        if not isinstance(venv, (MarkovVectorEnv, ConcatVecEnv)):
            raise TypeError(
                "SB3VecEnvWrapper takes what pettingzoo_env_to_vec_env_v1 or concat_vec_envs_v1 "
                f"returns, not {venv!r}. Put Stable-Baselines3's own wrappers round the result"
            )
        check_is_not_overridden(venv)
        super().__init__(venv.rows)  # A subclass may step either, so both have one state.
        self.venv = venv
        if isinstance(venv, ConcatVecEnv):
            self.vec_envs = venv.vec_envs

    def reset(self, seed: int | None = None, options: ResetOptions = None) -> Any:
        """Reset all copies, also with SuperSuit's arguments. Copy i gets `seed + i`."""
        if seed is not None:
            first = whole_number("seed", seed, 0)
            self._seeds = [first + row // self.rows.width for row in range(self.num_envs)]
        if options is not None:
            self.set_options(options)
        return super().reset()

    def render(self, mode: str | None = None) -> Any:
        """The first env's frame, where Stable-Baselines3's own would tile one for each row."""
        return self.venv.render()

"""`SB3VecEnvWrapper`. It is in a module of its own, because importing it imports torch."""

from typing import Any

from ..adapters.sb3_vec_env import SB3Adapter
from .vector_classes import ConcatVecEnv, MarkovVectorEnv, check_is_not_overridden


class SB3VecEnvWrapper(SB3Adapter):
    """A `MarkovVectorEnv` or a `ConcatVecEnv` as a Stable-Baselines3 `VecEnv`."""

    def __init__(self, venv: MarkovVectorEnv | ConcatVecEnv) -> None:
        if not isinstance(venv, (MarkovVectorEnv, ConcatVecEnv)):
            raise TypeError(
                "SB3VecEnvWrapper takes what pettingzoo_env_to_vec_env_v1 or concat_vec_envs_v1 "
                f"returns, not {venv!r}. Put Stable-Baselines3's own wrappers round the result"
            )
        check_is_not_overridden(venv)
        super().__init__(venv.venv)
        self.venv = venv
        if isinstance(venv, ConcatVecEnv):
            self.vec_envs = venv.vec_envs

    def render(self, mode: str | None = None) -> Any:
        """The first env's frame, where Stable-Baselines3's own would tile one for each row."""
        return self.venv.render()

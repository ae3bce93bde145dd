"""Our running statistics as Stable-Baselines3's `VecNormalize`, its only hook for any."""

import inspect
import weakref
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize

from ..checkpoint.following import run_the_same_envs, statistics_of, take_statistics
from ..checkpoint.saving import freeze, load_state, save_state, unfreeze
from ..checkpoint.target import outline_of

_WITHOUT_IT = (
    "train on ss.to_sb3(venv, vec_normalize=False), and give any evaluation env its statistics "
    "with ss.follow_statistics(evaluation_env, training_env)"
)


class _Statistics(NamedTuple):
    """What `sync_envs_normalization` deep-copies from one env to another."""

    state: dict[str, Any]
    source: "weakref.ref[VecEnv]"


class SB3Statistics(VecNormalize):
    """A `VecNormalize` that changes no value. It has SB3's tools sync, freeze and save ours."""

    def __init__(self, venv: VecEnv) -> None:
        VecEnvWrapper.__init__(self, venv)
        self.norm_obs = False
        self.norm_reward = False
        self._is_read_directly = False
        """The last step was taken on this env itself, and not through a wrapper round it."""

    def __getstate__(self) -> dict[str, Any]:
        """With the envs, which `VecNormalize` leaves out."""
        return {name: value for name, value in vars(self).items() if name != "class_attributes"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, class_attributes=dict(inspect.getmembers(type(self))))

    def __repr__(self) -> str:
        # SB3 shows it when an evaluation env is not wrapped like the training env.
        return (
            "<the VecNormalize of supersuit_ng: build an evaluation env with ss.to_sb3 too, inside "
            f"the same wrappers; or {_WITHOUT_IT}>"
        )

    @property
    def training(self) -> bool:
        """Whether the running statistics learn. Setting it freezes or unfreezes them."""
        return not all(learner.is_frozen for learner in outline_of(self.venv).statistics())

    @training.setter
    def training(self, learns: bool) -> None:
        (unfreeze if learns else freeze)(self.venv)

    @property  # type: ignore[override]
    def ret_rms(self) -> _Statistics:
        """All running statistics. An env that is given another's takes them, and is frozen."""
        return _Statistics(statistics_of(self.venv), weakref.ref(self.venv))

    @ret_rms.setter
    def ret_rms(self, statistics: _Statistics) -> None:
        if not isinstance(statistics, _Statistics):
            raise TypeError(
                "the evaluation env has supersuit_ng's normalisers where the training env has "
                "Stable-Baselines3's. Wrap both in the same way"
            )
        source = statistics.source()
        if source is None or not run_the_same_envs(self.venv, source):
            take_statistics(self.venv, statistics.state)

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        observations: Any = self.venv.reset(*args, **kwargs)
        self.old_obs = observations
        return observations

    def step(self, actions: np.ndarray) -> Any:
        return self._kept(self.venv.step(actions), is_read_directly=True)

    def step_wait(self) -> Any:
        return self._kept(self.venv.step_wait(), is_read_directly=False)

    def _kept(self, result: Any, is_read_directly: bool) -> Any:
        self.old_obs, self.old_reward, *_ = result
        self._is_read_directly = is_read_directly
        return result

    def get_original_reward(self) -> np.ndarray:
        """An off-policy model fills its buffer from here, past any wrapper further out."""
        if not self._is_read_directly:
            raise ValueError(
                "an off-policy model would learn from this env past the wrapper round it. Leave "
                f"that wrapper out (VecMonitor is not needed), or {_WITHOUT_IT}"
            )
        return super().get_original_reward()

    def normalize_obs(self, obs: Any) -> Any:
        """As they are: what the model stores has been through our normalisers."""
        return obs

    def normalize_reward(self, reward: np.ndarray) -> np.ndarray:
        """Likewise."""
        return reward

    unnormalize_obs = normalize_obs
    unnormalize_reward = normalize_reward

    def save(self, save_path: str | PathLike[str]) -> None:
        """Write a checkpoint, for `load_state`."""
        save_state(self.venv, save_path)

    @staticmethod
    def load(load_path: str | PathLike[str], venv: Any) -> Any:
        """`load_state` into an env from `to_sb3`, which is returned."""
        load_state(venv, load_path)
        return venv


def with_statistics(env: VecEnv) -> VecEnv:
    """An adapter inside `SB3Statistics`, if running statistics shape what a policy sees."""
    return SB3Statistics(env) if outline_of(env).learns_observations else env

"""A vector env as Stable-Baselines3's `VecEnv`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from ..spaces.masks import mask_size
from ..vector.env import VectorEnv
from .limits import WarnOnce
from .rows import Rows


class SB3Adapter(VecEnv):
    """What `to_sb3` returns. `indices` are rows; an env is asked once for all of its rows."""

    def __init__(self, venv: VectorEnv) -> None:
        self._rows = rows = Rows(venv, "to_sb3")
        if venv.autoreset != "SameStep":
            raise ValueError(f"to_sb3 needs autoreset='SameStep', not {venv.autoreset!r}")
        self.venv: Any = venv
        self.envs, self._warn = venv.envs, WarnOnce()
        self._has_own_masks = all(venv.has_attr("action_masks"))
        super().__init__(rows.count, rows.observation_space, rows.action_space)
        self.metadata = {**venv.metadata, **self.metadata}

    def reset(self) -> Any:
        width = self._rows.width
        options = [own or None for own in self._options[::width]]
        env_ids = list(range(len(options)))
        observations, self.reset_infos = self._rows.reset(env_ids, self._seeds[::width], options)
        self._reset_seeds()
        self._reset_options()
        for info, alive in zip(self.reset_infos, self._rows.alive.tolist(), strict=True):
            info["alive"] = alive
        return observations

    def step_async(self, actions: Any) -> None:
        space = self.action_space
        if isinstance(space, Box) and space.dtype.kind != "f":  # SB3's policies give floats.
            actions = np.rint(actions)
        self._rows.send(actions)
        if not self._rows.alive.all():
            self._warn(
                "absent",
                "an agent is out of play, so its row is zeros until its env's episode ends. "
                "Stable-Baselines3 trains on such rows, and they skew VecNormalize and VecMonitor. "
                "Use ss.NormalizeObservation and ss.EpisodeStatistics inside the envs, or a "
                "trainer that heeds who acted",
            )

    def step_wait(self) -> Any:
        observations, rewards, terminations, truncations, infos, endings = self._rows.receive()
        alive, timed_out = self._rows.alive.tolist(), (truncations & ~terminations).tolist()
        for row, info in enumerate(infos):
            info["alive"], info["TimeLimit.truncated"] = alive[row], timed_out[row]
        for row, obs, reset_info in endings:
            infos[row]["terminal_observation"] = obs
            self.reset_infos[row] = {**reset_info, "alive": alive[row]}
        return observations, rewards.astype(np.float32), terminations | truncations, infos

    def close(self) -> None:
        self._rows.venv.close()

    def _row_numbers(self, indices: Any) -> Iterable[int]:
        if indices is None:
            return range(self.num_envs)
        return list(indices) if np.iterable(indices) else [indices]

    def _by_row(self, indices: Any, ask: Callable[[list[int]], list[Any]]) -> list[Any]:
        return self._rows.by_row(self._row_numbers(indices), ask)

    def _serves_masks(self) -> bool:
        """Whether `action_masks` is ours to answer, rather than a method of the env's own."""
        # Masks may turn up in the infos on any step. Until they do, every action is allowed.
        return mask_size(self.action_space) > 0 and not (
            self._has_own_masks and self._rows.width == 1
        )

    def has_attr(self, attr_name: str) -> bool:
        if attr_name == "render_mode" or (attr_name == "action_masks" and self._serves_masks()):
            return True
        return all(self._rows.venv.has_attr(attr_name))

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name == "render_mode":
            return [self._rows.venv.render_mode for _ in self._row_numbers(indices)]
        return self._by_row(indices, partial(self._rows.venv.get_attr, attr_name))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        def assign(env_ids: list[int]) -> list[int]:
            self._rows.venv.set_attr(attr_name, value, env_ids, create=True)  # As SB3's own do.
            return env_ids

        self._by_row(indices, assign)

    def env_method(
        self,
        method_name: str,
        *method_args: Any,
        indices: VecEnvIndices = None,
        **method_kwargs: Any,
    ) -> list[Any]:
        if method_name == "action_masks" and self._serves_masks():
            return self._rows.masks(self._row_numbers(indices))
        return self._rows.call(
            self._row_numbers(indices), method_name, *method_args, **method_kwargs
        )

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return self._rows.is_wrapped(self._row_numbers(indices), wrapper_class)

    def get_images(self) -> list[Any]:
        if self.render_mode != "rgb_array":
            return [None] * self.num_envs
        return self.env_method("render")

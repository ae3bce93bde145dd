"""A vector env as Stable-Baselines3's `VecEnv`."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from ..spaces.masks import mask_size
from ..vector.env import VectorEnv
from .rows import Rows


class SB3Adapter(VecEnv):
    """What `to_sb3` returns. `indices` are rows; an env is asked once for all of its rows."""

    def __init__(self, venv: VectorEnv) -> None:
        self._rows = rows = Rows(venv, "to_sb3")
        if venv.autoreset != "SameStep":
            raise ValueError(f"to_sb3 needs autoreset='SameStep', not {venv.autoreset!r}")
        self.venv: Any = venv
        self.pool, self._reach, self.envs = venv.pool, venv.reach, venv.envs
        self._has_own_masks = all(self._reach.has(self.pool.all_ids, "action_masks"))
        super().__init__(rows.count, rows.observation_space, rows.action_space)
        self.metadata = {**venv.metadata, **self.metadata}

    def reset(self) -> Any:
        width = self._rows.width
        options = [own or None for own in self._options[::width]]
        self.reset_infos = self._rows.reset(self.pool.all_ids, self._seeds[::width], options)
        self._reset_seeds()
        self._reset_options()
        for info, alive in zip(self.reset_infos, self._rows.alive().tolist(), strict=True):
            info["alive"] = alive
        return self._rows.observations()

    def step_async(self, actions: Any) -> None:
        self._rows.send(actions)

    def step_wait(self) -> Any:
        observations, rewards, terminations, truncations, infos, endings = self._rows.receive()
        alive, timed_out = self._rows.alive().tolist(), (truncations & ~terminations).tolist()
        for row, info in enumerate(infos):
            info["alive"], info["TimeLimit.truncated"] = alive[row], timed_out[row]
        for row, obs, reset_info in endings:
            infos[row]["terminal_observation"] = obs
            self.reset_infos[row] = {**reset_info, "alive": alive[row]}
        return observations, rewards.astype(np.float32), terminations | truncations, infos

    def close(self) -> None:
        self._rows.venv.close()

    def _row_numbers(self, indices: Any) -> Any:
        if indices is None:
            return range(self.num_envs)
        return list(indices) if np.iterable(indices) else [indices]

    def _by_row(self, indices: Any, ask: Any) -> list[Any]:
        return self._rows.by_row(self._row_numbers(indices), ask)

    def _serves_masks(self) -> bool:
        """Whether `action_masks` is ours to answer, rather than a method of the env's own."""
        if self._has_own_masks:
            return self._rows.width > 1 and self._rows.has_masks()
        # Masks may turn up in the infos on any step. Until they do, every action is allowed.
        return mask_size(self.action_space) > 0

    def has_attr(self, attr_name: str) -> bool:
        if attr_name == "render_mode" or (attr_name == "action_masks" and self._serves_masks()):
            return True
        return all(self._reach.has(self.pool.all_ids, attr_name))

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name == "render_mode":
            return [self._rows.venv.render_mode for _ in self._row_numbers(indices)]
        return self._by_row(indices, lambda env_ids: self._reach.get(env_ids, attr_name))

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        def assign(env_ids: list[int]) -> list[int]:
            self._reach.set(env_ids, attr_name, value, create=True)  # As SB3's own do.
            return env_ids

        self._by_row(indices, assign)

    def env_method(
        self, method_name: str, *method_args: Any, indices: Any = None, **method_kwargs: Any
    ) -> list[Any]:
        if method_name == "action_masks" and self._serves_masks():
            return self._rows.masks(self._row_numbers(indices))
        return self._by_row(
            indices, lambda ids: self._reach.call(ids, method_name, *method_args, **method_kwargs)
        )

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return self._by_row(indices, lambda ids: self._reach.is_wrapped(ids, wrapper_class))

    def get_images(self) -> list[Any]:
        if self.render_mode != "rgb_array":
            return [None] * self.num_envs
        return self.env_method("render")

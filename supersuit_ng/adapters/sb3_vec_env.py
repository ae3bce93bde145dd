"""A vector env as Stable-Baselines3's `VecEnv`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from ..spaces.masks import mask_size
from ..spaces.tree import put_rows
from ..spaces.values import Info, ResetOptions
from .blanks import has_black_death
from .limits import check_action_spaces, check_spaces, counts_from_zero
from .rows import Rows


class SB3Adapter(VecEnv):
    """What `to_sb3` returns. `indices` are rows; an env is asked once for all of its rows."""

    def __init__(self, rows: Rows) -> None:
        venv = rows.venv
        if venv.autoreset != "SameStep":
            raise ValueError(f"to_sb3 needs autoreset='SameStep', not {venv.autoreset!r}")
        check_action_spaces("to_sb3", venv, (Space,))
        check_spaces("to_sb3", venv, "observation", counts_from_zero, "Use Flatten")
        self.rows = rows
        self.venv: Any = venv
        self.envs = venv.envs
        self._has_own_masks = all(venv.has_attr("action_masks"))
        self._keeps_last_observations = any(venv.apply(has_black_death))
        super().__init__(rows.count, rows.observation_space, rows.action_space)
        self.metadata = {**venv.metadata, **self.metadata}

    def next_reset(self) -> tuple[list[int | None], list[ResetOptions]]:
        """Each env's seed and options: those of its first row."""
        width = self.rows.width
        return self._seeds[::width], [own or None for own in self._options[::width]]

    def reset(self) -> Any:
        seeds, options = self.next_reset()
        observations, self.reset_infos = self.rows.reset(list(range(len(seeds))), seeds, options)
        self._reset_seeds()
        self._reset_options()
        for info, alive in zip(self.reset_infos, self.rows.alive.tolist(), strict=True):
            info.setdefault("alive", alive)
        return observations

    def step_async(self, actions: Any) -> None:
        space = self.action_space
        if isinstance(space, Box) and space.dtype.kind != "f":  # SB3's policies give floats.
            actions = np.rint(actions)
        self.rows.send(actions)

    def step_wait(self) -> Any:
        step = self.rows.receive()
        observations, rewards, terminations, truncations, _, endings = step
        infos = step.listed_infos()
        alive = self.rows.alive.tolist()
        timed_out = (truncations & ~terminations).tolist()
        for row, info in enumerate(infos):
            info.setdefault("alive", alive[row])
            info["TimeLimit.truncated"] = timed_out[row]
        for row, obs, reset_info in endings:
            infos[row]["terminal_observation"] = obs
            self.reset_infos[row] = {"alive": alive[row], **reset_info}
        if not all(alive) and not self._keeps_last_observations:
            # With no flag on it, a last observation would be learned as a state that pays nothing.
            put_rows(self.observation_space, observations, ~self.rows.alive, self.rows.blank())
        if endings:
            self._report_episodes(infos, [ending.row for ending in endings])
        return observations, rewards.astype(np.float32), terminations | truncations, infos

    def _report_episodes(self, infos: list[Info], done_rows: list[int]) -> None:
        """As `Monitor` does, in every row: `evaluate_policy` waits for one that never played."""
        returns, lengths = self.rows.episode_totals()
        for row in done_rows:
            infos[row].setdefault("episode", {"r": returns.item(row), "l": lengths.item(row)})

    def close(self) -> None:
        self.rows.venv.close()

    def _row_numbers(self, indices: Any) -> Iterable[int]:
        if indices is None:
            return range(self.num_envs)
        return list(indices) if np.iterable(indices) else [indices]

    def _by_row(self, indices: Any, ask: Callable[[list[int]], list[Any]]) -> list[Any]:
        return self.rows.by_row(self._row_numbers(indices), ask)

    def _serves_masks(self) -> bool:
        """Whether `action_masks` is ours to answer, rather than a method of the env's own."""
        # Masks may turn up in the infos on any step. Until they do, every action is allowed.
        return mask_size(self.action_space) > 0 and not (
            self._has_own_masks and len(self.rows.venv.possible_agents) == 1
        )

    def has_attr(self, attr_name: str) -> bool:
        if attr_name == "render_mode" or (attr_name == "action_masks" and self._serves_masks()):
            return True
        return all(self.rows.venv.has_attr(attr_name))

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name == "render_mode":
            return [self.rows.venv.render_mode for _ in self._row_numbers(indices)]
        return self._by_row(indices, partial(self.rows.venv.get_attr, attr_name))

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        def assign(env_ids: list[int]) -> list[int]:
            self.rows.venv.set_attr(attr_name, value, env_ids, create=True)  # As SB3's own do.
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
            return self.rows.masks(self._row_numbers(indices))
        return self.rows.call(
            self._row_numbers(indices), method_name, *method_args, **method_kwargs
        )

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        rows = self._row_numbers(indices)
        if wrapper_class is Monitor:  # We do the same job.
            return [True for _ in rows]
        return self.rows.is_wrapped(rows, wrapper_class)

    def get_images(self) -> list[Any]:
        if self.render_mode != "rgb_array":
            return [None] * self.num_envs
        return self._by_row(None, self.rows.venv.render)

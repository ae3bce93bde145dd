"""A Gymnasium vector env as a `BatchedEnv`, which looks as if it never reset an env by itself."""

import itertools
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Space
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics

from ..._util.extras import is_instance
from ..._util.names import SOLE_AGENT
from ...spaces.tree import map_leaves, put_rows, rows_at
from ...spaces.values import Info, as_array
from ...wrappers.batched_env import BatchedEnv
from ...wrappers.foreign_normalisers import is_normaliser
from ..options import AUTORESET_MODES, Autoreset, autoreset_name
from ..outer_layers import vector_layers

_OF_AN_ENDING = ("final_obs", "final_info")


class GymnasiumBridge(BatchedEnv):
    """When the simulator resets an env, its first observation is kept until that is asked for."""

    possible_agents = (SOLE_AGENT,)

    def __init__(self, simulator: gymnasium.vector.VectorEnv) -> None:
        layers = vector_layers(simulator)
        if normalisers := list(filter(is_normaliser, layers)):
            raise ValueError(
                f"{type(normalisers[0]).__name__} could be neither frozen nor saved here. "
                "Leave it out, and wrap the result in ss.NormalizeObservation or ss.NormalizeReward"
            )
        if any(isinstance(layer, DictInfoToList) for layer in layers):
            raise ValueError("leave DictInfoToList out: `info.infos` has the infos as a list")
        self._keys_of_an_ending = [
            vars(layer)["_stats_key"]
            for layer in layers
            if isinstance(layer, RecordEpisodeStatistics)
        ]
        """That wrapper writes them beside the infos of the next episode."""
        bare = simulator.unwrapped
        self._is_ale = is_instance(bare, "ale_py.vector_env", "AtariVectorEnv")
        if self._is_ale and bare.batch_size != bare.num_envs:  # type: ignore[attr-defined]
            raise ValueError("ALE must step all its envs at once: leave out its batch_size")
        # All of ALE's instances share one `metadata`.
        declared = simulator.metadata.get("autoreset_mode", "NextStep")
        self.mode = autoreset_name(vars(bare).get("autoreset_mode", declared), AUTORESET_MODES)
        self._simulator = simulator
        self.num_envs = simulator.num_envs
        self.metadata = {k: v for k, v in simulator.metadata.items() if k != "autoreset_mode"}
        self.render_mode = simulator.render_mode
        self._is_over = np.zeros(self.num_envs, bool)
        self._has_restarted = np.zeros(self.num_envs, bool)
        """The envs that the last step has reset."""
        self._first: Any = None
        """What that step gave for them."""

    def refusals(self) -> dict[Autoreset, str]:
        """For each of our modes that the simulator's can't serve, the reason."""
        if self.mode != "NextStep":
            reason = (
                f"a simulator in {self.mode} mode would skip episodes with autoreset='NextStep'"
            )
            return {"NextStep": f"{reason}. Use 'SameStep' or 'Disabled'"}
        reason = (
            "a simulator in NextStep mode may not be able to reset only some envs, so it can only "
            "be played with autoreset='NextStep'. For rollout and most trainers, build it with "
            "autoreset_mode='SameStep', or give single envs to vectorize"
        )
        return {"SameStep": reason, "Disabled": reason}

    def observation_space(self, agent: Any) -> Space:
        return self._simulator.single_observation_space

    def action_space(self, agent: Any) -> Space:
        return self._simulator.single_action_space

    def reset(self, mask: np.ndarray, seed: int | None, options: Any) -> tuple[Any, Any]:
        env_ids = np.flatnonzero(mask).tolist()
        return self.reset_each(mask, [None if seed is None else seed + i for i in env_ids], options)

    def reset_each(self, mask: np.ndarray, seeds: Sequence[int | None], options: Any) -> Any:
        is_plain = not options and all(seed is None for seed in seeds)
        if is_plain and self._has_restarted[mask].all():
            observations, infos = self._first
        elif self.mode == "NextStep" and not mask.all():
            raise ValueError(
                "a simulator in NextStep mode can only be reset as a whole, and its autoresets "
                "take no options. Build it with autoreset_mode='SameStep'"
            )
        else:
            options = options if mask.all() else {**(options or {}), "reset_mask": mask}
            observations, infos = self._simulator.reset(
                seed=self._seed(mask, seeds), options=options
            )
        self._has_restarted[mask] = False
        self._is_over[mask] = False
        return {SOLE_AGENT: observations}, {SOLE_AGENT: _by_env(infos, self.num_envs)}

    def _seed(self, mask: np.ndarray, seeds: Sequence[Any]) -> Any:
        """The seeds as an int where that says the same, since not all simulators take a list."""
        if all(seed is None for seed in seeds):
            return None
        if self._is_ale:
            return np.array([-1 if seed is None else seed % 2**31 for seed in seeds])
        if (
            mask.all()
            and None not in seeds
            and list(seeds) == [seeds[0] + i for i in range(len(seeds))]
        ):
            return seeds[0]
        remaining = iter(seeds)
        return [next(remaining) if is_reset else None for is_reset in mask]

    def step(self, actions: dict[Any, Any]) -> tuple[Any, Any, Any, Any, Any]:
        if self.mode == "Disabled" and self._is_over.any():  # It would refuse to step them.
            self.reset(self._is_over.copy(), None, None)
        observations, rewards, terminated, truncated, infos = self._simulator.step(
            actions[SOLE_AGENT]
        )
        has_ended = (as_array(terminated) | as_array(truncated)).astype(bool)
        self._first = observations, infos
        by_env = _by_env(infos, self.num_envs)
        if self.mode == "NextStep":
            self._has_restarted = self._is_over
        elif self.mode == "SameStep":
            self._has_restarted = has_ended.copy()
            if has_ended.any():
                observations = self._with_last_observations(observations, infos, has_ended)
                late = {key: infos[key] for key in self._keys_of_an_ending if key in infos}
                first = {k: v for k, v in infos.items() if k not in late and not _is_mask(k, late)}
                self._first = self._first[0], first
                last = _by_env(infos.get("final_info", infos) | late, self.num_envs)
                choices: Any = itertools.zip_longest(has_ended, last, by_env, fillvalue={})
                by_env = [final if is_last else own for is_last, final, own in choices]
        self._is_over = has_ended
        return {SOLE_AGENT: observations}, rewards, terminated, truncated, {SOLE_AGENT: by_env}

    def _with_last_observations(self, observations: Any, infos: Info, has_ended: np.ndarray) -> Any:
        if "final_obs" not in infos:
            raise ValueError("the simulator is in SameStep mode, but its infos have no 'final_obs'")
        observations = map_leaves(lambda part: as_array(part).copy(), observations)
        for env_id in np.flatnonzero(has_ended).tolist():
            last = rows_at(infos["final_obs"], env_id)
            put_rows(self._simulator.single_observation_space, observations, env_id, last)
        return observations

    def render(self, env_id: int) -> Any:
        frames = self._simulator.render()
        return None if frames is None else frames[env_id]

    def close(self) -> None:
        self._simulator.close()


def _by_env(infos: Info, num_envs: int) -> list[Info]:
    """Gymnasium's dict of batches, each with a mask under `_key`, as a list; empty if all are."""
    keys = [key for key in infos if key not in _OF_AN_ENDING and not _is_mask(key, infos)]
    rows: list[Info] = [{} for _ in range(num_envs if keys else 0)]
    for key in keys:
        value = infos[key]
        is_nested = isinstance(value, dict)
        column = (_by_env(value, num_envs) or [{}] * num_envs) if is_nested else value
        for env_id in np.flatnonzero(infos.get(f"_{key}", np.ones(num_envs))).tolist():
            rows[env_id][key] = column[env_id]
    return rows


def _is_mask(key: object, infos: Info) -> bool:
    return isinstance(key, str) and key.startswith("_") and key[1:] in infos

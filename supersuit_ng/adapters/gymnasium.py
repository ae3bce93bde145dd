"""`to_gymnasium`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector import VectorEnv as GymnasiumVectorEnv
from gymnasium.vector.utils import batch_space

from .._util.arguments import seed_or_none
from ..spaces.values import Info, ResetOptions
from ..vector.env import VectorEnv
from ..wrappers.layers import Env, layer_with
from .infos import batched_infos
from .rows import Rows, RowStep


class RowsVectorEnv(GymnasiumVectorEnv):
    """A Gymnasium `VectorEnv` over rows, less `reset` and `step`. Results are by row."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.venv = rows.venv
        self.envs = rows.venv.envs
        self.num_envs = rows.count
        self.single_observation_space = self.observation_space = rows.observation_space
        self.single_action_space = self.action_space = rows.action_space
        self.render_mode = rows.venv.render_mode
        self.autoreset_mode = AutoresetMode(rows.venv.autoreset)
        self.metadata = {**rows.venv.metadata, "autoreset_mode": self.autoreset_mode}

    def __del__(self) -> None:
        """Gymnasium 1.2's would close the vector env, which its owner may still be using."""

    def _by_row(self, ask: Callable[[list[int]], list[Any]]) -> tuple[Any, ...]:
        return tuple(self.rows.by_row(range(self.num_envs), ask))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """An attribute of each row's env."""
        return self._by_row(lambda env_ids: self.venv.get_attr(name, env_ids))

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute. A list or tuple has a value for each row; an env takes its first."""
        if not isinstance(values, (list, tuple)):
            self.venv.set_attr(name, values, create=True)
            return
        if len(values) != self.num_envs:
            raise ValueError(f"{len(values)} values were given for {self.num_envs} rows")
        for env_id, value in enumerate(values[:: self.rows.width]):
            self.venv.set_attr(name, value, [env_id], create=True)

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method once in each env. As in Gymnasium, any other attribute is read."""
        if not callable(getattr(self.envs[0], name)):
            return self.get_attr(name)
        return tuple(self.rows.call(range(self.num_envs), name, *args, **kwargs))

    def close_extras(self, **_: Any) -> None:
        self.venv.close()


class GymnasiumAdapter(RowsVectorEnv):
    """What `to_gymnasium` returns."""

    def __init__(self, venv: VectorEnv) -> None:
        super().__init__(Rows(venv, "to_gymnasium"))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: Any = None, options: ResetOptions = None) -> tuple[Any, Info]:
        width = self.rows.width
        env_ids = list(range(self.venv.num_envs))
        if options is not None and "reset_mask" in options:
            # Not popped from the caller's dict: wrappers round this one need to see it too.
            options = dict(options)
            env_ids = self._masked_envs(options.pop("reset_mask"))
            options = options or None  # Then those of `set_reset_options` hold.
        if np.ndim(seed) == 0:
            first = seed_or_none(seed)
            super().reset(seed=first)
            seed = [None if first is None else first + row for row in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise ValueError(f"{len(seed)} seeds were given for {self.num_envs} rows")
        seeds = [seed[env_id * width] for env_id in env_ids]
        observations, infos = self.rows.reset(env_ids, seeds, [options] * len(env_ids))
        rows = [env_id * width + place for env_id in env_ids for place in range(width)]
        return observations, self._batched(zip(rows, infos, strict=True))

    @property
    def np_random_seed(self) -> Any:
        """That of each row's env, as in `SyncVectorEnv`; None for an env that has none."""
        ask = partial(self.venv.apply, partial(_attribute_or_none, "np_random_seed"))
        return self._by_row(ask)

    def _masked_envs(self, mask: Any) -> list[int]:
        mask = np.asarray(mask)
        if mask.dtype != bool or mask.shape != (self.num_envs,) or not mask.any():
            raise ValueError(f"reset_mask must be {self.num_envs} bools, some true, not {mask}")
        by_env = mask.reshape(-1, self.rows.width)
        if split := np.flatnonzero(by_env.any(axis=1) != by_env.all(axis=1)).tolist():
            raise ValueError(f"reset_mask splits the rows of envs {split}, which reset as a whole")
        return np.flatnonzero(by_env[:, 0]).tolist()

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        return self._result(self.rows.step(actions))

    def step_async(self, actions: Any) -> None:
        """Start a step."""
        self.rows.send(actions)

    def step_wait(self) -> tuple[Any, Any, Any, Any, Info]:
        """Finish the step."""
        return self._result(self.rows.receive())

    def _result(self, step: RowStep) -> tuple[Any, Any, Any, Any, Info]:
        observations, rewards, terminations, truncations, infos, endings = step
        for row, obs, reset_info in endings:
            infos[row] = {"final_obs": obs, "final_info": infos[row], **reset_info}
        return (
            observations,
            rewards,
            terminations,
            truncations,
            self._batched(sorted(infos.items())),
        )

    def _batched(self, infos: Iterable[tuple[int, Info]]) -> dict[str, Any]:
        batched = batched_infos(infos, self.num_envs)
        if self.venv.api != "Gymnasium" and "alive" not in batched:
            batched["alive"] = self.rows.alive.copy()
            batched["_alive"] = np.ones(self.num_envs, bool)
        return batched

    def render(self) -> tuple[Any, ...]:
        return self._by_row(self.venv.render)


def _attribute_or_none(name: str, env: Env) -> Any:
    return getattr(layer_with(env, name), name, None)


def to_gymnasium(venv: VectorEnv) -> GymnasiumAdapter:
    """Show a vector env as a Gymnasium `VectorEnv`, with a row for each agent of each env.

    Each agent's done flag waits until its whole env finishes, still tells termination from
    truncation, and comes with its last info. `info["alive"]` says whether the agent acts next,
    unless the env has that key itself. The agents need equal spaces. An env takes the seed of its
    first row, and a `reset_mask` must cover all of an env's rows or none. The autoreset mode is
    `venv`'s; Gymnasium's observation wrappers refuse "SameStep".

    For Gymnasium envs the results are those of `SyncVectorEnv`, so there is no "alive". Two
    things differ. Actions and last observations have their space's dtype. Infos keep their values:
    0 and 0.7 are batched as floats, and arrays of unequal shapes as objects.

    Args:
        venv: What `vectorize` returns, which may be wrapped.

    >>> envs = ss.to_gymnasium(ss.vectorize(pettingzoo.make("parallel", "classic/rps-v2"), 3))
    >>> envs.num_envs, envs.reset(seed=0)[1]["alive"].tolist()
    (6, [True, True, True, True, True, True])
    """
    return GymnasiumAdapter(venv)

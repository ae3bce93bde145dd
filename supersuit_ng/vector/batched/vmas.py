"""A VMAS env as a `BatchedEnv`."""

import contextlib
import random
import sys
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from ...spaces.tree import ordered_dict_space
from ...spaces.values import as_array
from ...wrappers.batched_env import BatchedEnv


class VmasBridge(BatchedEnv):
    """It keeps the simulator's generators, which VMAS has once for all simulators."""

    render_mode = "rgb_array"

    def __init__(self, simulator: Any) -> None:
        if simulator.max_steps is not None and not simulator.terminated_truncated:
            raise ValueError(
                "this VMAS env mixes its time limit into `done`, which would be learned as a real "
                "ending. Build it with terminated_truncated=True"
            )
        self._simulator = simulator
        self.num_envs = simulator.num_envs
        self.possible_agents = [agent.name for agent in simulator.agents]
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / simulator.world.dt)}
        self._generators = list(simulator.vmas_random_state)
        # Those are the last simulator's. What this one's seed has left is its first episode.
        start = b"".join(as_array(own.state.pos).tobytes() for own in simulator.world.entities)
        with self._own_generators():
            simulator.seed(zlib.crc32(start))

    @contextlib.contextmanager
    def _own_generators(self) -> Iterator[None]:
        shared = self._simulator.vmas_random_state
        others = list(shared)
        shared[:] = self._generators
        torch = sys.modules["torch"]
        users = torch.get_rng_state(), np.random.get_state(), random.getstate()
        try:
            yield
        except BaseException:  # VMAS would leave its own in place of the user's.
            torch.set_rng_state(users[0])
            np.random.set_state(users[1])
            random.setstate(users[2])
            raise
        finally:
            self._generators = list(shared)
            shared[:] = others

    def _by_agent(self, values: Any) -> dict[str, Any]:
        if self._simulator.dict_spaces:
            return values
        return dict(zip(self.possible_agents, values, strict=True))

    def observation_space(self, agent: str) -> spaces.Space:
        return _converted(self._by_agent(self._simulator.observation_space)[agent])

    def action_space(self, agent: str) -> spaces.Space:
        return _converted(self._by_agent(self._simulator.action_space)[agent])

    def reset(self, mask: np.ndarray, seed: int | None, options: Any) -> tuple[Any, Any]:
        if options:
            raise ValueError(f"VMAS takes no reset options, so {options!r} would be ignored")
        simulator = self._simulator
        with self._own_generators():
            if seed is not None:
                simulator.seed(seed % 2**32)
            if mask.all():
                simulator.reset(return_observations=False)
            else:
                for env_id in np.flatnonzero(mask).tolist():
                    simulator.reset_at(env_id, return_observations=False)
            # A scenario's infos would still be those of the last step.
            (observations,) = simulator.get_from_scenario(True, False, False, False)
        return self._by_agent(observations), {}

    def step(self, actions: dict[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        as_tensor = sys.modules["torch"].from_numpy  # VMAS would make floats of discrete actions.
        tensors = [as_tensor(actions[agent]) for agent in self.possible_agents]
        with self._own_generators():
            observations, rewards, *flags, infos = self._simulator.step(tensors)
        terminated, truncated = flags if len(flags) == 2 else (flags[0], False)
        observations, rewards, infos = map(self._by_agent, (observations, rewards, infos))
        return observations, rewards, terminated, truncated, infos

    def render(self, env_id: int) -> Any:
        with self._own_generators():
            return self._simulator.render(mode="rgb_array", env_index=env_id)

    def close(self) -> None:
        if self._simulator.viewer is not None:
            self._simulator.viewer.close()


def _converted(space: Any) -> spaces.Space:
    """One of old gym's spaces as Gymnasium's."""
    old = sys.modules["gym"].spaces
    if isinstance(space, old.Dict):
        return ordered_dict_space({key: _converted(part) for key, part in space.items()})
    if isinstance(space, old.Discrete):
        return spaces.Discrete(space.n)
    if isinstance(space, old.MultiDiscrete):
        return spaces.MultiDiscrete(space.nvec)
    return spaces.Box(space.low, space.high, space.shape, space.dtype)

"""`BatchedEnv`, and how to know a simulator of many envs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Space

from .._util.extras import is_instance


class BatchedEnv(ABC):
    """A simulator of your own that steps all its envs at once, for `vectorize_batched`.

    It is the Parallel API with a leading axis. Values are dicts by agent, of anything that NumPy
    can read, with a row for each env. One array of rewards or flags counts for all agents. Infos
    may be `{}`, and masks are `infos[agent]["action_mask"]`.

    It never resets an env by itself. Once an agent has a flag, its later values are ignored until
    the env's reset, so flags may stay up. Its actions are then zero, or the nearest in its space.

    >>> class Race(ss.BatchedEnv):
    ...     num_envs = 3
    ...     possible_agents = ["runner"]
    ...     place = np.zeros((3, 1), np.float32)
    ...     def observation_space(self, agent):
    ...         return gymnasium.spaces.Box(0, 9, (1,))
    ...     def action_space(self, agent):
    ...         return gymnasium.spaces.Discrete(3)
    ...     def reset(self, mask, seed, options):
    ...         self.place[mask] = 0
    ...         return {"runner": self.place}, {}
    ...     def step(self, actions):
    ...         self.place[:, 0] += actions["runner"]
    ...         has_won = self.place[:, 0] >= 2
    ...         return {"runner": self.place}, has_won, has_won, False, {}
    >>> venv = ss.vectorize_batched(Race())
    >>> _ = venv.reset(seed=0)
    >>> venv.step({"runner": [0, 1, 2]})[1]["runner"].tolist()
    [0.0, 0.0, 1.0]
    """

    num_envs: int
    """How many envs it steps."""
    possible_agents: Sequence[Any]
    """The agents of each env. All are in play after a reset."""
    state_space: Space | None = None
    """The space of one env's state, if it has a `state`."""
    metadata: Mapping[str, Any] = {}
    """As for any env. A video takes its "render_fps"."""
    render_mode: str | None = None
    """Set it to "rgb_array" if `render` gives pixels."""

    @abstractmethod
    def observation_space(self, agent: Any) -> Space:
        """The space of an agent's observation in one env."""

    @abstractmethod
    def action_space(self, agent: Any) -> Space:
        """The space of an agent's action in one env."""

    @abstractmethod
    def reset(self, mask: np.ndarray, seed: int | None, options: Any) -> tuple[Any, Any]:
        """Start new episodes where `mask` is true, and give observations and infos.

        Only those rows are read. The first call is for all envs.
        """

    @abstractmethod
    def step(self, actions: dict[Any, Any]) -> tuple[Any, Any, Any, Any, Any]:
        """Step all envs. Gives observations, rewards, terminations, truncations and infos."""

    def state(self) -> Any:
        """The global state of each env, for `state=True`."""
        raise NotImplementedError(
            "this simulator has no state(). In place of state=True, pass state='observations' or "
            "a function of the simulator"
        )

    def render(self, env_id: int) -> Any:
        """What one env shows."""
        raise NotImplementedError(f"{type(self).__name__} has no render(env_id)")

    def close(self) -> None:
        """Free what it holds."""

    def reset_each(self, mask: np.ndarray, seeds: Sequence[int | None], options: Any) -> Any:
        """`reset`, with a seed for each masked env. Override it if each has its own generator."""
        given = [seed for seed in seeds if seed is not None]
        return self.reset(mask, _one_seed(given) if given else None, options)


def _one_seed(seeds: list[int]) -> int:
    """The seed from which those were counted up, or else one that depends on them all."""
    if seeds == list(range(seeds[0], seeds[0] + len(seeds))):
        return seeds[0]
    return int(np.random.SeedSequence(seeds).generate_state(1)[0]) % 2**31


def is_vmas(simulator: object) -> bool:
    """Whether it is what `vmas.make_env` gives."""
    return is_instance(simulator, "vmas.simulator.environment", "Environment")


def advice_for_simulator(value: object) -> str:
    """For the end of an error message, if something that is no env is a simulator of many."""
    if isinstance(value, BatchedEnv | gymnasium.vector.VectorEnv) or is_vmas(value):
        return ". It steps many envs at once, so give it to vectorize_batched first"
    return ""

"""`vectorize_turns`: many AEC envs, each at its own player's turn."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from .._util.arguments import one_of
from ..spaces.values import ByAgent
from .base import SteppedBase
from .batch.actions import ActionReader, Leaves
from .factories import Factories
from .options import Options, autoreset_name
from .pool import EnvPool
from .shard.turn_runner import TurnRunner


@dataclass(slots=True)
class Turn:
    """What a `TurnVectorEnv` returns: a row for each env, with agents in `possible_agents` order.

    Rewards and flags tell of the step just taken. The rest is the turn to play, which after
    `episode_over` belongs to the next episode.

    >>> with ss.vectorize_turns(lambda: pettingzoo.make("aec", "classic/tictactoe-v3"), 2) as venv:
    ...     turn = venv.reset(seed=0)
    >>> turn.players.tolist(), turn.action_masks.shape, turn.rewards.shape
    ([0, 0], (2, 9), (2, 2))
    """

    env_ids: np.ndarray
    players: np.ndarray
    """Who is to move, as an index into `possible_agents`; -1 in an env that awaits a reset."""
    observations: Any
    """What that player sees."""
    action_masks: np.ndarray | None
    """Its mask as int8: all ones if the env gives none, and None if actions aren't discrete."""
    infos: list[dict[str, Any]]
    """Its info."""
    rewards: np.ndarray
    """`[envs, agents]`: all that every player was paid since the last step."""
    terminations: np.ndarray
    truncations: np.ndarray
    episode_over: np.ndarray
    final_observations: list[ByAgent | None]
    """The last observation of each agent that ended on this step, or None if none did."""
    final_infos: list[ByAgent | None]
    restarted: np.ndarray
    """Whether the env was lost with its worker and built anew."""


class TurnVectorEnv(SteppedBase):
    """What `vectorize_turns` returns. It has `VectorEnv`'s `send`, `recv`, `call` and so on.

    >>> with ss.vectorize_turns(lambda: pettingzoo.make("aec", "classic/tictactoe-v3"), 2) as venv:
    ...     _ = venv.reset(seed=0)
    ...     venv.step([4], env_ids=[1]).players.tolist()
    [1]
    """

    def __init__(self, pool: EnvPool, autoreset: str) -> None:
        super().__init__(pool, autoreset)
        self._spaces = pool.layout.blocks[0].spaces
        self._reader = ActionReader(self._spaces.action)

    def observation_space(self, agent: Hashable = None) -> Space:
        """The observation space of one row, which is the same for all agents."""
        return self._spaces.observation

    def action_space(self, agent: Hashable = None) -> Space:
        """The action space of one row, which is the same for all agents."""
        return self._spaces.action

    def reset(self, seed: Any = None, options: Any = None, env_ids: Any = None) -> Turn:
        """Reset all envs, or `env_ids`. Env i gets `seed + i`; a list gives each its own."""
        return self.reset_envs(seed, options, env_ids)

    def step(self, actions: Any, env_ids: Any = None) -> Turn:
        """Play one action in each env, or in each of `env_ids`, for whoever is to move there."""
        return self.step_with(self.autoreset, actions, env_ids)

    def read_actions(self, actions: Any, env_ids: list[int]) -> Leaves:
        read = self._reader.read(actions, (len(env_ids),), "the players", None)
        return {path: array.copy() for path, array in read.items()}

    def observations(self, rows: Any) -> Any:
        """The latest observations of these rows of the pool's table."""
        return self.pool.table.read_space("observations", self._spaces.observation, rows)

    def results(self, env_ids: list[int], reports: list[Any]) -> Turn:
        table, rows = self.pool.table, self.pool.rows(env_ids)
        infos, final_observations, final_infos = map(list, zip(*reports, strict=True))
        copied = "players", "rewards", "terminations", "truncations", "episode_over", "restarted"
        return Turn(
            env_ids=np.array(env_ids),
            observations=self.observations(rows),
            action_masks=table.read("action_masks", rows) if table["action_masks"].size else None,
            infos=infos,
            final_observations=final_observations,
            final_infos=final_infos,
            **{name: table.read(name, rows) for name in copied},
        )


def vectorize_turns(
    make_env: Any,
    num_envs: int | None = None,
    num_workers: int = 0,
    *,
    autoreset: Any = "SameStep",
    **options: Any,
) -> TurnVectorEnv:
    """Run `num_envs` AEC envs as one, each at its own player's turn, so that no row idles.

    Dead steps happen inside, and so do resets unless `autoreset` is "Disabled". Every reward is
    paid once, the loser's too. The agents need equal spaces. `make_env`, `num_workers` and the
    `options` (`timeout`, `on_failure`, `backend` and so on) are those of `vectorize`.

    >>> with ss.vectorize_turns(lambda: pettingzoo.make("aec", "classic/tictactoe-v3"), 2) as venv:
    ...     turn = venv.reset(seed=0)
    ...     while not turn.episode_over.any():
    ...         turn = venv.step(turn.action_masks.argmax(axis=1))
    >>> turn.rewards.tolist()
    [[1.0, -1.0], [1.0, -1.0]]
    """
    mode = one_of("vectorize_turns' autoreset", autoreset_name(autoreset), ("SameStep", "Disabled"))
    factories = Factories.given(make_env, num_envs)
    return TurnVectorEnv(EnvPool(TurnRunner, factories, Options(num_workers, **options)), mode)

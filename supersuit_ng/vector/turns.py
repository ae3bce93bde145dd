"""`vectorize_turns`: many AEC envs, each at its own player's turn."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from gymnasium.spaces import Space
from gymnasium.vector import AutoresetMode

from ..spaces.masks import allow_all, mask_size, nested_masks
from ..spaces.tree import children
from ..spaces.values import ByAgent, ResetOptions, copy_value
from .base import SteppedBase
from .events import Event, Events
from .factories import Factories
from .info import episode_returns, states_in
from .masks import flat_masks_of
from .options import Autoreset, OptionArguments, Options, autoreset_name
from .pool import EnvIds, EnvPool, Seed
from .shard.env_shard import ShardSpec
from .shard.global_state import StateSource, checked_source
from .shard.turn_runner import NOBODY, TurnRunner
from .tables.actions import ActionConverter, Actions
from .tables.casting import read_space
from .wrapping.layer import VectorLayer
from .wrapping.turn_layer import TurnVectorLayer

_AUTORESET_MODES: tuple[Autoreset, ...] = ("SameStep", "Disabled")
_OF_THE_STEP = ("env_ids", "rewards", "terminations", "truncations", "episode_over", "restarted")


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
    """Which env each row is."""
    players: np.ndarray
    """Who is to move, as an index into `possible_agents`; -1 in an env that awaits a reset."""
    observations: Any
    """What that player sees."""
    action_masks: Any
    """Its flat mask as int8, nested like the actions: all ones if the env gives none, and None
    for actions that aren't discrete. Where nobody is to move, it has only the first action.
    Beyond 2**24 choices, it is a read-only view of ones."""
    infos: list[dict[str, Any]]
    """Its info."""
    rewards: np.ndarray
    """`[envs, agents]`: all that every player was paid since the last step."""
    terminations: np.ndarray
    """`[envs, agents]`: who was terminated on this step."""
    truncations: np.ndarray
    """`[envs, agents]`: who was truncated on this step."""
    episode_over: np.ndarray
    """Whether the env's episode ended on this step."""
    final_observations: list[ByAgent | None]
    """The last observation of each agent that ended on this step, or None if none did."""
    final_infos: list[ByAgent | None]
    """Their last infos, likewise."""
    restarted: np.ndarray
    """Whether the env was lost with its worker and built anew."""
    state: Any
    """With `state=`, the batched state at the turn to play."""
    next_state: Any
    """The state that this step led to, before any autoreset."""
    episode_returns: np.ndarray
    """`[envs, agents]`: the episode's totals where `episode_over`, as in `VectorInfo`."""


class TurnVectorEnv(SteppedBase[Turn]):
    """What `vectorize_turns` returns. A step plays one action in each env, for whoever is to move.

    It has `VectorEnv`'s `send`, `recv`, `call` and so on.

    >>> with ss.vectorize_turns(lambda: pettingzoo.make("aec", "classic/tictactoe-v3"), 2) as venv:
    ...     _ = venv.reset(seed=0)
    ...     venv.step([4], env_ids=[1]).players.tolist()
    [1]
    """

    _autoreset_modes = _AUTORESET_MODES

    def __init__(self, pool: EnvPool, layers: Sequence[VectorLayer], autoreset: Autoreset) -> None:
        super().__init__(pool, layers, autoreset)
        self._spaces = self._outermost.layout.blocks[0].spaces
        self._reader = ActionConverter(self._spaces.action)

    def _with_layer(self, steps: Sequence[Any], depth: int) -> Any:
        layer = TurnVectorLayer(self._pool, self._outermost, steps, depth)
        return TurnVectorEnv(self._pool, [*self._layers, layer], self.autoreset)

    def observation_space(self, agent: Hashable = None) -> Space:
        """The observation space of one row, which is the same for all agents."""
        return self._spaces.observation

    def action_space(self, agent: Hashable = None) -> Space:
        """The action space of one row, which is the same for all agents."""
        return self._spaces.action

    def reset(
        self, seed: Seed = None, options: ResetOptions = None, env_ids: EnvIds = None
    ) -> Turn:
        """Reset all envs, or `env_ids`. Env i gets `seed + i`; a list gives each its own."""
        return self._reset(seed, options, env_ids)

    def _read_actions(self, actions: Any, env_ids: list[int]) -> Actions:
        read = self._reader.read(actions, (len(env_ids),), "the players", None)
        if (place := self._reader.first_outside(read, lambda: True)) is not None:
            raise self._reader.outside_error(read, place, f"the player in env {env_ids[place[0]]}")
        return {(0, path): array.copy() for path, array in read.items()}

    def _masks(self, now: Event, agents: np.ndarray) -> Any:
        space = self._spaces.action
        flat = flat_masks_of(now, 0, self._spaces, agents, now["players"] != NOBODY)
        if flat is None:
            return allow_all(space, (len(agents),), np.int8) if mask_size(space) else None
        masks = flat.astype(np.int8)
        return nested_masks(space, masks) if children(space) else masks

    def _unpack(self, events: Events) -> Turn:
        layout = self._outermost.layout
        now = events.after_resets([*layout.observation_columns, "players", "infos", "method_masks"])
        step = events.before_resets([*_OF_THE_STEP, "last_observations", "last_infos"])
        agents = layout.agent_array[now["players"]]
        return Turn(
            players=now["players"].copy(),
            observations=read_space(now, 0, self._spaces.observation),
            action_masks=self._masks(now, agents),
            infos=[
                copy_value(own[a]) if own else {}
                for own, a in zip(now["infos"], agents, strict=True)
            ],
            final_observations=[own and copy_value(own) for own in step["last_observations"]],
            final_infos=[own and copy_value(own) for own in step["last_infos"]],
            state=states_in(events, events.after_resets),
            next_state=states_in(events, events.before_resets),
            episode_returns=episode_returns(events),
            **{name: step[name].copy() for name in _OF_THE_STEP},
        )


def vectorize_turns(
    make_env: Any,
    num_envs: int | None = None,
    num_workers: int = 0,
    *,
    autoreset: Autoreset | AutoresetMode = "SameStep",
    state: StateSource = False,
    **options: Unpack[OptionArguments],
) -> TurnVectorEnv:
    """Run `num_envs` AEC envs as one, each at its own player's turn, so that no row idles.

    The `step(None)` of finished agents happens inside, and so do resets unless `autoreset` is
    "Disabled". Every reward is paid once, the loser's too. The agents need equal spaces.

    Args:
        make_env: A function that builds an AEC env, a list of them, or an env to copy.
        num_envs: As for `vectorize`.
        num_workers: How many worker processes to use; with 0 the envs run in this one.
        autoreset: "SameStep" or "Disabled".
        state: As for `vectorize`.
        **options: `timeout`, `on_failure`, `backend` and the others of `vectorize`.

    >>> with ss.vectorize_turns(lambda: pettingzoo.make("aec", "classic/tictactoe-v3"), 2) as venv:
    ...     turn = venv.reset(seed=0)
    ...     while not turn.episode_over.any():
    ...         turn = venv.step(turn.action_masks.argmax(axis=1))
    >>> turn.rewards.tolist()
    [[1.0, -1.0], [1.0, -1.0]]
    """
    mode = autoreset_name(autoreset, _AUTORESET_MODES)
    factories = Factories.given(make_env, num_envs)
    spec = ShardSpec({"AEC": TurnRunner}, factories, checked_source(state))
    return TurnVectorEnv(EnvPool(spec, Options(num_workers, **options)), (), mode)

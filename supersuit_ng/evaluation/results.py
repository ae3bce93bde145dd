"""What a rollout reports."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(slots=True)
class Transition:
    """One step of one env, for `rollout`'s `recorder`. Values have no batch dimension.

    They are keyed as the policy's are, by agent or group. In a turn-based env, observations and
    actions are those of the `player`, and rewards and flags are by agent.

    >>> steps = []
    >>> _ = ss.rollout(gymnasium.make("CartPole-v1"), num_episodes=1, recorder=steps.append)
    >>> steps[3].step, float(steps[3].rewards["agent_0"]), steps[-1].episode_over
    (3, 1.0, True)
    """

    episode: int
    step: int
    env_id: int
    player: Hashable | None
    observations: Any
    actions: Any
    rewards: dict[Hashable, Any]
    terminations: dict[Hashable, Any]
    truncations: dict[Hashable, Any]
    next_observations: Any
    infos: dict[Any, Any]
    episode_over: bool
    restarted: bool
    """The episode was lost with its worker. It does not count, and is played again."""
    policy_seconds: float
    """This transition's share of the time in the policy since the previous ones."""
    env_seconds: float
    """Its share of the time in the envs, resets included."""


@dataclass(repr=False)
class RolloutResult:
    """Each agent's `returns` and the `lengths`, as arrays in episode order, and the timings.

    Printed, it is a table of means and standard errors, which are NaN for a single episode.

    >>> result = ss.rollout(pettingzoo.make("aec", "classic/tictactoe-v3"), num_episodes=10)
    >>> (result.returns["player_1"] + result.returns["player_2"]).tolist() == [0] * 10
    True
    """

    returns: dict[Hashable, np.ndarray]
    lengths: np.ndarray
    policy_seconds: float = 0.0
    env_seconds: float = 0.0

    def __repr__(self) -> str:
        rows = [(f"return of {agent}", values) for agent, values in self.returns.items()]
        rows.append(("length", self.lengths))
        count, width = len(self.lengths), max(len(name) for name, _ in rows)
        lines = [f"{f'{count} episodes':{width}}  {'mean':>10}  {'std. error':>10}"]
        for name, values in rows:
            error = values.std(ddof=1) / math.sqrt(count) if count > 1 else math.nan
            lines.append(f"{name:{width}}  {values.mean():10.3f}  {error:10.3f}")
        lines.append(
            f"{self.policy_seconds:.2f} s in the policy, {self.env_seconds:.2f} s in the envs"
        )
        return "\n".join(lines)

"""What a rollout reports."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._util.html import element, table
from .._util.names import MOST_LISTED, agent_type


@dataclass(slots=True)
class PolicyContext:
    """What `rollout(..., context=True)` tells a policy, in the form of its batch of observations.

    >>> def policy(observations, context):
    ...     return context.action_masks.argmax(axis=1)
    >>> game = pettingzoo.make("aec", "classic/tictactoe-v3")
    >>> ss.rollout(game, policy, num_episodes=1, context=True).lengths.tolist()
    [7]
    """

    active: Any
    """Bool: the rows on which this policy's move counts. Update a memory only there."""
    action_masks: Any
    """Bool: the legal actions, as in `VectorInfo`."""
    state: Any
    """`[num_envs, ...]`, if the vector env was built with `state=`; else None."""


@dataclass(slots=True)
class Transition:
    """One step of one env, for `rollout`'s `recorder`. Values have no batch dimension.

    They are by agent or group, as the policy's are. In a turn-based env, observations and
    actions are those of the `player`, and rewards and flags are by agent. `next_observations` and
    `infos` are the next player's, or at the end of a game the `player`'s last.

    >>> steps = []
    >>> _ = ss.rollout(gymnasium.make("CartPole-v1"), num_episodes=1, recorder=steps.append)
    >>> steps[3].step, float(steps[3].rewards["agent_0"]), steps[-1].episode_over
    (3, 1.0, True)
    """

    episode: int
    """The episode's number, from 0."""
    step: int
    """The step's number within the episode, from 0."""
    env_id: int
    """The env that played it."""
    player: Hashable | None
    """In a turn-based env, who moved; else None."""
    observations: Any
    """What the policy saw."""
    actions: Any
    """What it chose."""
    rewards: dict[Any, Any]
    """What each agent was paid."""
    terminations: dict[Any, Any]
    """Who was terminated on this step."""
    truncations: dict[Any, Any]
    """Who was truncated on this step."""
    next_observations: Any
    """What the step led to, before any reset."""
    infos: dict[Any, Any]
    """The infos of the step."""
    episode_over: bool
    """Whether this was the episode's last step."""
    restarted: bool
    """The episode was lost with its worker. It does not count, and is played again."""
    policy_seconds: float
    """This transition's share of the time in the policy since the previous ones."""
    env_seconds: float
    """Its share of the time in the envs, resets included."""
    state: Any
    """The state before the step, if the vector env was built with `state=`."""
    next_state: Any
    """The state after the step, likewise."""
    acted: dict[Any, Any]
    """Whether each agent's action counted."""
    action_masks: Any
    """Bool: the legal actions for `observations`."""
    final_observations: dict[Any, Any] | None
    """In a turn-based env: the last observation of every agent that ended on this step."""
    final_infos: dict[Any, Any] | None
    """Their last infos, likewise."""


@dataclass(repr=False)
class RolloutResult:
    """Each agent's `returns` and the `lengths`, as arrays in episode order, and the timings.

    Printed, or in a notebook, it is a table of means and standard errors, which are NaN for a
    single episode. Of many agents, it shows the mean of each type.

    >>> result = ss.rollout(pettingzoo.make("aec", "classic/tictactoe-v3"), num_episodes=10)
    >>> (result.returns["player_1"] + result.returns["player_2"]).tolist() == [0] * 10
    True
    """

    returns: dict[Any, np.ndarray]
    """Each agent's sum of rewards in each episode, as the outermost wrapper gives them."""
    lengths: np.ndarray
    """The steps of each episode."""
    policy_seconds: float
    """The time spent in the policy."""
    env_seconds: float
    """The time spent in the envs."""
    raw_returns: dict[Any, np.ndarray]
    """Those of `EpisodeStatistics` if the stack has one, and else the same as `returns`."""
    rewards_changed_by: list[str]
    """The wrappers whose change to the rewards is in `raw_returns` too."""
    final_infos: list[dict[Any, dict[str, Any]]] = field(default_factory=list)
    """For each episode, the last info of each agent. It is empty for one that never joined."""
    all_same_game: bool = False
    """There were several episodes, and all had the same observations, actions and rewards."""

    def _means_and_errors(self) -> list[tuple[str, str, str]]:
        rows = _rows("return", self.returns)
        if any(not np.allclose(self.raw_returns[a], own) for a, own in self.returns.items()):
            rows += _rows("raw return", self.raw_returns)
        rows.append(("length", self.lengths))
        return [(name, f"{values.mean():.3f}", f"{_error(values):.3f}") for name, values in rows]

    def _notes(self) -> list[str]:
        notes = [f"{self.policy_seconds:.2f} s in the policy, {self.env_seconds:.2f} s in the envs"]
        if self.all_same_game:
            notes.append(
                f"All {len(self.lengths)} episodes were the same game, so the errors mean nothing. "
                "Vary the games with RandomOpening, or let the policies sample."
            )
        if self.rewards_changed_by:
            notes.append(
                f"Not the env's own returns: {', '.join(self.rewards_changed_by)} changed "
                "the rewards. Put EpisodeStatistics further in."
            )
        return notes

    def _header(self) -> tuple[str, str, str]:
        return f"{len(self.lengths)} episodes", "mean", "std. error"

    def __repr__(self) -> str:
        rows = [self._header(), *self._means_and_errors()]
        width = max(len(name) for name, _, _ in rows)
        lines = [f"{name:{width}}  {mean:>10}  {error:>10}" for name, mean, error in rows]
        return "\n".join(lines + self._notes())

    def _repr_html_(self) -> str:
        notes = [element("p", note) for note in self._notes()]
        return element("div", table(self._header(), self._means_and_errors(), "lrr"), *notes)


def _error(values: np.ndarray) -> float:
    return values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else math.nan


def _rows(title: str, returns: dict[Any, np.ndarray]) -> list[tuple[str, np.ndarray]]:
    if len(returns) <= MOST_LISTED:
        return [(f"{title} of {agent}", values) for agent, values in returns.items()]
    by_type: dict[Any, list[np.ndarray]] = {}
    for agent, values in returns.items():
        by_type.setdefault(agent_type(agent), []).append(values)
    if len(by_type) > MOST_LISTED:
        by_type = {"all": list(returns.values())}
    return [
        (f"{title} of {kind} ({len(own)} agents)", np.mean(own, axis=0))
        for kind, own in by_type.items()
    ]

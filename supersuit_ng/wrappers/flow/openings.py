"""`NoopReset` and `RandomOpening`, which play the first moves of each episode."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Space

from ..._util.arguments import whole_number
from ..._util.names import SOLE_AGENT
from ...spaces.bounds import as_member, blank
from ...spaces.fitting import summable
from ...spaces.masks import allows, random_action
from ...spaces.values import ByAgent, GymStepResult, Info, ResetOptions
from ..layers import Env, metadata_of, possible_agents_of, space_of
from .aec_base import CountingAECFlow
from .base import FlowWrapper, GymFlow, StepSum
from .warmup import ParallelWarmup, reset_until_playable


class GymOpening(GymFlow["Opening"]):
    """An `Opening` on a Gymnasium env."""

    _unpaid = 0.0

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> tuple[Any, Info]:
        obs = info = None

        def attempt_reset(seed: int | None) -> bool:
            nonlocal obs, info
            obs, info = self._reset_inner(seed, options)
            self._unpaid = 0.0
            for _ in range(self._flow._draw_count(self._rng)):
                mask = self._reader.mask(SOLE_AGENT, obs, info)
                action = self._flow._move(SOLE_AGENT, self.action_space, mask, self._rng)
                if action is None:
                    break
                obs, reward, terminated, truncated, info = self._reader.step(action)
                self._unpaid = self._unpaid + summable(reward)
                if terminated or truncated:
                    return False
            return True

        reset_until_playable(self, attempt_reset, seed)
        return obs, info or {}

    def step(self, action: Any) -> GymStepResult:
        obs, reward, terminated, truncated, info = self._reader.step(action)
        unpaid = self._unpaid
        self._unpaid = 0.0
        return obs, summable(reward) + unpaid, terminated, truncated, info


class ParallelOpening(ParallelWarmup["Opening"]):
    """An `Opening` on a Parallel env."""

    def _warm_up(self, steps: StepSum) -> None:
        env = self._reader
        for _ in range(self._flow._draw_count(self._rng)):
            actions = {}
            for agent in env.agents:
                mask = env.mask(agent, steps.observations.get(agent), steps.infos.get(agent))
                actions[agent] = self._flow._move(agent, self.action_space(agent), mask, self._rng)
            if not actions or any(action is None for action in actions.values()):
                return
            steps.add(env.step(actions))

    def _step_outer(self, steps: StepSum, actions: ByAgent) -> None:
        steps.add(self._reader.step(actions))


class AECOpening(CountingAECFlow["Opening"]):
    """An `Opening` on an AEC env."""

    def _start_episode(self, seed: int | None, options: ResetOptions) -> None:
        def attempt_reset(seed: int | None) -> bool:
            self._reset_episode(seed, options)
            env = self._reader
            count = self._flow._draw_count(self._rng)
            counts_rounds = self._flow._counts_rounds or metadata_of(self).get("is_parallelizable")
            moves = 0
            while self._can_move:
                agent = env.agent_selection
                if (self._turns[agent] if counts_rounds else moves) >= count:
                    break
                mask = env.mask_in_turn(agent)
                action = self._flow._move(agent, self.action_space(agent), mask, self._rng)
                if action is None:
                    break
                self._step_inner(action)
                moves += 1
            return self._can_move

        reset_until_playable(self, attempt_reset, seed)


class Opening(FlowWrapper, ABC):
    """Chooses the moves with which each episode starts."""

    layer_by_api: ClassVar = {
        "AEC": AECOpening,
        "Parallel": ParallelOpening,
        "Gymnasium": GymOpening,
    }
    _counts_rounds = False
    """In a game of turns: whether the count is of each agent's moves, and not of all together."""

    @abstractmethod
    def _draw_count(self, rng: np.random.Generator) -> int: ...

    @abstractmethod
    def _move(self, agent: Hashable, space: Space, mask: Any, rng: np.random.Generator) -> Any:
        """An agent's next action, or None to end the opening."""


class NoopReset(Opening):
    """Start each episode with 1 to `max_noops` steps in which every agent does nothing.

    The no-ops stop early at a mask that forbids it. Rewards earned in them are paid with the first
    step, and an agent that ends in them is told so then. If the episode ends in them, the env is
    reset again, up to 100 times.

    Args:
        max_noops: The most no-ops that an episode starts with; 0 for none.
        noop_action: The action that does nothing; by default the one nearest zero.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.NoopReset(1))
    >>> _ = env.reset(seed=0)
    >>> env.step(1)[1]
    2.0
    """

    _counts_rounds = True

    def __init__(self, max_noops: int = 30, noop_action: Any = None) -> None:
        self.max_noops = whole_number("NoopReset's max_noops", max_noops, 0)
        self.noop_action = noop_action

    def __call__(self, env: Env) -> Any:
        layer = super().__call__(env)
        for agent in possible_agents_of(env) or ():
            self.noop(agent, space_of(env, "action", agent))
        return layer

    def _draw_count(self, rng: np.random.Generator) -> int:
        return int(rng.integers(1, self.max_noops + 1)) if self.max_noops else 0

    def _move(self, agent: Hashable, space: Space, mask: Any, rng: np.random.Generator) -> Any:
        noop = self.noop(agent, space)
        return noop if mask is None or allows(space, mask, noop) else None

    def noop(self, agent: Hashable, space: Space) -> Any:
        """The action with which `agent` does nothing."""
        noop = blank(space) if self.noop_action is None else as_member(space, self.noop_action)
        if noop is None:
            raise ValueError(
                f"NoopReset's noop_action {self.noop_action!r} is not in the space {space} of "
                f"agent {agent!r}. Give one that is"
            )
        return noop


class RandomOpening(Opening):
    """Start each episode with some random legal moves, so that fixed policies play varied games.

    The moves follow from the reset's seed. Rewards earned in them are paid with the first step, and
    an agent that ends in them is told so then. If the episode ends in them, the env is reset again,
    up to 100 times.

    Args:
        moves: In a game of turns, those of all players together. In a Parallel env, or an AEC env
            that has a Parallel form, steps in which all act.

    >>> game = ss.wrap(pettingzoo.make("aec", "classic/tictactoe-v3"), ss.RandomOpening(3))
    >>> game.reset(seed=0)
    >>> game.agent_selection, int(game.last()[0]["action_mask"].sum())
    ('player_2', 6)
    """

    def __init__(self, moves: int) -> None:
        self.moves = whole_number("RandomOpening's moves", moves, 0)

    def _draw_count(self, rng: np.random.Generator) -> int:
        return self.moves

    def _move(self, agent: Hashable, space: Space, mask: Any, rng: np.random.Generator) -> Any:
        return random_action(space, mask, rng)

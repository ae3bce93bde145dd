"""`NoopReset`."""

import itertools
from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Space

from ..._util.arguments import whole_number
from ..._util.names import SOLE_AGENT
from ...spaces.bounds import as_member, blank
from ...spaces.fitting import summable
from ...spaces.values import ByAgent, GymStepResult, Info, ResetOptions
from ..layers import Env, possible_agents_of, space_of
from .aec_base import CountingAECFlow
from .base import FlowWrapper, GymFlow, StepSum
from .warmup import ParallelWarmup, reset_until_playable


class GymNoopReset(GymFlow["NoopReset"]):
    """`NoopReset` on a Gymnasium env."""

    _unpaid = 0.0

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> tuple[Any, Info]:
        obs = info = None

        def attempt_reset(seed: int | None) -> bool:
            nonlocal obs, info
            (obs, info), self._unpaid = self._reset_inner(seed, options), 0.0
            for _ in range(self._flow.draw_count(self._rng)):
                noop = self._flow.noop(SOLE_AGENT, self.action_space)
                if not self._reader.allows(SOLE_AGENT, noop, obs, info):
                    break
                obs, reward, terminated, truncated, info = self._reader.step(noop)
                self._unpaid = self._unpaid + summable(reward)
                if terminated or truncated:
                    return False
            return True

        reset_until_playable(self, attempt_reset, seed)
        return obs, info or {}

    def step(self, action: Any) -> GymStepResult:
        obs, reward, terminated, truncated, info = self._reader.step(action)
        unpaid, self._unpaid = self._unpaid, 0.0
        return obs, summable(reward) + unpaid, terminated, truncated, info


class ParallelNoopReset(ParallelWarmup["NoopReset"]):
    """`NoopReset` on a Parallel env."""

    def _warm_up(self, steps: StepSum) -> None:
        env = self._reader
        for _ in range(self._flow.draw_count(self._rng)):
            noops = {
                agent: self._flow.noop(agent, self.action_space(agent)) for agent in env.agents
            }
            seen = ((a, n, steps.observations.get(a), steps.infos.get(a)) for a, n in noops.items())
            if not noops or not all(itertools.starmap(env.allows, seen)):
                return
            steps.add(env.step(noops))

    def _step_outer(self, steps: StepSum, actions: ByAgent) -> None:
        steps.add(self._reader.step(actions))


class AECNoopReset(CountingAECFlow["NoopReset"]):
    """`NoopReset` on an AEC env."""

    def _start_episode(self, seed: int | None, options: ResetOptions) -> None:
        def attempt_reset(seed: int | None) -> bool:
            self._reset_episode(seed, options)
            env, count = self._reader, self._flow.draw_count(self._rng)
            while self._can_move and self._turns[agent := env.agent_selection] < count:
                noop = self._flow.noop(agent, self.action_space(agent))
                if not env.allows_in_turn(agent, noop):
                    break
                self._step_inner(noop)
            return self._can_move

        reset_until_playable(self, attempt_reset, seed)


class NoopReset(FlowWrapper):
    """Start each episode with 1 to `max_noops` steps in which every agent does nothing.

    That is `noop_action`, or else the action nearest zero. The no-ops stop early at a mask that
    forbids it. Rewards earned in them are paid with the first step, and an agent that ends in
    them is told so then. If the episode ends in them, the env is reset again, up to 100 times.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.NoopReset(1))
    >>> _ = env.reset(seed=0)
    >>> env.step(1)[1]
    2.0
    """

    layer_by_api: ClassVar = {
        "AEC": AECNoopReset,
        "Parallel": ParallelNoopReset,
        "Gymnasium": GymNoopReset,
    }

    def __init__(self, max_noops: int = 30, noop_action: Any = None) -> None:
        self.max_noops = whole_number("NoopReset's max_noops", max_noops, 0)
        self.noop_action = noop_action

    def __call__(self, env: Env) -> Any:
        layer = super().__call__(env)
        for agent in possible_agents_of(env) or ():
            self.noop(agent, space_of(env, "action", agent))
        return layer

    def draw_count(self, rng: np.random.Generator) -> int:
        """How many no-ops an episode starts with."""
        return int(rng.integers(1, self.max_noops + 1)) if self.max_noops else 0

    def noop(self, agent: Hashable, space: Space) -> Any:
        """The action with which `agent` does nothing."""
        noop = blank(space) if self.noop_action is None else as_member(space, self.noop_action)
        if noop is None:
            raise ValueError(
                f"NoopReset's noop_action {self.noop_action!r} is not in the space {space} of "
                f"agent {agent!r}. Give one that is"
            )
        return noop

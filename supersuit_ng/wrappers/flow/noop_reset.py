"""`NoopReset`."""

from collections.abc import Hashable
from typing import Any, ClassVar

from gymnasium.spaces import Space

from ..._util.arguments import whole_number
from ..._util.names import SOLE_AGENT
from ...spaces.bounds import as_member, blank
from ...spaces.masks import allows, find_mask
from ..gym import GymStepResult
from ..layers import possible_agents_of
from ..parallel import ByAgent
from .aec_base import CountingAECFlow
from .base import FlowLayer, FlowWrapper, GymFlow, StepSum
from .legality import all_allowed, allowed_in_turn
from .warmup import ParallelWarmup, reset_until_playable


class _Idling(FlowLayer):
    def _prepare(self) -> None:
        for agent in possible_agents_of(self.env) or ():
            self._noop(agent, self.env.action_space(agent))

    def _count(self) -> int:
        most = self._flow.max_noops
        return int(self._rng.integers(1, most + 1)) if most else 0

    def _noop(self, agent: Hashable, space: Space) -> Any:
        given = self._flow.noop_action
        noop = blank(space) if given is None else as_member(space, given)
        if noop is None:
            raise ValueError(
                f"NoopReset's noop_action {given!r} is not in the space {space} of agent "
                f"{agent!r}. Give one that is"
            )
        return noop


class GymNoopReset(_Idling, GymFlow):
    """`NoopReset` on a Gymnasium env."""

    def _prepare(self) -> None:
        self._unpaid = 0.0
        self._noop(SOLE_AGENT, self.action_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        obs = info = None

        def attempt_reset(seed: int | None) -> bool:
            nonlocal obs, info
            (obs, info), self._unpaid = self._reset_inner(seed, options), 0.0
            for _ in range(self._count()):
                noop = self._noop(SOLE_AGENT, self.action_space)
                if not allows(self.action_space, find_mask(obs, info), noop):
                    break
                obs, reward, terminated, truncated, info = self.env.step(noop)
                self._unpaid += reward
                if terminated or truncated:
                    return False
            return True

        reset_until_playable(self, attempt_reset, seed)
        return obs, info or {}

    def step(self, action: Any) -> GymStepResult:
        obs, reward, terminated, truncated, info = self.env.step(action)
        unpaid, self._unpaid = self._unpaid, 0.0
        return obs, reward + unpaid, terminated, truncated, info


class ParallelNoopReset(_Idling, ParallelWarmup):
    """`NoopReset` on a Parallel env."""

    def _warm_up(self, steps: StepSum) -> None:
        env = self.env
        for _ in range(self._count()):
            noops = {agent: self._noop(agent, env.action_space(agent)) for agent in env.agents}
            if not noops or not all_allowed(env, noops, steps.observations, steps.infos):
                return
            steps.add(env.step(noops))

    def _step_outer(self, steps: StepSum, actions: ByAgent) -> None:
        steps.add(self.env.step(actions))


class AECNoopReset(_Idling, CountingAECFlow):
    """`NoopReset` on an AEC env."""

    def _start_episode(self, seed: int | None, options: Any) -> None:
        def attempt_reset(seed: int | None) -> bool:
            self._reset_episode(seed, options)
            env, count = self.env, self._count()
            while env.agents and self._turns[agent := env.agent_selection] < count:
                noop = self._noop(agent, env.action_space(agent))
                if not allowed_in_turn(env, agent, noop):
                    break
                self._step_inner(noop)
            return bool(env.agents)

        reset_until_playable(self, attempt_reset, seed)


class NoopReset(FlowWrapper):
    """Start each episode with 1 to `max_noops` steps in which every agent does nothing.

    That is `noop_action`, or else the action nearest zero. The no-ops stop early at a mask that
    forbids it. Rewards earned in them are paid with the first step, and an agent that ends in
    them is told so then. An episode that ends in them is void and starts again, up to 100 times.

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

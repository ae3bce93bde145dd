"""One check's envs, and random play that knows where it has got to."""

import contextlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._util.names import SOLE_AGENT
from ..spaces.masks import find_mask, random_action
from ..spaces.values import Info
from ..wrappers.layers import Env, api_of, space_of


class Violation(Exception):
    """The env broke a rule."""


class Unchecked(Exception):
    """The check could not be made."""


class AgentStep(NamedTuple):
    """What one agent was shown on one of its turns."""

    agent: Hashable
    obs: Any
    reward: Any
    terminated: bool
    truncated: bool
    info: Info


@dataclass
class Trial:
    """Builds the envs of one check, and holds the place to report if it fails."""

    factory: Callable[[], Any]
    seeds: range
    max_steps: int
    seed: int | None = None
    step: int | None = None
    agent: Hashable = None
    built: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def make(self) -> Any:
        """A new env, which is closed with the trial."""
        env = self.factory()
        self.built.callback(env.close)
        return env

    def episodes(self, env: Env) -> Iterator[AgentStep]:
        """An episode for each seed."""
        for seed in self.seeds:
            yield from self.episode(env, seed)

    def episode(self, env: Any, seed: int) -> Iterator[AgentStep]:
        """Every turn of one episode of legal random play, cut off after `max_steps` steps."""
        self.seed, self.step, self.agent = seed, 0, None
        rng, api = np.random.default_rng(seed), api_of(env)
        result = env.reset(seed=seed)
        for self.step in range(self.max_steps + 1):  # noqa: B020
            actions = {}
            for seen in _agent_steps(env, api, result):
                self.agent = agent = seen.agent
                yield seen
                if not seen.terminated and not seen.truncated:
                    mask = find_mask(seen.obs, seen.info)
                    actions[agent] = random_action(space_of(env, "action", agent), mask, rng)
            if self.step == self.max_steps or not (env.agents if api == "AEC" else actions):
                return
            self.agent = None if api == "Parallel" else self.agent
            result = env.step(actions if api == "Parallel" else actions.get(self.agent))


def _agent_steps(env: Any, api: str, result: Any) -> list[AgentStep]:
    if api == "AEC":
        return [AgentStep(env.agent_selection, *env.last())] if env.agents else []
    if api == "Gymnasium":
        obs, *outcome, info = result
        reward, terminated, truncated = outcome or (0.0, False, False)
        return [AgentStep(SOLE_AGENT, obs, reward, terminated, truncated, info)]
    observations, *outcome, infos = result
    rewards, terminations, truncations = outcome or ({}, {}, {})
    leaving = [a for a in observations if terminations.get(a) or truncations.get(a)]
    return [
        AgentStep(
            agent,
            observations[agent],
            rewards.get(agent, 0.0),
            terminations.get(agent, False),
            truncations.get(agent, False),
            infos.get(agent, {}),
        )
        for agent in dict.fromkeys([*env.agents, *leaving])
    ]

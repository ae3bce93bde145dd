"""One check's envs, and random play that knows where it has got to."""

import collections
import contextlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..spaces.masks import random_action
from ..spaces.values import Info
from ..wrappers.layers import Env, api_of, space_of
from ..wrappers.reading.aec import AECReader
from ..wrappers.reading.any_api import reader_for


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
    reader: Any = None
    """That of the latest episode."""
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

    def turns(self, env: Env, seed: int, steps: int) -> Iterator[tuple[AgentStep, int]]:
        """The `numbered` turns of that many steps, over as many episodes as they take."""
        while steps > 0:
            yield from numbered(self.episode(env, seed, steps))
            steps -= self.step or 1
            seed += 1

    def episode(self, env: Env, seed: int, max_steps: int | None = None) -> Iterator[AgentStep]:
        """Every turn of one episode of legal random play, cut off after `max_steps` steps."""
        max_steps = max_steps or self.max_steps
        self.seed = seed
        self.step = 0
        self.agent = None
        rng = np.random.default_rng(seed)
        api = api_of(env)
        reader = self.reader = reader_for(env)
        result = reader.reset(seed, None)
        for step in range(max_steps + 1):
            self.step = step
            actions = {}
            for seen in _agent_steps(reader, result):
                self.agent = agent = seen.agent
                yield seen
                if not seen.terminated and not seen.truncated:
                    mask = reader.mask(agent, seen.obs, seen.info)
                    actions[agent] = random_action(space_of(env, "action", agent), mask, rng)
            if step == max_steps or not reader.agents:
                return
            self.agent = None if api == "Parallel" else self.agent
            result = reader.step(actions.get(self.agent) if api == "AEC" else actions)


def numbered(episode: Iterator[AgentStep]) -> Iterator[tuple[AgentStep, int]]:
    """Each turn, with how many its agent has had before it."""
    counts = collections.Counter[Hashable]()
    for seen in episode:
        yield seen, counts[seen.agent]
        counts[seen.agent] += 1


def _agent_steps(reader: Any, result: Any) -> list[AgentStep]:
    if isinstance(reader, AECReader):
        return [AgentStep(reader.agent_selection, *reader.last())] if reader.agents else []
    observations, *outcome, infos = result
    rewards, terminations, truncations = outcome or ({}, {}, {})
    steps = [
        AgentStep(
            agent,
            observations.get(agent),
            rewards.get(agent, 0.0),
            terminations.get(agent, False),
            truncations.get(agent, False),
            infos[agent],
        )
        for agent in dict.fromkeys([*reader.agents, *reader.present])
    ]
    live = set(reader.agents)
    return [step for step in steps if step.agent in live or step.terminated or step.truncated]

"""Whether an env gives the same results beside copies of itself as it does alone."""

from typing import Any

import numpy as np

from ..evaluation.drivers import ParallelDriver, TurnDriver
from ..spaces.compare import fingerprint
from ..spaces.objects import is_batchable
from ..spaces.values import ByAgent, are_same
from ..vector.env import vectorize
from ..vector.tables.layout import all_spaces
from ..vector.turns import vectorize_turns
from ..wrappers.flow.time_limit import TimeLimit
from ..wrappers.layers import Env, api_of, possible_agents_of, spaces_of
from .remarks import VECTOR_REWARDS
from .trial import Trial, Unchecked, Violation

_MOST_STEPS = 50
_EPISODES = 2
_COMPARED = ("observations", "rewards", "terminations", "truncations")


def _fingerprints(env: Env) -> ByAgent:
    return {agent: list(map(fingerprint, pair)) for agent, pair in all_spaces(env).items()}


def _check_vectorisable(trial: Trial) -> str:
    env = trial.make()
    api = api_of(env)
    if api != "Gymnasium" and possible_agents_of(env) is None:
        raise Unchecked("it has no possible_agents; AgentSlots gives it some")
    spaces = list(all_spaces(env).values())
    if not all(is_batchable(space) for pair in spaces for space in pair):
        raise Unchecked("its spaces can't be batched")
    by_agent = _fingerprints(env)
    before = list(by_agent.values())
    if api == "AEC" and any(prints != before[0] for prints in before):
        raise Unchecked("vectorize_turns needs equal spaces; PadObservations and PadActions help")
    for seen in trial.episodes(env):
        if np.size(seen.reward) > 1:
            raise Unchecked(VECTOR_REWARDS)
        changes = list(map(fingerprint, spaces_of(env, seen.agent))) != by_agent.get(seen.agent)
        if changes or (not trial.step and _fingerprints(env) != by_agent):
            raise Unchecked("its spaces change, which a vector env refuses")
    return api


def same_when_vectorised(trial: Trial) -> None:
    """Copies that take turns stepping show any state that they share, such as a global."""
    is_aec = _check_vectorisable(trial) == "AEC"
    trial.seed = trial.seeds[0]
    alone, again, together = (_first_envs_steps(trial, is_aec, count) for count in (1, 1, 2))
    for step, (first, second, third) in enumerate(zip(alone, again, together, strict=False)):
        trial.step = step
        if first["episode"] and not are_same(first, second):
            return  # Without a seed, its resets take one from the system.
        for name in _COMPARED:
            _compare(trial, name, first, third)


def _first_envs_steps(trial: Trial, is_aec: bool, num_envs: int) -> list[dict[str, Any]]:
    """A generator that copies share may be drawn from only at a reset, so several are needed."""
    limit = TimeLimit(min(trial.max_steps, _MOST_STEPS))
    build: Any = vectorize_turns if is_aec else vectorize
    venv = build(lambda: limit(trial.make()), num_envs, sync_every=None)
    driver: Any = (TurnDriver if is_aec else ParallelDriver)(
        venv, None, chunked=False, context=False
    )
    env_ids = list(range(num_envs))
    driver.generators = {env_id: np.random.default_rng(env_id) for env_id in env_ids}
    driver.venv.reset(seed=trial.seed)
    steps = []
    episode = 0
    while episode < _EPISODES:
        before = driver.venv.last()
        result, info = driver.step(driver.plan(env_ids)[0], env_ids)
        fields = driver.own_fields(before, result, 0)
        steps.append({name: fields[name] for name in (*_COMPARED, "player")} | {"episode": episode})
        episode += bool(info.episode_over[0])
        if info.episode_over.any():
            driver.venv.reset(env_ids=np.flatnonzero(info.episode_over))
    return steps


def _compare(trial: Trial, name: str, alone: dict[str, Any], together: dict[str, Any]) -> None:
    first = alone[name]
    second = together[name]
    if name == "observations" and alone["player"] is not None:
        first = {alone["player"]: first}
        second = {alone["player"]: second}
    for agent in first:
        trial.agent = agent
        if not are_same(first[agent], second[agent]):
            raise Violation(
                f"the {name} differ when a second copy runs beside it. Do copies share state, or "
                "draw from a global generator?"
            )

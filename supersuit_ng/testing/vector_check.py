"""Whether an env gives the same results beside copies of itself as it does alone."""

from typing import Any

import numpy as np

from ..evaluation.results import Transition
from ..evaluation.rollout import rollout
from ..spaces.compare import fingerprint
from ..spaces.objects import is_batchable
from ..spaces.values import ByAgent
from ..vector.batch.layout import all_spaces
from ..vector.env import vectorize
from ..vector.turns import vectorize_turns
from ..wrappers.flow.time_limit import TimeLimit
from ..wrappers.layers import Env, api_of, possible_agents_of, spaces_of
from .own_checks import identical
from .remarks import VECTOR_REWARDS
from .trial import Trial, Unchecked, Violation

_MOST_STEPS = 50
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
    build = vectorize_turns if _check_vectorisable(trial) == "AEC" else vectorize
    limit = TimeLimit(min(trial.max_steps, _MOST_STEPS))

    def record(num_envs: int, seed: int) -> list[Transition]:
        steps: list[Transition] = []
        venv = build(lambda: limit(trial.make()), num_envs, sync_every=None)
        rollout(venv, None, num_envs, seed, recorder=steps.append)
        return [step for step in steps if step.episode == 0]

    trial.seed = seed = trial.seeds[0]
    for alone, together in zip(record(1, seed), record(2, seed), strict=False):
        trial.step = alone.step
        for name in _COMPARED:
            _compare(trial, name, alone, together)


def _compare(trial: Trial, name: str, alone: Transition, together: Transition) -> None:
    first: Any = getattr(alone, name)
    second: Any = getattr(together, name)
    if name == "observations" and alone.player is not None:
        first, second = {alone.player: first}, {alone.player: second}
    for trial.agent in first:
        if not identical(first[trial.agent], second[trial.agent]):
            raise Violation(
                f"the {name} differ when a second copy runs beside it. Do copies share state, or "
                "draw from a global generator?"
            )

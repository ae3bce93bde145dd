"""Drivers that play any of the three APIs, and record what each agent was shown."""

import copy
import importlib
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from pettingzoo import AECEnv

from supersuit_ng.spaces.masks import random_action
from tests.envs import WORLDS, A

ROOT = Path(__file__).parent.parent

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork or POSIX signals")
every_api = pytest.mark.parametrize("api", WORLDS)
both_apis = pytest.mark.parametrize("api", ["AEC", "Parallel"])


def require(module):
    """An optional dependency: without it the test is skipped, but in CI it fails."""
    return importlib.import_module(module) if os.environ.get("CI") else pytest.importorskip(module)


def run_python(*arguments, check=True, **environment):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env={**os.environ, "PYTHONPATH": str(ROOT), **environment},
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


class Seen(NamedTuple):
    obs: Any
    reward: float
    terminated: bool
    truncated: bool
    info: dict


def space_of(env, side, agent):
    space = getattr(env, f"{side}_space")
    return space if isinstance(env, gymnasium.Env) else space(agent)


def mask_in(seen):
    holder = seen.obs if isinstance(seen.obs, dict) and "action_mask" in seen.obs else seen.info
    return holder.get("action_mask")


def legal_moves(env, seed=0):
    """A policy whose choices depend only on the agent and how often it has chosen."""
    generators = defaultdict(lambda: np.random.default_rng(seed))
    return lambda agent, seen: random_action(
        space_of(env, "action", agent), mask_in(seen), generators[agent]
    )


def play(env, policy=None, seed=0, watch=None, limit=10_000):
    """One episode, as copies of each agent's turns. `policy` may be a constant action."""
    policy = legal_moves(env) if policy is None else policy
    turns = defaultdict(list)

    def turn(agent, *shown):
        seen = Seen(*shown)
        turns[agent].append(copy.deepcopy(seen))
        action = None
        if not seen.terminated and not seen.truncated:
            action = policy(agent, seen) if callable(policy) else policy
        if watch:
            watch(agent, seen)
        return action

    if isinstance(env, AECEnv):
        env.reset(seed=seed)
        for agent in env.agent_iter(limit):
            env.step(turn(agent, *env.last()))
    elif isinstance(env, gymnasium.Env):
        obs, info = env.reset(seed=seed)
        action = turn(A, obs, 0.0, False, False, info)
        while action is not None and len(turns[A]) < limit:
            action = turn(A, *env.step(action))
    else:
        obs, infos = env.reset(seed=seed)
        actions = {a: turn(a, obs[a], 0.0, False, False, infos[a]) for a in env.agents}
        while env.agents and (limit := limit - 1):
            result = env.step({agent: actions[agent] for agent in env.agents})
            actions = {a: turn(a, *(part.get(a) for part in result)) for a in result[1]}
    return dict(turns)


def shown(env, agent=A, policy=0):
    """An agent's observations over an episode, as lists."""
    return [np.asarray(seen.obs).tolist() for seen in play(env, policy)[agent]]


def first(env, agent=A):
    return play(env, limit=len(getattr(env, "possible_agents", [A])))[agent][0].obs


def totals(turns):
    return {agent: sum(seen.reward for seen in sequence) for agent, sequence in turns.items()}


def assert_same(first, second):
    """Equal values, types and dtypes."""
    assert data_equivalence(first, second, exact=True), first_difference(first, second)


def first_difference(first, second, path=""):
    if isinstance(first, (list, tuple, dict)) and type(first) is type(second):
        keys = list(first) if isinstance(first, dict) else list(range(len(first)))
        if len(first) == len(second) and (not isinstance(first, dict) or set(keys) == set(second)):
            key = next(k for k in keys if not data_equivalence(first[k], second[k], exact=True))
            return first_difference(first[key], second[key], f"{path}[{key!r}]")
    return f"at {path or 'the top'}: {first!r} != {second!r}"


def copies_in(wrapper):
    """The working copies of a wrapper's modifiers: those that have any `state_dict` of theirs."""
    registry = wrapper.registry
    batches = [own for modifier in registry.modifiers for own in registry.copies_of(modifier)]
    return [own for batch in batches for by_env in batch.learners("").values() for own in by_env]


def standardised(values, samples):
    """What a normaliser gives, in plain NumPy."""
    samples = np.float64(samples)
    variance = samples.var(axis=0)
    return (values - samples.mean(axis=0)) / np.where(variance > 0, np.sqrt(variance + 1e-8), 1)

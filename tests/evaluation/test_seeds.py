"""After an evaluation, a run's episodes follow from its own seed, and are new in every round."""

import copy
import pickle
import random
from functools import partial

import gymnasium
import numpy as np
import pettingzoo
import pytest
from mpe2 import simple_spread_v4

import supersuit_ng as ss
from tests.envs import A, AECWorld, ParallelWorld, rolled
from tests.helpers import require
from tests.vector.helpers import dice, zeros


class SeedsGlobals(ParallelWorld):
    def __init__(self):
        super().__init__(length=2, show=lambda *_: np.float32([np.random.rand() + random.random()]))
        del self.np_random

    def begin(self, seed, options):
        super().begin(None, options)
        if seed is not None:
            np.random.seed(seed)
            random.seed(seed)


def assert_runs_are_their_own(starts_after_evaluations):
    """`starts_after_evaluations(seed)` gives something for each of three rounds."""
    first, again, other = map(starts_after_evaluations, (1, 1, 2))
    assert first == again
    assert len(set(map(repr, first + other))) == 6


@pytest.mark.parametrize("autoreset", ["SameStep", "NextStep"])
def test_a_vector_env(anywhere, autoreset):
    def starts(seed):
        venv = anywhere(dice, 2, autoreset=autoreset)
        venv.reset(seed=seed)
        seen = []
        for _ in range(3):
            ss.rollout(venv, num_episodes=4)
            result = venv.step(zeros(venv)) if autoreset == "NextStep" else venv.reset()
            seen.append(result[0][A].tolist())
            assert seen[-1][0] != seen[-1][1]
        return seen

    assert_runs_are_their_own(starts)


@pytest.mark.parametrize("form", ["env", "vector env", "turns"])
def test_the_wrappers_own_random_streams(form):
    def starts(seed):
        build = {
            "env": partial(ParallelWorld, length=2),
            "vector env": lambda: ss.vectorize(ParallelWorld(length=2)),
            "turns": lambda: ss.vectorize_turns(AECWorld(length=2)),
        }[form]
        env = ss.wrap(build(), ss.ObservationNoise(0.1))
        env.reset(seed=seed)
        seen = []
        for _ in range(3):
            ss.rollout(env, num_episodes=2)
            ss.rollout(env, num_episodes=1)
            result = env.reset()
            seen.append((result.observations if form == "turns" else result[0][A]).tolist())
        return seen

    assert_runs_are_their_own(starts)


@pytest.mark.parametrize(
    "make_env",
    [
        dice,
        SeedsGlobals,
        partial(simple_spread_v4.parallel_env, max_cycles=2),
        partial(pettingzoo.make, "aec", "classic/texas_holdem-v4"),
        partial(gymnasium.make, "CartPole-v1"),
    ],
)
def test_a_plain_env(make_env):
    def starts(seed):
        env = make_env()
        env.reset(seed=seed)
        seen = []
        for _ in range(3):
            ss.rollout(env, num_episodes=2)
            result = env.reset() or [[env.observe(agent) for agent in env.agents]]
            seen.append(repr(result[0]))
        assert "reset" not in vars(env) and "reset" not in vars(env.unwrapped)
        return seen

    assert_runs_are_their_own(starts)


def test_a_seed_that_is_given_afterwards_counts_and_a_copy_carries_on():
    env = ss.wrap(dice(), ss.FrameStack(1))
    expected = env.reset(seed=5)[0][A]
    ss.rollout(env, num_episodes=1)
    copies = [pickle.loads(pickle.dumps(env)), copy.deepcopy(env)]
    assert copies[0].reset()[0][A] == copies[1].reset()[0][A] != expected
    assert env.reset(5, None)[0][A] == expected


def test_runs_without_a_seed_stay_apart():
    def start():
        with ss.vectorize(dice, 1) as venv:
            ss.rollout(venv, num_episodes=1)
            return venv.reset()[0][A].item()

    assert start() != start()


@pytest.mark.parametrize(
    "tool",
    [
        partial(ss.rollout, num_episodes=1),
        partial(ss.testing.check_env, episodes=1),
        partial(ss.inspect_env, steps=4),
        lambda make_env: ss.vectorize(make_env, state=lambda env: env.state()).state_space,
    ],
)
def test_a_tool_that_plays_another_env_does_not_seed_the_global_generators(tool):
    def starts(seed):
        training = SeedsGlobals()
        training.reset(seed=seed)
        seen = []
        for _ in range(3):
            tool(SeedsGlobals)
            seen.append(training.reset()[0][A].item())
        return seen

    assert_runs_are_their_own(starts)


def test_learn_together_plays_new_episodes_after_each_evaluation():
    sb3 = require("stable_baselines3")
    with ss.vectorize(partial(ParallelWorld, show=rolled, length=50), 1) as venv:
        models = {t: sb3.A2C("MlpPolicy", e, seed=0) for t, e in ss.to_sb3_teams(venv).items()}
        seen = []
        for _ in range(3):
            ss.learn_together(models, steps=5)
            seen.append(venv.last()[0][A].item())
            ss.rollout(venv, num_episodes=1)
    assert len(set(seen)) == 3

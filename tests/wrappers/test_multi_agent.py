"""`multi_agent`, on the two benchmarks that it is for."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete, Tuple

import supersuit_ng as ss
from tests.envs import ParallelWorld
from tests.helpers import assert_same, play, require, totals

BENCHMARKS = ["lbforaging:Foraging-5x5-2p-1f-v3", "rware:rware-tiny-2ag-v2"]


def benchmark(name):
    require(name.partition(":")[0])
    return gymnasium.make(name, disable_env_checker=True)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_it_plays_as_the_env_does(name):
    plain, venv = benchmark(name), ss.vectorize(lambda: ss.multi_agent(benchmark(name)), 1)
    expected, _ = plain.reset(seed=0)
    obs, _ = venv.reset(seed=0)
    assert_same(tuple(own[0] for own in obs.values()), tuple(expected))
    plain.action_space.seed(0)
    over = False
    while not over:
        actions = plain.action_space.sample()
        expected, rewards, terminated, truncated, _ = plain.step(actions)
        _, paid, *_, info = venv.step({f"agent_{i}": [action] for i, action in enumerate(actions)})
        assert_same(tuple(own[0] for own in info.next_observations.values()), tuple(expected))
        assert [own[0] for own in paid.values()] == list(rewards)
        over = info.episode_over[0]
        assert over == (terminated or truncated)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_it_conforms_and_the_errors_point_to_it(name):
    ss.testing.assert_conforms(lambda: ss.multi_agent(benchmark(name)), episodes=1, max_steps=60)
    with pytest.raises(ValueError, match="multi_agent"):
        ss.rollout(partial(benchmark, name), num_episodes=1)


class Race(gymnasium.Env):
    """Agent i finishes at step i + 1, and may only play i."""

    observation_space = action_space = Tuple([Discrete(3)] * 2)

    def reset(self, *, seed=None, options=None):
        self.moves = []
        return (0, 0), {}

    def step(self, actions):
        self.moves.append(actions)
        t = len(self.moves)
        return (t, t), 1.0, (t >= 1, t >= 2), False, {"t": t}

    def action_masks(self):
        return np.eye(2, 3, 1)


def test_a_flag_for_each_a_reward_for_all_and_masks():
    env = ss.multi_agent(Race(), ("a", "b"))
    assert totals(play(env, 1)) == {"a": 1, "b": 2}
    ss.rollout(env, num_episodes=1)
    assert env.moves == [(1, 2), (0, 2)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ParallelWorld(),), "Gymnasium"),
        ((gymnasium.make("CartPole-v1"),), "Tuple"),
        ((Race(), ["a", "a"]), "2 different"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ss.multi_agent(*arguments)

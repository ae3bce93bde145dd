"""`multi_agent`, on the two benchmarks that it is for."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, Tuple

import supersuit_ng as ss
from tests.envs import ParallelWorld
from tests.helpers import assert_same, play, totals
from tests.wrappers.gym_benchmarks import BENCHMARKS, benchmark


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


class Relay(gymnasium.Env):
    """As RLlib has it: "a" dies at step 1 and is paid at 3, "b" joins at 1, and 3 is the limit."""

    observation_space = action_space = Dict(a=Discrete(9), b=Discrete(4))

    def reset(self, *, seed=None, options=None):
        self.moves = []
        return {"a": 0}, {"a": {"mine": 1}, "__common__": {"level": 2}}

    def step(self, actions):
        self.moves.append(actions)
        t = len(self.moves)
        rewards = {"a": 1.0} if t == 1 else {"a": 10.0 * (t == 3), "b": 2.0}
        terminated = {"a": t == 1, "__all__": False}
        return {"a": t, "b": t}, rewards, terminated, {"__all__": t == 3}, {"b": {"t": t}}


class NewRelay(Relay):
    observation_spaces = action_spaces = dict(Relay.action_space)
    observation_space = action_space = None


@pytest.mark.parametrize("kind", [Relay, NewRelay])
def test_dicts_by_agent(kind):
    env = ss.multi_agent(kind())
    assert (env.possible_agents, env.action_space("b")) == (["a", "b"], Discrete(4))
    assert env.reset() == ({"a": 0}, {"a": {"level": 2, "mine": 1}})
    results = [env.step({"a": 1, "b": 2}) for _ in range(3)]
    assert env.moves == [{"a": 1}, {"b": 2}, {"b": 2}]
    assert [result[1] for result in results] == [{"a": 1, "b": 0}, {"b": 2}, {"a": 10, "b": 2}]
    assert results[0][2] == {"a": True, "b": False}
    assert results[2][::2] == ({"b": 3}, {"b": False}, {"b": {"t": 3}})
    assert (results[2][3], env.agents) == ({"b": True}, [])
    returns = ss.rollout(ss.multi_agent(kind(), ["x", "y"]), num_episodes=1).returns
    assert returns == {"x": [11], "y": [4]}


def test_dicts_for_agents_that_take_turns_are_refused():
    class Turns(Relay):
        def step(self, actions):
            return {"b": 0}, {}, {"__all__": False}, {"__all__": False}, {}

    env = ss.multi_agent(Turns())
    env.reset()
    with pytest.raises(ValueError, match=r"no observation for \['a'\]"):
        env.step({"a": 0})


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


def test_masks_in_the_info_go_to_their_agents_and_state_and_frames_pass():
    class Shown(Race):
        def reset(self, *, seed=None, options=None):
            return super().reset()[0], {"action_mask": np.eye(2, 3)}

        def state(self):
            return [7]

        def render(self):
            return "frame"

    env = ss.multi_agent(Shown(), ("a", "b"))
    _, infos = env.reset()
    assert [infos[agent]["action_mask"].tolist() for agent in "ab"] == [[1, 0, 0], [0, 1, 0]]
    assert (env.state(), env.render()) == ([7], "frame")


def test_rewards_for_another_number_of_agents_are_refused():
    class Overpaid(Race):
        def step(self, actions):
            return (0, 0), [1, 2, 3], False, False, {}

    with pytest.raises(ValueError, match="needs rewards for 2 agents"):
        play(ss.multi_agent(Overpaid()), 1)

"""`rollout` plays models and teams with no glue, and never on statistics without samples."""

from functools import partial

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Discrete

import supersuit_ng as ss
from tests.envs import A, AECWorld, B, C, GymWorld, ParallelWorld, box, clock, masked, scrambled
from tests.helpers import require

SMALL = {"n_steps": 8, "batch_size": 8, "n_epochs": 1, "seed": 0}


class Counts:
    """A recurrent model whose action is the number of its moves so far in the episode."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert deterministic and observation.shape == (len(episode_start), 1)
        moves = np.where(episode_start, 0, 0 if state is None else state[0][0, :, 0])
        return moves, (moves[None, :, None] + 1,)


def worlds(kind):
    return [partial(kind, agents=(A, B, C), length=length) for length in (2, 3)]


@pytest.mark.parametrize(
    "build",
    [
        lambda: ss.vectorize(worlds(ParallelWorld)),
        lambda: ss.vectorize(worlds(ParallelWorld), groups="type"),
        lambda: ss.vectorize_turns(worlds(AECWorld)),
    ],
)
@pytest.mark.parametrize("policy", [Counts(), {"red": Counts(), "blue": Counts()}])
def test_each_agent_has_its_own_state_in_each_env(build, policy):
    venv = build()
    ss.rollout(venv, policy, num_episodes=5)
    for length, received in zip((2, 3), venv.get_attr("received"), strict=True):
        assert received == [(agent, move) for move in range(length) for agent in (A, B, C)]


def test_functions_by_team_get_the_teams_batches():
    def blue(observations):
        assert observations.shape == (2, 2, 1)
        return [[5, 6]] * 2

    venv = ss.vectorize(worlds(ParallelWorld))
    ss.rollout(venv, {"red": "random", "blue": blue}, num_episodes=2)
    assert venv.get_attr("received")[0][1:3] == [(B, 5), (C, 6)]


@pytest.mark.parametrize("name", ["PPO", "RecurrentPPO"])
def test_it_gives_what_evaluate_policy_gives(name):
    evaluate_policy = require("stable_baselines3.common.evaluation").evaluate_policy
    library = require("stable_baselines3" if name == "PPO" else "sb3_contrib")
    env = ss.to_sb3(ss.vectorize(partial(gymnasium.make, "Pendulum-v1", max_episode_steps=9)))
    model = getattr(library, name)("MlpPolicy" if name == "PPO" else "MlpLstmPolicy", env, **SMALL)
    expected = []
    for seed in range(2):
        env.seed(seed)
        expected += evaluate_policy(model, env, 1, return_episode_rewards=True)[0]
    for policy in (model, model.policy):
        returns = ss.rollout(model.get_env(), policy, num_episodes=2).returns["agent_0"]
        assert returns == pytest.approx(expected)


def test_a_model_that_takes_masks_gets_them():
    def tictactoe():
        return ss.wrap(pettingzoo.make("aec", "classic/tictactoe-v3"), ss.MaskToInfo())

    require("stable_baselines3")
    env = ss.to_sb3(ss.vectorize(lambda: ss.single_agent(tictactoe(), "player_1")))
    model = require("sb3_contrib").MaskablePPO("MlpPolicy", env, **SMALL)
    assert ss.rollout(tictactoe, model, num_episodes=1).lengths[0] >= 5
    venv = ss.vectorize(ParallelWorld(masked(4), Discrete(4), show=scrambled, length=9), 2)
    model = require("sb3_contrib").MaskablePPO("MultiInputPolicy", ss.to_sb3(venv), **SMALL)
    steps = []
    ss.rollout(venv, model, num_episodes=2, recorder=steps.append)
    assert all(step.action_masks[A][step.actions[A]] for step in steps)


@pytest.mark.parametrize("is_plain", [False, True])
def test_training_goes_on_after_a_rollout_on_the_models_own_env(is_plain):
    env = ss.wrap(GymWorld(box(0, 255, (36, 36, 1), np.uint8), length=3), ss.NormalizeReward())
    require("stable_baselines3")
    env = env if is_plain else ss.to_sb3(ss.vectorize(env))
    model = require("stable_baselines3").PPO("CnnPolicy", env, **SMALL).learn(8)
    assert ss.rollout(model.get_env(), model, num_episodes=2).lengths.tolist() == [3, 3]
    model.learn(8, reset_num_timesteps=False)
    assert [episode["l"] for episode in model.ep_info_buffer] == [3] * 4


def test_a_wrapper_round_an_adapter_that_changes_values_is_refused():
    vec_env = require("stable_baselines3.common.vec_env")
    with pytest.raises(TypeError, match="VecFrameStack"):
        ss.rollout(vec_env.VecFrameStack(ss.to_sb3(ss.vectorize(clock)), 2), Counts())


@pytest.mark.parametrize(
    "build",
    [
        lambda: ss.wrap(clock(), ss.NormalizeObservation()),
        lambda: ss.vectorize(ss.wrap(clock(), ss.NormalizeObservation()), 3),
        lambda: ss.wrap(ss.vectorize_turns(clock(kind=AECWorld)), ss.NormalizeObservation()),
        lambda: gymnasium.wrappers.NormalizeObservation(clock(kind=GymWorld)),
    ],
)
def test_statistics_without_samples_are_refused(build):
    class Waits:
        def predict(self, observation, **_):
            return np.zeros(len(observation), int), None

    env = build()
    with pytest.raises(ValueError, match="load_state"):
        ss.rollout(env, Waits(), num_episodes=1)
    ss.rollout(env, Waits(), num_episodes=1, learn=True)
    assert ss.rollout(env, Waits(), num_episodes=3).lengths.min() >= 4


def test_an_agent_without_samples_is_refused_only_if_it_plays():
    def build(**settings):
        return ss.wrap(ParallelWorld(length=2, **settings), ss.NormalizeObservation(shared=False))

    ss.rollout(trained := build(joins={B: 9}), num_episodes=1)
    assert ss.rollout(trained, Counts(), num_episodes=1).lengths.tolist() == [2]
    ss.load_state_dict(other := build(joins={B: 1}), ss.state_dict(trained))
    with pytest.raises(ValueError, match=f"no samples for agent '{B}'"):
        ss.rollout(other, Counts(), num_episodes=1)
    bare = ParallelWorld()
    robot = ss.Preprocessor(ss.state_dict(trained), bare.observation_spaces, bare.action_spaces)
    assert robot.reset({A: np.float32([2])})[A] == 0
    with pytest.raises(ValueError, match=f"no samples for agent '{B}'"):
        robot.observe({B: np.float32([2])})


def test_a_preprocessor_refuses_a_checkpoint_from_before_the_training():
    bare = clock()
    state = ss.state_dict(ss.wrap(bare, ss.NormalizeObservation()))
    with pytest.raises(ValueError, match="no samples"):
        ss.Preprocessor(state, bare.observation_spaces, bare.action_spaces)


def test_statistics_of_a_state_that_the_policy_sees_need_samples_too():
    env = ss.wrap(ParallelWorld(), ss.NormalizeState(), ss.AppendState())
    with pytest.raises(ValueError, match="no samples"):
        ss.rollout(env, Counts(), num_episodes=1)

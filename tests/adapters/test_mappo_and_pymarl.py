"""`to_mappo` and `to_pymarl`, against envs that are played by hand."""

import pickle
from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from mpe2 import simple_speaker_listener_v4

import supersuit_ng as ss
from tests.envs import A, AECWorld, B, ParallelWorld, box, clock, masked
from tests.helpers import assert_same, require
from tests.wrappers.gym_benchmarks import BENCHMARKS, benchmark

speaker_listener = partial(simple_speaker_listener_v4.parallel_env, max_cycles=4)


def by_hand(env, observations):
    padded = [np.pad(observations[a], (0, 11 - len(observations[a]))) for a in env.possible_agents]
    return np.array(padded), env.state()


def test_mappo_gives_what_the_envs_give(anywhere):
    envs = ss.to_mappo(anywhere(speaker_listener, 2), seed=7)
    assert (envs.n_agents, envs.action_space) == (2, [Discrete(5)] * 2)
    assert [envs.observation_space[1].shape, envs.share_observation_space[0].shape] == [
        (11,),
        (14,),
    ]
    plain = speaker_listener()
    expected = by_hand(plain, plain.reset(seed=8)[0])
    obs, shared, masks = envs.reset()
    for t in range(1, 10):
        assert_same((obs[1], shared[1, 0], shared[1, 1]), (*expected, expected[1]))
        assert masks[1].tolist() == [[1, 1, 1, 0, 0], [1] * 5]
        moves = t % 3, t % 5
        seen, paid, *_ = plain.step(dict(zip(plain.agents, moves, strict=True)))
        expected = by_hand(plain, seen)
        obs, shared, rewards, dones, infos, masks = envs.step(np.float32([moves] * 2)[..., None])
        assert_same(rewards[1], np.float32([[sum(paid.values())]] * 2))
        assert (
            dones[1].tolist() == [info["bad_transition"] for info in infos[1]] == [t % 4 == 0] * 2
        )
        if not plain.agents:
            assert_same((infos[1][0]["original_obs"], infos[1][0]["original_state"][0]), expected)
            assert_same(infos[1][0]["original_avail_actions"], masks[1])
            expected = by_hand(plain, plain.reset()[0])


@pytest.mark.parametrize("common_reward", [True, False])
def test_mappo_with_a_death_and_then_a_time_limit(common_reward):
    world = ParallelWorld(act_space=Discrete(3, start=4), deaths={A: 1}, length=3)
    envs = ss.to_mappo(ss.vectorize(world, 1, state=True), common_reward)
    envs.reset()
    _, shared, rewards, dones, infos, masks = zip(
        *(envs.step([[[0], [2]]]) for _ in "12"), strict=True
    )
    assert envs.venv.get_attr("received") == [[(A, 4), (B, 6), (B, 6)]]
    assert np.ravel(rewards).tolist() == ([2, 2, 1, 1] if common_reward else [1, 1, 0, 1])
    assert np.ravel(dones).tolist() == [True, False] * 2
    assert (masks[0][0].tolist(), shared[1][0, 0].tolist()) == ([[1, 0, 0], [1, 1, 1]], [2, 4])
    assert not any(info["bad_transition"] for step in infos for info in step[0])
    *_, dones, (last,), _ = envs.step([[[0], [0]]])
    assert dones.all() and [info["bad_transition"] for info in last] == [common_reward, True]


def test_mappo_marks_no_bad_transition_where_all_die_at_the_time_limit():
    env = ss.wrap(ParallelWorld(deaths={A: 1, B: 1}), ss.TimeLimit(1))
    envs = ss.to_mappo(ss.vectorize(env, 1))
    envs.reset()
    assert [info["bad_transition"] for info in envs.step([[[0], [0]]])[4][0]] == [False] * 2


def test_mappo_clips_a_box_and_has_no_masks_for_it():
    envs = ss.to_mappo(ss.vectorize(ParallelWorld(Discrete(13), box(0, 1, (2, 1))), 2))
    obs, _, masks = envs.reset()
    assert (obs[0].argmax(axis=1).tolist(), masks.tolist()) == ([1, 11], [None, None])
    envs.step(np.tile([-3, 0.5], (2, 2, 1)))
    assert envs.venv.get_attr("received")[0][0][1].tolist() == [[0], [0.5]]
    assert pickle.loads(pickle.dumps(envs)).action_space[0] == Box(0, 1, (2,))


def test_the_evaluation_env_follows_the_training_env_or_is_refused():
    def at_level(level):
        world = ParallelWorld(agents=[A], show=lambda world, _: np.float32([level + world.t]))
        return ss.wrap(ss.vectorize(world, 2), ss.NormalizeObservation())

    training = ss.to_mappo(at_level(10), learn=True)
    evaluation = ss.to_mappo(at_level(12))
    with pytest.raises(ValueError, match=r"learn=True.*follow_statistics"):
        evaluation.reset()
    ss.follow_statistics(evaluation, training)
    training.reset()
    training.step(np.zeros((2, 1, 1)))
    assert evaluation.reset()[0].ravel() == pytest.approx([3, 3])
    assert evaluation.step(np.zeros((2, 1, 1)))[0].ravel() == pytest.approx([5, 5])


def test_what_mappo_cannot_represent_is_refused():
    def play(actions=None, **settings):
        envs = ss.to_mappo(ss.vectorize(ParallelWorld(**settings), 1))
        envs.reset()
        envs.step(np.zeros((1, 2, 1)) if actions is None else actions)

    masks = {"action_mask": np.int8([1, 0, 1, 1])}
    for cause, settings in {
        "FlattenAction": {"act_space": Dict(a=Discrete(2))},
        "PadActions": {"act_space": {A: box(), B: box(shape=(2,))}},
        "masks only for Discrete": {"act_space": MultiDiscrete([2, 2]), "info": lambda *_: masks},
        "finite": {"pay": np.nan},
        "shape": {"actions": np.zeros((2, 1))},
        "has 2 actions, but got 2": {
            "act_space": {A: Discrete(2), B: Discrete(3)},
            "actions": [[[2], [2]]],
        },
    }.items():
        with pytest.raises(ValueError, match=cause):
            play(**settings)


@pytest.mark.parametrize("limit", [3, 4, 9])
def test_pymarl_gives_what_the_env_gives(limit):
    env, plain = ss.to_pymarl(speaker_listener(), limit, True, "mean", seed=3), speaker_listener()
    sizes = {"state_shape": 14, "obs_shape": 11, "n_actions": 5, "n_agents": 2}
    assert env.get_env_info() == sizes | {"episode_limit": limit}
    for seed in (3, None):
        env.reset()
        plain.reset(seed=seed)
        for t in range(1, min(limit, 4) + 1):
            seen, paid, *_ = plain.step(dict.fromkeys(plain.agents, t % 3))
            obs, reward, terminated, truncated, info = env.step(np.array([t % 3] * 2))
            assert_same((np.array(obs), env.get_state()), by_hand(plain, seen))
            assert_same(env.get_obs_agent(1), obs[1])
            assert reward == np.mean(list(paid.values())) != 0
            assert not terminated and truncated == info["episode_limit"] == (t == min(limit, 4))
            assert env.get_avail_actions() == [[1, 1, 1, 0, 0], [1] * 5]
        with pytest.raises(RuntimeError, match="reset"):
            env.step([0, 0])


def only_step_number(world, agent):
    return (np.arange(4) == world.t).astype(np.int8)


class MaskMethodWorld(ParallelWorld):
    def action_masks(self, agent):
        return only_step_number(self, agent)


MASKED = {
    "observation": partial(
        ParallelWorld,
        masked(4),
        show=lambda *at: {"observation": np.float32([5]), "action_mask": only_step_number(*at)},
    ),
    "info": partial(ParallelWorld, info=lambda *at: {"action_mask": only_step_number(*at)}),
    "method": MaskMethodWorld,
}


@pytest.mark.parametrize("where", MASKED)
def test_pymarl_has_the_masks_of_the_last_step_too(where):
    env = ss.to_pymarl(MASKED[where](act_space=Discrete(4), deaths={A: 1}, length=3), 9, False)
    env.reset()
    assert env.get_obs_size() == 1
    for t in (1, 2, 3):
        _, rewards, *_, info = env.step([0, t - 1])
        assert rewards == [t == 1, 1]
        assert np.argwhere(env.get_avail_actions()).tolist() == [[0, 0], [1, t]]
    assert info == {"blue_0_t": 3, "episode_limit": True}


@pytest.mark.parametrize("where", MASKED)
def test_mappo_has_the_last_masks_after_wrappers_on_the_vector_env(where):
    venv = ss.vectorize(partial(MASKED[where], act_space=Discrete(4), length=1), 1)
    envs = ss.to_mappo(ss.wrap(venv, ss.PadActions(Discrete(5))))
    envs.reset()
    infos = envs.step(np.zeros((1, 2, 1)))[4]
    assert infos[0][0]["original_avail_actions"].tolist() == [[0, 1, 0, 0, 0]] * 2


@pytest.mark.parametrize("where", MASKED)
def test_the_final_masks_are_of_those_who_ended(where):
    venv = ss.vectorize(partial(MASKED[where], act_space=Discrete(4), deaths={A: 1}, length=2), 1)
    assert venv.reset()[1].final_action_masks == [None]
    for t, agent in ((1, A), (2, B)):
        (masks,) = venv.step({A: [0], B: [t - 1]})[4].final_action_masks
        assert {a: mask.tolist() for a, mask in masks.items()} == {agent: np.eye(4)[t].tolist()}


def test_pymarl_tells_a_termination_at_its_limit_from_a_truncation():
    env = ss.to_pymarl(ParallelWorld(deaths={A: 1, B: 2}), 2)
    env.reset()
    assert env.step([0, 0])[1:4] == (2, False, False)
    _, reward, terminated, truncated, info = env.step([0, 0])
    assert (reward, terminated, truncated, info["episode_limit"]) == (1, True, False, False)
    assert env.get_state().tolist() == [2, 4]


def test_pymarl_joins_the_observations_of_an_env_without_a_state():
    torch = require("torch")
    env = ss.to_pymarl(ss.multi_agent(benchmark(BENCHMARKS[0])), 50, seed=0)
    env.reset()
    obs, *_ = env.step(torch.tensor([1, 2]))
    assert_same(env.get_state(), np.concatenate(obs))


def test_pymarl_takes_a_state_that_has_no_space():
    world = ParallelWorld()
    del world.state_space
    assert ss.to_pymarl(world, 5).get_state_size() == 2


def test_what_pymarl_cannot_represent_is_refused():
    with pytest.raises(ValueError, match="DiscretizeAction"):
        ss.to_pymarl(ParallelWorld(act_space=box()), 5)
    with pytest.raises(TypeError, match="Parallel"):
        ss.to_pymarl(AECWorld(), 5)
    with pytest.raises(ValueError, match="reward_scalarisation"):
        ss.to_pymarl(ParallelWorld(), 5, reward_scalarisation="max")
    with pytest.raises(RuntimeError, match="reset"):
        ss.to_pymarl(ParallelWorld(), 5).get_obs()


def test_pymarl_takes_only_frozen_statistics():
    env = ss.wrap(clock(), ss.NormalizeObservation())
    with pytest.raises(ValueError, match=r"ss\.rollout\(env\), and then call ss\.freeze"):
        ss.to_pymarl(env, 5)
    ss.rollout(env)
    ss.freeze(env)
    observations, _ = ss.to_pymarl(env, 5).reset()
    np.testing.assert_allclose(observations, [[-(2**0.5)]] * 2, rtol=1e-5)  # 100, of 100 to 104.


def test_the_rest_of_what_pymarls_runners_call():
    world = MASKED["info"](act_space=Discrete(4))
    env = ss.to_pymarl(world, 5)
    env.seed(3)
    env.reset()
    assert world.seed_given == 3
    assert env.get_avail_agent_actions(1) == env.get_avail_actions()[1]
    assert (env.get_stats(), env.render().shape) == ({}, (16, 16, 3))
    env.close()
    assert env.venv.closed


def test_mappo_renders_and_closes():
    envs = ss.to_mappo(ss.vectorize(ParallelWorld, 2))
    envs.reset()
    assert np.shape(envs.render()) == (2, 16, 16, 3)
    envs.close()
    assert envs.venv.closed

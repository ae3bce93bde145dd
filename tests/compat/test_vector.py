"""SuperSuit's vector functions keep its conventions, without its faults."""

import pickle
from functools import partial

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Discrete

import supersuit_ng as ss
from supersuit_ng.compat import ConcatVecEnv, MakeCPUAsyncConstructor, MarkovVectorEnv
from tests.envs import A, AECWorld, B, GymWorld, ParallelWorld, box, masked, scrambled
from tests.helpers import assert_same, require
from tests.vector.helpers import TroubledWorld, column, dice

any_cpus = pytest.mark.parametrize("num_cpus", [0, 2])


def concat(env, copies=2, library=ss, **options):
    return library.concat_vec_envs_v1(library.pettingzoo_env_to_vec_env_v1(env), copies, **options)


@any_cpus
def test_conventions(closing, num_cpus):
    envs = closing(concat(ParallelWorld(length=2), num_cpus=num_cpus))
    assert isinstance(envs, gymnasium.vector.VectorEnv)
    assert (envs.observation_space, envs.action_space, envs.num_envs) == (box(), Discrete(100), 4)
    envs.single_observation_space, envs.is_vector_env = envs.observation_space, True
    assert envs.reset(seed=3)[1] == [{"who": A, "t": 0}, {"who": B, "t": 0}] * 2
    assert envs.get_attr("seed_given") == (3, 3, 4, 4)
    envs.step_async(np.zeros(4, int))
    envs.step_wait()
    obs, rewards, terminations, truncations, infos = envs.step([0] * 4)
    assert (column(obs), rewards.dtype, terminations.dtype) == ([1, 11] * 2, np.float32, bool)
    assert truncations.all()
    assert column([info["terminal_observation"] for info in infos]) == [3, 13] * 2
    assert infos[0]["t"] == envs.vec_envs[1].par_env.steps == 2
    assert "terminal_observation" not in envs.step([0] * 4)[4][0]
    assert (envs.render().shape, envs.env_is_wrapped(ss.GymWrapper)) == ((16, 16, 3), [False] * 4)


def test_the_same_values_as_supersuit(closing):
    results = []
    for library in (ss, require("supersuit")):
        envs = concat(dice(), 3, library)
        results.append([envs.reset(seed=1)[0], *(envs.step([0] * 6)[:4] for _ in range(12))])
    np.testing.assert_equal(*results)


@any_cpus
def test_unseeded_copies_differ_and_each_is_closed(tmp_path, num_cpus):
    env = TroubledWorld(show=dice().show)
    env.close_log = tmp_path / "log"
    env.reset(seed=0)
    envs = concat(env, num_cpus=num_cpus)
    assert len(set(column(envs.reset()[0]))) == 4
    envs.close()
    assert (tmp_path / "log").read_text() == "xx"


@any_cpus
def test_death_needs_black_death(closing, num_cpus):
    world = partial(ParallelWorld, deaths={B: 1}, length=2)
    envs = closing(concat(world(), num_cpus=num_cpus))
    envs.reset()
    with pytest.raises((ValueError, ss.WorkerError), match="black_death_v3"):
        envs.step([0] * 4)
    results = []
    for one in (MarkovVectorEnv(world(), True), MarkovVectorEnv(ss.black_death_v3(world()))):
        envs = closing(ss.concat_vec_envs_v1(one, 2, num_cpus))
        envs.reset()
        results.append([envs.step([0] * 4)[:4] for _ in range(3)])
    assert_same(*results)
    assert column(results[0][1][2]) == [False, True] * 2


def test_the_classes(closing):
    env = ParallelWorld()
    one = MarkovVectorEnv(env)
    one.reset()
    assert one.par_env is env and env.resets == 1
    assert pickle.loads(pickle.dumps(one)).num_envs == 2
    joined = ConcatVecEnv([lambda: MarkovVectorEnv(ParallelWorld())] * 2)
    assert ss.concat_vec_envs_v1(joined, 3).num_envs == 12
    envs = closing(MakeCPUAsyncConstructor(2)([GymWorld] * 3, box(), Discrete(100)))
    assert column(envs.reset()[0]) == [1] * 3


@pytest.mark.parametrize("multiprocessing", [False, True])
def test_gym_vec_env(closing, multiprocessing):
    envs = closing(ss.gym_vec_env_v0(GymWorld(length=1), 2, multiprocessing))
    envs.reset()
    assert [column(envs.step([0, 0])[0]) for _ in range(2)] == [[2, 2], [1, 1]]


def test_refusals():
    with pytest.raises(ImportError, match="SB3"):
        ss.stable_baselines_vec_env_v0(GymWorld(), 2)
    with pytest.raises(ImportError, match="SB3"):
        concat(ParallelWorld(), base_class="stable_baselines")
    with pytest.raises(TypeError, match="aec_to_parallel"):
        concat(AECWorld())


@any_cpus
def test_aec_vector_flags_each_game_once_and_pays_everyone(closing, num_cpus):
    venv = closing(
        ss.vectorize_aec_env_v0(pettingzoo.make("aec", "classic/tictactoe-v3"), 3, num_cpus)
    )
    venv.reset(seed=0)
    rng, games, paid = np.random.default_rng(0), np.zeros(3), []
    mirrors = [pettingzoo.make("aec", "classic/tictactoe-v3") for _ in range(3)]
    finished = [False] * 3
    for mirror in mirrors:
        mirror.reset()
    for agent in venv.agent_iter(150):
        obs, rewards, terminations, _, env_terminations, env_truncations, passes, _ = venv.last()
        assert (env_terminations.tolist(), env_truncations.any()) == (finished, False)
        actions = (rng.random((3, 9)) * obs["action_mask"]).argmax(axis=1)
        venv.step(actions)
        finished = [False] * 3
        for i, mirror in enumerate(mirrors):
            assert passes[i] == (mirror.agent_selection != agent)
            if not passes[i]:
                expected = mirror.last()
                np.testing.assert_equal(
                    (obs["observation"][i], rewards[i], terminations[i]),
                    (expected[0]["observation"], *expected[1:3]),
                )
                mirror.step(None if expected[2] else actions[i])
                if not mirror.agents:
                    finished[i] = True
                    mirror.reset()
        games += env_terminations
        paid += rewards.tolist()
    assert games.min() > 5
    assert min(paid) == -1


@any_cpus
def test_aec_vector_observes_any_agent_and_reports_truncation(closing, num_cpus):
    world = AECWorld({A: masked(3), B: box()}, show=scrambled, length=1)
    venv = closing(ss.vectorize_aec_env_v0(world, 2, num_cpus))
    venv.reset()
    assert (venv.observe(A)["action_mask"].tolist(), venv.observe(B).shape) == (
        [[1, 0, 1]] * 2,
        (2, 1),
    )
    for actions in ([0, 0], [0, 0], [None, None], [0, 0]):
        venv.step(actions)
    assert [flags.tolist() for flags in venv.last(observe=False)[4:6]] == [[False] * 2, [True] * 2]
    with pytest.raises(ValueError, match="3 actions"):
        venv.step([0, 0, 0])


def test_the_mask_at_an_ending_is_that_of_the_new_episode():
    def info(world, agent):
        return {"action_mask": np.int8([world.t == 0, world.t > 0])}

    envs = concat(ParallelWorld(act_space=Discrete(2), length=1, info=info))
    envs.reset()
    infos = envs.step(np.zeros(4, int))[4]
    assert [own["action_mask"].tolist() for own in infos] == [[1, 0]] * 4

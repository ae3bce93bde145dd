import os
import random
import signal
from functools import partial

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Discrete
from mpe2 import simple_spread_v4
from pettingzoo.test.example_envs import generated_agents_parallel_v0

import supersuit_ng as ss
from tests.envs import B, ParallelWorld, box, masked, scrambled
from tests.helpers import require
from tests.vector.helpers import TroubledWorld, column

sb3 = require("stable_baselines3")
contrib = require("sb3_contrib")
vec_env = require("stable_baselines3.common.vec_env")

SMALL = {"n_steps": 16, "batch_size": 32, "n_epochs": 1, "seed": 0}


def test_endings(anywhere):
    envs = ss.to_sb3(anywhere(partial(ParallelWorld, deaths={B: 1}, length=2), 2))
    assert column(envs.reset()) == [1, 11] * 2
    _, rewards, dones, infos = envs.step(np.zeros(4, int))
    assert (rewards.dtype, dones.dtype, dones.any()) == (np.float32, bool, False)
    assert [info["alive"] for info in infos] == [True, False] * 2
    obs, _, dones, infos = envs.step(np.zeros(4, int))
    assert (column(obs), dones.all()) == ([1, 11] * 2, True)
    assert [info["TimeLimit.truncated"] for info in infos] == [True, False] * 2
    assert column([info["terminal_observation"] for info in infos]) == [3, 0] * 2
    assert (infos[0]["t"], envs.reset_infos[1]) == (2, {"who": B, "t": 0, "alive": True})


def test_seeds_and_options_apply_to_the_next_reset_only(anywhere):
    envs = ss.to_sb3(anywhere(ParallelWorld, 2))
    assert envs.seed(5) == [5, 6, 7, 8]
    envs.set_options([{"row": row} for row in range(4)])
    envs.reset()
    assert envs.get_attr("seed_given") == [5, 5, 7, 7]
    assert envs.get_attr("options", [1, 3]) == [{"row": 0}, {"row": 2}]
    envs.reset()
    assert envs.get_attr("seed_given", 0) + envs.get_attr("options", np.int64(0)) == [None, None]


def test_reaching_into_envs_by_row(anywhere):
    envs = ss.to_sb3(anywhere(lambda: ss.flatten_v0(ParallelWorld()), 2))
    envs.set_attr("level", 5, [3])
    assert envs.env_method("level_times", 2, indices=[2, 0]) == [10, 6]
    envs.env_method("reset")
    assert envs.get_attr("resets") == [1] * 4
    assert (envs.has_attr("level"), envs.has_attr("typo")) == (True, False)
    assert envs.env_is_wrapped(ss.ParallelWrapper) == [True] * 4
    assert envs.env_is_wrapped(ss.AECWrapper, [0]) == [False]
    assert len(envs.get_images()) == 4
    assert envs.render().shape == (32, 32, 3)
    envs.reset()
    assert np.all(envs.env_method("action_masks"))
    assert envs.envs[1].level == 5


def test_it_needs_same_step_autoreset():
    with pytest.raises(ValueError, match="SameStep"):
        ss.to_sb3(ss.vectorize(ParallelWorld, 1, autoreset="NextStep"))


class Strict(ParallelWorld):
    def __init__(self):
        super().__init__(masked(4), Discrete(4), show=self.own_mask, length=5, deaths={B: 3})

    @staticmethod
    def own_mask(world, agent):
        mask = np.eye(4, dtype=np.int8)[(world.t + len(agent)) % 4]
        return {**scrambled(world, agent), "action_mask": mask}

    def step(self, actions):
        assert all(self.observe(a)["action_mask"][action] for a, action in actions.items())
        return super().step(actions)


@pytest.mark.parametrize(
    ("policy", "steps"), [("MultiInputPolicy", []), ("MlpPolicy", [ss.MaskToInfo()])]
)
def test_maskable_ppo_gets_each_rows_own_mask(anywhere, policy, steps):
    envs = ss.to_sb3(anywhere(lambda: ss.wrap(Strict(), *steps), 2))
    assert envs.has_attr("action_masks")
    contrib.MaskablePPO(policy, envs, **SMALL).learn(128)
    assert envs.get_attr("steps") == [32] * 4


def test_monitor_normalise_evaluate_save_load_and_train_on(anywhere, tmp_path):
    callbacks = require("stable_baselines3.common.callbacks")

    def build():
        venv = anywhere(partial(simple_spread_v4.parallel_env, max_cycles=5), 2)
        return vec_env.VecNormalize(vec_env.VecMonitor(ss.to_sb3(venv)))

    envs = build()
    evaluation = callbacks.EvalCallback(build(), eval_freq=16, n_eval_episodes=6, verbose=0)
    model = sb3.PPO("MlpPolicy", envs, **SMALL).learn(96, callback=evaluation)
    assert {episode["l"] for episode in model.ep_info_buffer} == {5}
    assert -50 < evaluation.last_mean_reward < 0
    assert envs.obs_rms.count == pytest.approx(6 * 17, abs=0.01)
    model.save(tmp_path / "model")
    envs.save(tmp_path / "norm")
    envs = vec_env.VecNormalize.load(tmp_path / "norm", build().venv)
    model = sb3.PPO.load(tmp_path / "model", envs).learn(96, reset_num_timesteps=False)
    assert model.num_timesteps == 192


def test_ppo_trains_to_the_end_while_workers_are_killed(on_workers):
    world = partial(TroubledWorld, show=scrambled, length=9)
    venv = on_workers(world, 4, on_failure="restart", max_restarts=9)
    rng, kills, restarted = random.Random(0), [], []

    def sabotage(local_variables, _):
        restarted.append(sum("restarted" in info for info in local_variables["infos"]))
        if len(restarted) < 60 and rng.random() < 0.07:
            kills.append(venv.envs[rng.randrange(4)].pid())
            os.kill(kills[-1], signal.SIGKILL)
        return True

    model = sb3.PPO("MlpPolicy", ss.to_sb3(venv), **SMALL).learn(512, callback=sabotage)
    assert model.num_timesteps == 512
    assert sum(restarted) == 4 * len(kills) > 0


def test_an_open_population_trains_in_slots():
    slots = ss.TimeLimit(11), ss.AgentSlots(30, box(0, 1, (50,)), Discrete(10))
    venv = ss.vectorize(lambda: ss.wrap(generated_agents_parallel_v0.parallel_env(), slots), 2)
    model = sb3.PPO("MlpPolicy", vec_env.VecMonitor(ss.to_sb3(venv)), **SMALL).learn(900)
    assert sum(episode["r"] for episode in model.ep_info_buffer) == 22


@pytest.mark.parametrize("num_cpus", [1, 2])
def test_pettingzoos_sb3_tutorial(num_cpus, closing):
    env = pettingzoo.make("parallel", "butterfly/knights_archers_zombies-v11", max_cycles=10)
    env = ss.black_death_v3(env)
    env.reset(seed=0)
    env = ss.pettingzoo_env_to_vec_env_v1(env)
    env = closing(ss.concat_vec_envs_v1(env, 2, num_cpus=num_cpus, base_class="stable_baselines3"))
    assert sb3.PPO("MlpPolicy", env, **SMALL).learn(128).num_timesteps == 128
    assert (
        env.venv.vec_envs[1].par_env.max_cycles
        == env.unwrapped.vec_envs[0].par_env.max_cycles
        == 10
    )
    assert env.unwrapped.metadata["name"].startswith("knights")


def test_supersuits_sb3_function_for_gymnasium_envs(closing):
    envs = closing(ss.stable_baselines3_vec_env_v0(gymnasium.make("CartPole-v1"), 3, True))
    expected = vec_env.DummyVecEnv([partial(gymnasium.make, "CartPole-v1")] * 3)
    results = []
    for one in (envs, expected):
        one.seed(1)
        results.append([one.reset(), *(one.step(np.ones(3, int))[:3] for _ in range(15))])
    np.testing.assert_equal(*results)


def test_training_logs_every_episode_without_episode_statistics():
    venv = ss.wrap(ss.vectorize(partial(ParallelWorld, deaths={B: 1}, length=4)), ss.ScaleReward(9))
    model = sb3.PPO("MlpPolicy", ss.to_sb3(venv), **SMALL).learn(32)
    assert list(model.ep_info_buffer) == [{"r": 4, "l": 4}, {"r": 1, "l": 4}] * 4


def test_each_team_logs_its_episodes():
    envs = ss.to_sb3_teams(ss.vectorize(partial(ParallelWorld, deaths={B: 1}, length=4)))
    models = {team: sb3.A2C("MlpPolicy", env) for team, env in envs.items()}
    ss.learn_together(models, steps=10)
    logs = {team: [own["r"] for own in model.ep_info_buffer] for team, model in models.items()}
    assert logs == {"red": [4, 4], "blue": [1, 1]}


def test_a_report_that_is_there_is_not_overwritten():
    evaluate = require("stable_baselines3.common.evaluation").evaluate_policy
    world = ss.wrap(ParallelWorld(length=4), ss.EpisodeStatistics("raw"), ss.ScaleReward(10))
    envs = ss.to_sb3(ss.wrap(ss.vectorize(world), ss.EpisodeStatistics()))
    model = sb3.PPO("MlpPolicy", envs)
    assert evaluate(model, envs, 2, return_episode_rewards=True)[0] == [40, 40]


@pytest.mark.parametrize("key", ["episode", "totals"])
def test_evaluate_policy_reports_raw_returns_also_for_a_row_that_never_plays(key):
    evaluate = require("stable_baselines3.common.evaluation").evaluate_policy
    world = ParallelWorld(agents=["a", B, "never"], deaths={B: 1}, joins={"never": 9}, length=4)
    envs = ss.to_sb3(ss.vectorize(ss.wrap(world, ss.EpisodeStatistics(key), ss.ScaleReward(9)), 1))
    model = sb3.PPO("MlpPolicy", envs)
    assert evaluate(model, envs, 6, return_episode_rewards=True)[0] == [4, 1, 0] * 2


@pytest.mark.parametrize("spaces", [[Discrete(3, start=1)], [None, Discrete(3, start=5)]])
def test_choices_with_a_start_are_refused(spaces):
    with pytest.raises(ValueError, match=r"to_sb3 can't take Discrete\(3, start"):
        ss.to_sb3(ss.vectorize(partial(ParallelWorld, *spaces), 1))


def test_the_envs_own_masks_follow_wrappers_on_the_vector_env():
    class Masked(ParallelWorld):
        def action_masks(self, agent):
            return [False, True]

    venv = ss.vectorize(lambda: ss.single_agent(Masked(act_space=Discrete(2)), B), 1)
    venv = ss.wrap(venv, ss.PadActions(Discrete(3)))
    for_sb3 = ss.to_sb3(venv)
    for_sb3.reset()
    assert column(for_sb3.env_method("action_masks")) == [False, True, False]
    for_gymnasium = ss.to_gymnasium(venv)
    for_gymnasium.reset()
    assert column(for_gymnasium.call("action_masks")) == [False, True, False]

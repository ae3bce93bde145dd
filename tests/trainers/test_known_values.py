"""What each trainer learns or reports, with its stock settings, at a death and at a truncation."""

import numpy as np
import pytest

import supersuit_ng as ss
from tests.helpers import require
from tests.trainers.worlds import ENDLESS, GAMMA, LAST, KnownValues, skrl_agent


def counted():
    return ss.wrap(KnownValues(), ss.EpisodeStatistics())


def test_stable_baselines3():
    sb3, torch = require("stable_baselines3"), require("torch")
    envs = ss.to_sb3(ss.vectorize(counted, 8))
    settings = {"n_steps": 6, "batch_size": 96, "learning_rate": 3e-3, "seed": 0}
    model = sb3.PPO("MlpPolicy", envs, gamma=GAMMA, **settings).learn(2400)
    values = model.policy.predict_values(torch.tensor(np.array([LAST, ENDLESS])))
    assert values.ravel().tolist() == pytest.approx([1, 2], abs=0.1)
    assert [episode["r"] for episode in model.ep_info_buffer] == [1, -3] * 50
    assert np.mean(model.ep_success_buffer) == 0.5


@pytest.mark.trainer
def test_torchrl():
    torch, modules = require("torch"), require("tensordict.nn")
    env = ss.to_torchrl(ss.vectorize(KnownValues, 2, groups={"all": ["dies", "lives"]}))
    batch = env.rollout(6, break_when_any_done=False)

    def true_values(observations):
        return observations @ torch.tensor([[-4.0], [2.0], [1.0]])

    keys = {name: ("all", name) for name in ("reward", "done", "terminated", "value")}
    critic = modules.TensorDictModule(true_values, [("all", "observation")], [keys["value"]])
    estimator = require("torchrl.objectives.value").TD0Estimator(gamma=GAMMA, value_network=critic)
    estimator.set_keys(**keys)
    errors = estimator(batch)["advantage"][batch["all", "mask"]]
    assert errors.tolist() == [[0]] * 16  # The true values are a fixed point.


@pytest.mark.trainer
@pytest.mark.parametrize("num_envs", [1, 4])
def test_skrl(num_envs, tmp_path):
    torch = require("torch")
    torch.manual_seed(0)
    env = ss.to_skrl(ss.vectorize(KnownValues, num_envs))
    logs = require("skrl.multi_agents.torch").ExperimentCfg(
        directory=str(tmp_path), write_interval=10**6, checkpoint_interval=0
    )
    settings = {"rollouts": 12, "learning_rate": 0.01, "mini_batches": 1, "value_clip": 0}
    agent = skrl_agent(env, discount_factor=GAMMA, experiment=logs, **settings)
    run = {"timesteps": 480, "disable_progressbar": True, "close_environment_at_exit": False}
    trainer = require("skrl.trainers.torch").SequentialTrainer
    trainer(env=env.attach(agent), agents=agent, cfg=run | {"headless": True}).train()
    values = [
        agent.values[name].act({"observations": torch.tensor(obs[None])})[0].item()
        for name, obs in (("dies", LAST), ("lives", ENDLESS))
    ]
    assert values == pytest.approx([1, 2], abs=0.1)
    assert set(agent.tracking_data["Reward / Total reward (mean)"]) == {-2}


@pytest.mark.trainer
def test_tianshou():
    data, algorithms = require("tianshou.data"), require("tianshou.algorithm")
    random_play = require("tianshou.algorithm.random").MARLRandomDiscreteMaskedOffPolicyAlgorithm
    env = ss.to_tianshou(KnownValues())
    players = [random_play(action_space=env.action_space) for _ in env.agents]
    algorithm = algorithms.MultiAgentOffPolicyAlgorithm(algorithms=players, env=env)
    envs = require("tianshou.env").DummyVectorEnv([lambda: env])
    collector = data.Collector(algorithm, envs, data.VectorReplayBuffer(12, 1))
    assert (
        collector.collect(n_episode=2, reset_before_collect=True).returns.tolist() == [[1, -3]] * 2
    )
    buffer = collector.buffer
    assert buffer.obs.agent_id.tolist() == ["dies", "lives"] * 6
    assert not buffer.terminated.any()
    assert buffer.truncated.nonzero()[0].tolist() == [5, 11]
    assert buffer.obs_next.obs[5].tolist() == ENDLESS.tolist()


@pytest.mark.pinned_trainer
def test_agilerl(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    training = require("agilerl.training.train_multi_agent_off_policy")
    env = ss.to_agilerl(ss.vectorize(KnownValues, 2))
    spaces = [[space] * 2 for space in KnownValues.spaces]
    agent = require("agilerl.algorithms").MADDPG(*spaces, agent_ids=env.agents, vect_noise_dim=2)
    memory = require("agilerl.components").ReplayBuffer(12)
    env.attach(memory)
    settings = {"max_steps": 12, "evo_steps": 12, "wb": False, "verbose": False}
    training.train_multi_agent_off_policy(env, "known", "MADDPG", [agent], memory, **settings)
    stored = memory.storage
    assert stored["next_obs", "lives"].tolist() == [ENDLESS.tolist()] * 12
    assert not stored["done", "lives"].any()
    assert stored["done", "dies"].nan_to_num(1).all()  # As MADDPG reads them.
    assert stored["reward", "dies"].nan_to_num(0).ravel().tolist() == [1, 1, 0, 0, 0, 0] * 2


@pytest.mark.pinned_trainer
@pytest.mark.parametrize("api", ["Parallel", "AEC"])
def test_rllib(api, ray):
    torch, conversions = require("torch"), require("pettingzoo.utils.conversions")
    convert = conversions.parallel_to_aec if api == "AEC" else lambda env: env
    require("ray.tune").register_env(api, lambda _: ss.to_rllib(convert(KnownValues())))
    algorithm = (
        require("ray.rllib.algorithms.ppo")
        .PPOConfig()
        .environment(api)
        .env_runners(num_env_runners=0, batch_mode="complete_episodes")
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .training(train_batch_size_per_learner=120, minibatch_size=60, num_epochs=10)
        .training(lr=0.003, gamma=GAMMA, vf_clip_param=100)
        .rl_module(model_config={"fcnet_hiddens": [32]})
        .debugging(seed=0)
        .build_algo()
    )
    results = [algorithm.train()["env_runners"] for _ in range(15)]
    module = algorithm.learner_group._learner.module["shared"]
    values = module.compute_values({"obs": torch.tensor(np.array([LAST, ENDLESS]))}).tolist()
    algorithm.stop()
    assert results[-1]["agent_episode_returns_mean"] == {"dies": 1, "lives": -3}
    assert values == pytest.approx([1, 2], abs=0.15)

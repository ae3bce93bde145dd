"""PPO in RLlib, through `ss.to_rllib`."""

from copy_game import make_env
from ray.rllib.algorithms.ppo import PPOConfig
from ray.tune import register_env

import supersuit_ng as ss


def main():
    register_env("copy_game", lambda _: ss.to_rllib(make_env()))
    config = (
        PPOConfig()
        .environment("copy_game")
        .env_runners(num_env_runners=0)
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .training(train_batch_size_per_learner=300, num_epochs=5, lr=0.003, gamma=0.5)
        .rl_module(model_config={"fcnet_hiddens": [32]})
        .reporting(metrics_num_episodes_for_smoothing=30)
        .debugging(seed=0)
    )
    algorithm = config.build_algo()
    returns = [algorithm.train()["env_runners"]["episode_return_mean"] for _ in range(12)]
    algorithm.stop()
    return returns[0], returns[-1]


if __name__ == "__main__":
    before, after = main()
    print(f"The return went from {before:.1f} to {after:.1f}.")

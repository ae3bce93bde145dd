"""Train one PPO policy for all agents of simple_spread. Needs the extras examples and sb3."""

import numpy as np
import torch
from mpe2 import simple_spread_v4
from stable_baselines3 import PPO

import supersuit_ng as ss


def make_env():
    return ss.streamline(simple_spread_v4.parallel_env())


def train(seed=0):
    venv = ss.vectorize(make_env, num_envs=8)
    envs = ss.to_sb3(ss.wrap(venv, ss.NormalizeReward(gamma=0.9)))
    model = PPO(
        "MlpPolicy",
        envs,
        gamma=0.9,
        gae_lambda=0.8,
        n_steps=100,
        batch_size=400,
        n_epochs=8,
        learning_rate=1e-3,
        seed=seed,
        device="cpu",
    )
    model.learn(120_000)
    envs.close()
    return model


def mean_return(policy):
    """For each agent, over 100 episodes."""
    with ss.vectorize(make_env, num_envs=20) as venv:
        result = ss.rollout(venv, policy, num_episodes=100, seed=1000)
    return np.mean(list(result.returns.values()))


def main(seed=0):
    torch.set_num_threads(1)  # More only slow so small a network down.
    trained = mean_return(train(seed))
    print(f"mean return for each agent: {trained:.1f} trained, {mean_return(None):.1f} at random")
    return trained


if __name__ == "__main__":
    main()

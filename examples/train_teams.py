"""Predators and prey learn at once in simple_tag, with one PPO each. Needs examples and sb3."""

import numpy as np
import torch
from mpe2 import simple_tag_v4
from stable_baselines3 import PPO

import supersuit_ng as ss


def make_env():
    return ss.streamline(simple_tag_v4.parallel_env())


def train(make_env=make_env, steps=6400, seed=0):
    """Gives a model for each type of agent. A step is one of all 16 envs."""
    venv = ss.wrap(ss.vectorize(make_env, num_envs=16), ss.NormalizeReward(gamma=0.9))
    models = {
        team: PPO(
            "MlpPolicy",
            env,
            gamma=0.9,
            n_steps=64,
            batch_size=16 * env.num_envs,
            n_epochs=8,
            learning_rate=1e-3,
            seed=seed,
            device="cpu",
        )
        for team, env in ss.to_sb3_teams(venv).items()
    }
    ss.learn_together(models, steps)
    venv.close()
    return models


def mean_returns(policies, make_env=make_env):
    """Each agent's, over 200 episodes. `policies` has a model or "random" for each team."""
    with ss.vectorize(make_env, num_envs=20) as venv:
        result = ss.rollout(venv, policies, num_episodes=200, seed=1000)
    return {agent: np.mean(returns) for agent, returns in result.returns.items()}


def main():
    torch.set_num_threads(1)  # More only slow such small networks down.
    trained = train()
    returns = mean_returns(trained)
    for team in trained:
        agent = f"{team}_0"
        baseline = mean_returns(trained | {team: "random"})[agent]
        print(f"{team}: {returns[agent]:.1f}; random play against the same team: {baseline:.1f}")


if __name__ == "__main__":
    main()

"""MADDPG in AgileRL, through `ss.to_agilerl`."""

import torch
from agilerl.algorithms import MADDPG
from agilerl.components import ReplayBuffer
from agilerl.training.train_multi_agent_off_policy import train_multi_agent_off_policy
from copy_game import make_env, mean_return

import supersuit_ng as ss


def main():
    torch.manual_seed(0)
    env = ss.to_agilerl(ss.vectorize(make_env, 8))
    env.reset(seed=0)
    agent = MADDPG(
        [env.single_observation_space(name) for name in env.agents],
        [env.single_action_space(name) for name in env.agents],
        agent_ids=env.agents,
        net_config={"encoder_config": {"hidden_size": [32]}, "head_config": {"hidden_size": [32]}},
        vect_noise_dim=env.num_envs,
        learn_step=8,
        gamma=0.5,
    )

    def play(observations):
        agent.set_training_mode(False)
        return agent.get_action(observations)[0]

    before = mean_return(play)
    settings = {"max_steps": 3200, "evo_steps": 3200, "wb": False, "verbose": False}
    memory = ReplayBuffer(5000)
    env.attach(memory)
    train_multi_agent_off_policy(env, "copy_game", "MADDPG", [agent], memory, **settings)
    return before, mean_return(play)


if __name__ == "__main__":
    before, after = main()
    print(f"The return went from {before:.1f} to {after:.1f}.")

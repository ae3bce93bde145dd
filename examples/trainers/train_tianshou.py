"""DQN in Tianshou, through `ss.to_tianshou`."""

import numpy as np
import torch
from copy_game import make_env, mean_return
from tianshou.algorithm import DQN, MultiAgentOffPolicyAlgorithm
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

import supersuit_ng as ss


def tianshou_env():
    return ss.to_tianshou(make_env())


def learner(net, env):
    # Inside a multi-agent algorithm, Tianshou 2.1 explores by eps_inference even while it trains.
    policy = DiscreteQLearningPolicy(model=net, action_space=env.action_space, eps_inference=0.5)
    return DQN(
        policy=policy, optim=AdamOptimizerFactory(lr=0.01), gamma=0.5, n_step_return_horizon=2
    )


def main():
    torch.manual_seed(0)
    np.random.seed(0)
    env = tianshou_env()
    envs = DummyVectorEnv([tianshou_env] * 4)
    envs.seed(0)
    nets = {agent: Net(state_shape=3, action_shape=3, hidden_sizes=[32]) for agent in env.agents}
    learners = [learner(net, env) for net in nets.values()]
    algorithm = MultiAgentOffPolicyAlgorithm(algorithms=learners, env=env)

    def play(observations):
        return {agent: nets[agent](own)[0].argmax(1).numpy() for agent, own in observations.items()}

    before = mean_return(play)
    collector = Collector(algorithm, envs, VectorReplayBuffer(5000, 4), exploration_noise=True)
    settings = OffPolicyTrainerParams(
        training_collector=collector,
        max_epochs=1,
        epoch_num_steps=2000,
        collection_step_num_env_steps=200,
        update_step_num_gradient_steps_per_sample=0.2,
        show_progress=False,
    )
    algorithm.run_training(settings)
    return before, mean_return(play)


if __name__ == "__main__":
    before, after = main()
    print(f"The return went from {before:.1f} to {after:.1f}.")

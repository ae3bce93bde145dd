"""MAPPO in skrl, through `ss.to_skrl`."""

import torch
from copy_game import make_env, mean_return
from skrl.memories.torch import RandomMemory
from skrl.multi_agents.torch import ExperimentCfg
from skrl.multi_agents.torch.mappo import MAPPO, MAPPO_CFG
from skrl.trainers.torch import SequentialTrainer
from skrl.utils import set_seed
from skrl.utils.model_instantiators.torch import categorical_model, deterministic_model

import supersuit_ng as ss


def models_of(env, agent):
    spaces = {
        "observation_space": env.observation_space(agent),
        "state_space": env.state_space(agent),
        "action_space": env.action_space(agent),
        "device": env.device,
    }
    hidden = {"name": "net", "layers": [32], "activations": "tanh"}
    actor = [{**hidden, "input": "OBSERVATIONS"}]
    critic = [{**hidden, "input": "STATES"}]
    return {
        "policy": categorical_model(**spaces, network=actor, output="ACTIONS"),
        "value": deterministic_model(**spaces, network=critic, output="ONE"),
    }


def main():
    set_seed(0)
    env = ss.to_skrl(ss.vectorize(make_env, 16, state="observations"))
    models = {agent: models_of(env, agent) for agent in env.possible_agents}
    no_files = ExperimentCfg(write_interval=0, checkpoint_interval=0)
    # skrl 2.1 refuses its own defaults for these.
    unused = (
        "learning_rate_scheduler",
        "observation_preprocessor",
        "state_preprocessor",
        "value_preprocessor",
    )
    no_kwargs = {f"{name}_kwargs": {agent: {} for agent in models} for name in unused}
    agents = MAPPO(
        possible_agents=env.possible_agents,
        models=models,
        memories={a: RandomMemory(memory_size=10, num_envs=16, device=env.device) for a in models},
        observation_spaces=env.observation_spaces,
        state_spaces=env.state_spaces,
        action_spaces=env.action_spaces,
        device=env.device,
        cfg=MAPPO_CFG(
            rollouts=10, learning_rate=0.01, gae_lambda=0.5, experiment=no_files, **no_kwargs
        ),
    )

    def play(observations):
        inputs = {a: torch.as_tensor(own, device=env.device) for a, own in observations.items()}
        moves = {a: models[a]["policy"].act({"observations": inputs[a]})[0] for a in inputs}
        return {agent: own[:, 0].cpu().numpy() for agent, own in moves.items()}

    before = mean_return(play)
    settings = {"timesteps": 200, "headless": True, "close_environment_at_exit": False}
    env.attach(agents)
    SequentialTrainer(env=env, agents=agents, cfg=settings).train()
    return before, mean_return(play)


if __name__ == "__main__":
    before, after = main()
    print(f"The return went from {before:.1f} to {after:.1f}.")

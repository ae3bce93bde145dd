"""MAPPO in TorchRL, through `ss.to_torchrl`."""

import torch
from copy_game import make_env
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.modules import ProbabilisticActor
from torchrl.objectives import ClipPPOLoss, ValueEstimators

import supersuit_ng as ss


def mlp(inputs, outputs):
    return torch.nn.Sequential(
        torch.nn.Linear(inputs, 32), torch.nn.Tanh(), torch.nn.Linear(32, outputs)
    )


def main():
    torch.manual_seed(0)
    env = ss.to_torchrl(ss.vectorize(make_env, 16, state="observations"))
    env.set_seed(0)
    keys = {name: ("player", name) for name in ("action", "reward", "done", "terminated", "value")}

    policy = ProbabilisticActor(
        TensorDictModule(mlp(3, 3), [("player", "observation")], [("player", "logits")]),
        in_keys=[("player", "logits")],
        out_keys=[keys["action"]],
        distribution_class=torch.distributions.Categorical,
        return_log_prob=True,
    )
    value_for_each_player = torch.nn.Sequential(mlp(6, 2), torch.nn.Unflatten(-1, (2, 1)))
    critic = TensorDictModule(value_for_each_player, ["state"], [keys["value"]])
    loss = ClipPPOLoss(policy, critic, reduction="none")
    loss.set_keys(**keys)
    loss.make_value_estimator(ValueEstimators.GAE, gamma=0.9, lmbda=0.5)
    optimizer = torch.optim.Adam(loss.parameters(), 0.01)

    returns = []
    for batch in Collector(env, policy, frames_per_batch=160, total_frames=160 * 20):
        returns.append(batch["next", "player", "reward"].sum().item() / 16)
        with torch.no_grad():
            loss.value_estimator(batch, params=loss.critic_network_params)
        for _ in range(4):
            losses = loss(batch)
            total_loss = losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]
            optimizer.zero_grad()
            total_loss[batch["player", "mask"]].mean().backward()  # Only those who acted.
            optimizer.step()
    return returns[0], returns[-1]


if __name__ == "__main__":
    before, after = main()
    print(f"The return went from {before:.1f} to {after:.1f}.")

"""MAPPO in plain torch, with a policy for each team and a critic on the state. Needs torch."""

import numpy as np
import torch
from mpe2 import simple_speaker_listener_v4
from torch.nn import Linear, Sequential, Tanh

import supersuit_ng as ss


def network(ins, outs):
    return Sequential(Linear(ins, 64), Tanh(), Linear(64, 64), Tanh(), Linear(64, outs))


def moves(actor, obs, masks):
    logits = actor(torch.as_tensor(obs).float()).masked_fill(torch.as_tensor(masks) == 0, -1e9)
    return torch.distributions.Categorical(logits=logits)


def update(team, actor, critic, optimiser, steps, gamma=0.9, trace=0.95):
    """Tensors are [time, envs, members, ...]. The critic gives a value for each member."""
    rows = [[part[team] for part in keyed] + states for keyed, states in steps]
    columns = (torch.as_tensor(np.array(column)).float() for column in zip(*rows, strict=True))
    obs, masks, actions, rewards, terminated, truncated, acted, state, next_state = columns
    with torch.no_grad():  # A truncated agent bootstraps from the state before the autoreset.
        values, old = critic(state), moves(actor, obs, masks).log_prob(actions)
        gains = (rewards + gamma * (1 - terminated) * critic(next_state) - values) * acted
    for t in reversed(range(len(steps) - 1)):
        gains[t] += gamma * trace * (1 - terminated[t]) * (1 - truncated[t]) * gains[t + 1]
    targets, counted = values + gains, gains[acted > 0]
    gains = ((gains - counted.mean()) / (counted.std() + 1e-8)).nan_to_num()
    for t in torch.cat([torch.randperm(len(steps)) for _ in range(8)]).split(8):
        policy = moves(actor, obs[t], masks[t])
        ratio = (policy.log_prob(actions[t]) - old[t]).exp()
        loss = -torch.min(ratio * gains[t], ratio.clamp(0.8, 1.2) * gains[t])
        loss += (critic(state[t]) - targets[t]) ** 2 - 0.01 * policy.entropy()
        optimiser.zero_grad()
        (loss * acted[t]).mean().backward()  # The dead and the unborn teach nothing.
        optimiser.step()


def train(make_env=simple_speaker_listener_v4.parallel_env, updates=75, seed=0):
    """Gives the mean return of the trained policies, and that of random play."""
    torch.manual_seed(seed), torch.set_num_threads(1)
    stack = ss.EpisodeStatistics(), ss.Flatten(), ss.NormalizeObservation(), ss.NormalizeReward()
    options = {"groups": "type", "state": "observations"}
    venv, teams = ss.vectorize(lambda: ss.wrap(make_env(), ss.streamline, stack), 32, **options), {}
    for team, members in venv.members.items():
        actor = network(venv.observation_space(team).shape[0], venv.action_space(team).n)
        critic = network(venv.state_space.shape[0], len(members))
        optimiser = torch.optim.Adam([*actor.parameters(), *critic.parameters()], 3e-3)
        teams[team] = actor, critic, optimiser

    def act(obs, info):
        return {t: moves(teams[t][0], obs[t], info.action_masks[t]).sample().numpy() for t in teams}

    obs, info = venv.reset(seed=seed)
    for _ in range(updates):
        steps = []
        for _ in range(32):
            next_obs, *outcome, after = venv.step(actions := act(obs, info))
            keyed = obs, info.action_masks, actions, *outcome, after.acted
            steps.append((keyed, [info.state, after.next_state]))
            obs, info = next_obs, after
        for team, learner in teams.items():
            update(team, *learner, steps)
    ss.freeze(venv)
    results = [ss.rollout(venv, policy, 128, seed=10**6, context=True) for policy in (act, None)]
    return [np.mean(list(result.raw_returns.values())) for result in results]


if __name__ == "__main__":
    print("mean return: {:.1f} trained, {:.1f} at random".format(*train()))

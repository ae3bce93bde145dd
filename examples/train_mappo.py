"""MAPPO in plain torch, with a policy for each team and a critic on the state. Needs torch."""

import numpy as np
import torch
from mpe2 import simple_speaker_listener_v4
from torch import nn
from torch.distributions import Categorical

import supersuit_ng as ss

NUM_ENVS = 32
ROLLOUT_STEPS = 32
UPDATE_EPOCHS = 8
MINIBATCH_STEPS = 8
LEARNING_RATE = 3e-3
GAMMA = 0.9
GAE_LAMBDA = 0.95
CLIP_RANGE = 0.2
ENTROPY_COEF = 0.01


def make_env():
    return ss.streamline(simple_speaker_listener_v4.parallel_env())


def make_venv():
    venv = ss.vectorize(make_env, NUM_ENVS, groups="type", state="observations")
    return ss.wrap(venv, ss.Flatten(), ss.NormalizeObservation(), ss.NormalizeReward())


def network(inputs, outputs):
    return nn.Sequential(
        nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)
    )


class Team(nn.Module):
    """One policy for all members, and a critic that gives a value for each."""

    def __init__(self, venv, name):
        super().__init__()
        self.actor = network(venv.observation_space(name).shape[0], venv.action_space(name).n)
        self.critic = network(venv.state_space.shape[0], len(venv.members[name]))
        self.optimizer = torch.optim.Adam(self.parameters(), LEARNING_RATE)

    def policy(self, observations, action_masks):
        logits = self.actor(torch.as_tensor(observations).float())
        return Categorical(logits=logits.masked_fill(torch.as_tensor(action_masks) == 0, -1e9))


def choose_actions(teams, observations, action_masks):
    return {
        name: team.policy(observations[name], action_masks[name]).sample().numpy()
        for name, team in teams.items()
    }


def collect(venv, teams):
    """Play on for some steps. Gives each team's tensors, which are [time, envs, members, ...]."""
    steps: dict[str, list] = {name: [] for name in teams}
    observations, *_, info = venv.last()
    for _ in range(ROLLOUT_STEPS):
        actions = choose_actions(teams, observations, info.action_masks)
        next_observations, rewards, terminations, truncations, next_info = venv.step(actions)
        for name in teams:
            step = {
                "observations": observations[name],
                "action_masks": info.action_masks[name],
                "actions": actions[name],
                "rewards": rewards[name],
                "terminations": terminations[name],
                "truncations": truncations[name],
                "acted": next_info.acted[name],
                "states": info.state,
                "next_states": next_info.next_state,  # From before any autoreset.
            }
            steps[name].append(step)
        observations = next_observations
        info = next_info
    return {name: stack(own) for name, own in steps.items()}


def stack(steps):
    return {key: torch.as_tensor(np.stack([s[key] for s in steps])).float() for key in steps[0]}


def advantages_and_returns(team, batch):
    """Generalised advantage estimation. A truncated agent bootstraps, and a terminated one not."""
    values = team.critic(batch["states"])
    next_values = team.critic(batch["next_states"]) * (1 - batch["terminations"])
    advantages = (batch["rewards"] + GAMMA * next_values - values) * batch["acted"]
    goes_on = (1 - batch["terminations"]) * (1 - batch["truncations"])
    for t in reversed(range(ROLLOUT_STEPS - 1)):
        advantages[t] += GAMMA * GAE_LAMBDA * goes_on[t] * advantages[t + 1]
    return advantages, values + advantages


def update(team, batch):
    with torch.no_grad():
        old_policy = team.policy(batch["observations"], batch["action_masks"])
        old_log_probs = old_policy.log_prob(batch["actions"])
        advantages, returns = advantages_and_returns(team, batch)
    counted = advantages[batch["acted"] > 0]
    advantages = ((advantages - counted.mean()) / (counted.std() + 1e-8)).nan_to_num()

    for _ in range(UPDATE_EPOCHS):
        for times in torch.randperm(ROLLOUT_STEPS).split(MINIBATCH_STEPS):
            policy = team.policy(batch["observations"][times], batch["action_masks"][times])
            ratio = (policy.log_prob(batch["actions"][times]) - old_log_probs[times]).exp()
            clipped_ratio = ratio.clamp(1 - CLIP_RANGE, 1 + CLIP_RANGE)
            policy_loss = -torch.min(ratio * advantages[times], clipped_ratio * advantages[times])
            value_loss = (team.critic(batch["states"][times]) - returns[times]) ** 2
            loss = policy_loss + value_loss - ENTROPY_COEF * policy.entropy()

            team.optimizer.zero_grad()
            (loss * batch["acted"][times]).mean().backward()  # Absent agents teach nothing.
            team.optimizer.step()


def mean_return(venv, policy):
    """For each agent, in the env's own rewards, over 128 episodes."""
    result = ss.rollout(venv, policy, num_episodes=128, seed=10**6, context=True, learn=False)
    return np.mean(list(result.raw_returns.values()))


def train(num_updates=75, seed=0):
    """Gives the mean return of the trained policies, and that of random play."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # More only slow such small networks down.
    with make_venv() as venv:
        teams = {name: Team(venv, name) for name in venv.members}
        venv.reset(seed=seed)
        for _ in range(num_updates):
            for name, batch in collect(venv, teams).items():
                update(teams[name], batch)

        def policy(observations, context):
            return choose_actions(teams, observations, context.action_masks)

        return mean_return(venv, policy), mean_return(venv, None)


if __name__ == "__main__":
    trained, at_random = train()
    print(f"mean return: {trained:.1f} trained, {at_random:.1f} at random")

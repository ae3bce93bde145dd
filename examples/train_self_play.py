"""Train MaskablePPO at tictactoe against its earlier selves. Needs the extras examples and sb3."""

import io

import numpy as np
import pettingzoo
import torch
from sb3_contrib import MaskablePPO

import supersuit_ng as ss

SEATS = ["player_1", "player_2"]


def tictactoe():
    return ss.streamline(pettingzoo.make("aec", "classic/tictactoe-v3"))


def as_opponent(policy):
    """A frozen copy of the network, which samples its moves."""
    saved = io.BytesIO()
    policy.save(saved)
    frozen = type(policy).load(io.BytesIO(saved.getvalue()))
    return lambda obs, agent: int(frozen.predict(obs, action_masks=obs["action_mask"])[0])


def train(generations=6, seed=0):
    venv = ss.vectorize(lambda: ss.single_agent(tictactoe(), SEATS), num_envs=16)
    model = MaskablePPO(
        "MultiInputPolicy",
        ss.to_sb3(venv),
        n_steps=32,
        batch_size=256,
        n_epochs=4,
        learning_rate=2e-3,
        ent_coef=0.01,
        seed=seed,
        device="cpu",
    )
    members = {"random": "random"}
    for generation in range(generations):
        model.learn(8192, reset_num_timesteps=False)
        members[f"generation {generation}"] = as_opponent(model.policy)
        # Each game draws its opponent. Random play stays the likeliest, as it tries every line.
        league = ss.League(members, weights=[10] + [1] * (generation + 1))
        for seat in SEATS:
            venv.call("set_opponent", seat, league)
    venv.close()
    return model


def win_rate(policy):
    """Against random play, over 500 games in each seat."""
    wins = []
    with ss.vectorize_turns(tictactoe, num_envs=50) as venv:
        for seat in SEATS:
            players = dict.fromkeys(SEATS, "random") | {seat: policy}
            wins += list(ss.rollout(venv, players, num_episodes=500).returns[seat] > 0)
    return np.mean(wins)


def main():
    torch.set_num_threads(1)  # More only slow so small a network down.
    trained = win_rate(train())
    baseline = win_rate("random")
    print(f"wins against random play: {trained:.0%} trained, {baseline:.0%} for a random player")
    return trained, baseline


if __name__ == "__main__":
    main()

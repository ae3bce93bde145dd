"""`vectorize_turns`, against a plain loop over one env."""

from functools import partial

import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Discrete
from mpe2 import simple_tag_v4
from pettingzoo.test.example_envs import generated_agents_env_v0

import supersuit_ng as ss
from tests.envs import A, AECWorld, B, ParallelWorld, box
from tests.vector.helpers import TroubledTurns, crash


def classic(name):
    return pettingzoo.make("aec", f"classic/{name}")


def in_slots():
    env = generated_agents_env_v0.env()
    env.unwrapped.max_cycles = 3
    # Its observations are unseeded draws, which no two runs share.
    blind = ss.TransformObservation(np.zeros_like, lambda space: space)
    return ss.wrap(env, blind, ss.AgentSlots(20, box(0, 1, (50,)), Discrete(10)))


GAMES = {
    "tictactoe": partial(classic, "tictactoe-v3"),
    "connect_four, masks in infos": lambda: ss.wrap(classic("connect_four-v3"), ss.MaskToInfo()),
    "leduc": partial(classic, "leduc_holdem-v4"),
    "simple_tag": lambda: ss.pad_observations_v0(simple_tag_v4.env(max_cycles=4)),
    "generated agents": in_slots,
}


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", GAMES)
def test_each_env_plays_as_it_would_alone(anywhere, name):
    venv, env, rng = anywhere.turns(GAMES[name], 3), GAMES[name](), np.random.default_rng(0)
    turn, agents, games = venv.reset(seed=4), venv.possible_agents, 0
    env.reset(seed=6)
    for _ in range(80):
        obs, *_, info = env.last()
        assert agents[turn.players[2]] == env.agent_selection
        row = (
            {k: v[2] for k, v in turn.observations.items()}
            if isinstance(obs, dict)
            else turn.observations[2]
        )
        np.testing.assert_equal((row, turn.infos[2]), (obs, info))
        mask = obs["action_mask"] if isinstance(obs, dict) else info.get("action_mask", 1)
        assert (turn.action_masks[2] == mask).all()
        actions = (rng.random(turn.action_masks.shape) * turn.action_masks).argmax(axis=1)
        turn = venv.step(actions)
        env.step(actions[2])
        paid, endings = [env.rewards.get(agent, 0) for agent in agents], {}
        while env.agents and any(env.last()[2:4]):
            endings[env.agent_selection] = env.last()
            env.step(None)
        assert turn.rewards[2].tolist() == paid
        for flags, place in ((turn.terminations, 2), (turn.truncations, 3)):
            assert flags[2].tolist() == [a in endings and endings[a][place] for a in agents]
        np.testing.assert_equal(
            turn.final_observations[2] or {}, {a: e[0] for a, e in endings.items()}
        )
        assert turn.episode_over[2] == (not env.agents)
        if not env.agents:
            games += 1
            env.reset()
    assert games


def test_winner_and_loser_are_both_paid():
    venv = ss.vectorize_turns(partial(classic, "connect_four-v3"), 4)
    turn, rng, paid = venv.reset(seed=0), np.random.default_rng(0), []
    for _ in range(150):
        turn = venv.step((rng.random((4, 7)) * turn.action_masks).argmax(axis=1))
        paid += turn.rewards.tolist()
    assert np.sum(paid, axis=1).tolist() == [0] * 600
    assert paid.count([1, -1]) > 3 and paid.count([-1, 1]) > 3


def test_an_illegal_move_is_punished():
    venv = ss.vectorize_turns(partial(classic, "tictactoe-v3"), 1)
    venv.reset(seed=0)
    venv.step([4])
    turn = venv.step([4])
    assert (turn.rewards.tolist(), turn.episode_over.tolist()) == ([[0, -1]], [True])


def test_without_autoreset_and_with_continuous_actions():
    venv = ss.vectorize_turns(partial(AECWorld, None, box(), length=1), 1, autoreset="Disabled")
    assert venv.reset().action_masks is None
    venv.step([[0]])
    assert venv.step([[0]]).players.tolist() == [-1]
    with pytest.raises(ValueError, match="is over"):
        venv.step([[0]])


def test_faults(on_workers):
    venv = on_workers.turns(TroubledTurns, 2)
    venv.reset()
    with pytest.raises(ValueError, match="actions"):
        venv.step([0])
    venv.set_attr("trouble", crash, [1])
    with pytest.raises(ss.WorkerError, match="env 1"):
        venv.step([0, 0])


def test_refusals():
    with pytest.raises(ValueError, match="PadObservations"):
        ss.vectorize_turns(partial(AECWorld, {A: box(), B: box(0, 99)}), 1)
    with pytest.raises(TypeError, match="Use vectorize"):
        ss.vectorize_turns(ParallelWorld, 1)
    with pytest.raises(ValueError, match="AgentSlots"):
        ss.vectorize_turns(generated_agents_env_v0.env, 1)

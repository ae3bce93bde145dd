"""`Opponents` and `single_agent`, against a plain loop."""

from functools import partial

import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Discrete
from gymnasium.utils.env_checker import check_env
from mpe2 import simple_tag_v4

import supersuit_ng as ss
from tests.envs import WORLDS, A, AECWorld, B, C, ParallelWorld, box
from tests.helpers import both_apis, play, totals
from tests.wrappers.test_frame_skip import pay, random_script
from tests.wrappers.test_real_envs import GENERATED, generated, run_ecosystem_tests

CLASSIC = ["tictactoe-v3", "connect_four-v3", "leduc_holdem-v4"]
GAMES = {name: partial(pettingzoo.make, "aec", f"classic/{name}") for name in CLASSIC}
GAMES |= {
    "simple_tag, AEC": partial(simple_tag_v4.env, max_cycles=5),
    "simple_tag, Parallel": partial(simple_tag_v4.parallel_env, max_cycles=5),
}


def first_legal(obs, agent):
    return int(obs["action_mask"].argmax()) if isinstance(obs, dict) else int(obs[2] > 0) + 1


def as_learner(agent, seen):
    return first_legal(seen.obs, agent)


@pytest.mark.parametrize("name", GAMES)
@pytest.mark.parametrize("seat", [0, -1])
def test_the_learner_sees_and_earns_what_it_would_in_the_full_game(name, seat):
    make = GAMES[name]
    learner = make().possible_agents[seat]
    others = {agent: first_legal for agent in make().possible_agents if agent != learner}
    team, solo = (
        ss.wrap(make(), ss.Opponents(others)),
        ss.single_agent(make(), learner, first_legal),
    )
    assert team.possible_agents == [learner]
    for seed in range(4):
        expected = play(make(), as_learner, seed)[learner]
        np.testing.assert_equal(play(team, as_learner, seed), {learner: expected})
        np.testing.assert_equal(play(solo, as_learner, seed)[A], expected)


@pytest.mark.parametrize("name", GAMES)
def test_the_ecosystems_tests_pass(name):
    agents = GAMES[name]().possible_agents
    run_ecosystem_tests(lambda: ss.wrap(GAMES[name](), ss.Opponents({agents[0]: "random"})), 20)
    check_env(ss.single_agent(GAMES[name](), agents[:2]), skip_render_check=True)


@pytest.mark.parametrize("name", GENERATED)
def test_opponents_in_envs_whose_agents_change(name):
    names = [(f"type{i}", 0) if "cust" in name else f"type{i}_0" for i in range(2)]
    run_ecosystem_tests(
        lambda: ss.wrap(generated(name), ss.Opponents(dict.fromkeys(names, "random"))), 20
    )


@both_apis
def test_every_reward_reaches_the_outside_through_births_and_deaths(api):
    for seed in range(150):
        script, _ = random_script(seed)
        bare = play(WORLDS[api](pay=pay, **script), 0)
        bare.pop("agent_0")
        if any(len(turns) > 1 for turns in bare.values()):
            env = ss.wrap(WORLDS[api](pay=pay, **script), ss.Opponents({"agent_0": "random"}))
            turns = play(env, 0)
            assert totals(turns) == totals(bare), f"seed {seed}"
            assert {a: t[-1][2:4] for a, t in turns.items()} == {
                a: t[-1][2:4] for a, t in bare.items()
            }


def test_a_hand_that_ends_before_the_learner_moves_is_dealt_again():
    def fold(obs, agent):
        return 2

    env = ss.single_agent(GAMES["leduc_holdem-v4"](), "player_0", fold)
    for seed in range(20):
        env.reset(seed=seed)
        assert env.action_masks().tolist() == [True, True, True, False]
        assert env.step(2)[1:3] == (-0.5, True)


@both_apis
def test_dealing_again_is_bounded(api):
    world = WORLDS[api](joins={B: 9}, length=2)
    with pytest.raises(RuntimeError, match="Opponents reset the env 100 times"):
        ss.wrap(world, ss.Opponents({A: "random"})).reset()
    assert world.resets == 100


@both_apis
def test_rewards_earned_in_the_reset_come_with_the_first_step(api):
    env = ss.wrap(WORLDS[api](joins={B: 2}, length=4), ss.Opponents({A: "random"}))
    assert [seen.reward for seen in play(env)[B]] == [0, 2, 1]


def test_league_play(anywhere):
    venv = anywhere(lambda: ss.wrap(ParallelWorld(), ss.Opponents({B: lambda obs, agent: 1})), 2)
    venv.reset()
    venv.call("set_opponent", B, lambda obs, agent: 2, env_ids=[1])
    venv.step({A: [0, 0]})
    assert [received[1] for received in venv.get_attr("received")] == [(B, 1), (B, 2)]
    with pytest.raises((ValueError, ss.WorkerError), match="not one of the opponents"):
        venv.call("set_opponent", A, "random")


def test_seats_are_drawn_from_the_seed_and_the_loser_is_paid():
    env = ss.single_agent(GAMES["tictactoe-v3"](), ["player_1", "player_2"])

    def season():
        return [(totals(play(env, seed=None if i else 0))[A], env.agent) for i in range(40)]

    results = season()
    assert results == season()
    assert set(results) >= {(r, seat) for r in (-1, 1) for seat in ("player_1", "player_2")}


def test_single_agent_refusals():
    with pytest.raises(ValueError, match="typo"):
        ss.single_agent(AECWorld(), "typo")
    with pytest.raises(ValueError, match=f"no policy for.*{C}"):
        ss.single_agent(AECWorld(agents=[A, B, C]), A, {B: "random"})
    with pytest.raises(ValueError, match="PadObservations"):
        ss.single_agent(AECWorld({A: box(), B: box(0, 99)}), [A, B])


def test_single_agent_forwards_attributes():
    world = AECWorld()
    env = ss.wrap(ss.single_agent(world, A), ss.Flatten())
    env.set_wrapper_attr("level", 5)
    assert env.level == world.level == 5


def test_the_seat_is_independent_of_a_rollouts_random_moves():
    env, pairs = ss.single_agent(WORLDS["Parallel"](None, Discrete(2), length=1), [A, B]), set()
    ss.rollout(env, recorder=lambda step: pairs.add((env.agent, int(step.actions["agent_0"]))))
    assert len(pairs) == 4

"""`Opponents` and `single_agent`, against a plain loop."""

from functools import partial

import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Discrete
from gymnasium.utils.env_checker import check_env
from mpe2 import simple_tag_v4
from pettingzoo.utils.wrappers import MultiEpisodeEnv

import supersuit_ng as ss
from tests.envs import WORLDS, A, AECWorld, B, C, ParallelWorld, always, box, clock
from tests.helpers import both_apis, play, totals
from tests.real_envs import GENERATED, generated, run_ecosystem_tests
from tests.wrappers.scripts import pay, random_script
from tests.wrappers.team_game import team_game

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


def fold(obs, agent):
    return 2


def test_a_hand_that_ends_before_the_learner_moves_is_one_step_that_pays():
    env = ss.single_agent(GAMES["leduc_holdem-v4"](), "player_0", fold)
    outcomes = set()
    for seed in range(20):
        obs, _ = env.reset(seed=seed)
        assert obs["action_mask"].tolist() == env.action_masks().tolist()
        outcomes.add((*env.action_masks().tolist(), *env.step(2)[1:3]))
    assert outcomes == {(1, 1, 1, 0, -0.5, True), (1, 0, 0, 0, 0.5, True)}


def test_a_mirror_match_at_poker_scores_as_the_full_game_does():
    def make():
        game = ss.wrap(GAMES["leduc_holdem-v4"](), ss.EpisodeStatistics())
        return ss.wrap(game, ss.Opponents({"player_1": fold}))

    def folding(obs):
        return np.full(len(obs["observation"]), 2)

    expected = ss.rollout(GAMES["leduc_holdem-v4"], folding, 20).returns["player_0"]
    result = ss.rollout(make, folding, 20)
    assert result.returns["player_0"].tolist() == expected.tolist()
    assert result.raw_returns["player_0"].tolist() == expected.tolist()
    for seed in range(4):
        reports = ["episode" in seen.info for seen in play(make(), 2, seed)["player_0"]]
        assert reports == [False, True]
    run_ecosystem_tests(make, 20)


@both_apis
def test_learners_that_live_and_die_within_the_reset_each_get_one_turn(api):
    world = WORLDS[api](agents=[A, B, C], joins={B: 1, C: 1}, deaths={B: 1, C: 1}, length=3)
    turns = play(ss.wrap(world, ss.Opponents({A: "random"})))
    assert {agent: [seen[1:3] for seen in own] for agent, own in turns.items()} == {
        B: [(0, False), (1, True)],
        C: [(0, False), (1, True)],
    }
    assert world.resets == 1
    assert {agent for agent, _ in world.received} == {A}


@both_apis
def test_a_learner_that_has_left_gets_what_it_is_paid_later(api):
    env = ss.single_agent(team_game(api, ss.EpisodeStatistics()), B)
    _, last = play(env)[A]
    assert (last.reward, last.terminated, last.info["episode"]["r"]) == (11, True, 11)
    assert last.obs == 12
    assert ss.rollout(env, num_episodes=1).raw_returns["agent_0"] == 11


@both_apis
def test_an_endless_game_is_played_on_only_three_times(api):
    world = WORLDS[api](deaths={B: 1}, length=10**9, show=always(np.float32([1])))
    env = ss.single_agent(world, B)
    assert [totals(play(env))[A] for _ in range(4)] == [1] * 4
    assert world.t == 1


@both_apis
def test_later_games_are_played_to_their_end_after_a_very_long_one(api):
    world = WORLDS[api](deaths={B: 1}, length=10**9, show=always(np.float32([1])))
    env = ss.single_agent(world, B)
    play(env)
    world.length = 5
    play(env)
    assert world.t == 5


@both_apis
def test_a_learner_that_joins_too_late_is_an_error(api):
    world = WORLDS[api](agents=[A, B, C], deaths={B: 1}, joins={C: 2500}, length=3000)
    with pytest.raises(RuntimeError, match="TimeLimit"):
        play(ss.wrap(world, ss.Opponents({A: "random"})))


@pytest.mark.parametrize("seat", ["player_0", "player_1"])
def test_single_agent_plays_every_game_of_a_multi_episode_env(seat):
    def games():
        return MultiEpisodeEnv(GAMES["connect_four-v3"](), 3)

    turns = play(ss.single_agent(games(), seat, first_legal), as_learner)[A]
    assert sum(seen.reward for seen in turns) == (3 if seat == "player_0" else -3)
    assert [seen.terminated for seen in turns[-2:]] == [False, True]


def test_single_agent_plays_on_when_a_parallel_learner_comes_back():
    world = ParallelWorld(deaths={B: 1}, length=5)
    world.joining = lambda: [B] * (world.t == 3)
    turns = play(ss.single_agent(world, B))[A]
    assert [(seen.obs[0], seen.reward) for seen in turns] == [(11, 0), (14, 2), (15, 1), (16, 1)]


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


def test_in_self_play_both_sides_see_what_a_normaliser_before_them_gives():
    shown = []

    def opponent(observation, agent):
        shown.append(observation.item())
        return 0

    def make_table():
        return ss.single_agent(ss.wrap(clock(), ss.NormalizeObservation()), A, opponent)

    tables = ss.vectorize(make_table, 2)
    ss.rollout(tables, num_episodes=2)
    evaluation = ss.follow_statistics(ss.vectorize(make_table, 1), tables)
    learners = evaluation.reset()[0]["agent_0"].item()
    evaluation.step({"agent_0": [0]})
    assert shown[-1] == learners == pytest.approx(-(2**0.5), rel=1e-5)  # 100, of 100 to 104.

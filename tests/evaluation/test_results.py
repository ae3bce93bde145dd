"""What a rollout tells beside its returns, and `RandomOpening`."""

import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Discrete

import supersuit_ng as ss
from tests.envs import WORLDS, A, AECWorld, B, C, ParallelWorld, masked, rolled, scrambled, world_in
from tests.helpers import both_apis, every_api, play, totals


def connect_four(*steps):
    return ss.wrap(pettingzoo.make("aec", "classic/connect_four-v3"), *steps)


def first_legal_move(observations):
    return observations["action_mask"].argmax(axis=1)


@pytest.mark.parametrize("num_envs", [1, 3])
def test_one_game_that_is_played_again_and_again_is_told_of(num_envs):
    result = ss.rollout(ss.vectorize_turns(connect_four, num_envs), first_legal_move, 5)
    assert result.all_same_game and "All 5 episodes were the same game" in str(result)
    varied = ss.vectorize_turns(lambda: connect_four(ss.RandomOpening(2)), num_envs)
    assert "same game" not in str(ss.rollout(varied, first_legal_move, 5))


def test_equal_returns_do_not_make_the_same_game():
    def stay(observations):
        return {agent: [0] for agent in observations}

    assert ss.rollout(ParallelWorld(length=3), stay, 2).all_same_game
    assert not ss.rollout(ParallelWorld(length=3), stay, 1).all_same_game
    assert not ss.rollout(ParallelWorld(length=3), None, 2).all_same_game
    assert not ss.rollout(ParallelWorld(length=3, show=rolled), stay, 2).all_same_game


@every_api
def test_an_opening_is_legal_seeded_and_paid(api):
    def opening(seed):
        world = WORLDS[api](masked(4), Discrete(4), show=scrambled, length=6)
        env = ss.wrap(world, ss.RandomOpening(4))
        assert totals(play(env, seed=seed))[A] == 6
        env.reset(seed=seed)
        return [int(action) for _, action in world_in(env).received]

    openings = [opening(seed) for seed in range(8)]
    assert len(openings[0]) == (4 if api == "Gymnasium" else 8)
    assert opening(0) == openings[0] and len(set(map(tuple, openings))) > 4
    assert {own[0] for own in openings} <= {0, 2, 3}  # The first mask forbids 1.


def test_in_a_game_of_turns_an_opening_counts_the_moves_of_all_players():
    game = connect_four(ss.RandomOpening(3))
    game.reset(seed=0)
    assert (game.agent_selection, game.last()[0]["observation"].sum()) == ("player_1", 3)


@both_apis
@pytest.mark.parametrize("num_envs", [1, 2])
def test_final_infos(api, num_envs):
    world = WORLDS[api](agents=(A, B, C), deaths={A: 1}, joins={C: 9}, length=3)
    build = ss.vectorize_turns if api == "AEC" else ss.vectorize
    result = ss.rollout(build(ss.wrap(world, ss.EpisodeStatistics()), num_envs), num_episodes=3)
    expected = {
        agent: {"who": agent, "t": t, "episode": {"r": t, "l": t}} for agent, t in ((A, 1), (B, 3))
    }
    assert result.final_infos == [expected | {C: {}}] * 3


def test_a_policy_with_the_wrong_signature_is_shown_the_right_one():
    with pytest.raises(
        TypeError, match=r"policy\(observations\), .*by agent.*<lambda>\(obs, agent"
    ):
        ss.rollout(ParallelWorld(), lambda obs, agent: 0)
    with pytest.raises(TypeError, match=r"policy\(observations, context\), .*one batch"):
        ss.rollout(AECWorld(), lambda obs: 0, context=True)
    for build in (ss.Opponents, ss.League, lambda own: ss.single_agent(AECWorld(), A, own)):
        with pytest.raises(TypeError, match=r"policy\(observation, agent\).*<lambda>\(obs\)"):
            build({B: lambda obs: 0})


def test_the_advice_for_vector_rewards_can_be_followed():
    def note(*steps):
        world = ParallelWorld(length=2, pay=lambda *_: np.array([1.0, 2.0]))
        env = ss.wrap(world, ss.ScaleReward(2), ss.TransformReward(np.sum), *steps)
        return ss.rollout(env, num_episodes=1).rewards_changed_by

    assert note() == note(ss.EpisodeStatistics(), ss.ClipReward()) == []
    assert note(ss.ClipReward()) == ["ClipReward"]


@pytest.mark.parametrize(
    ("inside", "on_it", "named", "returns"),
    [
        ([], [ss.ClipReward()], [], [5, 5]),
        ([], [ss.ClipReward(), ss.EpisodeStatistics(), ss.ScaleReward(2)], ["ClipReward"], [1, 1]),
        ([], [ss.ClipReward(agents=[A]), ss.EpisodeStatistics(agents=[B])], [], [5, 5]),
        ([ss.EpisodeStatistics()], [ss.ClipReward(), ss.EpisodeStatistics()], [], [5, 5]),
        (
            [ss.EpisodeStatistics(agents=[A]), ss.ScaleReward(2)],
            [ss.ClipReward(), ss.EpisodeStatistics()],
            ["ScaleReward", "ClipReward"],
            [5, 1],
        ),
    ],
)
def test_a_wrapper_on_the_vector_env_is_named_if_it_changes_raw_returns(
    inside, on_it, named, returns
):
    venv = ss.vectorize(lambda: ss.wrap(ParallelWorld(length=1, pay=5.0), inside), 1)
    result = ss.rollout(ss.wrap(venv, on_it), num_episodes=1)
    assert result.rewards_changed_by == named
    assert [own.item() for own in result.raw_returns.values()] == returns


def test_a_notebook_shows_a_table_in_which_names_stay_text():
    html = ss.rollout(ParallelWorld(agents=["<b>"], length=2), num_episodes=2)._repr_html_()
    assert "return of &lt;b&gt;" in html and "2.000" in html and "<b>" not in html

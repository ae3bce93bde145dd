"""Exact values of the modifiers that change or count rewards."""

import pytest

import supersuit_ng as ss
from tests.envs import WORLDS, A, B, C
from tests.helpers import both_apis, every_api, play, totals


@pytest.mark.parametrize(("api", "expected"), [("AEC", 63), ("Parallel", 33), ("Gymnasium", 33)])
def test_a_reward_function_acts_once_on_each_live_step(api, expected):
    env = ss.wrap(WORLDS[api](length=3), ss.TransformReward(lambda reward: reward + 10))
    assert totals(play(env))[A] == expected


@every_api
def test_clip_reward(api):
    world = WORLDS[api](length=3, pay=lambda agent, t: [0, -7, 0.5, 7][t])
    turns = play(ss.wrap(world, ss.ClipReward(-1, 2)))
    assert [seen.reward for seen in turns[A]] == [0, -1, 0.5, 2]


@both_apis
@pytest.mark.parametrize(
    ("weight", "groups", "expected"),
    [
        (1, None, [[3, 2], [3, 2], [3]]),
        (0.5, "type", [[1, 1], [3.5, 3], [4.5]]),
        (1, {"pair": [A, C]}, [[3, 1], [3, 3], [3]]),
    ],
)
def test_team_reward(api, weight, groups, expected):
    world = WORLDS[api](
        agents=[A, B, C], deaths={C: 1}, length=2, pay=lambda a, t: {A: 1, B: 3, C: 5}[a]
    )
    turns = play(ss.wrap(world, ss.TeamReward(weight, groups)))
    assert [[seen.reward for seen in turns[agent][1:]] for agent in (A, B, C)] == expected


@every_api
def test_episode_statistics_count_rewards_as_they_reach_them(api):
    steps = ss.ScaleReward(3), ss.EpisodeStatistics(), ss.ScaleReward(-1)
    env = ss.wrap(WORLDS[api](deaths={A: 2}, length=4), steps)
    for _ in range(2):
        turns = play(env)[A]
        assert [seen.info.get("episode") for seen in turns] == [None, None, {"r": 6, "l": 2}]
        assert turns[-1].reward == -3

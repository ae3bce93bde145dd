"""Exact values of the flow wrappers that SuperSuit has no name for."""

from functools import partial

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium import wrappers as peer
from pettingzoo.test import api_test
from pettingzoo.utils.wrappers import RecordVideo, RecordVideoParallel

import supersuit_ng as ss
from tests.envs import WORLDS, A, B, C, box, scrambled, world_in
from tests.helpers import both_apis, every_api, first, play, require, shown, totals
from tests.wrappers.scripts import pay, random_script


@both_apis
def test_a_time_limit_is_a_shorter_episode(api):
    for seed in range(150):
        script, steps = random_script(seed)
        env = ss.wrap(WORLDS[api](pay=pay, **script), ss.TimeLimit(steps))
        shorter = WORLDS[api](pay=pay, **script | {"length": min(steps, script["length"])})
        turns, expected = play(env, 0), play(shorter, 0)
        # Those who die on the step that cuts others off are truncated too.
        is_cut = steps < script["length"] and any(own[-1].truncated for own in expected.values())
        for own in expected.values():
            if is_cut and api == "Parallel" and own[-1].info["t"] == steps:
                own[-1] = own[-1]._replace(truncated=True)
        np.testing.assert_equal(turns, expected, f"seed {seed}")
        if api == "AEC" and seed % 10 == 0:
            api_test(env, 30)


def test_a_time_limit_in_a_board_game_counts_each_players_turns():
    turns = play(ss.wrap(pettingzoo.make("aec", "classic/connect_four-v3"), ss.TimeLimit(2)))
    assert [[seen.truncated for seen in own] for own in turns.values()] == [
        [False, False, True]
    ] * 2


@every_api
def test_noop_reset(api):
    env, counts = ss.wrap(WORLDS[api](length=6), ss.NoopReset(3, noop_action=9)), set()
    for seed in range(20):
        turns = play(env, 1, seed)[A]
        count = turns[0].info["t"]
        counts.add(count)
        assert [seen.reward for seen in turns] == [0, count + 1] + [1] * (5 - count)
        assert [a for who, a in world_in(env).received if who == A] == [9] * count + [1] * (
            6 - count
        )
    assert counts == {1, 2, 3}


@every_api
def test_an_episode_that_ends_in_the_noops_starts_again(api):
    env = ss.wrap(WORLDS[api](length=2), ss.NoopReset(5))
    assert [totals(play(env, seed=seed))[A] for seed in range(5)] == [2] * 5
    with pytest.raises(RuntimeError, match="NoopReset"):
        ss.wrap(WORLDS[api](length=1), ss.NoopReset(5)).reset()


@both_apis
def test_an_agent_that_dies_in_the_noops_is_told_after_the_first_step(api):
    turns = play(ss.wrap(WORLDS[api](deaths={B: 1}, length=4), ss.NoopReset(1)), 0)
    assert (totals(turns), turns[B][-1].terminated, turns[B][-1].obs) == ({A: 4, B: 1}, True, 12)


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


@both_apis
def test_append_state_asks_once_a_step(api):
    world, calls = WORLDS[api](length=2), []
    state = world.state
    world.state = lambda: calls.append(world.t) or state()
    assert shown(ss.wrap(world, ss.AppendState()), B) == [[11, 0, 0], [12, 1, 2], [13, 2, 4]]
    assert api == "AEC" or calls == [0, 1, 2]


@every_api
def test_render_observation(api):
    assert np.unique(shown(ss.wrap(WORLDS[api](length=2), ss.RenderObservation()))[2]) == 2
    world = WORLDS[api]()
    env = ss.wrap(world, ss.RenderObservation(render_only=False, shape=(16, 16, 3)))
    assert world_in(world).resets == 0
    np.testing.assert_equal(first(env), {"observation": [1], "pixels": np.zeros((16, 16, 3))})
    with pytest.raises(ValueError, match="rgb_array"):
        ss.wrap(WORLDS[api](render_mode=None), ss.RenderObservation())


def as_dict(env):
    space = gymnasium.spaces.Dict(a=env.observation_space, b=env.observation_space)
    return peer.TransformObservation(env, lambda obs: {"a": obs, "b": -obs}, space)


@pytest.mark.parametrize(
    ("ours", "theirs", "tolerance"),
    [
        (
            [as_dict, ss.SelectKeys(["b"])],
            lambda env: peer.FilterObservation(as_dict(env), ["b"]),
            0,
        ),
        (ss.AppendTime(), peer.TimeAwareObservation, 0),
        (ss.AppendTime(8), partial(peer.TimeAwareObservation, normalize_time=True), 0),
        (ss.RenderObservation(), peer.AddRenderObservation, 0),
        (ss.RescaleAction(), partial(peer.RescaleAction, min_action=-1.0, max_action=1.0), 1e-5),
        (ss.DiscretizeAction(7), partial(peer.DiscretizeAction, bins=7), 1e-6),
        (ss.ScaleReward(3), partial(peer.TransformReward, func=lambda reward: reward * 3), 0),
        (ss.TimeLimit(5), partial(peer.TimeLimit, max_episode_steps=5), 0),
        (ss.DelayObservation(2), partial(peer.DelayObservation, delay=2), 0),
    ],
)
def test_the_same_values_as_gymnasiums_wrappers(ours, theirs, tolerance):
    make = partial(gymnasium.make, "Pendulum-v1", max_episode_steps=8, render_mode="rgb_array")
    for mine, other in zip(play(ss.wrap(make(), ours))[A], play(theirs(make()))[A], strict=True):
        observations = [
            seen.obs["b"] if isinstance(seen.obs, dict) else seen.obs for seen in (mine, other)
        ]
        np.testing.assert_allclose(*observations, rtol=0, atol=tolerance)
        assert mine[1:4] == pytest.approx(other[1:4], rel=0, abs=tolerance)


def test_episode_statistics_are_gymnasiums():
    env = peer.RecordEpisodeStatistics(
        ss.wrap(gymnasium.make("CartPole-v1"), ss.EpisodeStatistics("ours"))
    )
    info = play(env)[A][-1].info
    assert info["ours"] == {"r": info["episode"]["r"], "l": info["episode"]["l"]}


def test_a_gymnasium_spec_rebuilds_the_stack():
    env = gymnasium.make("CartPole-v1", render_mode="rgb_array")
    env = ss.wrap(env, ss.FrameSkip(2), ss.RenderObservation(), ss.Resize(8, 8), ss.TimeLimit(3))
    np.testing.assert_equal(play(gymnasium.make(env.spec)), play(env))


@every_api
def test_atari_preprocessing(api):
    world = WORLDS[api](box(0, 255, (30, 20, 3), np.uint8), show=scrambled, length=40)
    world_in(world).pay = lambda agent, t: 2.0 * (t > 3)
    env = ss.atari_preprocessing(world, noop_max=3, sticky_actions=0.25, clip_reward=True)
    turns = play(env)[A]
    assert {(seen.obs.shape, seen.obs.dtype.name) for seen in turns} == {((84, 84, 4), "uint8")}
    assert [seen.reward for seen in turns] == [0] + [1] * 10


def test_atari_preprocessing_on_a_real_game_agrees_with_gymnasiums():
    require("cv2")
    gymnasium.register_envs(require("ale_py"))
    make = partial(gymnasium.make, "ALE/Breakout-v5", frameskip=1, repeat_action_probability=0)
    ours = play(ss.atari_preprocessing(make(), noop_max=0, interpolation="area"), limit=150)[A]
    theirs = play(
        peer.FrameStackObservation(peer.AtariPreprocessing(make(), noop_max=0), 4), limit=150
    )[A]
    assert [seen.reward for seen in ours] == [seen.reward for seen in theirs]
    # We take the maximum of the colours and ALE that of its greys, and we round grey down.
    gaps = np.abs(
        [
            a.obs.transpose(2, 0, 1).astype(int) - b.obs
            for a, b in zip(ours[:-1], theirs, strict=False)
        ]
    )
    assert (gaps > 2).mean() < 1e-4
    assert (
        len(
            {
                ss.atari_preprocessing(make()).reset(seed=s)[1]["episode_frame_number"]
                for s in range(3)
            }
        )
        > 1
    )
    with pytest.raises(ValueError, match="frameskip=1"):
        ss.atari_preprocessing(gymnasium.make("ALE/Breakout-v5"))


@pytest.mark.parametrize(
    ("api", "recorder"), [("AEC", RecordVideo), ("Parallel", RecordVideoParallel)]
)
def test_pettingzoos_record_video_works_inside_wrap(api, recorder, tmp_path):
    require("moviepy")
    record = partial(recorder, video_folder=str(tmp_path / "videos"))
    env = ss.wrap(WORLDS[api](length=4), ss.Flatten(), record, ss.FrameSkip(2), ss.FrameStack(2))
    assert shown(env) == [[1, 1], [1, 3], [3, 5]]
    env.close()
    (video,) = (tmp_path / "videos").iterdir()
    assert len(require("imageio.v2").mimread(video)) >= 4

"""Exact values of the modifiers that SuperSuit has no name for."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from pettingzoo.utils.conversions import aec_to_parallel

import supersuit_ng as ss
from tests.envs import WORLDS, A, AECWorld, B, ParallelWorld, always, box, masked, scrambled
from tests.helpers import assert_same, both_apis, every_api, first, play, shown
from tests.modifiers.sent_actions import received, the_step_number
from tests.modifiers.shown_observations import through

IMAGE = np.arange(24, dtype=np.uint8).reshape(3, 4, 2)


def test_select_keys():
    space = Dict(a=box(), b=Tuple([box(), Discrete(9)]), c=box(), action_mask=MultiBinary(2))
    env = ss.wrap(ParallelWorld(space), ss.SelectKeys(["c", ("b", 1)]))
    np.testing.assert_equal(first(env), {"b": (1,), "c": [1], "action_mask": [1, 1]})


def test_crop_and_channels_first():
    space = box(0, 255, IMAGE.shape, np.uint8)
    assert through(ss.Crop(1, 2, 2, 1), IMAGE, space).tolist() == [[[12, 13]], [[20, 21]]]
    assert through(ss.ChannelsFirst(), IMAGE, space)[1, 2].tolist() == [17, 19, 21, 23]
    assert through(ss.ChannelsFirst(), IMAGE[..., 0], box(shape=(3, 4))).shape == (1, 3, 4)


def test_clip_observation():
    unbounded = box(-np.inf, np.inf, (2,))
    assert through(
        [ss.ClipObservation(-2, [1, 6]), ss.RescaleObservation()], [9, 0], unbounded
    ).tolist() == [1, 0.25]
    assert_same(through(ss.ClipObservation(0.5, np.inf), [0], box(dtype=np.uint8)), np.uint8([1]))


@both_apis
def test_noise_has_the_deviation_asked_for_and_differs_between_agents(api):
    world = WORLDS[api](box(shape=(5000,)), show=always(np.full(5000, 50, np.float32)), length=3)
    turns = play(ss.wrap(world, ss.ObservationNoise(2)))
    noise = np.array([seen.obs - 50 for agent in (A, B) for seen in turns[agent]])
    assert (noise.mean(), noise.std()) == pytest.approx((0, 2), abs=0.1)
    assert np.abs(np.corrcoef(noise) - np.eye(8)).max() < 0.2


@every_api
def test_append_time_and_previous_action(api):
    def world():
        return WORLDS[api](None, Discrete(3, start=0), length=3, pay=lambda agent, t: -t)

    assert shown(ss.wrap(world(), ss.AppendTime())) == [[1, 0], [2, 1], [3, 2], [4, 3]]
    assert shown(ss.wrap(world(), ss.AppendTime(2))) == [[1, 0], [2, 0.5], [3, 1], [4, 1]]
    env = ss.wrap(world(), ss.AppendPreviousAction(reward=True))
    expected = [[1, 0, 0, 0, 0], [2, 1, 0, 0, -1], [3, 0, 1, 0, -2], [4, 0, 0, 1, -3]]
    assert shown(env, policy=the_step_number) == expected


@pytest.mark.parametrize(
    ("space", "keys", "expected"),
    [
        (box(shape=(1, 1)), None, {"observation": [[1]], "time": [0]}),
        (Dict(a=box()), None, {"a": [1], "time": [0]}),
        (Dict(a=box()), ["a"], {"a": [1, 0]}),
        (Tuple([box()]), None, ([1], [0])),
    ],
)
def test_where_an_addition_goes(space, keys, expected):
    np.testing.assert_equal(
        first(ss.wrap(ParallelWorld(space), ss.AppendTime(keys=keys))), expected
    )


def test_masks_move_both_ways_and_stay_current_out_of_turn():
    def world():
        return AECWorld(masked(4), Discrete(4), show=scrambled, length=5)

    expected = play(world())
    moved = play(aec_to_parallel(ss.wrap(world(), ss.MaskToInfo())))
    for ours, theirs in zip(moved[B], expected[B], strict=True):
        assert_same({"observation": ours.obs, "action_mask": ours.info["action_mask"]}, theirs.obs)
    assert_same(play(ss.wrap(world(), ss.MaskToInfo(), ss.MaskToObservation())), expected)
    with pytest.raises(ValueError, match="no action_mask"):
        play(ss.wrap(AECWorld(), ss.MaskToObservation()))


def sent(step, space, action):
    env = ss.wrap(ParallelWorld(None, space, length=1), step)
    return received(env, action)[0], env.action_space(A)


def test_rescale_action_hits_the_bounds_exactly():
    space = Box(np.float32([-0.3, 0.1, 0, 0]), np.float32([0.7, 0.9, 8, 8]))
    action, outer = sent(ss.RescaleAction(0.1, 0.7), space, np.float32([0.1, 0.7, 0.4, 5]))
    assert action.tolist() == [space.low[0], space.high[1], pytest.approx(4), 8]
    assert outer == box(0.1, 0.7, (4,))


def test_discretize_action():
    space = box(0, 6, (2,))
    assert_same(sent(ss.DiscretizeAction([2, 3]), space, 3)[0], np.float32([4.5, 1]))
    action, outer = sent(ss.DiscretizeAction(3, multidiscrete=True), space, [0, 2])
    assert (action.tolist(), outer) == ([1, 5], MultiDiscrete([3, 3]))
    with pytest.raises(ValueError, match="chose an action outside"):
        sent(ss.DiscretizeAction(3, multidiscrete=True), space, [0, 3])


def test_flatten_action():
    mixed = Dict(a=Discrete(3, start=1), b=box(shape=(1, 2)), c=MultiBinary(1))
    action, outer = sent(ss.FlattenAction(), mixed, [0.1, 0.2, 0.9, 7, 8, 0.6])
    assert_same(action, {"a": np.int64(3), "b": np.float32([[7, 8]]), "c": np.int8([1])})
    assert outer.high.tolist() == [1, 1, 1, 100, 100, 1]
    action, outer = sent(
        ss.FlattenAction(), Tuple([Discrete(3, start=1), MultiDiscrete([2, 4])]), [2, 0, 3]
    )
    assert_same(action, (np.int64(3), np.int64([0, 3])))
    assert outer == MultiDiscrete([3, 2, 4])


@every_api
def test_episode_statistics_count_rewards_as_they_reach_them(api):
    steps = ss.ScaleReward(3), ss.EpisodeStatistics(), ss.ScaleReward(-1)
    env = ss.wrap(WORLDS[api](deaths={A: 2}, length=4), steps)
    for _ in range(2):
        turns = play(env)[A]
        assert [seen.info.get("episode") for seen in turns] == [None, None, {"r": 6, "l": 2}]
        assert turns[-1].reward == -3


@every_api
@pytest.mark.parametrize(
    ("settings", "action", "message"),
    [
        (
            {"obs_space": Dict(x=box(0, 2)), "agents": [A]},
            0,
            r"step 2 .*observation\['x'\]\[0\] is 3.0",
        ),
        ({"show": always(np.float32([np.nan]))}, 0, r"step 0 .*observation\[0\] is nan"),
        ({"show": always(np.float64([1]))}, 0, "step 0 .*dtype float64"),
        ({"obs_space": Dict(x=box()), "show": always({})}, 0, "does not have the parts"),
        ({}, 100, "step 0 .*action is 100"),
        ({}, 0.5, "step 0 .*action is 0.5"),
        ({"pay": np.inf}, 0, "step 1 .*reward is inf"),
    ],
)
def test_check_spaces(api, settings, action, message):
    with pytest.raises(ValueError, match=message) as caught:
        play(ss.wrap(WORLDS[api](**settings), ss.CheckSpaces()), action)
    assert ("agent_0" if api == "Gymnasium" else A) in str(caught.value)


@pytest.mark.parametrize("space", [box(), Discrete(1)])
def test_a_nan_action_is_shown_as_zeros(space):
    env = ss.wrap(ParallelWorld(None, space, length=1), ss.AppendPreviousAction())
    assert shown(env, policy=np.full(space.shape, np.nan)) == [[1, 0], [2, 0]]

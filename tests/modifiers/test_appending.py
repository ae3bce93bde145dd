"""Exact values of the modifiers that add something to the observation."""

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, Tuple

import supersuit_ng as ss
from tests.envs import WORLDS, B, ParallelWorld, box, world_in
from tests.helpers import both_apis, every_api, first, shown
from tests.modifiers.sent_actions import the_step_number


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


@pytest.mark.parametrize("space", [box(), Discrete(1)])
def test_a_nan_action_is_shown_as_zeros(space):
    env = ss.wrap(ParallelWorld(None, space, length=1), ss.AppendPreviousAction())
    assert shown(env, policy=np.full(space.shape, np.nan)) == [[1, 0], [2, 0]]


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

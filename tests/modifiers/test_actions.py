"""Exact values of the modifiers that repair, disturb or pad actions."""

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiDiscrete

import supersuit_ng as ss
from tests.envs import WORLDS, A, AECWorld, B, ParallelWorld, always, box, masked
from tests.helpers import assert_same, both_apis, every_api, first, play
from tests.modifiers.sent_actions import received, the_step_number

NAN = float("nan")


@every_api
def test_clip_action(api):
    space = Dict(move=box(-1, 1, (3,)), fire=Discrete(2))
    env = ss.wrap(WORLDS[api](None, space, length=1), ss.ClipAction())
    sent = received(env, {"move": [-5, 0.5, 5], "fire": 1})
    assert_same(sent, [{"move": np.float32([-1, 0.5, 1]), "fire": 1}])


@both_apis
def test_sticky_actions_are_independent_and_as_frequent_as_asked(api):
    env = ss.wrap(WORLDS[api](box(0, 3000), length=2000), ss.StickyAction(0.25))
    ours, theirs = (np.array(received(env, the_step_number, agent)) for agent in (A, B))
    stuck = ours != np.arange(2000)
    assert stuck.mean() == pytest.approx(0.25, abs=0.03)
    assert (ours[1:][stuck[1:]] == ours[:-1][stuck[1:]]).all()
    assert (stuck & (theirs != np.arange(2000))).mean() == pytest.approx(0.25**2, abs=0.02)


@every_api
@pytest.mark.parametrize(
    ("replacement", "space", "action", "expected"),
    [
        ("zeros", Discrete(3), NAN, np.int64(0)),
        ("zeros", box(1, 2, (2,)), np.array([2, NAN]), np.float32([1, 1])),
        ("zeros", Dict(a=box()), {"a": [NAN]}, {"a": np.float32([0])}),
        (2, Discrete(3), NAN, np.int64(2)),
    ],
)
def test_nan_is_replaced(api, replacement, space, action, expected):
    env = ss.wrap(WORLDS[api](None, space, length=1), ss.ReplaceNaN(replacement))
    with pytest.warns(UserWarning, match="NaN action of agent"):
        assert_same(received(env, action), [expected])


@every_api
@pytest.mark.parametrize("where", ["observation", "info"])
def test_a_random_replacement_obeys_the_mask(api, where):
    mask = {"action_mask": np.eye(9, dtype=np.int8)[4]}
    settings = {"info": always(mask)}
    if where == "observation":
        settings = {
            "obs_space": masked(9),
            "show": always({"observation": np.float32([1]), **mask}),
        }
    env = ss.wrap(WORLDS[api](act_space=Discrete(9), length=9, **settings), ss.ReplaceNaN("random"))
    with pytest.warns(UserWarning, match="NaN"):
        assert received(env, NAN) == [4] * 9


@both_apis
def test_pad_discrete_actions_and_their_masks(api):
    world = WORLDS[api](
        {A: masked(2), B: masked(4)},
        {A: Discrete(2, start=1), B: Discrete(4)},
        info=lambda world, agent: {"action_mask": np.ones(world.action_space(agent).n, np.int8)},
        length=4,
    )
    env = ss.wrap(world, ss.PadActions())
    assert received(env, the_step_number) == [1, 1, 2, 1]
    assert_same(first(env)["action_mask"], np.int8([0, 1, 1, 0]))
    assert_same(play(env)[A][0].info["action_mask"], np.int8([0, 1, 1, 0]))
    assert env.observation_space(A) == env.observation_space(B)


@pytest.mark.parametrize(
    ("spaces", "action", "expected"),
    [
        ((box(0, 1, (2,)), box(-5, 5, (3,))), np.float32([0.5, 4, 4]), np.float32([0.5, 1])),
        ((MultiDiscrete([2, 3]), MultiDiscrete([4, 4, 4])), [3, 2, 1], np.int64([0, 2])),
    ],
)
def test_pad_array_actions(spaces, action, expected):
    world = ParallelWorld(None, dict(zip((A, B), spaces, strict=True)), length=1)
    assert_same(received(ss.wrap(world, ss.PadActions()), action), [expected])


def test_a_finished_agents_none_skips_the_action_function():
    env = ss.wrap(AECWorld(length=1), ss.TransformAction(lambda action: action + 1))
    assert received(env, 0) == [1]

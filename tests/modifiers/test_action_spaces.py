"""Exact values of the modifiers that offer another action space."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import supersuit_ng as ss
from tests.envs import A, ParallelWorld, box
from tests.helpers import assert_same
from tests.modifiers.sent_actions import received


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

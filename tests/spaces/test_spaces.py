from collections import OrderedDict

import numpy as np
import pytest
from gymnasium.spaces import (
    Dict,
    Discrete,
    MultiBinary,
    MultiDiscrete,
    OneOf,
    Sequence,
    Text,
    Tuple,
)

from supersuit_ng.spaces.bounds import blank, with_zero
from supersuit_ng.spaces.compare import same_space
from supersuit_ng.spaces.masks import allows, random_action
from supersuit_ng.spaces.tree import leaves
from supersuit_ng.spaces.values import copy_value
from tests.envs import box
from tests.helpers import assert_same


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (box(0, 1), box(0, 1.000001)),
        (box(), box(dtype=np.float64)),
        (Dict([("a", box()), ("b", box())]), Dict([("b", box()), ("a", box())])),
        (Discrete(2), Discrete(2, start=1)),
        (MultiDiscrete([2, 2]), MultiBinary(2)),
        (Sequence(box(0, 1)), Sequence(box(0, 1.000001))),
        (OneOf([box(0, 1)]), Tuple([box(0, 1)])),
        (Text(3), Text(4)),
    ],
)
def test_comparison_is_exact(first, second):
    assert not same_space(first, second)
    assert same_space(Tuple([first]), Tuple([first]))


def test_blank_is_nearest_to_zero_and_with_zero_makes_it_zero():
    space = Tuple(
        [box(-5, -2), Discrete(3, start=4), MultiDiscrete([2], start=[1]), MultiBinary(1)]
    )
    assert_same(blank(space), (np.float32([-2]), np.int64(4), np.int64([1]), np.int8([0])))
    assert with_zero(space) == Tuple([box(-5, 0), Discrete(7), MultiDiscrete([3]), MultiBinary(1)])
    assert with_zero(space[3]) is space[3]


def test_absurd_nesting_is_refused():
    space = box()
    for _ in range(100):
        space = Tuple([space])
    with pytest.raises(ValueError, match="32 levels"):
        list(leaves(space))


@pytest.mark.parametrize("mask", [[0, 1, 0, 0, 1], ([0, 1], [0, 0, 1])])
def test_multidiscrete_masks_may_be_flat_or_split(mask):
    space = MultiDiscrete([2, 3])
    assert random_action(space, mask, np.random.default_rng(0)).tolist() == [1, 2]
    assert allows(space, mask, [1, 2])
    assert not allows(space, mask, [1, 1])


def test_copies_share_no_arrays():
    value = OrderedDict(a=[np.zeros(1)], b=({"c": np.zeros(1)},))
    twin = copy_value(value)
    value["a"][0][0] = value["b"][0]["c"][0] = 1
    assert_same(twin, OrderedDict(a=[np.zeros(1)], b=({"c": np.zeros(1)},)))

"""Wherever an absent agent has a mask, that allows the first action: a policy can always choose."""

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import supersuit_ng as ss
from tests.envs import A, AECWorld, B, ParallelWorld, box, masked
from tests.helpers import require
from tests.vector.helpers import zeros


def dying(kind=ParallelWorld):
    return kind(masked(3), Discrete(3), deaths={A: 1}, length=4)


@pytest.mark.parametrize("steps", [(), ss.FrameStack(2), (ss.MaskToInfo(), ss.MaskToObservation())])
def test_both_masks_of_a_vector_env_agree(anywhere, steps):
    venv = ss.wrap(anywhere(dying, 2), steps)
    venv.reset(seed=0)
    venv.step(zeros(venv))
    observations, *_, info = venv.step(zeros(venv))
    assert observations[A]["action_mask"].tolist() == [[1, 0, 0]] * 2
    assert info.next_observations[A]["action_mask"].tolist() == [[1, 0, 0]] * 2
    assert info.action_masks[A].tolist() == [[True, False, False]] * 2
    assert not observations[A]["observation"].any()
    assert observations[B]["action_mask"].all()


@pytest.mark.parametrize(
    ("actions", "mask_space", "expected"),
    [
        (Discrete(3), box(0, 1, (5,), np.int8), [1, 0, 0, 0, 0]),
        (Discrete(3), box(0, 1, (1, 3)), [[1, 0, 0]]),
        (MultiDiscrete([2, 3]), MultiBinary(5), [1, 0, 1, 0, 0]),
        (MultiDiscrete([2, 3]), Tuple([MultiBinary(2), MultiBinary(3)]), ([1, 0], [1, 0, 0])),
        (box(), MultiBinary(2), [0, 0]),
    ],
)
def test_the_mask_keeps_the_form_of_its_space(actions, mask_space, expected):
    space = Dict(observation=box(), action_mask=mask_space)
    with ss.vectorize(lambda: ParallelWorld(space, actions, joins={B: 2})) as venv:
        mask = venv.reset(seed=0)[0][B]["action_mask"]
    mask = tuple(part[0] for part in mask) if isinstance(mask, tuple) else mask[0]
    np.testing.assert_equal(mask, expected)
    assert mask in mask_space


@pytest.mark.parametrize("steps", [(), ss.FrameStack(2)])
def test_a_game_of_turns_that_awaits_a_reset(steps):
    with ss.wrap(ss.vectorize_turns(dying(AECWorld), autoreset="Disabled"), steps) as venv:
        turn = venv.reset(seed=0)
        while not turn.episode_over[0]:
            turn = venv.step([0])
    assert turn.observations["action_mask"].tolist() == turn.action_masks.tolist() == [[1, 0, 0]]


def test_the_rows_of_stable_baselines3():
    require("stable_baselines3")
    env = ss.to_sb3(ss.vectorize(dying))
    env.reset()
    for _ in range(2):
        assert env.step(np.zeros(2, int))[0]["action_mask"].tolist() == [[1, 0, 0], [1, 1, 1]]


def test_an_empty_slot():
    env = ss.wrap(dying(AECWorld), ss.AgentSlots(3))
    env.reset()
    assert env.observe("slot_2")["action_mask"].tolist() == [1, 0, 0]

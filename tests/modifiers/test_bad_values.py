"""A value that has no right result is an error that names the agent and the cause."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

import supersuit_ng as ss
from tests.envs import WORLDS, A, B, ParallelWorld, always, box
from tests.helpers import both_apis, every_api, first, play


@every_api
@pytest.mark.parametrize("step", [None, ss.FrameSkip(2), ss.MaskToObservation()], ids=range(3))
@pytest.mark.parametrize(
    ("masks", "cause"),
    [(lambda env: env.legal_moves, "legal_moves"), (lambda env: [1, 0, 1], "does not fit")],
)
def test_action_masks_that_fails_or_does_not_fit(api, step, masks, cause):
    kind = type("Masked", (WORLDS[api],), {"action_masks": masks})
    with pytest.raises(ValueError, match=rf"action_masks\(\).*({A}|agent_0).*{cause}"):
        ss.rollout(ss.wrap(kind(), [step] if step else []), num_episodes=1)


@both_apis
@pytest.mark.parametrize("value", [-1, 3])
@pytest.mark.parametrize("step", [ss.FrameStack(2), ss.AgentIndicator(), ss.Flatten()])
def test_an_observation_outside_its_choices(api, value, step):
    with pytest.raises(ValueError, match=f"{A}.*{value} is none of its choices"):
        play(ss.wrap(WORLDS[api](Discrete(3), show=always(value)), step))


@pytest.mark.parametrize(("space", "value"), [(Discrete(3), -1), (MultiDiscrete([2, 2]), [2, 0])])
def test_other_one_hot_codes_of_a_value_outside_its_choices(space, value):
    with pytest.raises(ValueError, match=f"{A}.*none of its choices"):
        ss.vectorize(ParallelWorld(space, show=always(value)), 1, state="observations").reset()
    with pytest.raises(ValueError, match=f"action of agent '{A}'.*none of its choices"):
        play(ss.wrap(ParallelWorld(None, space), ss.AppendPreviousAction()), value)
    world = ParallelWorld()
    world.state_space, world.state = space, lambda: value
    with pytest.raises(ValueError, match=r"the state.*none of its choices"):
        play(ss.wrap(world, ss.AppendState()))


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, bool])
def test_a_cast_makes_no_number_of_a_nan(dtype):
    def show(world, agent):
        return np.float32([np.nan if (world.t, agent) == (20, B) else 1])

    world = ParallelWorld(agents=[A, "x", "y", B], show=show)
    with pytest.raises(ValueError, match=f"NaN in the observation of agent '{B}'"):
        play(ss.wrap(world, ss.Cast(dtype)))


def test_a_cast_to_floats_keeps_a_nan():
    world = ParallelWorld(show=always(np.float32([np.nan])))
    assert np.isnan(first(ss.wrap(world, ss.Cast("float64"))))


@pytest.mark.parametrize("space", [Box(-1, 1, (3,)), Box(-np.inf, np.inf, (3,))])
@pytest.mark.parametrize(
    "function", [np.square, np.abs, lambda obs: np.tanh(obs[:1]) - obs[1:2] / 2]
)
def test_inferred_bounds_hold_what_a_function_that_is_not_monotonic_gives(space, function):
    space.seed(0)
    world = ParallelWorld(space, show=lambda *_: space.sample())
    env = ss.wrap(world, ss.TransformObservation(function))
    assert all(seen.obs in env.observation_space(A) for seen in play(env)[A])


def test_a_monotonic_function_keeps_tight_bounds():
    env = ss.wrap(ParallelWorld(box(1, 3)), ss.TransformObservation(lambda obs: -(obs**2)))
    assert env.observation_space(A) == box(-9, -1)


def test_a_result_beyond_the_inferred_bounds():
    spike = ss.TransformObservation(lambda obs: np.where(obs == 7, obs + 1000, obs))
    with pytest.raises(ValueError, match=f"'{A}'.*beyond the bounds.*Pass the new space"):
        play(ss.wrap(ParallelWorld(), spike))


def test_an_observation_beyond_the_envs_own_bounds_keeps_its_true_value():
    world = ParallelWorld(box(0, 1), show=always(np.float32([5])))
    assert first(ss.wrap(world, ss.TransformObservation(lambda obs: 2 * obs))) == [10]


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

"""Where SuperSuit is right, we give its values."""

import inspect

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import supersuit_ng as ss
from tests.envs import WORLDS, A, AECWorld, B, ParallelWorld, box, scrambled, world_in
from tests.helpers import both_apis, every_api, play, require, space_of

VECTOR, IMAGE = box(-2, 5, (3,)), box(0, 255, (12, 10, 3), np.uint8)
MOVES = box(-1, 1, (2,))


@pytest.fixture(scope="module")
def supersuit():
    return require("supersuit")


def compare(supersuit, make, chain, levels=0, policy=None):
    ours, theirs = chain(ss, make()), chain(supersuit, make())
    for side in ("observation", "action"):
        assert space_of(ours, side, A) == space_of(theirs, side, A)
    our_turns, their_turns = play(ours, policy), play(theirs, policy)
    assert our_turns.keys() == their_turns.keys()
    for agent in our_turns:
        for mine, other in zip(our_turns[agent], their_turns[agent], strict=True):
            np.testing.assert_allclose(np.float64(mine.obs), other.obs, rtol=0, atol=levels)
            assert mine[1:4] == other[1:4]
    np.testing.assert_equal(world_in(ours).received, world_in(theirs).received)


@every_api
@pytest.mark.parametrize(
    ("name", "arguments", "space"),
    [
        ("observation_lambda_v0", [lambda obs, space: obs * 3], VECTOR),
        ("color_reduction_v0", ["R"], IMAGE),
        ("color_reduction_v0", ["B"], IMAGE),
        ("resize_v1", [7, 5, False], IMAGE),
        ("dtype_v0", [np.float64], IMAGE),
        ("dtype_v0", [np.int32], VECTOR),
        ("flatten_v0", [], IMAGE),
        ("reshape_v0", [(10, 36)], IMAGE),
        ("normalize_obs_v0", [], VECTOR),
        ("normalize_obs_v0", [-1, 1], VECTOR),
        ("frame_stack_v1", [], VECTOR),
        ("frame_stack_v1", [3], box(shape=(4, 5))),
        ("frame_stack_v1", [3], IMAGE),
        ("frame_stack_v1", [3, 0], IMAGE),
        ("frame_stack_v1", [3], Discrete(5)),
        ("frame_stack_v2", [3], IMAGE),
        ("max_observation_v0", [3], IMAGE),
        ("delay_observations_v0", [2], VECTOR),
        ("clip_actions_v0", [], VECTOR),
        ("scale_actions_v0", [2.0], VECTOR),
        ("nan_zeros_v0", [], VECTOR),
        ("frame_skip_v0", [3], VECTOR),
        ("action_lambda_v1", [lambda a, s: None if a is None else -a, lambda s: s], VECTOR),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_same_values(supersuit, api, name, arguments, space):
    compare(
        supersuit,
        lambda: WORLDS[api](space, MOVES, show=scrambled, length=7),
        lambda library, env: getattr(library, name)(env, *arguments),
    )


def test_luma_differs_by_at_most_supersuits_rounding_error(supersuit):
    compare(
        supersuit,
        lambda: ParallelWorld(IMAGE, show=scrambled, length=7),
        lambda library, env: library.color_reduction_v0(env),
        levels=1,
    )


@pytest.mark.parametrize("api", ["AEC", "Gymnasium"])
def test_clipped_rewards(supersuit, api):
    compare(
        supersuit,
        lambda: WORLDS[api](length=7, pay=lambda agent, t: t / 2 - 2),
        lambda library, env: library.clip_reward_v0(env),
    )


@pytest.mark.parametrize("moves", [(Discrete(2), Discrete(5)), (MOVES, box(-1, 1, (3,)))])
def test_parameter_sharing_chain(supersuit, moves):
    def chain(library, env):
        env = library.pad_action_space_v0(library.pad_observations_v0(env))
        return library.frame_stack_v1(library.agent_indicator_v0(library.normalize_obs_v0(env)))

    spaces = {A: Box(np.float32([-3, 1]), np.float32([-1, 2])), B: VECTOR}
    actions = dict(zip((A, B), moves, strict=True))
    compare(supersuit, lambda: AECWorld(spaces, actions, show=scrambled, length=7), chain)


def test_same_signatures(supersuit):
    def described(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    names = [n for n in ss.__all__ if inspect.isfunction(supersuit.__dict__.get(n))]
    assert len(names) > 18
    for name in names:
        theirs = described(getattr(supersuit, name))
        assert described(getattr(ss, name))[: len(theirs)] == theirs


def test_older_names_point_to_the_present_ones():
    with pytest.raises(ImportError, match="action_lambda_v1"):
        from supersuit_ng import action_lambda_v0  # noqa: F401
    assert not hasattr(ss, "flatten_v7")
    assert not hasattr(ss, "no_such_wrapper")


@both_apis
def test_an_optional_last_parameter_of_any_name_gets_the_agent(supersuit, api):
    def chain(library, env):
        env = library.observation_lambda_v0(env, lambda o, s, who=None: o * len(who), lambda s: s)
        return library.observation_lambda_v0(env, lambda o, s, k=3: o * k, lambda s: s)

    compare(supersuit, lambda: WORLDS[api](length=3), chain)


@pytest.mark.parametrize(
    "function", [lambda r, n_agents=4: r / n_agents, np.vectorize(lambda r: r / 4)]
)
def test_a_reward_lambda_gets_only_the_reward(function):
    assert play(ss.reward_lambda_v0(ParallelWorld(length=1), function))[A][1].reward == 0.25

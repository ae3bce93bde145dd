"""Exact values of the modifiers that change observations."""

import itertools
from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from numpy.testing import assert_allclose, assert_array_equal

import supersuit_ng as ss
from tests.envs import WORLDS, A, B, C, ParallelWorld, always, box, masked, scrambled
from tests.helpers import assert_same, both_apis, every_api, first, play, require, shown
from tests.modifiers.shown_observations import through


@every_api
@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (ss.FrameStack(3), [[1, 1, 1], [1, 1, 2], [1, 2, 3], [2, 3, 4]]),
        (ss.FrameStack(np.int64(2), fill="zeros"), [[0, 1], [1, 2], [2, 3], [3, 4]]),
        (ss.FrameStack(1), [[1], [2], [3], [4]]),
        (ss.DelayObservation(2), [[0], [0], [1], [2]]),
        (ss.DelayObservation(0), [[1], [2], [3], [4]]),
        ([ss.TransformObservation(np.negative), ss.MaxObservation(2)], [[-1], [-1], [-2], [-3]]),
        ([ss.DelayObservation(1), ss.FrameStack(2)], [[0, 0], [0, 1], [1, 2], [2, 3]]),
    ],
)
def test_history_in_every_episode(api, step, expected):
    env = ss.wrap(WORLDS[api](length=3), step)
    assert shown(env) == shown(env) == expected


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("shape", [(3,), (4, 5), (4, 5, 3), (2, 3, 4, 2)])
def test_stack_layout(shape, axis):
    frames = shown(ParallelWorld(box(shape=shape), show=scrambled, length=5))
    env = ss.wrap(ParallelWorld(box(shape=shape), show=scrambled, length=5), ss.FrameStack(4, axis))
    join = np.stack if len(shape) == 2 else np.concatenate
    assert shown(env)[-1] == join(frames[-4:], axis).tolist()


@pytest.mark.parametrize(
    ("space", "fill", "expected"),
    [
        (Discrete(10), "zeros", [1, 12, 123, 234]),
        (Discrete(10), "first", [111, 112, 123, 234]),
        (Discrete(10, start=1), "first", [0, 1, 12, 123]),
        (Discrete(9, start=1), "zeros", [1, 12, 123, 234]),
        (MultiDiscrete([9]), "zeros", [[0, 0, 1], [0, 1, 2], [1, 2, 3], [2, 3, 4]]),
    ],
)
def test_stack_of_discrete_values(space, fill, expected):
    assert (
        shown(ss.wrap(ParallelWorld(space, agents=[A], length=3), ss.FrameStack(3, fill=fill)))
        == expected
    )


def test_keys_choose_leaves():
    space = Dict(a=box(), b=Tuple([box(), box()]), c=box())
    env = ss.wrap(ParallelWorld(space), ss.FrameStack(2, keys=["a", ("b", 1)]))
    obs = first(env)
    assert [len(part) for part in (obs["a"], *obs["b"], obs["c"])] == [2, 1, 2, 1]


def test_flatten():
    obs = {"a": np.float32([[1, 2]]), "b": np.int64(1), "action_mask": np.int8([1, 0])}
    parts = {"a": box(shape=(1, 2)), "b": Discrete(3)}
    assert through(ss.Flatten(), obs, Dict(parts)).tolist() == [1, 2, 0, 1, 0]
    space = Dict(action_mask=MultiBinary(2), **parts)
    np.testing.assert_equal(
        through(ss.Flatten(), obs, space), {"observation": [1, 2, 0, 1, 0], "action_mask": [1, 0]}
    )
    assert_same(through(ss.Flatten(keys="a"), obs, space), {**obs, "a": np.float32([1, 2])})


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (np.uint8, [0, 0, 2, 255]),
        (np.int32, [-(2**31), -1, 2, 2**31 - 128]),
        (np.float16, [-65504, -1.5, 2.75, 65504]),
        (bool, [True] * 4),
    ],
)
def test_cast_saturates(dtype, expected):
    obs = np.float32([-1e20, -1.5, 2.75, 1e20])
    assert_same(through(ss.Cast(dtype), obs, box(-np.inf, np.inf, (4,))), np.array(expected, dtype))


def test_rescale():
    space = Box(np.float32([0, 1, -3e38]), np.float32([4, 1, 3e38]))
    assert through(ss.RescaleObservation(-1, 1), np.float32([1, 1, 0]), space).tolist() == [
        -0.5,
        -1,
        0,
    ]
    assert_same(
        through(ss.RescaleObservation(), np.uint8([51]), box(0, 255, dtype=np.uint8)),
        np.float32([0.2]),
    )


def test_rescale_never_rounds_out_of_its_space():
    for low, high in itertools.combinations([-0.7, -0.3, 0.1, 0.2, 0.7, 0.9], 2):
        ends = through(ss.RescaleObservation(low, high), np.float32([0, 3]), box(0, 3, (2,)))
        assert_allclose(ends, [low, high], rtol=1e-6)


def test_luma_is_exact_for_every_colour():
    space, modifier = box(0, 255, (256, 256, 3), np.uint8), ss.Grayscale()
    modifier.observation_space(space)
    green, blue = np.indices((256, 256))
    for red in range(256):
        image = np.stack([np.full_like(green, red), green, blue], axis=-1).astype(np.uint8)
        assert (modifier.observation(image) == (299 * red + 587 * green + 114 * blue) // 1000).all()


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 12])
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float32, np.float64])
@pytest.mark.parametrize(
    "step", [ss.Grayscale(), *(ss.Resize(5, 3, way) for way in ("bilinear", "nearest", "area"))]
)
def test_a_flat_image_stays_flat(step, dtype, channels):
    result = through(
        step, np.full((7, 9, channels), 77, dtype), box(0, 77, (7, 9, channels), dtype)
    )
    assert result.shape == ((7, 9) if isinstance(step, ss.Grayscale) else (3, 5, channels))
    assert result.dtype == dtype
    assert_allclose(result, 77, rtol=1e-6)


@pytest.mark.parametrize("shape", [(210, 160), (457, 120, 3), (9, 7, 2), (84, 61), (1, 1, 3)])
def test_resize_agrees_with_opencv(shape):
    cv2 = require("cv2")
    noise = np.random.default_rng(0).integers(0, 256, shape)
    checks = [("bilinear", cv2.INTER_LINEAR, 2)]
    if shape[0] > 84:
        checks.append(("area", cv2.INTER_AREA, 1))
    for (way, flag, levels), image in itertools.product(checks, [noise, noise // 128 * 255]):
        for dtype, tolerance in ((np.uint8, levels), (np.float32, 0.02)):
            ours = through(ss.Resize(61, 84, way), image.astype(dtype), box(0, 255, shape, dtype))
            theirs = cv2.resize(image.astype(dtype), (61, 84), interpolation=flag)
            assert np.abs(ours.astype(float) - theirs).max() <= tolerance


@pytest.mark.parametrize(
    ("space", "obs", "expected"),
    [
        (box(-np.inf, np.inf), np.float32([5]), [5, 0, 1]),
        (box(-1, 0), np.float32([-1]), [-1, 0, 1]),
        (Box(0, np.float32([1, 9])), np.float32([1, 1]), [1, 1, 0, 9]),
        (box(0, 255, (1, 1), np.uint8), np.uint8([[7]]), [[[7, 0, 255]]]),
        (Discrete(3, start=5), np.int64(7), 5),
    ],
)
def test_indicator(space, obs, expected):
    assert through(ss.AgentIndicator(), obs, space, B).tolist() == expected


def test_indicator_by_type():
    agents = ["red_scout_0", "red_scout_1", "red_tank_0"]
    env = ss.wrap(ParallelWorld(agents=agents), ss.AgentIndicator(type_only=True))
    assert [first(env, agent)[1:].tolist() for agent in agents] == [[100, 0], [100, 0], [0, 100]]


def test_pad_observations():
    spaces = {A: masked(2, box(1, 50, (1, 2))), B: masked(3, box(1, 50, (2, 1), np.float64))}
    env = ss.wrap(ParallelWorld(spaces), ss.PadObservations())
    assert_same(first(env, A)["observation"], np.float64([[1, 1], [0, 0]]))
    assert_array_equal(first(env, A)["action_mask"], [1, 1])
    assert env.observation_space(A)["observation"] == env.observation_space(B)["observation"]
    assert first(env, B) in env.observation_space(B)


def test_pad_discrete_observations_of_some_agents():
    spaces = {A: Discrete(3, start=1), B: Discrete(10, start=5), C: box()}
    env = ss.wrap(ParallelWorld(spaces, agents=[A, B, C]), ss.PadObservations(agents=[A, B]))
    assert env.observation_space(A) == env.observation_space(B) == Discrete(14, start=1)
    assert_same(first(env), np.int64(1))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda obs: obs * 2, 2),
        (lambda obs, space: obs + space.high, 101),
        (lambda obs, space, agent: obs * len(agent), 5),
        (lambda obs, space, agent=None: obs * len(agent), 5),
        (lambda obs, space, k=3: obs * k, 3),
        (lambda obs: np.multiply(obs, 4, out=obs), 4),
    ],
)
def test_a_function_gets_the_arguments_that_it_asks_for(function, expected):
    obs = np.float32([1])
    assert through(ss.TransformObservation(function), obs, box()).tolist() == [expected]
    assert obs.tolist() == [1]


@every_api
def test_a_function_runs_once_for_each_observation(api):
    calls = []
    step = ss.TransformObservation(lambda obs: calls.append(obs) or obs, box())
    turns = play(ss.wrap(WORLDS[api](length=3), step))
    assert len(calls) == sum(map(len, turns.values()))


def test_a_functions_own_error_comes_out():
    def broken(obs, space, agent):
        raise TypeError("my own mistake")

    with pytest.raises(TypeError, match="my own mistake"):
        ss.wrap(ParallelWorld(), ss.TransformObservation(broken, box())).reset()


IMAGE_STEPS = [
    partial(ss.Grayscale),
    partial(ss.Grayscale, "G"),
    partial(ss.Resize, 5, 7),
    partial(ss.Resize, 5, 7, "area"),
    partial(ss.Crop, 1, 2, 2, 4),
]


@pytest.mark.parametrize("make", IMAGE_STEPS)
def test_an_image_whose_channels_come_first_gives_the_same_picture(make):
    image = np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8)

    def world(shown):
        return ParallelWorld(box(0, 255, shown.shape, np.uint8), show=always(shown))

    expected = first(ss.wrap(world(image), make()))
    env = ss.wrap(world(image.transpose(2, 0, 1)), make(channels_first=True))
    assert first(env) in env.observation_space(A)
    assert np.array_equal(
        first(env), expected.transpose(2, 0, 1) if expected.ndim > 2 else expected
    )


@pytest.mark.parametrize("make", [*IMAGE_STEPS, ss.ChannelsFirst])
@pytest.mark.parametrize("shape", [(3, 32, 32), (4, 6, 9), (12, 84, 84), (16, 32, 32)])
def test_an_image_that_looks_channels_first_is_refused_until_the_user_says(make, shape):
    world = ParallelWorld(box(0, 255, shape, np.uint8))
    with pytest.raises(ValueError, match="channels_first=True"):
        ss.wrap(world, make())
    env = ss.wrap(world, make(channels_first=False))
    assert first(env) in env.observation_space(A)


def test_a_board_with_many_planes_is_no_channels_first_image():
    env = ss.wrap(ParallelWorld(box(shape=(6, 7, 8))), ss.ChannelsFirst())
    assert env.observation_space(A).shape == (8, 6, 7)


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

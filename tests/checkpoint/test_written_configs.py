"""Configs as people write them, and steps that are known by their class and not by their name."""

import collections

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

import supersuit_ng as ss
from tests.helpers import require
from tests.walks import CountTurns, Walk, moves


def test_the_text_false_switches_nothing_on():
    class Mirror(ss.Modifier):
        def __init__(self, vertical=False):
            self.vertical = vertical

    for entry in (
        {"wrapper": "NormalizeObservation", "shared": "false"},
        {"wrapper": "Mirror", "vertical": "False"},
    ):
        with pytest.raises(ValueError, match=r"entry 0.*must be True or False"):
            ss.from_config([entry], [Mirror])


class Flatten(ss.Modifier):
    def observation(self, obs):
        return -obs


def test_a_users_class_is_not_taken_for_ours_of_the_same_name():
    config = ss.to_config(ss.wrap(Walk(), Flatten(), ss.Flatten()))
    with pytest.raises(ValueError, match="class of your own"):
        ss.from_config(config)
    assert list(map(type, ss.from_config(config, [Flatten]))) == [Flatten, ss.Flatten]
    with pytest.raises(ValueError, match="own class"):
        ss.load_state_dict(ss.wrap(Walk(), ss.Flatten()), ss.state_dict(ss.wrap(Walk(), Flatten())))


def test_a_config_shows_the_number_that_the_wrapper_really_uses():
    step = ss.ScaleReward(1)
    step.scale = 5
    venv = ss.wrap(ss.vectorize(Walk, 1), step)
    with pytest.raises(AttributeError, match="can't change once it wraps"):
        venv.modifiers[0].scale = 100
    venv.reset(seed=0)
    assert ss.to_config(venv)[0]["scale"] == venv.step(moves(venv))[1]["red_0"][0] == 5


class Goal(ss.Modifier):
    def __init__(self, names):
        self.names = names


@pytest.mark.parametrize(
    "argument",
    [
        {"object": "cube"},
        {"pairs": [[1, 2]]},
        {"tuple": [1]},
        {"array": [1], "dtype": "x"},
        {"space": "Box"},
        {"text": "1e3"},
        {"a": {"set": (1, 2)}, 3: "1e-2"},
        [[1, 2]],
        "1e5",
    ],
    ids=repr,
)
def test_an_argument_comes_back_whatever_its_keys(argument):
    config = ss.to_config(ss.wrap(Walk(), Goal(argument)))
    assert ss.from_config(config, classes=[Goal])[0].names == argument


def test_a_config_survives_omegaconf_and_wrap_takes_any_sequence():
    omegaconf = require("omegaconf")
    env = ss.wrap(Walk(), ss.PadObservations(Box(-5000, 5000, (4,))), ss.FrameStack(2))
    steps = ss.from_config(omegaconf.OmegaConf.create(ss.to_config(env)))
    hydras = omegaconf.ListConfig(steps, flags={"allow_objects": True})
    for given in (hydras, collections.UserList(steps)):
        assert ss.wrap(Walk(), given).observation_space("red_0") == env.observation_space("red_0")


def test_a_number_with_an_exponent_is_read_from_yaml():
    config = require("yaml").safe_load("- {wrapper: ScaleReward, scale: 1e-2}")
    assert ss.from_config(config)[0].scale == 0.01


def test_a_checkpoint_tells_the_functions_of_observation_lambda_apart():
    def double(obs, space):
        return obs * 2

    def halve(obs, space):
        return obs / 2

    state = ss.state_dict(ss.observation_lambda_v0(Walk(), double))
    with pytest.raises(ValueError, match="double"):
        ss.load_state_dict(ss.observation_lambda_v0(Walk(), halve), state)


def test_a_config_whose_aliases_unfold_to_millions_of_values_is_refused_early():
    class Counted(list):
        reads = 0

        def __iter__(self):
            Counted.reads += 1
            assert Counted.reads < 500_000, "the aliases are still being unfolded"
            return super().__iter__()

    low = Counted([0.0])
    for _ in range(40):  # As YAML's anchors give it: 40 short lines.
        low = Counted([low, low])
    with pytest.raises(ValueError, match="entry 0"):
        ss.from_config([{"wrapper": "ClipObservation", "low": low, "high": 1}])


def test_a_deeply_nested_entry_is_a_value_error():
    entry = []
    for _ in range(100_000):
        entry = [entry]
    with pytest.raises(ValueError, match="entry 0"):
        ss.from_config([entry])


def test_a_dict_space_written_as_a_list_is_a_value_error():
    space = {"space": "Dict", "spaces": [{"space": "Discrete", "n": 3}]}
    with pytest.raises(ValueError, match="entry 0"):
        ss.from_config([{"wrapper": "PadObservations", "space": space}])


class NormalizeByConstants(gymnasium.ObservationWrapper):
    """Learns nothing, like the usual scaling of images for a pretrained encoder."""

    def __init__(self, env):
        super().__init__(env)
        self.mean = 0.5
        self.std = 2.0

    def observation(self, observation):
        return (observation - self.mean) / self.std


@pytest.mark.parametrize("tool", [ss.state_dict, ss.freeze])
def test_a_wrapper_that_scales_by_constants_is_no_obstacle(tool):
    tool(env := ss.wrap(gymnasium.make("CartPole-v1"), NormalizeByConstants, ss.NormalizeReward()))
    assert [own["modifier"] for own in ss.state_dict(env)["learned"]] == ["NormalizeReward"]


def test_a_modifier_that_shares_a_handle_through_clone_loads_its_own_checkpoint():
    old, new = (ss.wrap(gymnasium.make("CartPole-v1"), CountTurns()) for _ in range(2))
    old.reset(seed=0)
    ss.load_state_dict(new, ss.state_dict(old))
    assert ss.state_dict(new)["learned"] == ss.state_dict(old)["learned"]


def test_a_modifier_stands_in_a_list_of_env_to_env_functions():
    """`TimeLimit(9)` works there, and `FrameStack(2)` is "not callable"."""
    wrappers = [ss.TimeLimit(9), ss.FrameStack(2)]
    envs = gymnasium.make_vec("CartPole-v1", 2, vectorization_mode="sync", wrappers=wrappers)
    assert envs.reset(seed=0)[0].shape == (2, 8)


def test_an_argument_named_library_and_an_array_of_text_come_back():
    class Load(ss.Modifier):
        def __init__(self, library=None):
            self.library = library

    config = ss.to_config(ss.wrap(Walk(), Load(np.array(["cv2", "PIL"]))))
    assert ss.from_config(config, [Load])[0].library.tolist() == ["cv2", "PIL"]


@pytest.mark.parametrize("version", [2, 3])
def test_a_users_argument_named_library_is_compared(version):
    class Decode(ss.Modifier):
        def __init__(self, library):
            self.library = library

    state = ss.state_dict(ss.wrap(Walk(), Decode("cv2")))
    if version == 2:
        state["format"] = 2
        del state["config"][0]["own class"]
    ss.load_state_dict(ss.wrap(Walk(), Decode("cv2")), state)
    with pytest.raises(ValueError, match="library='cv2'"):
        ss.load_state_dict(ss.wrap(Walk(), Decode("PIL")), state)


class Around(ss.Modifier):
    def __init__(self, wrapper):
        self.wrapper = wrapper


class GymAround(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    def __init__(self, env, wrapper):
        gymnasium.utils.RecordConstructorArgs.__init__(self, wrapper=wrapper)
        super().__init__(env)
        self.wrapper = wrapper


def test_an_argument_named_wrapper_comes_back():
    env = GymAround(ss.wrap(gymnasium.make("CartPole-v1"), Around("inner")), "outer")
    config = ss.to_config(env)
    assert [entry["wrapper"] for entry in config] == ["Around", "GymAround"]
    inner, outer = ss.from_config(config, [Around, GymAround])
    assert (inner.wrapper, outer(env).wrapper) == ("inner", "outer")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("argument", "stored"),
    [("inner", "inner"), ((1, 2), {"tuple": [1, 2]}), (dict, {"object": "dict"})],
)
def test_an_argument_named_wrapper_is_compared(argument, stored, version):
    state = ss.state_dict(ss.wrap(Walk(), Around(argument)))
    if version == 2:
        state |= {"format": 2, "config": [{"wrapper": stored}]}
    ss.load_state_dict(ss.wrap(Walk(), Around(argument)), state)
    with pytest.raises(ValueError, match="'other'"):
        ss.load_state_dict(ss.wrap(Walk(), Around("other")), state)


@pytest.mark.parametrize("shape", [(0,), (0, 2), (3, 0, 2)])
def test_an_empty_array_keeps_its_shape(shape):
    class Avoid(ss.Modifier):
        def __init__(self, obstacles):
            self.obstacles = obstacles

    env = ss.wrap(Walk(), Avoid(np.zeros(shape)))
    assert ss.from_config(ss.to_config(env), [Avoid])[0].obstacles.shape == shape
    state = ss.state_dict(env) | {"format": 2}
    del state["config"][0]["obstacles"]["shape"]
    ss.load_state_dict(env, state)

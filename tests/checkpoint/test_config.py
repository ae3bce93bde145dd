"""`repr`, `to_config` and `from_config`."""

import dataclasses
import enum
import inspect
import json
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from mpe2 import simple_spread_v4
from pettingzoo.utils.wrappers import BaseParallelWrapper

import supersuit_ng as ss
from tests.catalogue import doubled_box, halved, same
from tests.catalogue_worlds import build, over
from tests.envs import A, B, GymWorld, ParallelWorld, box, scrambled
from tests.helpers import assert_same, play, require

FUNCTIONS = halved, same, doubled_box


@pytest.mark.sampled(3)
@over()
def test_every_wrapper_is_rebuilt_from_its_config_and_its_repr(entry, api):
    config = json.loads(json.dumps(ss.to_config(build(entry, api))))
    assert [own["wrapper"] for own in config] == [entry.name]
    expected = play(build(entry, api))
    names = vars(ss) | {function.__name__: function for function in FUNCTIONS}
    for step in (ss.from_config(config, FUNCTIONS), eval(repr(entry.step), names)):
        rebuilt = build(entry, api, step=step)
        assert ss.to_config(rebuilt) == config
        assert_same(play(rebuilt), expected)


def test_a_repr_shows_what_was_given_and_a_config_the_defaults_too():
    assert repr(ss.FrameStack(3)) == "FrameStack(size=3)"
    assert repr(ss.TransformReward(halved)) == "TransformReward(function=halved)"
    (entry,) = ss.to_config(ss.wrap(GymWorld(), ss.FrameStack(3)))
    assert list(entry) == ["wrapper", *inspect.signature(ss.FrameStack).parameters]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("frame_stack_v1", {"stack_size": 2}),
        ("resize_v1", {"x_size": 2, "y_size": 3}),
        ("dtype_v0", {"dtype": "float32"}),
        ("scale_actions_v0", {"scale": 0.5}),
        ("frame_skip_v0", {"num_frames": [1, 2]}),
        ("nan_noop_v0", {"no_op_action": [1.0]}),
        ("black_death_v3", {}),
        ("reward_lambda_v0", {"change_reward_fn": halved}),
        ("atari_preprocessing", {"noop_max": 0, "screen_size": 2}),
    ],
)
def test_supersuits_names(name, arguments):
    world = partial(
        ParallelWorld, box(0, 255, (6, 4, 3), np.uint8), box(), show=scrambled, length=5
    )
    expected = getattr(ss, name)(world(), **arguments)
    direct = ss.wrap(world(), ss.from_config([{"wrapper": name, **arguments}]))
    rebuilt = ss.wrap(world(), ss.from_config(ss.to_config(expected), [halved]))
    for env in (direct, rebuilt):
        assert_same(play(env, np.ones(1, np.float32)), play(expected, np.ones(1, np.float32)))


def test_spaces_tuples_and_seats_come_back():
    space = Dict(a=Box(0, np.arange(1, 3, dtype=np.float32)), b=Discrete(2, start=1))
    agents = ("red", 0), ("red", 1)
    stacks = [
        [ss.AgentSlots(3, space, Discrete(100))],
        [ss.Cast(np.float64, keys=[("a",)], agents=agents[:1]), ss.TeamReward(1, {7: agents})],
        [partial(ss.single_agent, agent=agents[1]), ss.Flatten()],
    ]
    for steps in stacks:
        world = partial(ParallelWorld, space, agents=agents, show=scrambled, length=3)
        config = json.loads(json.dumps(ss.to_config(ss.wrap(world(), steps))))
        assert len(config) == len(steps)
        assert_same(play(ss.wrap(world(), ss.from_config(config))), play(ss.wrap(world(), steps)))


def test_a_vector_env_an_adapter_and_a_file_have_one_config(anywhere, tmp_path):
    def make():
        return ss.wrap(simple_spread_v4.parallel_env(), ss.streamline, ss.Flatten())

    venv = ss.wrap(anywhere(make, 2), ss.FrameStack(2))
    ss.save_state(venv, tmp_path / "state.npz")
    expected = ss.to_config(ss.wrap(make(), ss.FrameStack(2)))
    assert [entry["wrapper"] for entry in expected] == ["Flatten", "FrameStack"]
    for source in (venv, ss.to_gymnasium(venv), tmp_path / "state.npz", ss.state_dict(venv)):
        assert ss.to_config(source) == expected


class Shift(ss.Modifier):
    def __init__(self, *amounts, sign=1):
        self.by = sign * sum(amounts)

    def reward(self, reward):
        return reward + self.by


class Keeps(ss.Modifier):
    def __init__(self, value, pair=(1, 2)):
        self.value = value


@pytest.mark.parametrize("value", [(0, [1, (2,)]), {3, 4}, np.int8([[1, 2]]), {(1, 2): (3,)}, [5]])
def test_the_arguments_of_a_users_modifier_keep_their_types(value):
    config = json.loads(json.dumps(ss.to_config(ss.wrap(GymWorld(), Keeps(value)))))
    (rebuilt,) = ss.from_config(config, [Keeps])
    assert repr(rebuilt.value) == repr(value)
    assert repr(rebuilt) == f"Keeps(value={value!r})"


@pytest.mark.parametrize(
    "values",
    [
        (partial(halved, 1), partial(halved, 100)),
        tuple(enum.IntEnum("Mode", "EASY HARD")),
        tuple(map(dataclasses.make_dataclass("Settings", ["scale"]), (1, 100))),
        (np.zeros(100_001), np.ones(100_001)),
    ],
)
def test_arguments_that_are_no_plain_data_are_told_apart(values):
    first, second = (ss.wrap(GymWorld(), Keeps(value)) for value in values)
    ss.load_state_dict(ss.wrap(GymWorld(), Keeps(values[0], [1, 2])), ss.state_dict(first))
    with pytest.raises(ValueError, match="Keeps with value="):
        ss.load_state_dict(second, ss.state_dict(first))


def test_a_generator_of_agents_and_a_number_that_is_assigned_later():
    step = ss.ObservationNoise(1, agents=(agent for agent in [A]))
    step.std = 0.5
    assert repr(step) == f"ObservationNoise(std=0.5, agents={[A]})"


class Tuned(BaseParallelWrapper):
    def __init__(self, env, level=1):
        super().__init__(env)


def test_other_classes_are_built_only_if_they_are_given():
    theirs = partial(gymnasium.wrappers.NormalizeReward, gamma=0.5)
    env = ss.wrap(GymWorld(), Shift(1, 2, sign=-1), theirs)
    config = ss.to_config(env)
    assert config[0] == {"wrapper": "Shift", "own class": True, "amounts": [1, 2], "sign": -1}
    with pytest.raises(ValueError, match=r"entry 1 .* NormalizeReward: .* from gymnasium"):
        ss.from_config(config, [Shift])
    steps = ss.from_config(config, [Shift, gymnasium.wrappers.NormalizeReward])
    assert_same(play(ss.wrap(GymWorld(), steps)), play(env))
    with pytest.raises(ValueError, match="Tuned: it takes unknown"):
        ss.from_config(ss.to_config(Tuned(ParallelWorld(), 5)), [Tuned])


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"wrapper": "FrameStak"}, "entry 1 .* Did you mean 'FrameStack'"),
        ({"wrapper": "frame_stack_v0"}, "Did you mean 'frame_stack_v"),
        ({"wrapper": "FrameStack", "sise": 2}, "FrameStack: .*'sise'. Did you mean 'size'"),
        ({"wrapper": "resize_v1", "x_size": 2}, "needs the argument 'y_size'"),
        ({"wrapper": "BlackDeath", "x": 2}, "no argument 'x'"),
        ({"wrapper": "FrameStack", "size": 0}, "entry 1 .*FrameStack.*size"),
        ({"wrapper": "TransformReward", "function": {"object": "<lambda>"}}, "<lambda>"),
        ({"wrapper": "TransformReward", "function": {"object": "this.s"}}, "no plain data"),
        ({"wrapper": "this.s"}, "no such wrapper"),
        ({"wrapper": "save_state"}, "no such wrapper"),
        ({"wrapper": "concat_vec_envs_v1", "num_vec_envs": 2}, "no such wrapper"),
        ({"size": 2}, "entry 1 .* 'wrapper'"),
        ("Flatten", "entry 1 .* mapping"),
    ],
)
def test_a_bad_entry_is_named(entry, cause):
    with pytest.raises(ValueError, match=cause):
        ss.from_config([{"wrapper": "Flatten"}, entry])
    assert "this" not in sys.modules


def test_a_config_may_come_from_omegaconf():
    config = require("omegaconf").OmegaConf.create(f"""
- {{wrapper: Reshape, shape: [1, 1], agents: [{A}]}}
- {{wrapper: TeamReward, groups: {{all: [{A}, {B}]}}}}
""")
    steps = ss.Reshape((1, 1), agents=[A]), ss.TeamReward(groups={"all": [A, B]})
    assert repr(ss.from_config(config)) == repr(list(steps))
    with pytest.raises(TypeError, match="a list with a mapping for each step"):
        ss.from_config(config[0])


class Chained(ss.Modifier):
    def __init__(self, scale, *functions, **named):
        self.scale = scale
        self.functions = [*functions, *named.values()]

    def reward(self, reward):
        for function in self.functions:
            reward = function(reward)
        return reward * self.scale


def test_functions_among_any_number_of_arguments_come_back():
    config = ss.to_config(ss.wrap(GymWorld(), Chained(24, halved, halved, last=halved)))
    env = ss.wrap(GymWorld(), ss.from_config(config, [Chained, halved]))
    assert play(env)[A][1].reward == 3

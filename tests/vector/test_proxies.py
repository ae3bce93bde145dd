"""An edit through `venv.envs` arrives or raises, and what is read acts as the value does."""

import collections
import copy
import json
import pickle
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from mpe2 import simple_spread_v4

from tests.envs import A, ParallelWorld
from tests.helpers import require
from tests.vector.helpers import TroubledWorld, kill_worker_of, zeros


@dataclass
class Wall:
    height: int = 1
    marks: list = field(default_factory=list)

    def grow(self):
        self.height += 1


def furnished(kind=ParallelWorld):
    env = kind()
    env.room = SimpleNamespace(walls=[Wall(), Wall()], doors={"north": Wall()})
    env.settings = {"level": 1, "sizes": [1, 2]}
    env.names = {"a"}
    env.weights = np.zeros(2)
    env.visits = collections.defaultdict(int)
    env.recent = collections.deque([Wall()])
    return env


def test_assignments_and_calls_arrive_at_any_depth(anywhere):
    venv = anywhere(furnished, 2)
    env = venv.envs[1]
    room = env.room
    room.walls[1].height = 5
    room.light = "on"
    env.room.doors["north"].grow()
    env.visits["hall"] += 2
    env.recent.append(7)
    env.recent[0].height = 3
    expected = SimpleNamespace(walls=[Wall(), Wall(5)], doors={"north": Wall(2)}, light="on")
    assert venv.get_attr("room") == [furnished().room, expected]
    assert venv.get_attr("visits") == [{}, {"hall": 2}]
    assert list(venv.get_attr("recent")[1]) == [Wall(3), 7]
    assert room.light == "on"


def test_a_real_env(anywhere):
    venv = anywhere(simple_spread_v4.parallel_env, 2)
    venv.envs[0].world.damping = 0.9
    for agent in venv.envs[0].unwrapped.world.agents:
        agent.size = 0.5
    assert venv.get_attr("world.damping") == [0.9, 0.25]
    assert venv.apply(lambda env: env.unwrapped.world.agents[2].size) == [0.5, 0.15]


@pytest.mark.parametrize(
    "edit",
    [
        "env.settings['level'] = 5",
        "env.settings['sizes'].append(3)",
        "env.settings.update(level=5)",
        "env.names.add('b')",
        "env.weights[0] = 1",
        "env.possible_agents.pop()",
    ],
)
def test_an_edit_of_a_copy_raises(anywhere, edit):
    with pytest.raises((TypeError, ValueError), match=r"would be lost|read-only"):
        exec(edit, {"env": anywhere(furnished, 2).envs[0]})


def test_what_is_read_compares_prints_and_pickles_as_the_value_does(anywhere):
    env, original = anywhere(furnished, 2).envs[0], furnished()
    for name in ("room", "settings", "names", "visits", "recent", "action_spaces"):
        read, value = getattr(env, name), getattr(original, name)
        assert read == value
        assert value == read
        assert repr(read) == repr(value)
        assert isinstance(read, type(value))
        assert callable(read) == callable(value)
        for copied in (pickle.loads(pickle.dumps(read)), copy.deepcopy(read)):
            assert (type(copied), copied) == (type(value), value)
    assert json.dumps(env.settings) == json.dumps(original.settings)
    assert env.room.walls[0] == env.room.walls[1]


def test_a_tensor(anywhere):
    torch = require("torch")
    venv = anywhere(ParallelWorld, 2)
    venv.set_attr("level", torch.zeros(2))
    venv.envs[1].level[0] = 3
    assert torch.stack([env.level for env in venv.envs]).tolist() == [[0, 0], [3, 0]]


def test_a_space_is_of_use_after_the_vector_env_is_closed(anywhere):
    venv = anywhere(furnished, 2)
    space = venv.envs[0].action_spaces[A]
    venv.close()
    assert space.sample() in space
    assert space == Discrete(100)


def test_a_deep_assignment_survives_a_restart(on_workers):
    venv = on_workers(lambda: furnished(TroubledWorld), 2, on_failure="restart")
    venv.reset()
    venv.envs[1].room.walls[0].height = 9
    kill_worker_of(venv, 1)
    venv.step(zeros(venv))
    assert venv.envs[1].room.walls[0].height == 9


def test_edits_arrive_through_methods_that_look_things_up(anywhere):
    def make():
        env = furnished()
        env.ordered = collections.OrderedDict(first=Wall())
        return env

    venv = anywhere(make, 2)
    venv.envs[1].ordered.get("first").height = 7
    venv.envs[1].action_space(A).seed(3)
    assert venv.apply(lambda env: env.ordered["first"].height) == [1, 7]
    assert venv.apply(lambda env: env.action_space(A).sample())[1] == Discrete(100, seed=3).sample()


def test_a_restart_repeats_items_and_skips_parts_that_only_the_lost_episode_had(on_workers):
    venv = on_workers(lambda: furnished(TroubledWorld), 2, on_failure="restart")
    venv.reset(seed=0)
    venv.apply(lambda env: env.room.walls.append(Wall()))
    venv.envs[1].room.walls[2].height = 5
    venv.envs[1].visits["home"] = 4
    kill_worker_of(venv, 1)
    assert venv.step(zeros(venv))[4].restarted.tolist() == [False, True]
    assert venv.get_attr("visits")[1] == {"home": 4}


def test_deleting_and_editing_in_a_loop_arrive(anywhere):
    venv = anywhere(furnished, 2)
    del venv.envs[0].room.doors
    for wall in venv.envs[0].recent:
        wall.grow()
    assert venv.apply(lambda env: (hasattr(env.room, "doors"), env.recent[0].height)) == [
        (False, 2),
        (True, 1),
    ]

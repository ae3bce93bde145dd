"""Copies are the same game: with all that it holds, and sharing nothing with the original."""

import copy
import gc
import random
import threading
import weakref

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.utils import EzPickle
from mpe2 import simple_spread_v4

import supersuit_ng as ss
from tests.helpers import assert_same, require
from tests.walks import Walk, pickled, played


@pytest.mark.parametrize("step", [ss.StickyAction(0.5), ss.FrameSkip((1, 4))], ids=repr)
def test_a_copy_made_after_an_unseeded_reset_draws_the_same_random_numbers(step):
    env = ss.wrap(Walk(length=999), step)
    env.reset()
    twin = pickled(env)

    def play(own):
        steps = [own.step(dict.fromkeys(own.agents, move % 4)) for move in range(60)]
        return [observations["red_0"].tolist() for observations, *_ in steps]

    assert play(twin) == play(env)


def test_a_copy_of_an_unseeded_vector_env_of_several_factories_carries_on():
    venv = ss.wrap(ss.vectorize([Walk, lambda: Walk(length=70)]), ss.StickyAction(0.5))
    venv.reset()
    assert played(pickled(venv)) == played(venv)


def test_a_copy_keeps_one_generator_that_a_wrapper_and_a_curriculum_share():
    rng = np.random.default_rng(0)
    venv = ss.vectorize(lambda: Walk(length=3), 2)
    venv = ss.wrap(venv, ss.TransformReward(lambda reward: reward + rng.random()))
    venv.set_reset_options(lambda env_id, episode: {"level": rng.random()})
    venv.reset(seed=0)
    assert played(pickled(venv)) == played(venv)


def test_a_deep_copy_does_not_share_a_curriculums_default_arguments_with_its_original():
    def curriculum(env_id, episode, rng=np.random.default_rng(0)):  # noqa: B008
        return {"level": rng.random()}

    venv = ss.vectorize(lambda: Walk(length=3), 2)
    venv.set_reset_options(curriculum)
    venv.reset(seed=0)
    assert played(copy.deepcopy(venv)) == played(venv)


def test_closed_vector_envs_are_freed_when_a_copy_on_workers_takes_over():
    venv = ss.wrap(ss.vectorize(Walk, 2, 1, start_method="fork"), ss.FrameStack(2))
    venv.reset(seed=0)
    earlier = []
    for _ in range(6):
        earlier.append(weakref.ref(venv.modifiers[0]))
        with venv:
            venv = pickled(venv)
    with venv:
        for _ in range(3):
            gc.collect()
        assert sum(own() is not None for own in earlier) <= 1


class Simulator(gymnasium.Env, EzPickle):
    """Holds what can't be pickled, as Box2D envs do."""

    observation_space = Box(0, 100, (1,))
    action_space = Discrete(2)

    def __init__(self):
        EzPickle.__init__(self)
        self.handle = threading.Lock()
        self.gravity = self.reward_window = self.surrender_after = 1

    def reset(self, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 0.0, False, False, {}


@pytest.mark.parametrize("name", ["reward_window", "surrender_after"])
def test_an_env_that_is_built_anew_keeps_a_setting_whatever_its_name(name):
    env = Simulator()
    env.gravity = 7
    setattr(env, name, 7)
    with ss.vectorize(env, 2) as venv:
        assert venv.get_attr("gravity") == [7, 7]
        assert venv.get_attr(name) == [7, 7]


def test_deepcopy_of_a_wrapped_env_uses_the_envs_own_deepcopy():
    class Simulator(Walk):
        def __init__(self):
            super().__init__()
            self.lock = threading.Lock()

        def __deepcopy__(self, memo):
            twin = Simulator()
            own = {name: value for name, value in vars(self).items() if name != "lock"}
            vars(twin).update(copy.deepcopy(own, memo))
            return twin

    env = ss.wrap(Simulator(), ss.FrameStack(2))
    env.reset(seed=0)
    copy.deepcopy(env.unwrapped)
    twin = copy.deepcopy(env)
    actions = dict.fromkeys(env.agents, 2)
    assert twin.step(actions)[1] == env.step(actions)[1]


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("make", [Walk, simple_spread_v4.parallel_env])
def test_a_wrapped_env_and_its_bare_env_stay_one_game(make, order):
    env = ss.wrap(make(), ss.FrameStack(2))
    env.reset(seed=0)
    twins = copy.deepcopy(dict(order([("env", env), ("game", env.unwrapped)])))
    actions = dict.fromkeys(env.agents, 1)
    assert twins["env"].unwrapped is twins["game"]
    assert_same(twins["env"].step(actions), env.step(actions))


def test_weak_references_are_no_obstacle_and_what_layers_share_stays_one():
    bare = Walk()
    bare.owner = weakref.ref(Walk)
    bare.bonus = bonus = [0.0]
    env = ss.wrap(bare, ss.TransformReward(lambda reward: reward + bonus[0]))
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    twin.unwrapped.bonus[0] = 5.0
    actions = dict.fromkeys(env.agents, 0)
    assert (twin.step(actions)[1]["red_0"], env.step(actions)[1]["red_0"]) == (6, 1)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled])
def test_copies_made_before_any_reset_have_random_streams_of_their_own(duplicate):
    env = ss.wrap(Walk(), ss.ObservationNoise(1.0))
    first, second = (duplicate(env).reset()[0]["red_0"] for _ in range(2))
    assert first.tolist() != second.tolist()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled])
def test_vector_envs_on_the_same_envs_stay_so_when_copied_together(duplicate):
    inner = ss.vectorize(Walk, 2)
    inner, outer = duplicate([inner, ss.wrap(inner, ss.FrameStack(2))])
    outer.reset(seed=0)
    played(outer, 3)
    assert inner.get_attr("t") == [3, 3]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled])
def test_a_copy_keeps_the_size_of_its_font(duplicate):
    pygame = require("pygame")
    pygame.font.init()
    bare = Walk()
    bare.font = pygame.font.Font(None, 36)
    twin = duplicate(ss.wrap(bare, ss.ClipReward())).unwrapped
    assert twin.font.size("Score 10") == bare.font.size("Score 10")


def test_a_deep_copy_has_its_own_generator_behind_a_built_in_method():
    draw = random.Random(0).random
    env = ss.wrap(gymnasium.make("CartPole-v1"), ss.TransformReward(lambda reward: draw()))
    env.reset(seed=0)
    assert copy.deepcopy(env).step(0)[1] == env.step(0)[1]


def test_a_pickle_leaves_out_other_wrappers_on_the_same_envs():
    lock = threading.Lock()
    venv = ss.vectorize(Walk, 2)
    locked = ss.wrap(venv, ss.TransformReward(lambda reward: reward + lock.locked()))
    with pytest.raises(TypeError, match="lock"):
        pickled(locked)
    assert pickled(venv).reset(seed=0)[0]["red_0"].shape == (2, 2)

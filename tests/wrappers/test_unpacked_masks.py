"""A mask that a wrapper takes out of the observation goes on in the info, while it fits."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiDiscrete

import supersuit_ng as ss
from tests.envs import WORLDS, A, AECWorld, B, GymWorld, ParallelWorld, masked, scrambled
from tests.helpers import every_api, play


def world(api="Parallel"):
    return WORLDS[api](masked(4), Discrete(4), show=scrambled, length=3)


MASKS = [[1, 0, 1, 1], [1, 1, 0, 1], [1, 1, 1, 0], [1, 0, 1, 1]]
UNPACK = ss.TransformObservation(lambda obs: obs["observation"], lambda space: space["observation"])
AS_TWO_BITS = ss.TransformAction(lambda bits: 2 * bits[0] + bits[1], MultiDiscrete([2, 2]))


class Unpack(ss.Modifier):
    def observation_space(self, space):
        return space["observation"]

    def observation(self, obs):
        return obs["observation"]


class UnpackAll(ss.JointModifier):
    def observation_spaces(self, spaces):
        return {agent: space["observation"] for agent, space in spaces.items()}

    def observations(self, observations):
        return {agent: obs["observation"] for agent, obs in observations.items()}


def supersuits(env):
    return ss.observation_lambda_v0(env, lambda o, _: o["observation"], lambda s: s["observation"])


def info_masks(env):
    masks = [seen.info.get("action_mask") for seen in play(env)[A]]
    return [None if mask is None else mask.tolist() for mask in masks]


@every_api
@pytest.mark.parametrize("step", [UNPACK, Unpack(), UnpackAll(), supersuits, ss.MaskToInfo()])
def test_it_goes_on_in_the_info(api, step):
    if api == "Gymnasium" and isinstance(step, ss.JointModifier):
        pytest.skip("it is about several agents")
    assert info_masks(ss.wrap(world(api), step, ss.FrameStack(2))) == MASKS
    back = ss.wrap(world(api), step, ss.MaskToObservation())
    assert [seen.obs["action_mask"].tolist() for seen in play(back)[A]] == MASKS


@pytest.mark.parametrize("step", [UNPACK, UnpackAll()])
@pytest.mark.parametrize("is_inside", [False, True])
def test_a_vector_env_has_it(step, is_inside):
    venv = ss.vectorize(lambda: ss.wrap(world(), step if is_inside else ()), 2)
    venv = venv if is_inside else ss.wrap(venv, step)
    assert venv.reset(seed=0)[1].action_masks[B].tolist() == [MASKS[0]] * 2
    assert venv.step({A: [0, 0], B: [0, 0]})[4].action_masks[B].tolist() == [MASKS[1]] * 2


def test_a_vector_env_of_turns_has_it():
    venv = ss.wrap(ss.vectorize_turns(AECWorld(masked(4), Discrete(4), show=scrambled)), UNPACK)
    assert venv.reset(seed=0).action_masks.tolist() == [MASKS[0]]


def test_it_is_padded_with_the_actions():
    env = ss.wrap(world(), UNPACK, ss.PadActions(Discrete(5)))
    assert info_masks(env) == [[*mask, 0] for mask in MASKS]


@every_api
@pytest.mark.parametrize("between", [(), ss.TimeLimit(9)])
@pytest.mark.parametrize("steps", [(UNPACK, AS_TWO_BITS), (AS_TWO_BITS, UNPACK)])
def test_it_ends_where_the_choices_change(api, steps, between):
    assert info_masks(ss.wrap(world(api), steps[0], between, steps[1])) == [None] * 4


def test_it_ends_where_a_wrapper_on_the_vector_env_changes_the_choices():
    venv = ss.wrap(ss.vectorize(lambda: ss.wrap(world(), UNPACK)), AS_TWO_BITS)
    assert venv.reset(seed=0)[1].action_masks[A].all()


def test_the_envs_own_mask_in_the_info_is_left_to_the_user():
    bare = ParallelWorld(act_space=Discrete(4), info=lambda *_: {"action_mask": np.ones(4)})
    assert "action_mask" in ss.wrap(bare, AS_TWO_BITS).reset()[1][A]


def test_another_librarys_wrappers():
    def as_bits(env):
        return gymnasium.wrappers.TransformAction(env, sum, MultiDiscrete([2, 2]))

    bare = GymWorld(masked(4), Discrete(4), show=scrambled, length=3)
    env = ss.wrap(bare, gymnasium.wrappers.FlattenObservation)
    assert isinstance(env, gymnasium.wrappers.FlattenObservation)
    assert info_masks(env) == MASKS
    assert [entry["wrapper"] for entry in ss.to_config(env)] == ["FlattenObservation"]
    assert info_masks(ss.wrap(env, as_bits)) == [None] * 4


def test_a_preprocessor_follows_it():
    env = ss.wrap(world(), Unpack(), ss.MaskToObservation())
    bare = world()
    spaces = bare.observation_spaces, bare.action_spaces
    preprocessor = ss.Preprocessor(ss.state_dict(env), *spaces, classes=[Unpack])
    assert preprocessor.reset(bare.reset()[0])[A]["action_mask"].tolist() == MASKS[0]

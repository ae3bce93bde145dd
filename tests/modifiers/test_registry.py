"""The life of modifiers' copies, and the space caches."""

import gc
import sys
import weakref

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo.utils.conversions import parallel_to_aec

import supersuit_ng as ss
from tests.churn import Churn
from tests.envs import WORLDS, A, AECWorld, B, C, ParallelWorld, box, masked, world_in
from tests.helpers import both_apis, copies_in, every_api, first, play, shown, space_of


class Spy(ss.Modifier):
    def __init__(self):
        self.log = []

    def observation_space(self, space):
        self.log.append("space")
        return space

    def reset(self):
        self.log.append("reset")

    def action(self, action):
        self.log.append(("action", self.latest_info["t"]))
        return action

    def remember(self, obs):
        self.log.append(("remember", self.latest_info["t"]))

    def end(self, terminated, truncated):
        self.log.append(("end", terminated, truncated))


@every_api
def test_hooks_run_in_order_and_spaces_are_derived_once(api):
    env = ss.wrap(WORLDS[api](deaths={A: 1}), Spy())
    play(env)
    play(env)
    episode = ["reset", ("remember", 0), ("action", 0), ("remember", 1), ("end", True, False)]
    assert copies_in(env)[0].log == ["space", *episode, *episode]


@both_apis
def test_a_latecomer_starts_afresh_in_every_episode(api):
    world = WORLDS[api](agents=[A, C], joins={C: 2}, length=3)
    env = ss.wrap(world, ss.FrameStack(2, fill="zeros"))
    assert shown(env, C) == shown(env, C) == [[0, 13], [13, 14]]


def test_out_of_turn_an_agent_sees_the_present_frame():
    env = ss.wrap(AECWorld(), ss.FrameStack(2, fill="zeros"))
    env.reset()
    assert env.observe(B).tolist() == [0, 11]
    env.step(0)
    env.step(0)
    assert env.observe(B).tolist() == [11, 12]


@every_api
def test_an_unchanged_space_stays_the_same_object_and_keeps_its_stream(api):
    env = ss.wrap(WORLDS[api](), ss.TransformAction(int, lambda space: Discrete(1000)))
    space = space_of(env, "action", A)
    space.seed(0)
    expected = Discrete(1000, seed=0)
    for seed in (1, None, 2):
        env.reset(seed=seed)
        assert space_of(env, "action", A) is space
        assert space.sample() == expected.sample()


@both_apis
def test_a_replaced_space_is_rebuilt_for_the_whole_roster(api):
    env = ss.wrap(WORLDS[api](), ss.PadObservations(), ss.FrameStack(2))
    env.reset()
    env.unwrapped.observation_spaces[B] = box(shape=(3,))
    assert first(env, A).tolist() == [1, 0, 0, 1, 0, 0]
    assert env.observation_space(A).shape == (6,)


@every_api
def test_a_space_changed_in_place_by_a_hair_is_rebuilt(api):
    env = ss.wrap(WORLDS[api](), ss.FrameStack(2))
    env.reset()
    world_in(env).observation_spaces[A].high[:] = 100.0001
    env.reset()
    assert space_of(env, "observation", A).high.tolist() == np.float32([100.0001] * 2).tolist()


def test_a_new_key_order_is_a_new_space():
    env = ss.wrap(ParallelWorld(Dict(a=box(), b=box())), ss.FrameStack(2))
    env.unwrapped.observation_spaces[A] = Dict([("b", box()), ("a", box())])
    env.reset()
    assert list(env.observation_space(A)) == ["b", "a"]


def test_the_users_space_function_is_asked_after_every_reset():
    sizes = [3]
    env = ss.wrap(ParallelWorld(), ss.TransformAction(int, lambda space: Discrete(sizes[-1])))
    sizes.append(4)
    env.reset()
    assert env.action_space(A) == Discrete(4)


def test_a_failed_rebuild_is_tried_again():
    env = ss.wrap(ParallelWorld(), ss.RescaleObservation())
    env.unwrapped.observation_spaces[B] = box(0, np.inf)
    for _ in range(2):
        with pytest.raises(ValueError, match="finite"):
            env.reset()
    env.unwrapped.observation_spaces[B] = box()
    assert first(env, B) == pytest.approx(0.11)


def test_a_new_space_is_seeded_by_seed_and_agent_without_reseeding_the_envs():
    def samples(seed):
        env = ss.wrap(ParallelWorld(), ss.FrameStack(2))
        inner = masked(50)
        inner.seed(0)
        env.unwrapped.observation_spaces = {A: inner, B: inner}
        env.reset(seed=seed)
        drawn = [env.observation_space(agent).sample() for agent in (A, B)] + [inner.sample()]
        return [sample["action_mask"].tolist() for sample in drawn]

    assert samples(1) == samples(1)
    assert samples(1)[0] != samples(1)[1]
    assert samples(1)[0] != samples(2)[0]
    assert samples(1)[2] == samples(2)[2]


def test_stacked_copies_of_a_modifier_have_different_streams():
    env = ss.sticky_actions_v0(ss.sticky_actions_v0(ParallelWorld(), 0.5), 0.5)
    env.reset(seed=0)
    copies = [*copies_in(env), *copies_in(env.env)]
    assert len({rng.random() for own in copies for rng in own.generators(slice(2))}) == 4


def test_a_copy_is_freed_when_its_agent_leaves_and_not_brought_back():
    env = ss.wrap(Churn(), ss.FrameStack(2))
    env.reset()
    space, reference = env.observation_space(("cell", 0)), weakref.ref(copies_in(env)[0])
    env.step({})
    assert reference() is None
    assert env.observation_space(("cell", 0)) is space
    assert [modifier.agent for modifier in copies_in(env)] == env.agents
    env.reset()
    assert env.observation_space(("cell", 0)) is space


@pytest.mark.slow
def test_memory_is_flat_over_100_000_agents():
    env = ss.wrap(Churn(100), ss.MaxObservation(2), ss.FrameSkip(2, 0))
    env.reset(seed=0)

    def objects_after(steps):
        for _ in range(steps):
            env.step(dict.fromkeys(env.agents, 0))
        gc.collect()
        return sys.getallocatedblocks()

    early, late = objects_after(10), objects_after(490)
    assert env.agents[0][1] == 100_000
    assert late - early < 2000


@pytest.mark.slow
def test_memory_is_flat_in_aec_envs_too():
    env = ss.wrap(parallel_to_aec(Churn(3)), ss.FrameStack(2), ss.ClipReward(), ss.FrameSkip(2))
    env.reset(seed=0)

    def objects_after(turns):
        for _ in env.agent_iter(turns):
            env.step(None if env.last()[2] else 0)
        gc.collect()
        return sys.getallocatedblocks()

    early, late = objects_after(1200), objects_after(6000)
    assert late - early < 1000


def test_only_the_modifiers_of_one_call_share_a_wrapper():
    world = ParallelWorld()
    assert ss.wrap(world, ss.FrameStack(2), ss.Cast(int)).env is world
    flat = ss.flatten_v0(world)
    assert ss.frame_stack_v1(flat, 2).env is flat


def test_an_inner_wrapper_stays_in_use():
    inner = ss.wrap(AECWorld(masked(3), Discrete(3)), ss.MaskToInfo(), ss.PadActions(Discrete(999)))
    inner.action_space(A).seed(0)
    outer = ss.flatten_v0(inner)
    inner.note = "mine"
    outer.reset()
    inner.last()
    outer.step(0)
    outer.step(0)
    assert (inner.last()[0].tolist(), outer.note) == ([2], "mine")
    assert outer.action_space(A).sample() == Discrete(999, seed=0).sample()


@every_api
def test_an_env_that_was_reset_before_wrapping_is_modified(api):
    world = WORLDS[api]()
    world.reset()
    env = ss.wrap(world, ss.FrameStack(2), ss.TransformAction(lambda action: action + 1))
    result = env.step({A: 0, B: 0} if api == "Parallel" else 0)
    obs = env.last()[0] if api == "AEC" else result[0]
    assert np.shape(obs[A] if api == "Parallel" else obs) == (2,)
    assert world_in(env).received[0] == (A, 1)


def test_a_leaf_modifier_has_a_copy_for_each_leaf():
    class Change(ss.LeafModifier):
        def observation_space(self, space):
            self.zeros = np.zeros_like(space.low)
            return Box(-100, 100, space.shape)

        def reset(self):
            self.before = self.zeros

        def observation(self, obs):
            return obs - self.before

        def remember(self, obs):
            self.before = obs.copy()

    env = ss.wrap(ParallelWorld(Dict(a=box(), b=box(shape=(2,))), length=1), Change())
    np.testing.assert_equal(
        [seen.obs for seen in play(env)[B]], [{"a": [11], "b": [11, 11]}, {"a": [1], "b": [1, 1]}]
    )


def test_the_dicts_of_spaces_show_the_outer_ones():
    assert ss.frame_stack_v1(ParallelWorld(), 3).observation_spaces[A].shape == (3,)


def test_a_wrapper_class_refuses_another_api():
    with pytest.raises(TypeError, match="AECWrapper takes AEC envs"):
        ss.AECWrapper(ParallelWorld(), [])


def test_an_agent_whose_whole_life_is_one_step_ends():
    world = ParallelWorld(joins={B: 1}, deaths={B: 1})
    assert play(ss.wrap(world, ss.EpisodeStatistics()))[B][0].info["episode"] == {"r": 1, "l": 0}


def test_looking_at_an_agent_before_it_joins_changes_nothing():
    env = ss.wrap(AECWorld(joins={B: 2}, length=4), ss.ObservationNoise(1), ss.FrameStack(2))
    np.testing.assert_equal(play(env, 0), play(env, 0, watch=lambda agent, seen: env.observe(B)))


def test_a_large_space_is_kept_compactly_and_still_followed():
    world = ParallelWorld(box(0, 255, (300, 300, 3), np.uint8))
    env = ss.wrap(world, ss.FrameStack(2))
    space = env.observation_space(A)
    assert space.bounded_above.strides == (0, 0, 0)
    assert space.is_bounded() and space.contains(space.sample())
    world.observation_spaces[A].high[7, 7, 0] = 200
    env.reset()
    assert env.observation_space(A).high[7, 7].tolist() == [200, 255, 255] * 2

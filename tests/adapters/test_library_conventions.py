"""What Stable-Baselines3, Gymnasium and RLlib lead their users to expect."""

import gc
import json
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import supersuit_ng as ss
from supersuit_ng.wrappers.specs import _entry, step_of
from tests.envs import WORLDS, A, B, GymWorld, ParallelWorld, box
from tests.helpers import assert_same, both_apis, play, require


def leaves_early(api="Parallel"):
    """B is truncated at step 1, when it sees 12, and A at step 3."""
    world = WORLDS[api](length=3)
    world.ending = lambda agent: (False, world.t >= (1 if agent == B else 3))
    return world


@pytest.mark.parametrize("step", [[], ss.BlackDeath()])
def test_an_early_truncated_row_bootstraps_from_its_own_last_observation(step):
    def last_step(envs):
        envs.reset()
        return [envs.step(np.zeros(2, int)) for _ in range(3)][-1]

    make = partial(ss.vectorize, lambda: ss.wrap(leaves_early(), step), 1)
    assert last_step(ss.to_gymnasium(make()))[4]["final_obs"][1] == 12
    assert last_step(ss.to_gymnasium(make(autoreset="NextStep")))[0][1] == 12
    assert play(ss.wrap(leaves_early("AEC"), ss.BlackDeath()))[B][-1].obs == 12


@both_apis
def test_black_death_ends_in_a_way_that_rllib_sees(api):
    turns = play(ss.wrap(WORLDS[api](deaths={B: 1}, length=3), ss.BlackDeath()))
    assert [turns[agent][-1][2:4] for agent in (A, B)] == [(False, True), (True, True)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("step", [[], ss.BlackDeath(), ss.TimeLimit(4)])
@pytest.mark.parametrize("death", [1, 4])
def test_sb3_takes_the_dead_for_terminated(step, death):
    require("stable_baselines3")
    envs = ss.to_sb3(ss.vectorize(ss.wrap(ParallelWorld(deaths={B: death}, length=4), step), 1))
    envs.reset()
    infos = [envs.step(np.zeros(2, int)) for _ in range(4)][-1][3]
    assert [info["TimeLimit.truncated"] for info in infos] == [True, False]


def test_a_time_limit_ends_in_a_way_that_rllib_sees():
    turns = play(ss.wrap(ParallelWorld(deaths={B: 3}), ss.TimeLimit(3)))
    assert [turns[agent][-1][2:4] for agent in (A, B)] == [(False, True), (True, True)]


def test_ppo_trains_on_an_integer_box_and_maskable_ppo_on_multi_binary():
    venv = ss.vectorize(ParallelWorld(None, box(0, 5, (2,), np.int64)), 1)
    require("stable_baselines3").PPO("MlpPolicy", ss.to_sb3(venv), n_steps=4, batch_size=8).learn(8)
    assert venv.envs[0].received[0][1].dtype == np.int64
    world = ParallelWorld(None, MultiBinary(2), info=lambda *_: {"action_mask": np.int8([1, 0])})
    venv = ss.vectorize(lambda: world, 1)
    require("sb3_contrib").MaskablePPO("MlpPolicy", ss.to_sb3(venv), n_steps=4, batch_size=8).learn(
        8
    )
    assert {tuple(action) for _, action in world.received} == {(1, 0)}


def test_an_envs_own_masks_are_split_by_row():
    require("stable_baselines3")
    masked = type("Masked", (ParallelWorld,), {"action_masks": lambda self: np.eye(2, dtype=bool)})
    envs = ss.to_sb3(ss.vectorize(lambda: masked(None, Discrete(2)), 2))
    envs.reset()
    np.testing.assert_equal(envs.env_method("action_masks"), [*np.eye(2), *np.eye(2)])


def test_a_spec_goes_to_json_and_back():
    steps = [
        ss.PadActions(Box(-3, 3, (2,))),
        ss.ReplaceNaN(np.float32([1, 1])),
        ss.FrameSkip((1, 3)),
        ss.Cast(np.float64),
        ss.ClipObservation(-np.inf, 0.5, agents=("agent_0",)),
        ss.Flatten(),
        ss.TimeLimit(150),
    ]
    env = ss.scale_actions_v0(ss.wrap(gymnasium.make("Pendulum-v1"), steps), 2)
    assert_same(play(gymnasium.make(EnvSpec.from_json(env.spec.to_json()))), play(env))
    nested = Dict(a=Tuple([Discrete(2, start=1), MultiBinary(2)]), b=MultiDiscrete([2]))
    assert step_of(json.loads(json.dumps(_entry(ss.PadActions(nested))))).space == nested


@pytest.mark.parametrize("step", [ss.TransformAction(int), ss.TransformReward(float)])
def test_a_spec_rebuilds_a_transform_whose_function_is_a_number_type(step):
    env = gymnasium.make(ss.wrap(gymnasium.make("CartPole-v1"), step).spec)
    env.reset(seed=0)
    assert env.step(0)[1] == 1


def test_a_spec_names_only_what_lasts_and_is_absent_after_multi_agent():
    env = ss.wrap(gymnasium.make("Pendulum-v1"), ss.FrameStack(3), ss.FrameSkip(2))
    assert "supersuit_ng." not in ss.scale_actions_v0(env, 2).spec.to_json()
    require("lbforaging")
    foraging = ss.multi_agent(gymnasium.make("Foraging-5x5-2p-1f-v3"))
    assert not hasattr(ss.wrap(foraging, ss.FrameStack(2)), "spec")


def test_a_time_limit_shows_in_the_spec():
    env = gymnasium.make("CartPole-v1")
    limits = [ss.wrap(env, ss.TimeLimit(n), ss.Flatten()).spec.max_episode_steps for n in (5, 900)]
    assert (limits, env.spec.max_episode_steps) == ([5, 500], 500)


def test_to_gymnasium_has_what_sync_vector_env_has():
    ours = ss.to_gymnasium(venv := ss.vectorize(GymWorld, 2, autoreset="NextStep"))
    theirs = gymnasium.vector.SyncVectorEnv([GymWorld] * 2)
    for envs in (ours, theirs):
        envs.reset(seed=4)
        envs.set_attr("note", [1, 2])
    assert [(e.get_attr("note"), e.np_random_seed, e.autoreset_mode) for e in (ours, theirs)] == [
        ((1, 2), (4, 5), gymnasium.vector.AutoresetMode.NEXT_STEP)
    ] * 2
    del ours, envs
    gc.collect()
    assert not venv.closed


def test_infos_of_mixed_types_keep_their_values():
    info = lambda world, agent: {"x": 0 if agent == A else 0.7, "in": {"y": agent == A or 5}}  # noqa: E731
    infos = ss.to_gymnasium(ss.vectorize(lambda: ParallelWorld(info=info), 1)).reset()[1]
    assert (infos["x"].tolist(), infos["in"]["y"].tolist()) == ([0, 0.7], [1, 5])

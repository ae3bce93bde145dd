"""`vectorize_batched` on the real VMAS, and under the trainers."""

import copy
import pickle

import numpy as np
import pytest

import supersuit_ng as ss
from tests.helpers import assert_same, require
from tests.vector.batched_game import Batched

pytestmark = pytest.mark.trainer


def simulator(scenario="simple_spread", num_envs=4, **settings):
    usual = {"continuous_actions": False, "max_steps": 5, "terminated_truncated": True, "seed": 0}
    return require("vmas").make_env(scenario, num_envs, **usual | settings)


def played(venv, steps=12):
    moves = ({a: np.full(venv.num_envs, t % 5) for a in venv.possible_agents} for t in range(steps))
    return [venv.step(actions)[:4] for actions in moves]


@pytest.mark.parametrize("dict_spaces", [False, True])
@pytest.mark.parametrize("scenario", ["simple_spread", "navigation", "simple_speaker_listener"])
def test_it_gives_what_vmas_gives_with_time_limits_as_truncations(scenario, dict_spaces):
    venv, alone = (
        ss.vectorize_batched(simulator(scenario, dict_spaces=dict_spaces)),
        simulator(scenario),
    )
    observations = venv.reset(seed=1)[0]
    np.testing.assert_equal([*observations.values()], [o.numpy() for o in alone.reset(seed=1)])
    for time in range(1, 11):
        actions = dict.fromkeys(venv.possible_agents, np.arange(4) % 3)
        observations, rewards, terminations, truncations, info = venv.step(actions)
        last, paid, _, _, infos = alone.step(actions)
        shown = alone.reset() if time % 5 == 0 else last
        for place, agent in enumerate(venv.possible_agents):
            np.testing.assert_equal(observations[agent], shown[place].numpy())
            np.testing.assert_equal(info.next_observations[agent], last[place].numpy())
            np.testing.assert_equal(rewards[agent], paid[place].numpy())
            assert info.infos[2][agent] == {key: own[2] for key, own in infos[place].items()}
            assert truncations[agent].tolist() == [time % 5 == 0] * 4
            assert not terminations[agent].any()


def test_a_reset_of_one_env_leaves_the_others_as_they_were():
    venvs = [ss.vectorize_batched(simulator()) for _ in range(2)]
    for venv in venvs:
        venv.reset(seed=0)
        played(venv, 2)
    venvs[0].reset(env_ids=[1])
    (*_, (changed, *_)), (*_, (usual, *_)) = (played(venv, 2) for venv in venvs)
    is_same = (changed["agent_0"] == usual["agent_0"]).all(axis=1)
    assert is_same.tolist() == [True, False, True, True]
    assert played(venvs[0], 1)[0][3]["agent_0"].tolist() == [True, False, True, True]


@pytest.mark.parametrize("seed", [None, 3])
def test_two_simulators_do_not_disturb_each_other(seed):
    def run(is_disturbed):
        own = simulator()
        other = ss.vectorize_batched(simulator(seed=9)) if is_disturbed else None
        venv = ss.vectorize_batched(own)
        venv.reset(seed=seed)
        if other:
            other.reset(seed=5)
            played(other)
        return played(venv)

    assert_same(run(True), run(False))


def test_an_error_in_vmas_leaves_the_users_generator_alone():
    torch = require("torch")
    venv = ss.vectorize_batched(simulator(continuous_actions=True))
    venv.reset(seed=0)
    before = torch.get_rng_state()
    with pytest.raises(AssertionError, match="out of its range"):
        venv.step(dict.fromkeys(venv.possible_agents, np.full((4, 2), 9.0)))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))])
def test_a_copy_in_mid_episode_carries_on(duplicate):
    venv = ss.wrap(ss.vectorize_batched(simulator()), ss.NormalizeObservation(), ss.FrameStack(2))
    venv.reset()
    played(venv, 3)
    assert_same(played(duplicate(venv)), played(venv))


def test_a_time_limit_that_cannot_be_told_is_refused():
    with pytest.raises(ValueError, match="terminated_truncated=True"):
        ss.vectorize_batched(simulator(terminated_truncated=False))
    venv = ss.vectorize_batched(simulator(terminated_truncated=False, max_steps=None))
    venv.reset()
    assert not any(truncations["agent_0"].any() for *_, truncations in played(venv))
    with pytest.raises(TypeError, match="vectorize_batched"):
        ss.wrap(simulator(), ss.Flatten())


def alike(make):
    venv = ss.vectorize_batched(make(), state="observations")
    return ss.wrap(venv, ss.Flatten(), ss.PadObservations(), ss.NormalizeObservation())


@pytest.mark.parametrize("make", [simulator, Batched])
def test_stable_baselines3_trains_on_it_and_rollout_plays_the_model(make):
    sb3 = require("stable_baselines3")
    model = sb3.PPO("MlpPolicy", ss.to_sb3(venv := alike(make)), n_steps=16, device="cpu").learn(
        192
    )
    assert 0 < model.ep_info_buffer[0]["l"] <= 5
    assert ss.rollout(venv, model, num_episodes=6).lengths.max() <= 5


@pytest.mark.parametrize("make", [simulator, Batched])
def test_the_other_adapters_play_through_its_endings(make):
    require("torchrl")
    rollout = ss.to_torchrl(alike(make)).rollout(11, break_when_any_done=False)
    assert rollout["next", "done"].sum() >= 8
    rows = ss.to_gymnasium(alike(make))
    rows.reset(seed=0)
    assert sum("final_obs" in rows.step(np.zeros(12, int))[4] for _ in range(5)) == 1
    mappo = ss.to_mappo(alike(make), learn=True)
    mappo.reset()
    assert [mappo.step(np.zeros((4, 3, 1), int))[3].all() for _ in range(5)] == [False] * 4 + [True]
    require("skrl")
    skrl = ss.to_skrl(alike(make), evaluation=True)
    actions = {a: require("torch").zeros(4, 1, dtype=int) for a in skrl.reset()[0]}
    assert [all(own.all() for own in skrl.step(actions)[3].values()) for _ in range(5)][3:] == [
        0,
        1,
    ]

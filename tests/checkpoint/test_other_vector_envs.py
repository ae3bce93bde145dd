"""Saving, loading and freezing the envs of a `DummyVecEnv` or a `SyncVectorEnv`."""

from functools import partial

import gymnasium
import numpy as np
import pytest

import supersuit_ng as ss
from tests.envs import GymWorld, always
from tests.helpers import require


def at_level(level):
    return ss.wrap(GymWorld(show=always(np.float32([level]))), ss.NormalizeObservation())


def dummy(factories):
    vec_env = require("stable_baselines3.common.vec_env")
    return vec_env.VecMonitor(vec_env.DummyVecEnv(factories))


def synchronous(factories):
    return gymnasium.wrappers.vector.RecordEpisodeStatistics(
        gymnasium.vector.SyncVectorEnv(factories)
    )


def first_observations(envs):
    result = envs.reset()
    return np.ravel(result[0] if isinstance(result, tuple) else result)


@pytest.mark.parametrize("build", [dummy, synchronous])
def test_the_statistics_of_all_envs_count_once(build, tmp_path):
    factories = [partial(at_level, 10), partial(at_level, 20)]
    envs = build(factories)
    envs.reset()
    for _ in range(2):
        ss.save_state(envs, tmp_path / "state")
    alone = at_level(30)
    loaded = build(factories[:1] * 3)
    for target in (alone, loaded):
        ss.load_state(target, tmp_path / "state")
    for target in (envs, alone, loaded):
        ss.freeze(target)
        (statistics,) = ss.state_dict(target)["learned"][0]["state"]["shared"].values()
        assert (statistics["count"], statistics["mean"], statistics["var"]) == (2, 15, 25)
    assert first_observations(envs) == pytest.approx([-1, 1])
    assert first_observations(loaded) == pytest.approx([-1] * 3)
    assert first_observations(alone) == pytest.approx([3])


def test_the_env_that_a_model_has_built(tmp_path):
    env = at_level(10)
    model = require("stable_baselines3").PPO("MlpPolicy", env, n_steps=4, batch_size=4).learn(4)
    ss.save_state(model.get_env(), tmp_path / "state")
    ss.load_state(other := at_level(12), tmp_path / "state")
    ss.freeze(other)
    assert first_observations(other) == [2]


def test_envs_in_other_processes_are_refused(closing):
    envs = closing(gymnasium.vector.AsyncVectorEnv([partial(at_level, 1)]))
    with pytest.raises(TypeError, match="use vectorize"):
        ss.freeze(envs)

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as vector_wrappers

import supersuit_ng as ss
from tests.envs import A, B, C, ParallelWorld, box, rolled
from tests.helpers import assert_same
from tests.vector.helpers import column

every_mode = pytest.mark.parametrize("mode", AutoresetMode)


class FloatInfos(gymnasium.Wrapper):
    """After FrozenLake's integer at a reset, SyncVectorEnv would cut other rows' 1/3 to 0."""

    def reset(self, **kwargs):
        obs, info = self.env.reset(**kwargs)
        return obs, {key: float(value) for key, value in info.items()}


def stepped(envs, steps):
    """Every result of a run that resets by mask where the envs don't by themselves."""
    envs.action_space.seed(0)
    results = [envs.reset(seed=5)]
    for _ in range(steps):
        results.append(envs.step(envs.action_space.sample()))
        done = results[-1][2] | results[-1][3]
        if done.any() and envs.metadata["autoreset_mode"] is AutoresetMode.DISABLED:
            results.append(envs.reset(options={"reset_mask": done}))
    return results


@pytest.mark.sampled(3)
@every_mode
@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "Blackjack-v1", "FrozenLake-v1"])
def test_for_a_gymnasium_env_it_is_sync_vector_env(anywhere, mode, name):
    def make():
        return FloatInfos(gymnasium.make(name, max_episode_steps=12))

    ours = ss.to_gymnasium(anywhere(make, 3, autoreset=mode))
    theirs = SyncVectorEnv([make] * 3, autoreset_mode=mode)
    for attribute in ("observation_space", "action_space", "single_action_space", "metadata"):
        assert getattr(ours, attribute) == getattr(theirs, attribute)
    assert_same(stepped(ours, 40), stepped(theirs, 40))
    assert_same(ours.reset(seed=[9, None, 1]), theirs.reset(seed=[9, None, 1]))


def test_a_rows_episode_is_its_envs():
    world = partial(ParallelWorld, agents=[A, B, C], deaths={B: 1}, joins={C: 9}, length=2)
    envs = ss.to_gymnasium(ss.vectorize(partial(world, common_info={"weather": 3}), 2))
    assert column(envs.reset(seed=7)[1]["alive"]) == [1, 1, 0] * 2
    assert envs.get_attr("seed_given") == (7, 7, 7, 10, 10, 10)
    obs, rewards, terminations, truncations, info = envs.step([0] * 6)
    assert (column(obs), column(rewards)) == ([2, 12, 0] * 2, [1, 1, 0] * 2)
    assert not (terminations | truncations).any()
    assert (column(info["alive"]), column(info["weather"])) == ([1, 0, 0] * 2, [3] * 6)
    obs, _, terminations, truncations, info = envs.step([0] * 6)
    assert (column(terminations), column(truncations)) == ([0, 1, 0] * 2, [1, 0, 1] * 2)
    assert (column(obs), column(list(info["final_obs"]))) == ([1, 11, 0] * 2, [3, 0, 0] * 2)
    assert (info["final_info"]["t"][0], info["t"][0]) == (2, 0)
    assert column(info["final_info"]["_t"]) == [1, 1, 0] * 2


def two_lengths(mode):
    makers = [partial(ParallelWorld, show=rolled, length=n, deaths={B: 2}) for n in (3, 5)]
    return ss.to_gymnasium(ss.vectorize(makers, autoreset=mode))


@every_mode
def test_record_episode_statistics_reports_the_true_numbers(mode):
    if mode is AutoresetMode.SAME_STEP and gymnasium.__version__.startswith("1.2."):
        pytest.skip("that version's wrapper skips the step after an ending, in every mode")
    results = stepped(vector_wrappers.RecordEpisodeStatistics(two_lengths(mode)), 20)
    episodes = [result[-1]["episode"] for result in results if "episode" in result[-1]]
    reported = {
        (int(row), e["r"][row], e["l"][row]) for e in episodes for row in np.flatnonzero(e["l"])
    }
    assert reported == {(0, 3, 3), (1, 2, 3), (2, 5, 5), (3, 2, 5)}


def test_gymnasiums_normalisers_see_the_true_values():
    envs = vector_wrappers.NormalizeObservation(two_lengths("NextStep"))
    stepped(envs, 30)
    seen = np.concatenate([result[0] for result in stepped(two_lengths("NextStep"), 30)])
    assert (envs.obs_rms.mean[0], envs.obs_rms.var[0]) == pytest.approx(
        (seen.mean(), seen.var()), 1e-3
    )
    envs = vector_wrappers.NormalizeReward(two_lengths("NextStep"), gamma=1)
    stepped(envs, 2)
    assert envs.return_rms.var == pytest.approx(np.var([1, 2]), 1e-3)


def test_the_rest_of_the_contract():
    envs = two_lengths("Disabled")
    envs.reset(seed=0)
    with pytest.raises(ValueError, match=r"splits the rows of envs \[1\]"):
        envs.reset(options={"reset_mask": np.array([True, True, True, False])})
    assert len(envs.render()) == 4
    envs.set_attr("level", [1, 1, 2, 2])
    assert (envs.call("level"), envs.call("level_times", 3)) == ((1, 1, 2, 2), (3, 3, 6, 6))
    envs.close()
    envs.close()
    assert envs.closed and envs.venv.closed


def test_unequal_spaces_are_refused():
    venv = ss.vectorize(partial(ParallelWorld, {A: box(), B: box(0, 99)}), 1)
    with pytest.raises(ValueError, match="PadObservations and PadActions"):
        ss.to_gymnasium(venv)


def test_a_masked_reset_keeps_the_reset_options():
    seen = []

    class Noting(ParallelWorld):
        def reset(self, seed=None, options=None):
            seen.append(options)
            return super().reset(seed, options)

    venv = ss.vectorize(Noting, 2, autoreset="Disabled")
    venv.set_reset_options({"level": 3})
    envs = ss.to_gymnasium(venv)
    envs.reset(seed=0)
    envs.reset(options={"reset_mask": np.array([True, True, False, False])})
    assert seen == [{"level": 3}] * 3


def test_one_value_is_set_in_every_env():
    envs = ss.to_gymnasium(ss.vectorize(ParallelWorld, 2))
    envs.set_attr("level", 8)
    assert envs.get_attr("level") == (8,) * 4

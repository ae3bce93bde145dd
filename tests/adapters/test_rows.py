"""What all adapters with a row for each agent do about infos, rewards and absent agents."""

from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import supersuit_ng as ss
from tests.envs import A, B, ParallelWorld, always
from tests.helpers import both_apis, play, require
from tests.wrappers.team_game import team_game


def sb3_steps(make, count):
    require("stable_baselines3")
    envs = ss.to_sb3(ss.vectorize(make, 1))
    envs.reset()
    return [envs.step(np.zeros(2, int))[3] for _ in range(count)]


def supersuit_steps(make, count):
    envs = ss.concat_vec_envs_v1(lambda: ss.pettingzoo_env_to_vec_env_v1(make(), True), 1)
    envs.reset()
    return [envs.step(np.zeros(2, int))[4] for _ in range(count)]


def gymnasium_steps(make, count):
    def by_row(infos):
        keys = [key for key in infos if f"_{key}" in infos]
        columns = {k: by_row(infos[k]) if isinstance(infos[k], dict) else infos[k] for k in keys}
        return [{k: columns[k][row] for k in keys if infos[f"_{k}"][row]} for row in range(2)]

    envs = ss.to_gymnasium(ss.vectorize(make, 1, autoreset="NextStep"))
    envs.reset()
    return [by_row(envs.step(np.zeros(2, int))[4]) for _ in range(count)]


every_adapter = pytest.mark.parametrize("steps", [sb3_steps, supersuit_steps, gymnasium_steps])


@every_adapter
@pytest.mark.parametrize("outside", [[], ss.BlackDeath(), [ss.BlackDeath(), ss.TimeLimit(3)]])
def test_an_early_finishers_last_info_comes_with_its_flag_and_its_report_only_then(steps, outside):
    def make():
        world = ParallelWorld(
            deaths={B: 1}, length=9 if isinstance(outside, list) and outside else 3
        )
        return ss.wrap(world, ss.EpisodeStatistics("totals"), outside)

    first, second, last = (infos[1] for infos in steps(make, 3))
    assert (first["t"], last["t"], last["who"]) == (1, 1, B)
    assert [info.get("totals") for info in (first, second, last)] == [None, None, {"r": 1, "l": 1}]


@every_adapter
def test_the_report_includes_a_late_reward(steps):
    reports = [
        i[1].get("episode") for i in steps(lambda: team_game("Parallel", ss.EpisodeStatistics()), 3)
    ]
    assert reports == [None, None, {"r": 11, "l": 1}]


@every_adapter
def test_each_life_of_an_agent_that_comes_back_is_reported_once(steps):
    def make():
        world = ParallelWorld(deaths={B: 1}, length=4)
        world.joining = lambda: [B] * (world.t == 3)
        return ss.wrap(world, ss.EpisodeStatistics())

    reports = [infos[1].get("episode") for infos in steps(make, 4)]
    assert reports == [None, None, {"r": 1, "l": 1}, {"r": 2, "l": 1}]


@both_apis
def test_black_death_reports_at_the_end(api):
    turns = play(team_game(api, ss.EpisodeStatistics(), ss.BlackDeath()), 0)[B]
    assert [seen.info.get("episode") for seen in turns] == [None, None, None, {"r": 11, "l": 1}]


@every_adapter
@pytest.mark.parametrize(
    "values",
    [(3, None), ([4, 5, 6], [7]), (np.arange(3), np.array([7])), ({"a": 1}, 2), ("long", "a")],
)
def test_an_envs_own_infos_keep_their_values(steps, values):
    def info(world, agent):
        return {"value": values[agent == B], "alive": agent == A}

    (infos,) = steps(partial(ParallelWorld, info=info), 1)
    np.testing.assert_equal([own["value"] for own in infos], list(values))
    assert [own["alive"] for own in infos] == [True, False]


@every_adapter
@pytest.mark.parametrize("reward", [np.nan, -np.inf, 1e39])
def test_a_reward_that_is_not_finite_is_refused(steps, reward):
    with pytest.raises(ValueError, match=f"in env 0, agent '{B}' got the reward"):
        steps(partial(ParallelWorld, pay=lambda agent, t: reward if agent == B else 1.0), 1)


def seeing_zero(*steps, **script):
    return ss.wrap(ParallelWorld(Discrete(2), show=always(0), length=3, **script), *steps)


@pytest.mark.parametrize("steps", [sb3_steps, gymnasium_steps])
def test_a_live_agent_that_sees_the_blank_is_refused_once_agents_are_absent(steps):
    with pytest.raises(ValueError, match=f"in env 0, the live agent '{A}' sees the blank"):
        steps(partial(seeing_zero, deaths={B: 1}), 5)
    for make in (
        seeing_zero,
        partial(seeing_zero, ss.BlackDeath(), deaths={B: 1}),
        partial(seeing_zero, ss.Flatten(), deaths={B: 1}),
        lambda: ss.wrap(ParallelWorld(joins={B: 2}, length=5), ss.NormalizeObservation()),
    ):
        assert len(steps(make, 7)) == 7


def test_supersuits_black_death_accepts_the_blank():
    assert len(supersuit_steps(partial(seeing_zero, deaths={B: 1}), 7)) == 7

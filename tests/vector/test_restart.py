"""`on_failure="restart"`."""

import multiprocessing
import os
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import supersuit_ng as ss
from tests.envs import A, B, rolled
from tests.helpers import assert_same, posix_only
from tests.vector.helpers import (
    KILL,
    TroubledTurns,
    TroubledWorld,
    column,
    crash,
    is_running,
    kill_worker_of,
    once,
    sleep,
    soon,
    zeros,
)
from tests.vector.normalised_envs import advance, held_by_each_env, normalized

make = partial(TroubledWorld, show=rolled, length=6, deaths={B: 1})


def history(venv, kill_at=None):
    venv.reset(seed=0)
    steps = []
    for step in range(12):
        if step == kill_at:
            kill_worker_of(venv, 3)
        steps.append(venv.step(zeros(venv)))
    return steps


def test_lost_episodes_are_truncated_and_the_rest_go_on(on_workers, caplog):
    steps = history(on_workers(make, 4, on_failure="restart", state=True), kill_at=3)
    assert "Restarting it (1 of 3)" in caplog.text
    obs, rewards, terminations, truncations, info = steps[3]
    assert (
        column(info.restarted)
        == column(info.episode_over)
        == column(truncations[A])
        == [0, 0, 1, 1]
    )
    assert not (truncations[B].any() or terminations[A].any() or rewards[A][2:].any())
    assert_same(info.final_observations[3], {A: steps[2][0][A][3]})
    assert (info.final_states[3].tolist(), info.state[3].tolist()) == ([3, 6], [0, 0])
    assert sum(step[4].restarted.sum() for step in steps) == 2
    assert steps[9][4].episode_over.tolist() == [False, False, True, True]
    undisturbed = history(ss.vectorize(make, 4))
    assert_same([step[0][A][:2] for step in steps], [step[0][A][:2] for step in undisturbed])
    assert obs[A][2] != obs[A][3]
    assert obs[A][3] not in [step[0][A][3] for step in undisturbed]
    again = history(on_workers(make, 4, on_failure="restart"), kill_at=3)
    assert_same([step[0] for step in steps], [step[0] for step in again])


def test_with_next_step_autoreset_and_an_env_that_was_not_stepped(on_workers):
    venv = on_workers(TroubledWorld, 4, on_failure="restart", autoreset="NextStep")
    venv.reset()
    advance(venv, 2)
    kill_worker_of(venv, 3)
    for env_id in (2, 3):
        obs, _, _, truncations, info = venv.step(zeros(venv, 1), [env_id])
        assert (obs[A].item(), truncations[A].item(), info.restarted.item()) == (3, True, True)
    assert column(venv.step(zeros(venv))[0][A]) == [4, 4, 1, 1]


def test_a_hung_worker_is_replaced(on_workers, tmp_path):
    venv = on_workers(make, 2, on_failure="restart", timeout=1.5)
    venv.reset()
    pid = venv.envs[0].pid()
    venv.set_attr("trouble", partial(once, tmp_path / "hung", partial(sleep, 600)), [0])
    assert venv.step(zeros(venv))[4].restarted.tolist() == [True, False]
    assert soon(lambda: not is_running(pid))


def test_new_envs_get_the_statistics_and_what_was_set(on_workers):
    venv = on_workers(normalized, 4, on_failure="restart")
    venv.reset(seed=0)
    advance(venv, 2)
    venv.set_attr("level", 4)
    venv.set_attr("level", 9, [3])
    ss.freeze(venv)
    before = held_by_each_env(venv)
    kill_worker_of(venv, 3)
    assert venv.get_attr("level") == [4, 4, 4, 9]
    assert venv.reset(seed=0)[1].restarted.tolist() == [False, False, True, True]
    assert_same(held_by_each_env(venv), before)


def test_new_envs_keep_the_opponents_that_were_set(on_workers):
    venv = on_workers(
        lambda: ss.wrap(TroubledWorld(), ss.Opponents({B: "random"})), 2, on_failure="restart"
    )
    venv.call("set_opponent", B, lambda obs, agent: 77)
    kill_worker_of(venv, 1)
    venv.reset()
    advance(venv, 1)
    assert venv.envs[1].received[1] == (B, 77)


def test_an_envs_own_error_and_too_many_restarts_are_still_errors(on_workers):
    venv = on_workers(make, 2, on_failure="restart", max_restarts=1)
    venv.reset()
    venv.set_attr("trouble", lambda env: 1 / 0, [0])
    with pytest.raises(ss.WorkerError, match="ZeroDivisionError"):
        advance(venv, 1)
    venv.set_attr("trouble", crash, [0])
    venv.reset()
    advance(venv, 1)
    with pytest.raises(ss.WorkerError, match="max_restarts=1"):
        advance(venv, 1)


def test_through_gymnasium(on_workers):
    envs = ss.to_gymnasium(venv := on_workers(make, 2, on_failure="restart"))
    envs.reset(seed=0)
    obs = envs.step([0] * 4)[0]
    kill_worker_of(venv, 1)
    _, _, terminations, truncations, info = envs.step([0] * 4)
    assert (column(terminations), column(truncations)) == ([0, 0, 0, 1], [0, 0, 1, 0])
    assert (column(info["final_obs"][2]), info["final_info"]["restarted"][2]) == (
        column(obs[2]),
        True,
    )


def test_through_turns(on_workers):
    venv = on_workers.turns(TroubledTurns, 2, on_failure="restart")
    venv.reset(seed=0)
    venv.step([0, 0])
    kill_worker_of(venv, 1)
    turn = venv.step([0, 0])
    assert turn.restarted.tolist() == turn.episode_over.tolist() == [False, True]
    assert (turn.truncations[1].tolist(), turn.final_observations[1][B].item()) == ([True] * 2, 11)
    assert venv.step([0, 0]).players.tolist() == [1, 1]


def test_rollout_plays_a_lost_episode_again(on_workers, tmp_path):
    def paying():
        env = make()
        env.pay = lambda agent, t: env.np_random.random()
        return env

    def crash_midway(env):
        if env.t == 3:
            once(tmp_path / "crashed", crash, env)

    venv = on_workers(paying, 4, on_failure="restart")
    venv.set_attr("trouble", crash_midway, [3])
    result, expected = ss.rollout(venv, num_episodes=9), ss.rollout(paying, num_episodes=9)
    assert (tmp_path / "crashed").exists()
    np.testing.assert_equal((result.returns, result.lengths), (expected.returns, expected.lengths))


class Handicapped(TroubledWorld):
    handicaps = {}

    @ss.repeat_after_restart("agent")
    def set_handicap(self, agent, handicap=1):
        self.handicaps = {**self.handicaps, agent: handicap}

    def set_opponent(self, weights):
        self.level = weights


def test_marked_calls_are_repeated_and_others_are_not(on_workers):
    venv = on_workers(Handicapped, 2, on_failure="restart")
    venv.call("set_handicap", A)
    venv.call("set_handicap", handicap=2, agent=B)
    venv.call("set_handicap", A, 3, env_ids=[1])
    venv.call("set_opponent", weights=9)
    kill_worker_of(venv, 1)
    assert venv.get_attr("handicaps") == [{A: 1, B: 2}, {A: 3, B: 2}]
    assert venv.get_attr("level") == [9, 3]


def test_a_mark_must_name_parameters():
    with pytest.raises(TypeError, match="parentheses"):
        ss.repeat_after_restart(crash)
    with pytest.raises(ValueError, match="typo"):
        ss.repeat_after_restart("typo")(crash)


class BuildsAtReset(TroubledWorld):
    """It builds its map at the first reset, from `level`, and keeps each option."""

    def reset(self, seed=None, options=None):
        if not hasattr(self, "map"):
            self.map, self.bonus = SimpleNamespace(size=self.level, wind=0), 0
        self.task = options["task"]
        vars(self).update(options)
        return super().reset(seed, options)

    @ss.repeat_after_restart()
    def set_rain(self, rain):
        self.map.rain = rain


def test_the_new_env_goes_through_the_settings_and_resets_of_the_old(on_workers):
    venv = on_workers(BuildsAtReset, 2, on_failure="restart", autoreset="Disabled")
    venv.set_attr("level", 7)
    venv.reset(options={"task": "first"})
    venv.set_attr("level", 8)
    venv.set_attr("bonus", 5)
    venv.set_attr("map.wind", 2)
    venv.call("set_rain", 1)
    venv.reset(options={"task": "second", "fog": True})
    venv.reset(options={"task": "third"})
    kill_worker_of(venv, 1)
    assert column(venv.step(zeros(venv))[4].restarted) == [False, True]
    expected = {"level": 8, "bonus": 5, "task": "third", "fog": True}
    expected["map"] = SimpleNamespace(size=7, wind=2, rain=1)
    assert {name: venv.get_attr(name)[1] for name in expected} == expected


def test_each_player_of_a_lost_game_gets_its_last_observation(on_workers):
    venv = on_workers.turns(TroubledTurns, 2, on_failure="restart")
    venv.reset()
    for _ in range(4):
        venv.step([0, 0])
    kill_worker_of(venv, 1)
    assert venv.step([0, 0]).final_observations[1] == {A: 3, B: 12}


def test_an_env_that_is_restarted_during_an_evaluation_learns_nothing_until_it_is_over(on_workers):
    venv = on_workers(normalized, 2, on_failure="restart")
    venv.reset(seed=0)
    venv.sync_statistics()
    victims = [1]

    def policy(observations):
        if victims:
            kill_worker_of(venv, victims.pop())
        return zeros(venv)

    ss.rollout(venv, policy, 4)
    assert [held["count"] for held in held_by_each_env(venv)] == [2, 2]
    venv.reset()
    assert [held["count"] for held in held_by_each_env(venv)] == [3, 3]


@posix_only
@pytest.mark.parametrize("on_failure", ["restart", "raise"])
def test_a_worker_whose_exit_status_is_lost(on_failure):
    with ss.vectorize(make, 1, 1, on_failure=on_failure, start_method="fork") as venv:
        venv.reset(seed=0)
        pid = venv.envs[0].pid()
        os.kill(pid, KILL)
        os.waitpid(pid, 0)
        if on_failure == "restart":
            assert venv.step(zeros(venv))[4].restarted[0]
        else:
            with pytest.raises(ss.WorkerError, match="an unknown exit code"):
                venv.step(zeros(venv))
    assert pid not in [child.pid for child in multiprocessing.active_children()]


class KeepsItsLevel(TroubledWorld):
    def begin(self, seed, options):
        super().begin(seed, options)
        self.level = (options or {}).get("level", self.level)


@pytest.mark.parametrize("options", [{"level": 8}, lambda env_id, episode: {"level": 7 + episode}])
def test_a_restart_keeps_what_earlier_default_options_had_set(on_workers, options):
    venv = on_workers(KeepsItsLevel, 2, on_failure="restart")
    venv.reset(seed=0)
    venv.set_reset_options(options)
    venv.reset()
    venv.set_reset_options(None)
    kill_worker_of(venv, 1)
    venv.step(zeros(venv))
    assert venv.get_attr("level") == [8, 8]

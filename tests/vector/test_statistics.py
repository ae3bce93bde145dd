"""Syncing running statistics between envs."""

import copy
import os
import pickle
import signal
import time
from functools import partial

import numpy as np
import pytest

import supersuit_ng as ss
from tests.envs import A, AECWorld, B, ParallelWorld, always, clock
from tests.helpers import assert_same, play, posix_only
from tests.vector.helpers import column, sleep, zeros
from tests.vector.normalised_envs import (
    Logged,
    advance,
    held_by_each_env,
    normalized,
    observation_statistics,
)


def assert_describes(statistics, samples):
    samples = np.float64(samples)
    assert statistics["count"] == len(samples)
    np.testing.assert_allclose(statistics["mean"], samples.mean(axis=0), rtol=1e-12)
    np.testing.assert_allclose(statistics["var"], samples.var(axis=0), rtol=1e-9)


def logged(venv, agents=(A,)):
    return [obs for log in venv.get_attr("log") for agent in agents for obs in log[agent]]


@pytest.mark.parametrize("shared", [False, True])
def test_merged_statistics_are_numpys_however_often_they_are_synced(anywhere, shared):
    venv = anywhere(partial(normalized, shared), 5)
    assert venv.sync_statistics() == ss.SyncReport([0, 1, 2, 3, 4], [])
    venv.reset(seed=0)
    for steps in (3, 0, 0, 7, 1):
        advance(venv, steps)
        venv.sync_statistics()
        for statistics in held_by_each_env(venv):
            assert_describes(statistics, logged(venv, (A, B) if shared else (A,)))


def test_sync_every(anywhere):
    venv = anywhere(normalized, 2, sync_every=3)
    venv.reset(seed=0)
    counts = []
    for _ in range(3):
        advance(venv, 1)
        counts.append(held_by_each_env(venv)[0]["count"])
    assert counts == [2, 3, 8]


def test_copies_of_a_trained_env_count_its_samples_once(anywhere):
    env = normalized()
    play(env)
    assert_describes(observation_statistics(ss.state_dict(anywhere(env, 4))), env.log[A])


@posix_only
def test_a_stalled_worker_is_left_out_and_joins_later(on_workers, caplog):
    venv = on_workers(normalized, 4, sync_every=None)
    venv.reset(seed=0)
    advance(venv, 2)
    pid = venv.envs[3].pid()
    os.kill(pid, signal.SIGSTOP)
    try:
        for _ in range(2):
            assert venv.sync_statistics(timeout=0.4) == ss.SyncReport([0, 1], [2, 3])
        assert "left out envs [2, 3]" in caplog.text
        assert [held["count"] for held in held_by_each_env(venv, [0, 1])] == [6, 6]
    finally:
        os.kill(pid, signal.SIGCONT)
    assert venv.get_attr("t") == [2] * 4
    advance(venv, 3)
    assert venv.sync_statistics().missed == []
    for statistics in held_by_each_env(venv):
        assert_describes(statistics, logged(venv))


def test_freezing_gives_all_envs_the_same_statistics_and_stops_them(anywhere):
    venv = anywhere(normalized, 3)
    venv.reset(seed=0)
    advance(venv, 2)
    ss.freeze(venv)
    assert len(set(venv.reset(seed=[9] * 3)[0][A].ravel())) == 1
    advance(venv, 2)
    assert observation_statistics(ss.state_dict(venv))["count"] == 9
    ss.unfreeze(venv)
    advance(venv, 1)
    assert observation_statistics(ss.state_dict(venv))["count"] == 12


@pytest.mark.parametrize("order", [1, -1])
def test_statistics_that_only_some_envs_start_with_are_kept(order):
    env = normalized()
    play(env)
    venv = ss.vectorize([normalized, env][::order])
    assert_describes(observation_statistics(ss.state_dict(venv)), env.log[A])


def test_statistics_loaded_into_the_env_behind_a_vector_env_are_kept():
    trained, env = normalized(), normalized()
    play(trained)
    venv = ss.pettingzoo_env_to_vec_env_v1(env)
    ss.state_dict(venv)
    ss.load_state_dict(env, ss.state_dict(trained))
    assert_describes(observation_statistics(ss.state_dict(venv)), trained.log[A])


def test_sync_every_does_not_hide_a_hung_env(on_workers):
    venv = on_workers(normalized, 2, sync_every=1, timeout=1.5)
    venv.reset()
    venv.set_attr("trouble", partial(sleep, 600), [0])
    venv.send(zeros(venv))
    deadline = time.monotonic() + 30
    with pytest.raises(ss.WorkerTimeout, match="env 0"):
        while time.monotonic() < deadline:
            venv.send(zeros(venv, 1), venv.recv(1)[4].env_ids)


def test_a_second_checkpoint_with_as_many_samples_replaces_the_first():
    env = normalized()
    venv = ss.pettingzoo_env_to_vec_env_v1(env)
    for seed in (0, 1, 1):
        play(trained := normalized(), seed=seed)
        ss.load_state_dict(env, ss.state_dict(trained))
        assert_describes(observation_statistics(ss.state_dict(venv)), trained.log[A])
        venv.reset()
        ss.state_dict(venv)


def test_an_env_keeps_its_statistics_in_a_second_vector_env():
    env = normalized()
    for _ in range(2):
        (venv := ss.pettingzoo_env_to_vec_env_v1(env)).reset()
        assert_describes(observation_statistics(ss.state_dict(venv)), env.log[A])


def at_level(level, *steps):
    return ss.wrap(ParallelWorld(show=always(np.float32([level])), length=999), *steps)


def levels(*steps):
    return [partial(at_level, level, *steps) for level in (10, 20, 10, 20)]


def test_envs_sync_early_and_then_often_unless_told_not_to(anywhere):
    venv = anywhere(levels(ss.NormalizeObservation(shared=False)))
    venv.reset()
    counts = []
    for _ in range(130):
        obs = venv.step(zeros(venv))[0][A]
        counts.append({own["count"] for own in held_by_each_env(venv)}.pop())
    assert column(obs) == pytest.approx([-1, 1, -1, 1], abs=0.01)
    synced = [step for step in range(1, 131) if counts[step - 1] >= 4 * (step + 1)]
    assert synced == [1, 3, 7, 15, 31, 63, 95, 127]
    alone = anywhere(levels(ss.NormalizeObservation()), sync_every=None)
    alone.reset()
    advance(alone, 40)
    assert not alone.last()[0][A].any()


def test_supersuits_vector_envs_sync_too():
    venv = ss.vectorize_aec_env_v0(ss.wrap(AECWorld(), ss.NormalizeObservation(shared=False)), 3)
    venv.reset()
    venv.step([0] * 3)
    assert held_by_each_env(venv)[0]["count"] == 3
    rows = ss.concat_vec_envs_v1(at_level(1, ss.NormalizeObservation(shared=False)), 3)
    rows.reset()
    rows.step(np.zeros(6, int))
    assert held_by_each_env(rows.venv)[0]["count"] == 6


def test_a_periodic_sync_leaves_frozen_envs_and_other_stacks_alone():
    def trained(level):
        env = at_level(level, ss.NormalizeObservation())
        env.reset()
        ss.freeze(env)
        return env

    learning = partial(at_level, 30, ss.NormalizeReward(), ss.NormalizeObservation())
    venv = ss.vectorize([partial(trained, 10), partial(trained, 20), learning])
    venv.reset()
    advance(venv, 40)
    assert column(venv.last()[0][A]) == [0, 0, 0]


def idle(observations):
    return {agent: [0] * len(batch) for agent, batch in observations.items()}


def test_evaluating_a_policy_leaves_no_trace_in_training(anywhere):
    def run(evaluates):
        venv = anywhere(normalized, 3)
        venv.set_reset_options(lambda env_id, episode: {"episode": episode})
        venv.reset(seed=0)
        advance(venv, 10)
        if evaluates:
            ss.rollout(venv, idle, 7)
        venv.reset(seed=1)
        return [venv.step(zeros(venv))[:2] for _ in range(40)], venv.get_attr("options")

    np.testing.assert_equal(run(evaluates=True), run(evaluates=False))


def test_a_policy_is_evaluated_with_the_statistics_of_the_checkpoint():
    def seen(target):
        steps = []
        ss.rollout(target, idle, 6, recorder=steps.append)
        steps.sort(key=lambda step: step.episode)
        return [(step.observations, step.rewards) for step in steps]

    venv, env = ss.vectorize(normalized, 3), normalized()
    venv.reset(seed=0)
    advance(venv, 10)
    evaluated = seen(venv)
    ss.load_state_dict(env, ss.state_dict(venv))
    np.testing.assert_equal(evaluated, seen(env))
    np.testing.assert_equal(evaluated, seen(env))


@pytest.mark.parametrize(
    ("policy", "learn", "count"),
    [(None, None, 6), (None, False, 1), (idle, None, 1), (idle, True, 6)],
)
def test_what_a_rollout_learns(policy, learn, count):
    env = normalized()
    env.reset()
    ss.rollout(env, policy, 1, learn=learn)
    assert observation_statistics(ss.state_dict(env))["count"] == count


def test_a_rollout_that_fails_leaves_envs_learning_or_frozen_as_they_were():
    venv = ss.vectorize(normalized, 2, sync_every=None)
    venv.reset()
    venv.apply(ss.freeze, [0])
    with pytest.raises(ZeroDivisionError):
        ss.rollout(venv, lambda observations: 1 / 0)
    venv.reset()
    assert [own["count"] for own in held_by_each_env(venv)] == [1, 2]


def test_an_evaluation_lasts_beyond_another_within_it():
    inside = ss.vectorize(lambda: ss.wrap(ParallelWorld(length=2), ss.NormalizeObservation()), 2)
    venv = ss.wrap(inside, ss.NormalizeReward())
    ss.rollout(venv, num_episodes=2)
    before = ss.state_dict(venv)["learned"]
    with venv.evaluating():
        ss.rollout(venv, lambda observations: zeros(venv), num_episodes=2)
        venv.reset()
        venv.step(zeros(venv))
    assert_same(ss.state_dict(venv)["learned"], before)
    venv.step(zeros(venv))
    counts = [
        {own["count"] for own in entry["state"]["shared"].values()}
        for entry in ss.state_dict(venv)["learned"]
    ]
    assert counts == [{12 + 4 + 4}, {4 + 2}]


@pytest.mark.parametrize("saved_inside", [0, 1, 2])
@pytest.mark.parametrize("loaded_inside", [0, 1, 2])
def test_statistics_load_wherever_each_normaliser_stands(saved_inside, loaded_inside):
    def build(inside):
        steps = [ss.NormalizeReward(), ss.NormalizeObservation()]
        venv = ss.vectorize(lambda: ss.wrap(Logged(), steps[:inside]), 3, sync_every=5)
        return ss.wrap(venv, steps[inside:])

    def samples(venv):
        (statistics,) = ss.state_dict(venv)["learned"][1]["state"]["shared"].values()
        return statistics["count"]

    saved = build(saved_inside)
    saved.reset(seed=0)
    advance(saved, 2)
    loaded = build(loaded_inside)
    ss.load_state_dict(loaded, ss.state_dict(saved))
    assert samples(loaded) == 3 * 2 * 3  # Envs, agents and observations.
    loaded.reset()
    loaded.sync_statistics()
    assert samples(loaded) == 3 * 2 * 4


def unlike_envs(sync_every):
    makers = [partial(ss.wrap, clock(level), ss.NormalizeObservation()) for level in (0, 100)]
    return ss.vectorize(makers, sync_every=sync_every)


@pytest.mark.parametrize("has_no_interval", [False, True])
def test_envs_sync_on_from_a_checkpoint_of_an_evaluation(has_no_interval):
    saved = unlike_envs(4)
    saved.reset()
    advance(saved, 2)
    with saved.evaluating():
        state = ss.state_dict(saved)
    assert state["sync"]["interval"] == 4
    if has_no_interval:  # As 0.3.0 wrote it.
        state["sync"]["interval"] = None
    loaded = unlike_envs(4)
    ss.load_state_dict(loaded, state)
    loaded.reset()
    advance(loaded, 2)
    assert [own["mean"].item() for own in held_by_each_env(loaded)] == pytest.approx([51, 51])


def test_what_is_loaded_in_an_evaluation_is_used_as_if_synced():
    saved = unlike_envs(100)
    saved.reset()
    loaded = unlike_envs(100)
    with loaded.evaluating():
        ss.load_state_dict(loaded, ss.state_dict(saved))
        assert column(loaded.reset()[0][A]) == pytest.approx([-1, 1])
    assert observation_statistics(ss.state_dict(loaded))["count"] == 4


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda venv: pickle.loads(pickle.dumps(venv))])
def test_a_copy_from_within_an_evaluation_learns(anywhere, closing, copied):
    venv = ss.wrap(anywhere(normalized, 2), ss.NormalizeObservation())
    venv.set_reset_options(lambda env_id, episode: {})
    venv.reset(seed=0)
    with venv.evaluating():
        twin = closing(copied(venv))
    for own in (venv, twin):
        own.reset(seed=1)
        advance(own, 2)
    assert_same(ss.state_dict(twin), ss.state_dict(venv))
    assert ss.state_dict(twin)["resets"] == [2, 2]

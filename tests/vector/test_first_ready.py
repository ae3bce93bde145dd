"""`send` and `recv`, and the race that they invite."""

import random
import threading
import time
from functools import partial

import numpy as np
import pytest

import supersuit_ng as ss
from supersuit_ng.vector.backends import host
from supersuit_ng.vector.shard.commands import Step
from tests.envs import A, B, rolled
from tests.helpers import posix_only
from tests.vector.helpers import TroubledWorld, column, wait_for, zeros

ENVS = 6


def dawdle(env):
    if random.random() < 0.2:
        time.sleep(random.random() / 2000)


def make():
    env = TroubledWorld(show=rolled, length=7, deaths={B: 4})
    env.trouble = dawdle
    env.pay = lambda agent, t: float(env.received[-1][1])
    return env


def histories(venv, steps, batch_sizes):
    """Each env's results, when its action at each step depends only on the env and the step."""
    seen = [[] for _ in range(ENVS)]
    venv.reset(seed=0)
    env_ids, flying = list(range(ENVS)), 0
    while env_ids or flying:
        if env_ids:
            actions = [(7 * i + len(seen[i])) % 100 for i in env_ids]
            venv.send({A: actions, B: actions}, env_ids)
            flying += len(env_ids)
        size = next(batch_sizes)
        *parts, info = venv.recv(size and min(size, flying))
        assert size or info.env_ids.tolist() == list(range(ENVS))
        flying -= len(info.env_ids)
        for row, env_id in enumerate(info.env_ids):
            seen[env_id].append([column(p[a][row]) for p in (*parts, info.alive) for a in (A, B)])
        env_ids = [env_id for env_id in info.env_ids if len(seen[env_id]) < steps]
    return seen


def matches_the_synchronous_run(venv, steps):
    rng = random.Random(0)
    expected = histories(ss.vectorize(make, ENVS), steps, iter(lambda: None, 0))
    return histories(venv, steps, iter(lambda: rng.randint(1, 4), 0)) == expected


@pytest.mark.sampled(6)
def test_each_env_gets_its_own_results_under_random_delays(anywhere):
    assert matches_the_synchronous_run(anywhere(make, ENVS), 1000)


@posix_only
def test_that_check_fails_if_the_reply_is_sent_before_the_write(monkeypatch, closing):
    reply = host.Host._reply

    def reply_first(self, command, result):
        """The rows are put back as they were, and written only once the reply is on its way."""
        if isinstance(command, Step):
            written, self._rows[:] = self._rows.copy(), self.before
            threading.Timer(0.002, self._rows.__setitem__, (..., written)).start()
        self.before = self._rows.copy()
        return reply(self, command, result)

    monkeypatch.setattr(host.Host, "_reply", reply_first)
    venv = closing(ss.vectorize(make, ENVS, 2, start_method="fork"))
    with pytest.raises((AssertionError, RuntimeError)):  # Stale flags may ask for a reset.
        assert matches_the_synchronous_run(venv, 20)


def test_a_slow_env_holds_up_only_its_own_worker(on_workers, tmp_path):
    venv = on_workers(TroubledWorld, 4)
    venv.reset()
    venv.set_attr("trouble", partial(wait_for, tmp_path / "go"), [0])
    venv.send(zeros(venv))
    for _ in range(5):
        assert venv.recv(2)[4].env_ids.tolist() == [2, 3]
        venv.send(zeros(venv, 2), [2, 3])
    with pytest.raises(ss.WorkerTimeout) as caught:
        venv.recv(timeout=0.5)
    assert caught.value.env_ids == [0, 1]
    (tmp_path / "go").touch()
    assert column(venv.recv()[0][A]) == [2, 2, 7, 7]


def test_no_env_starves(anywhere):
    venv = anywhere(make, ENVS)
    venv.reset()
    venv.send(zeros(venv))
    counts = np.zeros(ENVS)
    for _ in range(300):
        env_ids = venv.recv(1)[4].env_ids
        counts[env_ids] += 1
        time.sleep(0.001)
        venv.send(zeros(venv, 1), env_ids)
    assert counts.min() >= 15


def test_impossible_requests_are_errors_and_not_waits(anywhere):
    venv = anywhere(TroubledWorld, 3)
    with pytest.raises(RuntimeError, match="reset"):
        venv.step(zeros(venv))
    venv.reset()
    with pytest.raises(ValueError, match="0 are in flight"):
        venv.recv()
    actions = zeros(venv, 2)
    venv.send(actions, [2, 0])
    actions[A][:] = 9
    with pytest.raises(ValueError, match="2 are in flight"):
        venv.recv(3)
    for attempt in (partial(venv.send, zeros(venv)), venv.reset):
        with pytest.raises(ValueError, match="in flight"):
            attempt()
    assert venv.step(zeros(venv, 1), [1])[4].env_ids.tolist() == [1]
    assert venv.envs[2].received[0] == (A, 0)
    assert venv.recv()[4].env_ids.tolist() == [2, 0]


def test_syncs_do_not_make_a_first_ready_batch_wait_for_slow_envs(on_workers, tmp_path):
    venv = on_workers(lambda: ss.wrap(TroubledWorld(), ss.NormalizeObservation()), 2)
    venv.reset(seed=0)
    venv.set_attr("trouble", partial(wait_for, tmp_path / "gate"), [1])
    venv.send(zeros(venv))
    for _ in range(10):
        assert venv.recv(batch_size=1)[4].env_ids.tolist() == [0]
        venv.send(zeros(venv, 1), [0])
    (tmp_path / "gate").touch()
    venv.recv()
    learned = ss.state_dict(venv)["learned"][0]["state"]["shared"]
    assert [entry["count"] for entry in learned.values()] == [2 * 14]

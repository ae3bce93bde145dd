"""Envs and workers that fail. Nothing may hang, leak or return wrong data."""

import multiprocessing
import os
import signal
import threading
import time
from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete

import supersuit_ng as ss
from supersuit_ng.vector.backends import channel
from supersuit_ng.vector.backends import worker_dispatcher as dispatcher
from tests.envs import A, B, ParallelWorld, always, box
from tests.helpers import posix_only, run_python
from tests.vector.helpers import (
    KILL,
    TroubledWorld,
    column,
    crash,
    is_running,
    kill_worker_of,
    sleep,
    soon,
    wait_for,
    zeros,
)


class Unpicklable(Exception):
    def __init__(self):
        super().__init__("the simulator broke")
        self.lock = threading.Lock()


class Unloadable(Exception):
    def __init__(self, *, detail="the simulator broke"):
        super().__init__(detail)


def plain_error():
    return ZeroDivisionError("the simulator broke")


def text_of(error):
    return "\n".join([str(error), *getattr(error, "__notes__", [])])


@pytest.mark.parametrize("where", ["__init__", "reset", "step"])
@pytest.mark.parametrize("make_error", [plain_error, Unpicklable, Unloadable])
def test_an_env_raises(anywhere, where, make_error):
    def fail(*_, **__):
        raise make_error()

    expected = type(make_error()) if anywhere.in_process else ss.WorkerError
    with pytest.raises(expected, match="the simulator broke") as caught:
        venv = anywhere([ParallelWorld] * 3 + [type("Faulty", (ParallelWorld,), {where: fail})])
        venv.reset()
        venv.step(zeros(venv))
    assert "env 3" in text_of(caught.value)
    if not anywhere.in_process:
        assert caught.value.env_ids == [3]
        assert "in fail" in str(caught.value)
        assert isinstance(caught.value.__cause__, ZeroDivisionError) == (make_error is plain_error)


def test_after_an_error_a_reset_starts_afresh(anywhere):
    venv = anywhere(TroubledWorld, 4)
    venv.reset()
    venv.set_attr("trouble", partial(sleep, 0.1), [0])
    venv.set_attr("trouble", lambda env: 1 / 0, [3])
    with pytest.raises((ZeroDivisionError, ss.WorkerError)):
        venv.step(zeros(venv))
    with pytest.raises(RuntimeError, match="after an error"):
        venv.step(zeros(venv))
    assert column(venv.reset()[0][A]) == [1] * 4


@pytest.mark.sampled(3)
@pytest.mark.parametrize("when", ["idle", "stepping"])
def test_a_worker_is_killed(on_workers, when):
    venv = on_workers(TroubledWorld, 4)
    venv.reset()
    if when == "idle":
        kill_worker_of(venv, 3)
    else:
        venv.set_attr("trouble", crash, [3])
    venv.set_attr("trouble", partial(sleep, 60), [0])  # The other worker must not be waited for.
    for _ in range(2):
        with pytest.raises(ss.WorkerError, match=r"envs \[2, 3\].*(code -?9|lost)") as caught:
            venv.step(zeros(venv))
        assert caught.value.env_ids == [2, 3]


def halfway_through_a_reply(closing, **options):
    """The reply is larger than a pipe, and nobody has read from it."""
    info = always({"blob": np.zeros(10**6, np.uint8)})
    venv = closing(ss.vectorize(partial(TroubledWorld, info=info), 1, 1, **options))
    venv.reset()
    pid = venv.envs[0].pid()
    venv.send(zeros(venv))
    time.sleep(0.3)
    return venv, pid


@posix_only
def test_a_worker_is_killed_halfway_through_a_reply(closing):
    venv, pid = halfway_through_a_reply(closing)
    os.kill(pid, KILL)
    with pytest.raises(ss.WorkerError, match=r"exit code -?9"):
        venv.recv(timeout=2)


@posix_only
def test_a_worker_stalls_halfway_through_a_reply(closing):
    venv, pid = halfway_through_a_reply(closing)
    os.kill(pid, signal.SIGSTOP)
    with pytest.raises(ss.WorkerTimeout):
        venv.recv(timeout=0.2)
    os.kill(pid, signal.SIGCONT)
    assert venv.recv()[4].infos[0][A]["blob"].size == 10**6


@posix_only
def test_a_large_request_to_a_stalled_worker_does_not_block(closing):
    venv = closing(ss.vectorize(TroubledWorld, 1, 1, timeout=1))
    pid = venv.envs[0].pid()
    os.kill(pid, signal.SIGSTOP)
    with pytest.raises(ss.WorkerTimeout):
        venv.call("level_times", np.zeros(10**6))
    os.kill(pid, signal.SIGCONT)
    assert venv.get_attr("level") == [3]


def test_an_env_hangs(on_workers, tmp_path):
    venv = on_workers(TroubledWorld, 4, timeout=1.5)
    venv.reset()
    venv.set_attr("trouble", partial(wait_for, tmp_path / "go"), [2])
    with pytest.raises(ss.WorkerTimeout, match=r"envs \[2, 3\]") as caught:
        venv.step(zeros(venv))
    assert caught.value.env_ids == [2, 3]
    (tmp_path / "go").touch()
    assert column(venv.recv()[0][A]) == [2] * 4


def test_without_a_timeout_a_hang_is_logged(on_workers, monkeypatch, caplog):
    venv = on_workers(TroubledWorld, 2)
    venv.reset()
    monkeypatch.setattr(dispatcher, "WARNING_INTERVAL", 0.2)
    monkeypatch.setattr(dispatcher, "_LONGEST_SLEEP", 0.05)
    venv.set_attr("trouble", partial(sleep, 0.9), [1])
    venv.step(zeros(venv))
    assert 2 <= caplog.text.count("env 1, has not answered") <= 5


@pytest.mark.parametrize("make_value", [threading.Lock, Unloadable])
def test_an_info_does_not_pickle(on_workers, make_value):
    venv = on_workers(ParallelWorld, 4)
    venv.reset()
    venv.set_attr("extra_info", lambda world, agent: {"handle": make_value()}, [3])
    with pytest.raises(ss.WorkerError, match="pickled") as caught:
        venv.step(zeros(venv))
    assert caught.value.env_ids == ([3] if make_value is threading.Lock else [2, 3])


def test_bad_actions_step_no_env(anywhere):
    venv = anywhere(partial(ParallelWorld, None, {A: Discrete(3), B: Dict(x=box())}), 2)
    venv.reset()
    good = {A: [0, 1.0], B: {"x": [[0], [0]]}}
    for actions, env_ids in [
        ({**good, A: [0]}, None),
        ({**good, A: [0, 0.5]}, None),
        ({**good, A: 0}, None),
        ({**good, A: ["a", "b"]}, None),
        ({**good, B: {"x": [0, 0]}}, None),
        ({**good, B: {"y": [[0], [0]]}}, None),
        ({A: [0, 0]}, None),
        ({**good, "typo": [0, 0]}, None),
        ([0, 0], None),
        *((good, ids) for ids in ([0, 0], [0, 2], [-1, 0], [], [0.5, 1], [True, False], [0])),
    ]:
        with pytest.raises(ValueError, match=r"actions|env.id"):
            venv.step(actions, env_ids)
    venv.step(good)
    assert venv.get_attr("steps") == [1, 1]


def test_an_absent_agents_action_may_be_nan():
    venv = ss.vectorize(partial(ParallelWorld, joins={B: 5}), 1)
    venv.reset()
    venv.step({A: [1], B: [np.nan]})
    assert venv.envs[0].received == [(A, 1)]


@pytest.mark.parametrize(
    ("space", "obs", "reason"),
    [
        (box(shape=(2,)), np.float32([1]), "shape"),
        (box(shape=(2,)), 1.0, "shape"),
        (box(dtype=np.uint8), np.float32([1.5]), "can't hold"),
        (box(dtype=np.uint8), np.int64([300]), "can't hold"),
        (box(), np.float64([1e300]), "can't hold"),
        (box(), [None], "numbers"),
        (Dict(a=box()), {"b": 1}, "no such part"),
    ],
)
def test_an_observation_does_not_fit(anywhere, space, obs, reason):
    venv = anywhere(
        [partial(ParallelWorld, space), partial(ParallelWorld, space, show=always(obs))]
    )
    with pytest.raises((ValueError, ss.WorkerError), match=f"env 1.*{A}.*{reason}"):
        venv.reset()


def test_float64_and_rewards_in_arrays_are_fine():
    venv = ss.vectorize(partial(ParallelWorld, show=always([0.1]), pay=np.array([2.0])), 1)
    venv.reset()
    obs, rewards, *_ = venv.step(zeros(venv))
    assert (obs[A][0, 0], rewards[A][0]) == (np.float32(0.1), 2)


def test_a_reward_that_is_no_number():
    venv = ss.vectorize(partial(ParallelWorld, pay=None), 1)
    venv.reset()
    with pytest.raises(ValueError, match=f"env 0.*reward.*{A}"):
        venv.step(zeros(venv))


def test_a_space_changes_on_reset(anywhere):
    venv = anywhere(partial(ParallelWorld, length=1), 2)
    venv.reset()
    venv.set_attr("observation_spaces", {A: box(), B: box(0, 99)}, [1])
    with pytest.raises((ValueError, ss.WorkerError), match=f"env 1.*observation space.*{B}"):
        venv.step(zeros(venv))


def test_close_twice_with_a_stuck_worker(on_workers, tmp_path):
    venv = on_workers(TroubledWorld, 4)
    venv.reset()
    pids = set(venv.call("pid"))
    venv.set_attr("close_log", tmp_path / "log")
    venv.set_attr("trouble", partial(sleep, 600), [0])
    venv.send(zeros(venv))
    venv.close()
    venv.close()
    # A stuck actor can only be killed; a stuck process is interrupted, and closes its envs too.
    assert (tmp_path / "log").read_text() == ("xx" if on_workers.name == "ray" else "xxxx")
    assert soon(lambda: not any(map(is_running, pids)))
    for use in (venv.reset, venv.recv, venv.render, partial(venv.step, zeros(venv))):
        with pytest.raises(RuntimeError, match="closed"):
            use()


def test_close_after_an_error_and_an_error_in_close(anywhere, tmp_path):
    venv = anywhere(TroubledWorld, 4)
    venv.set_attr("close_log", tmp_path / "log")
    venv.set_attr("close_log", tmp_path / "no" / "such" / "folder", [0])
    with pytest.raises((TypeError, ss.WorkerError)):
        venv.call("level_times")
    venv.close()
    assert (tmp_path / "log").read_text() == "xxx"


@posix_only
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_killed_worker_is_noticed_while_its_envs_child_lives(closing, method):
    venv = closing(ss.vectorize(TroubledWorld, 1, 1, start_method=method))
    venv.reset()
    venv.set_attr("trouble", lambda env: (os.system("sleep 4 &"), crash(env)))
    venv.send(zeros(venv))
    with pytest.raises(ss.WorkerError, match=r"exit code -?9"):
        venv.recv(timeout=2)


def test_an_adapter_can_reset_after_a_timeout(on_workers, tmp_path):
    envs = ss.to_gymnasium(venv := on_workers(TroubledWorld, 1, timeout=1.5))
    envs.reset()
    venv.set_attr("trouble", partial(wait_for, tmp_path / "go"))
    with pytest.raises(ss.WorkerTimeout):
        envs.step([0, 0])
    (tmp_path / "go").touch()
    assert column(envs.reset()[0]) == [1, 11]


class SlowToClose(TroubledWorld):
    def close(self):
        time.sleep(1.5)
        super().close()


def test_an_env_has_time_to_close(on_workers, tmp_path):
    venv = on_workers(SlowToClose, 1)
    venv.set_attr("close_log", tmp_path / "log")
    venv.close()
    assert (tmp_path / "log").read_text() == "x"


def test_a_busy_orphan_closes_its_envs(tmp_path):
    code = f"""
import functools, os, supersuit_ng as ss
from tests.vector.test_faults import SlowToClose, sleep, zeros
venv = ss.vectorize(SlowToClose, 1, 1)
venv.reset()
venv.set_attr("close_log", {str(tmp_path / "log")!r})
venv.set_attr("trouble", functools.partial(sleep, 600))
venv.send(zeros(venv))
os.kill(os.getpid(), 9)
"""
    run_python("-c", code, check=False)
    assert soon((tmp_path / "log").exists)


def test_a_request_that_fills_a_pipe_does_not_wait_for_a_busy_worker():
    inbox, outbox = channel.new_queue(), channel.new_queue()
    outbox._reader.close = lambda: None  # It stays open and unread, as a busy worker's does.
    ends = channel.Channel(inbox, outbox)
    ends.post(bytes(12_000))
    assert outbox.get() == bytes(12_000)


def test_waiting_on_more_queues_than_windows_takes_at_once(monkeypatch):
    monkeypatch.delattr(channel.select, "poll", raising=False)
    pipes = [multiprocessing.Pipe(duplex=False) for _ in range(70)]
    readers = [reader for reader, _ in pipes]
    assert channel._readable(readers, 0.01) == []
    threading.Timer(0.05, pipes[-1][1].send_bytes, [b"x"]).start()
    assert channel._readable(readers, 10) == [readers[-1]]

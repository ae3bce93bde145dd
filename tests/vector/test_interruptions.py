"""Ctrl-C at any instant, failed calls, and a second thread."""

import gc
import inspect
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest

import supersuit_ng as ss
from supersuit_ng.vector.backends.worker_dispatcher import WorkerDispatcher
from tests.envs import A, B, ParallelWorld, rolled
from tests.helpers import assert_same, posix_only
from tests.vector.helpers import TroubledWorld, column, kill_worker_of, wait_for, zeros


def is_interrupted_while_traced(call, trace):
    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


def interrupted(call, entry):
    """Whether Ctrl-C came, as the function with that number was entered, before `call` ended."""
    entries = itertools.count()

    def trace(frame, event, argument):
        # Python would only print an exception that is raised in a finaliser.
        code = frame.f_code
        is_called = (
            code.co_name not in ("__del__", "_remove", "remove")
            and not code.co_flags & inspect.CO_GENERATOR
        )
        if is_called and next(entries) == entry:
            raise KeyboardInterrupt

    return is_interrupted_while_traced(call, trace)


def make():
    return ss.wrap(ParallelWorld(show=rolled), ss.NormalizeReward())


CALLS = {
    "step": lambda venv: venv.step(zeros(venv)),
    "recv": lambda venv: (venv.send(zeros(venv)), venv.recv(1), venv.recv()),
    "reset": lambda venv: venv.reset(),
    "call": lambda venv: venv.call("level_times", 2),
    "large call": lambda venv: venv.call("level_times", np.zeros(20_000)),
    "sync": lambda venv: venv.sync_statistics(),
}


@pytest.mark.sampled(6)
@pytest.mark.parametrize("name", CALLS)
def test_reset_works_after_ctrl_c_at_any_function_entry(anywhere, name):
    def results(venv):
        first, second = venv.reset(seed=0)[0], venv.step(zeros(venv))[0]
        return first, second, venv.get_attr("t"), venv.sync_statistics()

    venv, expected = anywhere(make, 2), results(ss.vectorize(make, 2))
    # Ray's own code is entered thousands of times, and on Windows new workers take seconds.
    is_slow = anywhere.name == "ray" or (sys.platform == "win32" and not anywhere.in_process)
    for entry in itertools.count(0, 23 if is_slow else 1):
        venv.reset()
        if not interrupted(partial(CALLS[name], venv), entry):
            break
        try:
            assert_same(results(venv), expected)
        except ss.WorkerError as error:
            assert (sys.platform, "build a new vector env" in str(error)) == ("win32", True)
            venv.close()
            venv = anywhere(make, 2)
        except RuntimeError as error:  # It came between our calls, as it could in a user's code.
            assert (name, "or cancel()" in str(error)) == ("recv", True)
            venv.cancel()
    assert entry > 10


def test_a_step_that_is_received_after_ctrl_c_was_taken_once(anywhere):
    venv = anywhere(partial(ParallelWorld, length=10**6), 2)
    venv.reset()
    steps = received_again = 0
    for entry in range(90 if anywhere.name == "queue" and sys.platform != "win32" else 3):
        venv.send(zeros(venv))
        steps += 1
        interrupted(venv.recv, entry)
        assert venv.get_attr("t") == [steps] * 2
        try:
            assert column(venv.recv()[0][A]) == [steps + 1] * 2
            received_again += 1
        except RuntimeError as error:  # It had been received, if perhaps not returned.
            assert "0 are in flight" in str(error)
            venv.reset()
            steps = 0
    assert received_again > entry / 3


def test_reset_works_after_an_env_raises_in_recv(anywhere):
    venv = anywhere(TroubledWorld, 2)
    venv.reset()
    venv.set_attr("trouble", lambda env: 1 / 0, [0])
    venv.send(zeros(venv))
    with pytest.raises((ZeroDivisionError, ss.WorkerError)):
        venv.recv()
    assert column(venv.reset()[0][A]) == [1, 1]


def test_copies_get_fresh_seeds_after_a_failed_first_reset(anywhere):
    class Picky(ParallelWorld):
        def reset(self, seed=None, options=None):
            assert options is None
            return super().reset(seed)

    venv = anywhere(Picky(show=rolled), 4)
    with pytest.raises((AssertionError, ss.WorkerError)):
        venv.reset(options={"typo": 1})
    assert len(set(column(venv.reset()[0][A]))) == 4


def test_recv_keeps_its_timeout_when_a_sync_is_due(on_workers, tmp_path):
    venv = on_workers(lambda: ss.wrap(TroubledWorld(), ss.NormalizeReward()), 2, sync_every=1)
    venv.reset()
    venv.set_attr("trouble", partial(wait_for, tmp_path / "go"), [1])
    venv.send(zeros(venv))
    venv.send(zeros(venv, 1), venv.recv(1)[4].env_ids)
    assert column(venv.recv(1, timeout=1)[4].env_ids) == [0]
    with pytest.raises(ss.WorkerTimeout, match="env 1"):
        venv.recv(1, timeout=0.1)
    (tmp_path / "go").touch()


def test_a_restart_repeats_values_as_they_were(on_workers):
    class Policy:
        move = 1

        def __call__(self, obs, agent):
            return self.move

    venv = on_workers(
        lambda: ss.wrap(TroubledWorld(), ss.Opponents({B: "random"})), 2, on_failure="restart"
    )
    venv.call("set_opponent", B, policy := Policy())
    venv.set_attr("level", level := [policy])
    policy.move, level[:] = 2, []
    kill_worker_of(venv, 1)
    venv.reset()
    venv.step(zeros(venv))
    assert (venv.envs[1].received[1], venv.envs[1].level[0].move) == ((B, 1), 1)


def test_a_second_thread_is_refused(anywhere, tmp_path):
    venv = anywhere(TroubledWorld, 2)
    venv.reset()
    venv.set_attr(
        "trouble", lambda env: ((tmp_path / "in").touch(), wait_for(tmp_path / "go", env))
    )
    stepping = threading.Thread(target=venv.step, args=(zeros(venv),))
    stepping.start()
    try:
        wait_for(tmp_path / "in", None)
        for call in (*CALLS.values(), ss.state_dict):
            with pytest.raises(RuntimeError, match="another thread"):
                call(venv)
    finally:
        (tmp_path / "go").touch()
        stepping.join()
    assert column(venv.step(zeros(venv))[0][A]) == [3, 3]


@posix_only
@pytest.mark.parametrize("how", ["exec", "fork"])
def test_an_envs_subprocess_gets_sigint(anywhere, how):
    def interrupt_a_child(env):
        if how == "exec":
            child = subprocess.Popen(["sleep", "20"])
            child.send_signal(signal.SIGINT)
            return child.wait()
        if not (pid := os.fork()):
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                os._exit(2)
            os._exit(0)
        return -os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    assert anywhere(ParallelWorld, 1).apply(interrupt_a_child) == [-signal.SIGINT]


@posix_only
def test_a_worker_itself_outlives_sigint(on_workers):
    venv = on_workers(ParallelWorld, 2)
    venv.reset()
    venv.apply(lambda env: signal.raise_signal(signal.SIGINT))
    for pid in venv.apply(lambda env: os.getpid()):
        os.kill(pid, signal.SIGINT)
    assert column(venv.step(zeros(venv))[0][A]) == [2, 2]


def interrupt_at_call(number, function):
    """Press Ctrl-C as the package makes its `number`th call. False if it makes fewer."""
    calls = itertools.count(1)

    def trace(frame, event, argument):
        is_ours = frame.f_globals.get("__name__", "").startswith("supersuit_ng")
        if is_ours and frame.f_code.co_name != "<genexpr>" and next(calls) == number:
            raise KeyboardInterrupt

    return is_interrupted_while_traced(function, trace)


def test_ctrl_c_at_any_point_of_a_sync_loses_no_sample_and_counts_none_twice():
    venv = ss.vectorize(lambda: ss.wrap(ParallelWorld(), ss.NormalizeReward()), 2, sync_every=None)
    venv.reset()
    for steps in itertools.count(1):
        venv.step(zeros(venv))
        if not interrupt_at_call(steps, venv.sync_statistics):
            break
        venv.sync_statistics()
    counts = venv.apply(lambda env: ss.state_dict(env)["learned"][0]["state"]["shared"])
    assert steps > 100
    assert {entry["count"] for own in counts for entry in own.values()} == {2 * steps}


def test_a_late_reset_leaves_the_totals_of_other_envs_alone(on_workers, tmp_path):
    class SlowToReset(ParallelWorld):
        def reset(self, seed=None, options=None):
            if options:
                wait_for(tmp_path / "go", self)
            return super().reset(seed)

    venv = on_workers(partial(SlowToReset, length=3), 2, timeout=1.5)
    venv.reset()
    venv.step(zeros(venv))
    with pytest.raises(ss.WorkerTimeout):
        venv.reset(options={"wait": True}, env_ids=[0])
    (tmp_path / "go").touch()
    venv.send(zeros(venv, 1), [1])
    assert column(venv.recv()[4].env_ids) == [0, 1]
    info = venv.step(zeros(venv))[4]
    assert (column(info.episode_returns[A]), column(info.episode_lengths)) == ([0, 3], [0, 3])


def press_ctrl_c_at_line(number, inside, call):
    """Whether `call` got to that line of the function `inside` and of `multiprocessing` in it."""
    lines = itertools.count()
    parent = os.getpid()
    frames = set()
    pressed = []

    def trace(frame, event, argument):
        if os.getpid() != parent or not (frame.f_code is inside or frame.f_back in frames):
            return None
        frames.add(frame)
        is_counted = frame.f_code is inside or "multiprocessing" in frame.f_code.co_filename
        if event == "line" and is_counted and next(lines) == number:
            pressed.append(True)
            signal.raise_signal(signal.SIGINT)
        return trace

    if is_interrupted_while_traced(call, trace):
        return True
    assert not pressed, "the Ctrl-C was lost"
    return False


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("stride", [101, pytest.param(3, marks=pytest.mark.slow)])
@pytest.mark.parametrize("method", ["boot", "make_room", "_lose", "close"])
def test_ctrl_c_while_workers_start_or_end_leaves_nothing_behind(method, stride):
    def held():
        gc.collect()
        return len(os.listdir("/proc/self/fd")), multiprocessing.active_children()

    def life():
        with ss.vectorize(TroubledWorld, 1, 1, on_failure="restart", start_method="fork") as venv:
            venv.reset()
            kill_worker_of(venv, 0)
            try:
                venv.reset()
            finally:
                assert column(venv.reset()[1].alive[A]) == [True]

    life()
    before = held()
    inside = inspect.unwrap(getattr(WorkerDispatcher, method)).__code__
    number = 0
    while press_ctrl_c_at_line(number, inside, life):
        assert held() == before, number
        number += stride
    assert number > 0

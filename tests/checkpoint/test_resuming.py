"""A run that is stopped in mid-episode goes on in another process."""

import os
import pickle
import signal
import subprocess
import sys

import gymnasium
import numpy as np
import pettingzoo
import pytest
from pettingzoo import AECEnv

import supersuit_ng as ss
from supersuit_ng.spaces.masks import find_mask, random_action
from tests.catalogue import ENTRIES
from tests.catalogue_worlds import build
from tests.envs import WORLDS
from tests.helpers import ROOT, assert_same, posix_only, require, run_python


def carry_on(env, steps):
    """What some random moves show. They depend on nothing but the env."""
    rng = np.random.default_rng(0)
    shown = []
    for _ in range(steps):
        if isinstance(env, gymnasium.Env):
            result = env.step(random_action(env.action_space, None, rng))
            is_over = result[2] or result[3]
        elif isinstance(env, AECEnv):
            obs, _, terminated, truncated, info = result = env.last()
            space = env.action_space(env.agent_selection)
            is_done = terminated or truncated
            env.step(None if is_done else random_action(space, find_mask(obs, info), rng))
            is_over = not env.agents
        else:
            result = env.step(
                {a: random_action(env.action_space(a), None, rng) for a in env.agents}
            )
            is_over = not env.agents
        shown.append(pickle.loads(pickle.dumps(result)))
        if is_over:
            # Without a seed, OpenSpiel's Hanabi takes one from the system.
            env.reset(seed=1 if "hanabi" in str(env.metadata.get("name")) else None)
    return shown


def assert_another_process_carries_on(envs, tmp_path, steps):
    for env in envs.values():
        env.reset(seed=0)
        carry_on(env, 3)
    (path := tmp_path / "envs.pickle").write_bytes(pickle.dumps(envs))
    code = f"""
import pathlib, pickle
from tests.checkpoint.test_resuming import carry_on
path = pathlib.Path({str(path)!r})
envs = pickle.loads(path.read_bytes())
path.write_bytes(pickle.dumps({{name: carry_on(env, {steps}) for name, env in envs.items()}}))
"""
    run_python("-c", code)
    there = pickle.loads(path.read_bytes())
    assert_same(there, {name: carry_on(env, steps) for name, env in envs.items()})


@pytest.mark.slow
def test_every_wrapper_of_the_catalogue(tmp_path):
    envs = {
        (name, api): build(entry, api)
        for name, entry in ENTRIES.items()
        for api in WORLDS
        if not (api == "Gymnasium" and "agents" in entry.needs)
    }
    assert_another_process_carries_on(envs, tmp_path, 30)


def bundled_envs():
    """Those that install with the test extra. Multiwalker's Box2D can't be copied."""
    require("pymunk")
    mpe2 = require("mpe2.all_modules").mpe_environments
    makers = {name: module.env for name, module in mpe2.items()}
    for name in pettingzoo.aec_registry:
        if "multiwalker" not in name:
            makers[name] = lambda name=name: pettingzoo.make("aec", name)
    for name, make in makers.items():
        try:
            yield name, make()
        except Exception as error:
            assert "atari" in name, error


@pytest.mark.slow
def test_every_bundled_env(tmp_path):
    envs = {name: ss.wrap(env, ss.EpisodeStatistics()) for name, env in bundled_envs()}
    assert len(envs) >= 24
    assert_another_process_carries_on(envs, tmp_path, 60)


JOB = """
import pickle, signal, sys, threading
import supersuit_ng as ss
from tests.envs import ParallelWorld
from tests.vector.helpers import zeros

if __name__ == "__main__":
    asked_to_stop = threading.Event()
    if sys.argv[2] == "handles it":
        signal.signal(signal.SIGTERM, lambda *_: asked_to_stop.set())
    venv = ss.vectorize(ParallelWorld, 2, 2, start_method=sys.argv[1])
    venv.reset()
    print("ready", flush=True)
    asked_to_stop.wait()
    threading.Event().wait(0.5)
    venv.step(zeros(venv))
    print(pickle.loads(pickle.dumps(venv)).get_attr("t"))
"""


@posix_only
@pytest.mark.parametrize("method", ["fork", pytest.param("forkserver", marks=pytest.mark.slow)])
@pytest.mark.parametrize("parent", ["handles it", "dies"])
def test_workers_outlive_a_sigterm_for_as_long_as_the_parent_does(tmp_path, method, parent):
    (script := tmp_path / "job.py").write_text(JOB)
    with subprocess.Popen(
        [sys.executable, script, method, parent],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as job:
        assert job.stdout.readline() == "ready\n"
        os.killpg(job.pid, signal.SIGTERM)
        output = job.communicate(timeout=60)[0]  # It ends once every worker has closed the pipe.
    assert (output, job.returncode) == (("[1, 1]\n", 0) if parent == "handles it" else ("", -15))


@pytest.mark.ray
def test_on_ray_the_envs_are_closed_at_exit(tmp_path):
    require("ray")
    code = f"""
import atexit, pathlib
import supersuit_ng as ss
from tests.envs import ParallelWorld
from tests.local_ray import local_ray

class Tidy(ParallelWorld):
    def close(self):
        pathlib.Path({str(tmp_path)!r}, "closed").touch()

cluster = local_ray()
atexit.register(cluster.__exit__, None, None, None)
cluster.__enter__()
venv = ss.vectorize(Tidy, 1, 1, backend="ray")
"""
    run_python("-c", code)
    assert (tmp_path / "closed").exists()

"""Random faults, with every row checked against a plain env: python -m benchmarks.soak [seconds]

There are wrappers in each env, and on the vector env. It needs Linux, for its signals and /proc.
"""

import collections
import faulthandler
import gc
import logging
import multiprocessing
import os
import random
import signal
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import ParallelEnv

import supersuit_ng as ss

ENVS = 6
WORKERS = 2
AGENTS = ["a", "b"]
TIMEOUT = 1.0
HANG = 30.0
WARM_UP = 0.1


class Trail(ParallelEnv):
    """Shows its episode's number, the time, and a checksum of all actions so far."""

    metadata = {}
    possible_agents = AGENTS
    space = Dict(trail=Box(0, 2**31, (3,), np.int64), noise=Box(0, 1, (4,)))
    moves = Discrete(100)

    def observation_space(self, agent):
        return self.space

    def action_space(self, agent):
        return self.moves

    def _observe(self, agents):
        trail = np.array([self.number, self.t, self.checksum])
        return {a: {"trail": trail, "noise": np.random.rand(4).astype(np.float32)} for a in agents}

    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "rng"):
            self.rng = np.random.default_rng(seed)
        self.number = int(self.rng.integers(2**30)) if options is None else options["number"]
        self.agents = list(AGENTS)
        self.t = 0
        self.checksum = 0
        return self._observe(self.agents), {a: {} for a in self.agents}

    def step(self, actions):
        self.t = self.t + 1
        agents = self.agents
        self.checksum = (31 * self.checksum + sum(map(int, actions.values()))) % 2**31
        terminations = {a: a == "b" and self.t == 1 + self.number % 30 for a in agents}
        truncations = dict.fromkeys(agents, self.t == 5 + self.number % 17)
        self.agents = [a for a in agents if not terminations[a] and not truncations[a]]
        rewards = {a: float(actions[a]) for a in agents}
        infos = {a: {"checksum": self.checksum} for a in agents}
        return self._observe(agents), rewards, terminations, truncations, infos


def make_env():
    return ss.wrap(Trail(), ss.NormalizeObservation(keys=["noise"]))


class Soak:
    def __init__(self):
        self.counts = collections.Counter()
        self.rng = random.Random(0)
        self.plain = [Trail() for _ in range(ENVS)]
        self.actions = {}
        self.armed = False
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        signal.signal(signal.SIGALRM, self.ctrl_c)
        self.build()

    def ctrl_c(self, *_):
        if self.armed:
            self.armed = False
            signal.raise_signal(signal.SIGINT)

    def build(self):
        options = {"on_failure": "restart", "max_restarts": 10**9, "timeout": TIMEOUT}
        venv = ss.vectorize(make_env, ENVS, WORKERS, sync_every=50, **options)
        history = ss.FrameStack(2, keys=["noise"]), ss.NormalizeObservation(keys=["noise"])
        self.venv = ss.wrap(venv, history, ss.AppendTime(), ss.ScaleReward(2))
        self.reset(list(range(ENVS)))

    def follow_reset(self, env_id, obs, row):
        trail = obs["a"]["trail"][row].tolist()
        self.plain[env_id].reset(options={"number": trail[0]})
        return trail[1:] == [0, 0] and obs["b"]["trail"][row].tolist() == trail

    def reset(self, env_ids):
        obs, _ = self.venv.reset(env_ids=env_ids)
        for row, env_id in enumerate(env_ids):
            self.actions.pop(env_id, None)
            self.count(self.follow_reset(env_id, obs, row))

    def count(self, is_right):
        self.counts["rows"] += 1
        self.counts["wrong rows"] += not is_right

    def idle(self):
        idle = [env_id for env_id in range(ENVS) if env_id not in self.actions]
        return self.rng.sample(idle, self.rng.randint(min(1, len(idle)), len(idle)))

    def play(self):
        if env_ids := self.idle():
            moves = {a: [self.rng.randrange(100) for _ in env_ids] for a in AGENTS}
            self.actions |= {i: {a: moves[a][row] for a in AGENTS} for row, i in enumerate(env_ids)}
            self.venv.send(moves, env_ids)
        result = self.venv.recv(self.rng.randint(1, len(self.actions)))
        for row, env_id in enumerate(result[4].env_ids.tolist()):
            self.count(self.is_right(env_id, row, *result))

    def is_right(self, env_id, row, obs, rewards, terminations, truncations, info):
        plain = self.plain[env_id]
        actions = self.actions.pop(env_id)
        if info.restarted[row]:
            self.counts["episodes lost with a worker"] += 1
            agents = plain.agents
            plain.agents = []
            seen = plain._observe(agents)
            ends = [{}, {}, dict.fromkeys(agents, True)]
        else:
            seen, *ends, infos = plain.step({a: actions[a] for a in plain.agents})
            if info.infos[row] != infos:
                return False
        rewards = {a: rewards[a] / 2 for a in AGENTS}
        found = [{a: part[a][row] for a in AGENTS} for part in (rewards, terminations, truncations)]
        right = found == [{a: part.get(a, 0) for a in AGENTS} for part in ends]
        right &= info.episode_over[row] == (not plain.agents)
        expected = {a: seen[a]["trail"].tolist() if a in seen else [0] * 3 for a in AGENTS}
        right &= all(info.next_observations[a]["time"][row] == plain.t for a in seen)
        if plain.agents:
            return right and {a: obs[a]["trail"][row].tolist() for a in AGENTS} == expected
        final = info.final_observations[row] or {}
        right &= {a: own["trail"].tolist() for a, own in final.items()} == {
            a: expected[a] for a in seen
        }
        return self.follow_reset(env_id, obs, row) and right

    def signal_a_worker(self, number):
        worker = self.rng.choice(multiprocessing.active_children() or [None])
        if worker is not None:
            os.kill(worker.pid, number)
        return worker

    def kill(self):
        self.signal_a_worker(signal.SIGKILL)

    def stop(self):
        """Mostly for a moment; now and then for good, so that the worker times out."""
        worker = self.signal_a_worker(signal.SIGSTOP)
        if worker is not None and self.rng.random() < 0.9:
            timer = threading.Timer(self.rng.random() / 20, os.kill, [worker.pid, signal.SIGCONT])
            timer.start()
            self.play()
            timer.join()

    def interrupt(self):
        """A real signal, at any instant of some steps, resets and syncs."""
        self.venv.cancel()
        try:
            self.armed = True
            signal.setitimer(signal.ITIMER_REAL, 1e-6 + self.rng.random() / 300)
            while self.armed:
                self.venv.reset()
                self.venv.step(dict.fromkeys(AGENTS, np.zeros(ENVS, int)))
                self.venv.sync_statistics()
        except KeyboardInterrupt:
            pass
        self.reset(list(range(ENVS)))

    def partial_reset(self):
        if env_ids := self.idle():
            self.reset(env_ids)

    def sync(self):
        """With its own timeout, or with the vector env's. The default of 60 s is above `HANG`."""
        self.venv.sync_statistics(self.rng.choice([TIMEOUT, None]))

    def run_for(self, seconds):
        faults = [self.play, self.partial_reset, self.sync, self.interrupt, self.kill, self.stop]
        deadline = time.monotonic() + seconds
        while (start := time.monotonic()) < deadline:
            faulthandler.dump_traceback_later(2 * HANG, exit=True)  # Shows where it hangs for good.
            (fault,) = self.rng.choices(faults, [1000, 30, 10, 20, 2, 2])
            fault()
            self.counts[fault.__name__] += 1
            self.counts["hangs"] += time.monotonic() - start > HANG
        faulthandler.cancel_dump_traceback_later()

    def held(self):
        """At rest, with every worker running."""
        self.venv.cancel()
        self.reset(list(range(ENVS)))
        self.venv.sync_statistics()
        gc.collect()
        return {
            "MB of Python's memory": tracemalloc.get_traced_memory()[0] / 1e6,
            "descriptors": len(os.listdir("/proc/self/fd")),
            "shared memory segments": Path("/proc/self/maps").read_text().count("/dev/shm/"),
            "processes": len(multiprocessing.active_children()),
        }


def main(seconds=600.0):
    logging.getLogger("supersuit_ng").setLevel(logging.ERROR)
    tracemalloc.start()
    soak = Soak()
    soak.run_for(WARM_UP * seconds)
    before = soak.held()
    soak.run_for((1 - WARM_UP) * seconds)
    growth = {
        f"growth in {name}": round(now - before[name], 1) for name, now in soak.held().items()
    }
    soak.venv.close()
    for name, value in (dict(soak.counts) | growth).items():
        print(f"{name}: {value:,}")
    return bool(soak.counts["wrong rows"] or soak.counts["hangs"] or max(growth.values()) > 0)


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:])))

"""Random sequences of calls, and random stacks, against what plain envs give."""

import time
from functools import partial

import numpy as np
import pytest

import supersuit_ng as ss
from tests.envs import WORLDS, A, B, ParallelWorld, rolled
from tests.helpers import assert_same, require
from tests.vector.wrapped_pairs import (
    SETTINGS,
    WITHOUT_STATISTICS,
    assert_alike,
    can_take,
    in_and_outside,
    world,
)

hypothesis = require("hypothesis")
st = require("hypothesis.strategies")
stateful = require("hypothesis.stateful")

SEEDED = {
    "derandomize": True,
    "database": None,
    "deadline": None,
    "suppress_health_check": list(hypothesis.HealthCheck),
}
ENVS = 3


class Slow(ParallelWorld):
    """The action 99 takes a while."""

    def step(self, actions):
        time.sleep(0.02 * (99 in actions.values()))
        return super().step(actions)


def make_env(env_id):
    env = Slow(show=rolled, length=2 + env_id, pay=lambda agent, t: t + len(agent))
    return ss.wrap(env, ss.AppendPreviousAction(), CountsSteps(), ss.FrameStack(2))


class CountsSteps(ss.StatisticsModifier):
    def observation_space(self, space):
        self.steps = self.statistics("steps", shared=True)
        return space

    def action(self, action):
        self.steps.add(1)
        return action


class PlainEnv:
    """What one env of the vector env should give, worked out by hand."""

    def __init__(self, env_id):
        self.env = ss.wrap(make_env(env_id), ss.AppendTime())
        self.needs_reset = True
        self.last = None

    def reset(self, seed):
        self.needs_reset = False
        self.total = self.length = 0
        return self.env.reset(seed=seed)[0][A], 0, False, 0, 0

    def step(self, action):
        observations, rewards, *_ = self.env.step({A: action, B: action})
        self.total += rewards[A]
        self.length += 1
        if self.env.agents:
            return observations[A], rewards[A], False, 0, 0
        totals = self.total, self.length
        return self.reset(None)[0], rewards[A], True, *totals


env_lists = st.lists(st.integers(0, ENVS - 1), min_size=1, unique=True)


class Calls(stateful.RuleBasedStateMachine):
    def __init__(self, num_workers):
        super().__init__()
        inner = ss.vectorize([partial(make_env, i) for i in range(ENVS)], None, num_workers)
        self.venv = ss.wrap(inner, ss.AppendTime())
        self.has_workers = num_workers > 0
        self.plain = [PlainEnv(i) for i in range(ENVS)]
        self.in_flight = {}
        self.saved = None
        self.samples = 0

    def teardown(self):
        self.venv.close()

    def check(self, result, expected):
        observations, rewards, *_, info = result
        columns = observations[A], rewards[A], info.episode_over
        rows = zip(*columns, info.episode_returns[A], info.episode_lengths, strict=True)
        for env_id, row in zip(info.env_ids.tolist(), rows, strict=True):
            np.testing.assert_equal(row, expected[env_id])
            self.plain[env_id].last = expected[env_id]

    @stateful.initialize()
    def start(self):
        self.reset(list(range(ENVS)), 0)

    @stateful.rule(env_ids=env_lists, seed=st.integers(0, 9))
    def reset(self, env_ids, seed):
        self.cancel(env_ids)
        observations, info = self.venv.reset(seed, env_ids=env_ids)
        expected = {i: self.plain[i].reset(seed + i) for i in env_ids}
        self.check((observations, {A: np.zeros(len(env_ids))}, info), expected)

    @stateful.rule(env_ids=env_lists, action=st.sampled_from([0, 1, 99]))
    def send(self, env_ids, action):
        actions = dict.fromkeys([A, B], [action] * len(env_ids))
        if any(i in self.in_flight or self.plain[i].needs_reset for i in env_ids):
            with pytest.raises(RuntimeError, match=r"in flight|reset"):
                self.venv.send(actions, env_ids)
            return
        self.venv.send(actions, env_ids)
        self.in_flight |= {i: self.plain[i].step(action) for i in env_ids}
        self.samples += 2 * len(env_ids)

    @stateful.precondition(lambda self: self.in_flight)
    @stateful.rule(size=st.integers(1, ENVS), is_hasty=st.booleans())
    def recv(self, size, is_hasty):
        try:
            timeout = 0.001 if is_hasty and self.has_workers else None
            result = self.venv.recv(min(size, len(self.in_flight)), timeout)
        except ss.WorkerTimeout as error:
            assert set(error.env_ids) <= self.in_flight.keys()
            return
        self.check(result, {i: self.in_flight.pop(i) for i in result[4].env_ids.tolist()})

    @stateful.rule(env_ids=env_lists)
    def cancel(self, env_ids):
        self.venv.cancel(env_ids)
        for env_id in env_ids:
            self.plain[env_id].needs_reset |= self.in_flight.pop(env_id, None) is not None

    @stateful.rule(env_ids=env_lists)
    def last(self, env_ids):
        self.check(self.venv.last(env_ids), {i: self.plain[i].last for i in env_ids})

    @stateful.rule()
    def save(self):
        self.saved = ss.state_dict(self.venv), self.samples
        (steps,) = self.saved[0]["learned"][0]["state"]["shared"].values()
        assert steps["count"] == self.samples
        assert_same(ss.state_dict(self.venv), self.saved[0])

    @stateful.precondition(lambda self: self.saved)
    @stateful.rule()
    def load(self):
        state, self.samples = self.saved
        ss.load_state_dict(self.venv, state)


@pytest.mark.parametrize(("num_workers", "examples"), [(0, 25), (2, 6)])
@pytest.mark.slow
def test_any_sequence_of_calls_gives_what_plain_envs_give(num_workers, examples):
    settings = hypothesis.settings(max_examples=examples, stateful_step_count=40, **SEEDED)
    stateful.run_state_machine_as_test(partial(Calls, num_workers), settings=settings)


@pytest.mark.slow
@hypothesis.settings(max_examples=40, **SEEDED)
@hypothesis.given(st.data(), st.sampled_from(list(WORLDS)), st.sampled_from(list(SETTINGS)))
def test_any_stack_gives_the_same_inside_and_outside_a_vector_env(data, api, name):
    fitting = [key for key, entry in WITHOUT_STATISTICS.items() if can_take(api, name, entry)]
    hypothesis.assume(fitting)
    keys = data.draw(st.lists(st.sampled_from(fitting), min_size=2, max_size=5))
    steps = [WITHOUT_STATISTICS[key].step for key in keys]
    try:
        ss.wrap(world(api, name), steps)
    except ValueError:
        hypothesis.reject()
    options = {
        "state": api != "Gymnasium",
        "autoreset": data.draw(st.sampled_from(["SameStep", "Disabled"])),
    }
    assert_alike(*in_and_outside(api, partial(world, api, name), steps, **options))

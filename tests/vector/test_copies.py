"""Deep copies and pickles of vector envs."""

import copy
import pickle

import numpy as np
import pytest
from mpe2 import simple_spread_v4

import supersuit_ng as ss
from tests.envs import AECWorld, ParallelWorld, box, rolled
from tests.helpers import assert_same, require
from tests.vector.helpers import zeros

each_way = pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))]
)


def world():
    return ss.wrap(ParallelWorld(show=rolled, length=3), ss.NormalizeObservation())


def sb3():
    require("stable_baselines3")
    return ss.to_sb3(ss.vectorize(world, 2))


KINDS = {
    "vectorize": (lambda: ss.vectorize(lambda: world(), 2, sync_every=2), zeros),
    "large": (lambda: ss.vectorize(ParallelWorld(box(shape=(50_000,))), 2), zeros),
    "turns": (lambda: ss.vectorize_turns(AECWorld(show=rolled), 2), lambda venv: [0, 0]),
    "gymnasium": (lambda: ss.to_gymnasium(ss.vectorize(world, 2)), lambda venv: [0] * 4),
    "sb3": (sb3, lambda venv: [0] * 4),
    "markov": (lambda: ss.pettingzoo_env_to_vec_env_v1(world()), lambda venv: [0] * 2),
    "concat": (lambda: ss.concat_vec_envs_v1(world(), 2), lambda venv: [0] * 4),
    "aec": (lambda: ss.vectorize_aec_env_v0(AECWorld(show=rolled), 2), lambda venv: [0, 0]),
}


@each_way
@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_carries_on_alone(kind, duplicate):
    build, actions = KINDS[kind]

    def carry_on(venv):
        results = [venv.step(actions(venv)) or venv.last() for _ in range(5)]
        return [
            np.array(list(r[0].values()))
            if kind in ("vectorize", "large")
            else getattr(r, "observations", None)
            if kind == "turns"
            else r[0]
            for r in results
        ]

    venv = build()
    venv.reset()
    venv.step(actions(venv))
    first, second = carry_on(duplicate(venv)), carry_on(venv)
    assert_same(first, second)
    assert not np.array_equal(first[0], first[2])


@each_way
def test_a_step_in_flight_is_copied_too(duplicate):
    venv = ss.vectorize(world, 2)
    venv.reset()
    venv.send(zeros(venv))
    assert_same(duplicate(venv).recv(1)[0], venv.recv(1)[0])


@each_way
def test_envs_that_come_out_newly_built_ask_for_a_reset(duplicate):
    venv = ss.vectorize(simple_spread_v4.parallel_env, 2)
    venv.reset()
    twin = duplicate(venv)
    with pytest.raises(RuntimeError, match="EzPickle env builds it anew"):
        twin.step(zeros(twin))
    venv.step(zeros(venv))
    assert_same(*[(one.reset(seed=0)[0], one.step(zeros(one))[0]) for one in (venv, twin)])


@each_way
def test_with_workers_it_is_refused(on_workers, duplicate):
    with pytest.raises(TypeError, match="with workers"):
        duplicate(ss.to_gymnasium(on_workers(world, 1)))

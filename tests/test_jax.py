"""JAX arrays are values like any others. JAX runs in a process of its own, as it forbids forks."""

import pytest

from tests.helpers import require, run_python

PROGRAM = """
import jax.numpy as jnp
import numpy as np
import supersuit_ng as ss
from tests.envs import WORLDS, A, B, box, counting, world_in
from tests.helpers import assert_same, play

def world(api, array):
    return WORLDS[api](
        act_space=box(-1, 1), show=lambda *who: array(counting(*who)), pay=array(0.5), length=3
    )

def steps():
    return (
        ss.EpisodeStatistics(), ss.CheckSpaces(), ss.TransformAction(lambda action: action / 2),
        ss.ClipAction(), ss.AppendPreviousAction(reward=True), ss.NormalizeObservation(),
        ss.FrameStack(2), ss.FrameSkip(2), ss.NormalizeReward(),
    )

def played(api, array):
    env = ss.wrap(world(api, array), steps())
    return play(env, lambda *_: array([3.0])), world_in(env).received

def stepped(array):
    with ss.vectorize(lambda: world("Parallel", array), 2) as venv:
        venv.reset(seed=0)
        result = venv.step({A: array([[0.5], [1.0]]), B: array([[0.0], [0.25]])})
        return result[:4], venv.get_attr("received")

def as_numpy(value):
    return np.asarray(value, np.float32)

for api in WORLDS:
    np.testing.assert_equal(played(api, jnp.asarray), played(api, as_numpy))
assert_same(stepped(jnp.asarray), stepped(as_numpy))
policy = lambda observations: {agent: jnp.zeros((1, 1)) for agent in observations}
print(ss.rollout(world("Parallel", jnp.asarray), policy, num_episodes=1).returns[A])
"""


@pytest.mark.slow
def test_jax_arrays_give_what_numpy_arrays_give():
    require("jaxlib")
    assert run_python("-c", PROGRAM).stdout == "[1.5]\n"

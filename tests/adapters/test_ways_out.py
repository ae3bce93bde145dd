"""Where an adapter's error names a way out, that way arrives."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Text, Tuple

import supersuit_ng as ss
from tests.envs import A, B, ParallelWorld, box, scrambled
from tests.helpers import require


def through(name, env):
    """Build the adapter, and reset it."""
    if name == "to_sb3":
        require("stable_baselines3")
    adapter = ss.to_pymarl(env, 9) if name == "to_pymarl" else getattr(ss, name)(ss.vectorize(env))
    return adapter.reset()


ONE_CHOICE = ss.TransformAction(lambda action: divmod(action, 3), Discrete(6))
FROM_ZERO = ss.TransformAction(lambda action: action + 1, Discrete(3))


@pytest.mark.parametrize(
    ("name", "observations", "actions", "way_out"),
    [
        ("to_pymarl", box(), MultiDiscrete([2, 3]), ONE_CHOICE),
        ("to_pymarl", box(), box(), ss.DiscretizeAction(3)),
        ("to_mappo", box(), Dict(a=Discrete(2), b=Discrete(3)), ss.FlattenAction()),
        ("to_mappo", box(), {A: box(), B: box(shape=(2,))}, ss.PadActions()),
        ("to_mappo", Dict(x=box(), name=Text(3)), Discrete(2), ss.SelectKeys(["x"])),
        ("to_sb3", Discrete(3, start=1), Discrete(2), ss.Flatten()),
        ("to_sb3", box(), Discrete(3, start=1), FROM_ZERO),
        ("to_sb3", {A: box(), B: box(shape=(2,))}, Discrete(2), ss.PadObservations()),
    ],
)
def test_the_wrapper_that_an_error_names_helps(name, observations, actions, way_out):
    env = ParallelWorld(observations, actions, show=scrambled)
    with pytest.raises(ValueError, match=type(way_out).__name__):
        through(name, env)
    assert len(through(name, ss.wrap(env, way_out)))


def test_to_pymarl_names_multi_agent_for_a_gymnasium_env_with_a_part_for_each_agent():
    class Foraging(gymnasium.Env):
        observation_space = Tuple([Box(0, 1, (2,))] * 2)
        action_space = Tuple([Discrete(4)] * 2)

    with pytest.raises(ValueError, match="multi_agent"):
        ss.to_pymarl(Foraging(), 10)
    assert ss.to_pymarl(ss.multi_agent(Foraging()), 10).n_agents == 2


@pytest.mark.parametrize("declares_a_space", [False, True])
def test_to_pymarl_takes_an_env_whose_state_is_a_stub(declares_a_space):
    class Stub(ParallelWorld):
        def state(self):
            pass

    stub = Stub()
    if not declares_a_space:
        del stub.state_space
    env = ss.to_pymarl(stub, 10)
    env.reset(seed=0)
    np.testing.assert_array_equal(env.get_state(), np.concatenate(env.get_obs()))


def test_to_mappo_takes_a_state_that_has_no_space():
    world = ParallelWorld()
    del world.state_space
    envs = ss.to_mappo(ss.vectorize(world, 3, state=True), seed=0)
    assert envs.share_observation_space[0].shape == (2,)
    assert envs.reset()[1].shape == (3, 2, 2)

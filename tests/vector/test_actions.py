"""A discrete action outside its space never reaches an env, where -1 may pick the last entry."""

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete

import supersuit_ng as ss
from supersuit_ng.spaces.tree import stack_values
from tests.envs import A, AECWorld, B, GymWorld, ParallelWorld, box

OUTSIDE = pytest.mark.parametrize(
    ("space", "good", "bad"),
    [
        (Discrete(3), 2, -1),
        (Discrete(3), 0, 3),
        (Discrete(3, start=1), 3, 0),
        (MultiDiscrete([2, 3]), [1, 2], [2, 2]),
        (MultiBinary(2), [1, 0], [0, 2]),
        (Dict(aim=box(), fire=Discrete(2)), {"aim": [-5], "fire": 1}, {"aim": [0], "fire": 2}),
    ],
)


@OUTSIDE
@pytest.mark.parametrize("steps", [(), ss.FrameStack(2)])
def test_no_env_is_stepped_and_the_next_step_works(space, good, bad, steps):
    with ss.wrap(ss.vectorize(lambda: ParallelWorld(act_space=space), 3), steps) as venv:
        venv.reset(seed=0)
        with pytest.raises(ValueError, match=f"'{B}' in env 0 .* outside"):
            venv.step({A: stack_values([good, good]), B: stack_values([good, bad])}, [2, 0])
        assert venv.get_attr("t") == [0, 0, 0]
        venv.step(dict.fromkeys((A, B), stack_values([good] * 3)))
        assert venv.get_attr("t") == [1, 1, 1]


@OUTSIDE
def test_in_turns(space, good, bad):
    with ss.vectorize_turns(lambda: AECWorld(act_space=space), 2) as venv:
        venv.reset(seed=0)
        with pytest.raises(ValueError, match=r"env 1 .* outside"):
            venv.step(stack_values([good, bad]))
        assert venv.get_attr("received") == [[], []]


@OUTSIDE
def test_in_supersuits_aec_vector_env(space, good, bad):
    with ss.vectorize_aec_env_v0(AECWorld(act_space=space), 2) as venv:
        venv.reset(seed=0)
        with pytest.raises(ValueError, match=r"env 1 .* outside"):
            venv.step([good, bad])
        assert venv.get_attr("received") == [[], []]


def test_through_an_adapter():
    envs = ss.to_gymnasium(ss.vectorize(lambda: GymWorld(act_space=Discrete(2)), 2))
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="outside"):
        envs.step(np.array([0, 2]))


@pytest.mark.parametrize("groups", [None, {"all": [A, B]}])
def test_an_absent_agents_action_is_ignored(groups):
    def both(first, second):
        return {"all": np.array([[first, second]])} if groups else {A: [first], B: [second]}

    with ss.vectorize(ParallelWorld(deaths={A: 1}), groups=groups) as venv:
        venv.reset(seed=0)
        venv.step(both(0, 1))
        venv.step(both(-1, 2))
        assert venv.get_attr("received") == [[(A, 0), (B, 1), (B, 2)]]

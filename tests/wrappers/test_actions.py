"""Actions in the forms that trainers give them reach the env as values of its space."""

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiDiscrete, Tuple

import supersuit_ng as ss
from tests.catalogue import ENTRIES
from tests.catalogue_worlds import assert_member, build
from tests.envs import WORLDS, A, B, ParallelWorld, box, world_in
from tests.helpers import both_apis, every_api, play, require, space_of


def tensor(action):
    return require("torch").tensor(action)


def tensor_with_gradient(action):
    return require("torch").tensor(np.asarray(action, float), requires_grad=True)


def float64(action):
    return np.asarray(action, float)


every_form = pytest.mark.parametrize(
    "form", [np.asarray, float64, np.ndarray.tolist, tensor, tensor_with_gradient]
)


def assert_all_are_members(world):
    assert world.received
    for agent, action in world.received:
        space = world.action_space(agent)
        if isinstance(space, Discrete):
            assert isinstance(action, (int, np.integer))
            assert action in space
        else:
            assert_member(space, action)


@pytest.mark.sampled(2)
@every_api
@every_form
@pytest.mark.parametrize("name", [n for n, entry in ENTRIES.items() if entry.changes == "actions"])
def test_every_action_wrapper(name, api, form):
    if api == "Gymnasium" and "agents" in ENTRIES[name].needs:
        pytest.skip("it is about several agents")

    def played(form):
        env = build(ENTRIES[name], api)
        space = space_of(env, "action", A)
        space.seed(0)
        play(env, lambda *_: form(np.asarray(space.sample())))
        return world_in(env)

    world = played(form)
    assert_all_are_members(world)
    np.testing.assert_equal(world.received, played(np.asarray).received)


@both_apis
@every_form
@pytest.mark.parametrize(
    ("space", "action"), [(Discrete(3), 2), (box(), [1.5]), (MultiDiscrete([2, 3]), [1, 2])]
)
def test_opponents_and_single_agent(api, form, space, action):
    def policy(*_):
        return form(np.asarray(action))

    for make in (
        lambda world: ss.wrap(world, ss.Opponents({B: policy})),
        lambda world: ss.single_agent(world, A, policy),
    ):
        world = WORLDS[api](None, space, length=2)
        play(make(world), policy)
        assert_all_are_members(world)


@every_form
def test_a_vector_env(form):
    venv = ss.vectorize(ParallelWorld, 1)
    venv.reset()
    venv.step({A: form(np.array([1])), B: form(np.array([2]))})
    assert venv.get_attr("received") == [[(A, 1), (B, 2)]]


def test_nested_actions():
    world = ParallelWorld(None, Dict(fire=Discrete(2), arms=Tuple([Discrete(3), box()])), length=1)
    action = {"fire": np.array(1), "arms": [np.array([2]), [0.5]]}
    play(ss.wrap(world, ss.StickyAction(0)), lambda *_: action)
    assert_all_are_members(world)


def test_a_tensor_that_the_user_makes_for_the_env_stays_one():
    world = ParallelWorld(None, box(), length=1)
    play(ss.wrap(world, ss.TransformAction(tensor)))
    assert isinstance(world.received[0][1], require("torch").Tensor)


@pytest.mark.parametrize(
    ("space", "step"),
    [
        (box(0, 9, dtype=np.int64), ss.ClipAction()),
        (box(0, 9, dtype=np.int64), ss.RescaleAction()),
        (MultiDiscrete([2]), ss.PadActions(MultiDiscrete([3]))),
        (Tuple([Discrete(2), box()]), ss.FlattenAction()),
    ],
)
def test_a_nan_becomes_no_integer(space, step):
    env = ss.wrap(ParallelWorld(None, space), step)
    with pytest.raises(ValueError, match=f"action of agent '{A}' holds a NaN"):
        play(env, lambda *_: np.full(env.action_space(A).shape, np.nan))


@every_api
def test_a_users_hooks_may_write_into_their_arguments_and_keep_them(api):
    class Careless(ss.Modifier):
        def reset(self):
            self.kept = np.zeros(1, np.float32)

        def observation(self, obs):
            obs += self.kept
            return obs

        def remember(self, obs):
            self.kept = obs

        def action(self, action):
            action *= 2
            return action

    buffer = np.zeros(1, np.float32)

    def show(world, agent):
        buffer[:] = world.t + 1
        return buffer

    action = np.float32([1])
    env = ss.wrap(WORLDS[api](None, box(), show=show, length=3), Careless())
    assert [seen.obs[0] for seen in play(env, action)[A]] == [1, 3, 5, 7]
    assert action == 1

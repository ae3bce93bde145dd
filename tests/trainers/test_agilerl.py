from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Text

import supersuit_ng as ss
from tests.envs import A, B, C, ParallelWorld
from tests.helpers import require
from tests.trainers.worlds import WORLDS, Quiet, of_lengths

pytestmark = pytest.mark.pinned_trainer

MORE_WORLDS = {
    "a latecomer": partial(Quiet, joins={B: 2}),
    "infos of all kinds": partial(Quiet, info=lambda *_: {"no": None, "text": "a", "in": {"n": 1}}),
}


@pytest.fixture(autouse=True)
def own_vector_env():
    return require("agilerl.vector.pz_async_vec_env").AsyncPettingZooVecEnv


def assert_equal(ours, theirs):
    if isinstance(theirs, (dict, tuple)):
        assert len(ours) == len(theirs)
        for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
            assert_equal(ours[key], theirs[key])
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


def actions_for(env, observations):
    """As AgileRL's agents give them: NaN for an agent that is absent."""
    actions = {agent: env.action_space(agent).sample() for agent in env.agents}
    for agent, seen in observations.items():
        if isinstance(seen, np.ndarray) and np.isnan(seen).any():
            actions[agent] = actions[agent].astype(np.float32)
            actions[agent][np.isnan(seen[:, 0])] = np.nan
    return actions


@pytest.mark.parametrize(
    ("name", "workers"),
    [*((n, 0) for n in WORLDS | MORE_WORLDS if n != "masks in observations"), ("a death", 2)],
)
def test_it_equals_their_own_step_for_step(name, workers, own_vector_env, closing):
    makers = of_lengths((WORLDS | MORE_WORLDS)[name], 4, 5)
    ours = closing(ss.to_agilerl(ss.vectorize(makers, None, workers), off_policy=False))
    theirs = closing(own_vector_env(makers))
    assert ours.observation_space(B) == theirs.observation_space(B)
    assert_equal(result := ours.reset(seed=3), theirs.reset(seed=3))
    for _ in range(12):
        actions = actions_for(ours, result[0])
        assert_equal(result := ours.step(actions), theirs.step(actions))


def test_masks_in_the_observation_move_to_the_infos():
    make = WORLDS["masks in observations"]
    env = ss.to_agilerl(ss.vectorize(make, 2))
    observations, infos = env.reset()
    expected = make().reset()[0][A]
    assert env.single_observation_space(A) == make().observation_space(A)["observation"]
    assert_equal(observations[A][1], expected["observation"])
    assert_equal(infos[A]["action_mask"][1], expected["action_mask"])


def test_a_reward_that_is_not_finite_is_refused():
    env = ss.to_agilerl(ss.vectorize(partial(ParallelWorld, pay=np.inf), 2))
    with pytest.raises(ValueError, match=f"in env 0, agent '{A}' got the reward inf"):
        env.step(actions_for(env, env.reset()[0]))


class WithMethod(Quiet):
    def action_masks(self, agent):
        return np.arange(4) != 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: ss.wrap(WORLDS["masks in observations"](), ss.MaskToInfo()),
        lambda: WithMethod(None, Discrete(4)),
    ],
)
def test_maddpg_obeys_masks(make):
    env = ss.to_agilerl(ss.vectorize(make, 2))
    observations, infos = env.reset()
    assert infos[A]["action_mask"].tolist() == [[1, 0, 1, 1]] * 2
    spaces = [
        [own(a) for a in env.agents]
        for own in (env.single_observation_space, env.single_action_space)
    ]
    agent = require("agilerl.algorithms").MADDPG(*spaces, agent_ids=env.agents, vect_noise_dim=2)
    assert 1 not in [agent.get_action(observations, infos)[0][A][0] for _ in range(50)]


def test_an_action_that_is_partly_nan_is_refused():
    env = ss.to_agilerl(ss.vectorize(partial(Quiet, None, Box(-1, 1, (2,)), agents=[A]), 1))
    env.reset()
    with pytest.raises(ValueError, match="NaN or missing"):
        env.step({A: [[np.nan, 0.5]]})


def test_only_the_absent_may_lack_an_action():
    env = ss.to_agilerl(ss.vectorize(partial(Quiet, deaths={B: 1}), 2))
    env.reset()
    with pytest.raises(ValueError, match=r"'blue_0' is in play in envs \[1\]"):
        env.step({A: [1, 2], B: [3, np.nan], C: [5, 6]})
    env.step({A: require("torch").tensor([[1], [2]]), B: [3, 4], C: [5, 6]})
    env.step_async([{A: 7, C: 8}, {A: 9, C: 0}])
    assert_equal(env.step_wait()[1], {A: [7.0, 9], B: [np.nan] * 2, C: [8.0, 0]})


def test_attributes_and_closing():
    env = ss.to_agilerl(ss.vectorize(Quiet, 2))
    env.set_attr("level", [1, 2])
    assert (env.call("level_times", 3), env.call("level"), len(env.render())) == ((3, 6), (1, 2), 2)
    env.close()
    assert env.venv.closed


@pytest.mark.parametrize(
    "spaces", [[Text(2)], [None, Discrete(2, start=1)], [None, Dict(a=Discrete(2))]]
)
def test_spaces_that_agilerl_would_get_wrong_are_refused(spaces):
    with pytest.raises(ValueError, match=r"to_agilerl can't take .*'red_0'"):
        ss.to_agilerl(ss.vectorize(partial(Quiet, *spaces), 1))

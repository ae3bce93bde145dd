"""`JointModifier`: written once, for AEC, Parallel and vector envs."""

import copy
from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

import supersuit_ng as ss
from tests.envs import WORLDS, A, AECWorld, B, C, GymWorld, ParallelWorld
from tests.helpers import assert_same, both_apis, play, shown, totals
from tests.vector.wrapped_pairs import assert_alike, in_and_outside


class Talk(ss.JointModifier):
    """Each agent says a number with its move, and sees the sum of what the others last said."""

    def action_spaces(self, spaces):
        return {agent: MultiDiscrete([space.n, 10]) for agent, space in spaces.items()}

    def observation_spaces(self, spaces):
        return dict.fromkeys(spaces, Box(0, 1000, (2,)))

    def reset(self):
        self.said = {}

    def actions(self, actions):
        self.said |= {agent: action[1] for agent, action in actions.items()}
        return {agent: action[0] for agent, action in actions.items()}

    def observations(self, observations):
        total = sum(self.said.values())
        heard = {agent: total - self.said.get(agent, 0) for agent in observations}
        return {a: np.float32([*obs, heard[a]]) for a, obs in observations.items()}


class Shaping(ss.JointModifier):
    """Pays everyone the change of a potential, which is the time in the state."""

    def reset(self):
        self.potential = self.state()[0]

    def rewards(self, rewards):
        change = self.state()[0] - self.potential
        self.potential += change
        return {agent: reward + 10 * float(change) for agent, reward in rewards.items()}


class Gift(ss.JointModifier):
    given = 0

    def rewards(self, rewards):
        self.given += not self.frozen
        return {agent: self.rng.random() for agent in rewards}

    def state_dict(self):
        return {"given": self.given}

    def load_state_dict(self, state):
        self.given = state["given"]


@pytest.mark.parametrize(("api", "first_heard"), [("AEC", 3), ("Parallel", 0)])
def test_communication(api, first_heard):
    env = ss.wrap(WORLDS[api](length=1), Talk())
    moves = {A: np.array([7, 3]), B: np.array([8, 5])}
    for _ in range(2):
        turns = play(env, lambda agent, seen: moves[agent])
        assert [seen.obs.tolist() for seen in turns[A]] == [[1, 0], [2, 5]]
        assert [seen.obs.tolist() for seen in turns[B]] == [[11, first_heard], [12, 3]]
    assert_same(env.unwrapped.received, [(A, np.int64(7)), (B, np.int64(8))])
    assert env.action_space(A) is env.action_space(A) and env.action_space(A).shape == (2,)


@both_apis
def test_shaping_pays_the_same_on_both_apis(api):
    env = ss.wrap(WORLDS[api](agents=[A, B, C], length=4, deaths={B: 2}), Shaping())
    assert totals(play(env)) == {A: 44, B: 22, C: 44}


@pytest.mark.sampled(3)
@both_apis
@pytest.mark.parametrize("step", [Talk(), Shaping(), Gift()])
def test_it_conforms_beside_other_wrappers(api, step):
    ss.testing.assert_conforms(
        lambda: ss.wrap(WORLDS[api](length=5), ss.MaxObservation(), step, ss.FrameStack(2))
    )


def test_in_turns_it_sees_every_agents_present_observation():
    class Sum(ss.JointModifier):
        def observations(self, observations):
            return dict.fromkeys(observations, sum(observations.values()))

    env = ss.wrap(AECWorld(length=2, deaths={B: 1}), Sum())
    assert shown(env) == [[12], [2], [3]]
    env.reset()
    env.observe(A).fill(0)
    assert env.observe(A).tolist() == env.observe(B).tolist() == [12]


@pytest.mark.parametrize(
    ("api", "step"),
    [("Parallel", Talk()), *((api, s) for api in ("AEC", "Parallel") for s in (Shaping(), Gift()))],
)
def test_on_a_vector_env_each_env_has_its_own_copy(api, step):
    def make(env_id):
        return WORLDS[api](agents=[A, B, C], length=3 + env_id, deaths={B: 2})

    assert_alike(*in_and_outside(api, make, [step, ss.FrameStack(2)], state=True))


def test_it_is_frozen_saved_and_copied():
    trained, fresh = (ss.wrap(ParallelWorld(length=3), Gift()) for _ in range(2))
    assert_same(play(trained), play(copy.deepcopy(fresh)))
    ss.freeze(trained)
    play(trained)
    ss.load_state_dict(fresh, ss.state_dict(trained))
    assert ss.state_dict(fresh)["learned"][0]["state"] == {"shared": {"given": 3}}


def test_mistakes_are_named():
    class Forgets(ss.JointModifier):
        def rewards(self, rewards):
            rewards[A] += 1

    with pytest.raises(ValueError, match="Forgets's rewards must return a dict"):
        play(ss.wrap(ParallelWorld(), Forgets()))
    with pytest.raises(TypeError, match="several agents"):
        ss.wrap(GymWorld(), Talk())
    with pytest.raises(TypeError, match="make_env"):
        ss.wrap(ss.vectorize_turns(partial(AECWorld, None, Discrete(2)), 1), Talk())
    with pytest.raises(ValueError, match="state=True"):
        ss.wrap(ss.vectorize(ParallelWorld, 1), Shaping()).reset()


def test_an_agent_that_is_not_in_play_can_be_observed():
    env = ss.wrap(AECWorld(agents=(A, B, C), joins={C: 5}), Talk())
    env.reset()
    env.step(np.array([0, 4]))
    assert env.observe(C).tolist() == [21, 4]

"""`follow_statistics`. A clock at level 100 shows 100 to 104: a mean of 102, a variance of 2."""

import copy
import pickle
from functools import partial

import gymnasium
import numpy as np
import pytest

import supersuit_ng as ss
from tests.envs import A, AECWorld, GymWorld, ParallelWorld, clock
from tests.helpers import assert_same, first

STEPS = ss.NormalizeObservation(), ss.NormalizeReward()


def normalised(level, kind=ParallelWorld):
    return ss.wrap(clock(level, kind), STEPS)


FORMS = {
    "env": normalised,
    "AEC env": partial(normalised, kind=AECWorld),
    "in each env": lambda level: ss.vectorize(partial(normalised, level), 2),
    "on the vector env": lambda level: ss.wrap(ss.vectorize(partial(clock, level), 2), STEPS),
    "adapter": lambda level: ss.to_gymnasium(ss.vectorize(partial(normalised, level), 2)),
}


def first_value(env):
    if isinstance(env, ParallelWorld | AECWorld | ss.ParallelWrapper | ss.AECWrapper):
        return first(env).item()
    observations = env.reset()[0]
    return np.ravel(observations[A] if isinstance(observations, dict) else observations)[0]


@pytest.mark.sampled(3)
@pytest.mark.parametrize("training_form", FORMS)
@pytest.mark.parametrize("evaluation_form", FORMS)
def test_it_takes_them_at_each_reset_and_changes_nothing(evaluation_form, training_form):
    training = FORMS[training_form](100)
    evaluation = FORMS[evaluation_form](112)
    assert ss.follow_statistics(evaluation, training) is evaluation
    ss.rollout(training, num_episodes=2)
    before = ss.state_dict(training)
    assert first_value(evaluation) == pytest.approx(10 / 2**0.5)
    ss.rollout(evaluation, num_episodes=2)
    assert first_value(evaluation) == pytest.approx(10 / 2**0.5)
    assert_same(ss.state_dict(training), before)
    later = FORMS[training_form](110)
    ss.rollout(later, num_episodes=2)
    ss.load_state_dict(training, ss.state_dict(later))
    assert first_value(evaluation) == pytest.approx(0, abs=1e-6)


def test_on_workers_and_through_a_view_that_is_made_later(on_workers):
    training = on_workers(partial(normalised, 100), 2)
    evaluation = ss.follow_statistics(on_workers(partial(normalised, 112), 2), training)
    ss.rollout(training, num_episodes=2)
    assert first_value(ss.to_gymnasium(evaluation)) == pytest.approx(10 / 2**0.5)


def test_a_policy_is_evaluated_on_them_without_a_reward_normaliser():
    training = normalised(100)
    evaluation = ss.follow_statistics(ss.wrap(clock(112), ss.NormalizeObservation()), training)
    ss.rollout(training, num_episodes=1)
    seen = []

    def policy(observations):
        seen.append(observations[A].item())
        return {agent: [0] for agent in observations}

    assert ss.rollout(evaluation, policy, num_episodes=1).returns[A].tolist() == [4]
    assert seen == pytest.approx(np.array([10, 11, 12, 13]) / 2**0.5)


class Levelled(ParallelWorld):
    def state_dict(self):
        return {"level": self.level}

    def load_state_dict(self, state):
        self.level = state["level"]


def test_no_curriculum_and_no_envs_own_state_is_taken():
    def build():
        venv = ss.vectorize(lambda: ss.wrap(Levelled(length=1), STEPS), 1)
        venv.set_reset_options(lambda env_id, episode: {"episode": episode})
        return venv

    training = build()
    evaluation = ss.follow_statistics(build(), training)
    training.set_attr("level", 9)
    ss.rollout(training, num_episodes=3)
    evaluation.reset()
    assert evaluation.get_attr("level") + evaluation.get_attr("options") == [3, {"episode": 0}]


@pytest.mark.slow
@pytest.mark.parametrize("in_a_list", [False, True])
def test_gymnasiums_normaliser(in_a_list):
    def build(level):
        return gymnasium.wrappers.NormalizeObservation(clock(level, GymWorld))

    training = build(100)
    evaluation = gymnasium.vector.SyncVectorEnv([partial(build, 112)]) if in_a_list else build(112)
    ss.follow_statistics(evaluation, training)
    ss.rollout(training, num_episodes=2000)
    assert first_value(evaluation) == pytest.approx(10 / 2**0.5, rel=1e-3)


@pytest.mark.parametrize("form", ["env", "on the vector env"])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda both: pickle.loads(pickle.dumps(both))])
@pytest.mark.parametrize("order", [1, -1])
def test_a_copy_of_both_goes_on_following(form, clone, order):
    original = FORMS[form](100)
    pair = original, ss.follow_statistics(FORMS[form](112), original)
    training, evaluation = clone(pair[::order])[::order]
    ss.rollout(training, num_episodes=2)
    assert first_value(evaluation) == pytest.approx(10 / 2**0.5)
    assert first_value(pair[1]) == 112


@pytest.mark.parametrize("form", ["env", "in each env"])
def test_loading_or_unfreezing_ends_it(form):
    training, other = normalised(100), normalised(110)
    for env in (training, other):
        ss.rollout(env, num_episodes=1)
    evaluation = ss.follow_statistics(FORMS[form](112), training)
    ss.load_state_dict(evaluation, ss.state_dict(other))
    assert first_value(evaluation) == pytest.approx(0, abs=1e-6)
    ss.unfreeze(ss.follow_statistics(evaluation, training))
    first_value(evaluation)
    assert first_value(evaluation) < 3


def test_what_could_not_follow_is_refused():
    training = FORMS["in each env"](100)
    with pytest.raises(ValueError, match="an evaluation env of its own"):
        ss.follow_statistics(training.with_groups("type"), ss.to_gymnasium(training))
    with pytest.raises(ValueError, match="can't take the training env's"):
        ss.follow_statistics(clock(), training)
    follower = ss.follow_statistics(normalised(1), training)
    for build in (
        partial(ss.vectorize, follower, 2),
        partial(ss.vectorize, lambda: follower, 1, 1),
    ):
        with pytest.raises(ValueError, match="give that to follow_statistics"):
            build()
    training.close()
    with pytest.raises(RuntimeError, match="save_state before"):
        follower.reset()


def test_envs_without_statistics_stay_as_they_are():
    assert first_value(ss.follow_statistics(clock(), clock())) == 100

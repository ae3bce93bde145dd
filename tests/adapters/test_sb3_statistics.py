"""Stable-Baselines3's own tools sync, freeze and save our statistics.

Training sees 100 to 104, and evaluation starts at 1000, which by its own statistics would be 0.
"""

import pickle
from functools import partial

import numpy as np
import pytest

import supersuit_ng as ss
from tests.envs import GymWorld, clock
from tests.helpers import assert_same, require

sb3 = require("stable_baselines3")
contrib = require("sb3_contrib")
callbacks = require("stable_baselines3.common.callbacks")
vec_env = require("stable_baselines3.common.vec_env")
evaluate_policy = require("stable_baselines3.common.evaluation").evaluate_policy

pytestmark = pytest.mark.filterwarnings("ignore:.*(Monitor|same type)")

PPO = partial(sb3.PPO, "MlpPolicy", n_steps=8, batch_size=16, n_epochs=1, seed=0)
DQN = partial(sb3.DQN, "MlpPolicy", buffer_size=100, seed=0)
# After 8 steps: the first observation of a third episode, and all five of two others.
SAMPLES = np.array([100, *range(100, 105), *range(100, 105)])


def normalised(level, **options):
    return ss.to_sb3(ss.wrap(ss.vectorize(clock(level)), ss.NormalizeObservation()), **options)


def assert_has_the_statistics_of_step_8(evaluation):
    assert evaluation.reset() == pytest.approx((1000 - SAMPLES.mean()) / SAMPLES.std())


class OwnEvaluation(callbacks.BaseCallback):
    def __init__(self, env, eval_freq):
        super().__init__()
        self.env, self.eval_freq = env, eval_freq
        self.callbacks = None

    def _on_step(self):
        if self.n_calls % self.eval_freq == 0:
            vec_env.sync_envs_normalization(self.training_env, self.env)
            self.last_mean_reward, _ = evaluate_policy(self.model, self.env, 2)
        return True


class AtTheEnd(callbacks.EvalCallback):
    def _on_step(self):
        return True

    def _on_training_end(self):
        super()._on_step()


@pytest.mark.parametrize(
    ("algorithm", "outer"), [(PPO, vec_env.VecMonitor), (PPO, lambda e: e), (DQN, lambda e: e)]
)
@pytest.mark.parametrize("kind", [callbacks.EvalCallback, AtTheEnd, OwnEvaluation])
def test_an_evaluation_has_the_training_statistics_and_learns_none(algorithm, outer, kind):
    evaluation = outer(normalised(1000))
    callback = kind(evaluation, eval_freq=8)
    algorithm(outer(normalised(100))).learn(16, callback)
    assert callback.last_mean_reward == 4
    assert_has_the_statistics_of_step_8(evaluation)


def test_under_ars():
    evaluation = normalised(1000)
    callback = callbacks.EvalCallback(evaluation, eval_freq=16, n_eval_episodes=2, verbose=0)
    contrib.ARS("LinearPolicy", normalised(100), n_delta=2, n_eval_episodes=2).learn(100, callback)
    assert evaluation.reset().min() > 500


def test_supersuits_vector_envs():
    def build(level):
        env = ss.wrap(clock(level), ss.NormalizeObservation())
        return ss.concat_vec_envs_v1(env, 1, base_class="stable_baselines3")

    evaluation = build(1000)
    PPO(build(100)).learn(16, callbacks.EvalCallback(evaluation, eval_freq=8))
    assert_has_the_statistics_of_step_8(evaluation)


def test_an_evaluation_on_the_training_env_does_not_freeze_it():
    training = normalised(100)
    PPO(training).learn(16, callbacks.EvalCallback(training, eval_freq=8))
    assert training.training


def test_an_evaluation_env_that_could_not_take_them_gets_an_error_with_the_way_out():
    def plain():
        return ss.wrap(clock(1000, GymWorld), ss.NormalizeObservation())

    with pytest.raises(AssertionError, match="follow_statistics"):
        PPO(normalised(100)).learn(16, callbacks.EvalCallback(plain(), eval_freq=8))
    training = normalised(100, vec_normalize=False)
    evaluation = ss.follow_statistics(plain(), training)
    DQN(vec_env.VecMonitor(training)).learn(16, callbacks.EvalCallback(evaluation, eval_freq=8))
    assert evaluation.reset()[0] == pytest.approx((1000 - SAMPLES.mean()) / SAMPLES.std())


def test_a_plain_env_follows_the_env_that_a_model_has_built():
    def plain(level):
        return ss.wrap(clock(level, GymWorld), ss.NormalizeObservation())

    model = PPO(plain(100), batch_size=8)
    evaluation = ss.follow_statistics(plain(1000), model.get_env())
    model.learn(8, callbacks.EvalCallback(evaluation, eval_freq=8))
    assert evaluation.reset()[0] == pytest.approx((1000 - SAMPLES.mean()) / SAMPLES.std())


def test_setting_training_freezes_and_unfreezes():
    env = normalised(100)
    env.reset()
    env.training = False
    assert env.step(np.zeros(2, int))[0].tolist() == [[1], [1]]
    assert env.step(np.zeros(2, int))[0].tolist() == [[2], [2]]
    assert not env.training
    env.training = True
    assert env.step(np.zeros(2, int))[0] == pytest.approx(1)


@pytest.mark.parametrize("on_new_best", [False, True])
def test_a_checkpoint_callback_saves_them(on_new_best, tmp_path):
    callback = callbacks.CheckpointCallback(
        1 if on_new_best else 8, tmp_path, save_vecnormalize=True
    )
    if on_new_best:
        callback = callbacks.EvalCallback(normalised(1000), callback, eval_freq=8)
    PPO(normalised(100)).learn(16, callback)
    (path,) = tmp_path.glob("*vecnormalize*")
    ss.load_state(loaded := normalised(1000), path)
    loaded.training = False
    assert_has_the_statistics_of_step_8(loaded)


def test_an_off_policy_model_stores_what_it_was_shown():
    model = DQN(normalised(100)).learn(4)
    buffer = model.replay_buffer
    assert buffer.observations[:2, 0].ravel() == pytest.approx([0, 1])
    assert buffer.next_observations[:2, 0].ravel() == pytest.approx([1, 1.5**0.5])
    assert buffer.sample(3, model.get_vec_normalize_env()).rewards.tolist() == [[1]] * 3


def test_an_off_policy_model_that_would_read_past_a_wrapper_is_refused():
    with pytest.raises(ValueError, match="vec_normalize=False"):
        DQN(vec_env.VecFrameStack(normalised(100), 2)).learn(8)


def test_a_pickle_carries_on():
    env = normalised(100)
    env.reset()
    env.step(np.zeros(2, int))
    twin = pickle.loads(pickle.dumps(env))
    assert_same(*([own.step(np.zeros(2, int)) for _ in range(5)] for own in (env, twin)))
    assert twin.envs[0].t == 2


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ((), False),
        ((ss.NormalizeReward(), ss.FrameStack(2), ss.AppendPreviousAction()), False),
        ((ss.AppendPreviousAction(reward=True), ss.NormalizeReward()), False),
        ((ss.NormalizeReward(), ss.AppendPreviousAction(reward=True)), True),
        ((ss.NormalizeState(), ss.AppendState()), True),
        ((ss.NormalizeObservation(), ss.FrameStack(2)), True),
    ],
)
def test_it_is_a_vec_normalize_only_if_statistics_shape_the_observations(steps, expected):
    venv = ss.wrap(ss.vectorize(ss.wrap(clock(), steps[:1]), state=True), steps[1:])
    for env in (ss.to_sb3(venv), *ss.to_sb3_teams(venv).values()):
        assert isinstance(env, vec_env.VecNormalize) == expected


def test_a_team_is_evaluated_against_opponents():
    envs = ss.to_sb3_teams(ss.wrap(ss.vectorize(clock(100)), ss.NormalizeObservation()))
    alone = ss.wrap(clock(1000), ss.NormalizeObservation(), ss.Opponents({"blue": "random"}))
    evaluation = ss.to_sb3(ss.vectorize(alone))
    models = {"red": PPO(envs["red"], batch_size=8), "blue": DQN(envs["blue"])}
    ss.learn_together(models, 8, {"red": callbacks.EvalCallback(evaluation, eval_freq=8)})
    assert_has_the_statistics_of_step_8(evaluation)

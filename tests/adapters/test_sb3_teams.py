"""`to_sb3_teams` and `learn_together`."""

import pickle
import signal
import threading
from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import supersuit_ng as ss
from tests.envs import A, B, C, ParallelWorld, box, rolled
from tests.helpers import assert_same, require

sb3 = require("stable_baselines3")
callbacks = require("stable_baselines3.common.callbacks")
vec_env = require("stable_baselines3.common.vec_env")

TINY = {"seed": 0, "device": "cpu"}
PPO = partial(sb3.PPO, "MlpPolicy", n_steps=4, batch_size=8, n_epochs=1, **TINY)
DQN = partial(sb3.DQN, "MlpPolicy", learning_starts=4, train_freq=3, buffer_size=999, **TINY)
SAC = partial(sb3.SAC, "MlpPolicy", learning_starts=8, batch_size=8, buffer_size=999, **TINY)


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    assert [
        t for t in set(threading.enumerate()) - before if "tqdm" not in type(t).__module__
    ] == []


def teams(build=ss.vectorize, **settings):
    settings = {"agents": (A, B, C), "length": 5, "act_space": Discrete(3), **settings}
    return ss.to_sb3_teams(build(ParallelWorld(**settings), 2))


class Recorder(callbacks.BaseCallback):
    def __init__(self, at_step=None):
        super().__init__()
        self.steps, self.has_ended, self.at_step = [], False, at_step or {}

    def _on_step(self):
        self.steps.append([self.locals[name].copy() for name in ("rewards", "dones", "infos")])
        return self.at_step.get(self.n_calls, lambda: True)()

    def _on_training_end(self):
        self.has_ended = True


def test_each_team_gets_its_own_rows_and_endings(anywhere):
    envs = teams(anywhere, deaths={A: 2}, joins={C: 9}, pay=lambda agent, t: t + (agent == B) / 2)
    models = {"red": DQN(envs["red"]), "blue": PPO(vec_env.VecMonitor(envs["blue"]))}
    seen = {team: Recorder() for team in models}
    ss.learn_together(models, 7, seen)
    assert [model.num_timesteps for model in models.values()] == [14, 28]
    assert [step[0][0] for step in seen["red"].steps] == [1, 2, 0, 0, 0, 1, 2]
    assert seen["blue"].steps[0][0].tolist() == [1.5, 0] * 2
    for team, timed_out in (("red", False), ("blue", True)):
        assert [step[1].all() for step in seen[team].steps] == [t == 5 for t in range(1, 8)]
        assert seen[team].steps[4][2][0]["TimeLimit.truncated"] == timed_out
        assert seen[team].has_ended
    assert B not in seen["red"].steps[0][2][0]
    chosen = models["red"].replay_buffer.actions[5:7, 0, 0].tolist()
    assert [action for a, action in envs["red"].get_attr("received")[0] if a == A] == chosen


def test_a_seeded_run_with_unequal_spaces_repeats():
    contrib = require("sb3_contrib")

    def weights():
        spaces = {A: box(-1, 1, (2,)), B: Discrete(3), C: Discrete(3)}
        envs = teams(show=rolled, act_space=spaces, pay=lambda agent, t: float(t))
        masked = contrib.MaskablePPO("MlpPolicy", envs["blue"], n_steps=4, batch_size=8, **TINY)
        models = {"blue": masked, "red": SAC(envs["red"])}
        before = [model.policy.parameters_to_vector() for model in models.values()]
        ss.learn_together(models, 8)
        after = [model.policy.parameters_to_vector() for model in models.values()]
        assert not any(map(np.array_equal, before, after))
        return after

    assert_same(weights(), weights())


def test_it_trains_on_in_mid_episode_unless_the_env_was_used(capsys):
    envs = teams(length=99)
    models = {"red": DQN(envs["red"]), "blue": PPO(envs["blue"])}
    ss.learn_together(models, 5)
    ss.learn_together(models, np.int64(4), progress=True)
    assert "4/4" in capsys.readouterr().err
    envs["red"].reset()
    ss.learn_together(models, 4)
    buffer = models["red"].replay_buffer
    assert buffer.observations[:13, 0, 0].tolist() == [*range(1, 10), *range(1, 5)]
    assert (buffer.next_observations[:13] == buffer.observations[:13] + 1).all()


def test_a_callback_can_pickle_the_envs():
    envs, saved = teams(), []
    save = Recorder({2: lambda: saved.append(pickle.dumps(envs)) or True})
    ss.learn_together({team: PPO(env) for team, env in envs.items()}, 4, {"red": save})
    copies = pickle.loads(saved[0])
    assert copies["blue"].get_attr("t") == [2] * 4
    ss.learn_together({team: PPO(env) for team, env in copies.items()}, 4)


def fail():
    raise ZeroDivisionError("from a callback")


def interrupt():
    signal.raise_signal(signal.SIGINT)
    return True


@pytest.mark.parametrize("team", ["red", "blue"])
@pytest.mark.parametrize(
    ("event", "error"),
    [(fail, ZeroDivisionError), (interrupt, KeyboardInterrupt), (lambda: False, None)],
)
def test_one_that_ends_ends_them_all(team, event, error):
    envs = teams()
    models = {"red": DQN(envs["red"]), "blue": PPO(envs["blue"])}
    seen = {own: Recorder({3: event} if own == team else {}) for own in models}
    if error is None:
        ss.learn_together(models, 1000, seen)
    else:
        with pytest.raises(error):
            ss.learn_together(models, 1000, seen)
    assert max(len(own.steps) for own in seen.values()) == 3
    assert all(own.has_ended for name, own in seen.items() if name != team)
    ss.learn_together(models, 4)
    assert envs["red"].get_attr("t") == [4, 4]


def test_an_error_of_the_env_ends_them_all():
    envs = teams(pay=lambda agent, t: 1 / (2 - t))
    with pytest.raises(ZeroDivisionError):
        ss.learn_together({team: PPO(env) for team, env in envs.items()}, 8)


def test_mistakes_are_errors_and_no_hang():
    envs = teams()
    models = {team: PPO(env) for team, env in envs.items()}
    with pytest.raises(RuntimeError, match="learn_together"):
        models["red"].learn(8)
    for cause, arguments in {
        "no model for .'blue'": ({"red": models["red"]}, 4),
        "build the model of 'red'": ({"red": models["blue"], "blue": models["red"]}, 4),
        "one call": (models | {"red": PPO(teams()["red"])}, 4),
        "callback has .'green'": (models, 4, {"green": None}),
        "steps": (models, 0),
    }.items():
        with pytest.raises(ValueError, match=cause):
            ss.learn_together(*arguments)
    with pytest.raises(RuntimeError, match="build another env"):
        own_env = callbacks.EvalCallback(envs["red"], eval_freq=2)
        ss.learn_together(models, 4, {"red": own_env})
    with pytest.warns(UserWarning, match="learns nothing"):
        ss.learn_together(models, 3)

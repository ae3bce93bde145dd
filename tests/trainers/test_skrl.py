import warnings
from functools import partial

import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Text

import supersuit_ng as ss
from tests.envs import A, B, C, ParallelWorld, always, rolled
from tests.helpers import require
from tests.trainers.worlds import WORLDS, Quiet, of_lengths

pytestmark = [pytest.mark.trainer, pytest.mark.filterwarnings("ignore:.*skrl")]


@pytest.fixture(autouse=True)
def skrl():
    return require("skrl")


def random_actions(env):
    spaces = require("skrl.utils.spaces.torch")
    return {
        agent: spaces.flatten_tensorized_space(
            spaces.sample_space(space, batch_size=env.num_envs, backend="native")
        )
        for agent, space in env.action_spaces.items()
    }


def played(venv):
    """These tests step by hand, with no agent."""
    return ss.to_skrl(venv, evaluation=True)


def assert_has(ours, theirs):
    for agent, expected in theirs.items():
        assert (ours[agent].dtype, ours[agent].tolist()) == (expected.dtype, expected.tolist())


@pytest.mark.parametrize("name", [name for name in WORLDS if name != "binary"])
def test_one_env_equals_its_own_wrapper_step_for_step(name):
    theirs = require("skrl.envs.wrappers.torch").wrap_env(WORLDS[name](), "pettingzoo", False)
    ours = played(ss.vectorize(WORLDS[name], 1, state=True))
    for episode in range(3):
        assert_has(ours.reset()[0], theirs.reset()[0])
        assert ours.venv.get_attr("resets") == [episode + 1]
        while theirs.agents:
            assert ours.agents == [A, B, C]
            assert_has(ours.state(), theirs.state())
            actions = random_actions(ours)
            expected = theirs.step({agent: actions[agent] for agent in theirs.agents})
            for own, other in zip(ours.step(actions)[:4], expected, strict=False):
                assert_has(own, other)
        assert ours.agents == []
        assert_has(ours.state(), theirs.state())


def test_several_envs_reset_by_themselves_and_show_their_wrappers_spaces(skrl, monkeypatch):
    def make(length):
        return ss.wrap(Quiet(show=rolled, length=length), ss.FrameStack(3))

    monkeypatch.setattr(skrl.config.torch, "key", 11)
    env = played(ss.vectorize(of_lengths(make, 1, 2), groups="type"))
    assert env.reset()[0][A].shape == (2, *env.observation_space(A).shape) == (2, 3)
    assert (env.venv.get_attr("seed_given"), env.state()[A]) == ([11, 12], None)
    actions = random_actions(env)
    _, rewards, _, truncations, _ = env.step(actions)
    assert rewards[B].tolist() == actions[B].tolist()
    assert (truncations[B].tolist(), env.agents) == ([[True], [False]], [A, B, C])
    assert env.step(actions)[3][B].tolist() == [[True], [True]]


def test_the_dead_are_not_truncated_by_black_death():
    env = played(ss.vectorize(lambda: ss.wrap(Quiet(deaths={B: 1}), ss.BlackDeath()), 2))
    env.reset()
    *_, terminations, truncations, _ = [env.step(random_actions(env)) for _ in range(4)][-1]
    assert [[flags[a][0].item() for a in (A, B)] for flags in (terminations, truncations)] == [
        [False, True],
        [True, False],
    ]


def play(env, steps):
    env.reset()
    for _ in range(steps):
        env.step(random_actions(env))


@pytest.mark.parametrize("envs", [1, 2])
def test_a_truncation_is_refused_until_an_agent_is_attached(envs):
    with pytest.raises(RuntimeError, match=r"env\.attach\(agent\)"):
        play(ss.to_skrl(ss.vectorize(Quiet, envs)), 4)


def test_bad_rewards_and_live_blanks_are_refused():
    with pytest.raises(ValueError, match=f"in env 0, agent '{A}' got the reward nan"):
        play(played(ss.vectorize(partial(ParallelWorld, pay=float("nan")), 2)), 1)
    zeros = partial(Quiet, Discrete(2), show=always(0), deaths={B: 1})
    with pytest.raises(ValueError, match=f"the live agent '{B}' sees the blank"):
        play(played(ss.vectorize(zeros, 2)), 5)


def test_scalar_boxes_have_a_row_for_each_env():
    scalar = Box(1, 2, ())
    env = played(ss.vectorize(partial(Quiet, Dict(a=scalar, b=Box(1, 2, (2,))), scalar), 4))
    assert env.reset()[0][A].shape == (4, 3)
    moves = require("torch").tensor([[1], [1.25], [1.5], [2]])
    assert env.step(dict.fromkeys(env.agents, moves))[1][A].tolist() == moves.tolist()


@pytest.mark.parametrize(
    ("make", "expected"), [(WORLDS["a death"], []), (WORLDS["masks in infos"], ["action masks"])]
)
def test_masks_are_warned_of_once(make, expected):
    env = played(ss.vectorize(make, 2))
    with warnings.catch_warnings(record=True, action="always") as caught:
        env.reset()
        for _ in range(9):
            env.step(random_actions(env))
    assert all(text in str(own.message) for text, own in zip(expected, caught, strict=True))


@pytest.mark.parametrize("spaces", [[MultiBinary(2)], [None, Discrete(2, start=1)], [Text(2)]])
def test_spaces_that_skrl_would_get_wrong_are_refused(spaces):
    with pytest.raises(ValueError, match=r"to_skrl can't take .* of agent 'red_0'"):
        ss.to_skrl(ss.vectorize(partial(Quiet, *spaces), 1))

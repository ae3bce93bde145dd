"""`vectorize_batched` on a user's simulator, and on Gymnasium's vector envs."""

import copy
import pickle
from functools import partial

import gymnasium
import numpy as np
import pytest

import supersuit_ng as ss
from tests.helpers import assert_same, require
from tests.vector.batched_game import AGENTS, Batched, Single
from tests.vector.wrapped_pairs import plain

MODES = ["SameStep", "NextStep", "Disabled"]


def both_ways(**settings):
    singles = ss.vectorize([partial(Single, env_id) for env_id in range(4)], **settings)
    return ss.vectorize_batched(Batched(), **settings), singles


def played(venv, steps=25, choices=4):
    rng = np.random.default_rng(0)
    observations, info = venv.reset(seed=3)
    results = [observations, info.infos, info.action_masks, info.state]
    for _ in range(steps):
        actions = {key: rng.integers(choices, size=own.shape) for key, own in info.alive.items()}
        *_, info = result = venv.step(actions)
        results.append(plain(result))
        if venv.autoreset == "Disabled" and info.episode_over.any():
            results.append(venv.reset(env_ids=np.flatnonzero(info.episode_over)[::-1])[0])
            info = venv.last()[4]
    return results


@pytest.mark.parametrize("state", [True, "observations"])
@pytest.mark.parametrize("autoreset", MODES)
def test_one_game_gives_the_same_in_every_field_both_ways(autoreset, state):
    assert_same(*map(played, both_ways(autoreset=autoreset, state=state)))


@pytest.mark.parametrize("autoreset", MODES)
def test_so_it_does_with_wrappers_groups_and_a_curriculum(autoreset):
    steps = ss.EpisodeStatistics(), ss.TeamReward(0.5), ss.Flatten(), ss.NormalizeObservation()
    steps += ss.FrameStack(2), ss.NormalizeReward(), ss.StickyAction(0.3), ss.AppendState()
    results = []
    for venv in both_ways(autoreset=autoreset, groups="type", state=True):
        venv.set_reset_options(lambda env_id, episode: {"level": episode % 2})
        results.append(played(ss.wrap(venv, steps)))
    assert_same(*results)


def test_rollout_gives_the_same_both_ways_and_films_the_first_env(tmp_path):
    imageio = require("imageio.v3")
    batched, singles = both_ways()
    ours = ss.rollout(batched, num_episodes=9, video=tmp_path / "game.gif", video_episodes=1)
    theirs = ss.rollout(singles, num_episodes=9)
    assert_same((ours.returns, ours.lengths), (theirs.returns, theirs.lengths))
    frames = imageio.imread(tmp_path / "game.gif")
    assert frames[:, 0, 0, 0].tolist() == [10 * time for time in range(ours.lengths[0] + 1)]


@pytest.mark.parametrize("was_reset", [False, True])
def test_rollout_may_need_fewer_envs_than_there_are(was_reset):
    venv = ss.vectorize_batched(Batched())
    if was_reset:
        venv.reset()
    assert len(ss.rollout(venv, num_episodes=2).lengths) == 2
    with pytest.raises(RuntimeError, match=r"reset envs .2, 3. first"):
        venv.step(dict.fromkeys(AGENTS, [0] * 4))


def test_checkpoints_move_between_it_and_a_plain_env(capsys):
    steps = ss.Flatten(), ss.NormalizeObservation(shared=False), ss.NormalizeReward()
    played(venv := ss.wrap(ss.vectorize_batched(Batched()), steps))
    ss.load_state_dict(env := ss.wrap(Single(), steps), ss.state_dict(venv))
    ss.load_state_dict(
        other := ss.wrap(ss.vectorize_batched(Batched(2)), steps), ss.state_dict(env)
    )
    assert_same(ss.state_dict(other), ss.state_dict(venv))
    ss.load_state_dict(other, ss.state_dict(venv), agents=["red"])
    ss.describe(venv)
    assert "Flatten" in capsys.readouterr().out


def test_one_simulator_follows_the_statistics_of_another():
    steps = ss.Flatten(), ss.NormalizeObservation()
    training, evaluation = (ss.wrap(ss.vectorize_batched(Batched(n)), steps) for n in (4, 2))
    ss.follow_statistics(evaluation, training)
    played(training)
    evaluation.reset()
    assert_same(ss.state_dict(evaluation)["learned"], ss.state_dict(training)["learned"])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))])
def test_a_copy_in_mid_episode_carries_on(duplicate):
    played(venv := ss.wrap(ss.vectorize_batched(Batched()), ss.Flatten(), ss.FrameStack(2)), 3)
    twin, actions = duplicate(venv), dict.fromkeys(AGENTS, [1] * 4)
    for _ in range(6):
        assert_same(plain(twin.step(actions)), plain(venv.step(actions)))


def test_the_simulator_gets_the_users_seed_and_is_called_and_closed_once():
    with ss.vectorize_batched(simulator := Batched(), state=lambda own: own.time) as venv:
        venv.reset(seed=7)
        venv.reset(env_ids=[1])
        assert simulator.seeds == [7, None]
        assert venv.state_space.shape == ()
        venv.set_attr("seeds", [])
        venv.call("seeds.append", 1)
        assert venv.get_attr("seeds") == [[1]] * 4
        venv.close()
    assert simulator.closed == 1


def test_what_it_cannot_do_is_refused_with_advice():
    venv = ss.vectorize_batched(Batched())
    venv.reset()
    for error, advice, call in [
        (
            TypeError,
            "give single envs to vectorize",
            partial(ss.vectorize_batched, venv, num_workers=2),
        ),
        (TypeError, "there is vectorize", partial(ss.vectorize_batched, Single())),
        (ValueError, "can't wait", partial(venv.step, dict.fromkeys(AGENTS, (0,)), [1])),
        (ValueError, "Leave out env_ids", partial(venv.set_attr, "time", 0, [1])),
        (ValueError, "Leave out env_ids", partial(venv.call, "state", env_ids=[1])),
        (TypeError, "simulator has to do this", partial(ss.wrap, venv, ss.FrameSkip(2))),
        (TypeError, "vectorize_batched", partial(ss.vectorize, Batched(), 2)),
        (TypeError, "vectorize_batched", partial(ss.vectorize, Batched, 2)),
        (TypeError, "vectorize_batched", partial(ss.wrap, Batched(), ss.Flatten())),
        (TypeError, "vectorize_batched", partial(ss.rollout, Batched())),
    ]:
        with pytest.raises(error, match=advice):
            call()
    assert venv.step(dict.fromkeys(AGENTS, [0] * 4))[0]["red_0"][:, 1].tolist() == [1] * 4


@pytest.mark.parametrize(
    ("place", "spoil", "cause"),
    [
        (0, lambda own: own | {"red_1": own["red_1"].T}, r"agent 'red_1'.*\(4, 2\), not"),
        (0, lambda own: own | {"blue_0": {"place": own["red_0"]}}, r"'blue_0' has none at ..time"),
        (
            0,
            lambda own: own | {"blue_0": {"place": own["red_0"], "time": [0.5] * 4}},
            "can.t hold its float64 value 0.5",
        ),
        (1, lambda own: np.ones((4, 3)), r"rewards must be numbers of the shape \(4,\)"),
        (2, lambda own: {"red_0": own["red_0"]}, "terminations must be a dict by agent.*red_1"),
    ],
)
def test_values_that_do_not_fit_are_named(place, spoil, cause):
    class Sloppy(Batched):
        def step(self, actions):
            result = list(super().step(actions))
            result[place] = spoil(result[place])
            return result

    with pytest.raises(ValueError, match=cause):
        played(ss.vectorize_batched(Sloppy()))


def gymnasiums(name, mode, **settings):
    return gymnasium.make_vec(name, 4, "sync", {"autoreset_mode": mode}, **settings)


@pytest.mark.parametrize("name", ["CartPole-v1", "Blackjack-v1", "Taxi-v4"])
@pytest.mark.parametrize(
    ("theirs", "ours"),
    [(a, b) for a in MODES for b in MODES if (a == "NextStep") == (b == "NextStep")],
)
def test_gymnasiums_vector_env_gives_what_its_single_envs_give(name, theirs, ours):
    simulator = gymnasiums(name, theirs, max_episode_steps=11)
    make = partial(gymnasium.make, name, max_episode_steps=11)
    venvs = ss.vectorize_batched(simulator, autoreset=ours), ss.vectorize(make, 4, autoreset=ours)
    np.testing.assert_equal(*(played(venv, 30, choices=2) for venv in venvs))


@pytest.mark.parametrize("mode", ["SameStep", "Disabled"])
def test_rollout_plays_the_same_seeds_on_gymnasiums_vector_env(mode):
    venvs = ss.vectorize_batched(gymnasiums("CartPole-v1", mode)), gymnasium.make("CartPole-v1")
    assert_same(*(ss.rollout(venv, num_episodes=11).lengths for venv in venvs))


def test_the_native_cartpole_is_played_in_its_own_mode_only():
    simulator, alone = (gymnasium.make_vec("CartPole-v1", 4) for _ in range(2))
    with pytest.raises(ValueError, match="only be played with autoreset='NextStep'"):
        ss.vectorize_batched(simulator)
    venv = ss.vectorize_batched(simulator, autoreset="NextStep")
    assert_same(venv.reset(seed=0)[0]["agent_0"], alone.reset(seed=0)[0])
    for actions in np.random.default_rng(0).integers(2, size=(80, 4)):
        result = [own["agent_0"] for own in venv.step({"agent_0": actions})[:4]]
        np.testing.assert_equal(result, list(alone.step(actions)[:4]))
    with pytest.raises(ValueError, match="autoreset_mode='SameStep'"):
        ss.rollout(venv)
    with pytest.raises(ValueError, match="only be reset as a whole"):
        venv.reset(env_ids=[1])


def test_mixes_that_would_give_wrong_values_are_refused():
    simulator = gymnasiums("CartPole-v1", "SameStep")
    with pytest.raises(ValueError, match="would skip episodes"):
        ss.vectorize_batched(simulator, autoreset="NextStep")
    with pytest.raises(ValueError, match="last state"):
        ss.vectorize_batched(simulator, state=lambda own: np.zeros(4))
    with pytest.raises(ValueError, match="neither frozen nor saved"):
        ss.vectorize_batched(gymnasium.wrappers.vector.NormalizeReward(simulator))


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
@pytest.mark.slow
def test_ale_gives_its_own_last_observations(mode):
    vector_env = require("ale_py.vector_env")
    make = partial(vector_env.AtariVectorEnv, "breakout", 2, max_num_frames_per_episode=80)
    simulator, alone = make(autoreset_mode=mode), make(autoreset_mode=mode)
    make(autoreset_mode="NextStep" if mode == "SameStep" else "SameStep")  # They share metadata.
    venv = ss.vectorize_batched(simulator, autoreset=mode)
    assert_same(venv.reset(seed=1)[0]["agent_0"], alone.reset(seed=1)[0])
    endings = 0
    for actions in np.random.default_rng(0).integers(4, size=(45, 2)):
        observations, _, _, truncations, info = venv.step({"agent_0": actions})
        expected, _, _, truncated, infos = alone.step(actions)
        assert_same((observations["agent_0"], truncations["agent_0"]), (expected, truncated))
        for env_id in np.flatnonzero(truncated):
            last = infos["final_obs"] if mode == "SameStep" else expected
            assert_same(info.next_observations["agent_0"][env_id], last[env_id])
            endings += 1
    assert endings >= 2
    if mode == "SameStep":
        assert len(ss.rollout(venv, num_episodes=3).lengths) == 3


@pytest.mark.parametrize("mode", ["SameStep", "Disabled"])
def test_gymnasiums_episode_statistics_come_with_the_ending(mode):
    simulator = gymnasiums("CartPole-v1", mode, max_episode_steps=2)
    venv = ss.vectorize_batched(gymnasium.wrappers.vector.RecordEpisodeStatistics(simulator))
    venv.reset(seed=0)
    *_, info = [venv.step({"agent_0": [0] * 4})[4] for _ in range(2)]
    assert info.infos[1]["agent_0"]["episode"]["l"] == 2
    assert info.reset_infos[1] == {"agent_0": {}}
    with pytest.raises(ValueError, match="leave DictInfoToList out"):
        ss.vectorize_batched(gymnasium.wrappers.vector.DictInfoToList(simulator))


def test_an_info_that_is_no_dict_is_read_as_a_single_envs():
    class Sloppy(Batched):
        def info(self, agent, places):
            return [None, {"x": 1}, "text", {}]

    venv = ss.wrap(ss.vectorize_batched(Sloppy()), ss.EpisodeStatistics())
    infos = venv.reset()[1].infos
    assert [own[AGENTS[0]] for own in infos] == [{}, {"x": 1}, {"info": "text"}, {}]

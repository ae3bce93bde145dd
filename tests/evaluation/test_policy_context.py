"""What `rollout` tells policies and recorders, and its videos."""

from functools import partial

import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Discrete

import supersuit_ng as ss
from tests.envs import A, AECWorld, B, ParallelWorld, masked, scrambled
from tests.helpers import require
from tests.vector.helpers import TroubledWorld, crash, once

tictactoe = partial(pettingzoo.make, "aec", "classic/tictactoe-v3")


class CountsItsMoves:
    def __init__(self, num_envs):
        self.moves = np.zeros(num_envs, int)

    def reset(self, env_ids):
        self.moves[env_ids] = 0

    def __call__(self, obs, context=None):
        self.moves += 1 if context is None else context.active
        masks = obs["action_mask"] if context is None else context.action_masks
        return [np.flatnonzero(m)[n % m.sum()] for m, n in zip(masks, self.moves, strict=True)]


def score(num_envs, **options):
    players = {"player_1": CountsItsMoves(num_envs), "player_2": "random"}
    result = ss.rollout(ss.vectorize_turns(tictactoe, num_envs), players, 40, **options)
    return result.returns["player_1"].tolist()


def test_a_policy_with_memory_plays_alike_on_any_number_of_envs():
    assert score(8, context=True) == score(1, context=True) == score(1)
    with pytest.raises(ValueError, match="context=True"):
        score(8)


@pytest.mark.parametrize("by_key", [False, True])
def test_the_context_is_shaped_like_the_observations(by_key):
    make = partial(ParallelWorld, masked(3), Discrete(3), show=scrambled, deaths={B: 1}, length=2)
    venv, seen = ss.vectorize(make, 2, groups={"all": [A, B]}, state=True), []

    def policy(obs, context):
        active, masks = (p if by_key else p["all"] for p in (context.active, context.action_masks))
        seen.append((active.tolist(), masks[0].astype(int).tolist(), context.state.tolist()))
        return np.zeros((2, 2), int) if by_key else {"all": np.zeros((2, 2), int)}

    ss.rollout(venv, {"all": policy} if by_key else policy, 1, context=True, options={"level": 1})
    assert seen == [
        ([[True, True], [False, False]], [[1, 0, 1], [1, 0, 1]], [[0, 0], [0, 0]]),
        ([[True, False], [False, False]], [[1, 1, 0], [1, 0, 0]], [[1, 2], [1, 2]]),
    ]
    assert venv.envs[0].options == {"level": 1}


@pytest.mark.parametrize("options", [{"context": True, "policy": lambda obs: 0}, {"options": 3}])
def test_bad_arguments_reset_no_env(options):
    env = ParallelWorld()
    with pytest.raises(TypeError, match=r"context|options"):
        ss.rollout(env, **options)
    assert env.resets == 0


def test_the_table_says_when_the_returns_are_not_the_envs():
    env = ss.wrap(
        ParallelWorld(length=2),
        ss.AppendPreviousAction(),
        ss.TeamReward(),
        ss.ScaleReward(2),
        ss.EpisodeStatistics(),
    )
    result = ss.rollout(env, num_episodes=1)
    assert "TeamReward, ScaleReward changed the rewards" in str(result)
    assert "raw return" not in str(result)


def test_the_table_of_many_agents_is_short():
    agents = [f"{team}_{i}" for team in ("red", "blue") for i in range(81)]
    lines = str(ss.rollout(ParallelWorld(agents=agents, length=2), num_episodes=1)).splitlines()
    assert (len(lines), lines[1].split()[:6]) == (
        5,
        ["return", "of", "red", "(81", "agents)", "2.000"],
    )


def test_the_recorder_gets_states_masks_and_who_acted():
    steps, make = [], partial(ParallelWorld, None, Discrete(2), deaths={B: 1}, length=2)
    ss.rollout(ss.vectorize(make, 1, state=True), num_episodes=1, recorder=steps.append)
    assert [(s.state[0], s.next_state[0], s.acted[B]) for s in steps] == [
        (0, 1, True),
        (1, 2, False),
    ]
    assert [s.action_masks[B].tolist() for s in steps] == [[True, True], [True, False]]


def test_the_recorder_gets_the_end_of_a_turn_based_game():
    steps, venv = [], ss.vectorize_turns(partial(AECWorld, length=1), 1, state=True)
    ss.rollout(venv, num_episodes=1, recorder=steps.append)
    last = steps[-1]
    assert (last.player, last.next_observations, last.infos) == (B, [12], {"who": B, "t": 1})
    assert (last.final_observations, last.final_infos[A]["t"]) == ({A: [2], B: [12]}, 1)
    assert (last.acted, last.next_state.tolist()) == ({A: False, B: True}, [1, 2])


@pytest.mark.parametrize("fps", [8, 30, 60, 240])
def test_a_gif_plays_at_the_envs_speed(tmp_path, monkeypatch, fps):
    require("imageio")
    image, sequence = require("PIL.Image"), require("PIL.ImageSequence")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    env = ParallelWorld(length=47)
    env.metadata = {"render_fps": fps}
    ss.rollout(env, num_episodes=1, video="~/clip.gif")
    with image.open(tmp_path / "clip.gif") as gif:
        durations = [frame.info["duration"] for frame in sequence.Iterator(gif)]
    assert sum(durations) == pytest.approx(48_000 / fps, abs=20)
    assert min(durations) >= 20


@pytest.mark.parametrize("name", ["clip.gif", "clip.mp4"])
def test_a_clip_that_cannot_be_written_is_an_error_before_any_game(tmp_path, name):
    require("imageio_ffmpeg")
    (tmp_path / name).mkdir()
    with pytest.raises(OSError, match=name):
        ss.rollout(env := ParallelWorld(), num_episodes=1, video=tmp_path / name)
    assert env.resets == 0


def test_a_clip_that_ffmpeg_gives_up_on_is_an_error(tmp_path):
    require("imageio_ffmpeg")
    env = ParallelWorld(length=1)
    env.render = lambda: np.zeros((2, 40_000, 3), np.uint8)  # Wider than H.264 allows.
    with pytest.raises(OSError, match=r"(?i)ffmpeg"):
        ss.rollout(env, num_episodes=1, video=tmp_path / "clip.mp4")
    assert env.steps == 0


@pytest.mark.parametrize("name", ["clip.gif", "clip.mp4"])
@pytest.mark.parametrize(
    ("shape", "pixel"),
    [((16, 16, 3), np.int64), ((15, 17), np.float32), ((16, 16, 4), lambda level: level / 255)],
)
def test_frames_of_any_numbers_and_a_numpy_frame_rate(tmp_path, name, shape, pixel):
    imageio = require("imageio.v2")
    env = ParallelWorld(length=2)
    env.metadata = {"render_fps": np.int64(20)}
    env.render = lambda: np.full(shape, pixel(100 * env.t))
    ss.rollout(env, num_episodes=1, video=tmp_path / name)
    frames = imageio.mimread(tmp_path / name)
    assert [int(frame.flat[0]) for frame in frames] == pytest.approx([0, 100, 200], abs=4)


@pytest.mark.parametrize("name", ["clip.gif", "clip.mp4"])
@pytest.mark.parametrize(
    "frame", [None, np.zeros((3, 8, 8)), np.full((8, 8, 3), 999), np.full((8, 8), np.nan)]
)
def test_a_bad_clip_fails_at_its_first_frame(tmp_path, name, frame):
    require("imageio_ffmpeg")
    env = ParallelWorld()
    env.render = lambda: frame
    with pytest.raises(ValueError, match=r"video (needs|got)"):
        ss.rollout(env, num_episodes=1, video=tmp_path / name)
    assert env.steps == 0


def test_an_mp4_is_finished_after_a_worker_was_restarted(tmp_path, on_workers):
    imageio = require("imageio.v2")
    venv = on_workers(partial(TroubledWorld, length=2), 1, on_failure="restart")
    venv.set_attr("trouble", partial(once, tmp_path / "crashed", crash))
    ss.rollout(venv, num_episodes=1, video=tmp_path / "clip.mp4")
    assert len(imageio.mimread(tmp_path / "clip.mp4")) == 2 + 3


@pytest.mark.filterwarnings("error")
def test_a_policy_with_memory_is_refused_only_if_a_row_that_it_idled_on_counts_later():
    class Remembering:
        def reset(self, env_ids):
            pass

        def __call__(self, observations):
            return {agent: [0] * 2 for agent in observations}

    def lengths(**script):
        venv = ss.vectorize(partial(ParallelWorld, length=4, **script), 2)
        return ss.rollout(venv, Remembering(), 3).lengths.tolist()

    assert lengths(deaths={B: 1}) == [4, 4, 4]
    with pytest.raises(ValueError, match=r"Remembering.*context=True"):
        lengths(joins={B: 1})

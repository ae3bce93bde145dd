"""`atari_preprocessing`."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers as peer

import supersuit_ng as ss
from tests.envs import WORLDS, A, box, scrambled, world_in
from tests.helpers import every_api, play, require


@every_api
def test_atari_preprocessing(api):
    world = WORLDS[api](box(0, 255, (30, 20, 3), np.uint8), show=scrambled, length=40)
    world_in(world).pay = lambda agent, t: 2.0 * (t > 3)
    env = ss.atari_preprocessing(world, noop_max=3, sticky_actions=0.25, clip_reward=True)
    turns = play(env)[A]
    assert {(seen.obs.shape, seen.obs.dtype.name) for seen in turns} == {((84, 84, 4), "uint8")}
    assert [seen.reward for seen in turns] == [0] + [1] * 10


@pytest.mark.slow
def test_atari_preprocessing_on_a_real_game_agrees_with_gymnasiums():
    require("cv2")
    gymnasium.register_envs(require("ale_py"))
    make = partial(gymnasium.make, "ALE/Breakout-v5", frameskip=1, repeat_action_probability=0)
    ours = play(ss.atari_preprocessing(make(), noop_max=0, interpolation="area"), limit=150)[A]
    theirs = play(
        peer.FrameStackObservation(peer.AtariPreprocessing(make(), noop_max=0), 4), limit=150
    )[A]
    assert [seen.reward for seen in ours] == [seen.reward for seen in theirs]
    # We take the maximum of the colours and ALE that of its greys, and we round grey down.
    gaps = np.abs(
        [
            a.obs.transpose(2, 0, 1).astype(int) - b.obs
            for a, b in zip(ours[:-1], theirs, strict=False)
        ]
    )
    assert (gaps > 2).mean() < 1e-4
    assert (
        len(
            {
                ss.atari_preprocessing(make()).reset(seed=s)[1]["episode_frame_number"]
                for s in range(3)
            }
        )
        > 1
    )
    with pytest.raises(ValueError, match="frameskip=1"):
        ss.atari_preprocessing(gymnasium.make("ALE/Breakout-v5"))

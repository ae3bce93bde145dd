"""Our wrappers beside Gymnasium's own, and in its specs."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers as peer

import supersuit_ng as ss
from tests.envs import A
from tests.helpers import play


def as_dict(env):
    space = gymnasium.spaces.Dict(a=env.observation_space, b=env.observation_space)
    return peer.TransformObservation(env, lambda obs: {"a": obs, "b": -obs}, space)


@pytest.mark.parametrize(
    ("ours", "theirs", "tolerance"),
    [
        (
            [as_dict, ss.SelectKeys(["b"])],
            lambda env: peer.FilterObservation(as_dict(env), ["b"]),
            0,
        ),
        (ss.AppendTime(), peer.TimeAwareObservation, 0),
        (ss.AppendTime(8), partial(peer.TimeAwareObservation, normalize_time=True), 0),
        (ss.RenderObservation(), peer.AddRenderObservation, 0),
        (ss.RescaleAction(), partial(peer.RescaleAction, min_action=-1.0, max_action=1.0), 1e-5),
        (ss.DiscretizeAction(7), partial(peer.DiscretizeAction, bins=7), 1e-6),
        (ss.ScaleReward(3), partial(peer.TransformReward, func=lambda reward: reward * 3), 0),
        (ss.TimeLimit(5), partial(peer.TimeLimit, max_episode_steps=5), 0),
        (ss.DelayObservation(2), partial(peer.DelayObservation, delay=2), 0),
    ],
)
def test_the_same_values_as_gymnasiums_wrappers(ours, theirs, tolerance):
    make = partial(gymnasium.make, "Pendulum-v1", max_episode_steps=8, render_mode="rgb_array")
    for mine, other in zip(play(ss.wrap(make(), ours))[A], play(theirs(make()))[A], strict=True):
        observations = [
            seen.obs["b"] if isinstance(seen.obs, dict) else seen.obs for seen in (mine, other)
        ]
        np.testing.assert_allclose(*observations, rtol=0, atol=tolerance)
        assert mine[1:4] == pytest.approx(other[1:4], rel=0, abs=tolerance)


def test_episode_statistics_are_gymnasiums():
    env = peer.RecordEpisodeStatistics(
        ss.wrap(gymnasium.make("CartPole-v1"), ss.EpisodeStatistics("ours"))
    )
    info = play(env)[A][-1].info
    assert info["ours"] == {"r": info["episode"]["r"], "l": info["episode"]["l"]}


def test_a_gymnasium_spec_rebuilds_the_stack():
    env = gymnasium.make("CartPole-v1", render_mode="rgb_array")
    env = ss.wrap(env, ss.FrameSkip(2), ss.RenderObservation(), ss.Resize(8, 8), ss.TimeLimit(3))
    np.testing.assert_equal(play(gymnasium.make(env.spec)), play(env))

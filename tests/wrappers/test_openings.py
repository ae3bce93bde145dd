"""The moves with which `NoopReset` starts each episode."""

import pytest

import supersuit_ng as ss
from tests.envs import WORLDS, A, B, world_in
from tests.helpers import both_apis, every_api, play, totals


@every_api
def test_noop_reset(api):
    env, counts = ss.wrap(WORLDS[api](length=6), ss.NoopReset(3, noop_action=9)), set()
    for seed in range(20):
        turns = play(env, 1, seed)[A]
        count = turns[0].info["t"]
        counts.add(count)
        assert [seen.reward for seen in turns] == [0, count + 1] + [1] * (5 - count)
        assert [a for who, a in world_in(env).received if who == A] == [9] * count + [1] * (
            6 - count
        )
    assert counts == {1, 2, 3}


@every_api
def test_an_episode_that_ends_in_the_noops_starts_again(api):
    env = ss.wrap(WORLDS[api](length=2), ss.NoopReset(5))
    assert [totals(play(env, seed=seed))[A] for seed in range(5)] == [2] * 5
    with pytest.raises(RuntimeError, match="NoopReset"):
        ss.wrap(WORLDS[api](length=1), ss.NoopReset(5)).reset()


@both_apis
def test_an_agent_that_dies_in_the_noops_is_told_after_the_first_step(api):
    turns = play(ss.wrap(WORLDS[api](deaths={B: 1}, length=4), ss.NoopReset(1)), 0)
    assert (totals(turns), turns[B][-1].terminated, turns[B][-1].obs) == ({A: 4, B: 1}, True, 12)

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from pettingzoo.test import api_test
from pettingzoo.utils.conversions import aec_to_parallel

import supersuit_ng as ss
from tests.envs import WORLDS, A, AECWorld, B, C, ParallelWorld, box, world_in
from tests.helpers import every_api, play, shown, totals
from tests.wrappers.scripts import pay, random_script


def plain_model(script, frames):
    """An agent decides when it appears and after every `frames` of its turns, until it ends."""
    bare = play(AECWorld(pay=pay, **script), 0)
    expected = {}
    for agent, turns in bare.items():
        stops = [*range(0, len(turns) - 1, frames), len(turns) - 1]
        starts = [0] + [stop + 1 for stop in stops]
        expected[agent] = [
            turns[stop]._replace(reward=sum(seen.reward for seen in turns[start : stop + 1]))
            for start, stop in zip(starts, stops, strict=False)
        ]
    return expected


@pytest.mark.sampled(6)
@pytest.mark.parametrize("block", range(5))
def test_aec_follows_the_plain_model_through_births_and_deaths(block):
    for seed in range(100 * block, 100 * block + 100):
        script, frames = random_script(seed)
        world = AECWorld(pay=pay, **script)
        env = ss.wrap(world, ss.FrameSkip(frames))
        turns = play(env, lambda agent, seen: seen.info["t"])
        np.testing.assert_equal(turns, plain_model(script, frames), f"seed {seed}")
        for agent in turns:
            born = script["joins"].get(agent, 0)
            sent = [action for who, action in world.received if who == agent]
            assert sent == [born + i // frames * frames for i in range(len(sent))]
        if seed % 5 == 0:
            api_test(env, 30)


@pytest.mark.parametrize("default_action", [None, 7])
def test_parallel_pays_every_reward_once_through_births_and_deaths(default_action):
    for seed in range(200):
        script, frames = random_script(seed)
        env = ss.wrap(ParallelWorld(pay=pay, **script), ss.FrameSkip(frames, default_action))
        turns, bare = play(env, 0), play(ParallelWorld(pay=pay, **script), 0)
        assert totals(turns) == totals(bare)
        for agent in bare:
            np.testing.assert_equal(*(t[agent][-1]._replace(reward=0) for t in (turns, bare)))


def test_a_newborn_plays_the_default_action_or_ends_the_skip():
    for default, expected in ((7, [(A, 1), (B, 1), (A, 1), (C, 7)]), (None, [(A, 1), (B, 1)])):
        world = ParallelWorld(agents=[A, B, C], deaths={B: 1}, joins={C: 1})
        env = ss.wrap(world, ss.FrameSkip(2, default))
        env.reset()
        env.step({A: 1, B: 1})
        assert world.received == expected


@every_api
def test_a_range_of_frames(api):
    env = ss.wrap(WORLDS[api](box(0, 999), length=200), ss.FrameSkip([2, 4]))
    assert {seen.reward for seen in play(env)[A][1:-1]} == {2, 3, 4}


@every_api
def test_an_action_that_the_mask_forbids_is_not_repeated(api):
    def info(world, agent):
        return {"action_mask": np.int8([world.t != 2, 1])}

    env = ss.wrap(WORLDS[api](None, Discrete(2), info=info, length=6), ss.FrameSkip(4))
    play(env, lambda agent, seen: int(seen.info["t"] == 2))
    assert [action for who, action in world_in(env).received if who == A] == [0, 0, 1, 1, 1, 1]


def test_the_atari_chain_converts_to_parallel():
    env = ss.wrap(AECWorld(length=8), ss.MaxObservation(2), ss.FrameSkip(4))
    assert shown(aec_to_parallel(env), B) == [[11], [15], [19]]


def test_aec_misuse_is_refused():
    env = ss.wrap(AECWorld(length=1), ss.FrameSkip(2))
    with pytest.raises(RuntimeError, match="reset"):
        env.step(0)
    play(env, limit=2)
    with pytest.raises(ValueError, match="must be None"):
        env.step(0)


@pytest.mark.parametrize(("default", "played"), [(None, [7, 0, 7, 7]), (5, [7, 5, 5, 5])])
def test_an_agent_that_is_back_within_a_skip_ends_and_then_joins_again(default, played):
    world = WORLDS["Parallel"](deaths={B: 1}, length=6)
    world.joining = lambda: [B] * (world.t == 3)
    env = ss.wrap(world, ss.FrameSkip(3, default), ss.EpisodeStatistics())
    venv = ss.vectorize(lambda: env, 1)
    venv.reset()
    _, _, terminations, _, info = venv.step({A: [7], B: [7]})
    assert (terminations[B], info.alive[B], env.agents) == (True, False, [A])
    while not info.episode_over:
        received = world.received
        info = venv.step({A: [7], B: [7]})[4]
    assert [action for agent, action in received if agent == B] == played
    assert info.episode_returns[B] == 5

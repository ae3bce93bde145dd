"""`TimeLimit`, and how the wrappers inside it learn of the ending that it makes."""

import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import api_test

import supersuit_ng as ss
from tests.envs import WORLDS, A, B, masked, scrambled
from tests.helpers import both_apis, every_api, play
from tests.wrappers.scripts import pay, random_script


@every_api
@pytest.mark.parametrize(
    ("between", "length"),
    [([], 2), ([ss.FrameSkip(2), ss.MaskToInfo()], 4), ([ss.TimeLimit(9), ss.ScaleReward(5)], 2)],
)
def test_episode_statistics_reports(api, between, length):
    world = WORLDS[api](masked(100), show=scrambled)
    turns = play(ss.wrap(world, ss.EpisodeStatistics(), between, ss.TimeLimit(2)), 0)[A]
    reports = [seen.info.get("episode") for seen in turns]
    assert reports == [None, None, {"r": length, "l": length}]
    assert turns[-1].info["t"] == length


@both_apis
@pytest.mark.parametrize(
    ("rename", "name"), [(ss.AgentSlots(2), "slot_0"), (lambda env: ss.single_agent(env, A), A)]
)
def test_the_report_follows_an_agent_that_is_renamed(api, rename, name):
    env = ss.wrap(WORLDS[api](), ss.EpisodeStatistics(), rename, ss.TimeLimit(2))
    assert play(env, 0)[name][-1].info["episode"] == {"r": 2, "l": 2}


@both_apis
def test_a_league_names_its_member(api):
    opponents = ss.Opponents({B: ss.League({"only": "random"})})
    env = ss.wrap(WORLDS[api](), opponents, ss.Flatten(), ss.TimeLimit(2))
    assert [seen.info.get("opponents") for seen in play(env)[A]] == [None, None, {B: "only"}]


@every_api
def test_a_modifiers_end_hook_is_called_once(api):
    endings = []

    class Listener(ss.Modifier):
        def end(self, terminated, truncated):
            endings.append((self.agent, terminated, truncated))

    play(ss.wrap(WORLDS[api](deaths={B: 2}), Listener(), ss.TimeLimit(2), ss.TimeLimit(2)))
    if api == "Gymnasium":
        assert endings == [("agent_0", False, True)]
    else:
        assert endings == [(B, True, False), (A, False, True)]


@both_apis
def test_a_time_limit_is_a_shorter_episode(api):
    for seed in range(150):
        script, steps = random_script(seed)
        env = ss.wrap(WORLDS[api](pay=pay, **script), ss.TimeLimit(steps))
        shorter = WORLDS[api](pay=pay, **script | {"length": min(steps, script["length"])})
        turns, expected = play(env, 0), play(shorter, 0)
        # Those who die on the step that cuts others off are truncated too.
        is_cut = steps < script["length"] and any(own[-1].truncated for own in expected.values())
        for own in expected.values():
            if is_cut and api == "Parallel" and own[-1].info["t"] == steps:
                own[-1] = own[-1]._replace(truncated=True)
        np.testing.assert_equal(turns, expected, f"seed {seed}")
        if api == "AEC" and seed % 10 == 0:
            api_test(env, 30)


def test_a_time_limit_in_a_board_game_counts_each_players_turns():
    turns = play(ss.wrap(pettingzoo.make("aec", "classic/connect_four-v3"), ss.TimeLimit(2)))
    assert [[seen.truncated for seen in own] for own in turns.values()] == [
        [False, False, True]
    ] * 2

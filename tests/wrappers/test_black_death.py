import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo.test import api_test
from pettingzoo.utils.conversions import aec_to_parallel

import supersuit_ng as ss
from tests.envs import WORLDS, A, AECWorld, B, C, ParallelWorld, masked
from tests.helpers import both_apis, play, shown, totals
from tests.wrappers.scripts import pay, random_script


@both_apis
def test_everyone_stays_to_the_end_and_ends_with_its_own_cause(api):
    world = WORLDS[api](agents=[A, B, C], deaths={B: 1}, joins={C: 2}, length=3)
    env = ss.wrap(world, ss.BlackDeath())
    assert shown(env, A) == [[1], [2], [3], [4]]
    assert shown(env, B) == [[11], [12], [0], [0]]
    assert shown(env, C) == [[0], [0], [23], [24]]
    turns = play(env, 0)
    assert totals(turns) == {A: 3, B: 1, C: 2}
    assert [turns[agent][-1][2:4] for agent in (A, B)] == [(False, True), (True, True)]
    assert [who for who, _ in world.received] == [A, B, A, A, C]
    assert env.agents == []


@both_apis
def test_an_absent_agents_mask_allows_one_action(api):
    env = ss.wrap(WORLDS[api](masked(3), Discrete(3), deaths={B: 1}, length=3), ss.BlackDeath())
    assert play(env)[B][2].obs["action_mask"].tolist() == [1, 0, 0]


def test_aec_matches_parallel_on_random_scripts():
    for seed in range(200):
        script, _ = random_script(seed)
        aec = ss.wrap(AECWorld(pay=pay, **script), ss.BlackDeath())
        parallel = ss.wrap(ParallelWorld(pay=pay, **script), ss.BlackDeath())
        turns, expected = play(aec, 0), play(parallel, 0)
        assert totals(turns) == totals(expected)
        assert {a: t[-1][2:4] for a, t in turns.items()} == {
            a: t[-1][2:4] for a, t in expected.items()
        }
        if not script["joins"]:
            np.testing.assert_equal(play(aec_to_parallel(aec), 0), expected, f"seed {seed}")
        if seed % 5 == 0:
            api_test(aec, 30)

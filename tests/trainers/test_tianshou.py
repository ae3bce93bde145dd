import numpy as np
import pytest
from gymnasium.spaces import Discrete

import supersuit_ng as ss
from tests.envs import WORLDS, A, B, always
from tests.helpers import both_apis, require
from tests.trainers.worlds import info_mask

pytestmark = pytest.mark.trainer


@pytest.fixture(autouse=True)
def tianshou():
    return require("tianshou")


def episode(env):
    env.reset(seed=0)
    steps = [env.step(np.array(1))]
    while not any(steps[-1][2:4]):
        steps.append(env.step(np.array(1)))
    return steps


@both_apis
@pytest.mark.parametrize(
    ("deaths", "ending"), [({A: 1}, (False, True)), ({A: 3}, (False, True)), ({A: 1, B: 3}, (1, 0))]
)
def test_the_episode_ends_with_the_last_agent(api, deaths, ending):
    steps = episode(ss.to_tianshou(WORLDS[api](deaths=deaths, length=3)))
    assert (len(steps), *steps[-1][2:4]) == (6, *ending)
    assert np.sum([step[1] for step in steps], axis=0).tolist() == [deaths[A], 3]


@both_apis
def test_masks_come_from_the_info_too(api):
    env = ss.to_tianshou(WORLDS[api](None, Discrete(4), info=info_mask))
    assert env.reset()[0]["mask"] == [False, True, True, True]
    assert [env.step(1)[0]["mask"] for _ in range(2)][-1] == [True, False, True, True]


@both_apis
def test_refusals(api):
    with pytest.raises(ValueError, match=r"ss.rollout.*ss.freeze"):
        ss.to_tianshou(learning := ss.wrap(WORLDS[api](length=3), ss.NormalizeObservation()))
    ss.rollout(learning)
    ss.freeze(learning)
    assert ss.to_tianshou(learning).reset(seed=0)[0]["obs"] < 0
    with pytest.raises(ValueError, match=f"agent '{A}' got the reward inf"):
        episode(ss.to_tianshou(WORLDS[api](pay=np.inf)))
    env = ss.to_tianshou(WORLDS[api](Discrete(2), show=always(0), deaths={B: 1}, length=3))
    with pytest.raises(ValueError, match="sees the blank"):
        episode(env), episode(env)


@both_apis
@pytest.mark.parametrize(
    ("last", "shown"), [([0, 1, 1], [0, 1, 1]), ([0, 0, 0], [1, 1, 0]), (None, [1, 1, 0])]
)
def test_a_truncation_has_the_last_mask_or_else_the_one_before(api, last, shown):
    def info(world, agent):
        mask = last if world.t else [1, 1, 0]
        return {} if mask is None else {"action_mask": np.int8(mask)}

    env = ss.to_tianshou(WORLDS[api](None, Discrete(3), length=1, info=info))
    obs, _, terminated, truncated, _ = episode(env)[-1]
    assert (obs["mask"], terminated, truncated) == (shown, False, True)

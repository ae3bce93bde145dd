import numpy as np
import pytest
from gymnasium.spaces import Discrete

import supersuit_ng as ss
from tests.churn import Churn
from tests.envs import WORLDS, A, B, C, box, masked
from tests.helpers import both_apis, play, totals
from tests.real_envs import GENERATED, generated, run_ecosystem_tests


def in_slots(name, n=40):
    space = masked(10, box(0, 1, (50,))) if "mask_obs" in name else box(0, 1, (50,))
    return ss.wrap(generated(name), ss.TimeLimit(10), ss.AgentSlots(n, space, Discrete(10)))


@pytest.mark.parametrize("name", GENERATED)
def test_generated_agents_pass_the_ecosystems_tests(name):
    run_ecosystem_tests(lambda: in_slots(name), 30)


@pytest.mark.parametrize("name", ["env_v0", "parallel_v0"])
def test_each_occupant_earns_what_it_would_have(name):
    turns = play(in_slots(name), 0, seed=3)
    assert list(turns) == [f"slot_{i}" for i in range(len(turns))]
    by_occupant = {sequence[0].info["occupant"]: sequence for sequence in turns.values()}
    assert totals(by_occupant) == totals(
        play(ss.wrap(generated(name), ss.TimeLimit(10)), 0, seed=3)
    )


@both_apis
def test_no_slot_is_used_twice(api):
    def world():
        return WORLDS[api](agents=[A, B, C], deaths={B: 1}, joins={C: 2}, length=3)

    turns = play(ss.wrap(world(), ss.AgentSlots(3)))
    assert [(seen.obs[0], seen.info["occupant"]) for seen in turns["slot_2"]] == [(23, C), (24, C)]
    with pytest.raises(ValueError, match="n=2"):
        play(ss.wrap(world(), ss.AgentSlots(2)))


def test_spaces_are_taken_from_the_first_agent_and_must_then_be_equal():
    assert ss.wrap(Churn(), ss.AgentSlots(3)).observation_space("slot_2") == box()
    with pytest.raises(ValueError, match="observation_space="):
        ss.wrap(generated("parallel_v0"), ss.AgentSlots(9)).reset(seed=1)


def test_an_open_population_vectorises(anywhere):
    result = ss.rollout(anywhere(lambda: in_slots("parallel_v0"), 2), num_episodes=3)
    assert (
        np.sum(list(result.returns.values()), axis=0).tolist()
        == result.lengths.tolist()
        == [10] * 3
    )

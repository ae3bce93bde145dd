"""Episode returns are the env's own, whatever stands round `EpisodeStatistics`."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from mpe2 import simple_spread_v4, simple_tag_v4
from pettingzoo.test.example_envs import generated_agents_parallel_v0

import supersuit_ng as ss
from supersuit_ng.vector.shard.ledger import Ledger
from tests.envs import GymWorld

A, COUNT = "agent_0", ss.EpisodeStatistics


def assert_raw_returns_are_those_of(plain, counted):
    result, expected = ss.rollout(counted, None, 4, seed=0), ss.rollout(plain, None, 4, seed=0)
    assert any(returns.any() for returns in expected.returns.values())
    for agent, returns in expected.returns.items():
        np.testing.assert_allclose(result.raw_returns[agent], returns, rtol=1e-6)
    assert result.rewards_changed_by == []


@pytest.mark.sampled(6)
@pytest.mark.parametrize("make", [simple_spread_v4.parallel_env, simple_spread_v4.env])
@pytest.mark.parametrize(
    "steps",
    [
        [COUNT(), ss.NormalizeReward(), COUNT()],
        [COUNT(), ss.TimeLimit(99), ss.ScaleReward(0.1), COUNT()],
        [COUNT(agents=[A]), COUNT(agents=["agent_1", "agent_2"]), ss.ScaleReward(0.1)],
        [COUNT(agents=[A]), ss.ScaleReward(0.1, agents=[A])],
    ],
)
def test_the_innermost_counts(make, steps):
    assert_raw_returns_are_those_of(make, lambda: ss.wrap(make(), *steps))


def test_agents_that_nothing_counts_are_warned_of():
    env = ss.wrap(simple_spread_v4.parallel_env(), COUNT(agents=[A]), ss.ScaleReward(0.1))
    assert ss.rollout(env, None, 1).rewards_changed_by == ["ScaleReward"]


@pytest.mark.sampled(4)
@pytest.mark.parametrize("make", [simple_tag_v4.parallel_env, simple_tag_v4.env])
@pytest.mark.parametrize("limit", [20, 99])
def test_single_agent_gets_its_own_seats(make, limit):
    def seated(*steps):
        env = ss.wrap(make(num_adversaries=12), *steps)
        return ss.wrap(ss.single_agent(env, "adversary_0"), ss.TimeLimit(limit))

    # Modifiers further in shift the opponents' random stream, so both have as many.
    assert_raw_returns_are_those_of(
        lambda: seated(ss.ScaleReward(1), ss.ScaleReward(1)),
        lambda: seated(COUNT(), ss.ScaleReward(0.1)),
    )


def test_slots_get_their_occupants():
    def slotted(*steps):
        slots = ss.AgentSlots(40, Box(0, 1, (50,)), Discrete(10))
        return ss.wrap(generated_agents_parallel_v0.parallel_env(), *steps, slots, ss.TimeLimit(20))

    assert_raw_returns_are_those_of(slotted, lambda: slotted(COUNT(), ss.ScaleReward(0.1)))


@pytest.mark.parametrize("own", [{"id": 1}, {"r": 100}])
def test_an_envs_own_episode_info_is_not_counted(own):
    class Reporting(GymWorld):
        def step(self, action):
            return *super().step(action)[:4], {"episode": own}

    assert_raw_returns_are_those_of(GymWorld, lambda: ss.wrap(Reporting(), COUNT()))


def test_a_step_is_not_counted_again_after_ctrl_c(monkeypatch):
    count = Ledger.add

    def interrupted(*args):
        count(*args)
        raise KeyboardInterrupt

    with ss.vectorize(GymWorld, 1) as venv:
        venv.reset(seed=0)
        venv.send({A: [0]})
        with monkeypatch.context() as patch:
            patch.setattr(Ledger, "add", interrupted)
            with pytest.raises(KeyboardInterrupt):
                venv.recv()
        with pytest.raises(RuntimeError, match="was interrupted"):
            venv.recv()
        with pytest.raises(RuntimeError, match="reset"):
            venv.step({A: [0]})

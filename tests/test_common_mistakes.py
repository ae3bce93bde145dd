"""What newcomers get wrong first gives an error that says what to write."""

import gymnasium
import numpy as np
import pytest
from mpe2 import simple_tag_v4

import supersuit_ng as ss


def tag(*steps):
    return ss.wrap(simple_tag_v4.parallel_env(), *steps)


def predict(obs, state=None):
    """As in Stable-Baselines3."""
    return np.zeros(obs.shape[:-1], int), state


@pytest.mark.parametrize("kind", [ss.Flatten, ss.FrameStack, ss.FrameSkip, ss.BlackDeath])
@pytest.mark.parametrize("make", [tag, simple_tag_v4.env, lambda: gymnasium.make("CartPole-v1")])
def test_a_wrapper_called_as_in_gymnasium(kind, make):
    with pytest.raises(TypeError, match=rf"Write ss.wrap\(env, ss.{kind.__name__}\("):
        kind(make())


def test_a_users_modifier_may_still_take_an_env():
    class Sized(ss.Modifier):
        def __init__(self, env):
            self.count = len(env.possible_agents)

    assert Sized(tag()).count == 4


@pytest.mark.parametrize("policy", [predict, lambda obs, agent: predict(obs)])
def test_an_opponent_that_returns_its_state_too(policy):
    with pytest.raises(ValueError, match="policy for 'agent_0' returned the pair"):
        ss.rollout(tag(ss.Opponents({"agent": policy})), num_episodes=1)


def test_a_rollouts_policy_that_returns_its_state_too():
    with pytest.raises(ValueError, match="policy for 'adversary_0' returned the pair"):
        ss.rollout(tag(), lambda obs: {a: predict(own) for a, own in obs.items()}, num_episodes=1)


def test_policies_by_type_without_groups():
    result = ss.rollout(tag(), {"adversary": "random", "agent": "random"}, num_episodes=1)
    assert result.lengths.tolist() == [25]


def test_numbers_may_be_zero_dimensional_arrays():
    assert ss.FrameStack(np.array(3)).size == 3
    assert ss.ScaleReward(np.array(0.5)).scale == 0.5

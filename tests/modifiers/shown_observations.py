"""What an agent is shown through a wrapper."""

import supersuit_ng as ss
from tests.envs import A, ParallelWorld, always
from tests.helpers import first


def through(step, obs, space, agent=A):
    env = ss.wrap(ParallelWorld(space, show=always(obs)), step)
    result = first(env, agent)
    assert result in env.observation_space(agent)
    return result

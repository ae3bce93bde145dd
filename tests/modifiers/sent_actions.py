"""What an env receives through a wrapper."""

from tests.envs import A, world_in
from tests.helpers import play


def received(env, policy, agent=A):
    play(env, policy)
    return [action for who, action in world_in(env).received if who == agent]


def the_step_number(agent, seen):
    return seen.info["t"]

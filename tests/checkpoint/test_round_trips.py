"""Random stacks go through a config, a checkpoint, a deep copy and a `Preprocessor`."""

import copy
import json

import numpy as np
import pytest

import supersuit_ng as ss
from tests.catalogue import ENTRIES, doubled_box, halved, same
from tests.envs import A, B, C, ParallelWorld, box, scrambled, uneven_pay
from tests.helpers import assert_same, play

FUNCTIONS = halved, same, doubled_box
STEPS = [
    entry.step
    for entry in ENTRIES.values()
    if entry.fits("finite box_action agents roster alike")
    and isinstance(entry.step, ss.BatchModifier | ss.Modifier)
]


def world():
    spaces = box(2, 9, (4,)), box(1, 3, (2,))
    return ParallelWorld(*spaces, agents=(A, B, C), show=scrambled, pay=uneven_pay, length=7)


def random_stack(rng):
    """Steps that don't fit the spaces of those before them are passed over."""
    steps = []
    while len(steps) < 5:
        step = STEPS[rng.integers(len(STEPS))]
        try:
            ss.wrap(world(), steps, step)
        except ValueError:
            continue
        steps.append(step)
    return steps


@pytest.mark.parametrize("seed", range(25))
def test_each_gives_what_the_env_gives(seed, tmp_path):
    env = ss.wrap(world(), random_stack(np.random.default_rng(seed)))
    play(env, seed=1)
    ss.freeze(env)
    ss.save_state(env, path := tmp_path / "state.npz")
    config = json.loads(json.dumps(ss.to_config(env)))
    rebuilt = ss.wrap(world(), ss.from_config(config, FUNCTIONS))
    ss.load_state(rebuilt, path)
    ss.freeze(rebuilt)
    bare = world()
    robot = ss.Preprocessor(path, bare.observation_spaces, bare.action_spaces, FUNCTIONS, skip=[])

    observations = env.reset(seed=seed)[0]
    assert_same(rebuilt.reset(seed=seed)[0], observations)
    assert_same(robot.reset(bare.reset(seed=seed)[0], seed), observations)
    while env.agents:
        actions = {agent: env.action_space(agent).sample() for agent in env.agents}
        twin = copy.deepcopy(env)
        result = env.step(actions)
        assert_same(twin.step(actions), result)
        assert_same(rebuilt.step(actions), result)
        assert_same(robot.observe(*bare.step(robot.act(actions))[:2]), result[0])
    assert_same(bare.received, env.unwrapped.received)

"""The same wrappers inside each env and on the vector env, and how to compare the two."""

import dataclasses
from functools import partial

import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiDiscrete, Tuple

import supersuit_ng as ss
from supersuit_ng.spaces.masks import random_action
from supersuit_ng.spaces.objects import stack_entries
from tests.catalogue import ENTRIES
from tests.envs import (
    WORLDS,
    A,
    B,
    C,
    box,
    masked,
    uneven_pay,
    varied,
)
from tests.helpers import assert_same

AGENTS = [A, B, C, "red_1"]


VECTOR = box(-3, 9, (3,))


def info_mask(world, agent):
    return {"action_mask": (np.arange(4) != 1 + world.t % 3).astype(np.int8)}


SETTINGS = {
    "vector": ({"obs_space": VECTOR, "act_space": box(-1, 1, (2,))}, "box_action alike"),
    "image": ({"obs_space": box(0, 255, (6, 5, 3), np.uint8)}, "image alike"),
    "mask": ({"obs_space": masked(4, box(0, 9, (2, 3), np.int32))}, "mask alike"),
    "info mask": ({"obs_space": VECTOR, "info": info_mask}, "info_mask alike"),
    "nested": (
        {
            "obs_space": Dict(a=Tuple([VECTOR, Discrete(3, start=1)]), b=box(0, 5, (2,))),
            "act_space": Dict(x=MultiDiscrete([2, 3]), y=Discrete(2)),
        },
        "alike",
    ),
    "unequal": (
        {
            "obs_space": {agent: box(0, 5, (2 + ("red" in agent),)) for agent in AGENTS},
            "act_space": {agent: Discrete(3 + ("red" in agent)) for agent in AGENTS},
        },
        "",
    ),
}


def world(api, name, env_id=0):
    usual = {"act_space": Discrete(4), "show": varied, "pay": uneven_pay, "length": 4 + env_id}
    events = {"agents": AGENTS, "deaths": {B: 2 + env_id % 2}, "joins": {"red_1": 1 + env_id % 2}}
    settings = usual | events | SETTINGS[name][0]
    return WORLDS[api](settings.pop("obs_space"), settings.pop("act_space"), **settings)


def vectorized(api, makers, **options):
    return (ss.vectorize_turns if api == "AEC" else ss.vectorize)(makers, **options)


def in_and_outside(api, make_world, steps, count=3, **options):
    def wrapped(env_id):
        return ss.wrap(make_world(env_id), steps)

    inside = vectorized(api, [partial(wrapped, i) for i in range(count)], **options)
    bare = vectorized(api, [partial(make_world, i) for i in range(count)], **options)
    return inside, ss.wrap(bare, steps)


def plain(result):
    """Every field but the returns, which without `EpisodeStatistics` are the inner env's."""
    if isinstance(result, tuple):
        return [*result[:-1], plain(result[-1])]
    return {k: v for k, v in dataclasses.asdict(result).items() if k != "episode_returns"}


def random_actions(venv, count, rng):
    def batch(space):
        return stack_entries(space, [random_action(space, None, rng) for _ in range(count)])

    if isinstance(venv, ss.TurnVectorEnv):
        return batch(venv.action_space())
    return {agent: batch(venv.action_space(agent)) for agent in venv.possible_agents}


def run(venv, steps=None):
    """Steps of all envs and of some, with resets on the way. Gives all that came back."""
    rng = np.random.default_rng(0)
    results = [venv.reset(seed=0)]
    is_turns = isinstance(venv, ss.TurnVectorEnv)
    for time in range(steps or (36 if is_turns else 13)):
        env_ids = list(range(venv.num_envs)) if time % 4 else [venv.num_envs - 1, 0]
        result = venv.step(random_actions(venv, len(env_ids), rng), env_ids)
        results += [result, venv.last()] if time % 5 == 0 else [result]
        is_over = (result if is_turns else result[4]).episode_over
        if venv.autoreset == "Disabled" and is_over.any():
            results.append(venv.reset(env_ids=np.compress(is_over, env_ids)))
        if time == 9:
            results.append(venv.reset(seed=5, env_ids=[1]))
    received = venv.apply(lambda env: getattr(env.unwrapped, "world", env.unwrapped).received)
    return list(map(plain, results)), received


def assert_alike(inside, outside):
    for key in inside.possible_agents:
        assert inside.observation_space(key) == outside.observation_space(key)
        assert inside.action_space(key) == outside.action_space(key)
    assert_same(run(inside), run(outside))


WITHOUT_AN_ENV = {
    name: entry
    for name, entry in ENTRIES.items()
    if isinstance(entry.step, (ss.Modifier, ss.BatchModifier, ss.JointModifier))
    and "render" not in entry.needs
}


WITHOUT_STATISTICS = {name: entry for name, entry in WITHOUT_AN_ENV.items() if not entry.learns}


def can_take(api, name, entry):
    offers = f"finite {SETTINGS[name][1]} roster {'' if api == 'Gymnasium' else 'agents state'}"
    is_unequal_alone = name == "unequal" and api != "Parallel"
    return entry.fits(offers) and not is_unequal_alone

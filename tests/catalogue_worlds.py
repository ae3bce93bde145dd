"""A world that fits each wrapper of the catalogue, and the parameters to run over them."""

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, Tuple

import supersuit_ng as ss
from supersuit_ng.spaces.tree import leaves, part_at
from tests.catalogue import ENTRIES
from tests.envs import WORLDS, A, B, C, box, masked, scrambled


def over(condition=lambda entry: True, apis=WORLDS):
    cases = [
        pytest.param(entry, api, id=f"{name}-{api}")
        for name, entry in ENTRIES.items()
        for api in apis
        if condition(entry) and not (api == "Gymnasium" and "agents" in entry.needs)
    ]
    return pytest.mark.parametrize(("entry", "api"), cases)


def pay(agent, t):
    return t + len(agent) / 4


def build(entry, api, nested=False, step=None, kind=None, **settings):
    """A world that fits: with a death, a latecomer, and spaces that lack zero."""
    space = box(3, 200, (6, 4, 3), np.uint8) if "image" in entry.needs else box(2, 9, (4,))
    actions = box(1, 3, (2,)) if "box_action" in entry.needs else Discrete(4, start=1)
    if nested:
        space = masked(4, Dict(inner=Tuple([space]), other=Discrete(3, start=2)))
        actions = Discrete(4, start=1)
    elif "mask" in entry.needs.split():
        space = masked(4, space)
    if "info_mask" in entry.needs:
        settings["info"] = info_mask
    script = {"agents": (A, B, C), "deaths": {B: 4}, "joins": {C: 2}, "length": 9, "pay": pay}
    if "bot" in entry.needs:
        script["agents"] = (A, B, "red_1", C)
    world = (kind or WORLDS[api])(space, actions, **{"show": scrambled, **script, **settings})
    return ss.wrap(world, step or entry.step)


def info_mask(world, agent):
    return {"action_mask": (np.arange(4) != 1 + world.t % 3).astype(np.int8)}


def assert_member(space, value):
    assert space.contains(value), f"{value} not in {space}"
    for path, leaf in leaves(space):
        assert part_at(value, path).dtype == leaf.dtype

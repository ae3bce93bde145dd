"""Masks in every form and place: obeyed, padded and passed on."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from pettingzoo.utils.conversions import aec_to_parallel

import supersuit_ng as ss
from tests.envs import (
    WORLDS,
    A,
    AECWorld,
    B,
    ParallelWorld,
    box,
    masked,
    scrambled,
    world_in,
)
from tests.helpers import assert_same, both_apis, every_api, play


def only(index, size):
    return (np.arange(size) == index).astype(np.int8)


def space_for(mask):
    if isinstance(mask, dict):
        return Dict({key: space_for(part) for key, part in mask.items()})
    return (
        Tuple(map(space_for, mask)) if isinstance(mask, tuple) else Box(0, 2, mask.shape, np.int8)
    )


# An action space, a mask that leaves one action, that action, and the flat mask.
FORMS = {
    "Dict": (
        Dict(a=Discrete(3), b=Discrete(2)),
        {"b": only(1, 2), "a": only(2, 3)},
        {"a": 2, "b": 1},
        [0, 0, 1, 0, 1],
    ),
    "Tuple": (
        Tuple([Discrete(3), MultiBinary(1)]),
        (only(2, 3), np.int8([1])),
        (2, [1]),
        [0, 0, 1, 0, 1],
    ),
    "tuple of dimensions": (
        MultiDiscrete([3, 2]),
        (only(2, 3), only(1, 2)),
        [2, 1],
        [0, 0, 1, 0, 1],
    ),
    "flat dimensions": (MultiDiscrete([3, 2]), np.int8([0, 0, 1, 0, 1]), [2, 1], [0, 0, 1, 0, 1]),
    "two axes": (
        MultiDiscrete([[3], [2]]),
        ((only(2, 3),), (only(1, 2),)),
        [[2], [1]],
        [0, 0, 1, 0, 1],
    ),
    "MultiBinary": (MultiBinary(2), np.int8([1, 0]), [1, 0], [0, 1, 1, 0]),
    "flat MultiBinary": (MultiBinary(2), np.int8([0, 1, 1, 0]), [1, 0], [0, 1, 1, 0]),
}
every_form = pytest.mark.parametrize("form", FORMS)
every_place = pytest.mark.parametrize("place", ["observation", "info", "method"])


def masked_world(api, form, place, **settings):
    actions, mask, *_ = FORMS[form]
    settings["length"] = 6
    if place == "observation":
        space = Dict(observation=box(), action_mask=space_for(mask))
        obs = {"observation": np.float32([1]), "action_mask": mask}
        return WORLDS[api](space, actions, show=lambda *_: obs, **settings)
    if place == "info":
        return WORLDS[api](None, actions, info=lambda *_: {"action_mask": mask}, **settings)
    return type("Masked", (WORLDS[api],), {"action_masks": lambda self, agent=None: mask})(
        None, actions, **settings
    )


def assert_only_legal_moves(env, form):
    received = [action for _, action in world_in(env).received]
    assert received
    np.testing.assert_equal(received, [FORMS[form][2]] * len(received))


def grown(space):
    if isinstance(space, Dict):
        return Dict({key: grown(part) for key, part in space.items()})
    if isinstance(space, Tuple):
        return Tuple(map(grown, space))
    if isinstance(space, Discrete):
        return Discrete(space.n + 2, start=-1)
    return (
        MultiBinary(4)
        if isinstance(space, MultiBinary)
        else MultiDiscrete(np.pad(space.nvec + 1, (0, 1), constant_values=3))
    )


@pytest.mark.sampled(3)
@every_api
@every_form
@every_place
@pytest.mark.parametrize("stack", ["bare", "padded", "flattened", "no-ops", "moved"])
def test_random_play_obeys(api, form, place, stack):
    move = (
        [ss.MaskToInfo(), ss.MaskToObservation()]
        if place == "observation"
        else [ss.MaskToObservation()]
    )
    steps = {
        "bare": [],
        "padded": [ss.PadActions(grown(FORMS[form][0])), ss.CheckSpaces()],
        "flattened": [ss.FlattenAction(), ss.CheckSpaces()],
        "no-ops": [ss.NoopReset(3), ss.FrameSkip(2)],
        "moved": [*move, ss.CheckSpaces()],
    }[stack]
    env = ss.wrap(masked_world(api, form, place), steps)
    ss.rollout(env, num_episodes=1)
    assert_only_legal_moves(env, form)


@both_apis
@every_form
@every_place
def test_opponents_obey_and_single_agent_passes_the_mask_on(api, form, place):
    env = ss.single_agent(masked_world(api, form, place), A)
    env.reset(seed=0)
    assert env.action_masks().astype(int).tolist() == FORMS[form][3]
    ss.rollout(env, num_episodes=1)
    assert_only_legal_moves(env.env, form)


@every_api
@every_form
@every_place
def test_a_forbidden_action_is_not_repeated(api, form, place):
    space, _, legal, _ = FORMS[form]
    world = masked_world(api, form, place, agents=[A])
    illegal = ss.NoopReset().noop(A, space)
    moves = iter([illegal, *[legal] * 9])
    play(ss.wrap(world, ss.StickyAction(0.99), ss.FrameSkip(3)), lambda *_: next(moves))
    del world_in(world).received[0]
    assert_only_legal_moves(world, form)


@every_form
@every_place
@pytest.mark.parametrize("step", [[], ss.BlackDeath()])
def test_an_absent_agent_has_only_the_first_action(form, place, step):
    venv = ss.vectorize(
        lambda: ss.wrap(masked_world("Parallel", form, place, joins={B: 3}), step), 1
    )
    masks = venv.reset()[1].action_masks

    def flat(mask):
        parts = (
            mask.values() if isinstance(mask, dict) else mask if isinstance(mask, tuple) else [mask]
        )
        return np.hstack(list(parts))[0].astype(int).tolist()

    assert flat(masks[A]) == FORMS[form][3]
    assert flat(masks[B]) == ([1, 0, 1, 0] if "Binary" in form else [1, 0, 0, 1, 0])


@pytest.mark.parametrize(
    "method",
    [
        lambda self: {A: [1, 0], B: [0, 1]},
        lambda self: np.eye(2),
        lambda self: [True, False, False, True],
        lambda self, agent: [agent == A, agent == B],
    ],
)
def test_a_parallel_envs_method_in_any_form(method):
    world = type("Masked", (ParallelWorld,), {"action_masks": method})(None, Discrete(2))
    env = ss.wrap(world, ss.AgentSlots(2, action_space=Discrete(3)))
    masks = ss.vectorize(lambda: env, 1).reset()[1].action_masks
    np.testing.assert_equal(masks, {"slot_0": [[1, 0, 0]], "slot_1": [[0, 1, 0]]})
    assert env.action_masks("slot_1").tolist() == [False, True, False]


@pytest.mark.parametrize("api", ["AEC", "Gymnasium"])
def test_the_method_itself_is_padded(api):
    env = ss.wrap(
        masked_world(api, "flat dimensions", "method"), ss.PadActions(MultiDiscrete([3, 3]))
    )
    env.reset()
    assert env.action_masks().astype(int).tolist() == [0, 0, 1, 0, 1, 0]


def test_a_method_that_is_not_implemented_and_a_property_are_no_masks():
    def abstract(self):
        raise NotImplementedError

    unmasked = type("Masked", (ParallelWorld,), {"action_masks": abstract})
    assert ss.vectorize(unmasked, 1).reset()[1].action_masks[A].all()
    valued = type("Masked", (ParallelWorld,), {"action_masks": property(lambda self: self.agents)})
    assert ss.vectorize(lambda: ss.flatten_v0(valued()), 1).reset()[1].action_masks[A].all()


def test_a_method_for_all_agents_is_called_once_a_step():
    calls = []

    def masks(self):
        calls.append(self.t)
        return dict.fromkeys(self.agents, (self.t < 2, 1))

    world = type("Masked", (ParallelWorld,), {"action_masks": masks})(None, Discrete(2))
    env = ss.wrap(world, ss.FrameSkip(9))
    env.reset()
    assert (env.step({A: 0, B: 0})[1][A], calls) == (2, [1, 2])


def test_one_mask_for_all_stays_one_and_padding_with_zeros_is_fine():
    world = type("Masked", (ParallelWorld,), {"action_masks": lambda self: [0, 1, 0]})
    env = ss.wrap(world(None, Discrete(3)), ss.Opponents({B: "random"}))
    env.reset()
    assert env.action_masks().tolist() == [False, True, False]
    world = ParallelWorld(None, Discrete(3), info=lambda *_: {"action_mask": [0, 1, 0, 0]})
    assert ss.vectorize(world, 1).reset()[1].action_masks[A].tolist() == [[False, True, False]]


def test_a_turn_observes_only_the_agents_that_are_asked_for():
    world = masked_world("AEC", "Dict", "observation", agents=[f"p_{i}" for i in range(50)])
    env = ss.wrap(world, ss.MaskToInfo(), ss.TimeLimit(9), ss.AgentSlots(50), ss.BlackDeath())
    env.reset()
    world.looks = 0
    env.last()
    env.step(FORMS["Dict"][2])
    assert world.looks == 1


def with_foreign_mask(key, mask_space, actions=3):
    space = Dict({"obs": box(shape=(2,)), key: mask_space})

    def show(world, agent):
        mask = only(world.t % 3, mask_space.shape[0]).astype(mask_space.dtype)
        return {"obs": np.float32([world.t, 1]), key: mask}

    return ParallelWorld(space, Discrete(actions), show=show, length=4)


@pytest.mark.parametrize(
    ("key", "space"),
    [
        ("mask", MultiBinary(3)),
        ("avail_actions", box(0, 1, (3,))),
        ("mask", box(-np.inf, np.inf, (3,))),
    ],
)
@pytest.mark.parametrize(
    "step",
    [
        ss.NormalizeObservation(),
        ss.FrameStack(2),
        ss.DelayObservation(1),
        ss.ObservationNoise(1),
        ss.AgentIndicator(),
        ss.Flatten(),
    ],
)
def test_a_mask_under_another_librarys_key_is_left_alone(key, space, step):
    turns = play(ss.wrap(with_foreign_mask(key, space), step))[A]
    assert [seen.obs[key].tolist() for seen in turns] == [only(t % 3, 3).tolist() for t in range(5)]


def test_a_mask_under_another_librarys_key_is_padded_with_the_actions():
    env = ss.wrap(with_foreign_mask("mask", MultiBinary(3)), ss.PadActions(Discrete(4)))
    obs = env.reset()[0][A]
    assert obs in env.observation_space(A)
    assert obs["mask"].tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("space", "actions", "keys"),
    [(MultiBinary(3), 4, None), (box(0, 2, (3,)), 3, None), (MultiBinary(3), 3, ["mask"])],
)
def test_a_part_named_mask_is_stacked_if_it_is_no_action_mask_or_is_asked_for(space, actions, keys):
    env = ss.wrap(with_foreign_mask("mask", space, actions), ss.FrameStack(2, keys=keys))
    assert env.reset()[0][A]["mask"].shape == (6,)


BY_METHOD = {
    "a dict": ({A: [1, 0], B: [0, 1]}, {A: [1, 0, 0], B: [0, 1, 0]}),
    "rows": (np.eye(2), [[1, 0, 0], [0, 1, 0]]),
    "joined": ([1, 0, 0, 1], [1, 0, 0, 0, 1, 0]),
}


@pytest.mark.parametrize("form", BY_METHOD)
def test_a_method_for_all_agents_keeps_its_form(form):
    inner, outer = BY_METHOD[form]
    world = type("Masked", (ParallelWorld,), {"action_masks": lambda self: inner})
    env = ss.wrap(world(None, Discrete(2)), ss.PadActions(Discrete(3)))
    env.reset()
    np.testing.assert_equal(env.action_masks(), outer)


def test_a_wrapped_vector_env_of_turns_flattens_the_masks_of_a_method():
    venv = ss.vectorize_turns(lambda: masked_world("AEC", "Dict", "method"), 2)
    masks = ss.wrap(venv, ss.FlattenAction()).reset().action_masks
    env = ss.wrap(masked_world("AEC", "Dict", "method"), ss.FlattenAction())
    env.reset()
    np.testing.assert_equal(masks, [env.action_masks()] * 2)


@pytest.mark.parametrize("place", ["observation", "info"])
def test_an_agent_that_dies_in_the_noops_is_allowed_one_action(place):
    world = masked_world("Parallel", "Dict", place, deaths={B: 1})
    env = ss.wrap(world, ss.NoopReset(1, noop_action=FORMS["Dict"][2]))
    obs, infos = env.reset(seed=0)
    mask = (obs if place == "observation" else infos)[B]["action_mask"]
    np.testing.assert_equal(mask, {"a": only(0, 3), "b": only(0, 2)})


def test_a_newborn_in_a_skip_plays_a_legal_action_if_the_default_is_forbidden():
    world = masked_world("Parallel", "Dict", "info", joins={B: 1})
    ss.rollout(ss.wrap(world, ss.FrameSkip(3, default_action={"a": 0, "b": 0})), num_episodes=1)
    assert_only_legal_moves(world, "Dict")


def test_masks_move_both_ways_and_stay_current_out_of_turn():
    def world():
        return AECWorld(masked(4), Discrete(4), show=scrambled, length=5)

    expected = play(world())
    moved = play(aec_to_parallel(ss.wrap(world(), ss.MaskToInfo())))
    for ours, theirs in zip(moved[B], expected[B], strict=True):
        assert_same({"observation": ours.obs, "action_mask": ours.info["action_mask"]}, theirs.obs)
    assert_same(play(ss.wrap(world(), ss.MaskToInfo(), ss.MaskToObservation())), expected)
    with pytest.raises(ValueError, match="no action_mask"):
        play(ss.wrap(AECWorld(), ss.MaskToObservation()))

"""The eight rules of docs/api/modifiers.md, for every wrapper on every API."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Sequence, Text
from pettingzoo.utils.conversions import aec_to_parallel

import supersuit_ng as ss
from supersuit_ng.spaces.tree import leaves, map_leaves, part_at
from supersuit_ng.wrappers.flow.base import FlowWrapper
from tests.catalogue import ENTRIES
from tests.catalogue_worlds import assert_member, build, over
from tests.envs import WORLDS, A, B, ParallelWorld, box, scrambled, world_in
from tests.helpers import (
    assert_same,
    copies_in,
    legal_moves,
    mask_in,
    play,
    run_python,
    space_of,
    totals,
)


def is_modifier(entry):
    return isinstance(entry.step, (ss.Modifier, ss.BatchModifier)) and not is_joint(entry)


def acts_on_leaves(entry):
    return hasattr(entry.step, "fits") and type(entry.step).fits is not ss.LeafModifier.fits


def is_joint(entry):
    return getattr(entry.step, "sees_all_agents", False)


def test_every_wrapper_is_in_the_catalogue():
    kinds = (ss.Modifier, ss.BatchModifier, ss.JointModifier, FlowWrapper)
    public = {
        n for n in ss.__all__ if isinstance(c := getattr(ss, n), type) and issubclass(c, kinds)
    }
    wrappers = {name for name in public if not name.endswith("Modifier")}
    assert wrappers == {entry.name for entry in ENTRIES.values()}


@over()
def test_1_values_lie_in_their_spaces(entry, api):
    env = build(entry, api)
    for seed in (0, None):
        play(
            env,
            None,
            seed,
            lambda a, seen: assert_member(space_of(env, "observation", a), seen.obs),
        )
        world = world_in(env)
        assert world.received
        for agent, action in world.received:
            assert_member(world.action_space(agent), action)


class OneBuffer:
    """Shows all of an agent's observations in one array, which others may only read."""

    def __init__(self):
        self.buffers = {}

    def __call__(self, world, agent):
        obs = scrambled(world, agent)
        buffers = self.buffers.setdefault(agent, obs)
        for path, _ in leaves(world.observation_space(agent)):
            buffer = part_at(buffers, path)
            buffer.setflags(write=True)
            buffer[...] = part_at(obs, path)
            buffer.setflags(write=False)
        return buffers


@over()
def test_2_an_env_that_reuses_its_arrays_changes_nothing(entry, api):
    kept = []
    env = build(entry, api, show=OneBuffer())
    turns = play(env, watch=lambda agent, seen: kept.append((seen.obs, copy.deepcopy(seen.obs))))
    assert_same(turns, play(build(entry, api)))
    if entry.changes == "observations":
        assert_same(*zip(*kept, strict=True))


@over()
def test_2_a_caller_who_writes_into_its_arrays_changes_nothing(entry, api):
    env, clean = build(entry, api), build(entry, api)
    choose, sent = legal_moves(env), {}

    def scribble(array):
        if isinstance(array, np.ndarray):
            array.fill(0)

    def policy(agent, seen):
        scribble(sent.get(agent))
        sent[agent] = choose(agent, seen)
        return sent[agent]

    assert_same(
        play(env, policy, watch=lambda _, seen: map_leaves(scribble, seen.obs)), play(clean)
    )
    assert_same(world_in(env).received, world_in(clean).received)


@over()
def test_2_the_envs_infos_are_not_written_to(entry, api):
    env, given = build(entry, api), []
    world, info = world_in(env), world_in(env).info

    def recorded(agent):
        given.append((made := info(agent), copy.deepcopy(made)))
        return made

    world.info = recorded
    play(env)
    assert_same(*zip(*given, strict=True))


@pytest.mark.sampled(3)
@over(apis=["AEC"])
def test_3_reads_change_nothing(entry, api):
    env = build(entry, api)

    def read_everything(agent, seen):
        for other in env.agents:
            assert_same(env.observe(other), env.observe(other))
        assert_same(env.observe(agent), seen.obs)
        assert env.infos[agent] is seen.info

    assert_same(play(env, watch=read_everything), play(build(entry, api)))


class Counts(ss.Modifier):
    """Written as a user would. It learns, so that freezing and loading concern it."""

    def __init__(self):
        self.calls = []

    def reset(self):
        self.calls.append("reset")

    def observation(self, obs):
        return obs

    def remember(self, obs):
        self.calls.append("remember")

    def action(self, action):
        self.calls.append("action")
        return action

    def end(self, terminated, truncated):
        self.calls.append("end")

    def state_dict(self):
        return {"calls": len(self.calls)}


def calls_in(wrapper):
    return {copy.agent: copy.calls for copy in copies_in(wrapper) if copy.calls}


@pytest.mark.sampled(12)
@over()
def test_3_no_hook_runs_twice_or_for_nothing(entry, api):
    def counted(meddle):
        env = ss.wrap(build(entry, api, step=[Counts(), lambda env: env, entry.step]), Counts())
        reset = env.reset

        def interfere(*_):
            ss.freeze(env)
            ss.load_state_dict(env, ss.state_dict(env))
            ss.unfreeze(env)
            for agent in env.possible_agents if api == "AEC" else ():
                env.observe(agent)

        if meddle:
            env.reset = lambda seed: (reset(seed=seed), interfere())[0]
        turns = play(env, watch=interfere if meddle else None)
        inner = env
        while inner.env is not env.unwrapped:
            inner = inner.env
        return turns, calls_in(env), calls_in(inner)

    turns, outer, inner = counted(meddle=True)
    assert_same((turns, outer, inner), counted(meddle=False))
    assert list(outer.values()) == [
        [
            "reset",
            *["remember", "action"] * (len(turns[A if api == "Gymnasium" else agent]) - 1),
            "remember",
            "end",
        ]
        for agent in outer
    ]


@over(lambda entry: entry.stateless, apis=["AEC"])
def test_3_stateless_modifiers_observe_only_when_asked(entry, api):
    env = build(entry, api)
    env.reset(seed=0)
    for agent in env.agent_iter():
        _, _, terminated, truncated, _ = env.last(observe=False)
        env.step(None if terminated or truncated else env.action_space(agent).sample())
    assert (env.unwrapped.t, env.unwrapped.looks) == (9, 0)


# What all agents learn together depends on the order of their turns.
@over(lambda entry: not getattr(entry.step, "shared", False), apis=["AEC"])
def test_3_aec_and_parallel_agree(entry, api):
    """Seen through PettingZoo's conversion, which observes out of turn."""
    converted = play(aec_to_parallel(build(entry, "AEC", joins={})))
    native = play(build(entry, "Parallel", joins={}))
    np.testing.assert_equal(converted, native)


def episodes(env, seeds):
    return repr([(play(env, seed=seed), world_in(env).received) for seed in seeds])


def random_runs():
    return [episodes(build(e, "Parallel"), [7, None]) for e in ENTRIES.values() if e.random]


@pytest.mark.sampled(3)
@over(lambda entry: entry.random)
def test_4_randomness_follows_the_seed_and_leaves_the_envs_alone(entry, api):
    env, unseeded = build(entry, api), [None] * 4
    seeded = episodes(env, [7, *unseeded])
    assert seeded == episodes(env, [7, *unseeded])
    assert seeded != episodes(env, [7] * 5)
    assert seeded != episodes(env, [8, *unseeded])
    env = build(entry, api)
    play(env, seed=3)
    assert world_in(env).np_random.random() == np.random.default_rng(3).random()


def test_4_randomness_is_equal_across_processes():
    code = "from tests.wrappers.test_modifier_rules import random_runs; print(random_runs())"
    assert run_python("-c", code, PYTHONHASHSEED="1").stdout.strip().endswith(str(random_runs()))


@pytest.mark.sampled(6)
@over(lambda entry: "box_action" not in entry.needs and "info_mask" not in entry.needs)
def test_5_nested_spaces_work_and_masks_stay_current(entry, api):
    env = build(entry, api, nested=True, deaths={}, joins={})
    world, checked = world_in(env), []

    def check(agent, seen):
        assert_member(space_of(env, "observation", agent), seen.obs)
        if not seen.terminated and not seen.truncated:
            assert_same(mask_in(seen), scrambled(world, A)["action_mask"])
            checked.append(agent)

    play(env, watch=check)
    assert checked
    for agent in world.possible_agents:
        for t, action in enumerate(action for who, action in world.received if who == agent):
            world.t = t
            assert (
                scrambled(world, agent)["action_mask"][action - 1] == 1
            )  # The actions start at 1.


@over(is_modifier, apis=["AEC", "Parallel"])
def test_5_agents_limits_a_modifier(entry, api):
    step = entry.step.clone()
    step.agents = (A,)
    env, bare = build(entry, api, step=step), build(entry, api).unwrapped
    assert env.observation_space(B) is env.unwrapped.observation_space(B)
    assert env.action_space(B) is env.unwrapped.action_space(B)
    assert_same(play(env)[B], play(bare)[B])


@over(lambda entry: entry.changes not in ("rewards", "episodes"))
def test_6_rewards_and_endings_are_the_envs(entry, api):
    turns, bare = play(build(entry, api)), play(build(entry, api).unwrapped)
    turns = {sequence[0].info.get("occupant", agent): sequence for agent, sequence in turns.items()}
    bare.pop("red_1", None)
    assert totals(turns) == totals(bare)
    for agent, sequence in turns.items():
        terminated, truncated = bare[agent][-1][2:4]
        assert sequence[-1][2:4] == (terminated, truncated or entry.name == "BlackDeath")
        assert not any(seen.terminated or seen.truncated for seen in sequence[:-1])
        last_info = [seen.info for seen in sequence if "who" in seen.info][-1]
        assert (last_info["who"], last_info["t"]) == (agent, bare[agent][-1].info["t"])


@over(apis=["AEC", "Parallel"])
def test_6_info_keys_of_no_agent_pass_through(entry, api):
    env = build(entry, api, common_info={"weather": "rain"})
    result = env.reset(seed=0)
    assert (env.infos if api == "AEC" else result[1])["weather"] == "rain"
    if api == "AEC":
        env.step(env.action_space(env.agent_selection).sample())
        assert env.infos["weather"] == "rain"
    else:
        infos = env.step({a: env.action_space(a).sample() for a in env.agents})[4]
        assert infos["weather"] == "rain"


@over()
def test_7_attributes_read_through(entry, api):
    env = build(entry, api)
    assert env.level == 3
    assert not hasattr(env, "missing")
    if api == "Gymnasium":
        env.set_wrapper_attr("level", 5)
        assert env.unwrapped.level == 5


@pytest.mark.sampled(3)
@over()
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_7_a_copy_carries_on_alone(entry, api, duplicate):
    env = build(entry, api)
    play(env, limit=3)
    twin = duplicate(env)

    def carry_on(env):
        choose = legal_moves(env)
        nothing = type("Nothing", (), {"obs": None, "info": {}})
        if api == "AEC":
            env.step(None if any(env.last()[2:4]) else choose(env.agent_selection, nothing))
            return env.last()
        return env.step(
            choose(A, nothing)
            if api == "Gymnasium"
            else {a: choose(a, nothing) for a in env.agents}
        )

    assert_same((carry_on(twin), play(twin, seed=None)), (carry_on(env), play(env, seed=None)))


@over()
def test_7_wrapped_envs_are_collected(entry, api):
    gc.freeze()  # Spares each collection the whole test session's objects.
    env = build(entry, api)
    play(env)
    references = weakref.ref(env), weakref.ref(env.unwrapped)
    del env
    gc.collect()
    gc.unfreeze()
    assert [reference() for reference in references] == [None, None]


@over(acts_on_leaves, apis=["AEC", "Parallel"])
def test_8_an_unfit_space_is_refused_when_wrapping(entry, api):
    with pytest.raises(ValueError, match=rf"{entry.name}.*Text.*{A}.*keys="):
        ss.wrap(WORLDS[api](Text(3), Text(3)), entry.step)


@pytest.mark.parametrize("name", [name for name, e in ENTRIES.items() if "agents" in e.needs])
def test_8_wrappers_about_several_agents_refuse_gymnasium_envs(name):
    with pytest.raises(TypeError, match=rf"{ENTRIES[name].name}.*Gymnasium"):
        build(ENTRIES[name], "Gymnasium")


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (ss.FrameStack, [0]),
        (ss.FrameStack, [2.5]),
        (ss.FrameStack, [True]),
        (ss.FrameStack, [2, 1]),
        (ss.FrameStack, [2, -1, "last"]),
        (ss.FrameSkip, [0]),
        (ss.FrameSkip, [(3, 2)]),
        (ss.FrameSkip, [(1, 2, 3)]),
        (ss.Resize, [0, 5]),
        (ss.Resize, [5, 5, "cubic"]),
        (ss.Resize, [10**6, 10**6]),
        (ss.Grayscale, ["purple"]),
        (ss.Cast, [str]),
        (ss.Cast, [None]),
        (ss.Reshape, [(-1, -1)]),
        (ss.Reshape, ["ab"]),
        (ss.RescaleObservation, [1, 1]),
        (ss.RescaleObservation, [0, np.inf]),
        (ss.MaxObservation, [0]),
        (ss.DelayObservation, [-1]),
        (ss.StickyAction, [1]),
        (ss.StickyAction, [float("nan")]),
        (ss.ReplaceNaN, ["noop"]),
        (ss.ClipReward, [1, -1]),
        (ss.TransformObservation, [3]),
        (ss.TransformReward, [lambda a, b, c: a]),
        (ss.PadActions, [3]),
        (ss.NormalizeObservation, [0]),
        (ss.NormalizeReward, [1.5]),
        (ss.Opponents, [{A: "smart"}]),
        (ss.Opponents, [[A]]),
        (ss.AgentSlots, [0]),
        (ss.AgentSlots, [10**12]),
        (ss.SelectKeys, [[]]),
        (ss.Crop, [-1, 0, 2, 2]),
        (ss.ClipObservation, [1, 0]),
        (ss.ObservationNoise, [-1]),
        (ss.AppendTime, [0]),
        (ss.RescaleAction, [1, 1]),
        (ss.DiscretizeAction, [0]),
        (ss.ScaleReward, [np.inf]),
        (ss.TeamReward, [2]),
        (ss.TimeLimit, [0]),
        (ss.NoopReset, [-1]),
    ],
)
def test_8_a_bad_argument_is_refused_by_name(kind, arguments):
    with pytest.raises((TypeError, ValueError), match=kind.__name__):
        kind(*arguments)


@pytest.mark.parametrize(
    ("step", "space", "message"),
    [
        (ss.FrameStack(10), Discrete(100), "int64"),
        (ss.FrameStack(10**9), box(), "limit"),
        (ss.RescaleObservation(), box(0, np.inf), "finite"),
        (ss.RescaleObservation(), Box(0, np.inf, (1,), np.int32), "finite"),
        (ss.Reshape((2, 2)), box(shape=(3,)), "3 entries"),
        (ss.Grayscale(5), box(shape=(2, 2, 3)), "no channel 5"),
        (ss.Cast(int, keys=["typo"]), Dict(a=box()), "typo"),
        (ss.Cast(int, agents=["typo"]), box(), "typo"),
        (ss.Flatten(), Sequence(box()), "keys="),
        (ss.ReplaceNaN(100), box(), "not in it"),
        (ss.PadObservations(), {A: box(), B: Discrete(2)}, "Flatten them"),
        (ss.PadObservations(box(0, 1)), box(), "larger space"),
        (ss.TransformObservation(abs), Discrete(2), "Pass the new space"),
        (ss.TransformObservation(abs, lambda space: 3), box(), "must return a Gymnasium space"),
        (ss.BlackDeath(), Text(3), "SelectKeys"),
        (ss.Opponents({"typo": "random"}), box(), "typo"),
        (ss.Opponents({A: "random", B: "random"}), box(), "at least one"),
        (ss.SelectKeys(["typo"]), Dict(a=box()), "typo"),
        (ss.Crop(0, 0, 3, 3), box(shape=(2, 9)), "Crop less"),
        (ss.ClipObservation(0.2, 0.8), box(dtype=int), "Cast to floats"),
        (ss.ClipObservation([0, 0], [1, 1]), box(shape=(3,)), "bounds of its shape"),
        (ss.AppendTime(), Dict(time=box()), "SelectKeys"),
        (ss.MaskToInfo(), box(), "action_mask"),
        (ss.NoopReset(3, noop_action=100), box(), "not in the space"),
        (ss.TeamReward(groups={"team": ["typo"]}), box(), "typo"),
        (ss.Flatten, box(), "parentheses"),
        (3, box(), "not 3"),
        (lambda env: None, box(), "must return an env"),
    ],
)
def test_8_an_error_gives_the_way_out(step, space, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ss.wrap(ParallelWorld(space), step)

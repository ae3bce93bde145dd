"""Each API deviation, with each wrapper and entry point, against the same env without it."""

import functools
import importlib.util

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

import supersuit_ng as ss
from supersuit_ng.spaces.tree import stack_values
from supersuit_ng.wrappers.base import steps_applied
from supersuit_ng.wrappers.layers import space_of
from tests import deviations
from tests.catalogue import ENTRIES, Entry
from tests.catalogue_worlds import build, info_mask
from tests.deviations import PaysAgain
from tests.envs import WORLDS, A, B, world_in
from tests.helpers import assert_same, play

STACKS = {"bare": Entry(lambda env: env), **ENTRIES}
# It is imported only where it is installed, since the other entry points are tested without it.
ADAPTERS = [
    ss.to_gymnasium,
    *([ss.to_sb3] if importlib.util.find_spec("stable_baselines3") else []),
]


def statistics(info):
    return (info or {}).get("episode")


@pytest.mark.parametrize("deviation", [deviations.ExtraAxis, deviations.Lists, deviations.Float64])
def test_last_observations_are_fitted_like_all_others(deviation):
    rows = ss.vectorize(lambda: deviations.sloppy(deviation, "Parallel")(length=1), 1)
    turns = ss.vectorize_turns(lambda: deviations.sloppy(deviation, "AEC")(length=1), 1)
    rows.reset()
    turns.reset()
    turns.step([0])
    for last in (rows.step({A: [0], B: [0]})[4], turns.step([0])):
        assert_same(last.final_observations[0][A], np.float32([2]))


def by_hand(make):
    env = make()

    def look_around(agent, seen):
        for other in env.agents if hasattr(env, "agent_iter") else ():
            env.observe(other)

    # A policy that reads no mask, as the env's own method is not for it to know of.
    turns = play(env, lambda agent, seen: first_action(env, agent), watch=look_around)
    shown = {a: [(*seen[:4], statistics(seen.info)) for seen in own] for a, own in turns.items()}
    return shown, world_in(env).received


def first_action(env, agent):
    space = env.action_space(agent) if callable(env.action_space) else env.action_space
    return space.start if space.shape == () else np.ones(space.shape, space.dtype)


def by_rollout(make):
    """It stands on `vectorize` or `vectorize_turns`, and plays the legal moves that they show."""
    steps, env = [], make()
    result = ss.rollout(env, num_episodes=2, recorder=steps.append)
    fields = [(s.observations, s.actions, s.rewards, s.terminations, s.truncations) for s in steps]
    return fields, result.returns, world_in(env).received


def by_vector_env(make):
    """Across an autoreset."""
    if hasattr(make(), "agent_iter"):
        venv = ss.vectorize_turns(make, 1)
        turns = [venv.reset(seed=0)]
        turns += [venv.step(np.array([first_action(venv, None)])) for _ in range(30)]
        return [
            (t.observations, t.action_masks, t.rewards, t.terminations, t.episode_over)
            for t in turns
        ]
    venv = ss.vectorize(make, 1)
    venv.reset(seed=0)
    actions = {agent: [first_action(venv, agent)] for agent in venv.possible_agents}
    steps = [venv.step(actions) for _ in range(11)]
    return [(obs, *rest, info.alive, info.action_masks) for obs, *rest, info in steps]


def counting_from_zero(env):
    """Stable-Baselines3 can't take choices with a start."""
    space = space_of(env, "action", getattr(env, "possible_agents", [A])[0])
    if not isinstance(space, Discrete) or not space.start:
        return env
    return ss.wrap(env, ss.TransformAction(lambda a: a + space.start, Discrete(space.n)))


def never_blank(env):
    """Adapters refuse a live agent that sees zeros, as these two show at an episode's start."""
    kinds = ss.DelayObservation, ss.RenderObservation
    if isinstance(env, ParallelEnv) and any(isinstance(s, kinds) for s in steps_applied(env)):
        return ss.wrap(env, ss.AgentIndicator())
    return env


def by_adapters(make):
    seen = []
    for adapter in ADAPTERS:
        envs = adapter(venv := ss.vectorize(lambda: never_blank(counting_from_zero(make())), 1))
        if adapter is ss.to_sb3:
            envs.seed(0)
        envs.reset(**({} if adapter is ss.to_sb3 else {"seed": 0}))
        actions = stack_values([first_action(venv, venv.possible_agents[0])] * envs.num_envs)
        for _ in range(11):
            *step, infos = envs.step(actions)
            seen.append((step, list(map(statistics, infos)) if adapter is ss.to_sb3 else None))
    return seen


def by_single_agent(make):
    env = make()
    return by_rollout(lambda: ss.single_agent(env, env.possible_agents[0]))


ENTRY_POINTS = {
    by_hand: list(WORLDS),
    by_rollout: list(WORLDS),
    by_vector_env: list(WORLDS),
    by_adapters: ["Parallel", "Gymnasium"],
    by_single_agent: ["AEC", "Parallel"],
}


def outcome(entry_point, name, api, kind=None, masks=False):
    settings = {"info": info_mask} if masks else {}
    if masks and name == "black death":  # A method has no mask for an agent's last observation.
        settings["deaths"] = {}
    return entry_point(lambda: build(STACKS[name], api, kind=kind, **settings))


tidy_outcome = functools.cache(outcome)


@pytest.fixture
def entry_points(name, api):
    return [
        entry_point
        for entry_point, apis in ENTRY_POINTS.items()
        if api in apis and not (name == "bare" and entry_point is by_hand)
    ]


def cases(chosen, condition=lambda deviation, entry: True):
    return pytest.mark.parametrize(
        ("deviation", "name", "api"),
        [
            pytest.param(deviation, name, api, id=f"{deviation.__name__}-{name}-{api}")
            for name, entry in STACKS.items()
            for deviation in chosen
            for api in deviation.apis
            if condition(deviation, entry) and not (api == "Gymnasium" and "agents" in entry.needs)
        ],
    )


def comparable(deviation, entry):
    if entry.name == "CheckSpaces":  # It is there to be strict.
        return deviation not in (deviations.ExtraAxis, deviations.Float64)
    if entry.name == "RandomOpening" and deviation is deviations.NoMetadata:
        return False  # It reads "is_parallelizable", and has a test of its own.
    if deviation is deviations.MasksByMethod:
        return "box_action" not in entry.needs and "mask" not in entry.needs.split()
    return "info_mask" not in entry.needs or deviation not in (
        deviations.NoInfos,
        deviations.NoneInfos,
        deviations.TextInfos,
    )


def without_observations(value):
    """All that `NoLastObservation` must leave as it is: the rewards, flags and actions."""
    if isinstance(value, dict) and "observation" not in value:
        return {key: without_observations(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return [without_observations(part) for part in value]
    return (
        value
        if np.isscalar(value) or (np.ndim(value) == 1 and value.dtype in (bool, float))
        else None
    )


def assert_equal(first, second):
    """The same values. A list or an extra axis that no wrapper touches is passed on as it is."""
    if isinstance(second, dict):
        assert first.keys() == second.keys()
        first, second = [first[key] for key in second], list(second.values())
    if isinstance(second, (list, tuple)):
        assert len(first) == len(second)
        for own, other in zip(first, second, strict=True):
            assert_equal(own, other)
    else:
        assert np.array_equal(np.squeeze(first), np.squeeze(second)), (first, second)


@pytest.mark.sampled(192)
@cases(deviations.ACCEPTED, comparable)
def test_a_deviation_that_we_accept_changes_no_result(deviation, name, api, entry_points):
    masks = deviation is deviations.MasksByMethod
    for entry_point in entry_points:
        found = outcome(entry_point, name, api, deviations.sloppy(deviation, api), masks)
        expected = tidy_outcome(entry_point, name, api, None, masks)
        if deviation is deviations.NoLastObservation:
            found, expected = without_observations((found, expected))
        assert_equal(found, expected)


@pytest.mark.parametrize(("api", "movers"), [("AEC", [A]), ("Parallel", [A, B])])
def test_an_aec_env_without_metadata_opens_as_a_game_of_turns(api, movers):
    world = deviations.sloppy(deviations.NoMetadata, api)()
    ss.wrap(world, ss.RandomOpening(1)).reset(seed=0)
    assert [agent for agent, _ in world.received] == movers


class RepeatsLastObservation:
    def observe(self, agent):
        now, self.t = self.t, min(self.t, self.length - 1)
        obs, self.t = super().observe(agent), now
        return obs


@pytest.mark.sampled(24)
@cases([deviations.NoLastObservation], lambda _, entry: entry.changes != "flow")
def test_a_truncated_agent_without_a_last_observation_gets_its_previous_one(
    deviation, name, api, entry_points
):
    def played(entry_point, deviation):
        kind = deviations.sloppy(deviation, api)
        return entry_point(lambda: build(STACKS[name], api, kind=kind, deaths={}))

    for entry_point in entry_points:
        assert_equal(played(entry_point, deviation), played(entry_point, RepeatsLastObservation))


@pytest.mark.parametrize("api", ["Parallel", "Gymnasium"])
def test_after_a_frame_skip_the_previous_observation_is_that_of_the_frame_before(api):
    world = deviations.sloppy(deviations.NoLastObservation, api)(length=5)
    assert play(ss.wrap(world, ss.FrameSkip(3)))[A][-1].obs == 5


def misfits(deviation, entry):
    is_used = not getattr(entry.step, "render_only", False)
    return is_used and (deviation is deviations.Short or "image" in entry.needs)


@pytest.mark.sampled(4)
@cases([deviations.Short, deviations.SidesSwapped, deviations.Fractions], misfits)
def test_an_observation_that_does_not_fit_is_refused_or_passed_on_as_it_is(
    deviation, name, api, entry_points
):
    kind = deviations.sloppy(deviation, api)
    for entry_point in entry_points:
        try:
            found = outcome(entry_point, name, api, kind)
        except ValueError as error:
            assert "does not fit its space" in str(error) or "CheckSpaces" in str(error)
        else:
            assert entry_point is by_hand
            bare = build(STACKS[name], api, kind=kind, step=lambda env: env)
            given = next(iter(play(bare, limit=1).values()))[0].obs
            shown = next(iter(found[0].values()))[0][0]
            assert np.shape(part(shown)) == np.shape(part(given))


def part(obs):
    return obs["observation"] if isinstance(obs, dict) else obs


class NoResetInfos:
    apis, words = ["Parallel"], r"reset\(\) returned.*not \(observations, infos\)"

    def reset(self, seed=None, options=None):
        return super().reset(seed, options)[0]


class FourValues:
    apis, words = ["Parallel", "Gymnasium"], r"step\(\) returned 4 values"

    def step(self, actions):
        return super().step(actions)[1:]


class MixedFlags:
    apis, words = ["Parallel", "Gymnasium"], r"not one bool.*any\(\)"

    def step(self, actions):
        observations, rewards, terminations, *rest = super().step(actions)
        return observations, rewards, dict.fromkeys(terminations, (True, False)), *rest


class SpaceForMethod:
    apis, words = ["AEC", "Parallel"], "action_space.*is a method"

    def __init__(self, *spaces, **settings):
        super().__init__(*spaces, **settings)
        self.action_space = self.action_spaces[A]


class StuckOnTheDead:
    apis, words = ["AEC"], "for ever.*_was_dead_step"

    def _was_dead_step(self, action):
        pass


class AECEndsByAll:
    apis, words = ["AEC"], '"__all__".*flag of every agent'

    def step(self, action):
        super().step(action)
        self.truncations["__all__"] = self.t > 1


@pytest.mark.sampled(16)
@cases([NoResetInfos, FourValues, MixedFlags, SpaceForMethod, StuckOnTheDead, AECEndsByAll])
def test_a_deviation_that_we_refuse_is_named(deviation, name, api, entry_points):
    for entry_point in entry_points:
        with pytest.raises((TypeError, ValueError, RuntimeError), match=deviation.words):
            outcome(entry_point, name, api, deviations.sloppy(deviation, api))


class VectorRewards:
    apis = list(WORLDS)

    def reward(self, agent):
        return np.array([0.25, 0.75]) * super().reward(agent)


@pytest.mark.sampled(24)
@cases([VectorRewards])
def test_vector_rewards_are_named_or_kept_and_can_be_made_scalars(deviation, name, api):
    kind, step, total = (
        deviations.sloppy(deviation, api),
        STACKS[name].step,
        ss.TransformReward(np.sum),
    )
    with pytest.raises(ValueError, match=r"one number.*TransformReward"):
        outcome(by_rollout, name, api, kind)

    def played(kind, *steps):
        return by_rollout(lambda: build(STACKS[name], api, kind=kind, step=list(steps)))

    assert_equal(played(kind, total, step), played(None, total, step))
    try:
        found = played(kind, step, total)
    except ValueError as error:
        assert f"{STACKS[name].name} needs one number" in str(error)
    else:
        assert_equal(found, played(None, step, total))


@pytest.mark.sampled(12)
@pytest.mark.parametrize(
    ("deviation", "api"),
    [
        (deviation, api)
        for deviation in deviations.ACCEPTED
        if deviation.remark
        for api in deviation.apis
    ],
)
@pytest.mark.parametrize("name", ["bare", "stack"])
def test_the_checker_remarks_on_a_deviation(deviation, api, name):
    kind = deviations.sloppy(deviation, api)
    report = ss.testing.check_env(
        lambda: build(STACKS[name], api, kind=kind, info=info_mask), episodes=1
    )
    assert [remark for remark in report.remarks if deviation.remark in remark]
    assert f"remark: {report.remarks[0]}" in str(report)
    failed = {check.name for check in report.failures} - {"API test", "seed test", "render"}
    # Other libraries would count those rewards twice, unless a wrapper of ours is in between.
    assert failed == ({"rewards add up"} if (deviation, name) == (PaysAgain, "bare") else set())

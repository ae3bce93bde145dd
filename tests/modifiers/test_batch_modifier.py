"""Modifiers give the same bytes whether they run on all agents at once or one by one."""

import copy
import pickle
import zlib
from functools import cache, partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple

import supersuit_ng as ss
from supersuit_ng.modifiers.core.slot_modifier import SlotModifier
from supersuit_ng.modifiers.statistics import Moments
from supersuit_ng.spaces.compare import fingerprint
from supersuit_ng.spaces.values import copy_value
from supersuit_ng.wrappers.learning import statistics_stores
from tests.catalogue import ENTRIES
from tests.envs import A, B, ParallelWorld, always, box, masked, scrambled
from tests.helpers import assert_same, play, shown

REDS, BLUES = [f"red_{i}" for i in range(5)], [f"blue_{i}" for i in range(4)]
# The teams alternate, so that no group is a slice of the agents.
AGENTS = sorted(REDS + BLUES, key=lambda agent: agent[-1])
VECTOR, IMAGE = box(-3, 9, (3,)), box(0, 255, (6, 5, 3), np.uint8)


@cache
def uneven_pay(agent, t):
    return np.random.default_rng(zlib.crc32(f"{agent} {t}".encode())).normal(3, 2)


SHOWN = {}


def varied(world, agent):
    """`scrambled`, worked out once."""
    space = world.observation_spaces[agent]
    key = agent, world.t, repr(fingerprint(space))
    if key not in SHOWN:
        SHOWN[key] = scrambled(world, agent)
    return copy_value(SHOWN[key])


def crowd(space=VECTOR, actions=None, **settings):
    usual = {"agents": AGENTS, "show": varied, "pay": uneven_pay, "length": 36}
    events = {"deaths": {"blue_3": 20}, "joins": {"red_4": 6}}
    return ParallelWorld(space, actions or Discrete(4), **usual | events | settings)


def one_by_one(step):
    """The step as a user's subclass, which gets a copy for each agent."""
    if isinstance(step, tuple):
        return [one_by_one(own) for own in step]
    if not isinstance(step, SlotModifier):
        return step
    own = copy.copy(step)
    own.__class__ = type(type(step).__name__, (type(step),), {})
    return own


def both_ways(make_world, *steps):
    return ss.wrap(make_world(), *steps), ss.wrap(make_world(), *map(one_by_one, steps))


def compare(make_world, *steps, between=lambda env: None):
    """Play both ways, calling `between` on some steps."""
    results = []
    for env in both_ways(make_world, *steps):

        def watch(agent, seen, env=env):
            if agent == A and env.unwrapped.t in (4, 35):
                between(env)

        played = [play(env, seed=seed, watch=watch) for seed in (0, 1)]
        fresh = [store.drain(1, 0)[1].fresh for store in statistics_stores(env).values()]
        fresh = [{name: list(map(np.asarray, m)) for name, m in own.items()} for own in fresh]
        results.append((played, env.unwrapped.received, ss.state_dict(env), fresh))
    assert_same(*results)


def test_a_built_in_modifier_is_called_once_for_all_agents(monkeypatch):
    shapes, original = [], ss.FrameStack.observation

    def observation(self, obs, at=0):
        shapes.append(obs.shape)
        return original(self, obs, at)

    observation.__module__ = original.__module__
    monkeypatch.setattr(ss.FrameStack, "observation", observation)
    together, apart = both_ways(partial(crowd, length=21), ss.FrameStack(2))
    play(together)
    assert shapes == [(8, 3)] * 6 + [(9, 3)] * 15 + [(8, 3)]
    shapes.clear()
    play(apart)
    assert set(shapes) == {(3,)}


WORLDS = {
    "vector": (partial(crowd, VECTOR, box(-1, 1, (2,))), "box_action"),
    "image": (partial(crowd, IMAGE), "image"),
    "nested": (partial(crowd, masked(4, box(0, 9, (2, 3), np.int32))), "mask"),
    "info mask": (
        partial(crowd, info=lambda *_: {"action_mask": np.ones(4, np.int8)}),
        "info_mask",
    ),
}
OFFERS = "finite agents roster alike bot state box_state render"


def catalogue_cases():
    for name, entry in ENTRIES.items():
        for world, (make, more) in WORLDS.items():
            is_telling = (
                world == "vector" or more in entry.needs or isinstance(entry.step, SlotModifier)
            )
            if entry.fits(f"{OFFERS} {more}") and is_telling:
                yield pytest.param(make, entry.step, id=f"{name}, {world}")


@pytest.mark.sampled(12)
@pytest.mark.parametrize(("make", "step"), list(catalogue_cases()))
def test_the_catalogue_beside_modifiers_on_slots(make, step):
    compare(make, ss.FrameStack(1), step, ss.NormalizeReward())


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    "name",
    [
        name
        for name, entry in ENTRIES.items()
        if isinstance(entry.step, SlotModifier) and entry.fits(f"{OFFERS} box_action")
    ],
)
@pytest.mark.parametrize("shape", [(3,), (2, 3), (2, 3, 2)])
def test_each_modifier_on_slots_alone(name, shape):
    compare(partial(crowd, box(-3, 9, shape), box(-1, 1, shape[:2])), ENTRIES[name].step)


def learners(shared=False):
    return ss.NormalizeObservation(4, shared), ss.FrameStack(3), ss.NormalizeReward(0.9, shared)


@pytest.mark.parametrize("shared", [False, True])
def test_teams_with_their_own_spaces_and_modifiers(shared):
    spaces = {agent: box(0, 5, (2 + (agent in REDS),)) for agent in AGENTS} | {B: box()}
    steps = (
        ss.Cast("float64", agents=REDS[:4]),
        ss.PadObservations(),
        ss.AgentIndicator(),
        ss.ScaleReward(3, agents=BLUES),
        ss.EpisodeStatistics(),
    )
    compare(partial(crowd, spaces), steps, learners(shared), ss.ClipReward(-1, 1))


def test_nested_leaves():
    space = Dict(a=Tuple([VECTOR, Discrete(3)]), b=IMAGE, c=box(shape=()))
    steps = ss.RescaleObservation(keys=["b"]), ss.NormalizeObservation(keys=["a", "b"])
    compare(partial(crowd, space), steps)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    "between",
    [
        ss.freeze,
        ss.state_dict,
        lambda env: ss.load_state_dict(env, ss.state_dict(env)),
        lambda env: [store.settle() for store in statistics_stores(env).values()],
        lambda env: env.registry.set_frozen(env.unwrapped.t == 4),
    ],
)
def test_state_is_read_and_written_in_mid_episode(between, shared):
    compare(crowd, learners(shared), between=between)


ODD = {
    "float64": lambda obs: obs.astype(float) + 1e-9,
    "list": lambda obs: obs.tolist(),
    "an extra axis": lambda obs: obs[None],
    "integers": lambda obs: obs.astype(int),
}


@pytest.mark.sampled(3)
@pytest.mark.parametrize("odd", ODD)
@pytest.mark.parametrize("who", [[A], AGENTS])
@pytest.mark.parametrize("space", [VECTOR, box(0, 9, (3,), np.uint8)])
def test_sloppy_observations(odd, who, space):
    def show(world, agent):
        obs = varied(world, agent)
        is_lossy = odd == "float64" and space is not VECTOR
        return ODD[odd](obs) if agent in who and world.t in (4, 5, 19) and not is_lossy else obs

    steps = ss.ClipObservation(0, 7.3), ss.FrameStack(2), learners()
    compare(partial(crowd, space, show=show), *steps)


@pytest.mark.parametrize("kind", [int, np.float32, bool, np.atleast_1d])
def test_rewards_of_other_types(kind):
    world = partial(crowd, pay=lambda *at: kind(uneven_pay(*at)))
    compare(world, learners())
    compare(world, ss.ClipReward(0, 4))


def test_a_missing_action_or_observation_or_another_order():
    class Moody(ParallelWorld):
        def step(self, actions):
            observations, *rest = super().step(actions)
            if self.t == 9:
                observations[A] = None
            return dict(reversed(observations.items())) if self.t > 14 else observations, *rest

    results = []
    for env in both_ways(partial(Moody, agents=AGENTS, pay=uneven_pay), learners()):
        env.reset()
        steps = [env.step(dict.fromkeys(AGENTS[t == 4 :], 0)) for t in range(30)]
        results.append((steps, [list(step[0]) for step in steps]))
    assert_same(*results)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"show": lambda w, a: np.float32([np.nan if (a, w.t) == (B, 5) else 1] * 3)}, "a NaN"),
        ({"show": lambda w, a: np.ones(3 - ((a, w.t) == (B, 5)), np.float32)}, "its shape is"),
        ({"pay": lambda a, t: np.inf if (a, t) == (B, 5) else 1}, "the reward inf"),
        ({"pay": lambda a, t: [1, 2] if (a, t) == (B, 5) else 1}, "needs one number"),
    ],
)
def test_an_error_names_the_agent_and_spoils_nothing(settings, message, shared):
    env = ss.wrap(crowd(agents=AGENTS[::-1], **settings), learners(shared))
    with pytest.raises(ValueError, match=message) as raised:
        play(env)
    assert repr(B) in str(raised.value)
    ss.load_state_dict(env, ss.state_dict(env))  # It refuses statistics that aren't finite.


def test_each_agent_goes_through_all_hooks_of_users_before_the_next():
    calls = []

    class Listens(ss.Modifier):
        def observation(self, obs):
            calls.append((self.agent, len(obs)))
            return obs

    ss.wrap(crowd(joins=None), ss.FrameStack(2), Listens(), learners(), Listens()).reset()
    assert calls == [(agent, size) for agent in AGENTS for size in (6, 18)]


def test_a_subclass_may_change_what_it_passes_on():
    class Halved(ss.FrameStack):
        def observation(self, obs):
            return super().observation(obs / 2)

    assert shown(ss.wrap(ParallelWorld(length=1), Halved(2))) == [[0.5, 0.5], [0.5, 1]]


def test_a_subclass_that_sets_returns_copies_still_runs():
    class Mine(ss.Modifier):
        returns_copies = True

        def observation(self, obs):
            return obs + 1

    assert shown(ss.wrap(ParallelWorld(length=1), Mine())) == [[2], [3]]


def test_agents_may_be_named_by_type():
    env = ss.wrap(crowd(), ss.FrameStack(2, agents=["red", B]))
    assert {a for a in AGENTS if env.observation_space(a).shape == (6,)} == {B, *REDS}
    alike = ss.wrap(ParallelWorld(agents=["red", A]), ss.FrameStack(2, agents=["red"]))
    assert [alike.observation_space(agent).shape for agent in ("red", A)] == [(2,), (1,)]
    with pytest.raises(ValueError, match="green"):
        ss.wrap(crowd(), ss.FrameStack(2, agents=["green"]))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_in_mid_episode_goes_on_alike(clone):
    env = ss.wrap(crowd(), learners())
    play(env, limit=5)
    twin = clone(env)
    assert_same(*([e.step(dict.fromkeys(e.agents, 0)) for _ in range(9)] for e in (env, twin)))


def test_results_are_the_callers_own():
    env = ss.wrap(crowd(joins=None), ss.PadObservations(), ss.AgentIndicator(), ss.FrameStack(2))
    expected = play(copy.deepcopy(env))
    assert_same(play(env, watch=lambda agent, seen: seen.obs.fill(7)), expected)


class Doubled(ss.NormalizeObservation):
    def observation(self, obs):
        return 2 * super().observation(obs)


@pytest.mark.parametrize(("kind", "factor"), [(ss.NormalizeObservation, 1), (Doubled, 2)])
@pytest.mark.parametrize("shape", [(), (1,)])
def test_shared_statistics_count_the_whole_step_first(kind, factor, shape):
    world = ParallelWorld(box(shape=shape), show=lambda w, a: np.full(shape, 2 * w.t, np.float32))
    env = ss.wrap(world, kind(shared=True))
    env.reset()
    obs = env.step({A: 0, B: 0})[0]  # The samples are 0, 0, 2 and 2.
    assert obs[A] == obs[B] == pytest.approx(factor) and type(obs[A]) is type(obs[B])
    assert obs[A].shape == shape


def test_shared_statistics_keep_each_agents_dtype():
    spaces = {A: box(dtype=np.float64), B: box(dtype=np.uint8)}
    obs, _ = ss.wrap(ParallelWorld(spaces), ss.NormalizeObservation(shared=True)).reset()
    assert (obs[A].dtype, obs[B].dtype) == (np.float64, np.float32)
    assert [obs[A].item(), obs[B].item()] == pytest.approx([-1, 1])


@pytest.mark.parametrize("scale", [1e-3, 1, 1e153])
def test_the_moments_of_many_samples_at_once(scale):
    samples = np.random.default_rng(0).uniform(-1, 1, (500, 3))
    count, mean, var = Moments.of(samples * scale)
    assert count == 500
    np.testing.assert_allclose(mean / scale, samples.mean(0), rtol=1e-11)
    np.testing.assert_allclose(var / scale**2, samples.var(0), rtol=1e-11)


def test_a_large_constant_stays_zero():
    world = crowd(Box(-np.inf, np.inf, (1,), np.float64), show=always(np.array([1e20 / 3])))
    turns = play(ss.wrap(world, ss.NormalizeObservation(shared=True)))
    assert {seen.obs.item() for own in turns.values() for seen in own} == {0}


def test_a_write_into_the_result_does_not_reach_a_users_latest_observation():
    class PayWhatWasSeen(ss.Modifier):
        reads_observation = True

        def reward(self, reward):
            return float(self.latest_observation.max())

    env = ss.wrap(crowd(), ss.ClipObservation(-1, 1), PayWhatWasSeen())
    observations, _ = env.reset(seed=0)
    for _ in range(5):
        expected = {agent: obs.max() for agent, obs in observations.items()}
        for obs in observations.values():
            obs.fill(99)
        observations, rewards, *_ = env.step(dict.fromkeys(env.agents, 0))
        assert rewards == expected

"""`BatchModifier`: a user's, and the built-in ones against plain sums."""

import copy
import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Text, Tuple

import supersuit_ng as ss
from supersuit_ng.modifiers.statistics import Moments
from tests.envs import (
    WORLDS,
    A,
    B,
    C,
    ParallelWorld,
    always,
    box,
    uneven_pay,
    varied,
)
from tests.helpers import assert_same, every_api, play, shown, standardised

REDS, BLUES = [f"red_{i}" for i in range(5)], [f"blue_{i}" for i in range(4)]
# The teams alternate, so that no group is a slice of the agents.
AGENTS = sorted(REDS + BLUES, key=lambda agent: agent[-1])
VECTOR, IMAGE = box(-3, 9, (3,)), box(0, 255, (6, 5, 3), np.uint8)


def crowd(space=VECTOR, actions=None, **settings):
    usual = {"agents": AGENTS, "show": varied, "pay": uneven_pay, "length": 36}
    events = {"deaths": {"blue_3": 20}, "joins": {"red_4": 6}}
    return ParallelWorld(space, actions or Discrete(4), **usual | events | settings)


class Change(ss.BatchModifier):
    def observation_space(self, space):
        self.previous = np.zeros((self.num_slots, *space.shape), space.dtype)
        return Box(-np.inf, np.inf, space.shape, space.dtype)

    def fits(self, space):
        return isinstance(space, Box)

    def reset(self, slots):
        self.previous[slots] = 0

    def observations(self, observations, slots, is_turn):
        result = observations - self.previous[slots]
        if is_turn:
            self.previous[slots] = observations
        observations.fill(77)  # It may write into what it gets.
        return result

    def rewards(self, rewards, slots):
        return rewards + self.previous[slots].reshape(len(rewards), -1)[:, 0]


class ChangeOfOne(ss.LeafModifier):
    def observation_space(self, space):
        self.space = space
        return Box(-np.inf, np.inf, space.shape, space.dtype)

    def reset(self):
        self.previous = np.zeros(self.space.shape, self.space.dtype)

    def observation(self, obs):
        return np.asarray(obs - self.previous)

    def remember(self, obs):
        self.previous = obs

    def reward(self, reward):
        return float(reward + np.float64(self.previous.flat[0]))


@every_api
@pytest.mark.parametrize("space", [VECTOR, box(shape=()), box(0, 9, (2, 3), np.int32)])
def test_a_users_batch_modifier_gives_what_a_modifier_for_one_agent_gives(api, space):
    events = {} if api == "Gymnasium" else {"agents": AGENTS, "deaths": {B: 3}, "joins": {A: 2}}

    def played(step):
        world = WORLDS[api](space, show=varied, pay=uneven_pay, length=6, **events)
        env = ss.wrap(world, ss.FrameStack(1) if space.shape == (3,) else [], step)
        return [play(env), play(env)]

    assert_same(played(Change()), played(ChangeOfOne()))


def test_each_leaf_that_fits_gets_a_copy_and_the_rest_stays():
    class OfObservations(Change):
        rewards = ss.BatchModifier.rewards

    space = Dict(a=Tuple([VECTOR, Discrete(3)]), b=box(), said=Text(3))
    plain = play(crowd(space))[A]
    changed = play(ss.wrap(crowd(space), OfObservations(keys=["a"])))[A]
    for before, now, ours in zip(plain, plain[1:], changed[1:], strict=False):
        expected = now.obs | {"a": (now.obs["a"][0] - before.obs["a"][0], now.obs["a"][1])}
        assert_same(ours.obs, expected)


def test_it_is_called_once_for_all_agents_with_equal_spaces_also_after_padding():
    sizes = []

    class Listens(ss.BatchModifier):
        def observations(self, observations, slots, is_turn):
            sizes.append(observations.shape)
            return observations

    spaces = {agent: box(0, 5, (2 + (agent in REDS),)) for agent in AGENTS}
    ss.wrap(crowd(spaces), Listens(), ss.PadObservations(), Listens()).reset()
    assert sizes == [(4, 3), (4, 2), (8, 3)]


def test_it_can_read_each_slots_agent_env_and_stream():
    class Draws(ss.BatchModifier):
        def rewards(self, rewards, slots):
            draws = [rng.random() for rng in self.generators(slots)]
            return draws + 10.0 * (self.slot_agents[slots] == B) + 100 * self.slot_envs[slots]

    class DrawsAlone(ss.Modifier):
        def reward(self, reward):
            return self.rng.random() + 10.0 * (self.agent == B)

    venv = ss.wrap(ss.vectorize(ParallelWorld, 2), Draws())
    venv.reset(seed=4)
    rewards = venv.step({A: [0, 0], B: [0, 0]})[1]
    for env_id in range(2):
        turns = play(ss.wrap(ParallelWorld(), DrawsAlone()), seed=4 + env_id)
        for agent in (A, B):
            assert rewards[agent][env_id] == pytest.approx(turns[agent][1].reward + 100 * env_id)


def test_a_hook_that_loses_rows_is_refused():
    class Sums(ss.BatchModifier):
        def rewards(self, rewards, slots):
            return rewards.sum()

    with pytest.raises(ValueError, match="Sums's rewards must return a row for each of its 2"):
        play(ss.wrap(ParallelWorld(), Sums()))


@pytest.mark.parametrize(
    ("hook", "batch_hook"),
    [
        ("observation", "observations"),
        ("remember", "observations"),
        ("reward", "rewards"),
        ("action", "actions"),
        ("info", "infos"),
        ("reset", "reset"),
    ],
)
def test_a_per_agent_hook_on_a_built_in_wrapper_is_refused(hook, batch_hook):
    mine = type("Mine", (ss.FrameStack,), {hook: lambda self: None})
    with pytest.raises(TypeError, match=rf"Mine.*{hook} .*Override {batch_hook}\("):
        ss.wrap(ParallelWorld(), mine(2))


def test_what_it_has_learned_is_saved_and_frozen():
    class Counts(ss.BatchModifier):
        steps = 0

        def acted(self, slots):
            self.steps += not self.frozen

        def state_dict(self):
            return {"steps": self.steps}

        def load_state_dict(self, state):
            self.steps = state["steps"]

    env, other = (ss.wrap(ParallelWorld(length=3), Counts()) for _ in range(2))
    play(env)
    ss.load_state_dict(other, ss.state_dict(env))
    ss.freeze(other)
    play(other)
    assert [*ss.state_dict(other)["learned"][0]["state"].values()] == [{"steps": 3}]
    with pytest.raises(ValueError, match=f"one state with .'{B}'."):
        ss.load_state_dict(other, ss.state_dict(env), agents=[A])


def learners(shared=False):
    return ss.NormalizeObservation(4, shared), ss.FrameStack(3), ss.NormalizeReward(0.9, shared)


@pytest.mark.parametrize("shared", [False, True])
def test_normalised_observations_of_padded_teams_are_those_of_plain_numpy(shared):
    spaces = {agent: box(0, 5, (2 + (agent in REDS),)) for agent in AGENTS}
    actions = {agent: Discrete(3 + (agent in BLUES)) for agent in AGENTS}
    plain = ss.wrap(crowd(spaces, actions), ss.PadObservations())
    env = ss.wrap(
        crowd(spaces, actions), ss.PadObservations(), ss.NormalizeObservation(None, shared)
    )
    samples = {agent: [] for agent in AGENTS}
    samples = dict.fromkeys(AGENTS, samples[A]) if shared else samples
    given, shown = plain.reset()[0], env.reset()[0]
    while env.agents:
        for agent, obs in given.items():
            samples[agent].append(obs)
        for agent, obs in given.items():
            np.testing.assert_allclose(shown[agent], standardised(obs, samples[agent]), atol=1e-5)
        given, shown = (own.step(dict.fromkeys(own.agents, 0))[0] for own in (plain, env))


def assert_close(first, second):
    for agent, turns in first.items():
        for ours, theirs in zip(turns, second[agent], strict=True):
            np.testing.assert_allclose(ours.obs, theirs.obs, atol=1e-4)
            assert ours.obs.dtype == theirs.obs.dtype
            assert ours.reward == pytest.approx(theirs.reward)


ODD = {
    "float64": lambda obs: obs.astype(float) + 1e-9,
    "list": lambda obs: obs.tolist(),
    "an extra axis": lambda obs: obs[None],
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

    steps = ss.ClipObservation(0, 7.3), ss.FrameStack(2), *learners()
    assert_close(
        play(ss.wrap(crowd(space, show=show), *steps)), play(ss.wrap(crowd(space), *steps))
    )


@pytest.mark.parametrize("kind", [int, np.float32, bool, np.atleast_1d])
def test_rewards_of_other_types(kind):
    odd = crowd(pay=lambda *at: kind(uneven_pay(*at)))
    plain = crowd(pay=lambda *at: np.float64(kind(uneven_pay(*at))).item())
    assert_close(*(play(ss.wrap(own, ss.ClipReward(0, 4), learners())) for own in (odd, plain)))


def test_a_missing_action_or_observation_or_another_order():
    class Moody(ParallelWorld):
        def step(self, actions):
            observations, *rest = super().step(actions)
            if self.t == 9:
                observations[A] = None
            return dict(reversed(observations.items())) if self.t > 14 else observations, *rest

    env = ss.wrap(Moody(agents=AGENTS, length=30), ss.AppendTime())
    env.reset()
    steps = [env.step(dict.fromkeys(AGENTS[t == 4 :], 0))[0] for t in range(20)]
    assert steps[8][A] is None
    assert {agent: obs[-1] for agent, obs in steps[-1].items()} == dict.fromkeys(AGENTS, 20) | {
        A: 19
    }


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


def test_a_subclass_may_change_what_it_passes_on():
    class Halved(ss.FrameStack):
        def observations(self, observations, slots, is_turn):
            return super().observations(observations / 2, slots, is_turn)

    assert shown(ss.wrap(ParallelWorld(length=1), Halved(2))) == [[0.5, 0.5], [0.5, 1]]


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
    def observations(self, observations, slots, is_turn):
        return 2 * super().observations(observations, slots, is_turn)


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
    spaces = {A: box(dtype=np.float32), B: box(dtype=np.uint8), C: box(dtype=np.float64)}
    obs, _ = ss.wrap(ParallelWorld(spaces, agents=[A, B, C]), ss.NormalizeObservation()).reset()
    assert [own.dtype for own in obs.values()] == [np.float32, np.float32, np.float64]
    assert [own.item() for own in obs.values()] == pytest.approx([-1, 1, 1.5**0.5])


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


class NoRoster(ParallelWorld):
    def __init__(self, *spaces, **settings):
        super().__init__(*spaces, agents=(A, B, C), **settings)
        self.names = vars(self).pop("possible_agents")

    def begin(self, seed, options):
        self.t = 0
        self.received = []
        self.agents = list(self.names)


def test_one_odd_value_leaves_no_agent_without_its_transform():
    def show(world, agent):
        return {"x": np.float32([[7, 8]] if agent == B else [7, 8]), "name": "a"}

    env = NoRoster(Dict(x=box(shape=(2,)), name=Text(4)), show=show)
    observations, _ = ss.wrap(env, ss.NormalizeObservation()).reset(seed=0)
    assert [obs["x"].tolist() for obs in observations.values()] == [[0, 0]] * 3


def test_a_joint_modifier_needs_no_possible_agents():
    class Pool(ss.JointModifier):
        def rewards(self, rewards):
            return dict.fromkeys(rewards, sum(rewards.values()))

    env = ss.wrap(NoRoster(show=always(np.float32([1]))), Pool())
    env.reset(seed=0)
    assert env.step(dict.fromkeys(env.agents, 0))[1] == {A: 3, B: 3, C: 3}


def test_equal_rewards_are_scaled_equally_without_possible_agents():
    envs = NoRoster(show=always(np.float32([1]))), ParallelWorld(agents=(A, B, C))
    without, with_roster = (ss.wrap(env, ss.NormalizeReward(shared=True)) for env in envs)
    without.reset(seed=0)
    with_roster.reset(seed=0)
    actions = dict.fromkeys((A, B, C), 0)
    for _ in range(4):
        assert without.step(actions)[1] == pytest.approx(with_roster.step(actions)[1])


def test_rewards_come_as_floats_after_a_hook_that_gives_integers():
    class Sign(ss.BatchModifier):
        def rewards(self, rewards, slots):
            return np.sign(rewards).astype(int)

    class Halve(ss.BatchModifier):
        def rewards(self, rewards, slots):
            rewards[:] = rewards / 2
            return rewards

    env = ss.wrap(ParallelWorld(), Sign(), Halve())
    env.reset(seed=0)
    assert env.step({A: 0, B: 0})[1] == {A: 0.5, B: 0.5}


def test_a_part_of_a_dict_that_lacks_rows_is_refused():
    class Short(ss.BatchModifier):
        by_leaf = False

        def observations(self, observations, slots, is_turn):
            return {"x": observations["x"][:1]}

    with pytest.raises(ValueError, match="a row for each of its 2 slots"):
        ss.wrap(ParallelWorld(Dict(x=box())), Short()).reset(seed=0)


def test_a_hook_for_states_needs_all_agents():
    class Double(ss.BatchModifier):
        def states(self, states, is_turn):
            return 2 * states

    with pytest.raises(TypeError, match="sees_all_agents"):
        ss.wrap(ParallelWorld(), Double())

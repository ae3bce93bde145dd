"""`wrap` on a vector env, against the same modifiers inside each env, and against plain sums."""

import copy
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, Text

import supersuit_ng as ss
from tests.envs import (
    WORLDS,
    A,
    B,
    C,
    GymWorld,
    ParallelWorld,
    box,
    rolled,
    uneven_pay,
    varied,
)
from tests.helpers import assert_same, play, standardised
from tests.vector.helpers import TroubledTurns, TroubledWorld, kill_worker_of, zeros
from tests.vector.wrapped_pairs import (
    AGENTS,
    SETTINGS,
    VECTOR,
    WITHOUT_STATISTICS,
    assert_alike,
    can_take,
    in_and_outside,
    plain,
    random_actions,
    run,
    vectorized,
    world,
)


@pytest.mark.sampled(48)
@pytest.mark.parametrize(
    ("api", "name", "step"),
    [
        pytest.param(api, name, entry.step, id=f"{key}-{name}-{api}")
        for key, entry in WITHOUT_STATISTICS.items()
        for name in SETTINGS
        for api in WORLDS
        if can_take(api, name, entry)
    ],
)
def test_the_catalogue_gives_what_it_gives_inside_each_env(api, name, step):
    state = isinstance(step, ss.AppendState)
    assert_alike(*in_and_outside(api, partial(world, api, name), [step], state=state))


class Diary(ss.Modifier):
    """Shows in the info all that its hooks have been given."""

    def reset(self):
        self.log = []
        self.shared_state["resets"] = self.shared_state.get("resets", 0) + 1

    def action(self, action):
        self.log.append(("action", self.latest_info["t"], self.rng.random()))
        return action

    def reward(self, reward):
        self.log.append(("reward", float(reward)))
        return reward + 1

    def remember(self, obs):
        self.log.append(("remember", obs.tolist(), self.latest_info["t"]))

    def end(self, terminated, truncated):
        self.log.append(("end", terminated, truncated))

    def info(self, info):
        return info | {"log": list(self.log), "done": self.agent_is_done, **self.shared_state}


STACK = ss.AppendTime(), ss.FrameStack(2), Diary(), ss.StickyAction(0.4), ss.ClipReward(0, 3)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("state", [False, "observations"])
@pytest.mark.parametrize(
    ("api", "autoreset"),
    [
        (api, mode)
        for api in WORLDS
        for mode in ("SameStep", "NextStep", "Disabled")
        if (api, mode) != ("AEC", "NextStep")
    ],
)
def test_a_stack_with_a_users_modifier_in_every_mode(api, autoreset, state):
    make = partial(world, api, "info mask")
    inside, outside = in_and_outside(api, make, STACK, autoreset=autoreset, state=state)
    assert inside.state_space == outside.state_space
    assert_alike(inside, outside)


def test_groups_wrapping_twice_and_first_ready_batches(anywhere):
    makers = [partial(world, "Parallel", "unequal", i) for i in range(4)]
    steps = ss.PadObservations(), ss.ObservationNoise(0.5), ss.FrameStack(2, agents=["red"])
    inside = ss.vectorize([lambda m=m: ss.wrap(m(), steps) for m in makers], groups="type")
    outside = ss.wrap(ss.wrap(anywhere(makers, groups="type"), steps[0]), steps[1:])
    assert outside.members == inside.members and len(outside.modifiers) == 3
    assert_same(plain(inside.reset(seed=3)), plain(outside.reset(seed=3)))
    for _ in range(8):
        outside.send({key: np.zeros((4, 2), int) for key in ("red", "blue")})
        for size in (1, 3):
            result = outside.recv(size)
            actions = {key: np.zeros((size, 2), int) for key in ("red", "blue")}
            assert_same(plain(result), plain(inside.step(actions, result[4].env_ids)))


class PaysLate(ParallelWorld):
    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, dict.fromkeys(self.possible_agents, 2.0) | rewards, *rest


class GivesNoLastObservation(ParallelWorld):
    def step(self, actions):
        observations, rewards, terminations, *rest = super().step(actions)
        shown = {agent: obs for agent, obs in observations.items() if not terminations[agent]}
        return shown, rewards, terminations, *rest


class MasksByMethod(ParallelWorld):
    def action_masks(self, agent):
        return np.arange(100) % 3 != self.t % 3


@pytest.mark.parametrize("kind", [PaysLate, GivesNoLastObservation, MasksByMethod])
def test_sloppy_envs(kind):
    def make(env_id):
        return kind(agents=AGENTS, deaths={B: 2}, joins={C: 2}, length=4, common_info={"all": 1})

    steps = (
        ss.FrameStack(2),
        ss.PadActions(Discrete(105)),
        ss.ScaleReward(3),
        ss.EpisodeStatistics(),
    )
    assert_alike(*in_and_outside("Parallel", make, steps))


def test_text_passes_beside_what_is_changed():
    def make(env_id):
        return ParallelWorld(Dict(a=VECTOR, said=Text(4)), show=varied, deaths={B: 2}, length=3)

    assert_alike(*in_and_outside("Parallel", make, [ss.FrameStack(2)]))


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("before", [[], [ss.FrameStack(2)]])
def test_statistics_count_a_step_and_then_its_resets(anywhere, shared, before):
    makers = [partial(world, "Parallel", "vector", i) for i in range(3)]
    raw = ss.wrap(ss.vectorize(makers), before)
    venv = ss.wrap(anywhere(makers), before, ss.NormalizeObservation(shared=shared))
    samples = {agent: [] for agent in AGENTS}
    samples = dict.fromkeys(AGENTS, samples[A]) if shared else samples

    def check(shown, given, chosen):
        for agent in AGENTS:
            samples[agent] += [*given[agent][chosen[agent]]]
        for agent in (a for a in AGENTS if chosen[a].any()):
            expected = standardised(given[agent][chosen[agent]], samples[agent])
            np.testing.assert_allclose(shown[agent][chosen[agent]], expected, atol=1e-5)

    given, info = raw.reset(seed=0)
    check(venv.reset(seed=0)[0], given, info.alive)
    for _ in range(12):
        actions = dict.fromkeys(AGENTS, np.zeros((3, 2), np.float32))
        given, _, terminations, truncations, info = raw.step(actions)
        shown, *_, shown_info = venv.step(actions)
        ended = {agent: terminations[agent] | truncations[agent] for agent in AGENTS}
        stepped = {agent: ended[agent] | info.alive[agent] & ~info.episode_over for agent in AGENTS}
        check(shown_info.next_observations, info.next_observations, stepped)
        check(shown, given, {agent: info.alive[agent] & info.episode_over for agent in AGENTS})
        assert not any(shown[a][~(info.alive[a] | ended[a])].any() for a in AGENTS)


def test_rewards_are_normalised_by_the_returns_of_all_envs():
    makers = [
        partial(GymWorld, pay=lambda _, t, i=i: uneven_pay(i, t), length=3 + i) for i in range(4)
    ]
    raw = ss.vectorize(makers)
    venv = ss.wrap(ss.vectorize(makers), ss.NormalizeReward(0.9))
    raw.reset(seed=0)
    venv.reset(seed=0)
    returns = np.zeros(4)
    seen = []
    for _ in range(12):
        _, rewards, *_, info = raw.step(zeros(raw))
        _, scaled, *_, outer_info = venv.step(zeros(venv))
        returns = 0.9 * returns + rewards["agent_0"]
        seen += [*returns]
        np.testing.assert_allclose(scaled["agent_0"], rewards["agent_0"] / np.std(seen), rtol=1e-6)
        assert_same(outer_info.episode_returns, info.episode_returns)
        returns[info.episode_over] = 0


@pytest.mark.parametrize("api", ["AEC", "Parallel"])
def test_the_state_is_normalised_over_all_envs(api):
    makers = [partial(WORLDS[api], length=2 + i) for i in range(3)]
    raw = vectorized(api, makers, state=True)
    venv = ss.wrap(vectorized(api, makers, state=True), ss.NormalizeState(clip=9))
    assert venv.state_space == box(-9, 9, (2,))
    seen = []
    for time in range(9):
        results = [
            own.step(random_actions(own, 3, np.random.default_rng(0))) if time else own.reset()
            for own in (raw, venv)
        ]
        given, shown = (result if api == "AEC" else result[-1] for result in results)
        seen += [*given.next_state]
        expected = standardised(given.next_state, seen)
        np.testing.assert_allclose(shown.next_state, expected, atol=1e-5)
        seen += [*given.state[given.episode_over]]
        expected[given.episode_over] = standardised(given.state, seen)[given.episode_over]
        np.testing.assert_allclose(shown.state, expected, atol=1e-5)
    with pytest.raises(ValueError, match="state=True"):
        ss.wrap(vectorized(api, makers), ss.NormalizeState())


LEARNERS = ss.NormalizeObservation(), ss.FrameStack(2), ss.NormalizeReward(), ss.NormalizeState()


@pytest.mark.parametrize("api", ["AEC", "Parallel"])
def test_a_checkpoint_moves_between_one_env_and_many(api, tmp_path):
    def make(env_id=0):
        return ss.wrap(world(api, "vector", env_id), ss.NormalizeReward(), ss.TimeLimit(50))

    inside, outside = in_and_outside(api, make, LEARNERS, state=True)
    run(outside)
    ss.save_state(outside, tmp_path / "state")
    env = ss.wrap(make(), LEARNERS)
    for target in (env, inside):
        ss.load_state(target, tmp_path / "state")
    assert_same(ss.state_dict(env)["learned"], ss.state_dict(outside)["learned"])
    play(env)
    for venv in (inside, outside):
        ss.load_state_dict(venv, ss.state_dict(env))
        ss.freeze(venv)
    assert_same(run(inside), run(outside))
    with pytest.raises(ValueError, match="another wrapper stack"):
        ss.load_state_dict(ss.wrap(outside, ss.ClipReward()), ss.state_dict(env))


def test_a_rollout_evaluates_without_learning_and_reports_the_inner_returns():
    venv = ss.wrap(ss.vectorize(lambda: gymnasium.make("CartPole-v1"), 4), LEARNERS[:3])
    warm_up = ss.rollout(venv, num_episodes=8)
    assert_same(warm_up.raw_returns["agent_0"], np.float64(warm_up.lengths))
    assert not np.allclose(warm_up.returns["agent_0"], warm_up.lengths)
    learned = ss.state_dict(venv)["learned"]
    ss.rollout(venv, lambda obs: {"agent_0": np.zeros(4, int)}, num_episodes=8)
    assert_same(ss.state_dict(venv)["learned"], learned)
    assert learned[0]["state"]["shared"].popitem()[1]["count"] == warm_up.lengths.sum() + 8


def test_an_adapter_takes_it():
    inside, outside = map(
        ss.to_gymnasium,
        in_and_outside("Parallel", partial(world, "Parallel", "info mask"), STACK[:2]),
    )
    assert_same(inside.reset(seed=0), outside.reset(seed=0))
    for _ in range(9):
        assert_same(inside.step(np.zeros(12, int))[:4], outside.step(np.zeros(12, int))[:4])


@pytest.mark.parametrize("api", ["AEC", "Parallel"])
def test_a_lost_episode_ends_with_what_was_last_shown(on_workers, api):
    make = partial(TroubledWorld if api == "Parallel" else TroubledTurns)
    steps = ss.AppendTime(), ss.FrameStack(2), ss.TransformReward(lambda reward: reward + 1)
    build = partial(on_workers.turns if api == "AEC" else on_workers, on_failure="restart")
    results = []
    for venv in (build(lambda: ss.wrap(make(), steps), 2), ss.wrap(build(make, 2), steps)):
        actions = random_actions(venv, 2, np.random.default_rng(0))
        own = [venv.reset(seed=0), *(venv.step(actions) for _ in range(3))]
        kill_worker_of(venv, 1)
        own += [venv.step(actions) for _ in range(3)]
        assert (own[4] if api == "AEC" else own[4][4]).restarted.tolist() == [False, True]
        results.append(list(map(plain, own)))
    assert_same(*results)


@pytest.mark.parametrize(
    "step", [ss.FrameSkip(2), ss.RenderObservation(), ss.BlackDeath(), gymnasium.wrappers.Autoreset]
)
def test_a_step_that_needs_the_env_is_refused(step):
    with pytest.raises(TypeError, match="make_env"):
        ss.wrap(ss.vectorize(ParallelWorld, 2), ss.FrameStack(2), step)


def test_the_wrappers_never_miss_a_step():
    inner = ss.vectorize(ParallelWorld, 2)
    inner.reset()
    venv = ss.wrap(inner, ss.FrameStack(2))
    with pytest.raises(RuntimeError, match=r"reset envs \[0, 1\] first"):
        venv.step(zeros(venv))
    venv.reset()
    inner.step(zeros(inner, 1), [1])
    with pytest.raises(RuntimeError, match="reset env 1 first"):
        venv.step(zeros(venv))
    venv.reset(env_ids=[1])
    inner.send(zeros(inner))
    assert venv.recv()[0][A].tolist() == [[1, 2], [1, 2]]


def test_a_bad_value_names_its_env_and_is_not_counted():
    def show(world, agent):
        return np.float32([np.nan if (agent, world.t, world.length) == (B, 1, 9) else 1])

    makers = [partial(ParallelWorld, show=show, length=length) for length in (8, 9)]
    venv = ss.wrap(ss.vectorize(makers), ss.NormalizeObservation(shared=False))
    venv.reset()
    with pytest.raises(ValueError, match="agent 'blue_0' in env 1"):
        venv.step(zeros(venv))
    with pytest.raises(RuntimeError, match="reset"):
        venv.step(zeros(venv))
    assert [
        own["count"] for own in ss.state_dict(venv)["learned"][0]["state"]["shared"].values()
    ] == [2, 2]


def test_a_choice_outside_its_space_is_refused():
    venv = ss.vectorize(lambda: ParallelWorld(Discrete(12), length=5), 2)
    venv = ss.wrap(venv, ss.FrameStack(2))
    venv.reset()
    with pytest.raises(ValueError, match=r"blue_0.*none of its choices"):
        venv.step(zeros(venv))


def test_a_copy_carries_on_alike():
    venv = ss.wrap(ss.vectorize(partial(ParallelWorld, show=rolled), 2), LEARNERS[:3], Diary())
    venv.reset(seed=0)
    venv.step(zeros(venv))
    twin = copy.deepcopy(venv)
    assert_same(*([plain(own.step(zeros(own))) for _ in range(3)] for own in (venv, twin)))

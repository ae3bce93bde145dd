import numpy as np
import pytest
from pettingzoo.test.example_envs import generated_agents_parallel_v0

import supersuit_ng as ss
from tests.envs import WORLDS, A, AECWorld, B, C, ParallelWorld, always, box, rolled
from tests.helpers import every_api, first, play, shown


def statistics(env):
    return list(ss.state_dict(env)["learned"][0]["state"]["shared"].values())


def far_from_zero(world, agent):
    return 1e9 + rolled(world, agent).astype(np.float64)


@every_api
def test_observation_statistics_are_stable_and_outlive_episodes(api):
    def world():
        return WORLDS[api](box(0, 2e9, dtype=np.float64), show=far_from_zero, length=20)

    env = ss.wrap(world(), ss.NormalizeObservation(shared=False))
    raw = np.array([seen.obs for seed in (0, 1) for seen in play(world(), seed=seed)[A]])
    ours = [seen.obs for seed in (0, 1) for seen in play(env, seed=seed)[A]]
    so_far = [raw[: i + 1] for i in range(len(raw))]
    expected = [(x[-1] - x.mean(0)) / np.sqrt(x.var(0) + 1e-8) for x in so_far]
    np.testing.assert_allclose(ours, expected, atol=1e-4)
    learned = statistics(env)[0]
    assert (learned["count"], learned["var"][0]) == (42, pytest.approx(raw.var(), rel=1e-5))


def test_clipping_freezing_and_reads():
    env = ss.wrap(AECWorld(length=2), ss.NormalizeObservation(clip=1.1, shared=False))
    ss.freeze(env)
    assert shown(env) == [[1], [pytest.approx(1.1)], [pytest.approx(1.1)]]
    ss.unfreeze(env)
    play(env, watch=lambda agent, seen: [env.observe(other) for other in env.agents])
    assert [entry["count"] for entry in statistics(env)] == [3, 3]
    ss.freeze(env)
    assert np.ravel(shown(env, B)) == pytest.approx([-1.1, 0, 1.1])


@every_api
def test_the_return_is_discounted_once_for_each_turn(api):
    env = ss.wrap(WORLDS[api](length=3, pay=lambda agent, t: float(t)), ss.NormalizeReward(0.5))
    returns = [1, 2.5, 4.25] * 2
    rewards = [seen.reward for _ in range(2) for seen in play(env)[A][1:]]
    expected = [1] + [(i % 3 + 1) / np.std(returns[: i + 1]) for i in range(1, 6)]
    assert rewards == pytest.approx(expected)
    learned = statistics(env)[0]
    assert (learned["count"], learned["var"]) == (6, pytest.approx(np.var(returns)))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_what_is_not_finite_is_refused_and_not_counted(bad):
    for step, settings in [
        (ss.NormalizeObservation(), {"show": always([bad])}),
        (ss.NormalizeReward(), {"pay": bad}),
    ]:
        env = ss.wrap(ParallelWorld(**settings), step)
        with pytest.raises(ValueError, match=A):
            play(env)
        assert statistics(env)[0]["count"] == 0


def test_nearly_equal_first_returns_do_not_blow_the_reward_up():
    env = ss.wrap(ParallelWorld(length=2, pay=lambda agent, t: 5 + t / 1000), ss.NormalizeReward(0))
    assert play(env)[A][2].reward < 150


def test_a_turn_that_a_time_limit_cuts_short_is_counted():
    env = ss.wrap(AECWorld(), ss.NormalizeReward(), ss.TimeLimit(5))
    play(env)
    env.reset()
    assert [entry["count"] for entry in statistics(env)] == [5, 5]


class Switch(ParallelWorld):
    light = 0.3

    def observe(self, agent):
        return np.float32([self.t, self.light])

    def state(self):
        return self.observe(A)


@pytest.mark.parametrize("vectorized", [False, True])
def test_an_entry_that_never_varied_is_divided_by_one(vectorized):
    world = Switch(box(shape=(2,)), length=3)
    steps = ss.NormalizeObservation(), ss.NormalizeState()
    env = ss.wrap(ss.vectorize(world, 3, state=True) if vectorized else world, steps)
    ss.rollout(env, num_episodes=3)
    ss.freeze(env)
    if vectorized:
        env.set_attr("light", 1.3)
    else:
        world.light = 1.3
    observations, info = env.reset()
    assert observations[A][..., 1] == pytest.approx(1)
    assert (info.state if vectorized else env.state())[..., 1] == pytest.approx(1)


@pytest.mark.parametrize("form", ["AEC", "Parallel", "vector"])
def test_by_default_what_tells_the_agents_apart_survives(form):
    world = ss.vectorize(ParallelWorld, 2) if form == "vector" else WORLDS[form]()
    env = ss.wrap(world, ss.TimeLimit(9) if form != "vector" else (), ss.AgentIndicator())
    env = ss.wrap(env, ss.NormalizeObservation())
    ss.rollout(env, num_episodes=2)
    ss.freeze(env)
    seen = env.reset()[0] if form == "vector" else {a: first(env, a) for a in (A, B)}
    assert seen[A][..., 1:].ravel()[:2] == pytest.approx([1, -1])
    assert seen[B][..., 1:].ravel()[:2] == pytest.approx([-1, 1])


def test_unequal_shapes_get_a_set_each():
    spaces = {A: box(), B: box(shape=(2,)), C: box(shape=(2,))}
    env = ss.wrap(ParallelWorld(spaces, agents=spaces), ss.NormalizeObservation())
    observations, _ = env.reset()
    assert [entry["count"] for entry in statistics(env)] == [1, 2]
    assert np.concatenate(list(observations.values())) == pytest.approx([0, -1, -1, 1, 1])


def test_only_a_set_for_each_agent_needs_possible_agents():
    env = ss.wrap(generated_agents_parallel_v0.parallel_env(), ss.NormalizeObservation())
    observations, _ = env.reset(seed=0)
    assert sum(entry["count"] for entry in statistics(env)) == len(observations)
    with pytest.raises(ValueError, match="shared=False"):
        ss.wrap(generated_agents_parallel_v0.parallel_env(), ss.NormalizeObservation(shared=False))


def in_form(form, step):
    def world():
        return ParallelWorld(length=3)

    if form == "on the vector env":
        return ss.wrap(ss.vectorize(world, 2), step)
    if form == "in each env":
        return ss.vectorize(lambda: ss.wrap(world(), step), 2)
    return ss.wrap(world(), step)


@pytest.mark.parametrize("keys", [("stack", "learned"), ("format", "stack", "config", "learned")])
@pytest.mark.parametrize("form", ["env", "in each env", "on the vector env"])
def test_a_checkpoint_with_a_set_for_each_agent_loads_into_the_default_wrapper(form, keys):
    source = in_form("env", ss.NormalizeObservation(shared=False))
    play(source)
    state = {key: ss.state_dict(source)[key] for key in keys}
    for _ in range(2):  # What it then saves loads too.
        target = in_form(form, ss.NormalizeObservation())
        ss.load_state_dict(target, state)
        state = ss.state_dict(target)
        ss.freeze(target)
        observations, _ = target.reset()
        expected = (1 - 2.5) / np.std([1, 2, 3, 4])
        assert np.array(list(observations.values())) == pytest.approx(expected)
    ss.unfreeze(target)
    ss.rollout(target, num_episodes=2)
    assert [entry["count"] for entry in statistics(target)] == [12, 12]
    ss.load_state_dict(target, ss.state_dict(in_form(form, ss.NormalizeObservation())))
    target.reset()
    assert len(statistics(target)) == 1


def test_one_team_loads_its_own_sets_into_the_default_wrapper():
    source = in_form("env", ss.NormalizeObservation(shared=False))
    play(source)
    target = in_form("env", ss.NormalizeObservation())
    ss.load_state_dict(target, ss.state_dict(source), agents=["red"])
    ss.freeze(target)
    observations, _ = target.reset()
    assert observations[A] == pytest.approx((1 - 2.5) / np.std([1, 2, 3, 4]))
    assert observations[B] == 11


@pytest.mark.parametrize(("count", "size"), [(67, 2_000), (3, 60_000)])
def test_large_observations_are_normalised_in_every_row(count, size):
    seen = np.random.default_rng(0).normal(size=(count, size)).astype(np.float32)
    world = ParallelWorld(
        box(-9, 9, (size,)), agents=range(count), show=lambda _, agent: seen[agent]
    )
    observations, _ = ss.wrap(world, ss.NormalizeObservation(clip=1.5)).reset()
    seen = seen.astype(np.float64)
    expected = np.clip((seen - seen.mean(axis=0)) / np.sqrt(seen.var(axis=0) + 1e-8), -1.5, 1.5)
    np.testing.assert_allclose(list(observations.values()), expected, atol=1e-5)

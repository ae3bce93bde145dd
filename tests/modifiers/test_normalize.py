import numpy as np
import pytest

import supersuit_ng as ss
from tests.envs import WORLDS, A, AECWorld, B, ParallelWorld, always, box, rolled
from tests.helpers import every_api, play, shown


def statistics(env):
    return list(ss.state_dict(env)["learned"][0]["state"]["shared"].values())


def far_from_zero(world, agent):
    return 1e9 + rolled(world, agent).astype(np.float64)


@every_api
def test_observation_statistics_are_stable_and_outlive_episodes(api):
    def world():
        return WORLDS[api](box(0, 2e9, dtype=np.float64), show=far_from_zero, length=20)

    env = ss.wrap(world(), ss.NormalizeObservation())
    raw = np.array([seen.obs for seed in (0, 1) for seen in play(world(), seed=seed)[A]])
    ours = [seen.obs for seed in (0, 1) for seen in play(env, seed=seed)[A]]
    so_far = [raw[: i + 1] for i in range(len(raw))]
    expected = [(x[-1] - x.mean(0)) / np.sqrt(x.var(0) + 1e-8) for x in so_far]
    np.testing.assert_allclose(ours, expected, atol=1e-4)
    learned = statistics(env)[0]
    assert (learned["count"], learned["var"][0]) == (42, pytest.approx(raw.var(), rel=1e-5))


def test_clipping_freezing_and_reads():
    env = ss.wrap(AECWorld(length=2), ss.NormalizeObservation(clip=1.1))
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

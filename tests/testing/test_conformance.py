from functools import partial

import gymnasium
import mpe2  # noqa: F401
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from pettingzoo.utils.conversions import aec_to_parallel
from pettingzoo.utils.wrappers import BaseParallelWrapper

import supersuit_ng as ss
from supersuit_ng.testing.conformance import _CHECKS
from tests.envs import WORLDS, A, AECWorld, B, ParallelWorld, box, rolled
from tests.helpers import every_api
from tests.real_envs import GENERATED, generated
from tests.testing.broken import BROKEN, Growing, ReusesABuffer, endless, overshooting
from tests.testing.bundled import BUNDLED


def statuses(report):
    return {check.name: check.status for check in report.checks}


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", _CHECKS)
def test_each_check_catches_its_fault_and_names_the_layer(name):
    make, layer = BROKEN[name]
    report = ss.testing.check_env(make, max_steps=30)
    failure = next(check for check in report.failures if check.name == name)
    assert (report.ok, failure.layer) == (False, layer)
    assert (None in (failure.seed, failure.step)) == (name == "wrapper order")  # It plays nothing.
    assert layer in str(report)


def test_a_space_that_was_derived_in_an_earlier_episode_is_stale():
    class Widens(BaseParallelWrapper):
        derived = None

        def reset(self, seed=None, options=None):
            result = self.env.reset(seed, options)
            self.derived = self.derived or box(-1, self.env.observation_space(A).high[0])
            return result

        def observation_space(self, agent):
            return self.derived or box(-1)

    report = ss.testing.check_env(lambda: Widens(Growing(length=4)))
    failure = report.failures[0]
    assert (failure.name, failure.layer, failure.seed) == ("fresh spaces", "Widens", 1)


def test_a_failure_says_how_to_reproduce_it():
    with pytest.raises(AssertionError, match=f"in Overshoot, agent {B}, step 0, seed 7: .*330"):
        ss.testing.assert_conforms(overshooting, seed=7)


def test_the_blame_passes_through_pettingzoos_conversions():
    report = ss.testing.check_env(lambda: aec_to_parallel(ReusesABuffer(AECWorld(length=3))))
    assert {check.name: check.layer for check in report.failures}[
        "observations stay"
    ] == "ReusesABuffer"


def test_what_could_not_be_checked_is_not_passed():
    report = ss.testing.check_env(endless, max_steps=10)
    assert report.ok
    assert statuses(report)["episode ends"] == statuses(report)["render"] == "not checked"


@every_api
def test_a_sound_stack_passes_every_check(api):
    steps = ss.StickyAction(0.3), ss.NormalizeObservation(), ss.FrameSkip(2), ss.NormalizeReward()
    report = ss.testing.check_env(ss.wrap(WORLDS[api](length=6), steps))
    assert set(statuses(report).values()) == {"passed"}, report


BUNDLED |= {name: partial(generated, name) for name in GENERATED}
BUNDLED |= {
    name: partial(gymnasium.make, name, render_mode="rgb_array")
    for name in ("CartPole-v1", "Blackjack-v1", "FrozenLake-v1")
}


@pytest.mark.sampled(16)
@pytest.mark.parametrize("name", BUNDLED)
def test_no_false_alarms(name):
    report = ss.testing.check_env(BUNDLED[name], episodes=2, max_steps=10)
    assert {check.name for check in report.failures} <= known_faults(name), report


def known_faults(name):
    faults = {"pistonball": "images change", "pong": "images change", "zombies": "complete reset"}
    return {check for env, check in faults.items() if env in name}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["butterfly/pistonball-v6", "butterfly/knights_archers_zombies-v11"]
)
def test_the_faults_of_pettingzoos_own_envs_are_found_under_wrappers(name):
    def make():
        return ss.wrap(BUNDLED[f"parallel {name}"](), ss.FrameStack(2, fill="zeros"))

    report = ss.testing.check_env(make, episodes=2, max_steps=30)
    assert {(check.name, check.layer) for check in report.failures} == {
        (check, "the bare env raw_env") for check in known_faults(name)
    }


@pytest.mark.parametrize("steps", [[], [ss.ScaleReward(2)], [ss.TeamReward(), ss.FrameSkip(2)]])
@pytest.mark.parametrize("clears_rewards", [False, True])
def test_totals_that_are_never_zeroed(steps, clears_rewards):
    class NeverZeroes(AECWorld):
        def step(self, action):
            mover = self.agent_selection
            total = self._cumulative_rewards[mover]
            super().step(action)
            if action is not None:
                self._cumulative_rewards[mover] += total
                if clears_rewards:
                    self._clear_rewards()

    report = ss.testing.check_env(lambda: ss.wrap(NeverZeroes(length=4), steps))
    assert {c.name: c.layer for c in report.failures}["rewards add up"].endswith("NeverZeroes")


def test_a_generator_that_copies_share_shows_in_the_second_episode():
    class Shares(ParallelWorld):
        def begin(self, seed, options):
            if seed is not None:
                Shares.rng = np.random.default_rng(seed)
            super().begin(seed, options)
            self.drawn = np.float32([Shares.rng.random()])

    report = ss.testing.check_env(lambda: Shares(show=lambda world, _: world.drawn, length=3))
    assert {check.name: check.step for check in report.failures}["vectorised"] == 3


def test_a_notebook_shows_a_report_in_which_names_stay_text():
    world = partial(ParallelWorld, agents=["<i>"], length=2, pay=np.nan)
    html = ss.testing.check_env(world)._repr_html_()
    assert "FAILED" in html and "agent &lt;i&gt;" in html and "<i>" not in html


def test_describe_takes_a_factory_and_a_vector_env(anywhere, capsys):
    def make():
        return ss.wrap(ParallelWorld(agents="a"), ss.FrameSkip(2))

    ss.describe(make)
    inside = capsys.readouterr().out.splitlines()
    assert inside[2] == f"{ss.FrameSkip(2)!r}: the same spaces"
    ss.describe(ss.to_gymnasium(ss.wrap(anywhere(make, 3), ss.FrameStack(2), ss.Cast(int))))
    assert capsys.readouterr().out.splitlines() == [
        *inside,
        "VectorEnv of 3: the same spaces",
        "FrameStack(size=2)",
        "    a: sees Box(0, 100, (2,), float32), does Discrete(100)",
        "Cast(dtype='int64')",
        "    a: sees Box(0, 100, (2,), int64), does Discrete(100)",
    ]


def test_describe(capsys):
    world = AECWorld({"a": box(), "b": box(shape=(2,))}, agents="ab")
    ss.describe(aec_to_parallel(ss.wrap(world, ss.PadObservations(), ss.ClipReward())))
    assert capsys.readouterr().out.splitlines() == [
        "the bare env AECWorld (AEC)",
        "    a: sees Box(0, 100, (1,), float32), does Discrete(100)",
        "    b: sees Box(0, 100, (2,), float32), does Discrete(100)",
        "PadObservations",
        "    a, b: sees Box(0, 100, (2,), float32), does Discrete(100)",
        "ClipReward: the same spaces",
        "aec_to_parallel_wrapper (Parallel): the same spaces",
    ]


def test_a_reward_that_is_paid_again_on_a_dead_step():
    class PaysTwice(AECWorld):
        def _was_dead_step(self, action):
            last = dict(self.rewards)
            super()._was_dead_step(action)
            self.rewards = {agent: last[agent] for agent in self.agents}
            self._accumulate_rewards()

    (failure,) = ss.testing.check_env(lambda: PaysTwice(length=2)).failures
    assert (failure.name, "again" in failure.detail) == ("rewards add up", True)


def test_a_wrapper_may_supply_a_space():
    class Spaceless(ParallelWorld):
        def observation_space(self, agent):
            raise NotImplementedError

    class Supplies(BaseParallelWrapper):
        def observation_space(self, agent):
            return self.env.observation_spaces[agent]

    assert ss.testing.check_env(lambda: ss.flatten_v0(Supplies(Spaceless(length=3)))).ok


@pytest.mark.parametrize("world", [AECWorld, ParallelWorld])
def test_an_action_space_may_be_replaced_at_every_step(world):
    class Replaces(world):
        def step(self, action):
            self.action_spaces = {agent: Discrete(50 + self.t) for agent in self.possible_agents}
            return super().step(action)

        def reset(self, seed=None, options=None):
            self.action_spaces = {agent: Discrete(100) for agent in self.possible_agents}
            return super().reset(seed, options)

    for obeys in (True, False):
        rng = np.random.default_rng(0)
        show = rolled if obeys else lambda *_, rng=rng: rng.random(1, np.float32)
        report = ss.testing.check_env(lambda show=show: Replaces(show=show, length=4))
        assert statuses(report)["seed test"] == ("passed" if obeys else "FAILED")
        assert report.ok == obeys


@pytest.mark.parametrize("api", WORLDS)
def test_vector_rewards_are_our_limit(api):
    report = ss.testing.check_env(lambda: WORLDS[api](pay=np.array([1.0, 2.0]), length=3))
    assert report.ok
    assert "limit of supersuit_ng" in report.remarks[0]

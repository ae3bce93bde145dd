"""The checkers find what is there, blame the right layer, and take a wrapped vector env."""

import random
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Tuple
from pettingzoo import ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper

import supersuit_ng as ss
from tests.vector.batched_game import Batched

pytestmark = pytest.mark.usefixtures("stopped_clock")


class Walk(ParallelEnv):
    """Agents step left or right, and are paid for being near a goal."""

    metadata = {"name": "walk"}
    render_mode = None

    def __init__(self, n=2):
        self.possible_agents = [f"walker_{i}" for i in range(n)]
        self.observation_spaces = {a: Box(-50, 50, (2,)) for a in self.possible_agents}
        self.action_spaces = {a: Discrete(3) for a in self.possible_agents}
        self.rng = np.random.default_rng(0)

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def see(self, agent):
        return np.array([self.places[agent], self.goal], np.float32)

    def move(self, agent, action):
        self.places[agent] += int(np.sum(action)) - 1

    def pay(self, agent):
        return -abs(self.places[agent] - self.goal)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self.steps = 0
        self.places = {a: self.rng.uniform(2, 8) for a in self.agents}
        self.goal = self.rng.uniform(2, 8)
        return {a: self.see(a) for a in self.agents}, {a: {} for a in self.agents}

    def step(self, actions):
        agents = self.agents
        self.steps += 1
        for agent in agents:
            self.move(agent, actions[agent])
        is_over = self.steps == 10
        self.agents = [] if is_over else agents
        return (
            {a: self.see(a) for a in agents},
            {a: self.pay(a) for a in agents},
            dict.fromkeys(agents, False),
            dict.fromkeys(agents, is_over),
            {a: {} for a in agents},
        )


def complaints(make):
    """All that the two checkers hold against an env, apart from its speed."""
    findings = [text for text in ss.inspect_env(make).findings if "of the time" not in text]
    report = ss.testing.check_env(make)
    failures = [line for line in str(report).splitlines() if "FAILED" in line]
    return [*findings, *failures, *report.remarks]


def test_check_env_reports_on_an_env_whose_close_exits():
    """`pygame.quit(); sys.exit()` ends the user's script with code 0, and no report."""

    class Quits(Walk):
        def close(self):
            sys.exit()

    try:
        report = ss.testing.check_env(Quits)
    except SystemExit:
        pytest.fail("the script would have ended without a word")
    assert "spaces" in str(report)


def test_inspect_env_does_not_blame_multi_agent_when_only_another_agent_is_paid():
    """As in Level-Based Foraging, where one agent of two finds food in 200 random steps."""

    class Foraging(gymnasium.Env):
        def __init__(self):
            self.observation_space = Tuple([Box(0, 1, (2,)) for _ in range(2)])
            self.action_space = Tuple([Discrete(4) for _ in range(2)])

        def see(self):
            return tuple(self.np_random.random((2, 2), np.float32))

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            self.steps = 0
            return self.see(), {}

        def step(self, actions):
            self.steps += 1
            return self.see(), [0.0, float(self.steps == 7)], False, self.steps == 20, {}

    findings = ss.inspect_env(lambda: ss.multi_agent(Foraging())).findings
    assert not [text for text in findings if "constant" in text]


def test_inspect_env_does_not_blame_a_wrapper_for_a_rare_reward_of_an_unseeded_env():
    """Each layer plays other games then, and the reward may come up in only one of them."""
    dice = random.Random(0)

    class Hunt(Walk):
        def pay(self, agent):
            return float(dice.random() < 0.002)

    def make():
        return BaseParallelWrapper(BaseParallelWrapper(Hunt()))

    findings = [text for _ in range(6) for text in ss.inspect_env(make).findings]
    assert not [text for text in findings if "BaseParallelWrapper makes" in text]


def test_the_checkers_notice_observations_that_never_change():
    """They do for images, and where a wrapper is the cause."""

    class Blind(Walk):
        def see(self, agent):
            return np.zeros(2, np.float32)

    assert not complaints(Walk)
    assert complaints(Blind)


def test_inspect_env_notices_observations_that_a_rescaling_squeezes_to_a_point():
    """With generous bounds, all values come out between 0.49999 and 0.50001."""

    class Generous(Walk):
        def __init__(self):
            super().__init__()
            self.observation_spaces = {a: Box(-1e6, 1e6, (2,)) for a in self.possible_agents}

    findings = ss.inspect_env(lambda: ss.normalize_obs_v0(Generous())).findings
    assert [text for text in findings if "of the time" not in text]


@pytest.mark.parametrize("on_vector_env", [False, True])
def test_inspect_env_notices_a_cast_that_leaves_few_of_many_values(on_vector_env):
    def make():
        env = ss.vectorize(Walk, 2) if on_vector_env else Walk()
        return ss.wrap(env, ss.TransformObservation(lambda obs: obs / 6), ss.Cast("uint8"))

    assert [text for text in ss.inspect_env(make).findings if "Cast" in text]


def test_a_vector_env_outlives_an_env_whose_close_exits():
    class Quits(Walk):
        def close(self):
            sys.exit()

    assert "sys.exit()" in str(ss.testing.check_env(lambda: ss.vectorize(Quits, 2)))
    assert ss.inspect_env(Quits).findings == []


@pytest.mark.parametrize("workers", [0, 1])
def test_the_checkers_take_a_factory_of_a_wrapped_vector_env(workers):
    def make(*steps):
        venv = ss.vectorize(Walk, 2, workers, state="observations")
        return ss.wrap(venv, ss.NormalizeState(), ss.NormalizeObservation(), *steps)

    assert complaints(make) == []
    (finding,) = ss.inspect_env(lambda: make(ss.ClipReward(0, 1))).findings
    assert finding.startswith("ClipReward makes the rewards")
    wrong = ss.TransformObservation(lambda obs: obs + 99, Box(-10, 10, (2,)))
    assert ss.testing.check_env(lambda: make(wrong)).failures[0].layer == "TransformObservation"
    with pytest.raises(TypeError, match="one env of the same game"):
        ss.inspect_env(lambda: ss.vectorize_batched(Batched()))


@pytest.mark.parametrize("function", [lambda action: action / 1000, np.trunc])
def test_inspect_env_finds_a_layer_that_squeezes_the_actions(function):
    def make():
        env = gymnasium.make("MountainCarContinuous-v0")
        return ss.wrap(env, ss.TransformAction(function, lambda space: space))

    assert ss.inspect_env(make).findings[0].startswith("Through TransformAction, the actions")


def test_no_wrapper_is_blamed_where_the_env_inside_could_not_be_checked():
    class SharedGenerator(Walk):
        shared = [np.random.default_rng(0)]

        def reset(self, seed=None, options=None):
            if seed is not None:
                self.shared[0] = np.random.default_rng(seed)
            return super().reset(seed)

        def see(self, agent):
            return self.shared[0].uniform(-1, 1, 2).astype(np.float32)

        def pay(self, agent):
            return np.ones(2)

    report = ss.testing.check_env(lambda: ss.wrap(SharedGenerator(), ss.TransformReward(np.sum)))
    (check,) = [own for own in report.failures if own.name == "vectorised"]
    assert check.layer is None
    assert "may lie below TransformReward" in check.detail

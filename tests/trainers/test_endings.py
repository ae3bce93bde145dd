"""skrl and AgileRL store an ending rightly after one explicit line, and refuse it without."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import supersuit_ng as ss
from tests.envs import A, B, clock
from tests.helpers import require
from tests.trainers.worlds import skrl_agent


def valuing_the_observation(env):
    """IPPO with a discount of 0.5, whose value of an observation is that observation."""
    agent = skrl_agent(env, discount_factor=0.5, rollouts=12)
    agent.init()
    agent.enable_training_mode(True)
    for model in agent.values.values():
        model.act = lambda inputs, role="": (inputs["observations"], {})
    return agent


def skrl_loop(env, agent, steps, record=True, change=lambda observations: observations):
    observations, _ = env.reset()
    for step in range(steps):
        clock = {"timestep": step, "timesteps": steps}
        with require("torch").no_grad():
            actions, _ = agent.act(observations, env.state(), **clock)
            following, rewards, terminated, truncated, infos = env.step(actions)
            if record:
                agent.record_transition(
                    **{"observations": observations, "next_observations": change(following)},
                    **{"states": env.state(), "next_states": env.state(), "actions": actions},
                    **{"rewards": rewards, "terminated": terminated, "truncated": truncated},
                    **{"infos": infos, **clock},
                )
        observations = following


def stored(agent, name):
    return agent.memories[B].get_tensor_by_name(name)[:4, 0, 0].tolist()


@pytest.mark.trainer
class TestSkrl:
    def test_a_loop_of_ones_own_bootstraps_and_a_second_agent_needs_attaching(self):
        env = ss.to_skrl(ss.vectorize(clock, 2))
        first, second = valuing_the_observation(env), valuing_the_observation(env)
        skrl_loop(env.attach(first).attach(first), first, 4)
        assert stored(first, "rewards") == [1, 1, 1, 1 + 0.5 * 104]
        with pytest.raises(RuntimeError, match=r"env\.attach\(agent\)"):
            skrl_loop(env, second, 4)

    def test_an_absent_agent_needs_attaching_too(self):
        env = ss.to_skrl(ss.vectorize(clock(deaths={A: 3, B: 1}), 2))
        with pytest.raises(RuntimeError, match="absent"):
            skrl_loop(env, valuing_the_observation(env), 2)

    def test_an_evaluation_follows_the_statistics_and_leaves_no_trace(self):
        def build(level, **settings):
            return ss.wrap(ss.vectorize(clock(level, **settings), 2), ss.NormalizeObservation())

        env = ss.to_skrl(build(100))
        evaluation = ss.to_skrl(build(104, deaths={B: 2}), evaluation=True)
        ss.follow_statistics(evaluation, env)
        agent = valuing_the_observation(env)
        skrl_loop(env.attach(agent), agent, 2)
        skrl_loop(evaluation, agent, 4, record=False)
        assert evaluation.reset()[0][A].ravel().tolist() == pytest.approx([3 * 1.5**0.5] * 2)
        skrl_loop(env, agent, 2)
        assert stored(agent, "terminated") == [False] * 4

    def test_training_goes_on_after_an_evaluation_on_the_same_env(self):
        env = ss.to_skrl(ss.vectorize(clock, 2))
        agent = valuing_the_observation(env)
        env.attach(agent).evaluation = True
        skrl_loop(env, agent, 4, record=False)
        env.evaluation = False
        skrl_loop(env, agent, 4)
        assert stored(agent, "rewards") == [1, 1, 1, 1 + 0.5 * 104]

    def test_a_wrapper_that_changes_the_observations_is_refused(self):
        env = ss.to_skrl(ss.vectorize(clock, 2))
        agent = valuing_the_observation(env)
        with pytest.raises(RuntimeError, match="a wrapper round to_skrl"):
            skrl_loop(env.attach(agent), agent, 4, change=lambda o: {a: o[a] * 2 for a in o})

    def test_nothing_outlives_the_run_or_stops_a_pickle(self):
        env = ss.to_skrl(ss.vectorize(clock, 2))
        agent = valuing_the_observation(env)
        skrl_loop(env.attach(agent), agent, 4)
        assert pickle.loads(pickle.dumps(env)).reset()[0][A].tolist() == [[100]] * 2
        kept = weakref.ref(env.venv)
        del env
        gc.collect()
        assert kept() is None


@pytest.mark.pinned_trainer
class TestAgileRL:
    @pytest.fixture(autouse=True)
    def in_a_scratch_folder(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)

    def train(self, env, memory):
        training = require("agilerl.training.train_multi_agent_off_policy")
        spaces = [env.single_observation_space(A)] * 2, [env.single_action_space(A)] * 2
        agent = require("agilerl.algorithms").MADDPG(*spaces, agent_ids=env.agents)
        settings = {"max_steps": 4, "evo_steps": 4, "wb": False, "verbose": False}
        training.train_multi_agent_off_policy(env, "clock", "MADDPG", [agent], memory, **settings)

    def test_an_attached_buffer_stores_the_last_observation_and_can_be_pickled(self):
        env = ss.to_agilerl(ss.vectorize(clock))
        memory = require("agilerl.components").ReplayBuffer(4)
        copied_env = pickle.loads(pickle.dumps(env.attach(memory)))
        self.train(env, memory)
        twin = pickle.loads(pickle.dumps(memory))
        assert twin.storage["next_obs", A].ravel().tolist() == [101, 102, 103, 104]
        twin.add(twin.storage[:1].clone())
        assert twin.counter == 5
        with pytest.raises(RuntimeError, match=r"env\.attach\(memory\)"):
            self.train(copied_env, twin)

    def test_training_without_the_line_is_refused_even_after_a_look_at_next_observations(self):
        env = ss.to_agilerl(ss.vectorize(clock))
        env.reset()
        env.step(dict.fromkeys(env.agents, np.zeros(1, int)))
        assert env.next_observations[A].item() == 101
        with pytest.raises(RuntimeError, match=r"env\.attach\(memory\)"):
            self.train(env, require("agilerl.components").ReplayBuffer(4))

    def test_a_loop_of_ones_own_with_an_evaluation(self):
        def build(level):
            return ss.wrap(ss.vectorize(clock(level)), ss.NormalizeObservation())

        env = ss.to_agilerl(build(100))
        evaluation = ss.follow_statistics(ss.to_agilerl(build(112), off_policy=False), env)
        actions = dict.fromkeys(env.agents, np.zeros(1, int))
        env.reset()
        for _ in range(4):
            env.step(actions)
            last = env.next_observations[A].item()
        samples = np.array([100, *range(100, 105)])
        assert last > 1
        evaluation.reset()
        for _ in range(5):
            observations, *_ = evaluation.step(actions)
        assert observations[A].item() == pytest.approx((113 - samples.mean()) / samples.std())

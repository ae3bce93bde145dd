"""Wrappers on a vector env follow its steps and resets, and nothing else."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

import supersuit_ng as ss
from tests.walks import CountTurns, Turns, Walk, moves, played


def counted_returns(venv):
    (entry,) = ss.state_dict(venv)["learned"]
    return [int(moments["count"]) for moments in entry["state"]["shared"].values()]


class Centre(ss.StatisticsModifier):
    def observation_space(self, space):
        self.seen = self.statistics("observation", space.shape)
        return Box(-np.inf, np.inf, space.shape, np.float64)

    def observation(self, obs):
        return obs - self.seen.mean

    def remember(self, obs):
        self.seen.add(obs)


def test_own_running_statistics_treat_all_envs_of_a_step_alike():
    venv = ss.wrap(ss.vectorize(Walk, 3), Centre())
    rows = venv.reset(seed=[1, 1, 1])[0]["red_0"].tolist()
    assert rows == [rows[0]] * 3


def test_a_step_that_was_sent_past_the_wrappers_is_not_received_through_them():
    inner = ss.vectorize(Walk, 2)
    venv = ss.wrap(inner, ss.AppendTime())
    venv.reset(seed=0)
    inner.send(moves(inner))
    assert venv.recv()[0]["red_0"][:, -1].tolist() == [1, 1]


def test_a_cancelled_step_adds_no_return_to_the_reward_statistics():
    venv = ss.wrap(ss.vectorize(Walk, 2), ss.NormalizeReward())
    venv.reset(seed=0)
    venv.send(moves(venv))
    venv.cancel()
    venv.reset(seed=0)
    assert not any(counted_returns(venv))


def test_late_pay_that_one_wrapper_makes_zero_still_reaches_the_next():
    class Bequest(Walk):
        def step(self, actions):
            observations, rewards, terminations, truncations, infos = super().step(actions)
            if self.t == 1:
                terminations["red_0"] = True
                self.agents = self.agents[1:]
            return observations, rewards | {"red_0": 1.0}, terminations, truncations, infos

    steps = ss.ClipReward(-1, 0), ss.TeamReward(0.5), ss.TransformReward(lambda reward: reward - 3)
    inside = ss.vectorize(lambda: ss.wrap(Bequest(), steps))
    outside = ss.wrap(ss.vectorize(Bequest), steps)
    inside.reset(seed=0)
    outside.reset(seed=0)
    assert played(outside, 2) == played(inside, 2)


def test_raw_returns_are_those_that_episode_statistics_on_the_vector_env_saw():
    venv = ss.wrap(ss.vectorize(lambda: Walk(3), 2), ss.ScaleReward(10), ss.EpisodeStatistics())
    result = ss.rollout(venv, num_episodes=2)
    seen = [infos["red_0"]["episode"]["r"] for infos in result.final_infos]
    assert result.raw_returns["red_0"].tolist() == seen


def test_wrappers_whose_batches_exceed_any_memory_are_refused_with_the_size():
    class Wide(Walk):
        space = Box(0, 1, (1000,), np.float64)

        def observation_space(self, agent):
            return self.space

    with ss.vectorize(Wide, 5000) as venv, pytest.raises(ValueError, match="GiB"):
        ss.wrap(venv, ss.FrameStack(4000))


def test_last_observations_of_a_turn_based_game_have_the_masks_of_its_method():
    def last_masks(venv):
        venv.reset(seed=0)
        (last,) = venv.step([1]).final_observations
        return {agent: obs["action_mask"].tolist() for agent, obs in last.items()}

    inside = ss.vectorize_turns(lambda: ss.wrap(Turns(1), ss.MaskToObservation()))
    outside = ss.wrap(ss.vectorize_turns(lambda: Turns(1)), ss.MaskToObservation())
    assert last_masks(outside) == last_masks(inside)


@pytest.mark.slow
def test_opponents_that_come_and_go_do_not_grow_a_vector_env():
    class Births(ParallelEnv):
        """An endless env, in which one of two opponents is replaced on each step."""

        metadata = {"name": "births"}
        render_mode = None
        sees, does = Box(0, 1, (2,)), Discrete(4)
        observation_space, action_space = Walk.observation_space, Walk.action_space

        def reset(self, seed=None, options=None):
            self.agents, self.born = ["me", "b_0", "b_1"], 2
            return dict.fromkeys(self.agents, np.ones(2, np.float32)), {a: {} for a in self.agents}

        def step(self, actions):
            dead, present = self.agents[1], [*self.agents, f"b_{self.born}"]
            self.agents, self.born = [a for a in present if a != dead], self.born + 1
            return (
                dict.fromkeys(present, np.ones(2, np.float32)),
                dict.fromkeys(present, 1.0),
                {agent: agent == dead for agent in present},
                dict.fromkeys(present, False),
                {agent: {} for agent in present},
            )

    steps = ss.EpisodeStatistics(), ss.Opponents({"b": "random"}), ss.AgentSlots(1)
    venv = ss.vectorize(lambda: ss.wrap(Births(), *steps), 1)
    venv.reset(seed=0)
    sizes = []
    for _ in range(2):
        played_steps = [venv.step({"slot_0": [0]}) for _ in range(800)]
        sizes.append(len(pickle.dumps(venv)))
    assert not any(info.episode_over[0] for *_, info in played_steps)
    assert sizes[1] - sizes[0] < 2000


def push_left(observations):
    return {"agent_0": np.zeros(len(observations["agent_0"]), int)}


def samples_counted(target):
    entries = ss.state_dict(target)["learned"]
    (entry,) = [own for own in entries if own["modifier"] == "NormalizeReward"]
    (statistics,) = entry["state"]["shared"].values()
    return statistics["count"]


@pytest.mark.parametrize("on_vector_env", [False, True])
def test_an_evaluation_does_not_freeze_the_neighbour_of_a_frozen_modifier(on_vector_env):
    """`rollout` leaves the running statistics as it found them: this one was learning."""
    fixed = CountTurns()
    fixed.frozen = True
    steps = fixed, ss.NormalizeReward()
    if on_vector_env:
        venv = ss.wrap(ss.vectorize(lambda: gymnasium.make("CartPole-v1"), 2), steps)
    else:
        venv = ss.vectorize(lambda: ss.wrap(gymnasium.make("CartPole-v1"), steps), 2)
    with venv:
        ss.rollout(venv, num_episodes=2)
        before = samples_counted(venv)
        assert before > 0
        ss.rollout(venv, push_left, num_episodes=2)
        ss.rollout(venv, num_episodes=4)
        assert samples_counted(venv) > before

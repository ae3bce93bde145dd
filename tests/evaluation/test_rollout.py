import gc
import sys
from functools import partial

import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Discrete
from mpe2 import simple_tag_v4

import supersuit_ng as ss
from tests.envs import WORLDS, A, AECWorld, B, C, ParallelWorld, masked, rolled, scrambled
from tests.helpers import every_api, play, require, totals


class Gamble(ParallelWorld):
    """Its length follows from the seed, and it pays each agent its own action."""

    def __init__(self):
        super().__init__(show=rolled, agents=[A, B, C], deaths={C: 2})

    def reset(self, seed=None, options=None):
        self.length = 1 + seed * 7 % 5
        return super().reset(seed, options)

    def step(self, actions):
        self.actions = actions
        return super().step(actions)

    def reward(self, agent):
        return float(self.actions[agent])


def greedy(observations):
    return (observations[..., 0] * 100).astype(int)


def for_all(observations):
    return {key: greedy(batch) for key, batch in observations.items()}


@pytest.mark.parametrize("autoreset", ["SameStep", "NextStep", "Disabled"])
@pytest.mark.parametrize(("num_envs", "groups"), [(2, None), (5, "type"), (12, None)])
def test_exactly_these_episodes_are_played_and_nothing_more(anywhere, autoreset, num_envs, groups):
    venv = anywhere(Gamble, num_envs, autoreset=autoreset, groups=groups)
    result = ss.rollout(venv, for_all, num_episodes=9, seed=3)
    games = [play(Gamble(), lambda agent, seen: greedy(seen.obs), seed) for seed in range(3, 12)]
    assert result.lengths.tolist() == [len(game[A]) - 1 for game in games]
    np.testing.assert_equal(
        result.returns, {a: [totals(game)[a] for game in games] for a in (A, B, C)}
    )
    assert sum(venv.get_attr("resets")) == 9
    assert sum(venv.get_attr("steps")) == result.lengths.sum()


@every_api
@pytest.mark.parametrize("in_info", [False, True])
def test_random_play_is_legal_and_a_plain_env_is_used_itself(api, in_info):
    world = WORLDS[api](masked(3), Discrete(3), show=scrambled, length=20)
    ss.rollout(ss.wrap(world, [ss.MaskToInfo()] if in_info else []), num_episodes=2)
    world = getattr(world, "world", world)
    actions = [action for agent, action in world.received if agent == A]
    assert (world.resets, set(actions)) == (2, {0, 1, 2})
    assert all(action != 1 + t % 2 for t, action in enumerate(actions))


def test_policies_by_agent_and_their_resets():
    class Counting:
        def __init__(self):
            self.steps, self.told = np.zeros(2, int), []

        def reset(self, env_ids):
            self.steps[env_ids] = 0
            self.told += list(env_ids)

        def __call__(self, observations):
            self.steps += 1
            return self.steps

    policy = Counting()
    result = ss.rollout(ss.vectorize(Gamble, 2), {A: policy, B: greedy, C: "random"}, 6)
    assert result.returns[A].tolist() == [n * (n + 1) / 2 for n in result.lengths]
    assert len(policy.told) == 6


def test_chunks_are_used_up_and_dropped_with_the_episode():
    calls = []

    def chunks(observations):
        calls.append(observations)
        return {
            key: np.outer([1, 10, 20], np.ones(len(batch), int))
            for key, batch in observations.items()
        }

    for num_envs in (3, 1):
        calls.clear()
        result = ss.rollout(ss.vectorize(Gamble, num_envs), chunks, 5, chunked=True)
        assert result.lengths.tolist() == [1, 3, 5, 2, 4]
        assert result.returns[A].tolist() == [1, 31, 42, 11, 32]
    assert len(calls) == 7
    with pytest.raises(ValueError, match=r"chunked=False they must be \[3\]"):
        ss.rollout(ss.vectorize(Gamble, 3), chunks)
    with pytest.raises(ValueError, match=r"must be \[horizon, 3\]"):
        ss.rollout(ss.vectorize(Gamble, 3), for_all, chunked=True)


def test_the_recorder_gets_every_transition():
    steps = []
    result = ss.rollout(ss.vectorize(Gamble, 3), for_all, 5, recorder=steps.append)
    assert len(steps) == result.lengths.sum()
    episode, expected = [s for s in steps if s.episode == 2], play(Gamble(), 0, seed=2)[A]
    assert [s.step for s in episode] == [0, 1, 2, 3, 4]
    assert [s.observations[A] for s in episode] == [seen.obs for seen in expected[:-1]]
    assert [s.next_observations[A] for s in episode] == [seen.obs for seen in expected[1:]]
    assert all(s.rewards[A] == s.actions[A] for s in steps)
    assert sum(s.env_seconds for s in steps) == pytest.approx(result.env_seconds)
    assert sum(s.policy_seconds for s in steps) == pytest.approx(result.policy_seconds)
    assert result.policy_seconds > 0


@pytest.mark.parametrize("by_agent", [False, True])
def test_turn_based_games(anywhere, by_agent):
    make = partial(pettingzoo.make, "aec", "classic/leduc_holdem-v4")

    def first_legal(obs):
        return obs["action_mask"].argmax(axis=-1)

    policy = dict.fromkeys(make().possible_agents, first_legal) if by_agent else first_legal
    steps = []
    result = ss.rollout(anywhere.turns(make, 3), policy, 8, recorder=steps.append)
    games = [totals(play(make(), lambda agent, seen: first_legal(seen.obs), k)) for k in range(8)]
    np.testing.assert_equal(result.returns, {a: [game[a] for game in games] for a in games[0]})
    assert {step.player for step in steps} == set(games[0])
    assert (
        ss.rollout(make, num_episodes=8).lengths.tolist()
        == ss.rollout(anywhere.turns(make, 3), None, 8).lengths.tolist()
    )


def test_the_table_and_the_bar(capsys):
    require("tqdm")
    lines = str(
        ss.rollout(Gamble, lambda obs: dict.fromkeys(obs, (1,)), 5, progress=True)
    ).splitlines()
    assert lines[1].split() == ["return", "of", A, "3.000", "0.707"]
    assert "s in the envs" in lines[-1]
    assert "5/5" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["out.gif", "out.mp4"])
def test_video(tmp_path, name):
    imageio = require("imageio.v2")

    class Brightening(ParallelWorld):
        def render(self):
            return super().render() * 100

    ss.rollout(Brightening(length=2), num_episodes=5, video=tmp_path / name, video_episodes=2)
    frames = imageio.mimread(tmp_path / name)
    assert [frame[0, 0, 0] for frame in frames] == pytest.approx([0, 100, 200] * 2, abs=4)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_steps():
    blocks = []

    class Forgetful(ParallelWorld):
        def step(self, actions):
            if self.t in (100, 2900):
                gc.collect()
                blocks.append(sys.getallocatedblocks())
            return super().step({})

    ss.rollout(Forgetful(length=3000), num_episodes=1)
    assert blocks[1] - blocks[0] < 200


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (Gamble, {"num_episodes": 0}, "num_episodes"),
        (Gamble, {"policy": {A: greedy}}, "keys"),
        (Gamble, {"policy": 3}, "function"),
        (Gamble, {"video": "out.avi"}, "gif"),
        (partial(ParallelWorld, render_mode=None), {"video": "out.gif"}, "rgb_array"),
        (AECWorld, {"policy": greedy, "chunked": True}, "simultaneous"),
        (3, {}, "takes an env"),
    ],
)
def test_bad_arguments(target, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ss.rollout(target, **options)


def test_an_aec_env_with_unequal_spaces():
    results = [
        ss.rollout(make, None, 2) for make in (simple_tag_v4.env, simple_tag_v4.parallel_env)
    ]
    np.testing.assert_equal(*(result.returns for result in results))

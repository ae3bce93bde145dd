"""No reward is lost, paid twice or overflows, through any wrapper or entry point."""

import numpy as np
import pytest
from pettingzoo.utils.conversions import aec_to_parallel

import supersuit_ng as ss
from tests.envs import WORLDS, A, AECWorld, B
from tests.helpers import both_apis, play, require, totals
from tests.wrappers.team_game import team_game


@both_apis
@pytest.mark.parametrize("reward", [np.int8(100), np.uint8(200), np.float16(60_000), np.True_])
@pytest.mark.parametrize(
    "step",
    [ss.TeamReward(), ss.FrameSkip(3), ss.NoopReset(1), ss.ScaleReward(1)],
    ids=lambda step: type(step).__name__,
)
def test_narrow_rewards_are_added_in_float64(api, reward, step):
    env = ss.wrap(WORLDS[api](pay=reward, length=3), step)
    assert totals(play(env)) == {A: 3 * float(reward), B: 3 * float(reward)}


def test_a_frame_skip_keeps_a_small_float32_reward_beside_a_large_one():
    world = WORLDS["Gymnasium"](pay=lambda agent, t: np.float32([0, 2**24, 1][t]), length=2)
    assert totals(play(ss.wrap(world, ss.FrameSkip(2)))) == {A: 2**24 + 1}


def test_a_streamlined_env_adds_narrow_rewards_in_float64():
    class PaysEachMove(AECWorld):
        def _clear_rewards(self):
            self.rewards = dict.fromkeys(self.agents, np.int8(100))

    env = ss.streamline(aec_to_parallel(PaysEachMove(pay=np.int8(100))))
    env.reset()
    assert env.step({A: 0, B: 0})[1] == {A: 200, B: 200}


@pytest.mark.parametrize("step", [[], ss.ClipReward(-9, 9), ss.Flatten(), ss.TimeLimit(9)])
def test_an_openspiel_game_pays_each_reward_once(step):
    def game():
        env = require("shimmy").OpenSpielCompatibilityV0(game_name="tic_tac_toe", render_mode=None)
        return ss.wrap(env, step)

    returns = ss.rollout(game, num_episodes=10).returns
    assert set(returns["player_0"]) >= {-1, 1}
    assert (returns["player_0"] == -returns["player_1"]).all()
    if step:
        assert sorted(totals(play(game())).values()) == [-1, 1]


STATISTICS = ss.EpisodeStatistics()
LATE_STACKS = {
    "bare": [],
    "counted": [STATISTICS],
    "skipped": [STATISTICS, ss.FrameSkip(2)],
    "skipped whole": [ss.FrameSkip(3), STATISTICS],
    "limited": [ss.TimeLimit(9), STATISTICS, ss.TimeLimit(9)],
    "in teams": [ss.TeamReward(0), STATISTICS],
    "black death": [STATISTICS, ss.BlackDeath()],
    "slots": [STATISTICS, ss.AgentSlots(2)],
}


@both_apis
@pytest.mark.parametrize("name", LATE_STACKS)
def test_a_vector_env_pays_an_agent_that_has_left(api, name):
    result = ss.rollout(team_game(api, LATE_STACKS[name], ss.ScaleReward(1)), num_episodes=2)
    for returns in (result.returns, result.raw_returns):
        assert [own.tolist() for own in returns.values()] == [[3, 3], [11, 11]]


@pytest.mark.parametrize("name", ["counted", "skipped", "skipped whole", "limited", "black death"])
def test_episode_statistics_reports_a_late_reward(name):
    last = play(team_game("Parallel", LATE_STACKS[name]), 0)[B][-1]
    assert last.info["episode"] == {"r": 11, "l": 1}
    assert last.info["who"] == B


def test_a_reward_that_an_aec_env_never_clears_is_not_paid_again():
    class NeverClears(AECWorld):
        def _was_dead_step(self, action):
            self.left_behind = {self.agent_selection: self.rewards[self.agent_selection]}
            super()._was_dead_step(action)

        def step(self, action):
            self.rewards = {agent: self.rewards[agent] for agent in self.agents}
            super().step(action)
            self.rewards |= getattr(self, "left_behind", {})

    returns = ss.rollout(NeverClears(deaths={B: 1}, length=4), num_episodes=1).returns
    assert (returns[A], returns[B]) == (4, 1)

"""No reward is lost, paid twice or overflows, through any wrapper or entry point."""

import numpy as np
import pytest
from pettingzoo.utils.conversions import aec_to_parallel

import supersuit_ng as ss
from tests.envs import WORLDS, A, AECWorld, B
from tests.helpers import both_apis, play, require, totals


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

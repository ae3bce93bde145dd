import gymnasium
import numpy as np
import pettingzoo
import pytest
from pettingzoo.utils.conversions import turn_based_aec_to_parallel

import supersuit_ng as ss
from tests.testing.broken import Mirror


class MirrorMask(ss.Modifier):
    def observation(self, obs):
        return {**obs, "action_mask": obs["action_mask"][::-1]}


def tictactoe():
    return pettingzoo.make("aec", "classic/tictactoe-v3")


ENVS = {
    "AEC": tictactoe,
    "streamlined": lambda: ss.streamline(tictactoe()),
    "wrapped": lambda: ss.wrap(tictactoe(), ss.ClipReward()),
    "Parallel": lambda: turn_based_aec_to_parallel(tictactoe()),
    "Gymnasium": lambda: ss.wrap(gymnasium.make("Taxi-v4"), ss.MaskToObservation()),
}


def check(make_env):
    report = ss.testing.check_env(make_env, max_steps=30)
    return next((result for result in report.checks if result.name == "masks fit"), None)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("make", ENVS.values(), ids=ENVS)
def test_a_modifier_that_changes_actions_but_not_masks_is_named(make):
    result = check(lambda: ss.wrap(make(), ss.ScaleReward(2), Mirror(), ss.ClipReward()))
    assert (result.status, result.layer) == ("FAILED", "Mirror")
    assert "change the action_mask" in result.detail


@pytest.mark.sampled(3)
@pytest.mark.parametrize("make", ENVS.values(), ids=ENVS)
def test_the_mask_may_be_mended_further_out(make):
    assert check(lambda: ss.wrap(ss.wrap(make(), Mirror()), MirrorMask())).status == "passed"


def test_a_function_of_actions_is_checked_against_a_mask_in_the_info():
    mirror = ss.TransformAction(lambda action: 5 - action)
    assert check(lambda: ss.wrap(gymnasium.make("Taxi-v4"), mirror)).status == "FAILED"


def test_an_env_without_masks_passes_and_built_in_wrappers_need_no_check():
    negate = ss.TransformAction(np.negative)
    assert check(lambda: ss.wrap(gymnasium.make("Pendulum-v1"), negate)).status == "passed"
    assert check(lambda: ss.wrap(tictactoe(), ss.StickyAction(0.5))) is None

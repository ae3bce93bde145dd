from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

import supersuit_ng as ss
from tests.envs import A, B, C, GymWorld, ParallelWorld, rolled
from tests.helpers import require
from tests.trainers.worlds import WORLDS, Quiet, info_mask, of_lengths

pytestmark = [pytest.mark.trainer, pytest.mark.filterwarnings("ignore:PettingZoo in TorchRL")]


@pytest.fixture(autouse=True)
def envs():
    return require("torchrl.envs")


def assert_equal(ours, theirs):
    assert set(ours.keys(True, True)) == set(theirs.keys(True, True))
    for key, expected in theirs.items(True, True):
        assert (ours[key].dtype, ours[key].shape) == (expected.dtype, expected.shape), key
        assert ours[key].tolist() == expected.tolist(), key


def without_last_masks(step):
    """TorchRL's own wrapper allows every action at a truncation, whatever the env's mask is."""
    for group in ("red", "blue"):
        if "action_mask" in step[group]:
            step[group, "action_mask"] = step[group, "action_mask"] | step[group, "truncated"]
    return step


@pytest.mark.parametrize(
    ("name", "workers"), [*((name, 0) for name in WORLDS), ("masks in infos", 2)]
)
def test_it_equals_a_serial_env_step_for_step(name, workers, envs, closing):
    makers = of_lengths(WORLDS[name], 4, 5)
    ours = closing(ss.to_torchrl(ss.vectorize(makers, None, workers, state=True)))
    settings = {"use_mask": True, "done_on_any": False, "return_state": True}
    theirs = envs.SerialEnv(
        2, [lambda m=m: envs.PettingZooWrapper(m(), **settings) for m in makers]
    )
    envs.check_env_specs(ours)
    assert ours.group_map == {"red": [A], "blue": [B, C]}
    now, expected = ours.reset(), theirs.reset()
    for _ in range(12):
        assert_equal(now, expected)
        actions = ours.rand_action()
        step, now = ours.step_and_maybe_reset(now.update(actions))
        expected_step, expected = theirs.step_and_maybe_reset(expected.update(actions.clone()))
        assert_equal(without_last_masks(step["next"]), expected_step["next"])


@pytest.mark.parametrize(
    "make",
    [
        partial(Quiet, joins={B: 2}),
        partial(
            Quiet, Tuple([Discrete(3, start=5), Box(0, 1, ())]), Dict(a=Discrete(2), b=Box(0, 1))
        ),
        partial(Quiet, MultiDiscrete([[2, 3], [4, 5]]), Box(0, 1, ())),
        partial(Quiet, Box(0, 1, (2,), bool), Box(0, 5, (2,), np.int32)),
        partial(Quiet, Box(-np.inf, np.inf, (2,), np.float64), Tuple([Discrete(2), Discrete(2)])),
        partial(GymWorld, length=3),
    ],
)
@pytest.mark.filterwarnings("ignore:TorchRL's tensors")
def test_what_its_own_wrapper_cannot_take_passes_its_check(make, envs):
    env = ss.to_torchrl(ss.vectorize(make, 3, state="observations"), device="cpu")
    envs.check_env_specs(env, break_when_any_done="both")
    assert env.rollout(9, break_when_any_done=False)["next", "done"].any()


def test_choices_count_from_zero():
    space = Discrete(3, start=5)
    env = ss.to_torchrl(ss.vectorize(partial(Quiet, space, space, show=lambda *_: 6), 1))
    step = env.step(env.reset().update(env.full_action_spec.zero()))
    assert step["red", "observation"].tolist() == [[[0, 1, 0]]]
    assert step["next", "red", "reward"].item() == 5


def test_a_type_with_unequal_spaces_is_split_and_given_groups_stay():
    make = partial(Quiet, {A: Box(0, 1), B: Box(0, 1), C: Box(0, 2)})
    assert ss.to_torchrl(ss.vectorize(make, 1)).group_map == {"red": [A], B: [B], C: [C]}
    groups = {"pair": [B, A], "one": [C]}
    assert ss.to_torchrl(ss.vectorize(make, 1, groups=groups)).group_map == groups


def test_a_seed_holds_for_the_next_reset_of_each_env():
    venv = ss.vectorize(partial(Quiet, show=rolled), 2)
    env = ss.to_torchrl(venv)
    env.set_seed(7)
    env.reset()
    assert venv.get_attr("seed_given") == [7, 8]
    env.reset(options={"level": 1})
    assert (venv.get_attr("seed_given"), venv.envs[0].options) == ([None, None], {"level": 1})


def test_a_step_may_leave_envs_out():
    env = ss.to_torchrl(ss.vectorize(partial(Quiet, None, Discrete(1, start=1)), 2))
    step = env.step(env.rand_action(env.reset()))
    step = env.step(env.rand_action(env.step_mdp(step)).set("_step", [False, True]))
    assert step["next", "red", "reward"].ravel().tolist() == [0, 1]
    assert env.venv.get_attr("t") == [1, 2]


def test_a_death_beside_a_truncation_ends_the_episode_as_truncated():
    steps = ss.to_torchrl(ss.vectorize(partial(Quiet, deaths={B: 4}), 1)).rollout(9)
    last = steps["next"][0, -1]
    assert (last["terminated"].item(), last["truncated"].item()) == (False, True)
    assert last["blue", "terminated"].ravel().tolist() == [True, False]


def test_random_actions_are_legal_with_masks_from_a_method():
    class Masked(Quiet):
        def action_masks(self, agent):
            return np.arange(100) == self.t

    steps = ss.to_torchrl(ss.vectorize(Masked, 2)).rollout(4)
    assert steps["red", "action"][1].ravel().tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("last", "steps", "shown"),
    [
        ([0, 1, 1], [], [0, 1, 1]),
        ([0, 0, 0], [], [1, 1, 1]),
        (None, [], [1, 1, 1]),
        ([0, 1, 1], [ss.PadActions(Discrete(4))], [0, 1, 1, 0]),
    ],
)
def test_a_truncation_has_the_last_mask_if_that_allows_anything(last, steps, shown):
    def info(world, agent):
        mask = last if world.t else [1, 1, 0]
        return {} if mask is None else {"action_mask": np.int8(mask)}

    make = partial(Quiet, None, Discrete(3), info=info, length=1)
    step = ss.to_torchrl(ss.wrap(ss.vectorize(make, 2), *steps)).rollout(1)["next"]
    assert step["blue", "action_mask"][:, 0].tolist() == [[shown] * 2] * 2


def test_a_truncation_has_the_last_mask_of_each_part():
    def info(world, agent):
        return {"action_mask": (np.int8([world.t, 1 - world.t]), np.int8([0, 1, 1]))}

    make = partial(Quiet, None, Tuple([Discrete(2), Discrete(3)]), info=info, length=1)
    masks = ss.to_torchrl(ss.vectorize(make, 1)).rollout(1)["next", "red", "action_mask"]
    assert [masks[part].ravel().tolist() for part in "01"] == [[1, 0], [0, 1, 1]]


def test_infos_that_are_no_numbers_are_warned_of_and_can_still_be_read():
    env = ss.to_torchrl(ss.vectorize(lambda: ss.wrap(Quiet(), ss.EpisodeStatistics()), 1))
    with pytest.warns(UserWarning, match="leave out the info 'episode'") as caught:
        steps = env.rollout(9)
    assert len(caught) == 1
    assert env.last_info.infos[0][A]["episode"]["r"] == steps["next", "red", "reward"].sum()


def test_a_mask_that_comes_late_is_refused():
    def late(world, agent):
        return info_mask(world, agent) if world.t else {}

    env = ss.to_torchrl(ss.vectorize(partial(Quiet, None, Discrete(4), info=late), 1))
    with pytest.raises(ValueError, match="none at its first reset"):
        env.rollout(2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ParallelWorld(), "takes what vectorize returns"),
        (lambda: ss.vectorize(partial(Quiet, Text(3)), 1), "Text.* observation space"),
        (lambda: ss.vectorize(partial(Quiet, agents=["state_0"]), 1), "group 'state'"),
    ],
)
def test_refusals(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ss.to_torchrl(build())


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("frozen", [False, True])
def test_the_reset_that_finds_the_specs_teaches_no_normaliser(workers, frozen, closing):
    def make():
        return ss.wrap(ParallelWorld(show=rolled), ss.NormalizeObservation())

    plain, adapted = (closing(ss.vectorize(make, 2, workers)) for _ in range(2))
    if frozen:
        ss.freeze(plain)
        ss.freeze(adapted)
    env = ss.to_torchrl(adapted)
    for seed in (0, 5):
        env.set_seed(seed)
        seen = env.reset()["red", "observation"][:, 0]
        assert seen.tolist() == plain.reset(seed=seed)[0][A].tolist()


def test_the_env_outlasts_a_collector():
    env = ss.to_torchrl(ss.vectorize(lambda: ss.wrap(Quiet(), ss.NormalizeObservation()), 2))
    outer = require("torchrl.envs").TransformedEnv(env, require("torchrl.envs").StepCounter())
    collector = require("torchrl.collectors").Collector(outer, frames_per_batch=8, total_frames=16)
    assert len(list(collector)) == 2
    collector.shutdown()
    assert ss.state_dict(outer)["stack"] == ["NormalizeObservation"]
    assert outer.rollout(3).shape == (2, 3)


def test_their_frame_skip_may_step_past_the_end_of_an_episode():
    envs = require("torchrl.envs")
    inner = ss.to_torchrl(ss.vectorize(partial(ParallelWorld, agents=[A], length=5), 2))
    steps = envs.TransformedEnv(inner, envs.FrameSkipTransform(2)).rollout(9)["next"][0]
    assert steps["red", "reward"].ravel().tolist() == [2, 2, 1]
    assert steps["truncated"].ravel().tolist() == [False, False, True]


@pytest.mark.parametrize("space", [Discrete(2), MultiDiscrete([2, 2]), MultiBinary(2)])
@pytest.mark.parametrize("collects", [False, True])
def test_random_actions_follow_the_present_mask(space, collects):
    def one_move(world, agent):
        return {"action_mask": np.tile(np.eye(2, dtype=np.int8)[world.t % 2], space.shape or 1)}

    envs = require("torchrl.envs")
    inner = ss.to_torchrl(ss.vectorize(partial(Quiet, None, space, info=one_move, length=8), 2))
    env = envs.TransformedEnv(inner, envs.StepCounter())
    collector = partial(require("torchrl.collectors").Collector, frames_per_batch=12)
    batch = next(iter(collector(env, total_frames=24))) if collects else env.rollout(6)
    assert batch["red", "action"].reshape(2, 6, -1).float().mean(2).tolist() == [[0, 1] * 3] * 2


@pytest.mark.parametrize("step", [ss.BlackDeath(), ss.TimeLimit(2)])
def test_the_dead_are_only_terminated(step):
    env = ss.to_torchrl(ss.vectorize(lambda: ss.wrap(Quiet(deaths={B: 2}), step), 1))
    last = env.rollout(9)["next", "blue"][0, -1]
    assert last["terminated"].ravel().tolist() == [True, False]
    assert last["truncated"].ravel().tolist() == [False, True]


def test_a_state_keeps_its_fractions_or_is_refused():
    def states(form):
        venv = ss.vectorize(Quiet, 1, state=lambda env: form([env.t and env.t / 4]))
        return ss.to_torchrl(venv).rollout(3)["next", "state"].ravel().tolist()

    assert states(list) == [0.25, 0.5, 0.75]
    with pytest.raises(ValueError, match=r"the state does not fit.*0\.25"):
        states(np.array)


def test_a_reward_that_is_not_finite_is_refused():
    with pytest.raises(ValueError, match=f"in env 0, agent '{A}' got the reward nan"):
        ss.to_torchrl(ss.vectorize(partial(ParallelWorld, pay=np.nan), 2)).rollout(1)

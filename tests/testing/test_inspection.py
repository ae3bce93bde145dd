"""`inspect_env`."""

import base64
import io
import json
import math
import re
import runpy
import time
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from pettingzoo.utils.conversions import aec_to_parallel
from pettingzoo.utils.wrappers import BaseParallelWrapper

import supersuit_ng as ss
from supersuit_ng.testing.findings import PlayedLayer, time_findings
from supersuit_ng.testing.sublayers import sublayers
from supersuit_ng.testing.value_summary import ValueSummary
from tests.envs import WORLDS, A, AECWorld, B, ParallelWorld, always, box, clock, rolled, scrambled
from tests.helpers import ROOT, every_api, require
from tests.testing.bundled import BUNDLED

pytestmark = pytest.mark.usefixtures("stopped_clock")

UNBOUNDED = Box(-np.inf, np.inf, (1,))
IMAGES = box(0, 255, (20, 16, 3), np.uint8)


def inspect(*steps, api="Parallel", space=None, **settings):
    settings = {"show": rolled, "length": 5, "pay": lambda agent, t: t / 10, **settings}
    return ss.inspect_env(lambda: ss.wrap(WORLDS[api](space, **settings), *steps), steps=40)


@every_api
def test_each_layers_values(api):
    def show(world, agent):
        return np.float32([world.t, 7])

    steps = ss.FrameSkip(1), ss.RescaleObservation(), ss.ClipReward(0, 9)
    report = inspect(
        steps, api=api, space=box(shape=(2,)), show=show, length=4, pay=lambda _, t: t - 2.5
    )
    bare, _, rescaled, clipped = report.layers
    assert [layer.name for layer in report.layers[1:]] == [type(s).__name__ for s in steps]
    assert (bare.low, bare.high, bare.constant_share, bare.rewarded_share) == (0, 7, 0.5, 1)
    assert bare.deviation == pytest.approx(np.std([0, 1, 2, 3, 4] + [7] * 5), rel=0.05)
    assert rescaled.high == pytest.approx(0.07)
    assert clipped.rewarded_share == pytest.approx(0.5, abs=0.05)
    assert report.findings == [] and "No findings" in str(report)
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["layers"][0]["high"] == 7


def observations(function, space=UNBOUNDED):
    return ss.TransformObservation(function, lambda _: space)


MISTAKES = {
    "Cast makes the observations of .* constant": [ss.Cast(np.uint8), ss.AppendTime(5)],
    "ClipReward makes the rewards .* all are zero": [ss.ClipReward(-1, 0)],
    "ClipReward makes the rewards .* all are 0.1": [ss.ClipReward(0, 0.1)],
    "TransformObservation gives observations that reach .* beyond": [
        observations(lambda obs: obs - 2, box()),
        ss.FrameStack(2),
    ],
    "TransformObservation gives observations that are not finite": [
        observations(lambda obs: np.log(obs - 0.5))
    ],
    "TransformReward gives rewards that are not finite": [
        ss.TransformReward(lambda reward: math.inf if reward > 0.4 else reward)
    ],
    "TransformObservation gives badly scaled observations": [observations(lambda obs: obs * 1e4)],
    "RescaleObservation gives badly scaled observations": [ss.RescaleObservation(0, 0.1)],
    "ScaleReward gives badly scaled rewards": [ss.ScaleReward(1e6), ss.Flatten()],
    "NormalizeObservation raises ValueError": [
        ss.NormalizeObservation(),
        ss.Flatten(),
    ],
}


@pytest.mark.sampled(3)
@every_api
@pytest.mark.parametrize("expected", MISTAKES)
def test_a_mistake_is_found_and_its_layer_named(expected, api):
    if "raises" in expected:
        findings = inspect(MISTAKES[expected], api=api, show=always(np.float32([np.nan]))).findings
        assert re.match("The bare env .* not finite", findings.pop())
    else:
        findings = inspect(ss.ClipReward(-9, 9), MISTAKES[expected], api=api).findings
    assert len(findings) == 1 and re.match(expected, findings[0]), findings


def test_what_a_later_layer_mends_is_no_finding():
    large = observations(lambda obs: obs * 1e4, box())
    steps = large, ss.NormalizeObservation(), ss.ScaleReward(1e6), ss.NormalizeReward()
    assert inspect(steps).findings == []


def test_a_mask_that_allows_nothing():
    def info(world, agent):
        return {"action_mask": np.int8([agent == A or world.t != 2] * 2)}

    (finding,) = inspect(ss.Flatten(), act_space=Discrete(2), info=info).findings
    assert finding.startswith(f"The bare env ParallelWorld gives {B} action masks that allow")


def test_a_mask_that_allows_nothing_in_one_dimension():
    masks = {"action_mask": np.int8([1, 1, 0, 0, 0])}
    (finding,) = inspect(act_space=MultiDiscrete([2, 3]), info=lambda *_: masks).findings
    assert "allow nothing" in finding


def test_a_fixed_map_and_an_empty_part_are_sound():
    parts = {"map": np.eye(16, dtype=np.float32), "none": np.zeros(0, np.float32)}
    space = Dict(map=box(shape=(16, 16)), none=box(shape=(0,)), at=box())
    assert inspect(space=space, show=lambda *at: parts | {"at": rolled(*at)}).findings == []


def test_one_part_of_a_dict_that_is_lost():
    space = Dict(a=box(0, 0.9), b=box())
    (finding,) = inspect(ss.Cast(int), space=space, show=scrambled).findings
    assert finding.startswith("Cast makes the observations['a'] of")


def test_still_images_are_found_under_wrappers_that_move_them():
    picture = IMAGES.sample()
    steps = ss.Grayscale(), ss.FrameStack(2, fill="zeros")
    (finding,) = inspect(steps, space=IMAGES, show=always(picture)).findings
    assert finding.startswith("The images of the bare env ParallelWorld never change")
    assert inspect(steps, space=IMAGES, show=scrambled).findings == []


def test_a_map_of_the_episode_beside_what_moves_is_sound():
    def show(world, agent):
        return {"map": np.full(IMAGES.shape, world.resets, np.uint8), "at": rolled(world, agent)}

    assert inspect(space=Dict(map=IMAGES, at=box()), show=show).findings == []


def test_frozen_statistics_show_in_a_layer_that_is_not_the_last():
    def make():
        env = ss.wrap(ParallelWorld(length=2), ss.NormalizeObservation(), ss.Flatten())
        ss.rollout(env, num_episodes=2)
        ss.freeze(env)
        return env

    _, normalised, last = ss.inspect_env(make, steps=10).layers
    assert normalised.high == last.high < 2


class SlowModifier(ss.Modifier):
    def reward(self, reward):
        time.sleep(0.001)
        return reward


class SlowWrapper(BaseParallelWrapper):
    def step(self, actions):
        time.sleep(0.002)
        return self.env.step(actions)


@pytest.mark.parametrize("slow", [SlowModifier(), SlowWrapper])
def test_time_goes_to_the_layer_that_spends_it(slow, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.append(clock.pop() + seconds))
    report = inspect(ss.Flatten(), slow, ss.ScaleReward(2), ss.TimeLimit(9))
    assert [round(layer.microseconds) for layer in report.layers] == [0, 0, 2000, 0, 0]


@pytest.mark.parametrize(
    ("microseconds", "expected"),
    [
        ([100, 400, 10, 10], "77% of the time goes to aec_to_parallel_wrapper. Put streamline"),
        ([100, 10, 400, 10], "77% of the time goes to NormalizeReward. Wrap the vector env"),
        ([100, 10, 10, 400], None),
        ([900, 400, 10, 10], None),
        ([10, 40, 1, 1], None),
    ],
)
def test_time_is_a_finding_only_where_much_can_be_saved(microseconds, expected):
    env = ss.wrap(aec_to_parallel(AECWorld()), ss.NormalizeReward(), SlowModifier())
    played = [PlayedLayer(sublayer, ValueSummary(), None) for sublayer in sublayers(env)]
    findings = list(time_findings(played, np.array([microseconds]) * 1e-6, 0))
    assert [text[: len(expected)] for text in findings] == ([expected] if expected else [])


def test_the_page_stands_alone_and_shows_the_images():
    world = partial(ParallelWorld, IMAGES, agents=["<script>"], show=scrambled)
    report = ss.inspect_env(lambda: ss.wrap(world(), ss.ChannelsFirst(), ss.Flatten()), steps=12)
    page = report.to_html()
    assert "&lt;script&gt;" in page and not re.search(r"<script|http|url\(", page)
    (data,) = re.findall('src="data:image/png;base64,([^"]*)"', page)  # The second is the same.
    shown = require("PIL.Image").open(io.BytesIO(base64.b64decode(data)))
    (plain := world()).t = 9
    assert np.array_equal(shown, scrambled(plain, "<script>"))


@pytest.mark.slow
def test_a_report_on_many_agents_fits_a_page():
    agents = [f"{team}_{number}" for team in ("red", "blue") for number in range(81)]
    world = partial(ParallelWorld, IMAGES, agents=agents, show=always(IMAGES.sample()))
    report = ss.inspect_env(lambda: ss.wrap(world(), ss.Grayscale(), ss.ClipReward(-1, 0)), 11)
    assert len(str(report).splitlines()) < 12 and len(str(report)) < 1500
    assert report.to_html().count("<img") == 4


@pytest.mark.sampled(16)
@pytest.mark.parametrize("name", BUNDLED)
def test_no_false_findings_on_the_bundled_envs(name):
    findings = ss.inspect_env(BUNDLED[name], steps=60).findings
    faults = {
        "pistonball": "The images of the bare env",
        "cooperative_pong": "The images of the bare env",
        "env_action_mask_obs": "The bare env raw_env gives",  # Its masks are random bits.
    }
    expected = [start for env, start in faults.items() if env in name]
    assert [text[:26] for text in findings] == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "factory"),
    [
        ("quickstart", "pistonball"),
        ("train_sb3", "make_env"),
        ("train_mappo", "make_env"),
        ("train_teams", "make_env"),
        ("train_self_play", "tictactoe"),
        ("trainers/copy_game", "make_env"),
    ],
)
def test_no_false_findings_on_the_examples(script, factory):
    require("sb3_contrib")
    make_env = runpy.run_path(str(ROOT / "examples" / f"{script}.py"))[factory]
    assert ss.inspect_env(make_env).findings == []


@pytest.mark.slow
def test_no_false_findings_on_atari():
    require("ale_py")
    make = partial(gymnasium.make, "ALE/Pong-v5", frameskip=1)
    assert ss.inspect_env(lambda: ss.atari_preprocessing(make(), clip_reward=True)).findings == []


@pytest.mark.parametrize("inside", [0, 1])
def test_a_vector_envs_frozen_statistics_are_those_that_are_inspected(inside):
    def build(level):
        steps = [ss.NormalizeObservation(), ss.NormalizeState()]
        venv = ss.vectorize(lambda: ss.wrap(clock(level), steps[:inside]), 2, state="observations")
        return ss.wrap(venv, steps[inside:])

    trained = build(100)
    ss.rollout(trained, num_episodes=2)
    evaluation = build(1000)
    ss.load_state_dict(evaluation, ss.state_dict(trained))
    ss.freeze(evaluation)
    shown = ss.inspect_env(evaluation, steps=10).layers[-1]
    assert shown.low == pytest.approx((1000 - 102) / 2**0.5, rel=1e-5)


@pytest.mark.parametrize("state", ["observations", lambda env: np.zeros(2)])
def test_a_state_that_only_the_vector_env_has_is_not_replaced_by_the_envs(state):
    venv = ss.vectorize(clock, 2, state=state)
    with pytest.raises(TypeError, match="without AppendState"):
        ss.inspect_env(ss.wrap(venv, ss.AppendState()))
    assert ss.testing.check_env(venv).ok

"""PettingZoo's and Gymnasium's own tests, for every wrapper on real envs."""

from functools import partial

import gymnasium
import pettingzoo
import pytest
from mpe2 import simple_speaker_listener_v4, simple_tag_v4
from pettingzoo.utils.wrappers import RecordVideo, RecordVideoParallel

import supersuit_ng as ss
from tests.catalogue import ENTRIES
from tests.catalogue_worlds import assert_member
from tests.envs import WORLDS
from tests.helpers import play, require, shown
from tests.real_envs import GENERATED, generated, run_ecosystem_tests

TEAM = "agents roster"
REAL = {
    "CartPole": (
        partial(gymnasium.make, "CartPole-v1", render_mode="rgb_array"),
        "render roster alike",
    ),
    "Pendulum": (partial(gymnasium.make, "Pendulum-v1"), "finite box_action roster"),
    "connect_four": (
        partial(pettingzoo.make, "aec", "classic/connect_four-v3"),
        "agents roster finite image mask alike",
    ),
}
for api, name in (("aec", "env"), ("parallel", "parallel_env")):
    REAL |= {
        f"simple_tag-{api}": (
            partial(getattr(simple_tag_v4, name), max_cycles=5),
            f"{TEAM} state box_state",
        ),
        f"speaker_listener-{api}": (
            partial(
                getattr(simple_speaker_listener_v4, name), max_cycles=5, continuous_actions=True
            ),
            f"{TEAM} state box_state box_action",
        ),
        f"pistonball-{api}": (
            partial(pettingzoo.make, api, "butterfly/pistonball-v6", n_pistons=4, max_cycles=3),
            f"{TEAM} finite image box_action alike",
        ),
        f"zombies-{api}": (
            partial(pettingzoo.make, api, "butterfly/knights_archers_zombies-v11", max_cycles=4),
            f"{TEAM} finite alike state box_state",
        ),
    }


def fitting(offers_by_env):
    return pytest.mark.parametrize(
        ("env_name", "name"),
        [
            (env_name, name)
            for env_name, offers in offers_by_env.items()
            for name, entry in ENTRIES.items()
            if entry.fits(offers)
        ],
    )


@pytest.mark.sampled(32)
@fitting({name: offers for name, (_, offers) in REAL.items()})
def test_real_envs(env_name, name):
    cycles = 30 if env_name == "connect_four" else 6
    run_ecosystem_tests(lambda: ss.wrap(REAL[env_name][0](), ENTRIES[name].step), cycles)


def check_generated(env_name, *steps):
    def make():
        return ss.wrap(generated(env_name), *steps)

    # These envs draw state() from a space that they never seed.
    run_ecosystem_tests(make, 30, seeded=not isinstance(steps[0], ss.AppendState))
    env = make()
    for seed in (1, None, 2):
        play(env, None, seed, lambda a, seen: assert_member(env.observation_space(a), seen.obs), 40)


@pytest.mark.sampled(48)
@fitting({name: f"agents finite state {offers}" for name, (_, offers) in GENERATED.items()})
def test_envs_whose_agents_and_spaces_change(env_name, name):
    check_generated(env_name, ENTRIES[name].step)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("env_name", GENERATED)
def test_a_stack_on_envs_whose_agents_and_spaces_change(env_name):
    names = ["sticky", "max", "skip", "clip reward", "delay", "rescale", "stack", "random skip"]
    check_generated(env_name, *(ENTRIES[name].step for name in [*names, "reshape", "flatten"]))


@pytest.mark.sampled(3)
@pytest.mark.parametrize("env_name", GENERATED)
def test_shared_statistics_on_envs_whose_agents_and_spaces_change(env_name):
    check_generated(env_name, ENTRIES["normalize together"].step)


@pytest.mark.parametrize("env_name", ["env_v0", "parallel_v0"])
@pytest.mark.parametrize("name", [name for name, e in ENTRIES.items() if "roster" in e.needs])
def test_what_needs_a_roster_says_so(env_name, name):
    with pytest.raises(ValueError, match=rf"{ENTRIES[name].name}.*possible_agents"):
        ss.wrap(generated(env_name), ENTRIES[name].step)


@pytest.mark.parametrize(
    ("api", "recorder"), [("AEC", RecordVideo), ("Parallel", RecordVideoParallel)]
)
def test_pettingzoos_record_video_works_inside_wrap(api, recorder, tmp_path):
    require("moviepy")
    record = partial(recorder, video_folder=str(tmp_path / "videos"))
    env = ss.wrap(WORLDS[api](length=4), ss.Flatten(), record, ss.FrameSkip(2), ss.FrameStack(2))
    assert shown(env) == [[1, 1], [1, 3], [3, 5]]
    env.close()
    (video,) = (tmp_path / "videos").iterdir()
    assert len(require("imageio.v2").mimread(video)) >= 4

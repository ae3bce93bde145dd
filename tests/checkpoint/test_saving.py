import errno
import json
import os
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import supersuit_ng as ss
from supersuit_ng.checkpoint import file
from tests.checkpoint.stacks import Tally, stack, trained
from tests.churn import Churn
from tests.envs import WORLDS, A, AECWorld, B, ParallelWorld, box, rolled
from tests.helpers import assert_same, first, play, require, run_python
from tests.vector.helpers import zeros
from tests.vector.normalised_envs import advance, normalized, observation_statistics


def test_a_file_holds_all_that_was_learned(tmp_path):
    env, fresh = trained(), stack()
    ss.save_state(env, str(tmp_path / "new" / "state"))
    ss.load_state(fresh, tmp_path / "new" / "state")
    assert_same(ss.state_dict(fresh), ss.state_dict(env))
    assert_same(play(fresh), play(env))
    with np.load(tmp_path / "new" / "state", allow_pickle=False) as archive:
        assert json.loads(archive["manifest"].item())["version"] == 3


def test_a_file_of_format_version_1_opens():
    """Written by release 0.1.0 from `trained()`. Never write it again."""
    env = stack()
    ss.load_state(env, Path(__file__).with_name("version_1.npz"))
    tally = ss.state_dict(env)["learned"][0]["state"]["'red_0' observation['a']"]
    assert (tally["total"], tally["more"][1][2]) == (1 + 2 + 3 + 4, "naïve")
    ss.freeze(env)
    assert first(env, B)["a"] == pytest.approx((11 - 12.5) / np.std([11, 12, 13, 14]))


@pytest.mark.parametrize("reset_first", [False, True])
def test_from_workers_to_one_env_and_back(anywhere, tmp_path, reset_first):
    venv, env, resumed = anywhere(normalized, 8), normalized(), anywhere(normalized, 8)
    venv.reset(seed=0)
    advance(venv, 2)
    if reset_first:
        env.reset()
        resumed.reset()
    ss.save_state(ss.to_gymnasium(venv), tmp_path / "state.npz")
    ss.load_state(env, tmp_path / "state.npz")
    ss.load_state_dict(resumed, ss.state_dict(env))
    assert_same(ss.state_dict(resumed)["learned"], ss.state_dict(venv)["learned"])
    ss.freeze(venv)
    ss.unfreeze(venv)
    assert_same(env.reset(seed=5)[0][A], venv.reset(seed=5)[0][A][0])
    resumed.reset()
    assert observation_statistics(ss.state_dict(resumed))["count"] == 8 * 3 + 8


def test_shared_statistics_load_before_any_agent_is_met():
    env, fresh = (ss.wrap(Churn(), ss.NormalizeObservation(shared=True)) for _ in range(2))
    play(env, limit=4)
    ss.load_state_dict(fresh, ss.state_dict(env))
    fresh.reset()
    counts = [observation_statistics(ss.state_dict(one))["count"] for one in (env, fresh)]
    assert counts == [11, 13]
    with pytest.raises(ValueError, match="shares_state"):
        ss.state_dict(ss.wrap(Churn(), Tally()))


def with_manifest(**changes):
    def spoil(path):
        with np.load(path) as archive:
            arrays = dict(archive)
        manifest = json.loads(arrays["manifest"].item()) | changes
        np.savez(path, **arrays | {"manifest": np.array(json.dumps(manifest).encode())})

    return spoil


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[data.index(b"\x93NUMPY") + 130] ^= 1
    path.write_bytes(data)


def claim_two_gigabytes(path):
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("large.npy", b"")
        archive.filelist[-1].file_size = 2**31 - 1


def saved_from(make):
    return lambda path: ss.save_state(make(), path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-40]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (flip_a_byte, "damaged"),
        (lambda path: path.write_text("hello"), "not a supersuit_ng"),
        (lambda path: np.savez(path, weights=np.ones(3)), "not a supersuit_ng"),
        (lambda path: np.savez(path, manifest=np.array([{}])), "not a supersuit_ng"),
        (with_manifest(version=4), "version 4, newer"),
        (with_manifest(state={"dict": []}), "not a state"),
        (with_manifest(state={"array": "gone"}), "damaged"),
        (claim_two_gigabytes, "too large"),
        (saved_from(normalized), "another wrapper stack"),
        (saved_from(lambda: ss.flatten_v0(stack())), "strict=False"),
        (saved_from(partial(stack, (2,))), "does not fit"),
    ],
)
@pytest.mark.parametrize("vectorized", [False, True])
def test_a_bad_file_is_refused_and_changes_nothing(tmp_path, spoil, cause, vectorized):
    target = ss.vectorize(trained(), 2) if vectorized else trained()
    before = ss.state_dict(target)
    ss.save_state(stack(), path := tmp_path / "state.npz")
    spoil(path)
    with pytest.raises(ValueError, match=cause):
        ss.load_state(target, path)
    assert_same(ss.state_dict(target), before)


def test_wrappers_that_learn_nothing_may_differ_if_not_strict():
    env = ss.flatten_v0(stack())
    ss.load_state_dict(env, ss.state_dict(trained()), strict=False)
    assert_same(ss.state_dict(env)["learned"], ss.state_dict(trained())["learned"])


def test_a_full_disk_or_a_kill_leaves_the_old_file_whole(tmp_path, monkeypatch):
    ss.save_state(trained(), path := tmp_path / "state.npz")
    old = path.read_bytes()

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(file.os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        ss.save_state(stack(), path)
    assert os.listdir(tmp_path) == ["state.npz"]
    code = f"""
import os, supersuit_ng as ss
from tests.checkpoint.test_saving import stack
os.fsync = lambda _: os.kill(os.getpid(), 9)
ss.save_state(stack(), {str(path)!r})
"""
    assert abs(run_python("-c", code, check=False).returncode) == 9
    assert path.read_bytes() == old


def training_env():
    return ss.wrap(
        ParallelWorld(show=rolled, length=5), ss.NormalizeObservation(), ss.FrameStack(2)
    )


def evaluation_observations(venv):
    ss.freeze(venv)
    return venv.reset(seed=99)[0][A].tolist()


def test_train_save_and_resume_in_a_new_process(tmp_path, closing):
    sb3 = require("stable_baselines3")
    venv = closing(ss.vectorize(training_env, 4, 2, sync_every=5))
    envs = require("stable_baselines3.common.vec_env").VecMonitor(ss.to_sb3(venv))
    sb3.PPO("MlpPolicy", envs, n_steps=16, n_epochs=1).learn(128)
    path = tmp_path / f"state_{venv.envs[0].steps}.npz"
    ss.save_state(envs, path)
    code = f"""
import supersuit_ng as ss
from tests.checkpoint.test_saving import evaluation_observations, training_env
venv = ss.vectorize(training_env, 4)
ss.load_state(venv, {str(tmp_path / "state_16.npz")!r})
print(evaluation_observations(venv))
"""
    resumed = json.loads(run_python("-c", code).stdout)
    assert resumed == evaluation_observations(venv)
    assert resumed != evaluation_observations(ss.vectorize(training_env, 4))


def test_an_aec_env_that_was_reset_already_shows_what_was_loaded():
    def make():
        return ss.wrap(
            AECWorld(length=4), ss.NormalizeObservation(), ss.FrameSkip(1), ss.FrameStack(2)
        )

    play(source := make())
    early, late = make(), make()
    late.reset()
    for env in (early, late):
        ss.load_state_dict(env, ss.state_dict(source))
        ss.freeze(env)
    early.reset()
    assert_same((late.last(), ss.state_dict(late)), (early.last(), ss.state_dict(source)))


def test_the_private_names_that_files_hold_stay():
    env = ss.single_agent(ss.scale_actions_v0(ParallelWorld(None, box()), 2), A)
    assert ss.state_dict(env)["stack"] == ["_MultiplyAction", "OtherSeats"]


@pytest.mark.parametrize("call", [ss.freeze, ss.state_dict, lambda env: env.reset()])
def test_an_aec_envs_first_turn_counts_though_nobody_read_it(call):
    env = ss.wrap(AECWorld(), ss.NormalizeObservation())
    env.reset()
    call(env)
    assert observation_statistics(ss.state_dict(env))["count"] == env.resets


def test_a_flip_in_any_byte_gives_an_error_or_the_true_state(tmp_path):
    play(
        env := ss.wrap(
            ParallelWorld(box(shape=(3,)), agents=[A], length=2), ss.NormalizeObservation()
        )
    )
    ss.save_state(env, path := tmp_path / "state.npz")
    true, data, refused = ss.state_dict(env), path.read_bytes(), 0
    for place in range(len(data)):
        path.write_bytes(data[:place] + bytes([data[place] ^ (1 << place % 8)]) + data[place + 1 :])
        try:
            ss.load_state(env, path)
        except ValueError:
            refused += 1
        assert_same(ss.state_dict(env), true)
    assert len(data) / 2 < refused < len(data)


def test_a_shortened_header_of_a_large_array_is_noticed(tmp_path):
    play(env := ss.wrap(ParallelWorld(box(shape=(2000,)), length=2), ss.NormalizeObservation()))
    ss.save_state(env, path := tmp_path / "state.npz")
    data = bytearray(path.read_bytes())
    data[data.index(b"\x93NUMPY") + 8] ^= 0x10
    path.write_bytes(data)
    with pytest.raises(ValueError, match="checksum"):
        ss.load_state(env, path)


@pytest.mark.parametrize("api", ["Parallel", "AEC"])
def test_a_run_that_is_resumed_at_a_reset_equals_the_one_that_went_on(anywhere, api):
    def make():
        world = WORLDS[api](show=rolled, length=6, pay=lambda agent, t: float(t))
        return ss.wrap(world, ss.NormalizeObservation(), ss.NormalizeReward())

    def run(venv, seed, steps):
        venv.reset(seed=seed)
        results = [venv.step([0, 0] if api == "AEC" else zeros(venv)) for _ in range(steps)]
        return [(r.observations, r.rewards) if api == "AEC" else r[:2] for r in results]

    old, new = ((anywhere.turns if api == "AEC" else anywhere)(make, 2, sync_every=7) for _ in "ab")
    run(old, 0, 11)
    run(new, 1, 3)
    ss.load_state_dict(new, ss.state_dict(old))
    assert_same(run(old, 100, 30), run(new, 100, 30))

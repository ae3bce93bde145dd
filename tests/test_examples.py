import os
import runpy
import signal
import subprocess
import sys

import pytest
from mpe2 import simple_speaker_listener_v4

import supersuit_ng as ss
from tests.helpers import ROOT, assert_same, posix_only, require, run_python

EXAMPLES = ROOT / "examples"


def test_the_quickstart_runs_without_torch_or_ray():
    code = f"""
import runpy, sys
sys.modules.update(torch=None, ray=None)
runpy.run_path({str(EXAMPLES / "quickstart.py")!r}, run_name="__main__")
"""
    output = run_python("-c", code).stdout
    assert "(84, 84, 3)" in output
    assert "4 envs on 2 workers: (4, 6, 84, 84, 3)" in output


@pytest.mark.slow
def test_ppo_learns_simple_spread():
    require("stable_baselines3")
    assert runpy.run_path(str(EXAMPLES / "train_sb3.py"))["main"]() > -22


@posix_only
@pytest.mark.slow
def test_a_run_that_is_stopped_and_resumed_ends_with_the_same_weights(tmp_path):
    sb3 = require("stable_baselines3")

    def arguments(name):
        return [str(EXAMPLES / "resume.py"), str(tmp_path / name), "--updates", "12"]

    def weights(name):
        policy = sb3.PPO.load(tmp_path / name / "model.zip").policy
        return {key: tensor.numpy() for key, tensor in policy.state_dict().items()}

    run_python(*arguments("whole"))
    for _ in range(2):
        command = [sys.executable, *arguments("stopped")]
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as job:
            job.stdout.readline()
            os.killpg(job.pid, signal.SIGTERM)  # The workers get it too.
            output = job.communicate(timeout=120)[0].decode()
        assert job.returncode == 0
        updates = int(output.rpartition("saved after update")[2])
        assert updates * 64 % 25, "it stopped in mid-episode"
    run_python(*arguments("stopped"))
    assert_same(weights("stopped"), weights("whole"))


@pytest.mark.slow
def test_two_ppos_that_learn_together_halve_the_loss_of_random_play():
    require("stable_baselines3")
    example = runpy.run_path(str(EXAMPLES / "train_teams.py"))

    def make_env():
        return ss.streamline(simple_speaker_listener_v4.parallel_env())

    models = example["train"](make_env)
    trained = example["mean_returns"](models, make_env)["listener_0"]
    at_random = example["mean_returns"](None, make_env)["listener_0"]
    assert at_random / 2 < trained < 0


@pytest.mark.slow
def test_self_play_beats_a_random_player():
    require("sb3_contrib")
    trained, baseline = runpy.run_path(str(EXAMPLES / "train_self_play.py"))["main"]()
    assert trained > baseline + 0.25


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_mappo_halves_the_loss_of_random_play(seed):
    require("torch")
    trained, baseline = runpy.run_path(str(EXAMPLES / "train_mappo.py"))["train"](seed=seed)
    assert baseline / 2 < trained < 0


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_where_it_is_copied_to(path, tmp_path):
    notebook = require("nbformat").read(path, as_version=4)
    assert any(cell.get("outputs") for cell in notebook.cells)
    resources = {"metadata": {"path": tmp_path}}
    require("nbclient").NotebookClient(notebook, timeout=400, resources=resources).execute()


@pytest.mark.slow
def test_mappo_learns_on_vmas_with_only_the_vector_env_changed():
    vmas = require("vmas")

    def make_venv():
        settings = {"continuous_actions": False, "max_steps": 25, "terminated_truncated": True}
        simulator = vmas.make_env("simple_speaker_listener", 32, seed=0, **settings)
        venv = ss.vectorize_batched(simulator, groups="type", state="observations")
        return ss.wrap(venv, ss.Flatten(), ss.NormalizeObservation(), ss.NormalizeReward())

    train = runpy.run_path(str(EXAMPLES / "train_mappo.py"))["train"]
    train.__globals__["make_venv"] = make_venv
    trained, baseline = train()
    assert 0.85 * baseline < trained < 0

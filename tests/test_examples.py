import runpy

import pytest

from tests.helpers import ROOT, require, run_python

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

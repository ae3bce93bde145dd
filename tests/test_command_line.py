import json
import sys

import pytest

from supersuit_ng.__main__ import main
from tests.helpers import ROOT, run_python


@pytest.fixture(autouse=True)
def _own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize(
    "target",
    [
        ["tests.testing.broken:sound"],
        [f"{ROOT}/tests/testing/broken.py:sound"],
        ["classic/tictactoe-v3"],
        ["classic/rps-v2", "--api", "parallel"],
        ["mpe/simple-v3"],
    ],
)
def test_each_kind_of_target(target, capsys):
    assert main(["check", *target, "--max-steps", "30"]) == 0
    assert "0 failed" in capsys.readouterr().out
    assert main(["describe", *target]) == 0
    assert "the bare env" in capsys.readouterr().out


def test_inspect(tmp_path, capsys, stopped_clock):
    page = tmp_path / "report.html"
    assert main(["inspect", "classic/rps-v2", "--steps", "20", "--html", str(page)]) == 0
    assert "No findings" in capsys.readouterr().out
    assert "No findings" in page.read_text(encoding="utf-8")
    assert main(["inspect", "tests.testing.broken:overshooting", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["findings"][0].startswith("Overshoot gives")


def test_a_failed_check_as_json():
    arguments = "check", "tests.testing.broken:overshooting", "--json"
    result = run_python("-m", "supersuit_ng", *arguments, check=False)
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"], report["checks"][0]["layer"]) == (
        1,
        False,
        "Overshoot",
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required"),
        (["check", "no_such_module:make"], "No module named"),
        (["check", "tests.envs:typo"], "typo"),
        (["check", "tests.envs:box"], "expected a PettingZoo"),
        (["describe", "missing.py:make"], "No such file"),
        (["check", "classic/typo-v1"], "not found"),
        (["check", "classic/rps-v2", "--episodes", "0"], "at least 1"),
    ],
)
def test_bad_usage(arguments, message, capsys):
    with pytest.raises(SystemExit) as caught:
        main(arguments)
    assert caught.value.code == 2
    assert message in capsys.readouterr().err


def test_a_target_that_exits_while_it_is_imported(tmp_path):
    (tmp_path / "envs.py").write_text("raise SystemExit(0)")
    with pytest.raises(SystemExit, match="2"):
        main(["check", f"{tmp_path / 'envs.py'}:make"])


def test_a_registry_id_on_a_pettingzoo_that_has_no_registry(monkeypatch, capsys):
    monkeypatch.delattr("pettingzoo.make")
    with pytest.raises(SystemExit, match="2"):
        main(["describe", "classic/tictactoe-v3"])
    assert "tictactoe_v3:env" in capsys.readouterr().err

"""Each trainer learns the copy game, in which random play gets 5 and the best gets 15."""

import importlib

import pytest

from tests.helpers import ROOT, require

EXAMPLES = ROOT / "examples" / "trainers"


@pytest.fixture
def train(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    return lambda name: importlib.import_module(f"train_{name}").main()


@pytest.mark.parametrize(
    "name",
    [
        *(
            pytest.param(name, marks=pytest.mark.trainer)
            for name in ("torchrl", "skrl", "tianshou")
        ),
        pytest.param("agilerl", marks=pytest.mark.pinned_trainer),
        pytest.param("benchmarl", marks=pytest.mark.pinned_trainer),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_return_rises(name, train):
    require(name)
    before, after = train(name)
    assert before < 9 and after > 13


@pytest.mark.pinned_trainer
def test_the_return_rises_in_rllib(train, ray):
    require("ray.rllib")
    before, after = train("rllib")
    assert before < 9 and after > 12

"""Each trainer learns the copy game, in which random play gets 5 and the best gets 15."""

import importlib

import pytest

import supersuit_ng as ss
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


@pytest.mark.pinned_trainer
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_benchmarl_evaluates_with_the_training_statistics(train, monkeypatch):
    require("benchmarl")
    example = importlib.import_module("train_benchmarl")
    counts = []

    def count(callback, rollouts):
        (entry,) = ss.state_dict(callback.experiment.test_env)["learned"]
        counts.extend(own["count"] for own in entry["state"]["shared"].values())

    game = example.make_env
    monkeypatch.setattr(example, "make_env", lambda: ss.wrap(game(), ss.NormalizeObservation()))
    monkeypatch.setattr(example.FollowStatistics, "on_evaluation_end", count)
    train("benchmarl")
    # An episode shows 11 + 6 observations, and a batch has 32 episodes. Then 16 more have begun.
    assert counts == [batches * 32 * 17 + 16 * 2 for batches in (1, 5, 10, 15)]

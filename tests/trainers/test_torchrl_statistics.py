"""TorchRL's adapter borrows its vector env, and checkpoints reach the statistics on both sides."""

import gc
import io

import pytest

import supersuit_ng as ss
from tests.envs import clock
from tests.helpers import require

pytestmark = pytest.mark.trainer

OBSERVATION = "red", "observation"


def normalised(level, num_envs=2):
    return ss.to_torchrl(ss.wrap(ss.vectorize(clock(level), num_envs), ss.NormalizeObservation()))


def test_closing_it_leaves_the_vector_env_open():
    env = normalised(100)
    env.close()
    assert env.rollout(2).shape == (2, 2)
    venv = env.venv
    del env
    gc.collect()
    assert not venv.closed


def test_its_own_state_dict_holds_the_statistics_and_survives_torch_load():
    torch = require("torch")
    training, resumed = normalised(100), normalised(112, 3)
    training.rollout(4)
    saved = io.BytesIO()
    torch.save(training.state_dict(), saved)
    resumed.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=True))
    ss.freeze(resumed)
    assert resumed.reset()[OBSERVATION].ravel().tolist() == pytest.approx([10 / 2**0.5] * 3)


def test_an_evaluation_between_a_collectors_batches():
    training = normalised(100)
    evaluation = ss.follow_statistics(normalised(112), training)
    collector = require("torchrl.collectors").Collector(
        training, frames_per_batch=6, total_frames=6
    )
    for _ in collector:
        assert evaluation.rollout(1)[OBSERVATION][0].item() == pytest.approx(10.5 / 1.25**0.5)


def with_their_normaliser(name, level):
    envs = require("torchrl.envs")
    normaliser = getattr(envs, name)(in_keys=[OBSERVATION], decay=1.0)
    inner = ss.to_torchrl(ss.vectorize(clock(level), 2))
    return envs.TransformedEnv(inner, envs.Compose(envs.StepCounter(), normaliser))


@pytest.mark.filterwarnings("ignore:.*VecNorm")
@pytest.mark.parametrize("name", ["VecNorm", "VecNormV2"])
def test_their_normalisers_are_frozen_saved_and_followed(name, tmp_path):
    training, loaded, follower = (with_their_normaliser(name, level) for level in (100, 112, 112))
    ss.follow_statistics(follower, training)
    training.rollout(4)
    ss.save_state(training, tmp_path / "state")
    ss.load_state(loaded, tmp_path / "state")
    ss.freeze(loaded)
    for env in (loaded, follower, loaded, follower):
        assert env.reset()[OBSERVATION].ravel().tolist() == pytest.approx([10 / 2**0.5] * 2, 0.15)
    assert not training.transform[1].frozen


@pytest.mark.filterwarnings("ignore:.*VecNorm.* future")
def test_a_checkpoint_from_before_they_were_saved_still_opens():
    env = with_their_normaliser("VecNormV2", 100)
    with pytest.warns(UserWarning, match="nothing for VecNormV2"):
        ss.load_state_dict(env, ss.state_dict(env.base_env))

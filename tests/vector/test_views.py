"""What adapters and tools stand on: `last`, `cancel`, `apply` and the views."""

from functools import partial

import pytest

import supersuit_ng as ss
from tests.envs import A, AECWorld, B, ParallelWorld, box
from tests.helpers import assert_same
from tests.vector.helpers import column, zeros


def test_last_gives_each_envs_latest_result_in_new_arrays(anywhere):
    venv = anywhere(ParallelWorld, 3)
    with pytest.raises(RuntimeError, match="reset"):
        venv.last()
    venv.reset()
    obs, *_ = venv.step(zeros(venv, 2), [2, 0])
    obs[A].fill(0)
    venv.send(zeros(venv, 1), [0])
    obs, rewards, *_, info = venv.last([1, 0])
    assert (column(obs[A]), column(rewards[A]), column(info.env_ids)) == ([1, 2], [0, 1], [1, 0])


def test_cancel_drops_a_step(anywhere):
    venv = anywhere(ParallelWorld, 2)
    venv.reset()
    venv.send(zeros(venv, 1), [1])
    venv.cancel()
    with pytest.raises(RuntimeError, match="reset env 1"):
        venv.step(zeros(venv))
    venv.reset(env_ids=[1])
    assert column(venv.step(zeros(venv))[0][A]) == [2, 2]


def test_views_share_the_envs(anywhere):
    venv = anywhere(partial(ParallelWorld, length=2), 2)
    grouped, manual = venv.with_groups({"all": [B, A]}), venv.with_autoreset("Disabled")
    venv.reset()
    assert column(grouped.step(zeros(grouped))[0]["all"]) == [12, 2, 12, 2]
    assert column(manual.step(zeros(venv))[0][A]) == [3, 3]
    with pytest.raises(RuntimeError, match="is over"):
        venv.step(zeros(venv))
    grouped.close()
    assert venv.closed


def test_a_turn_based_view_refuses_next_step():
    with pytest.raises(ValueError, match="autoreset"):
        ss.vectorize_turns(AECWorld, 1).with_autoreset("NextStep")


def test_apply_has_attr_and_create(anywhere):
    venv = anywhere(ParallelWorld, 3)
    venv.set_attr("note", [1], [2], create=True)
    assert venv.has_attr("note") == [False, False, True]
    assert_same(venv.apply(lambda env: getattr(env, "note", None), [2, 0]), [[1], None])
    with pytest.raises(TypeError, match="function"):
        venv.apply("note")


def test_a_large_info_is_right_when_it_is_read_after_later_steps(anywhere):
    venv = anywhere(partial(ParallelWorld, box(shape=(20_000,)), deaths={B: 4}), 2)
    venv.reset()
    infos = []
    for step in range(12):
        info = venv.step(zeros(venv))[4]
        infos += [info] * (step % 2)
    assert [info.alive[B][0] for info in infos] == [True] + [False] * 5

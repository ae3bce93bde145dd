"""What only shows in a script, whose classes live in `__main__`."""

import importlib.util
import multiprocessing
import os

import pytest

from tests.helpers import posix_only, run_python

OWN_CLASSES = """
import enum, sys
import supersuit_ng as ss
from tests.envs import A, B, ParallelWorld

BONUS = 0

class Mode(enum.Enum):
    EASY, HARD = 1, 2

class Game(ParallelWorld):
    mode = Mode.EASY
    def reward(self, agent):
        return BONUS + (100 if self.mode == Mode.HARD else 1)
    def info(self, agent):
        return {"mode": self.mode}

if __name__ == "__main__":
    original = Game()
    ss.vectorize(original, 2)
    BONUS = 5
    assert original.reward(A) == 6
    BONUS = 0
    with ss.vectorize(original, 2, int(sys.argv[1]), start_method=sys.argv[2]) as venv:
        assert venv.reset()[1].infos[0][A]["mode"] is Mode.EASY
        venv.set_attr("mode", Mode.HARD)
        _, rewards, _, _, info = venv.step({A: [0, 0], B: [0, 0]})
        print(rewards[A].tolist(), info.infos[1][A]["mode"] is Mode.HARD)
"""


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    ("workers", "method"), [(0, "spawn"), (2, "spawn"), pytest.param(2, "fork", marks=posix_only)]
)
def test_a_scripts_classes_stay_the_same_classes(tmp_path, workers, method):
    (script := tmp_path / "script.py").write_text(OWN_CLASSES)
    assert run_python(script, workers, method).stdout == "[100.0, 100.0] True\n"


@pytest.mark.sampled(4)
@pytest.mark.parametrize("method", ["spawn", pytest.param("forkserver", marks=posix_only)])
def test_a_script_without_a_main_guard_gets_advice_even_for_a_large_env(tmp_path, method):
    (script := tmp_path / "script.py").write_text(f"""
import supersuit_ng as ss
from tests.envs import ParallelWorld, box
ss.vectorize(ParallelWorld(box(shape=(100_000,))), 1, 1, start_method="{method}")
""")
    assert "a script needs `if __name__" in run_python(script, check=False).stderr.splitlines()[-1]


REPLIES_WITH_OWN_CLASSES = """
import sys
import supersuit_ng as ss
from tests.envs import A, ParallelWorld

LEVEL = 1

class Stats:
    def level(self):
        return LEVEL

class Oops(Exception):
    def level(self):
        return LEVEL

class Game(ParallelWorld):
    def info(self, agent):
        return {"stats": Stats(), "child": type("Child", (Stats,), {})()}
    def fail(self):
        raise Oops

if __name__ == "__main__":
    with ss.vectorize(Game, 1, 1, start_method=sys.argv[1]) as venv:
        class Late:
            def level(self):
                return LEVEL

        assert type(venv.reset()[1].infos[0][A]["stats"]) is Stats
        assert venv.apply(lambda env: (type(env), Late))[0] == (Game, Late)
        try:
            venv.call("fail")
        except ss.WorkerError as error:
            assert type(error.__cause__) is Oops
    LEVEL = 2
    print(Stats().level(), Oops().level(), Late().level())
"""


@pytest.mark.sampled(4)
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_reply_leaves_the_scripts_classes_whole(tmp_path, method):
    (script := tmp_path / "script.py").write_text(REPLIES_WITH_OWN_CLASSES)
    assert run_python(script, method).stdout == "2 2 2\n"


THREADED_OPPONENT = """
import os, sys
import supersuit_ng as ss
from tests.envs import A, B, ParallelWorld

def by_torch(*_):
    import torch
    torch.manual_seed(0)
    return int(torch.nn.Conv2d(4, 32, 8, 4)(torch.ones(8, 4, 84, 84)).isfinite().all())

def by_jax(*_):
    import jax.numpy as jnp
    return int((jnp.ones((300, 300)) @ jnp.ones((300, 300)))[0, 0]) // 300

if __name__ == "__main__":
    opponent = globals()[sys.argv[1]]
    make = lambda: ss.wrap(ParallelWorld(), ss.Opponents({B: opponent}))
    with ss.vectorize(make, 1, 1, on_failure="restart", timeout=60) as early:
        early.reset()
        if opponent is by_torch:
            import torch
            torch.set_num_threads(2)
        opponent()
        os.kill(early.apply(lambda env: os.getpid())[0], 9)
        with ss.vectorize(make, 1, 1, timeout=60) as late:
            for venv in (early, late):
                venv.reset()
                venv.step({A: [0]})
                assert venv.get_attr("received") == [[(A, 0), (B, 1)]]
"""


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("library", ["torch", "jax"])
def test_workers_use_a_library_whose_threads_the_script_has_started(tmp_path, library):
    if not os.environ.get("CI") and not importlib.util.find_spec(library):
        pytest.skip(f"needs {library}")
    (tmp_path / "script.py").write_text(THREADED_OPPONENT)
    result = run_python(tmp_path / "script.py", f"by_{library}", OMP_NUM_THREADS="2")
    assert "(2 of 3)" not in result.stderr


@pytest.mark.sampled(4)
@posix_only
@pytest.mark.parametrize("limit", [32, 63, 64])
def test_running_out_of_file_descriptors_says_so(limit):
    code = f"""
import resource
import supersuit_ng as ss
from tests.envs import ParallelWorld
resource.setrlimit(resource.RLIMIT_NOFILE, ({limit}, {limit}))
ss.vectorize(ParallelWorld, 12, 12, start_method="fork").reset()
"""
    errors = run_python("-c", code, check=False).stderr
    assert "ulimit -n" in errors.splitlines()[-1]
    assert not {"KeyError:", "--shm-size", "leaked"} & set(errors.split())

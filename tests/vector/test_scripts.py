"""What only shows in a script, whose classes live in `__main__`."""

import pytest

from tests.helpers import run_python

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


@pytest.mark.parametrize(("workers", "method"), [(0, "fork"), (2, "fork"), (2, "spawn")])
def test_a_scripts_classes_stay_the_same_classes(tmp_path, workers, method):
    (script := tmp_path / "script.py").write_text(OWN_CLASSES)
    assert run_python(script, workers, method).stdout == "[100.0, 100.0] True\n"


def test_spawning_without_a_main_guard_is_an_error_even_for_a_large_env(tmp_path):
    (script := tmp_path / "script.py").write_text("""
import supersuit_ng as ss
from tests.envs import ParallelWorld, box
ss.vectorize(ParallelWorld(box(shape=(100_000,))), 1, 1, start_method="spawn")
""")
    assert "a script needs `if __name__" in run_python(script, check=False).stderr

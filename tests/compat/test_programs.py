"""What real SuperSuit programs do beyond calling its functions."""

import os

import gymnasium
import numpy as np
import pytest

import supersuit_ng as ss
from supersuit_ng.compat import MarkovVectorEnv
from tests.envs import B, ParallelWorld
from tests.helpers import require, run_python

PROGRAM = """
import sys
import supersuit_ng as ss
from tests.envs import ParallelWorld

def make():
    import supersuit.generic_wrappers
    return supersuit.generic_wrappers.frame_stack_v1(ParallelWorld(), 2)

if __name__ == "__main__":
    ss.compat.alias_supersuit(), ss.compat.alias_supersuit()
    import supersuit
    from supersuit import *
    from supersuit.multiagent_wrappers import black_death_v3 as black_death
    from supersuit.multiagent_wrappers.padding_wrappers import pad_observations_v0
    from supersuit.vector import MakeCPUAsyncConstructor, MarkovVectorEnv
    from supersuit.vector.vector_constructors import vec_env_args

    assert (black_death, resize_v1) == (ss.black_death_v3, ss.resize_v1)
    assert supersuit.vector.markov_vector_wrapper.MarkovVectorEnv is ss.compat.MarkovVectorEnv
    assert MakeCPUAsyncConstructor(0)(*vec_env_args(MarkovVectorEnv(make()), 3)).num_envs == 6
    with ss.vectorize(make, 1, 1, start_method="spawn") as venv:
        print(venv.apply(lambda env: type(env).__name__)[0], "torch" in sys.modules)
    for line in ("generic_wrappers.utils.base_modifier import BaseModifier",
                 "utils.frame_stack import stack_obs", "lambda_wrappers import action_lambda_v0"):
        try:
            exec(f"from supersuit.{line}")
        except ImportError as error:
            print(str(error).split("has ")[-1])
"""


def test_the_alias_serves_submodules_and_spawned_workers(tmp_path):
    (script := tmp_path / "script.py").write_text(PROGRAM)
    assert run_python(script).stdout.splitlines() == [
        "ParallelWrapper False",
        "Modifier, which works on every API",
        "FrameStack",
        "been replaced by action_lambda_v1",
    ]


def test_the_alias_refuses_to_mix_with_the_real_one():
    require("supersuit")
    with pytest.raises(RuntimeError, match="imported already"):
        ss.compat.alias_supersuit()


def test_a_subclass_that_steps_in_its_own_way_is_refused():
    shaped = type("Shaped", (MarkovVectorEnv,), {"step": lambda self, actions: None})
    with pytest.raises(TypeError, match="own step"):
        ss.concat_vec_envs_v1(shaped(ParallelWorld()), 2)
    assert (
        ss.concat_vec_envs_v1(type("Named", (MarkovVectorEnv,), {})(ParallelWorld()), 2).num_envs
        == 4
    )


def test_in_process_par_env_is_the_real_env():
    venv = ss.concat_vec_envs_v1(lambda: MarkovVectorEnv(ParallelWorld()), 2)
    venv.vec_envs[1].par_env.unwrapped.deaths.update(
        dict.fromkeys(venv.vec_envs[1].par_env.possible_agents, 1)
    )
    venv.vec_envs[0].par_env.in_eval = True
    assert isinstance(venv.vec_envs[0].par_env, ParallelWorld)
    assert venv.vec_envs[0].par_env.unwrapped.in_eval
    venv.reset()
    assert venv.step([0] * 4)[2].tolist() == [False, False, True, True]


def test_black_death_can_be_assigned():
    venv = ss.pettingzoo_env_to_vec_env_v1(ParallelWorld(deaths={B: 1}))
    venv.black_death = True
    venv.reset()
    assert [venv.step([0, 0])[1].tolist() for _ in range(2)] == [[1, 1], [1, 0]]


def test_the_sb3_wrapper_renders_one_frame():
    require("stable_baselines3")
    joined = ss.concat_vec_envs_v1(ParallelWorld(), 2, base_class="stable_baselines3")
    for venv in (joined, ss.compat.SB3VecEnvWrapper(MarkovVectorEnv(ParallelWorld()))):
        venv.reset()
        assert isinstance(venv, ss.compat.SB3VecEnvWrapper)
        assert venv.render().shape == (16, 16, 3)


def test_gym_vec_env_steps_in_two_halves():
    venv = ss.gym_vec_env_v0(gymnasium.make("CartPole-v1"), 2)
    venv.reset()
    venv.step_async(np.zeros(2, int))
    assert venv.step_wait()[1].tolist() == [1, 1]


def concatenated(copies=2, **options):
    return ss.concat_vec_envs_v1(MarkovVectorEnv(ParallelWorld()), copies, **options)


def test_a_subclass_of_the_sb3_wrapper_may_step_its_venv():
    require("stable_baselines3")

    class Own(ss.compat.SB3VecEnvWrapper):
        def reset(self):
            observations, self.reset_infos = self.venv.reset(seed=7)
            return observations

        def step_wait(self):
            observations, rewards, terminations, truncations, infos = self.venv.step_wait()
            return observations, rewards, terminations | truncations, infos

    envs = Own(concatenated())
    envs.reset()
    assert envs.step(np.zeros(4, int))[0].ravel().tolist() == [2, 12] * 2
    assert len(envs.env_method("action_masks")) == 4


def test_the_sb3_wrappers_reset_takes_a_seed_and_options():
    require("stable_baselines3")
    envs = concatenated(base_class="stable_baselines3")
    envs.reset(seed=5, options={"level": 1})
    assert envs.get_attr("seed_given") == [5, 5, 6, 6]
    assert envs.get_attr("options") == [{"level": 1}] * 4


def test_one_copy_runs_in_this_process():
    assert concatenated(1, num_cpus=4).venv.apply(lambda env: os.getpid()) == [os.getpid()]


@pytest.mark.parametrize("num_cpus", [0, 2])
def test_a_part_of_a_concatenation(num_cpus, closing):
    envs = closing(concatenated(num_cpus=num_cpus))
    part = envs.vec_envs[1].unwrapped
    envs.reset()
    envs.step(np.zeros(4, int))
    observations, infos = part.reset(seed=3)
    assert (observations.ravel().tolist(), infos[0]["t"]) == ([1, 11], 0)
    assert (envs.get_attr("t"), part.par_env.seed_given) == ((1, 1, 0, 0), 3)
    part.black_death = True
    part.par_env.deaths = {B: 1}
    envs.step(np.zeros(4, int))
    assert [own.black_death for own in envs.vec_envs] == [False, True]
    for holder in (part, MarkovVectorEnv(ParallelWorld())):
        with pytest.raises(AttributeError, match="can't be replaced"):
            holder.par_env = ParallelWorld()


@pytest.mark.parametrize(
    ("module", "ours"),
    [("utils.basic_transforms.resize", "Resize"), ("vector.utils.shared_array", "vectorize")],
)
def test_the_alias_has_the_exception_and_names_what_replaces_a_module(module, ours):
    code = f"""
import supersuit_ng as ss
ss.compat.alias_supersuit()
from supersuit import DeprecatedWrapper
assert DeprecatedWrapper is ss.DeprecatedWrapper
import supersuit.{module}
"""
    assert f"supersuit_ng has {ours}" in run_python("-c", code, check=False).stderr


def test_stepping_before_a_reset_or_after_close_is_refused():
    envs = concatenated()
    with pytest.raises(RuntimeError, match="reset"):
        envs.step(np.zeros(4, int))
    envs.reset()
    envs.close()
    with pytest.raises(RuntimeError, match="closed"):
        envs.step(np.zeros(4, int))

"""SuperSuit 3.11's vector functions, with its names, argument order and defaults."""

import os
from typing import Any, NoReturn

from pettingzoo import ParallelEnv

from .._util.arguments import flag, one_of, whole_number
from .._util.extras import import_extra
from ..adapters.gymnasium import GymnasiumAdapter, to_gymnasium
from ..adapters.trainers import to_sb3
from ..vector.env import vectorize
from ..vector.factories import as_factory
from .vector_classes import ConcatVecEnv, MakeCPUAsyncConstructor, MarkovVectorEnv, env_inside


def pettingzoo_env_to_vec_env_v1(parallel_env: Any, black_death: bool = False) -> MarkovVectorEnv:
    """A Parallel env as a vector env with a row for each agent, which need equal spaces.

    Args:
        parallel_env: The env itself is used, and no copy.
        black_death: Show zeros for agents that leave early or join late. Without it they are an
            error.

    >>> ss.pettingzoo_env_to_vec_env_v1(pettingzoo.make("parallel", "classic/rps-v2")).num_envs
    2
    """
    return MarkovVectorEnv(parallel_env, black_death)


def concat_vec_envs_v1(
    vec_env: Any, num_vec_envs: int, num_cpus: int = 0, base_class: str = "gymnasium"
) -> Any:
    """Copies of `pettingzoo_env_to_vec_env_v1`'s result, or of a Gymnasium env, row after row.

    For "gymnasium" the result keeps SuperSuit's conventions: the spaces of one row, a list of
    infos, `terminal_observation`. (`to_gymnasium` keeps Gymnasium's.) For "stable_baselines3" it is
    that of `to_sb3`.

    Args:
        vec_env: What to copy, or a function that builds one, for an env that can't be copied.
        num_vec_envs: How many copies to run.
        num_cpus: With more than 1, the copies run on that many worker processes.
        base_class: "gymnasium" or "stable_baselines3".

    >>> one = ss.pettingzoo_env_to_vec_env_v1(pettingzoo.make("parallel", "classic/rps-v2"))
    >>> ss.concat_vec_envs_v1(one, 4).num_envs
    8
    """
    if base_class == "stable_baselines":
        _refuse_tensorflow("base_class='stable_baselines3'")
    one_of("base_class", base_class, ("gymnasium", "stable_baselines3"))
    copies = whole_number("num_vec_envs", num_vec_envs)
    if isinstance(vec_env, ParallelEnv):
        vec_env = MarkovVectorEnv(vec_env)
    if isinstance(vec_env, ConcatVecEnv):
        factories = vec_env.vec_env_fns
    else:
        factories = [vec_env if callable(vec_env) else as_factory(env_inside(vec_env))]
    joined = MakeCPUAsyncConstructor(num_cpus)(factories * copies)
    return joined if base_class == "gymnasium" else sb3_wrapper_class()(joined)


def sb3_wrapper_class() -> type:
    """`SB3VecEnvWrapper`, which is imported when it is first wanted."""
    import_extra("stable_baselines3", "sb3", "SB3VecEnvWrapper")
    from .sb3_wrapper import SB3VecEnvWrapper

    return SB3VecEnvWrapper


def _workers(multiprocessing: bool) -> int:
    return (os.cpu_count() or 1) if flag("multiprocessing", multiprocessing) else 0


def gym_vec_env_v0(env: Any, num_envs: int, multiprocessing: bool = False) -> GymnasiumAdapter:
    """Copies of a Gymnasium env as a Gymnasium `VectorEnv`, which resets on the next step.

    Args:
        env: The env to copy.
        num_envs: How many copies to run.
        multiprocessing: Give each copy a worker process.

    >>> ss.gym_vec_env_v0(gymnasium.make("CartPole-v1"), 3).observation_space.shape
    (3, 4)
    """
    return to_gymnasium(vectorize(env, num_envs, _workers(multiprocessing), autoreset="NextStep"))


def stable_baselines3_vec_env_v0(env: Any, num_envs: int, multiprocessing: bool = False) -> Any:
    """Copies of a Gymnasium env as a Stable-Baselines3 `VecEnv`. It needs the extra `sb3`.

    Args:
        env: The env to copy.
        num_envs: How many copies to run.
        multiprocessing: Give each copy a worker process.

    >>> ss.stable_baselines3_vec_env_v0(gymnasium.make("CartPole-v1"), 3).reset().shape
    (3, 4)
    """
    return to_sb3(vectorize(env, num_envs, _workers(multiprocessing)))


def stable_baselines_vec_env_v0(env: Any, num_envs: int, multiprocessing: bool = False) -> NoReturn:
    """Always an `ImportError`: Stable Baselines for TensorFlow 1 runs on no Python that we do.

    Args:
        env: Not used.
        num_envs: Not used.
        multiprocessing: Not used.

    >>> ss.stable_baselines_vec_env_v0(gymnasium.make("CartPole-v1"), 3)
    Traceback (most recent call last):
    ImportError: ...
    """
    _refuse_tensorflow("stable_baselines3_vec_env_v0")


def _refuse_tensorflow(instead: str) -> NoReturn:
    raise ImportError(
        f"Stable Baselines for TensorFlow 1 is unsupported. Use Stable-Baselines3 (SB3): {instead}"
    )

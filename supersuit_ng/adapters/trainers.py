"""`to_sb3`. The class is in a module of its own, because importing it imports torch."""

from typing import TYPE_CHECKING

from .._util.extras import import_extra
from ..vector.env import VectorEnv

if TYPE_CHECKING:
    from .sb3_vec_env import SB3Adapter


def to_sb3(venv: VectorEnv) -> "SB3Adapter":
    """Show a vector env as a Stable-Baselines3 `VecEnv`, with a row for each agent of each env.

    `venv` must autoreset on the "SameStep", and the agents need equal spaces. A row's episode
    is its env's, and its info says whether its agent is `alive`. An env takes its first row's
    seed and options. `env_method("action_masks")` gives each row its agent's mask, from the
    observation or the info, as MaskablePPO wants. It needs the extra `sb3`.

    >>> envs = ss.to_sb3(ss.vectorize(pettingzoo.make("parallel", "classic/rps-v2"), 3))
    >>> envs.reset().shape
    (6,)
    """
    import_extra("stable_baselines3", "sb3", "to_sb3")
    from .sb3_vec_env import SB3Adapter

    return SB3Adapter(venv)

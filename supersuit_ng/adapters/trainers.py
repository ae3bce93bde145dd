"""The ways in to the trainers' adapters, whose own modules import their trainer, and torch."""

from typing import TYPE_CHECKING, Any

from .._util.extras import import_extra
from ..vector.env import VectorEnv

if TYPE_CHECKING:
    from .agilerl_vec_env import AgileRLAdapter
    from .sb3_vec_env import SB3Adapter
    from .skrl_vec_env import SkrlAdapter
    from .torchrl_vec_env import TorchRLAdapter


def to_sb3(venv: VectorEnv) -> "SB3Adapter":
    """Show a vector env as a Stable-Baselines3 `VecEnv`, with a row for each agent of each env.

    Each agent's done flag waits until its whole env finishes, and still tells termination from
    truncation. Its info says whether it is `alive`. If it was truncated early, its real last
    observation comes with the flag, to bootstrap from.

    `venv` must autoreset on the "SameStep", and the agents need equal spaces. An env takes the
    seed and options of its first row, and a method runs once for each env. The actions of an
    integer Box are rounded. `env_method("action_masks")` gives each row its agent's mask, as
    MaskablePPO wants. It needs the extra `sb3`.

    >>> envs = ss.to_sb3(ss.vectorize(pettingzoo.make("parallel", "classic/rps-v2"), 3))
    >>> envs.reset().shape
    (6,)
    """
    import_extra("stable_baselines3", "sb3", "to_sb3")
    from .sb3_vec_env import SB3Adapter

    return SB3Adapter(venv)


def to_torchrl(venv: VectorEnv, device: Any = None) -> "TorchRLAdapter":
    """Show a vector env as a TorchRL env with `batch_size=[num_envs]`, on `device`.

    It is laid out as `PettingZooWrapper(use_mask=True, done_on_any=False)` is. Its `group_map`
    has `venv`'s groups, or else the agents' types; a type with unequal spaces is split into its
    agents. With `state=` there is a "state". An absent agent has a false "mask", and after a step
    all its flags up. Tuples are keyed "0", "1" and so on. Discrete observations are one-hot, and
    actions count from 0. It needs the extra `torchrl`.

    The envs are reset once here, to see which infos and action masks they give; normalisers don't
    learn from that. Infos that are not numbers, or not there at a reset, are left out with a
    warning; `last_info` has all.

    >>> env = ss.to_torchrl(ss.vectorize(pettingzoo.make("parallel", "classic/rps-v2"), 3))
    >>> env.group_map, env.rollout(5)["next", "player", "reward"].shape
    ({'player': ['player_0', 'player_1']}, torch.Size([3, 5, 2, 1]))
    """
    import_extra("torchrl", "torchrl", "to_torchrl")
    from .torchrl_vec_env import TorchRLAdapter

    return TorchRLAdapter(venv, device)


def to_skrl(venv: VectorEnv) -> "SkrlAdapter":
    """Show a vector env as a skrl `MultiAgentEnvWrapper` for torch. Don't pass it to `wrap_env`.

    The first reset takes skrl's seed. MAPPO needs `state=`. An agent that is terminated is never
    also truncated. skrl ignores action masks, trains on the zeros that an absent agent sees,
    and with several envs bootstraps a truncated episode from the next one's start: each gives
    one warning when it first happens. It needs the extra `skrl`.

    >>> env = ss.to_skrl(ss.vectorize(pettingzoo.make("parallel", "classic/rps-v2"), 3))
    >>> env.reset()[0]["player_0"].shape
    torch.Size([3, 1])
    """
    import_extra("skrl.envs.wrappers.torch", "skrl", "to_skrl")
    from .skrl_vec_env import SkrlAdapter

    return SkrlAdapter(venv)


def to_agilerl(venv: VectorEnv) -> "AgileRLAdapter":
    """Show a vector env as an AgileRL `PettingZooVecEnv`, as its `AsyncPettingZooVecEnv` behaves.

    An absent agent has NaN for its reward, its flags and the float parts of its observation,
    and needs no action; NaN for an agent in play is an error. Action masks are put in the infos,
    where AgileRL looks, wherever the env has them. Its algorithms refuse one that is in the
    observation too, so that gives a warning: use `MaskToInfo`. It needs the extra `agilerl`.

    >>> from mpe2 import simple_spread_v4
    >>> env = ss.to_agilerl(ss.vectorize(simple_spread_v4.parallel_env, 4))
    >>> env.reset(seed=0)[0]["agent_0"].shape
    (4, 18)
    """
    import_extra("agilerl.vector.pz_vec_env", "agilerl", "to_agilerl")
    from .agilerl_vec_env import AgileRLAdapter

    return AgileRLAdapter(venv)

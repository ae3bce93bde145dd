"""The ways in to the trainers' adapters, whose own modules import their trainer, and torch."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .._util.arguments import flag, whole_number
from .._util.extras import import_extra
from ..vector.env import VectorEnv
from ..wrappers.layers import Env
from .limits import require_vector_env
from .rows import Rows

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

    from .agilerl_vec_env import AgileRLAdapter
    from .rllib_env import RLlibAdapter
    from .skrl_vec_env import SkrlAdapter
    from .tianshou_env import TianshouAdapter
    from .torchrl_vec_env import TorchRLAdapter


def to_sb3(venv: VectorEnv, *, vec_normalize: bool = True) -> "VecEnv":
    """Show a vector env as a Stable-Baselines3 `VecEnv`, with a row for each agent of each env.

    Each agent's done flag waits until its whole env finishes, still tells termination from
    truncation, and comes with its last info. Until then its row is blank. Its info says whether it
    is `alive`, unless the env has that key itself. If it was truncated early, its real last
    observation comes with the flag, to bootstrap from.

    `venv` must autoreset on the "SameStep", and the agents need equal spaces whose choices count
    from 0. An env takes the seed and options of its first row, and a method runs once for each
    env. The actions of an integer Box are rounded. `env_method("action_masks")` gives each row its
    agent's mask, as MaskablePPO wants. It needs the extra `sb3`.

    Every done row has `info["episode"]`, which training logs and `evaluate_policy` reports. If the
    env gives none, it holds the row's `episode_returns` and `episode_lengths`.

    Args:
        venv: What `vectorize` returns, which may be wrapped.
        vec_normalize: If running statistics shape the observations, give a `VecNormalize` that
            stands for them. `EvalCallback` and `sync_envs_normalization` then copy and freeze them,
            `env.training = False` freezes them, and `save` writes a checkpoint for `load_state`.
            An off-policy model would read past any wrapper round it, which is a `ValueError`.

    >>> envs = ss.to_sb3(ss.vectorize(pettingzoo.make("parallel", "classic/rps-v2"), 3))
    >>> envs.reset().shape
    (6,)
    """
    import_extra("stable_baselines3", "sb3", "to_sb3")
    from .sb3_statistics import with_statistics
    from .sb3_vec_env import SB3Adapter

    env = SB3Adapter(Rows(venv, "to_sb3"))
    return with_statistics(env) if flag("vec_normalize", vec_normalize) else env


def to_sb3_teams(venv: VectorEnv, *, vec_normalize: bool = True) -> "dict[Any, VecEnv]":
    """One Stable-Baselines3 `VecEnv` for each team of a vector env, for `learn_together`.

    Each is as `to_sb3` gives it, with a row for each of the team's agents in each env. They step
    only together, so calling `learn` or `step` on one alone is a `RuntimeError`. Resetting or
    closing one does so for all. It needs the extra `sb3`.

    Args:
        venv: The teams are its groups, or else the agents' types. Teams may differ in their spaces
            and sizes, but the agents of one team need equal spaces.
        vec_normalize: As for `to_sb3`. Each team's env stands for the statistics of all teams.

    >>> from mpe2 import simple_tag_v4
    >>> envs = ss.to_sb3_teams(ss.vectorize(simple_tag_v4.parallel_env, 4))
    >>> {team: env.num_envs for team, env in envs.items()}
    {'adversary': 12, 'agent': 4}
    """
    import_extra("stable_baselines3", "sb3", "to_sb3_teams")
    from .sb3_statistics import with_statistics
    from .sb3_teams import Teams

    require_vector_env("to_sb3_teams", venv)
    envs = Teams(venv).envs
    return {
        team: with_statistics(env) if flag("vec_normalize", vec_normalize) else env
        for team, env in envs.items()
    }


def learn_together(
    models: Mapping[Any, Any],
    steps: int,
    callback: Mapping[Any, Any] | None = None,
    progress: bool = False,
) -> None:
    """Train one Stable-Baselines3 model for each team, all at once in one vector env.

    On-policy and off-policy models, from sb3-contrib too, may be mixed. They take turns in the
    order of the teams, so a seeded run repeats bit for bit; the envs get the first seed that a
    model has. If one raises, or a callback stops it, all end. Call it again to train on: the
    episodes go on too, unless the vector env has been used in between.

    Args:
        models: By team, each built on that team's env from `to_sb3_teams`, which may be wrapped.
        steps: Those of the vector env, each of which gives a model `model.n_envs` samples. Make it
            a multiple of each model's `n_steps` or `train_freq`: no update follows a part of one.
        callback: By team, as `learn` takes it. Teams may be left out.
        progress: Show a bar (extra `progress`).

    >>> from mpe2 import simple_tag_v4
    >>> from stable_baselines3 import A2C
    >>> envs = ss.to_sb3_teams(ss.vectorize(simple_tag_v4.parallel_env, 4))
    >>> models = {team: A2C("MlpPolicy", env) for team, env in envs.items()}
    >>> ss.learn_together(models, steps=10)
    >>> {team: model.num_timesteps for team, model in models.items()}
    {'adversary': 120, 'agent': 40}
    """
    import_extra("stable_baselines3", "sb3", "learn_together")
    from .sb3_teams import teams_of

    steps = whole_number("steps", steps)
    callbacks = {} if callback is None else callback
    if not isinstance(models, Mapping) or not models or not isinstance(callbacks, Mapping):
        raise TypeError("learn_together takes its models, and any callbacks, in dicts by team")
    teams_of(models, callbacks, steps).learn(models, steps, callbacks, flag("progress", progress))


def to_torchrl(venv: VectorEnv, device: Any = None) -> "TorchRLAdapter":
    """Show a vector env as a TorchRL env with `batch_size=[num_envs]`, on `device`.

    It is laid out as `PettingZooWrapper(use_mask=True, done_on_any=False)` is. Its `group_map`
    has `venv`'s groups, or else the agents' types; a type with unequal spaces is split into its
    agents. With `state=` there is a "state". An absent agent has a false "mask", and after a step
    all its flags up. Tuples are keyed "0", "1" and so on. Discrete observations are one-hot, and
    actions count from 0. It needs the extra `torchrl`.

    The envs are reset once here, to see which infos and action masks they give; normalisers don't
    learn from that. Infos that are not numbers, or not there at a reset, are left out with a
    warning; `last_info` has all. Random actions follow the present mask. Unlike in TorchRL's
    wrapper, a truncated agent's last observation has the env's mask. A step of an env whose
    episode is over pays nothing and changes nothing. Its `state_dict` holds the wrappers'
    checkpoint.

    Args:
        venv: What `vectorize` returns, which may be wrapped. It stays yours to close: TorchRL's
            collectors close their env while it is still in use.
        device: Where the tensors go; by default the CPU.

    >>> env = ss.to_torchrl(ss.vectorize(pettingzoo.make("parallel", "classic/rps-v2"), 3))
    >>> env.group_map, env.rollout(5)["next", "player", "reward"].shape
    ({'player': ['player_0', 'player_1']}, torch.Size([3, 5, 2, 1]))
    """
    import_extra("torchrl", "torchrl", "to_torchrl")
    from .torchrl_vec_env import TorchRLAdapter

    return TorchRLAdapter(venv, device)


def to_skrl(venv: VectorEnv, *, evaluation: bool = False) -> "SkrlAdapter":
    """Show a vector env as a skrl `MultiAgentEnvWrapper` for torch. Don't pass it to `wrap_env`.

    The first reset takes skrl's seed. MAPPO needs `state=`. An agent that is terminated is never
    also truncated. skrl's policies ignore action masks, so the first mask gives a warning. It needs
    the extra `skrl`.

    Call `env.attach(agent)` with the skrl agent that trains on it. Otherwise skrl would learn
    wrongly from truncations and absent agents, and the first of those is a `RuntimeError`.

    Args:
        venv: What `vectorize` returns, which may be wrapped.
        evaluation: No agent learns from its steps, so none needs to record them. You can change it
            later, as `env.evaluation`.

    >>> env = ss.to_skrl(ss.vectorize(pettingzoo.make("parallel", "classic/rps-v2"), 3))
    >>> env.reset()[0]["player_0"].shape
    torch.Size([3, 1])
    """
    import_extra("skrl.envs.wrappers.torch", "skrl", "to_skrl")
    from .skrl_vec_env import SkrlAdapter

    return SkrlAdapter(venv, evaluation)


def to_agilerl(venv: VectorEnv, *, off_policy: bool = True) -> "AgileRLAdapter":
    """Show a vector env as an AgileRL `PettingZooVecEnv`, as its `AsyncPettingZooVecEnv` behaves.

    An absent agent has NaN for its reward, its flags and the float parts of its observation,
    and needs no action; NaN for an agent in play is an error. Action masks are put in the infos,
    where AgileRL looks, wherever the env has them. One that was in the observation is taken out of
    it, as by `MaskToInfo`. It needs the extra `agilerl`.

    After a truncation, AgileRL would store the next episode's first observation as the last one.
    So call `env.attach(memory)` with your replay buffer, or in a loop of your own store
    `env.next_observations`. With neither, the call after the first truncation is a `RuntimeError`.

    Args:
        venv: What `vectorize` returns, which may be wrapped.
        off_policy: False if no replay buffer stores its steps, as with IPPO or in an evaluation.

    >>> from mpe2 import simple_spread_v4
    >>> env = ss.to_agilerl(ss.vectorize(simple_spread_v4.parallel_env, 4))
    >>> env.reset(seed=0)[0]["agent_0"].shape
    (4, 18)
    """
    import_extra("agilerl.vector.pz_vec_env", "agilerl", "to_agilerl")
    from .agilerl_vec_env import AgileRLAdapter

    return AgileRLAdapter(venv, off_policy)


def to_rllib(env: Env) -> "RLlibAdapter":
    """Show a Parallel or AEC env as RLlib's `MultiAgentEnv`. It needs the extra `rllib`.

    The episode ends when the last agent does: as truncated if any of the last were cut off, and
    else as terminated. If the env has action masks, each observation is a Dict of "observations"
    and "action_mask", as RLlib's `ActionMaskingTorchRLModule` takes it. The env is reset once here,
    to see whether it has any. An agent that is paid and ends before it has moved gets one turn,
    whose action is ignored, since RLlib would drop its reward.

    Args:
        env: It needs `possible_agents`.

    Raises:
        ValueError: The env has running statistics that are not frozen, which nothing would merge
            or save. In a step: a reward is not finite, or an agent that has finished is paid or
            comes back, which RLlib can't represent.

    >>> from mpe2 import simple_v3
    >>> env = ss.to_rllib(simple_v3.parallel_env(max_cycles=1))
    >>> _ = env.reset(seed=0)
    >>> env.step({"agent_0": 0})[3]
    {'agent_0': True, '__all__': True}
    """
    import_extra("ray.rllib", "rllib", "to_rllib")
    from .rllib_env import RLlibAdapter

    return RLlibAdapter(env)


def to_tianshou(env: Env) -> "TianshouAdapter":
    """Show an AEC or Parallel env as Tianshou's `PettingZooEnv`. It needs the extra `tianshou`.

    The episode lasts until the last agent ends, and is truncated if any of the last were cut off.
    Absent agents keep their turns and see a blank, as under `BlackDeath`. Action masks reach
    "mask" from wherever the env has them.

    Args:
        env: It needs `possible_agents`, with equal spaces.

    Raises:
        ValueError: The env has running statistics that are not frozen, which nothing would merge.
            In a step: a reward is not finite, or a live agent sees the blank.

    >>> env = ss.to_tianshou(pettingzoo.make("aec", "classic/tictactoe-v3"))
    >>> _ = env.reset(seed=0)
    >>> obs, *_ = env.step(4)
    >>> obs["agent_id"], sum(obs["mask"])
    ('player_2', 8)
    """
    import_extra("tianshou.env", "tianshou", "to_tianshou")
    from .tianshou_env import TianshouAdapter

    return TianshouAdapter(env)

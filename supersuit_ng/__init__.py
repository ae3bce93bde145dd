"""Wrappers, vector envs and training-loop tools for PettingZoo and Gymnasium envs.

The examples in docstrings assume `import gymnasium, pettingzoo, numpy as np, supersuit_ng as ss`.
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from .adapters.gymnasium import to_gymnasium
from .adapters.sb3 import to_sb3
from .checkpoint.state import freeze, load_state, load_state_dict, save_state, state_dict, unfreeze
from .compat import deprecated as _deprecated
from .compat.aec_vector import vectorize_aec_env_v0
from .compat.deprecated import DeprecatedWrapper
from .compat.vector import (
    concat_vec_envs_v1,
    gym_vec_env_v0,
    pettingzoo_env_to_vec_env_v1,
    stable_baselines3_vec_env_v0,
    stable_baselines_vec_env_v0,
)
from .compat.wrappers import (
    action_lambda_v1,
    agent_indicator_v0,
    black_death_v3,
    clip_actions_v0,
    clip_reward_v0,
    color_reduction_v0,
    delay_observations_v0,
    dtype_v0,
    flatten_v0,
    frame_skip_v0,
    frame_stack_v1,
    frame_stack_v2,
    max_observation_v0,
    nan_noop_v0,
    nan_random_v0,
    nan_zeros_v0,
    normalize_obs_v0,
    observation_lambda_v0,
    pad_action_space_v0,
    pad_observations_v0,
    reshape_v0,
    resize_v1,
    reward_lambda_v0,
    scale_actions_v0,
    sticky_actions_v0,
)
from .evaluation.results import RolloutResult, Transition
from .evaluation.rollout import rollout
from .modifiers.actions import ClipAction, ReplaceNaN, StickyAction
from .modifiers.arrays import Cast, RescaleObservation, Reshape
from .modifiers.base import LeafModifier, Modifier
from .modifiers.functions import TransformAction, TransformObservation, TransformReward
from .modifiers.history import DelayObservation, FrameStack, MaxObservation
from .modifiers.images import Grayscale, Resize
from .modifiers.indicator import AgentIndicator
from .modifiers.normalize import NormalizeObservation, NormalizeReward
from .modifiers.padding import PadActions, PadObservations
from .modifiers.registry import ModifierRegistry
from .modifiers.rewards import ClipReward
from .modifiers.structure import Flatten
from .vector.env import VectorEnv, VectorInfo, vectorize
from .vector.errors import WorkerError, WorkerTimeout
from .vector.learning import SyncReport
from .vector.turns import Turn, TurnVectorEnv, vectorize_turns
from .wrappers.aec import AECWrapper
from .wrappers.black_death import BlackDeath
from .wrappers.frame_skip import FrameSkip
from .wrappers.gym import GymWrapper
from .wrappers.parallel import ParallelWrapper
from .wrappers.wrap import wrap

__version__ = "0.1.0"

__all__ = [
    "AECWrapper",
    "AgentIndicator",
    "BlackDeath",
    "Cast",
    "ClipAction",
    "ClipReward",
    "DelayObservation",
    "DeprecatedWrapper",
    "Flatten",
    "FrameSkip",
    "FrameStack",
    "Grayscale",
    "GymWrapper",
    "LeafModifier",
    "MaxObservation",
    "Modifier",
    "ModifierRegistry",
    "NormalizeObservation",
    "NormalizeReward",
    "PadActions",
    "PadObservations",
    "ParallelWrapper",
    "ReplaceNaN",
    "RescaleObservation",
    "Reshape",
    "Resize",
    "RolloutResult",
    "StickyAction",
    "SyncReport",
    "TransformAction",
    "TransformObservation",
    "TransformReward",
    "Transition",
    "Turn",
    "TurnVectorEnv",
    "VectorEnv",
    "VectorInfo",
    "WorkerError",
    "WorkerTimeout",
    "action_lambda_v1",
    "agent_indicator_v0",
    "black_death_v3",
    "clip_actions_v0",
    "clip_reward_v0",
    "color_reduction_v0",
    "concat_vec_envs_v1",
    "delay_observations_v0",
    "dtype_v0",
    "flatten_v0",
    "frame_skip_v0",
    "frame_stack_v1",
    "frame_stack_v2",
    "freeze",
    "gym_vec_env_v0",
    "load_state",
    "load_state_dict",
    "max_observation_v0",
    "nan_noop_v0",
    "nan_random_v0",
    "nan_zeros_v0",
    "normalize_obs_v0",
    "observation_lambda_v0",
    "pad_action_space_v0",
    "pad_observations_v0",
    "pettingzoo_env_to_vec_env_v1",
    "reshape_v0",
    "resize_v1",
    "reward_lambda_v0",
    "rollout",
    "save_state",
    "scale_actions_v0",
    "stable_baselines3_vec_env_v0",
    "stable_baselines_vec_env_v0",
    "state_dict",
    "sticky_actions_v0",
    "to_gymnasium",
    "to_sb3",
    "unfreeze",
    "vectorize",
    "vectorize_aec_env_v0",
    "vectorize_turns",
    "wrap",
]

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _deprecated.error_for_missing(name, __all__)

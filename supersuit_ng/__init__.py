"""Wrappers, vector envs and training-loop tools for PettingZoo and Gymnasium envs.

The examples in docstrings assume `import gymnasium, pettingzoo, numpy as np, supersuit_ng as ss`.
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from .compat import deprecated as _deprecated
from .compat.deprecated import DeprecatedWrapper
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
from .modifiers.actions import ClipAction, ReplaceNaN, StickyAction
from .modifiers.arrays import Cast, RescaleObservation, Reshape
from .modifiers.base import LeafModifier, Modifier
from .modifiers.functions import TransformAction, TransformObservation, TransformReward
from .modifiers.history import DelayObservation, FrameStack, MaxObservation
from .modifiers.images import Grayscale, Resize
from .modifiers.indicator import AgentIndicator
from .modifiers.padding import PadActions, PadObservations
from .modifiers.registry import ModifierRegistry
from .modifiers.rewards import ClipReward
from .modifiers.structure import Flatten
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
    "PadActions",
    "PadObservations",
    "ParallelWrapper",
    "ReplaceNaN",
    "RescaleObservation",
    "Reshape",
    "Resize",
    "StickyAction",
    "TransformAction",
    "TransformObservation",
    "TransformReward",
    "action_lambda_v1",
    "agent_indicator_v0",
    "black_death_v3",
    "clip_actions_v0",
    "clip_reward_v0",
    "color_reduction_v0",
    "delay_observations_v0",
    "dtype_v0",
    "flatten_v0",
    "frame_skip_v0",
    "frame_stack_v1",
    "frame_stack_v2",
    "max_observation_v0",
    "nan_noop_v0",
    "nan_random_v0",
    "nan_zeros_v0",
    "normalize_obs_v0",
    "observation_lambda_v0",
    "pad_action_space_v0",
    "pad_observations_v0",
    "reshape_v0",
    "resize_v1",
    "reward_lambda_v0",
    "scale_actions_v0",
    "sticky_actions_v0",
    "wrap",
]

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _deprecated.error_for_missing(name, __all__)

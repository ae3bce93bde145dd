"""Wrappers, vector envs and training-loop tools for PettingZoo and Gymnasium envs.

The examples in docstrings assume `import gymnasium, pettingzoo, numpy as np, supersuit_ng as ss`.
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import testing
from ._util.restarts import repeat_after_restart
from ._util.snapshots import unpickle as _unpickle  # noqa: F401  (Pickles name it.)
from .adapters.gymnasium import to_gymnasium
from .adapters.mappo import to_mappo
from .adapters.pymarl import to_pymarl
from .adapters.trainers import (
    learn_together,
    to_agilerl,
    to_rllib,
    to_sb3,
    to_sb3_teams,
    to_skrl,
    to_tianshou,
    to_torchrl,
)
from .checkpoint.config import from_config, to_config
from .checkpoint.following import follow_statistics
from .checkpoint.preprocessor import Preprocessor
from .checkpoint.saving import freeze, load_state, load_state_dict, save_state, state_dict, unfreeze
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
from .evaluation.results import PolicyContext, RolloutResult, Transition
from .evaluation.rollout import rollout
from .modifiers.action_spaces import DiscretizeAction, FlattenAction, RescaleAction
from .modifiers.actions import ClipAction, ReplaceNaN, StickyAction
from .modifiers.core.batch_modifier import BatchModifier
from .modifiers.core.joint import JointModifier
from .modifiers.core.modifier import LeafModifier, Modifier
from .modifiers.core.registry import ModifierRegistry
from .modifiers.functions import TransformAction, TransformObservation, TransformReward
from .modifiers.guards import CheckSpaces
from .modifiers.masks import MaskToInfo, MaskToObservation
from .modifiers.normalize import NormalizeObservation, NormalizeReward
from .modifiers.normalize_state import NormalizeState
from .modifiers.observations.appending import AppendPreviousAction, AppendTime
from .modifiers.observations.arrays import Cast, Reshape
from .modifiers.observations.history import DelayObservation, FrameStack, MaxObservation
from .modifiers.observations.images import ChannelsFirst, Crop, Grayscale, Resize
from .modifiers.observations.indicator import AgentIndicator
from .modifiers.observations.ranges import ClipObservation, ObservationNoise, RescaleObservation
from .modifiers.observations.structure import Flatten, SelectKeys
from .modifiers.observations.views import AppendState, RenderObservation
from .modifiers.padding import PadActions, PadObservations
from .modifiers.rewards import ClipReward, EpisodeStatistics, ScaleReward
from .modifiers.statistics_modifier import BatchStatisticsModifier, StatisticsModifier
from .modifiers.team_reward import TeamReward
from .spaces.fitting import Fit
from .testing.describe import describe
from .testing.inspection import inspect_env
from .vector.batched.vectorize import vectorize_batched
from .vector.env import VectorEnv, vectorize
from .vector.errors import WorkerError, WorkerTimeout
from .vector.info import VectorInfo
from .vector.sync import SyncReport
from .vector.turns import Turn, TurnVectorEnv, vectorize_turns
from .wrappers.aec import AECWrapper
from .wrappers.atari import atari_preprocessing
from .wrappers.batched_env import BatchedEnv
from .wrappers.flow.agent_slots import AgentSlots
from .wrappers.flow.black_death import BlackDeath
from .wrappers.flow.frame_skip import FrameSkip
from .wrappers.flow.league import League
from .wrappers.flow.openings import NoopReset, RandomOpening
from .wrappers.flow.opponents import Opponents
from .wrappers.flow.time_limit import TimeLimit
from .wrappers.gym import GymWrapper
from .wrappers.multi_agent import multi_agent
from .wrappers.parallel import ParallelWrapper
from .wrappers.single_agent import single_agent
from .wrappers.streamline import streamline
from .wrappers.wrap import wrap
from .wrappers.wrap import wrap_from_spec as _wrap_from_spec  # noqa: F401  (Specs name it.)

__version__ = "0.4.0"

__all__ = [
    "AECWrapper",
    "AgentIndicator",
    "AgentSlots",
    "AppendPreviousAction",
    "AppendState",
    "AppendTime",
    "BatchModifier",
    "BatchStatisticsModifier",
    "BatchedEnv",
    "BlackDeath",
    "Cast",
    "ChannelsFirst",
    "CheckSpaces",
    "ClipAction",
    "ClipObservation",
    "ClipReward",
    "Crop",
    "DelayObservation",
    "DeprecatedWrapper",
    "DiscretizeAction",
    "EpisodeStatistics",
    "Fit",
    "Flatten",
    "FlattenAction",
    "FrameSkip",
    "FrameStack",
    "Grayscale",
    "GymWrapper",
    "JointModifier",
    "LeafModifier",
    "League",
    "MaskToInfo",
    "MaskToObservation",
    "MaxObservation",
    "Modifier",
    "ModifierRegistry",
    "NoopReset",
    "NormalizeObservation",
    "NormalizeReward",
    "NormalizeState",
    "ObservationNoise",
    "Opponents",
    "PadActions",
    "PadObservations",
    "ParallelWrapper",
    "PolicyContext",
    "Preprocessor",
    "RandomOpening",
    "RenderObservation",
    "ReplaceNaN",
    "RescaleAction",
    "RescaleObservation",
    "Reshape",
    "Resize",
    "RolloutResult",
    "ScaleReward",
    "SelectKeys",
    "StatisticsModifier",
    "StickyAction",
    "SyncReport",
    "TeamReward",
    "TimeLimit",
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
    "atari_preprocessing",
    "black_death_v3",
    "clip_actions_v0",
    "clip_reward_v0",
    "color_reduction_v0",
    "concat_vec_envs_v1",
    "delay_observations_v0",
    "describe",
    "dtype_v0",
    "flatten_v0",
    "follow_statistics",
    "frame_skip_v0",
    "frame_stack_v1",
    "frame_stack_v2",
    "freeze",
    "from_config",
    "gym_vec_env_v0",
    "inspect_env",
    "learn_together",
    "load_state",
    "load_state_dict",
    "max_observation_v0",
    "multi_agent",
    "nan_noop_v0",
    "nan_random_v0",
    "nan_zeros_v0",
    "normalize_obs_v0",
    "observation_lambda_v0",
    "pad_action_space_v0",
    "pad_observations_v0",
    "pettingzoo_env_to_vec_env_v1",
    "repeat_after_restart",
    "reshape_v0",
    "resize_v1",
    "reward_lambda_v0",
    "rollout",
    "save_state",
    "scale_actions_v0",
    "single_agent",
    "stable_baselines3_vec_env_v0",
    "stable_baselines_vec_env_v0",
    "state_dict",
    "sticky_actions_v0",
    "streamline",
    "testing",
    "to_agilerl",
    "to_config",
    "to_gymnasium",
    "to_mappo",
    "to_pymarl",
    "to_rllib",
    "to_sb3",
    "to_sb3_teams",
    "to_skrl",
    "to_tianshou",
    "to_torchrl",
    "unfreeze",
    "vectorize",
    "vectorize_aec_env_v0",
    "vectorize_batched",
    "vectorize_turns",
    "wrap",
]

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _deprecated.error_for_missing(name, __all__)

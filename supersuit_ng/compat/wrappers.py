"""SuperSuit 3.11's wrapper functions, with its names, argument order and defaults."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from .._util.arguments import finite_number, flag, one_of
from ..modifiers.actions import BoxActionModifier, ClipAction, ReplaceNaN, StickyAction
from ..modifiers.core.context import Slots
from ..modifiers.functions import (
    SPACE_ARGUMENTS,
    VALUE_ARGUMENTS,
    TransformAction,
    TransformObservation,
    TransformReward,
    UserFunction,
)
from ..modifiers.observations.arrays import Cast, Reshape, float_dtype
from ..modifiers.observations.history import DelayObservation, FrameStack, MaxObservation
from ..modifiers.observations.images import Grayscale, Resize
from ..modifiers.observations.indicator import AgentIndicator
from ..modifiers.observations.ranges import RescaleObservation
from ..modifiers.observations.resampling import Interpolation
from ..modifiers.observations.structure import Flatten
from ..modifiers.padding import PadActions, PadObservations
from ..modifiers.rewards import ClipReward
from ..spaces.bounds import with_bounds
from ..wrappers.flow.black_death import BlackDeath
from ..wrappers.flow.frame_skip import FrameSkip
from ..wrappers.layers import api_of
from ..wrappers.wrap import EnvT, wrap

Function = Callable[..., Any]


class _MultiplyAction(BoxActionModifier):
    _config_name = "scale_actions_v0"

    def __init__(self, scale: float) -> None:
        self.scale = finite_number("scale_actions_v0's scale", scale)
        if not self.scale:
            raise ValueError("scale_actions_v0's scale must not be 0, or every action is")

    def action_space(self, space: Box) -> Space:
        self._dtype = float_dtype(space)
        first, second = self.actions(np.array([space.low, space.high]), slice(0, 2))
        return with_bounds(space, np.minimum(first, second), np.maximum(first, second))

    def actions(self, actions: np.ndarray, slots: Slots) -> np.ndarray:
        return np.asarray(actions * self.scale, self._dtype)


def _lambdas(env: object, function: Function, space_function: Function | None) -> list[Any]:
    """SuperSuit fills an optional last parameter of any name with the agent, if there are any."""
    extra = int(api_of(env) != "Gymnasium")
    lambdas = [UserFunction("the first function", function, VALUE_ARGUMENTS, 2 + extra)]
    if space_function is not None:
        lambdas.append(
            UserFunction("the space function", space_function, SPACE_ARGUMENTS, 1 + extra)
        )
    return lambdas


def observation_lambda_v0(
    env: EnvT, change_observation_fn: Function, change_obs_space_fn: Function | None = None
) -> EnvT:
    """`TransformObservation`. Without a space function, the space must be a Box.

    Args:
        env: The env to wrap.
        change_observation_fn: `(obs, space[, agent])` gives the new observation.
        change_obs_space_fn: `(space[, agent])` gives the new space.

    >>> env = ss.observation_lambda_v0(gymnasium.make("Pendulum-v1"), lambda obs, space: obs * 2)
    >>> env.observation_space.high.tolist()
    [2.0, 2.0, 16.0]
    """
    return wrap(
        env, TransformObservation(*_lambdas(env, change_observation_fn, change_obs_space_fn))
    )


def action_lambda_v1(env: EnvT, change_action_fn: Function, change_space_fn: Function) -> EnvT:
    """`TransformAction`. A finished agent's `None` does not go through the function.

    Args:
        env: The env to wrap.
        change_action_fn: `(action, space[, agent])` gives the action for the env.
        change_space_fn: `(space[, agent])` gives the outer action space.

    >>> env = ss.action_lambda_v1(gymnasium.make("CartPole-v1"), lambda a, s: 1 - a, lambda s: s)
    >>> _ = env.reset(seed=0)
    >>> bool(env.step(0)[0][1] > 0)  # The cart was pushed to the right.
    True
    """
    return wrap(env, TransformAction(*_lambdas(env, change_action_fn, change_space_fn)))


def reward_lambda_v0(env: EnvT, change_reward_fn: Function) -> EnvT:
    """`TransformReward`. On an AEC env it acts on every entry after every action.

    Args:
        env: The env to wrap.
        change_reward_fn: `(reward)` gives the new reward.

    >>> env = ss.reward_lambda_v0(gymnasium.make("CartPole-v1"), lambda reward: reward / 10)
    >>> _ = env.reset(seed=0)
    >>> env.step(0)[1]
    0.1
    """
    return wrap(env, TransformReward(change_reward_fn))


def color_reduction_v0(env: EnvT, mode: str = "full") -> EnvT:
    """`Grayscale`: the luma for "full", or the channel "R", "G" or "B".

    Args:
        env: The env to wrap.
        mode: "full", "R", "G" or "B".

    >>> env = ss.color_reduction_v0(pettingzoo.make("parallel", "butterfly/pistonball-v6"), "B")
    >>> env.observation_space("piston_0").shape
    (457, 120)
    """
    one_of("color_reduction_v0's mode", mode, ("full", "R", "G", "B"))
    return wrap(env, Grayscale(None if mode == "full" else mode))


def resize_v1(env: EnvT, x_size: int, y_size: int, linear_interp: bool = True) -> EnvT:
    """`Resize` to `x_size` columns and `y_size` rows, bilinear or nearest.

    Args:
        env: The env to wrap.
        x_size: The new width.
        y_size: The new height.
        linear_interp: Bilinear if true, and else nearest.

    >>> env = ss.resize_v1(pettingzoo.make("parallel", "butterfly/pistonball-v6"), 84, 84)
    >>> env.observation_space("piston_0").shape
    (84, 84, 3)
    """
    interpolation: Interpolation = "bilinear" if flag("linear_interp", linear_interp) else "nearest"
    return wrap(env, Resize(x_size, y_size, interpolation))


def dtype_v0(env: EnvT, dtype: Any) -> EnvT:
    """`Cast`. Values beyond the dtype's range saturate.

    Args:
        env: The env to wrap.
        dtype: A NumPy dtype, or its name.

    >>> env = ss.dtype_v0(gymnasium.make("CartPole-v1"), np.float64)
    >>> env.reset(seed=0)[0].dtype
    dtype('float64')
    """
    return wrap(env, Cast(dtype))


def flatten_v0(env: EnvT) -> EnvT:
    """`Flatten`. An `action_mask` stays beside the vector.

    Args:
        env: The env to wrap.

    >>> env = ss.flatten_v0(pettingzoo.make("parallel", "classic/rps-v2"))
    >>> env.reset(seed=0)[0]["player_0"].tolist()
    [0, 0, 0, 1]
    """
    return wrap(env, Flatten())


def reshape_v0(env: EnvT, shape: Sequence[int]) -> EnvT:
    """`Reshape`. One length may be -1.

    Args:
        env: The env to wrap.
        shape: The new lengths.

    >>> env = ss.reshape_v0(gymnasium.make("CartPole-v1"), (2, 2))
    >>> env.reset(seed=0)[0].shape
    (2, 2)
    """
    return wrap(env, Reshape(shape))


def normalize_obs_v0(env: EnvT, env_min: float = 0.0, env_max: float = 1.0) -> EnvT:
    """`RescaleObservation`: it maps the space's bounds, which must be finite, and learns nothing.

    Args:
        env: The env to wrap.
        env_min: What an entry's lower bound becomes.
        env_max: What its upper bound becomes.

    >>> env = ss.normalize_obs_v0(gymnasium.make("Pendulum-v1"), -1, 1)
    >>> env.observation_space
    Box(-1.0, 1.0, (3,), float32)
    """
    return wrap(env, RescaleObservation(env_min, env_max))


def frame_stack_v1(env: EnvT, stack_size: int = 4, stack_dim: int = -1) -> EnvT:
    """`FrameStack` with zeros before the episode's start.

    Args:
        env: The env to wrap.
        stack_size: How many frames to show.
        stack_dim: The axis to stack along: -1 or 0.

    >>> env = ss.frame_stack_v1(gymnasium.make("CartPole-v1"), 4)
    >>> np.count_nonzero(env.reset(seed=0)[0].reshape(4, 4), axis=1).tolist()
    [0, 0, 0, 4]
    """
    return wrap(env, FrameStack(stack_size, stack_dim, fill="zeros"))


def frame_stack_v2(env: EnvT, stack_size: int = 4, stack_dim: int = -1) -> EnvT:
    """`FrameStack` with the first frame before the episode's start.

    Args:
        env: The env to wrap.
        stack_size: How many frames to show.
        stack_dim: The axis to stack along: -1 or 0.

    >>> env = ss.frame_stack_v2(gymnasium.make("CartPole-v1"), 4)
    >>> np.count_nonzero(env.reset(seed=0)[0].reshape(4, 4), axis=1).tolist()
    [4, 4, 4, 4]
    """
    return wrap(env, FrameStack(stack_size, stack_dim, fill="first"))


def max_observation_v0(env: EnvT, memory: int) -> EnvT:
    """`MaxObservation` over the last `memory` observations, or as many as there are.

    Args:
        env: The env to wrap.
        memory: How many observations count.

    >>> env = ss.max_observation_v0(gymnasium.make("CartPole-v1"), 2)
    >>> bool((env.reset(seed=0)[0] <= env.step(0)[0]).all())
    True
    """
    return wrap(env, MaxObservation(memory))


def delay_observations_v0(env: EnvT, delay: int) -> EnvT:
    """`DelayObservation`, with zeros at first. An `action_mask` is not delayed.

    Args:
        env: The env to wrap.
        delay: In the agent's own turns.

    >>> env = ss.delay_observations_v0(gymnasium.make("CartPole-v1"), 2)
    >>> env.reset(seed=0)[0].tolist()
    [0.0, 0.0, 0.0, 0.0]
    """
    return wrap(env, DelayObservation(delay))


def clip_actions_v0(env: EnvT) -> EnvT:
    """`ClipAction`, for Box actions.

    Args:
        env: The env to wrap.

    >>> env = ss.clip_actions_v0(gymnasium.make("Pendulum-v1"))
    >>> _ = env.reset(seed=0), env.step([9.0])
    >>> float(env.last_u)
    2.0
    """
    return wrap(env, ClipAction())


def scale_actions_v0(env: EnvT, scale: float) -> EnvT:
    """Multiply both a Box's advertised bounds and each action by `scale`.

    So the env can get actions beyond its bounds. `RescaleAction` maps one range onto the other.

    Args:
        env: The env to wrap.
        scale: A finite factor other than 0.

    >>> env = ss.scale_actions_v0(gymnasium.make("Pendulum-v1"), 0.5)
    >>> env.action_space
    Box(-1.0, 1.0, (1,), float32)
    """
    return wrap(env, _MultiplyAction(scale))


def sticky_actions_v0(env: EnvT, repeat_action_probability: float) -> EnvT:
    """`StickyAction`. Each agent sticks independently of the others.

    Args:
        env: The env to wrap.
        repeat_action_probability: From 0 to 1, for each agent and turn.

    >>> env = ss.sticky_actions_v0(gymnasium.make("Pendulum-v1"), 0.999)
    >>> _ = env.reset(seed=0), env.step([1.0]), env.step([-1.0])
    >>> float(env.last_u)
    1.0
    """
    return wrap(env, StickyAction(repeat_action_probability))


def nan_noop_v0(env: EnvT, no_op_action: Any) -> EnvT:
    """`ReplaceNaN` with `no_op_action`, which must lie in the action space.

    Args:
        env: The env to wrap.
        no_op_action: What replaces an action that holds a NaN.

    >>> env = ss.nan_noop_v0(gymnasium.make("Pendulum-v1"), [0.5])
    >>> _ = env.reset(seed=0), env.step([np.nan])
    >>> float(env.last_u)
    0.5
    """
    return wrap(env, ReplaceNaN(no_op_action))


def nan_zeros_v0(env: EnvT) -> EnvT:
    """`ReplaceNaN` with the action nearest zero.

    Args:
        env: The env to wrap.

    >>> env = ss.nan_zeros_v0(gymnasium.make("Pendulum-v1"))
    >>> _ = env.reset(seed=0), env.step([np.nan])
    >>> float(env.last_u)
    0.0
    """
    return wrap(env, ReplaceNaN("zeros"))


def nan_random_v0(env: EnvT) -> EnvT:
    """`ReplaceNaN` with a random action that the mask allows.

    Args:
        env: The env to wrap.

    >>> env = ss.nan_random_v0(gymnasium.make("CartPole-v1"))
    >>> _ = env.reset(seed=0)
    >>> env.step(np.nan)[1]
    1.0
    """
    return wrap(env, ReplaceNaN("random"))


def clip_reward_v0(env: EnvT, lower_bound: float = -1, upper_bound: float = 1) -> EnvT:
    """`ClipReward`. On an AEC env each step's reward is clipped, not their sum.

    Args:
        env: The env to wrap.
        lower_bound: The lowest reward.
        upper_bound: The highest.

    >>> env = ss.clip_reward_v0(gymnasium.make("CartPole-v1"), 0, 0.5)
    >>> _ = env.reset(seed=0)
    >>> env.step(0)[1]
    0.5
    """
    return wrap(env, ClipReward(lower_bound, upper_bound))


def agent_indicator_v0(env: EnvT, type_only: bool = False) -> EnvT:
    """`AgentIndicator`. It needs `possible_agents`.

    Args:
        env: The env to wrap.
        type_only: Let agents whose names differ only in a final `_<number>` share a mark.

    >>> env = ss.agent_indicator_v0(pettingzoo.make("parallel", "classic/rps-v2"))
    >>> env.observation_space("player_0")
    Discrete(8)
    """
    return wrap(env, AgentIndicator(type_only))


def pad_observations_v0(env: EnvT) -> EnvT:
    """`PadObservations`. It needs `possible_agents`.

    Args:
        env: The env to wrap.

    >>> from mpe2 import simple_tag_v4
    >>> env = ss.pad_observations_v0(simple_tag_v4.parallel_env())
    >>> env.observation_space("agent_0").shape
    (16,)
    """
    return wrap(env, PadObservations())


def pad_action_space_v0(env: EnvT) -> EnvT:
    """`PadActions`, which pads masks too. It needs `possible_agents`.

    Args:
        env: The env to wrap.

    >>> from mpe2 import simple_speaker_listener_v4
    >>> env = ss.pad_action_space_v0(simple_speaker_listener_v4.parallel_env())
    >>> env.action_space("speaker_0")
    Discrete(5)
    """
    return wrap(env, PadActions())


def frame_skip_v0(env: EnvT, num_frames: int | Sequence[int], default_action: Any = None) -> EnvT:
    """`FrameSkip`, for a number of frames or a range `(low, high)`.

    Args:
        env: The env to wrap.
        num_frames: How often to repeat an action.
        default_action: What an agent plays that joins a Parallel env within a skip.

    >>> env = ss.frame_skip_v0(gymnasium.make("CartPole-v1"), (2, 4))
    >>> _ = env.reset(seed=0)
    >>> env.step(0)[1] in (2, 3, 4)
    True
    """
    return wrap(env, FrameSkip(num_frames, default_action))


def black_death_v3(env: EnvT) -> EnvT:
    """`BlackDeath`, for AEC and Parallel envs with `possible_agents`.

    Args:
        env: The env to wrap.

    >>> env = ss.black_death_v3(pettingzoo.make("parallel", "classic/rps-v2"))
    >>> list(env.reset(seed=0)[0])
    ['player_0', 'player_1']
    """
    return wrap(env, BlackDeath())

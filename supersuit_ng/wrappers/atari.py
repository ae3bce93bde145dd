"""`atari_preprocessing`."""

from typing import Any

from .._util.arguments import flag
from ..modifiers.actions import StickyAction
from ..modifiers.observations.history import FrameStack, MaxObservation
from ..modifiers.observations.images import Grayscale, Resize
from ..modifiers.observations.resampling import Interpolation
from ..modifiers.rewards import ClipReward
from .flow.frame_skip import FrameSkip
from .flow.openings import NoopReset
from .layers import api_of
from .wrap import EnvT, wrap


def atari_preprocessing(
    env: EnvT,
    noop_max: int = 30,
    frame_skip: int = 4,
    screen_size: int = 84,
    stack_size: int = 4,
    interpolation: Interpolation = "bilinear",
    sticky_actions: float = 0.0,
    clip_reward: bool = False,
) -> EnvT:
    """The standard Atari chain for RGB frames in any API, giving (84, 84, 4) bytes by default.

    In order: up to `noop_max` no-op starts, sticky actions with that probability on each frame,
    the maximum of two frames, `frame_skip`, grey, resizing (Gymnasium uses "area"), stacking,
    and clipping the summed reward to -1..1. An ALE env that skips frames itself is refused.

    Args:
        env: The env to wrap.
        noop_max: The most no-ops at the start of an episode; 0 for none.
        frame_skip: How many frames an action is repeated for.
        screen_size: The height and the width of the result.
        stack_size: How many frames to show.
        interpolation: As for `Resize`.
        sticky_actions: The probability with which a frame repeats the last action.
        clip_reward: Whether to clip each step's reward.

    >>> import ale_py
    >>> env = ss.atari_preprocessing(gymnasium.make("ALE/Pong-v5", frameskip=1))
    >>> env.observation_space
    Box(0, 255, (84, 84, 4), uint8)
    """
    api_of(env)
    if frame_skip != 1 and getattr(env.unwrapped, "_frameskip", 1) != 1:  # type: ignore[attr-defined]
        raise ValueError(
            "atari_preprocessing would skip frames on top of the env's own skipping. Build the "
            "env with frameskip=1, or pass frame_skip=1"
        )
    steps: list[Any] = [NoopReset(noop_max)] if noop_max else []
    steps += [StickyAction(sticky_actions)] if sticky_actions else []
    steps += [MaxObservation(2), FrameSkip(frame_skip), Grayscale()]
    steps += [Resize(screen_size, screen_size, interpolation), FrameStack(stack_size)]
    return wrap(env, *steps, [ClipReward()] if flag("clip_reward", clip_reward) else [])

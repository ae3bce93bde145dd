"""What in the values and times of a stack's layers would spoil training, and whose fault it is."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from pettingzoo.utils.conversions import aec_to_parallel_wrapper

from .._util.descriptions import is_built_in
from .._util.names import agent_type
from ..modifiers.core.adapting import changes
from ..modifiers.core.base import BaseModifier
from ..modifiers.core.batch_modifier import BatchModifier
from ..spaces.tree import path_text
from ..wrappers.flow.base import FlowWrapper
from ..wrappers.layers import api_of
from ..wrappers.streamline import STOCK_WRAPPERS
from .describe import agents_text
from .replay_checks import STILL_IMAGES_CURE
from .sublayers import Sublayer
from .value_summary import LEAST_COMPARISONS, AgentSummary, Numbers, ValueSummary, is_image

# The scales beyond which a network with the usual initial weights and learning rate stalls.
_OBSERVATION_SCALES = 0.01, 200.0
_REWARD_SCALES = 1e-4, 1e3
_MANY_VALUES = 50
_FEW_VALUES = 4
_LEAST_SHARE_OF_ACTIONS = 0.01
"""Of their spread without the layer."""
_LEAST_SECONDS_TO_SAVE = 250e-6
"""In each step. Below it, a trainer's own work is the larger part anyway."""


class PlayedLayer(NamedTuple):
    """A layer, and what came out of it."""

    sublayer: Sublayer
    values: ValueSummary
    play_again: Callable[[], tuple[ValueSummary, Any, Any]]


class _Problem(NamedTuple):
    what: str
    cure: str


def _ranges(numbers: Sequence[Numbers]) -> list[float]:
    return [abs(end) for own in numbers for end in own.extremes() if np.isfinite(end)]


def _not_finite_observations(values: ValueSummary) -> _Problem | None:
    if all(leaf.is_finite for leaf in values.all_leaves()):
        return None
    return _Problem("gives observations that are not finite", "Mend the division or the overflow")


def _not_finite_rewards(values: ValueSummary) -> _Problem | None:
    if all(own.rewards.is_finite for own in values.values()):
        return None
    return _Problem("gives rewards that are not finite", "Mend the division or the overflow")


def _beyond_the_bounds(values: ValueSummary) -> _Problem | None:
    misfit = next((leaf.misfit for leaf in values.all_leaves() if leaf.misfit), None)
    cure = "Declare the true space, or add ClipObservation"
    return _Problem(f"gives observations that {misfit}", cure) if misfit else None


def _badly_scaled_observations(values: ValueSummary) -> _Problem | None:
    # Trainers scale bytes themselves, and make choices one-hot.
    boxes = [
        x for x in values.all_leaves() if isinstance(x.space, Box) and x.space.dtype != np.uint8
    ]
    largest = max(_ranges(boxes), default=0)
    smallest_scale, largest_scale = _OBSERVATION_SCALES
    is_tiny = 0 < largest < smallest_scale and len(boxes) == len(values.all_leaves())
    if not is_tiny and largest <= largest_scale:
        return None
    what = f"gives badly scaled observations, the largest of which is {largest:.3g}"
    return _Problem(what, "Add NormalizeObservation, or RescaleObservation for an image")


def _hardly_varying_observations(values: ValueSummary) -> _Problem | None:
    spread = max((leaf.spread for leaf in values.all_leaves()), default=0)
    if not 0 < spread < _OBSERVATION_SCALES[0] / 10 or _badly_scaled_observations(values):
        return None
    what = f"gives observations that hardly vary: by {spread:.3g} at most"
    return _Problem(what, "Add NormalizeObservation, or declare tighter bounds before a rescaling")


def _badly_scaled_rewards(values: ValueSummary) -> _Problem | None:
    # A normaliser passes an agent's first rewards as they are.
    later = [abs(reward) for own in values.values() for reward in own.rewards.samples[2:]]
    largest = max((size for own in later for size in own if np.isfinite(size)), default=0)
    if not largest or _REWARD_SCALES[0] <= largest <= _REWARD_SCALES[1]:
        return None
    what = f"gives badly scaled rewards, the largest of which is {largest:.3g}"
    return _Problem(what, "Add NormalizeReward or ScaleReward")


def _empty_masks(values: ValueSummary) -> _Problem | None:
    agents = [agent for agent, own in values.items() if own.has_empty_mask]
    what = f"gives {agents_text(agents)} action masks that allow nothing"
    return _Problem(what, "Allow a move that does nothing, or end the agent") if agents else None


_AT_THE_POLICY: list[Callable[[ValueSummary], _Problem | None]] = [
    _not_finite_observations,
    _not_finite_rewards,
    _beyond_the_bounds,
    _badly_scaled_observations,
    _hardly_varying_observations,
    _badly_scaled_rewards,
    _empty_masks,
]


def value_findings(played: Sequence[PlayedLayer]) -> Iterator[str]:
    """What a layer destroys is lost for good. All else counts only if it reaches the policy."""
    if played[0].values.images_stand_still():
        name = played[0].sublayer.name
        yield f"The images of {name} never change within an episode. {STILL_IMAGES_CURE}."
    for inner, outer in itertools.pairwise(played):
        yield from _losses(inner, outer)
    for find in _AT_THE_POLICY:
        culprit = None
        for layer in reversed(played):
            if find(layer.values) is None:
                break
            culprit = layer
        if culprit is not None and (problem := find(culprit.values)):
            yield sentence(f"{culprit.sublayer.name} {problem.what}. {problem.cure}.")


def sentence(text: str) -> str:
    """With a capital letter, if it starts with a word of ours and not with a class's name."""
    return f"The{text[3:]}" if text.startswith("the ") else text


def _losses(before: PlayedLayer, outer: PlayedLayer) -> Iterator[str]:
    inner = before.values
    name = outer.sublayer.name
    step = outer.sublayer.step
    # Such a step plays other games, in which a rare reward may just not come up.
    if isinstance(step, FlowWrapper) and is_built_in(step):
        return
    apis = {api_of(own.sublayer.layer) for own in (before, outer)}
    if "Gymnasium" in apis and len(apis) > 1:  # Its "agent_0" is another agent than the other's.
        return
    is_modifier = isinstance(step, BaseModifier)
    cure = "Check its arguments, scale the values before it, or take it out."
    if not is_modifier or changes(step, "observations"):
        if loss := _first_loss(inner, outer.values, _lost_observations):
            what, who = loss
            yield f"{name} makes {what} of {who} constant, though they vary before it. {cure}"
        elif loss := _first_loss(inner, outer.values, _lost_detail):
            count, who = loss
            yield f"{name} leaves only {count} of many values in the observations of {who}. {cure}"
        elif not inner.images_stand_still() and outer.values.images_stand_still():
            yield f"After {name}, the images never change within an episode. {cure}"
    may_change_rewards = not is_modifier or changes(step, "rewards")
    if may_change_rewards and (loss := _first_loss(inner, outer.values, _lost_rewards)):
        value, who = loss
        maps_rewards = is_modifier or isinstance(outer.sublayer.layer, gymnasium.RewardWrapper)
        if not _are_rare(inner) or (maps_rewards and _repeats(before)):
            yield f"{name} makes the rewards of {who} constant: all are {value}. {cure}"
    spreads = inner.action_spread(), outer.values.action_spread()
    if spreads[0] and spreads[1] is not None and spreads[1] < _LEAST_SHARE_OF_ACTIONS * spreads[0]:
        yield (
            f"Through {name}, the actions that reach the env vary by {spreads[1]:.3g} at most, and "
            f"without it by {spreads[0]:.3g}. {cure}"
        )


def _are_rare(values: ValueSummary) -> bool:
    """Whether so few rewards differ from the usual one that other games might have none."""
    counts = [np.unique(own, return_counts=True)[1] for own in values.rewards() if own]
    unusual = sum(own.sum() - own.max() for own in counts)
    return 0 < unusual < LEAST_COMPARISONS


def _repeats(layer: PlayedLayer) -> bool:
    """Whether the seeds give the same games, so that the next layer has played those too."""
    return layer.play_again()[0].rewards() == layer.values.rewards()


def _first_loss(
    inner: ValueSummary,
    outer: ValueSummary,
    find: Callable[[list[AgentSummary], list[AgentSummary]], str | None],
) -> tuple[str, str] | None:
    """What `find` gives, and for whom. One agent may just see a quiet corner, so it gets a type."""
    by_type: dict[Any, list[Hashable]] = {}
    for agent in outer:
        if agent in inner:
            by_type.setdefault(agent_type(agent), []).append(agent)
    losses: dict[str, list[Hashable]] = {}
    for agents in by_type.values():
        if loss := find([inner[a] for a in agents], [outer[a] for a in agents]):
            losses.setdefault(loss, []).extend(agents)
    return next(((loss, agents_text(agents)) for loss, agents in losses.items()), None)


def _lost_observations(inner: list[AgentSummary], outer: list[AgentSummary]) -> str | None:
    def varies(agents: list[AgentSummary], path: object = None) -> bool:
        return any(x.varies for own in agents for p, x in own.leaves.items() if path in (None, p))

    if all(leaf.count < LEAST_COMPARISONS for own in outer for leaf in own.leaves.values()):
        return None
    if varies(inner) and not varies(outer):
        return "the observations"
    for path in outer[0].leaves:
        if varies(inner, path) and not varies(outer, path):
            return f"the observations{path_text(path)}"
    return None


def _lost_detail(inner: list[AgentSummary], outer: list[AgentSummary]) -> str | None:
    for path, leaf in outer[0].leaves.items():
        before, after = (
            [a.leaves[path] for a in own if path in a.leaves] for own in (inner, outer)
        )
        is_same_part = before and np.shape(before[0].low) == np.shape(leaf.low)
        count = max(own.distinct() for own in after)
        if is_same_part and count <= _FEW_VALUES and before[0].distinct() >= _MANY_VALUES:
            return str(count)
    return None


def _lost_rewards(inner: list[AgentSummary], outer: list[AgentSummary]) -> str | None:
    paid = [own.rewards for own in outer if own.rewards.count]
    is_enough = sum(rewards.count for rewards in paid) >= LEAST_COMPARISONS
    if not is_enough or any(rewards.varies for rewards in paid):
        return None
    if not any(own.paying_turns for own in outer) and any(own.paying_turns for own in inner):
        return "zero"
    return f"{paid[0].extremes()[0]:g}" if any(own.rewards.varies for own in inner) else None


def time_findings(
    played: Sequence[PlayedLayer], seconds: np.ndarray, on_vector_env: int
) -> Iterator[str]:
    """Layers that take most of the time, where we have a faster way.

    `seconds` is by step. The last `on_vector_env` layers really run once for all envs.
    """
    typical = np.median(seconds, axis=0)  # A busy machine can stall any one step.
    layers = [layer.sublayer for layer in played]
    has_images = [any(is_image(x.space) for x in layer.values.all_leaves()) for layer in played]
    is_stock = [type(own.layer) in (*STOCK_WRAPPERS, aec_to_parallel_wrapper) for own in layers]
    is_cheap = [
        isinstance(own.step, BatchModifier)
        and not has_images[index - 1]
        and index < len(layers) - on_vector_env
        for index, own in enumerate(layers)
    ]
    for chosen, cure in (
        (is_stock, "Put streamline in their place: it does the same in less time"),
        (is_cheap, "Wrap the vector env in them instead, where they run once for all envs"),
    ):
        own = typical * chosen
        if own.sum() > max(typical.sum() / 2, _LEAST_SECONDS_TO_SAVE):
            names = [layers[index].name for index in np.argsort(-own) if chosen[index]]
            yield f"{own.sum() / typical.sum():.0%} of the time goes to {', '.join(names)}. {cure}."

"""`inspect_env`."""

import contextlib
import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._util.arguments import whole_number
from .._util.global_generators import protected_global_generators
from .._util.html import element
from .._util.names import agent_type
from ..spaces.tree import path_text
from ..wrappers.layers import api_of, possible_agents_of
from .checked_factory import CheckedFactory
from .describe import space_lines, spaces_by_agent
from .findings import PlayedLayer, sentence, time_findings, value_findings
from .inspection_report import Inspection, LayerReport
from .layer_times import seconds_by_layer
from .pictures import frames_of, histogram, picture
from .sublayers import sublayers
from .trial import Trial
from .value_summary import LeafSummary, ValueSummary, is_image

_MOST_PICTURES = 3


@protected_global_generators()
def inspect_env(make_env: Any, steps: int = 200, seed: int = 0) -> Inspection:
    """Show what comes out of each layer of an env, its time, and what would spoil training.

    It plays random legal moves: once through the whole stack for the times, and once up to each
    layer, ours or not, for the values. A sound stack has no `findings`. An error that a layer
    raises in play is a finding too.

    Args:
        make_env: A function that builds an AEC, Parallel or Gymnasium env, or an env to copy. Of a
            vector env, the first env is played, with the wrappers that are on the vector env.
        steps: How often to call `step`, over as many episodes as that takes.
        seed: That of the first episode.

    >>> def make_env():
    ...     return ss.wrap(gymnasium.make("CartPole-v1"), ss.ClipReward(-1, 0))
    >>> ss.inspect_env(make_env).findings
    ['ClipReward makes the rewards of agent_0 constant: all are zero. Check its arguments, ...']
    """
    steps = whole_number("steps", steps)
    seed = whole_number("seed", seed, 0)
    factory = CheckedFactory(make_env)
    with contextlib.closing(factory()) as env, warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's; the findings tell of NaN.
        found = sublayers(env)
        played: list[PlayedLayer] = []
        spaces: list[list[str]] = []
        errors: list[str | None] = []
        for depth, sublayer in enumerate(found):
            values, lines, error = _play_up_to(factory, depth, steps, seed)
            played.append(
                PlayedLayer(sublayer, values, partial(_play_up_to, factory, depth, steps, seed))
            )
            spaces.append(lines)
            errors.append(error)

        findings = list(value_findings([layer for layer in played if layer.values] or played))
        microseconds = np.full(len(found), math.nan)
        if errors[-1] is None:
            seconds = seconds_by_layer(Trial(factory, range(0), steps), env, seed)
            microseconds = 1e6 * seconds.mean(axis=0)
            findings += time_findings(played, seconds, len(factory.steps_on_vector_env))
        else:
            # One that a layer further out prevents is not the one that the policy meets.
            first = max((i + 1 for i, error in enumerate(errors) if error is None), default=0)
            findings.insert(0, sentence(f"{found[first].name} raises {errors[first]}"))
        pictures = [_pictures(layer.values) for layer in played]
        layers = [
            _layer_report(
                layer, spaces[i], microseconds[i], "" if i and own == pictures[i - 1] else own
            )
            for i, (layer, own) in enumerate(zip(played, pictures, strict=True))
        ]
        return Inspection(str(env), steps, layers, findings)


def _play_up_to(
    factory: Callable[[], Any], depth: int, steps: int, seed: int
) -> tuple[ValueSummary, list[str], str | None]:
    """The values and the spaces of one layer, and any error that stopped it."""
    values = ValueSummary()
    lines: list[str] = []
    with contextlib.closing(factory()) as whole:
        try:
            found = sublayers(whole)
            env = found[depth].env()
            bare = found[0].layer
            vars(bare)["step"] = partial(_noting_step, bare.step, values)
            if api_of(env) == "AEC" != api_of(whole):  # So that it plays the same games.
                steps *= len(possible_agents_of(env) or [None])
            trial = Trial(factory, range(0), steps)
            for seen, turn in trial.turns(env, seed, steps):
                lines = lines or space_lines(spaces_by_agent(env), api_of(env))
                values.add(seen, turn, env, trial.reader)
        except Exception as error:
            return values, lines, f"{type(error).__name__}: {error}"
    return values, lines, None


def _noting_step(step: Callable[[Any], Any], values: ValueSummary, action: Any) -> Any:
    with contextlib.suppress(ValueError):  # It is no array.
        values.add_action(action)
    return step(action)


def _layer_report(
    layer: PlayedLayer, spaces: list[str], microseconds: float, pictures: str
) -> LayerReport:
    leaves = layer.values.all_leaves()
    extremes = np.array([leaf.extremes() for leaf in leaves] or [(math.nan, math.nan)])
    entries = sum(np.size(leaf.low) for leaf in leaves)
    varying = sum(np.count_nonzero(leaf.low < leaf.high) for leaf in leaves)
    rewards = sum(own.rewards.count for own in layer.values.values())
    paying = sum(own.paying_turns for own in layer.values.values())
    return LayerReport(
        name=layer.sublayer.name,
        title=layer.sublayer.title(),
        spaces=spaces,
        microseconds=float(microseconds),
        low=float(np.fmin.reduce(extremes[:, 0])),
        high=float(np.fmax.reduce(extremes[:, 1])),
        deviation=float(np.nanstd(_samples(leaves))),
        constant_share=float(1 - varying / entries) if entries else math.nan,
        rewarded_share=paying / rewards if rewards else math.nan,
        _pictures=pictures,
    )


def _samples(leaves: list[LeafSummary]) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(own for leaf in leaves for own in leaf.samples)])


def _pictures(values: ValueSummary) -> str:
    """HTML with a picture for each type of agent and part of its observations, up to a few."""
    by_label: dict[str, list[LeafSummary]] = {}
    for agent, own in values.items():
        for path, leaf in own.leaves.items():
            by_label.setdefault(f"{agent_type(agent)}{path_text(path)}", []).append(leaf)
    figures = []
    for label, leaves in list(by_label.items())[:_MOST_PICTURES]:
        shown = leaves[-1]
        if is_image(shown.space) and shown.example.shape == shown.space.shape:
            drawn = list(map(picture, frames_of(shown.example)))
        else:
            drawn = [histogram(_samples(leaves))]
        caption = element("div", label if len(by_label) > 1 else "", style="opacity:.65")
        figures.append(
            element("div", *drawn, caption, style="display:inline-block;margin-right:8px")
        )
    return "".join(figures)

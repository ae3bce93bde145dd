"""`NormalizeState`."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Space

from ...modifiers.normalize import checked_clip, standardised
from ...modifiers.observations.arrays import float_dtype
from ...modifiers.statistics_modifier import LARGEST_SAMPLE, StatisticsModifier, statistics_in
from ...spaces.fitting import Fit, fitted, misfit_reason
from ...spaces.tree import Path, leaves, part_at, path_text, replace_parts, with_part
from ...spaces.values import ByAgent, ResetOptions, StepResult, copy_value
from ..aec import AECWrapper
from ..modifier_wrapper import ModifierWrapper
from ..parallel import ParallelWrapper
from .base import FlowWrapper


class StateStatistics(StatisticsModifier):
    """Holds those of `NormalizeState`, and has no hooks. Checkpoints hold its name."""


class _NormalizedState(ModifierWrapper):
    """Counts the state once after each reset and action, whether or not anyone looks."""

    def __init__(self, env: Any, flow: "NormalizeState") -> None:
        self._flow = flow
        super().__init__(env, [StateStatistics()])
        space = getattr(env, "state_space", None)
        found = leaves(space) if isinstance(space, Space) else ()
        self._boxes = {path: leaf for path, leaf in found if isinstance(leaf, Box)}
        if space is None or not self._boxes:
            raise ValueError(f"NormalizeState needs a state_space with a Box, not {space}")
        (template,) = self.registry.templates
        names = {p: f"state{path_text(p)} of shape {box.shape}" for p, box in self._boxes.items()}
        template.shared_state["in use"] = names
        store = statistics_in(template.shared_state)
        self._moments = {p: store.entry(names[p], box.shape) for p, box in self._boxes.items()}
        limit = np.inf if flow.clip is None else flow.clip
        self.state_space = replace_parts(
            space,
            {p: Box(-limit, limit, b.shape, float_dtype(b).type) for p, b in self._boxes.items()},
        )

    @property
    def steps_applied(self) -> Sequence[object]:
        return [self._flow]

    def _samples(self, state: Any) -> dict[Path, np.ndarray]:
        samples = {}
        for path, box in self._boxes.items():
            try:
                samples[path] = fitted(part_at(state, path), box, Fit("same", "any")).astype(float)
                if not np.abs(samples[path]).max(initial=0) <= LARGEST_SAMPLE:
                    raise ValueError("it holds a NaN, an infinity or a value beyond 1e153")
            except (ValueError, TypeError, LookupError) as error:
                raise ValueError(
                    f"NormalizeState can't take the state{path_text(path)} for {box}: "
                    f"{misfit_reason(error)}"
                ) from None
        return samples

    def _count(self) -> None:
        if not self.registry.modifiers[0].frozen:
            for path, sample in self._samples(self.env.state()).items():
                self._moments[path].add(sample)

    def state(self) -> Any:
        state = copy_value(self.env.state())
        for path, sample in self._samples(state).items():
            scaled = standardised(sample, self._moments[path].total, self._flow.clip)
            state = with_part(state, path, np.array(scaled, float_dtype(self._boxes[path])))
        return state


class ParallelNormalizeState(_NormalizedState, ParallelWrapper):
    """`NormalizeState` on a Parallel env."""

    def reset(
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[ByAgent, ByAgent]:
        result = super().reset(seed, options)
        self._count()
        return result

    def step(self, actions: ByAgent) -> StepResult:
        result = super().step(actions)
        self._count()
        return result


class AECNormalizeState(_NormalizedState, AECWrapper):
    """`NormalizeState` on an AEC env."""

    def reset(self, seed: int | None = None, options: ResetOptions = None) -> None:
        super().reset(seed, options)
        self._count()

    def step(self, action: Any) -> None:
        super().step(action)
        if action is not None:
            self._count()


class NormalizeState(FlowWrapper):
    """Do to `state()` what `NormalizeObservation` does to observations, for a centralised critic.

    The statistics are synced, frozen and saved like the others. They count the state once after
    each reset and action. Each Box of the env's `state_space` is normalised, and integers
    become float32.

    >>> from mpe2 import simple_spread_v4
    >>> env = ss.wrap(simple_spread_v4.parallel_env(), ss.NormalizeState(clip=5))
    >>> _ = env.reset(seed=0)
    >>> env.state_space, bool(env.state().any())
    (Box(-5.0, 5.0, (54,), float32), False)
    """

    layer_by_api: ClassVar = {"AEC": AECNormalizeState, "Parallel": ParallelNormalizeState}

    def __init__(self, clip: float | None = None) -> None:
        self.clip = checked_clip("NormalizeState", clip)

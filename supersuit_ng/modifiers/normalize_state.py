"""`NormalizeState`."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from ..spaces.fitting import Fit, as_numbers, fitted, misfit_reason
from ..spaces.tree import Path, leaves, part_at, path_text, replace_parts, with_part
from .core.context import EnvContext
from .core.joint import JointModifier
from .normalize import checked_clip, standardised
from .observations.arrays import float_dtype
from .statistics import MomentsTable, StatisticsStore, is_countable


class NormalizeState(JointModifier):
    """Do to `state()` what `NormalizeObservation` does to observations, for a centralised critic.

    The statistics are synced, frozen and saved like the others. They count the state once after
    each reset and action. Each Box of the env's `state_space` is normalised, and integers
    become float32.

    Args:
        clip: The largest size of a result; None for no limit.

    >>> from mpe2 import simple_spread_v4
    >>> env = ss.wrap(simple_spread_v4.parallel_env(), ss.NormalizeState(clip=5))
    >>> _ = env.reset(seed=0)
    >>> env.state_space, bool(env.state().any())
    (Box(-5.0, 5.0, (54,), float32), False)
    """

    _statistics: StatisticsStore

    def __init__(self, clip: float | None = None) -> None:
        self.clip = checked_clip("NormalizeState", clip)

    def _prepare(self, env: EnvContext, possible_agents: list[Hashable] | None) -> None:
        self._space = env.views.state_space("NormalizeState")
        self._boxes = {path: leaf for path, leaf in leaves(self._space) if isinstance(leaf, Box)}
        if not self._boxes:
            raise ValueError(f"NormalizeState needs a state_space with a Box, not {self._space}")
        self._statistics = StatisticsStore()
        self._names = {p: f"state{path_text(p)} of shape {b.shape}" for p, b in self._boxes.items()}
        for path in self._boxes:
            self._row(path)

    def _row(self, path: Path) -> tuple[MomentsTable, int]:
        return self._statistics.row(self._names[path], self._boxes[path].shape)

    def _outer_state_space(self) -> Space:
        limit = np.inf if self.clip is None else self.clip
        boxes = {
            p: Box(-limit, limit, b.shape, float_dtype(b).type) for p, b in self._boxes.items()
        }
        return replace_parts(self._space, boxes)

    def _remember_state(self, state: Any, batch_shape: tuple[int, ...] = ()) -> None:
        for path, sample in self._samples(state, batch_shape).items():
            table, row = self._row(path)
            table.add(row, sample)

    def _outer_state(self, state: Any, batch_shape: tuple[int, ...] = ()) -> Any:
        for path, sample in self._samples(state, batch_shape).items():
            table, row = self._row(path)
            scaled = standardised(sample, table.at(row), self.clip)
            state = with_part(state, path, np.array(scaled, float_dtype(self._boxes[path])))
        return state

    def _samples(self, state: Any, batch_shape: tuple[int, ...]) -> dict[Path, np.ndarray]:
        samples = {}
        for path, box in self._boxes.items():
            try:
                part = as_numbers(part_at(state, path))
                fitted(part[0] if batch_shape else part, box, Fit("same", "any"))
                samples[path] = part.reshape(batch_shape + box.shape).astype(np.float64)
                if not is_countable(samples[path]):
                    raise ValueError("it holds a NaN, an infinity or a value beyond 1e153")
            except (ValueError, TypeError, LookupError) as error:
                raise ValueError(
                    f"NormalizeState can't take the state{path_text(path)} for {box}: "
                    f"{misfit_reason(error)}"
                ) from None
        return samples

    def state_dict(self) -> dict[str, Any]:
        return self._statistics.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        needed = {self._names[path]: box.shape for path, box in self._boxes.items()}
        self._statistics.load_state_dict(state, needed)

"""`NormalizeState`."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from ..spaces.fitting import Fit, as_numbers, fitted, misfit_reason
from ..spaces.tree import Path, leaves, path_text, replace_parts
from .core.batches import at_path
from .normalize import checked_clip, standardised
from .observations.arrays import float_dtype
from .slot_statistics import StatisticsName
from .statistics import is_countable, statistics_in
from .statistics_modifier import BatchStatisticsModifier, names_in_use


class NormalizeState(BatchStatisticsModifier):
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

    ignores_spaces = True
    sees_all_agents = True
    takes_newcomers = True

    def __init__(self, clip: float | None = None) -> None:
        self.clip = checked_clip("NormalizeState", clip)

    def state_space(self, space: Space) -> Space:
        self._boxes = {path: leaf for path, leaf in leaves(space) if isinstance(leaf, Box)}
        if not self._boxes:
            raise ValueError(f"NormalizeState needs a state_space with a Box, not {space}")
        limit = np.inf if self.clip is None else self.clip
        outer = {}
        for path, box in self._boxes.items():
            name = _name_of(path, box)
            statistics_in(self.shared_state).row(name, box.shape)
            names_in_use(self.shared_state)[None, name] = StatisticsName(name, name, box.shape)
            outer[path] = Box(-limit, limit, box.shape, float_dtype(box).type)
        return replace_parts(space, outer)

    def states(self, states: Any, is_turn: bool) -> Any:
        for path, box in self._boxes.items():
            try:
                states = at_path(path, _samples, states, box)
            except (ValueError, TypeError, LookupError) as error:
                raise ValueError(
                    f"NormalizeState can't take the state{path_text(path)} for {box}: "
                    f"{misfit_reason(error)}"
                ) from None
        for path in self._boxes:
            states = at_path(path, self._normalised, states, path, is_turn)
        return states

    def _normalised(self, samples: np.ndarray, path: Path, is_turn: bool) -> np.ndarray:
        box = self._boxes[path]
        table, row = statistics_in(self.shared_state).row(_name_of(path, box), box.shape)
        if is_turn and not self.frozen:
            table.add(row, samples)
        return standardised(samples, table.at(row), self.clip, float_dtype(box))


def _name_of(path: Path, box: Box) -> str:
    return f"state{path_text(path)} of shape {box.shape}"


def _samples(part: Any, box: Box) -> np.ndarray:
    part = np.array(list(map(as_numbers, part))) if type(part) is list else part
    fitted(part[0], box, Fit("same", "any"))
    samples = part.reshape(len(part), *box.shape).astype(np.float64)
    if not is_countable(samples):
        raise ValueError("it holds a NaN, an infinity or a value beyond 1e153")
    return samples

"""What a built-in modifier offers so that it can run on many agents as one array."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .modifier import Modifier


class Batchable(Modifier):
    """A modifier whose hooks also work with a leading axis of agents.

    Only classes that inherit from this one directly are batched. Their subclasses run agent by
    agent, as nothing is known of what those have changed.
    """

    _least_batch = 4
    """With fewer agents, stacking their values costs more than it saves."""

    def _batched(self, copies: Sequence[Self]) -> Self | None:
        """One modifier that takes over the state of all `copies`; None if it can't just now."""
        return self

    def _unbatch(self, copies: Sequence[Self]) -> None:
        """Give back the state that `_batched` took over."""

    def _batch_turn(self, observations: np.ndarray) -> np.ndarray:
        """`observation` and `remember`, for a batch."""
        result = self.observation(observations)
        self.remember(observations)
        return result

    def _batch_reward(self, rewards: list[Any]) -> list[Any]:
        """`reward` and `remember`, for a batch. A modifier with a `reward` must have it."""
        raise NotImplementedError

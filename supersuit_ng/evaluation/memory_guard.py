"""`MemoryGuard`."""

from collections.abc import Hashable

import numpy as np

from ..spaces.values import ByAgent


class MemoryGuard:
    """Refuses a move by a policy with memory, on a row where it has been called out of turn.

    A row that idles until its episode is over, or for good, spoils nothing.
    """

    def __init__(self, num_envs: int) -> None:
        self._num_envs = num_envs
        self._has_idled: dict[tuple[int, Hashable], np.ndarray] = {}
        """By the policy's `id`, and the agent or group."""

    def clear(self, env_ids: list[int]) -> None:
        """Forget the calls in these envs, which start new episodes."""
        for has_idled in self._has_idled.values():
            has_idled[env_ids] = False

    def note_call(self, policy: object, env_ids: list[int], moving: ByAgent) -> None:
        """The policy gets every env's row, and `moving` says where in `env_ids` it counts."""
        if not hasattr(policy, "reset"):
            return
        for key, rows in moving.items():
            counts = np.zeros((self._num_envs, *rows.shape[1:]), bool)
            counts[env_ids] = rows
            has_idled = self._has_idled.setdefault((id(policy), key), np.zeros_like(counts))
            if (has_idled & counts).any():
                raise ValueError(
                    f"the policy {policy!r} has a reset method, so a memory, and it was called on "
                    "a row where it was not to move. Pass context=True, and have it update its "
                    "memory only where context.active is true"
                )
            has_idled |= ~counts

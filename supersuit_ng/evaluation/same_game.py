"""Whether all the episodes of a rollout were one and the same game."""

import pickle
import zlib
from typing import Any


class SameGameCheck:
    """Compares each step with that of the first episode to get so far, until one differs."""

    def __init__(self, episodes: int) -> None:
        self.all_alike = episodes > 1
        self._checksums: list[int] = []

    def add(self, step: int, values: Any) -> None:
        """Take in what was seen, done and paid on an episode's step of that number."""
        checksum = zlib.crc32(pickle.dumps(values))
        if step == len(self._checksums):
            self._checksums.append(checksum)
        self.all_alike &= checksum == self._checksums[step]

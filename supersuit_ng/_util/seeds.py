"""Random streams that follow from the seed of a reset, and are apart from the env's."""

import secrets

import numpy as np

# Sets our streams apart from those that an env spawns from the same seed.
_SALT = 0x55_4E_47


class Seeds:
    """Gives one stream for each key, the same in every process. Unseeded, they are fresh."""

    def __init__(self, seed: int | None = None) -> None:
        self._seed = seed
        self.resets = 0

    def reset(self, seed: int | None) -> None:
        """Take note of a reset; `resets` counts those since the last one with a seed."""
        if seed is None:
            self.resets += 1
            if self._seed is None:  # Copies made from now on draw alike.
                self._seed = secrets.randbits(128)
        else:
            self._seed = seed
            self.resets = 0

    def generator(self, *key: int) -> np.random.Generator:
        """A new generator for `key`."""
        return np.random.default_rng(self._sequence(key))

    def integer(self, *key: int) -> int:
        """A seed for `key`, to give to a space."""
        return int(self._sequence(key).generate_state(1)[0])

    def env_seed(self, *key: int) -> int:
        """A seed for `key` that fits a signed 32-bit int, as many simulators demand."""
        return self.integer(*key) % 2**31

    def _sequence(self, key: tuple[int, ...]) -> np.random.SeedSequence:
        return np.random.SeedSequence(self._seed, spawn_key=(_SALT, *key))

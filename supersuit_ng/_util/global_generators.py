"""The random generators of Python, NumPy and torch, which many envs seed in their `reset`."""

import contextlib
import pickle
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np


def global_states() -> dict[str, bytes]:
    """The state of each, by its module's name. Torch's is there only if it has been imported."""
    states: dict[str, Any] = {"random": random.getstate(), "numpy": np.random.get_state()}
    if (torch := sys.modules.get("torch")) is not None:
        states["torch"] = torch.get_rng_state().numpy()
    return {name: pickle.dumps(state) for name, state in states.items()}


def set_global_states(states: dict[str, bytes]) -> None:
    """Put back some of what `global_states` gave."""
    for name, pickled in states.items():
        state = pickle.loads(pickled)
        if name == "random":
            random.setstate(state)
        elif name == "numpy":
            np.random.set_state(state)
        elif (torch := sys.modules.get("torch")) is not None:
            torch.set_rng_state(torch.from_numpy(state))


@contextlib.contextmanager
def protected_global_generators() -> Iterator[None]:
    """Whatever seeds them meanwhile, afterwards they follow from what they were before.

    One that has changed is not just put back, or the same block would draw the same numbers again.
    """
    before = global_states()
    try:
        yield
    finally:
        after = global_states()
        changed = {name: state for name, state in before.items() if state != after[name]}
        set_global_states(changed)
        if "random" in changed:
            random.seed(random.getrandbits(64))
        if "numpy" in changed:
            np.random.seed(np.random.randint(2**31 - 1, size=4))
        if "torch" in changed:
            torch = sys.modules["torch"]
            torch.manual_seed(int(torch.randint(2**62, ())))

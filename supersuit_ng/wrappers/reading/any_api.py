"""`reader_for`."""

from typing import Any

from ..layers import Env, api_of
from .aec import AECReader
from .gym import GymAsParallelReader
from .parallel import ParallelReader

_READERS = {"AEC": AECReader, "Parallel": ParallelReader, "Gymnasium": GymAsParallelReader}


def reader_for(env: Env) -> Any:
    """A reader that gives results by agent, whatever the env's API."""
    return _READERS[api_of(env)](env)

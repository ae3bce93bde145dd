"""What a modifier's copy can read of its agent and of the env, without knowing either."""

from collections.abc import Callable, Hashable

import numpy as np

from ..._util.seeds import Seeds
from ...spaces.values import Info


class EnvContext:
    """What all agents of one registry share. The wrapper keeps it up to date."""

    def __init__(self) -> None:
        self.seeds = Seeds()
        self.info_of: Callable[..., Info | None] = {}.get
        """The env's present info for an agent."""


class AgentContext:
    """One agent's random streams, info and done flag."""

    def __init__(self, agent: Hashable, serial: int, env: EnvContext) -> None:
        self.agent, self.serial, self.env = agent, serial, env
        self.done = False
        self.streams: dict[int, np.random.Generator] = {}
        self.info_hooks: dict[int, Callable[[Info], Info]] = {}
        """By the position of their modifier in the stack."""

    def stream(self, position: int) -> np.random.Generator:
        """The generator of the modifier at `position`, made when it is first wanted."""
        if position not in self.streams:
            self.streams[position] = self.env.seeds.generator(position, 0, self.serial)
        return self.streams[position]

    def info_before(self, position: int) -> Info:
        """The present info as it reaches the modifier at `position`."""
        info = self.env.info_of(self.agent) or {}
        for inner, hook in self.info_hooks.items():
            if inner < position:
                info = hook(info)
        return info

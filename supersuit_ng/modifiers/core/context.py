"""What a modifier's copy can read of its agent and of the env, without knowing either."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium.spaces import Space

from ..._util.seeds import Seeds
from ...spaces.mask_places import MaskPlace
from ...spaces.masks import MASK
from ...spaces.values import ByAgent, Info

MethodMasks = Callable[[Sequence[Hashable]], ByAgent]
"""Gives some agents' masks from an env's `action_masks()` method; None for one that has none."""


class EnvViews(Protocol):
    """Views of a whole env, as it now is. Each raises an error for `user` if there is none."""

    def state_space(self, user: str) -> Space:
        """The space of `state`."""

    def state(self) -> Any:
        """The env's global state."""

    def pixels_shape(self, user: str, given: Sequence[int] | None) -> Sequence[int]:
        """The shape of `pixels`, unless it is given."""

    def pixels(self) -> Any:
        """What the env renders."""


class EnvContext:
    """What all agents of one env share. The wrapper keeps it up to date."""

    views: EnvViews

    def __init__(self, env_id: int | None = None, takes_turns: bool = False) -> None:
        self.env_id = env_id
        """Which env of a vector env it is; None for one on its own."""
        self.takes_turns = takes_turns
        self.shared_states: dict[int, dict[Any, Any]] = {}
        """Each modifier's `shared_state`, by its position."""
        self.seeds = Seeds()
        self.mask_place = MaskPlace.UNTOUCHED
        """What the wrappers further in have made of the observation's mask."""
        self.info_of: Callable[..., Info | None] = {}.get
        """The env's present info for an agent."""
        self.method_masks: MethodMasks | None = None


class AgentContext:
    """One agent's random streams, info and done flag."""

    def __init__(self, agent: Hashable, serial: int, env: EnvContext) -> None:
        self.agent = agent
        self.serial = serial
        self.env = env
        self.done = False
        self.streams: dict[int, np.random.Generator] = {}
        self.info_hooks: Mapping[int, Callable[[Info, int], Info]] = {}
        self.mask_hooks: dict[int, Callable[[Any], Any]] = {}
        """Both by the position of their modifier in the stack."""

    def __str__(self) -> str:
        where = "" if self.env.env_id is None else f" in env {self.env.env_id}"
        return f"agent {self.agent!r}{where}"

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
                info = hook(info, 0)
        return info

    def outer_mask(self, mask: Any, position: float = math.inf) -> Any:
        """A mask for the env's actions, as it reaches the modifier at `position`."""
        for inner, hook in self.mask_hooks.items():
            if inner < position and mask is not None:
                mask = hook(mask)
        return mask

    def mask_before(self, position: int) -> Any:
        """The mask in the info, or else from the env's method, as it reaches that modifier."""
        mask = self.info_before(position).get(MASK)
        if mask is None and self.env.method_masks is not None:
            return self.outer_mask(self.env.method_masks([self.agent])[self.agent], position)
        return mask

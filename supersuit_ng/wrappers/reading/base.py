"""`Reader`."""

from collections.abc import Hashable
from typing import Any

from ...spaces.masks import allows, find_mask
from ..layers import space_of
from .masks import method_masks
from .results import ApiDeviation


class Reader:
    """What the readers of all APIs share."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.method_masks = method_masks(env)
        self.deviations: set[ApiDeviation] = set()

    def mask(self, agent: Hashable, obs: Any, info: Any) -> Any:
        """The agent's present mask: from its observation, its info or the method; else None."""
        mask = find_mask(obs, info)
        if mask is None and self.method_masks is not None:
            return self.method_masks([agent])[agent]
        return mask

    def allows(self, agent: Hashable, action: Any, obs: Any, info: Any) -> bool:
        """Whether the agent's present mask permits `action`."""
        if not info and self.method_masks is None and not isinstance(obs, dict):
            return True
        mask = self.mask(agent, obs, info)
        return mask is None or allows(space_of(self.env, "action", agent), mask, action)

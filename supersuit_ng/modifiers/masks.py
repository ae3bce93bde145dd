"""Moving action masks between PettingZoo's two places for them."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Space

from ..spaces.masks import MASK, flat_mask, has_mask, mask_size
from ..spaces.tree import ordered_dict_space
from ..spaces.values import Info
from .core.modifier import Modifier


class MaskToInfo(Modifier):
    """Move `action_mask` from the observation to the info, for trainers that take only a Box.

    If one other key is left, its value becomes the observation; several stay a Dict.

    >>> env = ss.wrap(pettingzoo.make("aec", "classic/tictactoe-v3"), ss.MaskToInfo())
    >>> env.reset(seed=0)
    >>> obs, *_, info = env.last()
    >>> obs.shape, info["action_mask"].shape
    ((3, 3, 2), (9,))
    """

    reads_observation = True

    def observation_space(self, space: Any) -> Space:
        if not has_mask(space) or len(space) == 1:
            raise self.unfit(space, "it needs a Dict with an action_mask and more. Leave it out")
        self._rest = [key for key in space if key != MASK]
        rest = {key: space[key] for key in self._rest}
        return ordered_dict_space(rest) if len(rest) > 1 else space[self._rest[0]]

    def observation(self, obs: dict[str, Any]) -> Any:
        return {key: obs[key] for key in self._rest} if self._rest[1:] else obs[self._rest[0]]

    def info(self, info: Info) -> Info:
        return {**info, MASK: np.array(self.latest_observation[MASK], np.int8)}


class MaskToObservation(Modifier):
    """Move `action_mask` from the info to the observation, which becomes a Dict if it is none.

    An info without one, such as an episode's last, allows every action. It is a `ValueError`
    if the very first has none, since the env then probably has no masks.

    >>> env = ss.wrap(pettingzoo.make("aec", "classic/tictactoe-v3"), ss.MaskToInfo())
    >>> list(ss.wrap(env, ss.MaskToObservation()).observation_space("player_1"))
    ['action_mask', 'observation']
    """

    def observation_space(self, space: Space) -> Space:
        size = mask_size(self.inner_action_space)
        if not size:
            raise self.unfit(
                self.inner_action_space, "only discrete actions have masks. Leave it out"
            )
        if has_mask(space):
            raise self.unfit(space, "it has an action_mask already. Leave it out")
        self._is_dict = isinstance(space, Dict)
        parts = space.spaces if isinstance(space, Dict) else {"observation": space}
        return ordered_dict_space({MASK: Box(0, 1, (size,), np.int8), **parts})

    def observation(self, obs: Any) -> dict[str, Any]:
        mask = self.latest_info.get(MASK)
        if mask is not None:
            self.shared_state["env has masks"] = True
        elif "env has masks" not in self.shared_state:
            raise ValueError(
                f"MaskToObservation found no action_mask in the info of {self.agent!r}"
            )
        parts = obs if self._is_dict else {"observation": obs}
        return {MASK: flat_mask(self.inner_action_space, mask), **parts}

    def info(self, info: Info) -> Info:
        return {key: value for key, value in info.items() if key != MASK}

"""Moving action masks between PettingZoo's two places for them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Space, Tuple

from ..spaces.bounds import blank, bounds, with_bounds
from ..spaces.fitting import Fit
from ..spaces.masks import (
    MASK,
    checked_mask_size,
    has_mask,
    mask_keys,
    mask_size,
    nested_masks,
    stacked_masks,
    without_mask,
)
from ..spaces.tree import Path, leaves, map_leaves, ordered_dict_space, replace_parts
from ..spaces.values import Info, without
from .core.base import Agents
from .core.batch_modifier import BatchModifier
from .core.batches import opened, rows_of
from .core.context import Slots
from .core.mask_keepers import MasksInInfos


def _space_for(mask: Any, model: Any) -> Space:
    """A space for `mask`, which is a rewritten member of `model`."""
    if isinstance(mask, dict):
        return ordered_dict_space({key: _space_for(mask[key], model[key]) for key in mask})
    if isinstance(mask, tuple):
        models = list(model) if isinstance(model, Tuple) else [next(leaves(model))[1]]
        return Tuple(_space_for(m, models[min(i, len(models) - 1)]) for i, m in enumerate(mask))
    _, leaf = next(leaves(model))
    high = np.full(mask.shape, 2 if bounds(leaf)[1].max(initial=1) == 2 else 1, leaf.dtype)
    return with_bounds(leaf, np.zeros_like(high), high)


class MaskRewriter(BatchModifier):
    """Changes the action space, and rewrites masks to match, wherever the env keeps them."""

    by_leaf = False
    infos_needed = "not empty"
    _rewrites_masks = False
    """Set by `action_space`, along with `idle_hooks`."""

    def __init__(self, *, agents: Agents = None) -> None:
        super().__init__(agents=agents)

    def observation_space(self, space: Any) -> Space:
        self._mask_keys = mask_keys(space, self.inner_action_space) if self._rewrites_masks else []
        if not self._mask_keys:
            idle = ["observations"] if self._rewrites_masks else ["observations", "infos"]
            self.idle_hooks = (*self.idle_hooks, *idle)
            return space
        try:
            masks = {key: self.action_mask(blank(space[key])) for key in self._mask_keys}
        except ValueError as error:
            raise self.unfit(space, f"{error}. Correct the env") from None
        return replace_parts(space, {(key,): _space_for(masks[key], space[key]) for key in masks})

    def needed_fits(self, space: Space) -> Mapping[Path, Fit | None]:
        return {(key,): None for key in self._mask_keys}

    @BatchModifier.stateless
    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> Any:
        masks = {k: list(map(self.action_mask, rows_of(observations[k]))) for k in self._mask_keys}
        return {**observations, **masks}

    def infos(self, infos: list[Info], slots: Slots) -> list[Info]:
        return [
            info if info.get(MASK) is None else {**info, MASK: self.action_mask(info[MASK])}
            for info in infos
        ]


class MaskToInfo(MasksInInfos):
    """Move `action_mask` from the observation to the info, for trainers that take only a Box.

    If one other key is left, its value becomes the observation; several stay a Dict.

    Args:
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(pettingzoo.make("aec", "classic/tictactoe-v3"), ss.MaskToInfo())
    >>> env.reset(seed=0)
    >>> obs, *_, info = env.last()
    >>> obs.shape, info["action_mask"].shape
    ((3, 3, 2), (9,))
    """

    def __init__(self, *, agents: Agents = None) -> None:
        super().__init__(agents=agents)

    def observation_space(self, space: Any) -> Space:
        if not has_mask(space) or len(space) == 1:
            raise self.unfit(space, "it needs a Dict with an action_mask and more. Leave it out")
        self._rest = [key for key in space if key != MASK]
        return without_mask(space)

    def needed_fits(self, space: Any) -> Mapping[Path, Fit | None]:
        return {(key,): None for key in space}

    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> Any:
        self.remember_masks(observations, slots)
        rest = {key: observations[key] for key in self._rest}
        return rest if self._rest[1:] else rest[self._rest[0]]


class MaskToObservation(BatchModifier):
    """Move `action_mask` to the observation, which becomes a Dict if it is none.

    It comes from the info or from the env's `action_masks()`, and is made flat for each part.
    An info without one, such as an episode's last, allows every action. It is a `ValueError`
    if the very first has none, since the env then probably has no masks.

    Args:
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> env = ss.wrap(pettingzoo.make("aec", "classic/tictactoe-v3"), ss.MaskToInfo())
    >>> list(ss.wrap(env, ss.MaskToObservation()).observation_space("player_1"))
    ['action_mask', 'observation']
    """

    by_leaf = False
    infos_needed = "not empty"

    def __init__(self, *, agents: Agents = None) -> None:
        super().__init__(agents=agents)

    def needed_fits(self, space: Space) -> Mapping[Path, Fit | None]:
        return {}

    def observation_space(self, space: Space) -> Space:
        if not checked_mask_size(self.inner_action_space):
            raise self.unfit(
                self.inner_action_space, "only discrete actions have masks. Leave it out"
            )
        if has_mask(space):
            raise self.unfit(space, "it has an action_mask already. Leave it out")
        masks = {
            p: Box(0, 1, (mask_size(leaf),), np.int8) for p, leaf in leaves(self.inner_action_space)
        }
        self._is_dict = isinstance(space, Dict)
        parts = space.spaces if isinstance(space, Dict) else {"observation": space}
        return ordered_dict_space({MASK: replace_parts(self.inner_action_space, masks), **parts})

    @BatchModifier.stateless
    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> Any:
        masks = self.inner_masks(slots)
        if any([mask is not None for mask in masks]):
            self.shared_state["env has masks"] = True
        elif "env has masks" not in self.shared_state:
            agent = self.slot_agents[slots][0]
            raise ValueError(f"MaskToObservation found no action_mask in the info of {agent!r}")
        parts = opened(observations) if self._is_dict else {"observation": observations}
        space = self.inner_action_space
        flat = nested_masks(space, stacked_masks(space, masks))
        empty = np.zeros((len(masks), 0), np.int8)
        return {MASK: map_leaves(lambda own: empty if own is None else own, flat), **parts}

    def infos(self, infos: list[Info], slots: Slots) -> list[Info]:
        return [without(info, [MASK]) if MASK in info else info for info in infos]

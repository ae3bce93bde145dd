"""Keeping an action mask in force round another library's wrapper."""

from typing import Any

from ..modifiers.core.mask_keepers import CopyMaskToInfo, DropMaskFromInfo, MaskKeeper
from ..spaces.mask_places import MaskPlace, place_after
from ..spaces.masks import has_mask
from .layers import Env, OwnLayer, layers, possible_agents_of, space_of, spaces_of
from .modifier_wrapper import mask_place_of


def mask_keeper_for(env: Env, wrapped: Env) -> tuple[Any, MaskKeeper] | None:
    """The foreign layer that holds `env`, and what must go between them, if anything must."""
    holder = next((layer for layer in layers(wrapped) if vars(layer).get("env") is env), None)
    agents = possible_agents_of(env)
    if holder is None or isinstance(holder, OwnLayer) or agents != possible_agents_of(wrapped):
        return None
    before = mask_place_of(env)
    was_in_info = before is MaskPlace.IN_INFO
    changed = [
        agent
        for agent in agents or ()
        if was_in_info or has_mask(space_of(env, "observation", agent))
        if was_in_info != _is_in_info(before, env, wrapped, agent)
    ]
    if not changed:
        return None
    return holder, (DropMaskFromInfo if was_in_info else CopyMaskToInfo)(agents=changed)


def _is_in_info(before: MaskPlace, env: Env, wrapped: Env, agent: Any) -> bool:
    after = place_after(before, spaces_of(env, agent), spaces_of(wrapped, agent), False)
    return after is MaskPlace.IN_INFO

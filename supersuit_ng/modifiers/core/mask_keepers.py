"""The modifiers that keep an action mask in force, where a wrapper takes it out or outdates it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from ...spaces.fitting import Fit
from ...spaces.mask_places import MaskPlace, info_mask
from ...spaces.masks import MASK
from ...spaces.tree import Path
from ...spaces.values import Info, copy_value, without
from .batch_modifier import BatchModifier
from .batches import rows_of
from .context import Slots


class RemembersMasks(BatchModifier):
    """Keeps the mask of each slot's latest observation in `observed_masks`, or None."""

    by_leaf = False

    def setup_slots(self) -> None:
        self.observed_masks = np.full(self.num_slots, None)

    def needed_fits(self, space: Space) -> Mapping[Path, Fit | None]:
        return {}

    def remember_masks(self, observations: Any, slots: Slots) -> None:
        """Keep copies, in the form that Gymnasium's `sample` takes."""
        masks = observations.get(MASK) if isinstance(observations, dict) else None
        if type(masks) is np.ndarray and masks.ndim > 1:
            masks = masks.astype(np.int8)
        else:
            rows = rows_of(observations)
            masks = [info_mask(o) if isinstance(o, Mapping) and MASK in o else None for o in rows]
        self.observed_masks[slots] = np.fromiter(masks, object, len(masks))


class MasksInInfos(RemembersMasks):
    """Puts the mask of the observation into the info as well."""

    reads_observation = True

    @BatchModifier.only_reads
    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> Any:
        self.remember_masks(observations, slots)
        return observations

    def infos(self, infos: list[Info], slots: Slots) -> list[Info]:
        pairs = zip(infos, self.observed_masks[slots], strict=True)
        return [
            info
            if mask is None
            else {**info, MASK: mask.copy() if type(mask) is np.ndarray else copy_value(mask)}
            for info, mask in pairs
        ]


class MaskKeeper(BatchModifier):
    """What is put just inside such a wrapper. It is no step of the user's stack."""

    place: MaskPlace


class CopyMaskToInfo(MasksInInfos, MaskKeeper):
    """For a wrapper that takes the mask out of the observation."""

    place = MaskPlace.IN_INFO


class DropMaskFromInfo(MaskKeeper):
    """For a wrapper after which such a mask no longer fits the actions."""

    place = MaskPlace.UNTOUCHED
    infos_needed = "not empty"

    def infos(self, infos: list[Info], slots: Slots) -> list[Info]:
        return [without(info, [MASK]) if MASK in info else info for info in infos]

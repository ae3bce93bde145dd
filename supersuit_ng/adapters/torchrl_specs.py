"""Gymnasium's spaces as TorchRL's specs, and their batches as tensors and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Space
from torch.nn.functional import one_hot
from torchrl.data import (
    Binary,
    Bounded,
    Categorical,
    Composite,
    MultiCategorical,
    MultiOneHot,
    OneHot,
    Unbounded,
)

from ..spaces.fitting import fitted_leaf, misfit_reason
from ..spaces.masks import choices
from ..spaces.tree import Path, build_value, children, part_at, path_text


class PresentMask:
    """The flat mask of one discrete part of a group's actions. Copies of its spec share it."""

    def __init__(self, counts: list[int]) -> None:
        self._counts = counts
        self.mask: torch.Tensor | None = None

    def draw(self, outer: torch.Size) -> torch.Tensor:
        """Legal choices, as `[*outer, envs, agents, dimensions]`."""
        mask: Any = self.mask
        scores = torch.rand(*outer, *mask.shape) + mask
        return torch.stack([part.argmax(-1) for part in scores.split(self._counts, -1)], -1)


class _FollowsMask:
    """TorchRL's transforms and collectors draw from copies of a spec, which keep an old mask."""

    present: PresentMask | None = None

    def rand(self: Any, shape: Any = None) -> torch.Tensor:
        action = super().rand(shape)  # type: ignore[misc]
        if self.present is None or self.present.mask is None:
            return action
        return self.present.draw(torch.Size(shape or ())).reshape(action.shape).to(action)

    def clone(self) -> Any:
        return self._sharing_the_mask(super().clone())  # type: ignore[misc]

    def to(self, dest: Any) -> Any:
        return self._sharing_the_mask(super().to(dest))  # type: ignore[misc]

    def _sharing_the_mask(self, copy: Any) -> Any:
        copy.present = self.present
        return copy


class MaskedCategorical(_FollowsMask, Categorical):
    """A Discrete action whose random values are legal."""


class MaskedMultiCategorical(_FollowsMask, MultiCategorical):
    """A MultiDiscrete action whose random values are legal."""


class MaskedBinary(_FollowsMask, Binary):
    """A MultiBinary action whose random values are legal."""


def masked_action_spec(
    space: Space, outer: tuple[int, ...], masks: Mapping[Path, PresentMask], path: Path = ()
) -> Any:
    """`spec_of` for actions, whose discrete parts draw by `masks`."""
    if (parts := children(space)) is not None:
        specs = {
            str(key): masked_action_spec(part, outer, masks, (*path, key))
            for key, part in parts.items()
        }
        return Composite(specs, shape=outer)
    if path not in masks:
        return spec_of(space, outer)
    spec = _choices_spec(space, outer, MaskedCategorical, MaskedMultiCategorical, MaskedBinary)
    spec.present = masks[path]
    return spec


def _choices_spec(space: Any, outer: tuple[int, ...], one: Any, several: Any, bits: Any) -> Any:
    shape = torch.Size(outer + _tensor_shape(space))
    if isinstance(space, Discrete):
        return one(int(space.n), shape)
    if isinstance(space, MultiBinary):
        return bits(shape=shape, dtype=torch.int8)
    return several(torch.tensor(space.nvec.astype(np.int64)), shape)


def spec_of(space: Space, outer: tuple[int, ...], observed: bool = False) -> Any:
    """The spec of a batch of shape `outer`. TorchRL has choices that are `observed` one-hot."""
    if (parts := children(space)) is not None:
        specs = {str(key): spec_of(part, outer, observed) for key, part in parts.items()}
        return Composite(specs, shape=outer)
    if observed and isinstance(space, (Discrete, MultiDiscrete)):
        counts = choices(space)
        if len(set(counts)) == 1:
            return OneHot(
                counts[0],
                torch.Size(outer + _tensor_shape(space) + (counts[0],)),
                dtype=torch.int64,
            )
        return MultiOneHot(counts, torch.Size((*outer, sum(counts))), dtype=torch.int64)
    if not isinstance(space, Box):
        return _choices_spec(space, outer, Categorical, MultiCategorical, Binary)
    shape = torch.Size(outer + _tensor_shape(space))
    low, high = (torch.tensor(bound).expand(shape).clone() for bound in (space.low, space.high))
    if low.isinf().all() and high.isinf().all():
        return Unbounded(shape, dtype=low.dtype)
    if low.dtype == torch.bool:
        return Binary(shape=shape, dtype=torch.bool)
    return Bounded(low, high, shape, dtype=low.dtype)


def flag_spec(*shape: int) -> Categorical:
    """The spec of bools."""
    return Categorical(2, torch.Size(shape), dtype=torch.bool)


def _tensor_shape(leaf: Space) -> tuple[int, ...]:
    return leaf.shape or ((1,) if isinstance(leaf, Box) else ())


def to_tensors(space: Space, batch: Any) -> Any:
    """Observations as their spec has them: tensors in nested dicts, which may share memory."""
    if (parts := children(space)) is not None:
        return {str(key): to_tensors(part, batch[key]) for key, part in parts.items()}
    if isinstance(space, (Discrete, MultiDiscrete)):
        counts = choices(space)
        indices = torch.from_numpy((batch - space.start).astype(np.int64))
        if len(set(counts)) == 1:
            return one_hot(indices, counts[0])
        columns = indices.flatten(-len(_tensor_shape(space))).unbind(-1)
        return torch.cat(list(map(one_hot, columns, counts)), -1)
    return torch.from_numpy(batch if space.shape else batch[..., None])


def state_tensors(space: Space, batch: Any) -> Any:
    """`to_tensors` for states, which come in whatever shape and dtype the env gave."""

    def fitted(path: Path, leaf: Space) -> np.ndarray:
        try:
            return np.stack([fitted_leaf(state, leaf) for state in part_at(batch, path)])
        except (ValueError, TypeError, LookupError) as error:
            raise ValueError(
                f"the state{path_text(path)} does not fit {leaf}: {misfit_reason(error)}. Give "
                "every state the same shape and dtype"
            ) from None

    return to_tensors(space, build_value(space, fitted))


def to_arrays(space: Space, tensors: Any, outer: tuple[int, ...]) -> Any:
    """Actions as a vector env takes them."""

    def array_of(path: Path, leaf: Any) -> np.ndarray:
        array = part_at(tensors, tuple(map(str, path))).numpy(force=True)
        if array.shape == outer + _tensor_shape(leaf):
            array = array.reshape(outer + leaf.shape)
        return array + leaf.start if hasattr(leaf, "start") else array

    return build_value(space, array_of)


def mask_tensors(masks: Any, alive: np.ndarray) -> Any:
    """Action masks in nested dicts. As in TorchRL's own wrapper, the absent may do anything."""
    if isinstance(masks, np.ndarray):
        return torch.from_numpy(masks | ~alive[..., None])
    parts = masks.items() if isinstance(masks, Mapping) else enumerate(masks)
    return {str(key): mask_tensors(part, alive) for key, part in parts if part is not None}


def mask_spec(masks: Any, outer: tuple[int, ...]) -> Any:
    """The spec of what `mask_tensors` gave."""
    if isinstance(masks, dict):
        return Composite({key: mask_spec(part, outer) for key, part in masks.items()}, shape=outer)
    return flag_spec(*masks.shape)

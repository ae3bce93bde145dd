"""Groups of agents whose values pass through some modifiers as one array."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from ...spaces.compare import fingerprint
from ...spaces.tree import Path, part_at, with_part
from ...spaces.values import ByAgent, copy_value
from .slot import Chain
from .stage import Stage

# Beyond this many entries, the time goes to memory and not to calls.
_LARGEST_LEAF = 4096


class BatchedCopies:
    """Several agents' copies of one modifier, and the `batched` one that stands in for them."""

    def __init__(self, copies: Sequence[Any]) -> None:
        self._copies = copies
        self.batched: Any = None

    def gather(self) -> bool:
        """Take over their state, if the modifier can."""
        self.batched = self._copies[0]._batched(self._copies)
        return self.batched is not None

    def release(self) -> None:
        """Give it back."""
        if self.batched is not None:
            self.batched._unbatch(self._copies)
            self.batched = None


class RewardBatch(BatchedCopies):
    """The agents of one reward modifier. Its `action` only counts turns, and needs no value."""

    def __init__(self, stages: Mapping[Hashable, Stage]) -> None:
        super().__init__([stage.modifier for stage in stages.values()])
        self._agents = list(stages)

    def __call__(self, rewards: ByAgent) -> ByAgent:
        batch = self.batched._batch_reward([rewards[agent] for agent in self._agents])
        return {**rewards, **dict(zip(self._agents, batch, strict=True))}


class ObservationBatch:
    """Agents with equal spaces, in the consecutive modifiers at `positions`."""

    def __init__(self, chains: Mapping[Hashable, Chain], positions: tuple[int, ...]) -> None:
        self._chains, self._positions = chains, positions
        self._by_leaf: dict[Path, tuple[Any, list[BatchedCopies]]] = {}
        for stages in zip(*(_stages(chain, positions) for chain in chains.values()), strict=True):
            for path, space in _leaf_spaces(stages[0]).items():
                copies = BatchedCopies([stage.observed_leaves[path] for stage in stages])
                self._by_leaf.setdefault(path, (space, []))[1].append(copies)
        self.modifiers = [copies for _, steps in self._by_leaf.values() for copies in steps]

    def _stacked(self, observations: ByAgent) -> dict[Path, np.ndarray] | None:
        """None unless all fit so plainly that no check could object."""
        stacked = {}
        values = [observations[agent] for agent in self._chains]
        for path, (space, _) in self._by_leaf.items():
            try:
                batch = np.array([part_at(value, path) for value in values] if path else values)
            except (ValueError, TypeError, LookupError, RuntimeError):
                return None
            if batch.shape[1:] != space.shape or not (
                batch.dtype == space.dtype
                or (space.dtype.kind == "f" and batch.dtype.kind in "iuf")
            ):
                return None
            stacked[path] = batch
        return stacked

    def take_turns(self, observations: ByAgent) -> None:
        """Replace these agents' observations. After one that is odd, they go one by one."""
        stacked = self._stacked(observations) if self.modifiers[0].batched else None
        if stacked is None:
            for copies in self.modifiers:
                copies.release()
            for agent, chain in self._chains.items():
                observations[agent] = chain.part(self._positions).observe(observations[agent], True)
            return
        if () not in stacked:
            for agent in self._chains:
                observations[agent] = copy_value(observations[agent])
        for path, batch in stacked.items():
            for copies in self._by_leaf[path][1]:
                batch = copies.batched._batch_turn(batch)
            rows = zip(self._chains, batch, strict=True)
            if path:
                observations.update({a: with_part(observations[a], path, row) for a, row in rows})
            else:
                observations.update(rows)


def observation_batches(
    chains: Mapping[Hashable, Chain], positions: tuple[int, ...]
) -> list[dict[Hashable, Chain]]:
    """The groups of agents that gain from an `ObservationBatch`."""
    groups: dict[str, dict[Hashable, Chain]] = {}
    for agent, chain in chains.items():
        spaces = [
            (stage.template.position, path, space)
            for stage in _stages(chain, positions)
            for path, space in _leaf_spaces(stage).items()
        ]
        if spaces and all(_is_small_array(space) for *_, space in spaces):
            key: Any = tuple((*where, fingerprint(space)) for *where, space in spaces)
            groups.setdefault(key, {})[agent] = chain
    return [group for group in groups.values() if len(group) >= _least_batch(group, positions)]


def _least_batch(chains: Mapping[Hashable, Chain], positions: tuple[int, ...]) -> int:
    stages: list[Any] = _stages(next(iter(chains.values())), positions)
    return min(stage.modifier._least_batch for stage in stages)


def _stages(chain: Chain, positions: tuple[int, ...]) -> list[Stage]:
    return [chain.stages[position] for position in positions if position in chain.stages]


def _leaf_spaces(stage: Stage) -> dict[Path, Any]:
    space = stage.modifier.inner_observation_space
    return {path: part_at(space, path) for path in stage.observed_leaves}


def _is_small_array(space: Any) -> bool:
    return isinstance(space, Box) and space.low.ndim > 0 and space.low.size <= _LARGEST_LEAF


class AllAgentsAtOnce:
    """A modifier that has to see all of a step's observations before it gives any."""

    def __init__(self, chains: Mapping[Hashable, Chain], position: int) -> None:
        self._chains, self._position = chains, position

    def __call__(self, observations: ByAgent) -> ByAgent:
        results, chains, position = dict(observations), self._chains, self._position
        copies: list[Any] = []
        values = []
        for agent, obs in observations.items():
            stage: Any = chains[agent].stages.get(position) if agent in chains else None
            if stage is None or obs is None:
                continue
            check = stage.check
            if type(obs) is not np.ndarray or obs.shape != check.shape or obs.dtype != check.dtype:
                results[agent] = obs = copy_value(check(obs))
            for path, modifier in stage.observed_leaves.items():
                copies.append(modifier)
                values.append(part_at(obs, path) if path else obs)
        for modifier, value in copies[0]._observe_all(copies, values) if copies else ():
            agent, path = modifier.agent, modifier.leaf_path
            results[agent] = with_part(results[agent], path, value) if path else value
        return results

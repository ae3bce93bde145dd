"""`VectorInfo`, and how each of its fields follows from a step's results."""

import dataclasses
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..spaces.masks import (
    MASK,
    MAX_MASK_SIZE,
    allow_all,
    checked_mask_size,
    find_mask,
    flat_mask,
    has_mask,
    mask_size,
    nested_masks,
    only_first_action,
)
from ..spaces.values import ByAgent, copy_value
from .results import Results
from .shard.runner import NOTHING_TO_REPORT, EnvReport
from .tables.casting import read_space
from .tables.groups import Keys
from .tables.layout import Block


class _Fields:
    """Has a method for each field of `VectorInfo`. What it reads is never written to again."""

    __slots__ = ("keys", "reports", "results", "table")

    def __init__(self, results: Results, keys: Keys) -> None:
        self.results = results
        self.keys = keys
        self.table = results.table
        self.reports = results.reports

    def env_ids(self) -> np.ndarray:
        return np.array(self.results.env_ids)

    def alive(self) -> ByAgent:
        return self.keys.split(self.table["alive"])

    def episode_over(self) -> np.ndarray:
        return self.table["episode_over"].copy()

    def restarted(self) -> np.ndarray:
        return self.table["restarted"].copy()

    def infos(self) -> list[ByAgent]:
        return [self._infos(report.of_step) for report in self.reports]

    def reset_infos(self) -> list[ByAgent | None]:
        return [report.before_reset and self._infos(report) for report in self.reports]

    def _infos(self, report: EnvReport) -> ByAgent:
        if report.infos is None:
            return {agent: {} for agent in self.keys.layout.agents}
        return copy_value(report.infos)

    def final_observations(self) -> list[ByAgent | None]:
        return [r.before_reset and copy_value(r.of_step.final_observations) for r in self.reports]

    def final_states(self) -> list[Any]:
        rows = zip(self.reports, self.table["episode_over"].tolist(), strict=True)
        return [copy_value(report.of_step.state) if is_over else None for report, is_over in rows]

    def state(self) -> Any:
        return self.results.states()

    def next_state(self) -> Any:
        return self.results.states(before_reset=True)

    def next_observations(self) -> ByAgent:
        return self.keys.observations(self.results.before_reset().table)

    def acted(self) -> ByAgent:
        return self.keys.split(self.table["acted"])

    def episode_returns(self) -> ByAgent:
        return self.keys.split(self.results.episode_returns(self.keys.layout))

    def episode_lengths(self) -> np.ndarray:
        return self.table["lengths"] * self.table["episode_over"]

    def episode_truncated(self) -> np.ndarray:
        return self.table["episode_over"] & self.table["truncations"].any(axis=1)

    def action_masks(self) -> ByAgent:
        blocks = self.keys.layout.blocks
        flat = [self._flat_masks(number, block) for number, block in enumerate(blocks)]
        masks: ByAgent = {}
        for key, entry in self.keys.entries.items():
            space = blocks[entry.block].spaces.action
            if (own := flat[entry.block]) is not None:
                masks[key] = nested_masks(space, own[:, entry.places])
            elif mask_size(space):
                masks[key] = allow_all(space, (len(self.reports), *entry.shape), bool)
            else:
                masks[key] = None
        return masks

    def has_masks(self, block: Block) -> bool:
        """Whether any env gives a mask for any agent of a block."""
        if has_mask(block.spaces.observation):
            return True
        reports = (report for report in self.reports if report is not NOTHING_TO_REPORT)
        return any(_reported_mask(r, agent) is not None for r in reports for agent in block.agents)

    def _flat_masks(self, number: int, block: Block) -> np.ndarray | None:
        """Those of one block of agents, as `[rows, agents, size]`, if they can be built."""
        agents, (observation_space, space) = block
        size = mask_size(space)
        if not size or (size > MAX_MASK_SIZE and not self.has_masks(block)):
            return None
        alive = self.table["alive"][:, [self.keys.layout.columns[agent] for agent in agents]]
        masks = np.ones((*alive.shape, checked_mask_size(space)), bool)
        observed = self.table.get((number, (MASK,)))
        if observed is not None and observed.shape == masks.shape:
            masks = observed != 0
        else:
            is_observed = has_mask(observation_space)
            may_have = [is_observed or r is not NOTHING_TO_REPORT for r in self.reports]
            for row, place in np.argwhere(alive & np.array(may_have)[:, None]).tolist():
                if is_observed:
                    mask = read_space(self.table, number, observation_space, (row, place))[MASK]
                else:
                    mask = _reported_mask(self.reports[row], agents[place])
                if mask is not None:
                    masks[row, place] = flat_mask(space, mask)
        masks[~alive] = only_first_action(space)
        return masks


def _reported_mask(report: EnvReport, agent: Hashable) -> Any:
    mask = find_mask(None, report.infos and report.infos.get(agent))
    if mask is not None or report.method_masks is None:
        return mask
    return report.method_masks.get(agent)


class _Lazy:
    """A field is made when it is first read, so that nobody pays for those they don't use."""

    __slots__ = ("_fields",)
    _fields: _Fields

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if name not in self.__dataclass_fields__:
                raise AttributeError(f"VectorInfo has no attribute {name!r}")
            value = getattr(self._fields, name)()
            setattr(self, name, value)
            return value

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), tuple(getattr(self, f.name) for f in dataclasses.fields(self))  # type: ignore[arg-type]


@dataclass(slots=True)
class VectorInfo(_Lazy):
    """What a step or reset of a `VectorEnv` returns beside observations, rewards and flags.

    Every field has an entry for each env that was returned. A field that is "by agent" is a dict
    of arrays like the observations, so with `groups` it is by group. A field is worked out when it
    is first read, and is right however late that is. So an info that you keep holds on to a copy
    of its step's observations.

    >>> with ss.vectorize(lambda: gymnasium.make("CartPole-v1"), 3) as venv:
    ...     _, info = venv.reset(seed=0, env_ids=[2, 0])
    >>> info.env_ids.tolist(), info.alive["agent_0"].tolist(), info.final_observations
    ([2, 0], [True, True], [None, None])
    """

    env_ids: np.ndarray
    """Which env each row is."""
    alive: dict[Hashable, np.ndarray]
    """By agent, bool: whether it acts on the next step."""
    episode_over: np.ndarray
    """Whether the env's episode ended on this step."""
    infos: list[ByAgent]
    """The infos that the env's own `step` or `reset` returned."""
    final_observations: list[ByAgent | None]
    """After a same-step reset, the observations of the env's `step`, as rows; else None."""
    reset_infos: list[ByAgent | None]
    """After a same-step reset, the infos that the env's `reset` returned; else None."""
    state: Any
    """With `state=`, the batched state that goes with the observations; else None."""
    final_states: list[Any]
    """With `state=`, the ended episode's last state; else None."""
    restarted: np.ndarray
    """Whether the env was lost with its worker and built anew."""
    action_masks: dict[Hashable, Any]
    """By agent, bool: the legal actions for the returned observations.

    All are true if the env gives no mask, and only the first for an absent agent. A MultiDiscrete's
    dimensions are joined end to end, nested actions have nested masks, and actions that aren't
    discrete have None. Beyond 2**24 choices, they are a read-only view that is true throughout.
    """
    next_observations: ByAgent
    """By agent: what this step led to, before any autoreset. Bootstrap from these."""
    next_state: Any
    """With `state=`, the state that goes with `next_observations`; else None."""
    acted: dict[Hashable, np.ndarray]
    """By agent, bool: whether its action counted on this step. False after a reset."""
    episode_returns: dict[Hashable, np.ndarray]
    """By agent, float64: the episode's total where `episode_over`, else 0.

    It is that of the innermost `EpisodeStatistics` if there is one, and else the sum of the rewards
    returned, as it also is for an episode that was lost with its worker.
    """
    episode_lengths: np.ndarray
    """The episode's steps where `episode_over`, else 0."""
    episode_truncated: np.ndarray
    """The episode is over, and someone was truncated on its last step."""


def has_masks(info: VectorInfo) -> bool:
    """Whether any env has given a mask, without building `action_masks`."""
    return any(map(info._fields.has_masks, info._fields.keys.layout.blocks))


def info_for(results: Results, keys: Keys) -> VectorInfo:
    """The info of these results."""
    info: Any = object.__new__(VectorInfo)
    info._fields = _Fields(results, keys)
    return info

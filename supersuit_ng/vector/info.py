"""`VectorInfo`, and how each of its fields follows from a step's results."""

import dataclasses
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..spaces.masks import (
    MASK,
    find_mask,
    flat_mask,
    has_mask,
    mask_size,
    nested_masks,
    only_first_action,
)
from ..spaces.values import ByAgent, copy_value
from .batch.casting import read_space
from .batch.groups import Keys
from .batch.layout import Block
from .episodes import episode_lengths, episode_returns, stacked_states
from .results import Results
from .shard.runner import NOTHING_TO_REPORT, EnvReport


class _Fields:
    """Has a method for each field of `VectorInfo`. What it reads is never written to again."""

    __slots__ = ("keys", "reports", "results", "table")

    def __init__(self, results: Results, keys: Keys) -> None:
        self.results, self.keys = results, keys
        self.table, self.reports = results.table, results.reports

    def env_ids(self) -> np.ndarray:
        return np.array(self.results.env_ids)

    def alive(self) -> ByAgent:
        return self.keys.split(self.table["alive"])

    def episode_over(self) -> np.ndarray:
        return self.table["episode_over"].copy()

    def restarted(self) -> np.ndarray:
        return self.table["restarted"].copy()

    def infos(self) -> list[ByAgent]:
        agents = self.keys.layout.agents
        return [
            {a: {} for a in agents} if r.infos is None else _editable(r.infos) for r in self.reports
        ]

    def final_observations(self) -> list[ByAgent | None]:
        return [report.final_observations for report in self.reports]

    def reset_infos(self) -> list[ByAgent | None]:
        return [r.reset_infos and _editable(r.reset_infos) for r in self.reports]

    def final_states(self) -> list[Any]:
        return [copy_value(report.final_state) for report in self.reports]

    def state(self) -> Any:
        return stacked_states(self.reports)

    def next_state(self) -> Any:
        return stacked_states(self.reports, before_reset=True)

    def next_observations(self) -> ByAgent:
        table, endings = self.table, (report.ending for report in self.reports)
        last_rows = {
            row: e.last_row for row, e in enumerate(endings) if e and e.last_row is not None
        }
        if last_rows:
            table = table.format.table(*table.rows())
            for row, last_row in last_rows.items():
                table.put(row, last_row)
        return self.keys.observations(table)

    def acted(self) -> ByAgent:
        return self.keys.split(self.table["acted"])

    def episode_returns(self) -> ByAgent:
        return self.keys.split(episode_returns(self.reports, self.keys.layout))

    def episode_lengths(self) -> np.ndarray:
        return episode_lengths(self.reports)

    def episode_truncated(self) -> np.ndarray:
        return self.table["episode_over"] & self.table["truncations"].any(axis=1)

    def action_masks(self) -> ByAgent:
        blocks = self.keys.layout.blocks
        flat = [self._flat_masks(number, block) for number, block in enumerate(blocks)]
        return {
            key: nested_masks(blocks[e.block].spaces.action, flat[e.block][:, e.places])
            if flat[e.block].size
            else None
            for key, e in self.keys.entries.items()
        }

    def _flat_masks(self, number: int, block: Block) -> np.ndarray:
        """Those of one block of agents, as `[rows, agents, size]`."""
        agents, (observation_space, space) = block
        alive = self.table["alive"][:, [self.keys.layout.columns[agent] for agent in agents]]
        masks = np.ones((*alive.shape, mask_size(space)), bool)
        if not masks.size:
            return masks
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


def _editable(infos: ByAgent) -> ByAgent:
    """Trainers edit infos, and masks are read from the originals later. All else is shared."""
    own = dict(infos)
    for agent, info in infos.items():
        if isinstance(info, dict):
            own[agent] = info = info.copy()
            if MASK in info:
                info[MASK] = copy_value(info[MASK])
    return own


def _reported_mask(report: EnvReport, agent: Hashable) -> Any:
    infos = report.infos if report.reset_infos is None else report.reset_infos
    mask = find_mask(None, infos and infos.get(agent))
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
    action_masks: Any = None
    """By agent, bool: the legal actions for the returned observations.

    All are true if the env gives no mask, and only the first for an absent agent. A MultiDiscrete's
    dimensions are joined end to end, nested actions have nested masks, and actions that aren't
    discrete have None.
    """
    next_observations: Any = None
    """By agent: what this step led to, before any autoreset. Bootstrap from these."""
    next_state: Any = None
    """With `state=`, the state that goes with `next_observations`; else None."""
    acted: Any = None
    """By agent, bool: whether its action counted on this step. False after a reset."""
    episode_returns: Any = None
    """By agent, float64: the episode's total where `episode_over`, else 0.

    It is that of the innermost `EpisodeStatistics` if there is one, and else the sum of the rewards
    returned, as it also is for an episode that was lost with its worker.
    """
    episode_lengths: Any = None
    """The episode's steps where `episode_over`, else 0."""
    episode_truncated: Any = None
    """The episode is over, and someone was truncated on its last step."""


def info_for(results: Results, keys: Keys) -> VectorInfo:
    """The info of these results."""
    info: Any = object.__new__(VectorInfo)
    info._fields = _Fields(results, keys)
    return info

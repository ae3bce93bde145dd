"""`VectorInfo`, and how each of its fields follows from a step's results."""

import dataclasses
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..modifiers.core.batches import rows_of
from ..spaces.masks import MASK, allow_all, has_mask, mask_size, nested_masks
from ..spaces.tree import part_at, with_part
from ..spaces.values import ByAgent, copy_value
from .events import Event, Events
from .masks import flat_masks_of, given_mask, has_reported_masks
from .shard.global_state import batched_states
from .tables.casting import read_space
from .tables.groups import Keys


def episode_returns(events: Events) -> np.ndarray:
    """As `[rows, agents]`: the totals of the episodes that ended, and zeros for the others."""
    step = events.before_resets(["episode_over", "returns", "counted_returns"])
    counted = step["counted_returns"]
    returns = np.where(np.isnan(counted), step["returns"], counted)
    return np.where(step["episode_over"][:, None], returns, 0.0)


def states_in(events: Events, join: Callable[[list[str]], Event]) -> Any:
    """The batched state, or None without `state=`. `join` is a method of `events`."""
    if "states" not in (events.stepped or events.started or {}):
        return None
    return batched_states(join(["states"])["states"])


class _Fields(NamedTuple):
    """Has a method for each field of `VectorInfo`. What it reads is never written to again."""

    events: Events
    keys: Keys

    def env_ids(self) -> np.ndarray:
        return np.array(self.events.env_ids)

    def alive(self) -> ByAgent:
        return self.keys.split(self.events.after_resets(["alive"])["alive"])

    def episode_over(self) -> np.ndarray:
        return self.events.before_resets(["episode_over"])["episode_over"].copy()

    def restarted(self) -> np.ndarray:
        return self.events.before_resets(["restarted"])["restarted"].copy()

    def nonempty_infos(self) -> dict[int, ByAgent]:
        events = self.events
        if not [e for e in (events.stepped, events.started) if e and any(e["infos"])]:
            return {}
        infos = self.events.before_resets(["infos"])["infos"]
        return {row: copy_value(infos[row]) for row in itertools.compress(itertools.count(), infos)}

    def infos(self) -> list[ByAgent]:
        return self._filled(self.events.before_resets(["infos"])["infos"])

    def _filled(self, infos: list[Any]) -> list[ByAgent]:
        agents = self.keys.layout.agents
        return [
            {agent: {} for agent in agents} if own is None else copy_value(own) for own in infos
        ]

    def _same_step_resets(self) -> list[tuple[int, int, int]]:
        """For each env that has stepped and then been reset: its place, and its row in each."""
        events = self.events
        if events.stepped is None or events.started is None:
            return []
        places = events.places()[1].tolist()
        over = events.stepped["episode_over"].nonzero()[0]
        step_rows = dict(zip(events.stepped["env_ids"][over].tolist(), over.tolist(), strict=True))
        pairs = zip(places, events.started["env_ids"].tolist(), strict=True)
        return [(at, step_rows[i], row) for row, (at, i) in enumerate(pairs) if i in step_rows]

    def reset_infos(self) -> list[ByAgent | None]:
        infos: list[ByAgent | None] = [None] * len(self.events.env_ids)
        filled = self._filled(self.events.started["infos"]) if self.events.started else []
        for place, _, row in self._same_step_resets():
            infos[place] = filled[row]
        return infos

    def final_observations(self) -> list[ByAgent | None]:
        finals: list[Any] = [None] * len(self.events.env_ids)
        if not (resets := self._same_step_resets()):
            return finals
        layout = self.keys.layout
        step: Any = self.events.stepped
        for place, row, _ in resets:
            finals[place] = {}
            for agent in itertools.compress(layout.agents, step["observed"][row].tolist()):
                block, member = layout.places[agent]
                space = layout.spaces[agent].observation
                obs = read_space(step, block, space, (row, member))
                for path in layout.discrete_paths[agent]:  # Envs give those as Python's ints.
                    obs = with_part(obs, path, int(part_at(obs, path)))
                finals[place][agent] = obs
            if others := step["last_observations"][row]:
                finals[place] |= copy_value(others)
        return finals

    def final_states(self) -> list[Any]:
        if "states" not in (self.events.stepped or {}):
            return [None] * len(self.events.env_ids)
        step = self.events.before_resets(["episode_over", "states"])
        pairs = zip(rows_of(step["states"]), step["episode_over"], strict=True)
        return [copy_value(state) if is_over else None for state, is_over in pairs]

    def state(self) -> Any:
        return states_in(self.events, self.events.after_resets)

    def next_state(self) -> Any:
        return states_in(self.events, self.events.before_resets)

    def next_observations(self) -> ByAgent:
        return self.keys.observations(
            self.events.before_resets(self.keys.layout.observation_columns)
        )

    def acted(self) -> ByAgent:
        return self.keys.split(self.events.before_resets(["acted"])["acted"])

    def episode_returns(self) -> ByAgent:
        return self.keys.split(episode_returns(self.events))

    def episode_lengths(self) -> np.ndarray:
        step = self.events.before_resets(["lengths", "episode_over"])
        return step["lengths"] * step["episode_over"]

    def episode_truncated(self) -> np.ndarray:
        step = self.events.before_resets(["truncations", "episode_over"])
        return step["episode_over"] & step["truncations"].any(axis=1)

    def _mask_names(self) -> list[Any]:
        observed = [name for name in self.keys.layout.observation_columns if name[1][:1] == (MASK,)]
        return [*observed, "alive", "infos", "method_masks"]

    def final_action_masks(self) -> list[ByAgent | None]:
        layout = self.keys.layout
        step = self.events.before_resets(
            [*self._mask_names(), "observed", "terminations", "truncations"]
        )
        ended = step["terminations"] | step["truncations"]
        return [
            {a: given_mask(step, layout, row, a) for a in layout.agent_array[flags]} or None
            for row, flags in enumerate(ended)
        ]

    def action_masks(self) -> ByAgent:
        layout = self.keys.layout
        now = self.events.after_resets(self._mask_names())
        flat = [
            flat_masks_of(
                now,
                number,
                own.spaces,
                layout.agent_array[own.columns],
                now["alive"][:, own.columns],
            )
            for number, own in enumerate(layout.blocks)
        ]
        masks: ByAgent = {}
        for key, entry in self.keys.entries.items():
            space = layout.blocks[entry.block].spaces.action
            if (own := flat[entry.block]) is not None:
                masks[key] = nested_masks(space, own[:, entry.places])
            elif mask_size(space):
                masks[key] = allow_all(space, (len(self.events.env_ids), *entry.shape), bool)
            else:
                masks[key] = None
        return masks

    def has_masks(self) -> bool:
        layout = self.keys.layout
        if any(has_mask(block.spaces.observation) for block in layout.blocks):
            return True
        now = self.events.after_resets(self._mask_names())
        return has_reported_masks(now, layout.agent_array, np.ones_like(now["alive"]))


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
    alive: dict[Any, np.ndarray]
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
    action_masks: dict[Any, Any]
    """By agent, bool: the legal actions for the returned observations.

    All are true if the env gives no mask, and only the first for an absent agent. A MultiDiscrete's
    dimensions are joined end to end, nested actions have nested masks, and actions that aren't
    discrete have None. Beyond 2**24 choices, they are a read-only view that is true throughout.
    """
    next_observations: ByAgent
    """By agent: what this step led to, before any autoreset. Bootstrap from these."""
    next_state: Any
    """With `state=`, the state that goes with `next_observations`; else None."""
    acted: dict[Any, np.ndarray]
    """By agent, bool: whether its action counted on this step. False after a reset."""
    episode_returns: dict[Any, np.ndarray]
    """By agent, float64: the episode's total where `episode_over`, else 0.

    It is that of the innermost `EpisodeStatistics`, in the env or on the vector env, and else the
    sum of the env's own rewards. The count of one inside an env is lost with its worker.
    """
    episode_lengths: np.ndarray
    """The episode's steps where `episode_over`, else 0."""
    episode_truncated: np.ndarray
    """The episode is over, and someone was truncated on its last step."""
    final_action_masks: list[ByAgent | None] = dataclasses.field(default_factory=list)
    """For each agent that ended on this step, the mask that the env gave it then, or None.

    Q-learning needs it to bootstrap a truncated episode. An env in which nobody ended has None.
    """

    def has_masks(self) -> bool:
        """Whether any env may have given a mask. It is quicker to ask than `action_masks`."""
        return not hasattr(self, "_fields") or self._fields.has_masks()

    def nonempty_infos(self) -> dict[int, ByAgent]:
        """`infos` by row, less rows that are known to be empty. It is quicker with many envs."""
        return (
            self._fields.nonempty_infos()
            if hasattr(self, "_fields")
            else dict(enumerate(self.infos))
        )


def info_for(events: Events, keys: Keys) -> VectorInfo:
    """The info of these events."""
    info: Any = object.__new__(VectorInfo)
    info._fields = _Fields(events, keys)
    return info

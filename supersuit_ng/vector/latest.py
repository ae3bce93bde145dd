"""`LatestEvents`: what each env last gave, and so what a lost episode ends with."""

import numpy as np

from ..modifiers.core.batches import rows_of
from ..spaces.values import ByAgent
from .errors import OrderError, envs_text
from .events import Event, Events, gathered
from .tables.casting import read_space
from .tables.layout import Layout


class LatestEvents:
    """The latest events of each env, from a pool or from a layer, whose `layout` they have."""

    def __init__(self, layout: Layout, num_envs: int, may_restart: bool) -> None:
        self._layout = layout
        self._num_envs = num_envs
        self._may_restart = may_restart
        self._sources: dict[int, Events] = {}
        self._rows_held = 0
        self._last_turns: Event = {}
        """For turns, with restarts: what each player last saw, as `[envs, agents, ...]`."""

    def __contains__(self, env_id: int) -> bool:
        return env_id in self._sources

    def of(self, env_ids: list[int]) -> Events:
        """The latest events of these envs."""
        if len(self._sources) < self._num_envs and (unreset := set(env_ids) - self._sources.keys()):
            raise OrderError(f"reset {envs_text(sorted(unreset))} first: there are no results yet")
        return gathered(self._sources, env_ids)

    def update(self, events: Events) -> Events:
        """Take in newer events. Gives them, with what was last seen in any lost episode."""
        if self._may_restart:
            if events.stepped is not None and np.count_nonzero(events.stepped["restarted"]):
                events = Events(
                    events.env_ids, self._with_last_seen(events.stepped), events.started
                )
            if self._layout.api == "AEC":
                self._note_turns(events)
        self._sources.update(dict.fromkeys(events.env_ids, events))
        count = len(events.env_ids)
        self._rows_held = count if count == self._num_envs else self._rows_held + count
        if self._rows_held > 2 * self._num_envs:  # Each env keeps all of its batch alive.
            everyone = gathered(self._sources, sorted(self._sources))
            self._sources = dict.fromkeys(everyone.env_ids, everyone)
            self._rows_held = len(self._sources)
        return events

    def _with_last_seen(self, stepped: Event) -> Event:
        layout = self._layout
        lost = stepped["restarted"].nonzero()[0]
        env_ids = stepped["env_ids"][lost].tolist()
        names = [*layout.observation_columns, *stepped.keys() & {"states"}]
        last = self.of(env_ids).after_resets(names)
        stepped = dict(stepped)
        if layout.api == "AEC":
            stepped["last_observations"] = endings = list(stepped["last_observations"])
            for row, env_id in zip(lost, env_ids, strict=True):
                endings[row] = {agent: self._last_turn(env_id, agent) for agent in endings[row]}
        for name in () if layout.api == "AEC" else layout.observation_columns:
            rows, members = stepped["observed"][lost][:, layout.blocks[name[0]].columns].nonzero()
            stepped[name] = stepped[name].copy()
            stepped[name][lost[rows], members] = last[name][rows, members]
        if "states" in stepped:
            stepped["states"] = list(rows_of(stepped["states"]))
            for row, state in zip(lost, rows_of(last["states"]), strict=True):
                stepped["states"][row] = state
        return stepped

    def _last_turn(self, env_id: int, agent: object) -> ByAgent:
        index = env_id, self._layout.columns[agent]
        return read_space(self._last_turns, 0, self._layout.blocks[0].spaces.observation, index)

    def _note_turns(self, events: Events) -> None:
        size = self._num_envs, len(self._layout.agents)
        for name, blank in self._layout.blanks.items():
            if name not in self._last_turns:
                self._last_turns[name] = np.empty(size + blank.shape[1:], blank.dtype)
            if events.started is not None:  # A player that has had no turn gets a blank.
                self._last_turns[name][events.started["env_ids"]] = blank
            now = events.after_resets(["env_ids", "players", name])
            self._last_turns[name][now["env_ids"], now["players"]] = now[name]

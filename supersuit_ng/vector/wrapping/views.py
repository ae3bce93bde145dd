"""`EventViews`: what the modifiers on a vector env can read of its envs."""

import itertools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from ...modifiers.core.batches import rows_of
from ...modifiers.core.context import EnvViews
from ...spaces.objects import stack_entries
from ...spaces.tree import rows_at
from ...spaces.values import Info
from ..events import Event, Events


class EventViews(EnvViews):
    """Answers from the event that is `shown`, and between steps from the `latest` inner ones."""

    def __init__(
        self, latest: Callable[[list[int]], Events], state_space: Callable[[], Space | None]
    ) -> None:
        self._latest = latest
        self._state_space = state_space
        self.show(None)

    def show(self, event: Event | None, env_ids: list[int] | None = None) -> None:
        """Answer from an event. With None, the latest of these envs are fetched if anyone asks."""
        self._event = event
        self._env_ids = env_ids
        self._rows: dict[int, int] | None = None

    def _find(self) -> tuple[Event, dict[int, int]]:
        if self._event is None:
            latest = self._latest(self._env_ids or [])
            names = (latest.started or latest.stepped or {}).keys()
            self._event = latest.after_resets(
                names & {"env_ids", "infos", "method_masks", "states"}
            )
        if self._rows is None:
            self._rows = dict(zip(self._event["env_ids"].tolist(), itertools.count()))
        return self._event, self._rows

    def _entry(self, name: str, env_id: int, agent: Hashable) -> Any:
        if self._event is None and self._env_ids is None:  # Nothing has been reset yet.
            return None
        event, rows = self._find()
        return (event[name][rows[env_id]] or {}).get(agent)

    def info(self, env_id: int, agent: Hashable) -> Info | None:
        return self._entry("infos", env_id, agent)

    def method_mask(self, env_id: int, agent: Hashable) -> Any:
        return self._entry("method_masks", env_id, agent)

    def state_space(self, user: str) -> Space:
        space = self._state_space()
        if space is None:
            raise _no_state_error(user)
        return space

    def _states_of(self, env_ids: list[int]) -> Any:
        event, rows = self._find()
        if "states" not in event:
            raise _no_state_error("self.state()")
        return rows_at(event["states"], np.array([*map(rows.__getitem__, env_ids)]))

    def state(self, env_id: int) -> Any:
        return rows_of(self._states_of([env_id]))[0]

    def states(self, env_ids: np.ndarray) -> Any:
        states = self._states_of(env_ids.tolist())
        return stack_entries(self.state_space("this"), states) if type(states) is list else states

    def _no_env(self, user: str) -> Exception:
        return needs_env_error(user)


def _no_state_error(user: str) -> ValueError:
    return ValueError(f"on a vector env, {user} needs its state. Build that with state=True")


def needs_env_error(user: str) -> TypeError:
    """The error for a step that can't work on the rows of a vector env."""
    return TypeError(
        f"{user} needs the env itself, so it can't wrap a vector env. Put it in make_env, the "
        "function that builds each env. With vectorize_batched, the simulator has to do this itself"
    )

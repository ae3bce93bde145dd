"""Putting values into batches without changing their meaning."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from ...modifiers.core.stacking import stacker_for
from ...spaces.compare import AgentSpaces
from ...spaces.fitting import NUMBERS, as_number, fitted_leaf, misfit_text
from ...spaces.objects import as_tuples, blank_observation
from ...spaces.tree import Path, build_value, leaves, part_at
from ...spaces.values import ByAgent, copy_value, keep_value
from .table import Table

Index = int | tuple[int, int]


class ObservationWriter:
    """Copies observations of one space into the columns `name` of tables, or refuses them."""

    def __init__(self, name: Hashable, spaces: AgentSpaces) -> None:
        self._name = name
        self._spaces = spaces
        self._space = space = spaces.observation
        self._leaves = [((name, path), path, leaf) for path, leaf in leaves(space)]
        self._format = (space.shape, space.dtype) if isinstance(space, Box) else None
        """An array with this shape and dtype needs no fitting."""
        self._stacker = stacker_for(space) if isinstance(space, Box) else None

    def write(self, table: Table, index: Index, obs: Any, agent: Hashable, env_id: int) -> None:
        """Copy a value into a row."""
        for name, path, leaf in self._leaves:
            table[name][index] = self._fitted_leaf(obs, path, leaf, agent, env_id)

    def write_all(
        self, table: Table, row: int, observations: ByAgent, agents: list[Hashable], env_id: int
    ) -> None:
        """Copy in those of `agents`, side by side."""
        values = [*map(observations.get, agents)]
        stacked = self._stacker(values) if self._stacker and len(values) > 1 else None
        if stacked is not None and stacked.dtype == self._space.dtype:
            table[self._name, ()][row] = stacked
            return
        for name, path, leaf in self._leaves:
            column = table[name]
            for place, obs in enumerate(values):
                if type(obs) is not np.ndarray or (obs.shape, obs.dtype) != self._format:
                    obs = self._fitted_leaf(obs, path, leaf, agents[place], env_id)
                column[row, place] = obs

    def fitted(self, obs: Any, agent: Hashable, env_id: int) -> Any:
        """A copy of an observation as a row would give it."""
        return build_value(
            self._space,
            lambda path, leaf: copy_value(self._fitted_leaf(obs, path, leaf, agent, env_id)),
        )

    def _fitted_leaf(self, obs: Any, path: Path, leaf: Space, agent: Hashable, env_id: int) -> Any:
        if obs is None:
            raise ValueError(f"in env {env_id}, the live agent {agent!r} got no observation")
        try:
            return fitted_leaf(part_at(obs, path), leaf)
        except (ValueError, TypeError, LookupError) as error:
            text = misfit_text(agent, path, self._space, error)
            raise ValueError(f"in env {env_id}, {text}") from None

    @cached_property
    def blank(self) -> Any:
        """What an absent agent is shown."""
        return blank_observation(*self._spaces)

    def read(self, table: Table, index: Index) -> Any:
        """A copy of what was written."""
        return read_space(table, self._name, self._space, index)


def read_space(table: Table, name: Hashable, space: Space, index: Any = slice(None)) -> Any:
    """A copy of part of the columns that `space_columns` made, nested like `space`."""

    def read(path: Path, leaf: Space) -> Any:
        part = table[name, path][index]
        if leaf.shape is None:
            return keep_value(as_tuples(part))
        return part.copy() if isinstance(leaf, Discrete) else np.array(part, order="C")

    return build_value(space, read)


def write_rewards(
    column: np.ndarray, row: int, rewards: ByAgent, agents: list[Hashable], env_id: int
) -> None:
    """Copy in each agent's reward, or zero. PettingZoo allows an array of one number, too."""
    listed = [*map(rewards.get, agents)]
    if not NUMBERS.issuperset(map(type, listed)):
        user = f"in env {env_id}, the vector env"
        listed = [as_number(rewards.get(agent, 0), user, agent) for agent in agents]
    column[row] = listed

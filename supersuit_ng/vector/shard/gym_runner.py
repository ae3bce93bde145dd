"""Playing one Gymnasium env of a vector env."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._util.names import SOLE_AGENT
from ...spaces.values import Info, ResetOptions, keep_value
from ...wrappers.layers import Env
from ...wrappers.reading.gym import GymReader
from ..events import Event
from ..tables.actions import Actions, unbatched
from ..tables.casting import ObservationWriter
from ..tables.layout import Layout
from ..tables.table import Columns
from .global_state import StateSource
from .parallel_runner import ParallelRunner
from .runner import Runner

_WHOLE = (0, ())


class GymRunner(Runner):
    """It writes the columns of a Parallel env with one agent."""

    wrong_api = ParallelRunner.wrong_api
    reader_type = GymReader

    def __init__(self, env: Env, env_id: int, layout: Layout, state: StateSource) -> None:
        super().__init__(env, env_id, layout, state)
        self._writer = ObservationWriter(0, layout.blocks[0].spaces)

    @staticmethod
    def columns(layout: Layout) -> Columns:
        return ParallelRunner.columns(layout)

    def actions_by_env(self, actions: Actions) -> Iterable[Any]:
        return unbatched(self.layout.blocks[0].spaces.action, actions, 0)[0]

    def start_episode(
        self, event: Event, row: int, seed: int | None, options: ResetOptions
    ) -> None:
        obs, info = self.reset_env(seed, options)
        self.agents = [SOLE_AGENT]
        self._writer.write(event, (row, 0), obs, SOLE_AGENT, self.env_id)
        if info or self._reports_more:
            self._report(event, row, info)

    def play(self, event: Event, row: int, action: Any) -> list[Any]:
        obs, reward, terminated, truncated, info = self.reader.step(action)
        if terminated or truncated:
            event["terminations"][row] = terminated
            event["truncations"][row] = truncated
            event["alive"][row] = False
            event["observed"][row] = obs is not None
            obs = self._writer.blank if obs is None else obs
            self.agents = []
            self.end_episode(event, row)
        if type(obs) is np.ndarray and (obs.shape, obs.dtype) == self._writer.plain_format:
            event[_WHOLE][row, 0] = obs
        else:
            self._writer.write(event, (row, 0), obs, SOLE_AGENT, self.env_id)
        if info or self._reports_more:
            self._report(event, row, info)
        return [reward]

    def _report(self, event: Event, row: int, info: Info) -> None:
        if info:
            event["infos"][row] = {SOLE_AGENT: keep_value(info)}
        if self._reads_state:
            event["states"][row] = self.read_state()
        if (ask := self.reader.method_masks) is not None:
            event["method_masks"][row] = (ask if self.agents else self.last_method_masks)(
                [SOLE_AGENT]
            )

    def write_blanks(self, event: Event, row: int) -> None:
        self._writer.write(event, (row, 0), self._writer.blank, SOLE_AGENT, self.env_id)

"""`AECJointWrapper`."""

from collections.abc import Hashable, Sequence
from typing import Any

from ..spaces.values import ByAgent, Info, copy_value
from .aec import AECWrapper


class AECJointWrapper(AECWrapper):
    """For a modifier that needs the observations of all agents of an AEC env at once."""

    _observations: ByAgent | None = None
    """The outer ones of all agents, once any has been read since the last step."""

    def _begin_turn(self) -> None:
        super()._begin_turn()
        self._observations = None

    def note_loaded_state(self) -> None:
        super().note_loaded_state()
        self._observations = None

    def observe(self, agent: Hashable) -> Any:
        if not self._in_turn:
            self._catch_up()
        if self._observations is None:
            self._observations = self._outer_observations(self._reader.agents)
        if agent in self._observations:
            return copy_value(self._observations[agent])
        return self._outer_observations([*self._reader.agents, agent]).get(agent)

    def _outer_observations(self, agents: Sequence[Hashable]) -> ByAgent:
        # Each is copied at once, as the env may fill one buffer for all.
        inner = {agent: copy_value(self._source.observe(agent)) for agent in agents}
        inner = {agent: obs for agent, obs in inner.items() if obs is not None}
        return self._run("observations", inner, False)

    def last(self, observe: bool = True) -> tuple[Any, Any, bool, bool, Info]:
        _, reward, terminated, truncated, info = super().last(observe=False)
        obs = self.observe(self.agent_selection) if observe else None
        return obs, reward, terminated, truncated, info

"""For whoever keeps agents in play until the whole episode is over: `BlackDeath`, and adapters."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import Any

from ...modifiers.rewards import EpisodeStatistics
from ...spaces.values import Info, copy_value, without
from .aec_base import Ending


def report_keys(steps: Iterable[object]) -> set[str]:
    """The keys of infos under which an episode's return is reported, and which loggers count."""
    counters = (step for step in steps if isinstance(step, EpisodeStatistics))
    return {"episode", *(counter.key for counter in counters)}


class DelayedEndings:
    """How the agents of one env ended, until their done flags are given."""

    def __init__(self, report_keys: Collection[str]) -> None:
        self._report_keys = report_keys
        self._endings: dict[Any, Ending] = {}

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._endings))

    def __len__(self) -> int:
        return len(self._endings)

    def hold(self, agent: Hashable, ending: Ending) -> Info:
        """Keep an ending. Gives the info to show now: a report must be counted only once."""
        # A trainer bootstraps from what comes with a truncation, so that must not be a blank.
        obs = None if ending.terminated else copy_value(ending.observation)
        self._endings[agent] = ending._replace(observation=obs, info={})
        return self.hold_info(agent, ending.info)

    def hold_info(self, agent: Hashable, info: Info) -> Info:
        """Add to an agent's last info, as after a late reward. Gives the info to show now."""
        if agent not in self._endings:
            return info
        self._endings[agent].info.update(copy_value(info))
        return without(info, self._report_keys)

    def forget(self, agent: Hashable) -> Info:
        """The agent is back, so its flag never comes. Gives the reports that were held."""
        info = self._endings.pop(agent).info
        return {key: info[key] for key in self._report_keys if key in info}

    def release(self, agent: Hashable, anyone_truncated: bool) -> Ending:
        """The agent's ending. One that never joined ends as the episode's last step did."""
        never_joined: Any = Ending(None, not anyone_truncated, anyone_truncated, {})
        return self._endings.pop(agent, never_joined)

"""What the replacement of a lost worker needs, to carry on where that left off."""

import dataclasses
from collections.abc import Hashable

from .._util.seeds import Seeds
from .backends.pickling import Snapshot
from .batch.layout import Layout
from .episodes import EpisodeCounter
from .results import ResultStore
from .shard.commands import Build, Command, TakeOver


class Recovery:
    """Keeps the envs' seeds, and the calls whose effect must outlive a restart."""

    def __init__(
        self, layout: Layout, results: ResultStore, episodes: EpisodeCounter, enabled: bool
    ) -> None:
        self._layout, self._results, self._episodes = layout, results, episodes
        self._enabled = enabled
        self.seeds: dict[int, int | None] = {}
        """The last seed of each env that has been reset."""
        self._calls: dict[tuple[Hashable, int], Snapshot] = {}
        """By key and env, oldest first."""

    def repeat(self, key: Hashable, command: Command) -> None:
        """Send `command`, as it is now, to its envs' replacements, until `key` is used again."""
        if self._enabled:
            snapshot = Snapshot(dataclasses.replace(command, env_ids=[]))
            for env_id in command.env_ids:
                self._calls.pop((key, env_id), None)
                self._calls[key, env_id] = snapshot

    def forget(self, key: Hashable) -> None:
        """Stop repeating the command of that key."""
        self._calls = {known: call for known, call in self._calls.items() if known[0] != key}

    def commands(self, env_ids: range, restarts: int) -> list[Command]:
        """Build the envs, repeat the calls, and have them end the episodes that were lost."""
        commands: list[Command] = [Build(list(env_ids), self._layout)]
        for (_, env_id), snapshot in self._calls.items():
            if env_id in env_ids:
                commands.append(dataclasses.replace(snapshot.copy(), env_ids=[env_id]))
        played, table, reports = self._results.last_good(env_ids)
        if played:
            seeds = [Seeds(self.seeds.get(env_id)).env_seed(env_id, restarts) for env_id in played]
            resets = [
                r.resets or self._episodes.resets[i] for i, r in zip(played, reports, strict=True)
            ]
            rows = [table.rows([row]) for row in range(len(played))]
            commands.append(TakeOver(played, seeds, resets, rows, reports))
        return commands

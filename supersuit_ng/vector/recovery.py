"""What the replacement of a lost worker needs, to carry on where that left off."""

from collections.abc import Callable, Hashable, Iterable

from .._util.seeds import Seeds
from ..wrappers.layers import Env
from .backends.pickling import Snapshot
from .batch.layout import Layout
from .results import ResultStore
from .shard.commands import Apply, Build, Command, TakeOver


class Recovery:
    """Keeps the envs' seeds, and the calls whose effect must outlive a restart."""

    def __init__(self, layout: Layout, results: ResultStore, enabled: bool) -> None:
        self._layout, self._results, self._enabled = layout, results, enabled
        self.seeds: dict[int, int | None] = {}
        """The last seed of each env that has been reset."""
        self._calls: dict[tuple[Hashable, int], Snapshot] = {}
        """By key and env, oldest first."""

    def repeat(
        self, key: Hashable, env_ids: Iterable[int], function: Callable[[Env], object]
    ) -> None:
        """Apply `function`, as it is now, to these envs' replacements, until `key` is reused."""
        if self._enabled:
            snapshot = Snapshot(function)
            for env_id in env_ids:
                self._calls.pop((key, env_id), None)
                self._calls[key, env_id] = snapshot

    def commands(self, env_ids: range, restarts: int) -> list[Command]:
        """Build the envs, repeat the calls, and have them end the episodes that were lost."""
        commands: list[Command] = [Build(list(env_ids), self._layout)]
        commands += [
            Apply([i], call.copy()) for (_, i), call in self._calls.items() if i in env_ids
        ]
        played, table, reports = self._results.last_good(env_ids)
        if played:
            seeds = [Seeds(self.seeds.get(env_id)).env_seed(env_id, restarts) for env_id in played]
            commands.append(TakeOver(played, seeds, table.raw, reports))
        return commands

"""What the replacement of a lost worker needs, to carry on where that left off."""

import dataclasses
from collections.abc import Callable, Hashable
from functools import partial

from .._util.seeds import Seeds
from .._util.snapshots import Snapshot
from ..spaces.values import ResetOptions
from ..wrappers.layers import Env
from ..wrappers.learning import pause_learning, resume_learning
from .events import Event
from .results import ResultStore
from .shard.commands import Apply, Build, Command, RepeatReset, SetResetOptions, TakeOver
from .shard.shard import DefaultOptions


class _Commands(dict[tuple[Hashable, int], Snapshot]):
    """The last command for each key and env, as it was when it was given, oldest first."""

    def add(self, key: Hashable, command: Command, env_ids: list[int]) -> None:
        snapshot = Snapshot(dataclasses.replace(command, env_ids=[]))
        for env_id in env_ids:
            self.pop((key, env_id), None)
            self[key, env_id] = snapshot

    def of(self, env_ids: range) -> list[Command]:
        return [
            dataclasses.replace(snapshot.copy(), env_ids=[env_id])
            for (_, env_id), snapshot in self.items()
            if env_id in env_ids
        ]


class Recovery:
    """Keeps the envs' seeds, and the calls and resets whose effect must outlive a restart."""

    def __init__(self, build: Build, results: ResultStore, enabled: bool) -> None:
        self._build = build
        self._results = results
        self._enabled = enabled
        self.seeds: dict[int, int | None] = {}
        """The last seed of each env that has been reset."""
        self.pause: Callable[[Env], None] | None = None
        """What has paused the envs' learning, during an evaluation."""
        self._before_reset = _Commands()
        self._from_first_reset = _Commands()
        self._default_options: dict[int, tuple[DefaultOptions, int]] = {}
        """Each env's, and its count of resets when it got them."""

    def repeat_first(self, key: Hashable, command: Command) -> None:
        """Send `command` to its envs' replacements before any reset, until `key` is used again."""
        if self._enabled:
            self._before_reset.add(key, command, command.env_ids)

    def repeat(self, key: Hashable, command: Command) -> None:
        """Like `repeat_first`, but in its place among the resets, which may build what it sets."""
        if self._enabled:
            new = [env_id for env_id in command.env_ids if not self._was_reset(env_id)]
            used = [env_id for env_id in command.env_ids if self._was_reset(env_id)]
            self._before_reset.add(key, command, new)
            self._from_first_reset.add(key, command, used)

    def _was_reset(self, env_id: int) -> bool:
        return ("first reset", env_id) in self._from_first_reset

    def note_reset(self, env_id: int, options: ResetOptions) -> None:
        """An env may keep what it built at its first reset, and any option that it was given."""
        if not self._enabled:
            return
        if not self._was_reset(env_id):
            self._from_first_reset.add("first reset", RepeatReset([], options), [env_id])
        elif options:
            key = "reset", frozenset(options)
            self._from_first_reset.add(key, RepeatReset([], options), [env_id])

    def note_default_options(self, env_ids: list[int], options: DefaultOptions) -> None:
        """An env may keep what the earlier ones last gave it, such as a level."""
        if not self._enabled:
            return
        self.repeat_first("reset options", SetResetOptions(env_ids, options))
        for env_id in env_ids:
            resets = self._results.resets(env_id)
            earlier, since = self._default_options.get(env_id, (None, 0))
            if earlier is not None and resets > since:
                last = earlier(env_id, resets - 1) if callable(earlier) else earlier
                self.note_reset(env_id, last)
            self._default_options[env_id] = options, resets

    def commands(self, env_ids: range, restarts: int) -> list[Command]:
        """Build the envs, repeat the calls, and have them end the episodes that were lost."""
        everyone = list(env_ids)
        played = self._results.last_good(env_ids)
        history = self._from_first_reset.of(env_ids)
        history += [RepeatReset([env_id], None) for env_id in played if not self._was_reset(env_id)]
        for command in history:
            if isinstance(command, RepeatReset):
                (env_id,) = command.env_ids
                command.seed = Seeds(self.seeds.get(env_id)).env_seed(env_id, restarts)
                command.resets = self._results.resets(env_id)
        commands = [
            dataclasses.replace(self._build, env_ids=everyone),
            *self._before_reset.of(env_ids),
            Apply(everyone, partial(pause_learning, statistics={})),  # Nobody sees these resets.
            *history,
            Apply(everyone, resume_learning),
        ]
        if self.pause is not None:
            commands.append(Apply(everyone, self.pause))
        for env_id, last in played.items():
            totals: Event = {name: last[name].copy() for name in ("alive", "returns", "lengths")}
            commands.append(TakeOver([env_id], totals))
        return commands

"""`Chain`: modifiers that follow each other and serve the same slots, so one batch does for all."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from ...spaces.values import copy_value
from .batches import rewards_of, rows_of
from .copies import NOTICE_HOOKS, VALUE_HOOKS, Hook, ModifierCopies


class Chain:
    """`hooks` has, by name, what to call one after the other.

    With `unstacks`, the last of them gives what can be dealt out to the agents row by row.
    """

    def __init__(self, modifiers: Sequence[ModifierCopies], unstacks: bool) -> None:
        self.members = modifiers[0].members
        """The number of each of its agents. Slots go env by env, in that order."""
        self.hooks: dict[str, list[Hook]] = {}
        for name in NOTICE_HOOKS + VALUE_HOOKS:
            if having := [own for own in modifiers if name in own.hooks]:
                in_order = having[::-1] if name == "actions" else having
                self.hooks[name] = _hooks_of(in_order, name, unstacks)


def _hooks_of(modifiers: Sequence[ModifierCopies], name: str, unstacks: bool) -> list[Hook]:
    hooks: list[Hook] = []
    has_changed = False
    is_stacked = False
    for own in modifiers:
        if name in own.stackers and not is_stacked:
            hooks.append(own.stackers[name])
        hooks += own.hooks[name]
        if name in own.changes:
            has_changed = True
            is_stacked = name in own.gives_stacked
    if unstacks and has_changed and name in _UNSTACKERS:
        is_iterable = is_stacked and name == "observations"
        hooks += [] if is_iterable else [_UNSTACKERS[name]]
    return hooks


def _own_rows(batch: Any, *_: object) -> list[Any]:
    """One copy at the end lets hooks return views of the env's arrays, and of their own."""
    return copy_value(rows_of(batch))


_UNSTACKERS = {"observations": _own_rows, "actions": rows_of, "rewards": rewards_of}


def chains_for(
    agents: Iterable[Hashable], modifiers_of: Mapping[Any, Any], unstacks: bool
) -> dict[Chain, list[Hashable]]:
    """The chains that these agents go through, innermost first, each with those that it serves.

    Agents with equal spaces have one chain. Others part ways where their spaces differ, and meet
    again where those are equal, as after padding.
    """
    served: dict[ModifierCopies, list[Hashable]] = {}
    for agent in agents:
        for own in modifiers_of[agent]:
            served.setdefault(own, []).append(agent)
    runs: list[list[ModifierCopies]] = []
    latest: dict[Any, list[ModifierCopies]] = {}
    for own in sorted(served, key=attrgetter("order")):
        run = latest.get(served[own][0])
        is_same = run and run[0].members == own.members
        if not run or not is_same or [a for a in served[own] if latest[a] is not run]:
            run = []
            runs.append(run)
            latest.update(dict.fromkeys(served[own], run))
        run.append(own)
    return {Chain(run, unstacks): served[run[0]] for run in runs}

"""`BaseRegistry`: what freezing, syncing and checkpoints need of whatever holds modifiers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Generic, TypeVar

from ..statistics import StatisticsStore
from .modifier import BaseModifier

ModifierT = TypeVar("ModifierT", bound=BaseModifier)


class BaseRegistry(ABC, Generic[ModifierT]):
    """Holds some modifiers, and the copies of them that do the work."""

    def __init__(self, modifiers: list[ModifierT], num_envs: int) -> None:
        self.num_envs = num_envs
        self._modifiers = modifiers
        self._is_frozen = any(modifier.frozen for modifier in modifiers)
        self._is_paused = False

    @property
    def modifiers(self) -> list[ModifierT]:
        """The modifiers as they were given, innermost first. They belong to no agent."""
        return self._modifiers

    @abstractmethod
    def _copies(self) -> Iterable[ModifierT]: ...

    def copies_of(self, modifier: ModifierT) -> list[ModifierT]:
        """All the copies of one of `modifiers`."""
        return [own for own in self._copies() if own._position == modifier._position]

    @abstractmethod
    def statistics_of(self, modifier: ModifierT) -> StatisticsStore | None:
        """The running statistics of one of `modifiers`, if it keeps any."""

    @abstractmethod
    def learners_of(self, modifier: ModifierT) -> dict[str, list[ModifierT]]:
        """A modifier's copies that have learned anything, one for each env, by a lasting name."""

    @property
    def is_frozen(self) -> bool:
        """Whether the modifiers learn nothing just now."""
        return self._is_frozen or self._is_paused

    def set_frozen(self, frozen: bool) -> None:
        """Stop or resume learning, for agents yet to be born too."""
        self._is_frozen = frozen
        self._tell_of_freezing()

    def set_paused(self, paused: bool) -> None:
        """Stop learning for a while, and afterwards be frozen only if that was asked for."""
        self._is_paused = paused
        self._tell_of_freezing()

    def _tell_of_freezing(self) -> None:
        for modifier in (*self.modifiers, *self._copies()):
            modifier.frozen = self.is_frozen

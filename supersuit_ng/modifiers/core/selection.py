"""Some slots, and the order in which one step or reset takes them through the hooks."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...spaces.values import ByAgent
from .batches import as_slots
from .chain import Chain, chains_for
from .context import EnvContext, Slots
from .copies import Hook


class Selection(ABC):
    """Some slots, with the chains that they go through.

    `index` picks them from the context's flags. Each of `parts` has a chain, its slots among these,
    and where their values are found.
    """

    def __init__(
        self, envs: EnvContext, index: Any, parts: Iterable[tuple[Chain, Slots, Any]]
    ) -> None:
        self._envs = envs
        self.index = index
        self.count = len(index[1])
        self.hooks: dict[str, list[tuple[list[Hook], Slots, Any]]] = {}
        """By name, for those that do anything."""
        for chain, slots, places in parts:
            for name, hooks in chain.hooks.items():
                self.hooks.setdefault(name, []).append((hooks, slots, places))
        self.hooks.get("actions", []).reverse()

    @abstractmethod
    def run(self, name: str, values: Any, *more: Any) -> Any:
        """The slots' values after all hooks of that name."""

    @abstractmethod
    def _flags_at(self, flags: Any, places: Any) -> Any: ...

    def tell(self, name: str) -> None:
        """Call the hooks of that name, which take only slots."""
        for hooks, slots, _ in self.hooks.get(name, ()):
            for hook in hooks:
                hook(slots)

    def enter(self) -> None:
        """The slots are in play from now on."""
        self._envs.has_joined[self.index] = True
        self._envs.is_playing[self.index] = True
        self._envs.is_done[self.index] = False

    def join(self) -> None:
        """The slots enter in mid-episode, and begin episodes of their own."""
        self.enter()
        self.tell("reset")

    def end(self, flags: Any) -> None:
        """End the slots' episodes. `flags` has `(terminated, truncated)` for each."""
        self._envs.is_done[self.index] = True
        for hooks, slots, places in self.hooks.get("ends", ()):
            for hook in hooks:
                hook(self._flags_at(flags, places), slots)


class SelectedAgents(Selection):
    """Some agents of a single env, whose values come in dicts by agent."""

    def __init__(self, envs: EnvContext, agents: Sequence[Hashable]) -> None:
        chains = chains_for(agents, envs.modifiers_of, unstacks=True)
        parts = [(c, as_slots([c.members[a] for a in own]), own) for c, own in chains.items()]
        super().__init__(envs, (0, np.array([envs.columns[a] for a in agents], np.intp)), parts)
        modifiers = {own for agent in agents for own in envs.modifiers_of[agent]}
        self.needs_turns = any([own.needs_turns for own in modifiers])
        self.reads_observations = any([own.whole.reads_observation for own in modifiers])
        self.changes_observations = any(["observations" in own.changes for own in modifiers])

    def run(self, name: str, values: ByAgent, *more: Any) -> ByAgent:
        """A new dict. Any other entries stay as they are."""
        values = {**values}
        for hooks, slots, agents in self.hooks.get(name, ()):
            batch = [*map(values.get, agents)]
            for hook in hooks:
                batch = hook(batch, slots, *more)
            values.update(zip(agents, batch))  # noqa: B905  (A keyword is slow.)
        return values

    def run_one(self, name: str, value: Any, *more: Any) -> Any:
        """`run` for a single agent, without the dicts."""
        for hooks, slots, _ in self.hooks.get(name, ()):
            batch = [value]
            for hook in hooks:
                batch = hook(batch, slots, *more)
            value = batch[0]
        return value

    def _flags_at(self, flags: ByAgent, places: list[Hashable]) -> np.ndarray:
        return np.array([flags[agent] for agent in places], bool)


class Participants(NamedTuple):
    """Who takes part in one step or reset, of one env or of many. None stands for nobody."""

    observed: Selection
    informed: Selection
    acted: Selection | None = None
    paid: Selection | None = None
    joining: Selection | None = None
    ending: Selection | None = None

    def transform(
        self, observations: Any, infos: Any, rewards: Any = None, flags: Any = None
    ) -> tuple[Any, Any, Any]:
        """Take what the env has given through the hooks. This is the one place with their order."""
        observed, informed, acted, paid, joining, ending = self
        if joining is not None and joining.count:
            joining.join()
        if acted is not None and "acted" in acted.hooks:
            acted.tell("acted")
        if paid is not None and "rewards" in paid.hooks:
            rewards = paid.run("rewards", rewards)
        if "observations" in observed.hooks:
            observations = observed.run("observations", observations, True)
        if ending is not None and ending.count:
            ending.end(flags)
        if "infos" in informed.hooks:
            infos = informed.run("infos", infos)
        return observations, infos, rewards

"""The modifiers and layers that have something for a checkpoint."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterator
from typing import Any

from .._util.names import label, short_list
from ..modifiers.core.base import AgentModifier, BaseModifier, scratch_copy, working_copy
from ..modifiers.core.batch_modifier import BatchModifier
from ..modifiers.core.registry import ModifierRegistry
from ..modifiers.open_returns import OpenReturns
from ..modifiers.statistics_modifier import KeepsStatistics, names_in_use
from ..spaces.tree import path_text
from ..wrappers.foreign_normalisers import (
    NormaliserState,
    has_state_dict,
    is_layer_frozen,
    is_normaliser,
)

Entry = dict[str, Any]
"""What one learner has learned in one env: an item of a checkpoint's "learned"."""

_MISFITS = (TypeError, LookupError, ValueError, AttributeError, RuntimeError)


class Learner(ABC):
    """Lists of entries are by env. A list of one stands for all envs."""

    name: str
    is_frozen: bool
    is_optional = False
    """With `strict=False`, a checkpoint need have nothing for it, nor it for a checkpoint."""

    @abstractmethod
    def entries(self) -> list[Entry]:
        """A copy of what it has learned."""

    @abstractmethod
    def load(self, entries: list[Entry]) -> None:
        """Replace what it has learned, with entries that passed `check`."""

    @abstractmethod
    def _try_out(self, entry: Entry) -> None: ...

    def check(self, entry: Entry) -> None:
        """Raise `ValueError` unless `load` would succeed. Nothing changes."""
        try:
            self._try_out(copy.deepcopy(entry))
        except _MISFITS as error:
            raise ValueError(f"the state does not fit this env's {self.name}: {error}") from error

    @abstractmethod
    def mixed(self, own: Entry, saved: Entry, agents: Collection[Hashable]) -> Entry:
        """The entry `own`, but with what `saved` has for these agents."""


class ModifierLearner(Learner):
    """A modifier with a `state_dict`."""

    def __init__(self, registry: ModifierRegistry, modifier: BaseModifier) -> None:
        self.name = type(modifier).__name__
        self.is_frozen = modifier.frozen
        self._registry = registry
        self._modifier = modifier

    def _reward_normalisers(self) -> Iterator[OpenReturns]:
        copies = self._registry.copies_of(self._modifier)
        return (own for own in copies if isinstance(own, OpenReturns))

    def copies(self) -> dict[str, list[BaseModifier]]:
        """Those that have learned anything, by a lasting name: one for all envs, or for each."""
        registry = self._registry
        modifier = self._modifier
        if isinstance(modifier, AgentModifier) and modifier.shares_state:
            reader = working_copy(modifier)
            reader.shared_state = registry.shared_state(modifier)
            return {"shared": [reader]}
        if not registry.has_possible_agents and not registry.sees_all_agents:
            raise ValueError(
                f"{self.name} learns for each agent, but the env has no possible_agents to save "
                "that for. Keep it in shared_state and set shares_state"
            )
        return {
            key: by_env
            for own in registry.copies_of(modifier)
            if registry.sees_all_agents or own.roster
            for key, by_env in own.learners(f"{own.leaf_side}{path_text(own.leaf_path)}").items()
        }

    def entries(self) -> list[Entry]:
        copies = self.copies()
        states = [
            {key: by_env[env_id].state_dict() for key, by_env in copies.items()}
            for env_id in range(max(map(len, copies.values()), default=1))
        ]
        entries = [{"modifier": self.name, "state": copy.deepcopy(state)} for state in states]
        open_returns: dict[int, dict[str, float]] = {}
        for own in self._reward_normalisers():
            for env_id, agent, value in own.open_returns():
                open_returns.setdefault(env_id, {})[agent] = value
        if open_returns:
            env_ids = range(self._registry.envs.num_envs)
            entries = [dict(entries[env_id % len(entries)]) for env_id in env_ids]
            for env_id, by_agent in open_returns.items():
                entries[env_id]["open_returns"] = by_agent
        return entries

    def _try_out(self, entry: Entry) -> None:
        copies = self.copies()
        state = entry["state"]
        if copies.keys() != state.keys():
            raise ValueError(f"it is for {short_list(state)}, not for {short_list(copies)}")
        for key, (modifier, *_) in copies.items():
            scratch_copy(modifier).load_state_dict(state[key])
        if not all(isinstance(value, float) for value in entry.get("open_returns", {}).values()):
            raise ValueError("its open returns are no numbers")

    def load(self, entries: list[Entry]) -> None:
        for key, by_env in self.copies().items():
            for env_id, own in enumerate(by_env):
                own.load_state_dict(copy.deepcopy(entries[env_id % len(entries)]["state"][key]))
        for normaliser in self._reward_normalisers():
            normaliser.load_open_returns([entry.get("open_returns", {}) for entry in entries])

    def mixed(self, own: Entry, saved: Entry, agents: Collection[Hashable]) -> Entry:
        state = dict(own["state"])
        if isinstance(self._modifier, BatchModifier) and not self._modifier.shares_state:
            self._check_are_whole_batches(agents)
        try:
            for key in state:
                if any(f"{key} ".startswith(f"{label(agent)} ") for agent in agents):
                    state[key] = saved["state"][key]
            if isinstance(self._modifier, KeepsStatistics):
                state["shared"] = self._mixed_statistics(
                    state["shared"], saved["state"]["shared"], agents
                )
        except (LookupError, TypeError) as error:
            raise ValueError(f"the state of {self.name} has nothing for {error}") from None
        return {"modifier": self.name, "state": state}

    def _check_are_whole_batches(self, agents: Collection[Hashable]) -> None:
        for own in self._registry.copies_of(self._modifier):
            served = set(own.slot_agents)
            if not served.isdisjoint(agents) and (others := served.difference(agents)):
                raise ValueError(
                    f"{self.name} has one state with {short_list(sorted(others, key=label))}, so "
                    "it can't be loaded for only some agents. Give each team its own, with "
                    "agents=[...]"
                )

    def _mixed_statistics(
        self, own: dict[str, Any], saved: dict[str, Any], agents: Collection[Hashable]
    ) -> dict[str, Any]:
        shared = names_in_use(self._registry.shared_state(self._modifier))
        in_use = [(agent, name) for (agent, _), name in shared.items()]
        loaded = {name.among(saved) for agent, name in in_use if agent in agents}
        others = {a for a, name in in_use if a not in agents and name.among(own) in loaded}
        if others:
            raise ValueError(
                f"{self.name} shares its statistics with {short_list(sorted(others, key=label))}, "
                "so they can't be loaded for only some agents. Train with shared=False, or give "
                "each team a normaliser of its own, with agents=[...]"
            )
        names = (name.among(saved if agent in agents else own) for agent, name in in_use)
        return {name: (saved if name in loaded else own)[name] for name in names}


class LayerLearner(Learner):
    """Any layer with `state_dict` and `load_state_dict`, or another library's normaliser."""

    def __init__(self, layer: Any) -> None:
        self.name = type(layer).__name__
        self.is_optional = not is_normaliser(layer)
        self.is_frozen = is_layer_frozen(layer)
        self._owner = layer if has_state_dict(layer) else NormaliserState(layer)

    def entries(self) -> list[Entry]:
        state = {"shared": copy.deepcopy(self._owner.state_dict())}
        return [{"modifier": self.name, "state": state, "optional": self.is_optional}]

    def _try_out(self, entry: Entry) -> None:
        before = self.entries()  # A layer holds an env, so there is no cheap copy to try it on.
        try:
            self.load([entry])
        finally:
            self.load(before)

    def mixed(self, own: Entry, saved: Entry, agents: Collection[Hashable]) -> Entry:
        if not self.is_optional:
            raise ValueError(f"{self.name} has no statistics by agent. Load it without agents=")
        return own

    def load(self, entries: list[Entry]) -> None:
        self._owner.load_state_dict(copy.deepcopy(entries[0]["state"]["shared"]))


class TorchRLLearner(LayerLearner):
    """TorchRL's `VecNorm` or `VecNormV2`. Once it has statistics, it can't go back to none."""

    def entries(self) -> list[Entry]:
        with warnings.catch_warnings(action="ignore"):  # It warns if it has none.
            return super().entries()

    def _try_out(self, entry: Entry) -> None:
        with warnings.catch_warnings(action="ignore"):
            copy.deepcopy(self._owner).load_state_dict(entry["state"]["shared"])

    def load(self, entries: list[Entry]) -> None:
        with warnings.catch_warnings(action="ignore"):  # Of workers, which it does not have here.
            super().load(entries)

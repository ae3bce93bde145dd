"""What modifiers can read of the envs that they work for, without knowing those."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Space

from ..._util.seeds import Seeds
from ...spaces.compare import fingerprint
from ...spaces.mask_places import MaskPlace
from ...spaces.values import Info

Slots = slice | np.ndarray
"""Picks some of a modifier's slots from an array with a row for each."""


class EnvViews:
    """Views of the envs as they now are. This base has no env, as in a `Preprocessor`."""

    infos: Mapping[Any, Info] = {}
    way_out = "Give the modifiers to wrap()"

    def info(self, env_id: int, agent: Hashable) -> Info | None:
        """The env's present info for an agent."""
        return self.infos.get(agent)

    def method_mask(self, env_id: int, agent: Hashable) -> Any:
        """An agent's mask from the env's `action_masks()`; None if there is none."""
        return None

    def state_space(self, user: str) -> Space:
        """The space of a state, without which `user` can't work."""
        raise self._no_env(user)

    def state(self, env_id: int) -> Any:
        """One env's global state."""
        raise self._no_env("self.state()")

    def states(self, env_ids: np.ndarray) -> Any:
        """A batch with the state of each of these envs."""
        raise self._no_env("self.env_states()")

    def pixels_shape(self, user: str, given: Sequence[int] | None) -> Sequence[int]:
        """The shape of `pixels`, unless it is given."""
        raise self._no_env(user)

    def pixels(self) -> Any:
        """What the env renders."""
        raise self._no_env("rendering")

    def _no_env(self, user: str) -> Exception:
        return ValueError(f"{user} needs an env. {self.way_out}")


class EnvContext:
    """The envs of one registry: a single one, or the `num_envs` of a vector env."""

    def __init__(
        self,
        views: EnvViews | None = None,
        mask_place: MaskPlace = MaskPlace.UNTOUCHED,
        takes_turns: bool = False,
        num_envs: int | None = None,
    ) -> None:
        self.views = views or EnvViews()
        self.mask_place = mask_place
        """What the wrappers further in have made of the observation's mask."""
        self.takes_turns = takes_turns
        self.is_vector = num_envs is not None
        self.num_envs = num_envs or 1
        self.seeds: dict[int, Seeds] = defaultdict(Seeds)
        self.shared_states: dict[tuple[int, int], dict[Any, Any]] = defaultdict(dict)
        """By a modifier's position and the env."""
        self.modifiers_of: dict[Any, list[Any]] = {}
        """Each agent's `ModifierCopies`, innermost first."""
        self._generators: dict[int, dict[Any, dict[int, Any]]] = defaultdict(dict)
        self._state_space: Any = None
        self.set_agents([])

    def set_agents(self, agents: Sequence[Hashable]) -> None:
        """Give each of the possible agents a column in the flags, which are `[envs, columns]`."""
        self.columns = {agent: column for column, agent in enumerate(agents)}
        self._serials = dict(self.columns)
        self._free_columns: list[int] = []
        self._set_flags(np.zeros((3, self.num_envs, len(agents)), bool))

    def _set_flags(self, flags: np.ndarray) -> None:
        self.has_joined = flags[0].copy()
        """It has been in play since the env's reset."""
        self.is_playing = flags[1].copy()
        """It is in play, or on its last step."""
        self.is_done = flags[2].copy()
        """It is terminated or truncated, or has left."""

    def add_agent(self, agent: Hashable, serial: int) -> None:
        """Find a column for an agent outside `possible_agents`. Its streams follow `serial`."""
        if not self._free_columns:
            flags = np.array([self.has_joined, self.is_playing, self.is_done])
            width = flags.shape[2]
            self._set_flags(np.pad(flags, [(0, 0), (0, 0), (0, width + 1)]))
            self._free_columns = list(range(2 * width, width - 1, -1))
        self.columns[agent] = self._free_columns.pop()
        self._serials[agent] = serial

    def remove_agent(self, agent: Hashable) -> None:
        """Undo `add_agent`."""
        self._free_columns.append(self.columns.pop(agent))
        self.clear_flags((0, self._free_columns[-1]))
        del self._serials[agent]
        self._generators[0].pop(agent, None)
        self.modifiers_of.pop(agent, None)

    def clear_flags(self, index: Any) -> None:
        """Nobody at that index has joined yet."""
        for flags in (self.has_joined, self.is_playing, self.is_done):
            flags[index] = False

    def reseed(self, env_id: int, seed: int | None) -> None:
        """Take note of a reset's seed. Without one, the random streams carry on."""
        self.seeds[env_id].reset(seed)
        if seed is not None:
            self._generators.pop(env_id, None)

    def new_generator(self, env_id: int, agent: Hashable, position: int) -> np.random.Generator:
        """The start of the stream that the modifier at `position` has for an agent."""
        return self.seeds[env_id].generator(position, 0, self._serials.get(agent, 0))

    def generator(self, env_id: int, agent: Hashable, position: int) -> np.random.Generator:
        """That stream, where it now stands."""
        own = self._generators[env_id].setdefault(agent, {})
        if position not in own:
            own[position] = self.new_generator(env_id, agent, position)
        return own[position]

    def state_space(self, user: str) -> Space:
        """The space of an env's state, which is watched from now on."""
        space = self.views.state_space(user)
        self._state_space = user, fingerprint(space)
        return space

    def has_new_state_space(self) -> bool:
        """Whether it has changed since a modifier last asked for it."""
        if self._state_space is None:
            return False
        user, before = self._state_space
        return bool(fingerprint(self.views.state_space(user)) != before)

    def info_before(self, env_id: int, agent: Hashable, position: int) -> Info:
        """The present info as it reaches the modifier at `position`."""
        info = self.views.info(env_id, agent) or {}
        for inner in self.modifiers_of.get(agent, ()):
            if inner.position < position:
                info = inner.outer_info(env_id, agent, info)
        return info

    def mask_before(self, agent: Hashable, mask: Any, position: float = np.inf) -> Any:
        """A mask for the env's actions, as it reaches the modifier at `position`."""
        for inner in self.modifiers_of.get(agent, ()):
            if inner.position < position and mask is not None:
                mask = inner.outer_mask(agent, mask)
        return mask


class CopyContext(NamedTuple):
    """Whom a copy of a `Modifier` or a `JointModifier` works for."""

    envs: EnvContext
    position: int
    """How many steps of the stack lie further in."""
    env_id: int = 0
    agent: Hashable = None
    throwaway_generator: np.random.Generator | None = None

    def generator(self) -> np.random.Generator:
        """Its random stream."""
        own = self.throwaway_generator
        return own or self.envs.generator(self.env_id, self.agent, self.position)

"""What all the envs of a vector env must have in common, and how its agents are batched."""

import copy
import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium.spaces import Discrete, Space

from ..._util.names import short_list
from ...spaces.compare import AgentSpaces, check_equal_spaces, fingerprint
from ...spaces.objects import blank_observation, entry_format, is_batchable, stack_entries
from ...spaces.tree import Path, leaves, part_at
from ...wrappers.layers import (
    ENV_TYPES,
    Env,
    api_of,
    metadata_of,
    possible_agents_of,
    require_possible_agents,
    space_of,
    spaces_of,
)


def all_spaces(env: Env) -> dict[Any, AgentSpaces]:
    """The present spaces of each possible agent of an env of any API."""
    return {a: spaces_of(env, a) for a in require_possible_agents("A vector env", env)}


class Block(NamedTuple):
    """Agents with equal spaces, whose values lie side by side in one array for each leaf."""

    agents: list[Hashable]
    spaces: AgentSpaces
    columns: np.ndarray
    """The number of each among the possible agents."""
    leaves: dict[str, dict[Path, Space]]
    """Those of the "observation" and of the "action" space."""


class Layout:
    """The agents and the spaces of the first env, which every other must match."""

    def __init__(
        self,
        api: str,
        spaces: dict[Any, AgentSpaces],
        metadata: dict[str, Any],
        render_mode: str | None,
        state_space: Space | None,
    ) -> None:
        if not spaces:
            raise ValueError("a vector env needs agents, but the env's possible_agents is empty")
        self.api = api
        self.metadata = metadata
        self.render_mode = render_mode
        # Copies, so that sampling from them does the same with and without workers.
        self.state_space = copy.deepcopy(state_space)
        self.spaces = copy.deepcopy(spaces)
        self.agents = list(self.spaces)
        self.agent_array = np.fromiter(self.agents, object, len(self.agents))
        self.columns = {agent: column for column, agent in enumerate(self.agents)}
        alike: dict[Any, list[Hashable]] = {}
        for agent, own in self.spaces.items():
            alike.setdefault(tuple(map(fingerprint, own)), []).append(agent)
        self._prints = list(alike)
        self.blocks = list(map(self._block, alike.values()))
        places = {
            a: (n, place) for n, own in enumerate(alike.values()) for place, a in enumerate(own)
        }
        self.places = {agent: places[agent] for agent in self.agents}
        """Each agent's block, and its place in it."""
        self.observation_columns = [
            (number, path)
            for number, own in enumerate(self.blocks)
            for path in own.leaves["observation"]
        ]

    @classmethod
    def of(cls, env: Env) -> Self:
        """That of an env of any API."""
        optional = (getattr(env, name, None) for name in ("render_mode", "state_space"))
        return cls(api_of(env), all_spaces(env), metadata_of(env), *optional)

    @cached_property
    def discrete_paths(self) -> dict[Any, list[Path]]:
        """Where each agent's observation space has a Discrete."""
        return {
            agent: [path for path, leaf in leaves(own.observation) if isinstance(leaf, Discrete)]
            for agent, own in self.spaces.items()
        }

    def with_spaces(self, spaces: dict[Any, AgentSpaces]) -> "Layout":
        """The layout of the same agents with other spaces."""
        return Layout(self.api, spaces, self.metadata, self.render_mode, self.state_space)

    def _block(self, agents: list[Hashable]) -> Block:
        spaces = self.spaces[agents[0]]
        _check_batchable(agents[0], spaces)
        columns = np.array([self.columns[agent] for agent in agents])
        return Block(
            agents, spaces, columns, {s: dict(leaves(own)) for s, own in spaces._asdict().items()}
        )

    @cached_property
    def blanks(self) -> dict[tuple[int, Path], np.ndarray]:
        """For each column of observations: a batch of one, with what an absent agent is shown."""
        blanks: dict[tuple[int, Path], np.ndarray] = {}
        for number, block in enumerate(self.blocks):
            batch = stack_entries(block.spaces.observation, [blank_observation(*block.spaces)])
            blanks |= {(number, path): part_at(batch, path) for path in block.leaves["observation"]}
        return blanks

    def observation_bytes(self) -> int:
        """The size of one env's observations, if all its agents have one."""
        return sum(
            len(block.agents) * math.prod(shape) * dtype.itemsize
            for block in self.blocks
            for shape, dtype in map(entry_format, block.leaves["observation"].values())
        )

    def check(self, env: Env, env_id: int) -> None:
        """Refuse an env whose agents or spaces are not, or no longer, these."""
        agents = possible_agents_of(env) or require_possible_agents("A vector env", env)
        if not isinstance(env, ENV_TYPES[self.api]) or (
            agents != self.agents and set(agents) != self.spaces.keys()
        ):
            raise ValueError(
                f"env {env_id} is a {api_of(env)} env with the agents {short_list(agents)}, but "
                f"the vector env was built for {self.api} envs with {short_list(self.agents)}"
            )
        for side, name in enumerate(AgentSpaces._fields):
            for block, prints in zip(self.blocks, self._prints):  # noqa: B905  (A keyword is slow.)
                verified = None  # Most envs give all their agents one object.
                for agent in block.agents:
                    space = space_of(env, name, agent)
                    if space is not verified and fingerprint(space) != prints[side]:
                        raise ValueError(
                            f"in env {env_id}, the {name} space of agent {agent!r} is {space}, "
                            f"but the vector env was built for {block.spaces[side]}. Spaces must "
                            "be the same in every env and episode; PadObservations, PadActions "
                            "and AgentSlots can pad to a fixed one"
                        )
                    verified = space

    def common_block(self, user: str, agents: Sequence[Hashable]) -> int:
        """The block of `agents`, whose spaces `user` needs to be equal."""
        check_equal_spaces(user, {agent: self.spaces[agent] for agent in agents})
        return self.places[agents[0]][0]


def _check_batchable(agent: Hashable, spaces: Sequence[Space]) -> None:
    for space in spaces:
        if not is_batchable(space):
            raise ValueError(
                f"the space {space} of agent {agent!r} can't be batched: a vector env needs "
                "parts, and all of them Gymnasium's own spaces. Drop the others with SelectKeys, "
                "or convert them"
            )

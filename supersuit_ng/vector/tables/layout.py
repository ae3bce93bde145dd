"""What all the envs of a vector env must have in common, and how its agents are batched."""

import copy
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from gymnasium.spaces import Space

from ..._util.names import short_list
from ...spaces.compare import AgentSpaces, check_equal_spaces, fingerprint
from ...spaces.objects import is_batchable
from ...wrappers.layers import (
    ENV_TYPES,
    Env,
    api_of,
    metadata_of,
    require_possible_agents,
    space_of,
    spaces_of,
)


def all_spaces(env: Env) -> dict[Hashable, AgentSpaces]:
    """The present spaces of each possible agent of an env of any API."""
    return {a: spaces_of(env, a) for a in require_possible_agents("A vector env", env)}


class Block(NamedTuple):
    """Agents with equal spaces, whose values lie side by side in one array for each leaf."""

    agents: list[Hashable]
    spaces: AgentSpaces


class Layout:
    """The agents and the spaces of the first env, which every other must match."""

    def __init__(self, env: Env) -> None:
        self.api = api_of(env)
        self.metadata = metadata_of(env)
        self.render_mode = getattr(env, "render_mode", None)
        self.state_space: Space | None = copy.deepcopy(getattr(env, "state_space", None))
        self._set_spaces(all_spaces(env))

    def with_spaces(self, spaces: dict[Hashable, AgentSpaces]) -> "Layout":
        """The layout of the same agents with other spaces."""
        layout = copy.copy(self)
        layout._set_spaces(spaces)
        return layout

    def _set_spaces(self, by_agent: dict[Hashable, AgentSpaces]) -> None:
        # Copies, so that sampling from them does the same with and without workers.
        self.spaces = copy.deepcopy(by_agent)
        self.agents = list(self.spaces)
        self.columns = {agent: column for column, agent in enumerate(self.agents)}
        self.blocks: list[Block] = []
        self.places: dict[Hashable, tuple[int, int]] = {}
        """Each agent's block, and its place in it."""
        self._prints: dict[Any, int] = {}
        if not self.agents:
            raise ValueError("a vector env needs agents, but the env's possible_agents is empty")
        for agent, spaces in self.spaces.items():
            prints = tuple(map(fingerprint, spaces))
            if prints not in self._prints:
                _check_batchable(agent, spaces)
                self._prints[prints] = len(self.blocks)
                self.blocks.append(Block([], spaces))
            block = self._prints[prints]
            self.places[agent] = block, len(self.blocks[block].agents)
            self.blocks[block].agents.append(agent)

    def check(self, env: Env, env_id: int) -> None:
        """Refuse an env whose agents or spaces are not, or no longer, these."""
        agents = require_possible_agents("A vector env", env)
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

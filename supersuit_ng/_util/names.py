"""What can be told from agents' ids: a stable label, a type, a group."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from .arguments import several

SOLE_AGENT = "agent_0"
"""The id under which a Gymnasium env's agent goes."""

MOST_LISTED = 8
"""How many agents or envs are printed one by one."""

Groups = str | Mapping[Any, Iterable[Any]] | None


def label(agent: Hashable) -> str:
    """An id as text that is the same in every process and NumPy version."""
    if isinstance(agent, np.generic):
        agent = agent.item()
    if isinstance(agent, tuple):
        return f"({', '.join(map(label, agent))})"
    if isinstance(agent, frozenset):
        return f"{{{', '.join(sorted(map(label, agent)))}}}"
    return repr(agent)


def short_list(items: Iterable[Any]) -> str:
    """A list as a message shows it. Of a long one, only the first items and the last."""
    shown = [repr(item) for item in items]
    if len(shown) <= MOST_LISTED:
        return f"[{', '.join(shown)}]"
    return f"[{', '.join(shown[:3])}, ..., {shown[-1]}] ({len(shown)} in all)"


def agent_type(agent: Hashable) -> Hashable:
    """The name before its last `_<number>`, or the first item of a tuple id."""
    if isinstance(agent, str):
        return re.sub(r"_\d+$", "", agent)
    return agent[0] if isinstance(agent, tuple) and agent else agent


class AgentSelection(tuple[Hashable, ...]):
    """An `agents=` argument, whose `in` covers the agents named, and those of the types named.

    A name that is an agent's stands for that agent alone.
    """

    def __init__(self, names: Iterable[Hashable]) -> None:
        self._names = frozenset(self)
        self._types = self._names

    def among(self, owner: str, possible_agents: Collection[Hashable] | None) -> Self:
        """Tell agents from types, and refuse a name that is neither."""
        if possible_agents is not None:
            self._types = self._names.difference(possible_agents)
            types = set(map(agent_type, possible_agents)) if self._types else ()
            check_known(owner, [name for name in self if name not in types], possible_agents)
        return self

    def __contains__(self, agent: object) -> bool:
        return agent in self._names or agent_type(agent) in self._types

    def __deepcopy__(self, memo: object) -> Self:
        return self  # Or each agent's copy of a modifier would cost more with every agent.


def group_by_agent(groups: Any) -> dict[Any, Hashable] | None:
    """Turn `{group: members}` inside out. `"type"` needs no table and gives None."""
    if isinstance(groups, str) and groups == "type":
        return None
    if not isinstance(groups, Mapping):
        error = ValueError if isinstance(groups, str) else TypeError
        raise error(f"groups must be 'type' or a dict of lists of agents, not {groups!r}")
    table: dict[Any, Hashable] = {}
    for group, members in groups.items():
        for agent in several(f"group {group!r}", members):
            if agent in table:
                raise ValueError(f"agent {agent!r} is in groups {table[agent]!r} and {group!r}")
            table[agent] = group
    return table


def no_possible_agents_error(user: str, way_out: str | None = None) -> ValueError:
    """The error for an env without the `possible_agents` that `user` needs."""
    return ValueError(
        f"{user} needs to know every agent, but the env has no possible_agents. "
        f"{way_out or 'Give it some by wrapping it in AgentSlots first'}"
    )


def unknown_agent_error(user: str, agent: Hashable) -> ValueError:
    """The error for an agent outside the `possible_agents` that `user` relies on."""
    return ValueError(f"{user} met agent {agent!r}, which is not in possible_agents")


def keys_mismatch(needed: Collection[Hashable], given: object) -> str:
    """What a dict needs, and how `given` differs, as the end of an error message."""
    text = f"a dict with the keys {short_list(needed)}"
    if not isinstance(given, Mapping):
        return f"{text}, not {type(given).__name__}"
    if len(needed) <= MOST_LISTED:
        return f"{text}, not {short_list(given)}"
    missing = short_list(key for key in needed if key not in given)
    unknown = short_list(key for key in given if key not in needed)
    return f"{text}. Missing: {missing}. Unknown: {unknown}"


def check_known(
    owner: str, named: Iterable[Hashable], possible_agents: Iterable[Hashable] | None
) -> None:
    """Refuse a name that the env lacks, which would otherwise be silently ignored."""
    if possible_agents is not None:
        known = dict.fromkeys(possible_agents)
        unknown = [agent for agent in named if agent not in known]
        if unknown:
            raise ValueError(
                f"{owner} names {short_list(unknown)}, but the env's agents are {short_list(known)}"
            )

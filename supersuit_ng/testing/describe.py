"""`describe`."""

import contextlib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from gymnasium.spaces import Box, Dict, Space, Tuple

from .._util.global_generators import protected_global_generators
from .._util.names import MOST_LISTED
from ..spaces.compare import AgentSpaces
from ..vector.base import VectorBase
from ..vector.outer_layers import vector_layers
from ..wrappers.layers import Env, api_of, possible_agents_of, spaces_of
from .checked_factory import CheckedFactory
from .sublayers import step_title, sublayers

_MOST_NAMES = 3


def space_text(space: Space) -> str:
    """A space in one line: a Box shows only its lowest and its highest bound."""
    if isinstance(space, Box) and space.low.size:
        return f"Box({space.low.min():g}, {space.high.max():g}, {space.shape}, {space.dtype})"
    if isinstance(space, Dict):
        return f"Dict({', '.join(f'{key}: {space_text(part)}' for key, part in space.items())})"
    if isinstance(space, Tuple):
        return f"Tuple({', '.join(map(space_text, space))})"
    return " ".join(str(space).split())


def spaces_by_agent(env: Env) -> dict[Any, AgentSpaces]:
    """The spaces of an env's possible agents, or else of its present ones."""
    agents = possible_agents_of(env) or getattr(env, "agents", None) or ()
    return {agent: spaces_of(env, agent) for agent in agents}


def agents_text(agents: Sequence[Hashable]) -> str:
    """The first few, and how many more."""
    names = ", ".join(map(str, agents[:_MOST_NAMES]))
    return f"{names} and {len(agents) - _MOST_NAMES} more" if agents[_MOST_NAMES:] else names


def space_lines(spaces: Mapping[Any, AgentSpaces], api: str) -> list[str]:
    """A line for all the agents with the same spaces."""
    alike: dict[str, list[Hashable]] = {}
    for agent, own in spaces.items():
        text = f"sees {space_text(own.observation)}, does {space_text(own.action)}"
        alike.setdefault(text, []).append(agent)
    if api == "Gymnasium":
        return list(alike)
    lines = [f"{agents_text(agents)}: {text}" for text, agents in alike.items()]
    if len(lines) > MOST_LISTED:
        lines[MOST_LISTED - 1 :] = [f"and {len(lines) - MOST_LISTED + 1} more kinds of agent"]
    return lines or ["no agents until it is reset"]


class _Entry(NamedTuple):
    title: str
    api: str
    lines: list[str]


def _entries(env: Env) -> list[_Entry]:
    if not isinstance(env, Env):  # A simulator of many envs.
        return []
    entries = []
    for sublayer in sublayers(env):
        layer = sublayer.env()
        api = api_of(layer)
        entries.append(_Entry(sublayer.title(), api, space_lines(spaces_by_agent(layer), api)))
    return entries


def _vector_entries(venv: VectorBase) -> list[_Entry]:
    entries = venv.apply(_entries, [0])[0]
    with venv.checkpoint_parts() as (pool, _):
        lines = space_lines(pool.layout.spaces, venv.api)
    entries.append(_Entry(f"{type(venv).__name__} of {venv.num_envs}", venv.api, lines))
    for step, spaces in venv.spaces_after_each_modifier():
        entries.append(_Entry(step_title(step), venv.api, space_lines(spaces, venv.api)))
    return entries


@protected_global_generators()
def describe(env: Any) -> None:
    """Print each layer, innermost first, with its arguments, and its spaces where they change.

    Each modifier counts as a layer. An env without `possible_agents` shows its present agents.

    Args:
        env: An env, a function that builds one, or a vector env, which may be inside an adapter.

    >>> env = gymnasium.make("Pendulum-v1").unwrapped
    >>> ss.describe(ss.wrap(env, ss.ClipAction(), ss.FrameStack(2)))
    the bare env PendulumEnv (Gymnasium)
        sees Box(-8, 8, (3,), float32), does Box(-2, 2, (1,), float32)
    ClipAction: the same spaces
    FrameStack(size=2)
        sees Box(-8, 8, (6,), float32), does Box(-2, 2, (1,), float32)
    """
    if isinstance(env, Env):
        entries = _entries(env)
    elif isinstance(venv := vector_layers(env)[-1], VectorBase):
        entries = _vector_entries(venv)
    else:
        with contextlib.closing(CheckedFactory(env)()) as built:
            if possible_agents_of(built) is None:
                built.reset(seed=0)
            entries = _entries(built)
    before = _Entry("", "", [])
    for entry in entries:
        title = entry.title if entry.api == before.api else f"{entry.title} ({entry.api})"
        is_same = entry.lines == before.lines
        print(f"{title}: the same spaces" if is_same else "\n    ".join([title, *entry.lines]))
        before = entry

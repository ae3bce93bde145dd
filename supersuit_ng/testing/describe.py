"""`describe`."""

from collections.abc import Hashable

from gymnasium.spaces import Box, Dict, Space, Tuple

from ..wrappers.layers import Env, api_of, possible_agents_of, space_of
from .sublayers import sublayers

_MOST_NAMES = 3


def space_text(space: Space) -> str:
    """A space in one line: a Box shows only its lowest and its highest bound."""
    if isinstance(space, Box):
        return f"Box({space.low.min():g}, {space.high.max():g}, {space.shape}, {space.dtype})"
    if isinstance(space, Dict):
        return f"Dict({', '.join(f'{key}: {space_text(part)}' for key, part in space.items())})"
    if isinstance(space, Tuple):
        return f"Tuple({', '.join(map(space_text, space))})"
    return " ".join(str(space).split())


def _space_lines(env: Env) -> list[str]:
    alike: dict[str, list[Hashable]] = {}
    for agent in possible_agents_of(env) or getattr(env, "agents", None) or ():
        sees, does = (space_text(space_of(env, side, agent)) for side in ("observation", "action"))
        alike.setdefault(f"sees {sees}, does {does}", []).append(agent)
    if api_of(env) == "Gymnasium":
        return list(alike)
    lines = []
    for text, agents in alike.items():
        names = ", ".join(map(str, agents[:_MOST_NAMES]))
        more = f" and {len(agents) - _MOST_NAMES} more" if agents[_MOST_NAMES:] else ""
        lines.append(f"{names}{more}: {text}")
    return lines or ["no agents until it is reset"]


def describe(env: Env) -> None:
    """Print each layer of an env, innermost first, with its spaces where they change.

    Each modifier counts as a layer. An env without `possible_agents` shows its present agents.

    >>> env = gymnasium.make("Pendulum-v1").unwrapped
    >>> ss.describe(ss.wrap(env, ss.ClipAction(), ss.FrameStack(2)))
    the bare env PendulumEnv (Gymnasium)
        sees Box(-8, 8, (3,), float32), does Box(-2, 2, (1,), float32)
    ClipAction: the same spaces
    FrameStack
        sees Box(-8, 8, (6,), float32), does Box(-2, 2, (1,), float32)
    """
    api_of(env)
    api, lines = "", None
    for sublayer in sublayers(env):
        layer = sublayer.env()
        name = sublayer.name if api_of(layer) == api else f"{sublayer.name} ({api_of(layer)})"
        api, before, lines = api_of(layer), lines, _space_lines(layer)
        print(f"{name}: the same spaces" if lines == before else "\n    ".join([name, *lines]))

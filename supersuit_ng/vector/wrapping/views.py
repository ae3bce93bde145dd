"""`ReportViews`: what the modifiers of one env of a vector env can read of it."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from gymnasium.spaces import Space

from ...modifiers.core.context import EnvContext
from ...spaces.values import ByAgent, Info
from ..shard.runner import NOTHING_TO_REPORT


class ReportViews:
    """Answers from the env's present `report`, and from its `infos` by agent."""

    def __init__(self, env_id: int, takes_turns: bool, state_space: Callable[[], Any]) -> None:
        self.report = NOTHING_TO_REPORT
        self.infos: ByAgent = {}
        self._state_space = state_space
        self.context = EnvContext(env_id, takes_turns)
        self.context.views = self
        self.context.info_of = self._info_of
        self.context.method_masks = self._method_masks

    def _info_of(self, agent: Hashable) -> Info | None:
        return self.infos.get(agent)

    def _method_masks(self, agents: Sequence[Hashable]) -> ByAgent:
        return {agent: (self.report.method_masks or {}).get(agent) for agent in agents}

    def state_space(self, user: str) -> Space:
        """The vector env's `state_space`, without which `user` can't work."""
        space = self._state_space()
        if space is None:
            raise _no_state_error(user)
        return space

    def state(self) -> Any:
        """The env's state."""
        if self.report.state is None:
            raise _no_state_error("self.state()")
        return self.report.state

    def pixels_shape(self, user: str, given: Sequence[int] | None) -> Sequence[int]:
        """A vector env's rows have no pixels."""
        raise needs_env_error(user)

    def pixels(self) -> Any:
        """Refuse: a vector env's rows have no pixels."""
        raise needs_env_error("rendering")


def _no_state_error(user: str) -> ValueError:
    return ValueError(f"on a vector env, {user} needs its state. Build that with state=True")


def needs_env_error(user: str) -> TypeError:
    """The error for a step that can't work on the rows of a vector env."""
    return TypeError(
        f"{user} needs the env itself, so it can't wrap a vector env. Put it in make_env, the "
        "function that builds each env"
    )

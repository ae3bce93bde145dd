"""`BlankGuard`."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ..modifiers.core.base import learns
from ..spaces.bounds import is_array_space
from ..spaces.compare import AgentSpaces
from ..spaces.objects import blank_observation
from ..spaces.tree import leaves, part_at
from ..vector.base import ask_about_steps
from ..vector.env import VectorEnv
from ..wrappers.base import steps_applied
from ..wrappers.flow.black_death import BlackDeath
from ..wrappers.layers import Env, layer_with


def has_black_death(env: Env) -> bool:
    """Whether the user has chosen blanks for absent agents, also by SuperSuit's `black_death`."""
    is_wrapped = any(isinstance(step, BlackDeath) for step in steps_applied(env))
    return is_wrapped or getattr(layer_with(env, "black_death"), "black_death", None) is True


class BlankGuard:
    """Refuses a live agent that sees what absent ones are shown, in rows that share a policy.

    A trainer learns that the blank pays nothing for ever, and would mix that into the live value.
    `owners` has the env and the agent of each row, and `source` is the env or vector env.
    """

    def __init__(
        self,
        user: str,
        spaces: AgentSpaces,
        owners: Sequence[tuple[int, Hashable]],
        source: Env | VectorEnv,
    ) -> None:
        self._user = user
        self._space = spaces.observation
        self._owners = owners
        self._source = source
        self._was_blank = np.zeros(len(owners), bool)
        self._is_needed = is_array_space(spaces.observation)
        self._blank = blank_observation(*spaces) if self._is_needed else None
        self._anyone_was_absent = False
        self._is_new = np.ones(len(owners), bool)
        """Rows in their first life that have seen only blanks, as a new normaliser gives them."""
        self._has_played = np.zeros(len(owners), bool)
        self._any_is_new = True

    def check(self, observations: Any, alive: np.ndarray, episode_over: np.ndarray) -> None:
        """Take in a batch. `alive` and `episode_over` have an entry for each row."""
        if not self._is_needed:
            return
        self._anyone_was_absent |= int(np.count_nonzero(alive | episode_over)) < len(alive)
        if not self._anyone_was_absent and not self._any_is_new:
            return
        is_blank = self._blank_rows(observations)
        self._is_new &= is_blank & ~(self._has_played & (episode_over | ~alive))
        self._has_played |= alive
        self._any_is_new = bool(self._is_new.any())
        mistaken = is_blank & alive & ~self._is_new
        if self._anyone_was_absent and mistaken.any():
            # By chance, an observation may just equal the running mean. That does not last.
            if self._learns():
                mistaken &= self._was_blank
            if mistaken.any():
                self._refuse(*self._owners[mistaken.argmax()])
        self._was_blank = np.where(alive, is_blank, self._was_blank)

    def _learns(self) -> bool:
        if isinstance(self._source, VectorEnv):
            return any(ask_about_steps(self._source, learns))
        return learns(steps_applied(self._source))

    def _has_black_death(self) -> bool:
        if isinstance(self._source, VectorEnv):
            return any(self._source.apply(has_black_death))
        return has_black_death(self._source)

    def _blank_rows(self, observations: Any) -> np.ndarray:
        is_blank = np.ones(len(self._owners), bool)
        for path, _ in leaves(self._space):
            equal = part_at(observations, path) == part_at(self._blank, path)
            is_blank &= equal.reshape(len(is_blank), -1).all(axis=1)
        return is_blank

    def _refuse(self, env_id: int, agent: Hashable) -> None:
        if not self._has_black_death():
            raise ValueError(
                f"in env {env_id}, the live agent {agent!r} sees the blank observation that "
                f"{self._user} shows for absent agents, so a trainer would mix up their values. "
                "Make live observations differ from it, as Flatten does for a Discrete and "
                "AgentIndicator for a Box, or wrap the env in BlackDeath to accept that"
            )
        self._is_needed = False


def guards_by_agent(
    user: str, venv: VectorEnv, agents: Iterable[Hashable]
) -> dict[Any, BlankGuard]:
    """For trainers in which each agent has its own batch, with a row for each env."""
    return {
        agent: BlankGuard(
            user,
            AgentSpaces(venv.observation_space(agent), venv.action_space(agent)),
            [(env_id, agent) for env_id in range(venv.num_envs)],
            venv,
        )
        for agent in agents
    }

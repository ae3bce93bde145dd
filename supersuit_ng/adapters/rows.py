"""A vector env as a flat batch: one row for each agent of each env, env by env."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Space

from .._util.arguments import seed_or_none
from ..spaces.bounds import is_array_space
from ..spaces.compare import AgentSpaces, check_equal_spaces
from ..spaces.objects import blank_entry, has_objects, object_array, with_object_arrays, with_tuples
from ..spaces.tree import Path, build_value, leaves, map_leaves, part_at, path_text, take
from ..spaces.values import ByAgent, Info, ResetOptions, as_array, copy_value
from ..vector.env import VectorEnv, VectorStep
from ..vector.errors import OrderError
from ..vector.info import VectorInfo
from ..wrappers.base import steps_applied
from ..wrappers.flow.black_death import BlackDeath, flags_for_absent_agent
from ..wrappers.layers import Env, layers
from .limits import require_vector_env

_ROWS = "the rows"


class RowEnding(NamedTuple):
    """A row whose episode ended, and was reset in the same step."""

    row: int
    observation: Any
    reset_info: Info


class RowStep(NamedTuple):
    """One step, row by row. `infos` are those of the env's step, each a dict of its own."""

    observations: Any
    rewards: np.ndarray
    terminations: np.ndarray
    truncations: np.ndarray
    infos: list[Info]
    endings: list[RowEnding]


class Rows:
    """Each agent gets one row, whose done flag waits until the whole env finishes."""

    def __init__(self, venv: VectorEnv, user: str) -> None:
        require_vector_env(user, venv)
        agents = self._agents = venv.possible_agents
        spaces = {a: AgentSpaces(venv.observation_space(a), venv.action_space(a)) for a in agents}
        check_equal_spaces(user, spaces)
        self.observation_space, self.action_space = spaces[agents[0]]
        self.venv, self._grouped = venv, venv.with_groups({_ROWS: agents})
        self._agent_set, self.width = set(agents), len(agents)
        self.count = venv.num_envs * self.width
        self.alive = np.zeros(self.count, bool)
        """Whether each row's agent acts on the next step."""
        self._causes = np.zeros((2, venv.num_envs, self.width), bool)
        self._has_black_death = any(venv.apply(_has_black_death))
        self._cut_short: dict[int, Any] = {}
        """The last observation of each row that was truncated before its env's episode ended."""
        self._some_have_left = False
        self._info: VectorInfo | None = None
        self._resets_at_once = venv.autoreset == "SameStep"
        self._has_array_actions = is_array_space(self.action_space)
        self._sent, self._has_objects = False, has_objects(self.observation_space)

    def _flat(self, by_env: ByAgent) -> Any:
        batch = by_env[_ROWS]
        if type(batch) is np.ndarray:
            return batch.reshape(self.count, *batch.shape[2:])
        if self._has_objects:
            outer = self.venv.num_envs, self.width
            batch = with_object_arrays(self.observation_space, batch, outer)
        return map_leaves(lambda leaf: leaf.reshape(self.count, *leaf.shape[2:]), batch)

    def _infos(self, infos: ByAgent) -> list[Info]:
        """An env's infos by row. What belongs to no agent is in every row."""
        rows = [infos.get(agent) or {} for agent in self._agents]
        if infos.keys() <= self._agent_set:
            return rows
        common = {key: value for key, value in infos.items() if key not in self._agent_set}
        return [copy_value(common) | row for row in rows]

    def reset(
        self, env_ids: list[int], seeds: list[int | None], options: list[ResetOptions]
    ) -> tuple[Any, list[Info]]:
        """Reset some envs; the observations of all rows, and the infos of those envs' rows."""
        seeds = list(map(seed_or_none, seeds))
        self._grouped.cancel(env_ids)  # After a timeout, a reset is an adapter's only way on.
        self._sent = False
        for shared in {id(own): own for own in options}.values():
            places = [place for place, own in enumerate(options) if own is shared]
            self._grouped.reset([seeds[p] for p in places], shared, [env_ids[p] for p in places])
        self._causes[:, env_ids] = False
        self._cut_short = {
            r: obs for r, obs in self._cut_short.items() if r // self.width not in env_ids
        }
        observations, *_, info = self._grouped.last()
        self._info, self.alive = info, info.alive[_ROWS].ravel()
        return with_tuples(self._flat(observations)), [
            own for i in env_ids for own in self._infos(info.infos[i])
        ]

    def _by_env(self, actions: Any) -> ByAgent:
        if self._has_array_actions and type(actions) is np.ndarray:
            shape = actions.shape
            if shape and shape[0] == self.count:
                return {_ROWS: actions.reshape((self.venv.num_envs, self.width) + shape[1:])}

        def by_env(path: Path, leaf: Space) -> np.ndarray:
            try:
                part = part_at(actions, path)
                array = object_array(part, (self.count,)) if leaf.shape is None else as_array(part)
                return array.reshape(self.venv.num_envs, self.width, *array.shape[1:])
            except (ValueError, TypeError, LookupError):
                raise ValueError(
                    f"the batch of actions{path_text(path)} must have {self.count} rows of "
                    f"{self.action_space}, unlike {actions!r}"
                ) from None

        return {_ROWS: build_value(self.action_space, by_env)}

    def send(self, actions: Any) -> None:
        """Start a step of every env."""
        self._grouped.send(self._by_env(actions))
        self._sent = True

    def step(self, actions: Any) -> RowStep:
        """`send` and `receive`, in less time."""
        return self._by_row(self._grouped.step(self._by_env(actions)))

    def receive(self) -> RowStep:
        """The results of the step that `send` started."""
        if not self._sent:
            raise OrderError("there is no step to wait for: start one first")
        return self._by_row(self._grouped.recv())

    def _by_row(self, result: VectorStep) -> RowStep:
        observations, rewards, terminations, truncations, info = result
        self._sent, self._info, self.alive = False, info, info.alive[_ROWS].ravel()
        rows, infos = self._flat(observations), self._infos_by_row(info.infos)
        terminated, truncated, endings = terminations[_ROWS], truncations[_ROWS], []
        leaving = terminated | truncated
        if count := np.count_nonzero(leaving):
            over = info.episode_over.nonzero()[0].tolist()
            all_end_together = count == len(over) * self.width and (
                self.width == 1 or leaving[over].all()
            )
            if all_end_together and not self._some_have_left and not self._has_black_death:
                endings = self._endings(info, over, leaving, rows) if self._resets_at_once else []
            else:
                terminated, truncated = self._delayed_flags(info, rows, terminated, truncated)
                endings = self._endings(info, over, leaving, rows)
        if np.count_nonzero(info.restarted):
            for row in np.flatnonzero(np.repeat(info.restarted, self.width)).tolist():
                infos[row]["restarted"] = True
        rows = with_tuples(rows) if self._has_objects else rows
        paid = rewards[_ROWS].ravel()
        return RowStep(rows, paid, terminated.ravel(), truncated.ravel(), infos, endings)

    def _infos_by_row(self, by_env: list[ByAgent]) -> list[Info]:
        infos: list[Info] = []
        for by_agent in by_env:
            infos += by_agent.values() if [*by_agent] == self._agents else self._infos(by_agent)
        return infos

    def _delayed_flags(
        self, info: VectorInfo, rows: Any, terminated: np.ndarray, truncated: np.ndarray
    ) -> np.ndarray:
        """Note who leaves on this step, and give both flags of the envs that have finished."""
        causes, leaving = self._causes, terminated | truncated
        causes[:, leaving] = terminated[leaving], truncated[leaving]
        if self._has_black_death:  # It flags the dead as truncated too, which only RLlib needs.
            causes[1] &= ~causes[0]
        for row in np.flatnonzero(leaving).tolist():
            self._cut_short.pop(row, None)
            if not terminated.flat[row] and not info.episode_over[row // self.width]:
                self._cut_short[row] = copy_value(take(rows, row))
        flags = np.zeros(causes.shape, bool)
        for env_id in np.flatnonzero(info.episode_over).tolist():
            otherwise = np.array(flags_for_absent_agent(bool(truncated[env_id].any())))[:, None]
            flags[:, env_id] = np.where(causes[:, env_id].any(axis=0), causes[:, env_id], otherwise)
            causes[:, env_id] = False
        self._some_have_left = bool(causes.any())
        return flags

    def _endings(
        self, info: VectorInfo, env_ids: list[int], leaving: np.ndarray, rows: Any
    ) -> list[RowEnding]:
        """Those of finished envs. Without a reset, `rows` get the last observations instead."""
        endings = []
        for env_id in env_ids:
            finals, reset_infos = info.final_observations[env_id], info.reset_infos[env_id]
            for place, reset_info in enumerate(self._infos(reset_infos or {})):
                row = env_id * self.width + place
                obs = self._cut_short.pop(row, None)  # A trainer bootstraps from it.
                if finals is None:
                    if obs is not None:
                        _put_row(self.observation_space, rows, row, obs)
                    continue
                obs = finals.get(self._agents[place]) if leaving[env_id, place] else obs
                obs = blank_entry(self.observation_space) if obs is None else obs
                endings.append(RowEnding(row, obs, reset_info))
        return endings

    def masks(self, rows: Iterable[int]) -> list[np.ndarray]:
        """Each row's present flat mask. An absent agent's allows only the first action."""
        if self._info is None:
            raise OrderError("action masks exist only after a reset")
        parts = (part_at(self._info.action_masks[_ROWS], p) for p, _ in leaves(self.action_space))
        flat = np.concatenate([part for part in parts if part is not None], axis=-1)
        return list(flat.reshape(self.count, -1)[list(rows)])

    def by_row(self, rows: Iterable[int], ask: Callable[[list[int]], list[Any]]) -> list[Any]:
        """`ask(env_ids)` once for the envs of these rows, and its answers spread over the rows."""
        owners = [range(self.count)[row] // self.width for row in rows]
        env_ids = list(dict.fromkeys(owners))
        answers = dict(zip(env_ids, ask(env_ids), strict=True)) if env_ids else {}
        return [answers[env_id] for env_id in owners]

    def call(self, rows: Iterable[int], name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method once in the env of each of these rows."""
        if "env_ids" in kwargs:  # The method's own, which `call` would take for itself.
            envs = self.venv.envs
            return self.by_row(
                rows, lambda ids: [getattr(envs[i], name)(*args, **kwargs) for i in ids]
            )
        return self.by_row(rows, lambda ids: self.venv.call(name, *args, env_ids=ids, **kwargs))

    def is_wrapped(self, rows: Iterable[int], kind: type) -> list[bool]:
        """Whether each row's env has a layer of that class."""
        return self.by_row(rows, partial(self.venv.apply, partial(_has_layer, kind)))


def _put_row(space: Space, rows: Any, row: int, obs: Any) -> None:
    for path, _ in leaves(space):
        if isinstance(column := part_at(rows, path), np.ndarray):
            column[row] = part_at(obs, path)


def _has_layer(kind: type, env: Env) -> bool:
    return any(isinstance(layer, kind) for layer in layers(env))


def _has_black_death(env: Env) -> bool:
    return any(isinstance(step, BlackDeath) for step in steps_applied(env))

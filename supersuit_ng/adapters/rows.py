"""A vector env as a flat batch: one row for each agent of each env, env by env."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Space

from .._util.arguments import seed_or_none
from ..modifiers.core.adapting import has_hook
from ..spaces.bounds import is_array_space
from ..spaces.compare import AgentSpaces, check_equal_spaces
from ..spaces.masks import checked_mask_size
from ..spaces.objects import (
    blank_observation,
    has_objects,
    object_array,
    with_object_arrays,
    with_tuples,
)
from ..spaces.tree import (
    Path,
    build_value,
    leaves,
    map_leaves,
    part_at,
    path_text,
    put_rows,
    rows_at,
)
from ..spaces.values import ByAgent, Info, ResetOptions, as_array, copy_value, without
from ..vector.base import ask_about_steps
from ..vector.env import VectorEnv, VectorStep
from ..vector.errors import OrderError
from ..vector.info import VectorInfo
from ..wrappers.flow.aec_base import Ending
from ..wrappers.flow.delayed_endings import DelayedEndings, report_keys
from ..wrappers.layers import Env, layers
from .blanks import BlankGuard
from .limits import check_rewards, require_vector_env

_ALL_AGENTS = "the rows"


class RowEnding(NamedTuple):
    """A row whose episode ended, and was reset in the same step."""

    row: int
    observation: Any
    reset_info: Info


class RowStep(NamedTuple):
    """One step, row by row. `infos` are those of the env's step, for the rows that have any."""

    observations: Any
    rewards: np.ndarray
    terminations: np.ndarray
    truncations: np.ndarray
    infos: defaultdict[int, Info]
    endings: list[RowEnding]

    def listed_infos(self) -> list[Info]:
        """A dict of its own for each row."""
        return [*map(self.infos.__getitem__, range(len(self.rewards)))]


class Rows:
    """Each agent gets one row, whose done flag waits until the whole env finishes.

    With a `group` of `venv`, only its members do.
    """

    def __init__(self, venv: VectorEnv, user: str, group: Hashable = _ALL_AGENTS) -> None:
        require_vector_env(user, venv)
        self.venv = venv
        self._key = group
        groups: Any = {group: venv.possible_agents} if group == _ALL_AGENTS else venv.members
        agents = self._agents = groups[group]
        spaces = {a: AgentSpaces(venv.observation_space(a), venv.action_space(a)) for a in agents}
        check_equal_spaces(user, spaces)
        self.observation_space, self.action_space = spaces[agents[0]]
        self._grouped = venv.with_groups(groups)
        self._agent_set = set(venv.possible_agents)
        self.width = len(agents)
        self.count = venv.num_envs * self.width
        self.alive = np.zeros(self.count, bool)
        """Whether each row's agent acts on the next step."""
        self._user = user
        self._report_keys = set().union(*ask_about_steps(venv, report_keys))
        self._delayed: dict[int, DelayedEndings] = {}
        """By env, while any of its agents has left early."""
        owners = list(itertools.product(range(venv.num_envs), agents))
        self._guard = BlankGuard(user, spaces[agents[0]], owners, venv)
        self.info: VectorInfo | None = None
        """That of the latest reset or step."""
        self._has_array_actions = is_array_space(self.action_space)
        self._sent = False
        self._has_objects = has_objects(self.observation_space)

    def blank(self) -> Any:
        """What the row of an absent agent shows."""
        return blank_observation(self.observation_space, self.action_space)

    def episode_totals(self) -> tuple[np.ndarray, np.ndarray]:
        """The latest step's `episode_returns` and `episode_lengths`, by row."""
        info = self._latest_info()
        return info.episode_returns[self._key].ravel(), info.episode_lengths.repeat(self.width)

    def _latest_info(self) -> VectorInfo:
        if self.info is None:
            raise OrderError("reset the vector env first")
        return self.info

    def _follow(self, info: VectorInfo, rows: Any) -> None:
        self.info = info
        self.alive = info.alive[self._key].ravel()
        self._guard.check(rows, self.alive, info.episode_over.repeat(self.width))

    def _flat(self, by_env: ByAgent) -> Any:
        batch = by_env[self._key]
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
        common = without(infos, self._agent_set)
        return [copy_value(common) | row for row in rows]

    def reset_envs(
        self, env_ids: list[int], seeds: list[int | None], options: list[ResetOptions]
    ) -> None:
        """Reset some envs, each with its own seed and options."""
        seeds = list(map(seed_or_none, seeds))
        self._grouped.cancel(env_ids)  # After a timeout, a reset is an adapter's only way on.
        self._sent = False
        for shared in {id(own): own for own in options}.values():
            places = [place for place, own in enumerate(options) if own is shared]
            self._grouped.reset([seeds[p] for p in places], shared, [env_ids[p] for p in places])

    def reset(
        self, env_ids: list[int], seeds: list[int | None], options: list[ResetOptions]
    ) -> tuple[Any, list[Info]]:
        """Reset some envs; the observations of all rows, and the infos of those envs' rows."""
        self.reset_envs(env_ids, seeds, options)
        for env_id in env_ids:
            self._delayed.pop(env_id, None)
        observations, *_, info = self._grouped.last()
        rows = self._flat(observations)
        self._follow(info, rows)
        return with_tuples(rows), [own for i in env_ids for own in self._infos(info.infos[i])]

    def _by_env(self, actions: Any) -> ByAgent:
        if self._has_array_actions and type(actions) is np.ndarray:
            shape = actions.shape
            if shape and shape[0] == self.count:
                return {self._key: actions.reshape((self.venv.num_envs, self.width) + shape[1:])}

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

        return {self._key: build_value(self.action_space, by_env)}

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
        self._sent = False
        rows = self._flat(observations)
        step = RowStep(
            rows,
            rewards[self._key].ravel(),
            terminations[self._key].ravel(),
            truncations[self._key].ravel(),
            defaultdict(dict),
            [],
        )
        for env_id, by_agent in info.nonempty_infos().items():
            step.infos.update(enumerate(self._infos(by_agent), env_id * self.width))
        self._follow(info, rows)
        leaving = step.terminations | step.truncations
        if self._delayed or np.count_nonzero(leaving) or np.count_nonzero(info.episode_over):
            self._end_rows(step, leaving.reshape(-1, self.width), info)
        if np.count_nonzero(info.restarted):
            for row in np.flatnonzero(info.restarted.repeat(self.width)).tolist():
                step.infos[row].setdefault("restarted", True)
        check_rewards(self._user, self._grouped, rewards, info)
        return step._replace(observations=with_tuples(rows)) if self._has_objects else step

    def _end_rows(self, step: RowStep, leaving: np.ndarray, info: VectorInfo) -> None:
        """Edit a step, so that an env's flags and reports come only at its end."""
        if self.venv.api != "Gymnasium":  # Only RLlib needs the dead to be truncated too.
            step.truncations[step.terminations] = False
        uneven, _ = (leaving != info.episode_over[:, None]).nonzero()
        resets_at_once = self.venv.autoreset == "SameStep"
        held: dict[int, Any] = {}
        for env_id in sorted({*self._delayed, *uneven.tolist()}):
            held |= self._delay_endings(env_id, step, info)
        for env_id in info.episode_over.nonzero()[0].tolist() if held or resets_at_once else ():
            first = env_id * self.width
            finals = info.final_observations[env_id]
            for row, reset_info in enumerate(self._infos(info.reset_infos[env_id] or {}), first):
                obs = held[row] if row in held else (finals or {}).get(self._agents[row - first])
                if finals is not None:
                    step.endings.append(
                        RowEnding(row, self.blank() if obs is None else obs, reset_info)
                    )
                elif obs is not None:  # No reset has replaced the last observations.
                    put_rows(self.observation_space, step.observations, row, obs)

    def _delay_endings(self, env_id: int, step: RowStep, info: VectorInfo) -> dict[int, Any]:
        """Hold back the endings in one env, or at its end give them. Returns their observations."""
        rows = range(env_id * self.width, (env_id + 1) * self.width)
        leaving = [row for row in rows if step.terminations[row] or step.truncations[row]]
        is_over = info.episode_over[env_id]
        delayed = self._delayed.pop(env_id, None) or DelayedEndings(self._report_keys)
        for row in delayed:
            if row in leaving or (self.alive[row] and not is_over):
                step.infos[row] = delayed.forget(row) | step.infos[row]
            elif step.infos[row]:
                step.infos[row] = delayed.hold_info(row, step.infos[row])
        observations = {}
        if is_over:
            for row in set(rows).difference(leaving):
                held = delayed.release(row, bool(info.episode_truncated[env_id]))
                observations[row], step.terminations[row], step.truncations[row], _ = held
                step.infos[row] = held.info | step.infos[row]
            return observations
        for row in leaving:
            flags = bool(step.terminations[row]), bool(step.truncations[row])
            ending = Ending(rows_at(step.observations, row), *flags, step.infos[row])
            step.infos[row] = delayed.hold(row, ending)
            step.terminations[row] = step.truncations[row] = False
        if delayed:
            self._delayed[env_id] = delayed
        return observations

    def masks(self, rows: Iterable[int]) -> list[np.ndarray]:
        """Each row's present flat mask. An absent agent's allows only the first action."""
        checked_mask_size(self.action_space)
        masks = self._latest_info().action_masks[self._key]
        parts = (part_at(masks, path) for path, _ in leaves(self.action_space))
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
        if name == "action_masks" and any(has_hook(m, "action_mask") for m in self.venv.modifiers):
            return self.masks(rows)  # The env's own are for other actions.
        if "env_ids" in kwargs:  # The method's own, which `call` would take for itself.
            envs = self.venv.envs
            return self.by_row(
                rows, lambda ids: [getattr(envs[i], name)(*args, **kwargs) for i in ids]
            )
        return self.by_row(rows, lambda ids: self.venv.call(name, *args, env_ids=ids, **kwargs))

    def is_wrapped(self, rows: Iterable[int], kind: type) -> list[bool]:
        """Whether each row's env has a layer of that class."""
        return self.by_row(rows, partial(self.venv.apply, partial(_has_layer, kind)))


def _has_layer(kind: type, env: Env) -> bool:
    return any(isinstance(layer, kind) for layer in layers(env))

"""A vector env as a flat batch: one row for each agent of each env, env by env."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..spaces.bounds import blank
from ..spaces.masks import MASK, flat_mask, has_mask, only_first_action
from ..spaces.tree import map_leaves
from ..spaces.values import ByAgent, Info, copy_value
from ..vector.batch.actions import ActionReader
from ..vector.env import VectorEnv
from ..vector.errors import OrderError
from ..wrappers.flow.black_death import flags_for_absent_agent


class Ending(NamedTuple):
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
    infos: list[dict[str, Any]]
    endings: list[Ending]


class Rows:
    """A row's episode is its env's: an agent that left earlier ends then, with its own cause."""

    def __init__(self, venv: VectorEnv, user: str) -> None:
        if not isinstance(venv, VectorEnv):
            raise TypeError(f"{user} takes what vectorize returns, not {venv!r}")
        self.venv, self.pool = venv, venv.pool
        layout = self.pool.layout
        self.observation_space, self.action_space = layout.blocks[
            layout.common_block(user, layout.agents)
        ].spaces
        self._agents, self.width = layout.agents, len(layout.agents)
        self.count = venv.num_envs * self.width
        self._reader = ActionReader(self.action_space)
        self._causes = np.zeros((2, venv.num_envs, self.width), bool)
        self._present_infos: list[ByAgent] | None = None
        self._sent = False

    def observations(self) -> Any:
        """The latest observation of every row."""
        batch = self.pool.table.read_space(0, self.observation_space, slice(None))
        return map_leaves(lambda leaf: leaf.reshape(self.count, *leaf.shape[2:]), batch)

    def alive(self) -> np.ndarray:
        """Whether each row's agent acts on the next step."""
        return self.pool.table["alive"].flatten()

    def _infos(self, infos: ByAgent) -> list[dict[str, Any]]:
        """An env's infos by row. What belongs to no agent is in every row."""
        rows = [infos.get(agent) or {} for agent in self._agents]
        if infos.keys() <= self.pool.layout.columns.keys():
            return rows
        common = {key: value for key, value in infos.items() if key not in self.pool.layout.columns}
        return [copy_value(common) | row for row in rows]

    def reset(self, env_ids: list[int], seeds: list[Any], options: list[Any]) -> list[Any]:
        """Reset some envs, and give the infos of their rows."""
        seeds = self.pool.seeds_for(seeds, env_ids)
        self.pool.abandon(env_ids)  # After a timeout, a reset is an adapter's only way on.
        self._sent = False
        reports = self.pool.reset(env_ids, seeds, options, *self.venv.settings)
        self._causes[:, env_ids] = False
        present = self._present_infos = self._present_infos or [{}] * self.venv.num_envs
        for env_id, (infos, *_) in zip(env_ids, reports, strict=True):
            present[env_id] = infos
        return [info for infos, *_ in reports for info in self._infos(infos)]

    def send(self, actions: Any) -> None:
        """Start a step of every env."""
        pool, venv = self.pool, self.venv
        pool.check_steppable(pool.all_ids, venv.autoreset)
        read = self._reader.read(actions, (self.count,), f"{self.count} rows", self.alive)
        shape = venv.num_envs, self.width
        batch = {path: leaf.reshape(shape + leaf.shape[1:]).copy() for path, leaf in read.items()}
        pool.send(pool.all_ids, (batch,), *venv.settings, venv.autoreset)
        self._sent = True

    def receive(self) -> RowStep:
        """The results of the step that `send` started."""
        if not self._sent:
            raise OrderError("there is no step to wait for: start one first")
        reports, table = self.pool.finish(self.pool.all_ids), self.pool.table
        self._sent = False
        self._present_infos = [
            infos if fresh is None else fresh for infos, _, _, fresh, _ in reports
        ]
        infos = [info for report in reports for info in self._infos(report[0])]
        flags, endings = np.zeros_like(self._causes), []
        if table["terminations"].any() or table["truncations"].any() or table["restarted"].any():
            endings = self._end_episodes(reports, flags, infos)
        terminations, truncations = flags.reshape(2, self.count)
        rewards = table["rewards"].flatten()
        return RowStep(self.observations(), rewards, terminations, truncations, infos, endings)

    def _end_episodes(
        self, reports: list[Any], flags: np.ndarray, infos: list[Any]
    ) -> list[Ending]:
        table, causes, endings = self.pool.table, self._causes, []
        now = np.stack([table["terminations"], table["truncations"]])
        leaving = now[0] | now[1]
        causes[:, leaving] = now[:, leaving]
        for row in np.flatnonzero(np.repeat(table["restarted"], self.width)):
            infos[row]["restarted"] = True
        for env_id in np.flatnonzero(table["episode_over"]).tolist():
            otherwise = np.array(flags_for_absent_agent(bool(now[1, env_id].any())))[:, None]
            flags[:, env_id] = np.where(causes[:, env_id].any(axis=0), causes[:, env_id], otherwise)
            causes[:, env_id] = False
            _, _, finals, reset_infos, _ = reports[env_id]
            for place, info in enumerate([] if finals is None else self._infos(reset_infos)):
                obs = finals.get(self._agents[place]) if leaving[env_id, place] else None
                obs = blank(self.observation_space) if obs is None else obs
                endings.append(Ending(env_id * self.width + place, obs, info))
        return endings

    def has_masks(self) -> bool:
        """Whether the present observations or infos hold action masks."""
        infos = (info for own in self._present_infos or () for info in self._infos(own))
        return has_mask(self.observation_space) or any(MASK in info for info in infos)

    def masks(self, rows: Iterable[int]) -> list[np.ndarray]:
        """Each row's present mask. An absent agent's allows only the first action."""
        if self._present_infos is None:
            raise OrderError("action masks exist only after a reset")
        alive, observed, masks = self.alive(), self.pool.table.get((0, (MASK,))), []
        for row in rows:
            env_id, place = divmod(row, self.width)
            if not alive[row]:
                mask = only_first_action(self.action_space)
            elif observed is not None:
                mask = observed[env_id, place]
            else:
                mask = self._present_infos[env_id].get(self._agents[place], {}).get(MASK)
            masks.append(flat_mask(self.action_space, mask).astype(bool))
        return masks

    def by_row(self, rows: Iterable[int], ask: Any) -> list[Any]:
        """`ask(env_ids)` once for the envs of these rows, and its answers spread over the rows."""
        owners = [range(self.count)[row] // self.width for row in rows]
        env_ids = list(dict.fromkeys(owners))
        answers = dict(zip(env_ids, ask(env_ids), strict=True)) if env_ids else {}
        return [answers[env_id] for env_id in owners]

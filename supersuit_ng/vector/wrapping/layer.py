"""`VectorLayer`: some modifiers on all the envs of a vector env."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from ..._util.snapshots import CopiedWhole
from ...modifiers.core.base_registry import BaseRegistry
from ...modifiers.core.joint import JointModifier, JointRegistry
from ...modifiers.core.registry import ModifierRegistry
from ...spaces.compare import AgentSpaces
from ...spaces.tree import stack_values, take
from ...wrappers.modifier_wrapper import mask_place_of
from ..errors import OrderError, envs_text
from ..pool import EnvPool
from ..results import LatestResults, Results, RowBuffers
from ..shard.global_state import joined_space
from ..shard.runner import EnvReport
from ..tables.layout import Layout
from ..tables.table import Table
from .selection import Group, Selection
from .views import ReportViews


class VectorLayer(CopiedWhole, ABC):
    """Turns the results of a pool, or of the layer inside, into its own; and actions the other way.

    `steps` are `Modifier`s, or one `JointModifier`. `depth` counts all the steps further in.
    """

    _registry: ModifierRegistry

    def __init__(
        self, pool: EnvPool, inner: "EnvPool | VectorLayer", steps: Sequence[Any], depth: int
    ) -> None:
        self._pool = pool
        self._inner = inner
        self._inner_layout: Layout = self._inner.layout
        agents = self._inner_layout.agents
        takes_turns = self._inner_layout.api == "AEC"
        self._views = [ReportViews(i, takes_turns, self._inner_state_space) for i in pool.all_ids]
        envs = [views.context for views in self._views]
        if isinstance(inner, VectorLayer):
            envs[0].mask_place = inner._registry.mask_place
        else:
            (envs[0].mask_place,) = pool.dispatcher.apply([0], mask_place_of)
        self._joint = None
        if isinstance(steps[0], JointModifier):
            self._joint = JointRegistry(steps[0], agents, depth, envs)
            steps = self._joint.space_modifiers()
        getters = self._inner_observation_space, self._inner_action_space
        self._registry = registry = ModifierRegistry(steps, *getters, agents, depth, envs=envs)
        self.learning_registry: BaseRegistry[Any] = self._joint or registry
        """The one that is frozen and saved."""
        if self._joint is not None:
            for hook, passes in self._joint.passes().items():
                registry.passes[hook] = registry.passes.get(hook, []) + passes
        spaces = {
            a: AgentSpaces(registry.observation_space(a), registry.action_space(a)) for a in agents
        }
        self.layout: Layout = self._inner_layout.with_spaces(spaces)
        self._groups = [
            Group(slot.group, pool.num_envs, self._inner_layout, self.layout)
            for slot in registry.slots[0].values()
            if slot.index == 0
        ]
        stages = (stage for slot in registry.slots[0].values() for stage in slot.stages.values())
        self._has_own_copies = self._joint is not None or not all(s.on_slots for s in stages)
        self._has_own_copies |= registry.changes_infos
        """Whether any hook is called slot by slot, and so may read infos, masks or the state."""
        self._changes_state = self._joint is not None and self._joint.state_space is not None
        self.state_source: Any = True if self._changes_state else self._inner.state_source
        self.row_format = pool.runner_type.row_format(self.layout)
        self._buffers = RowBuffers(self.row_format)
        self.latest = LatestResults(self.row_format, pool.num_envs)
        self._selections: dict[str, tuple[Any, Selection]] = {}
        self._is_playing = np.zeros((pool.num_envs, len(agents)), bool)
        self._has_played = np.zeros((pool.num_envs, len(agents)), bool)
        self._results_seen = np.full(pool.num_envs, -1)
        """The pool's `results_received`, for each env whose state here follows from those."""

    def _parts_copied_apart(self) -> list[CopiedWhole]:
        return [self._pool, self._inner]

    def _inner_observation_space(self, agent: Hashable) -> Space:
        return self._inner_layout.spaces[agent].observation

    def _inner_action_space(self, agent: Hashable) -> Space:
        return self._inner_layout.spaces[agent].action

    def _inner_state_space(self) -> Space | None:
        return self._inner.state_space

    @property
    def state_space(self) -> Space | None:
        """The space of one env's outer state."""
        if self._joint is not None and self._changes_state:
            return self._joint.state_space
        if self.state_source == "observations":
            return joined_space(self.layout)
        return self._inner.state_space

    def spaces_after_each_modifier(self) -> Iterator[tuple[Any, Mapping[Hashable, AgentSpaces]]]:
        """Each modifier, innermost first, with the agents' spaces after it."""
        *earlier, last = self.learning_registry.modifiers
        for modifier in earlier:
            spaces = dict(self.layout.spaces)
            for agent, slot in self._registry.slots[0].items():
                if later := [position for position in slot.stages if position > modifier._position]:
                    spaces[agent] = slot.stages[min(later)].inner
            yield modifier, spaces
        yield last, self.layout.spaces

    @abstractmethod
    def _inner_actions(self, env_ids: list[int], actions: Any) -> Any:
        """Take a batch of actions through the hooks."""

    @abstractmethod
    def _transform(self, step: Results, start: Results, rows: "RowEvents") -> Results:
        """The outer results. `step` is `start` as it was before any reset in the same step."""

    def check_steppable(self, env_ids: list[int]) -> None:
        """Refuse envs whose last results have not come through here."""
        index = self._pool.index(env_ids)
        is_stale = self._results_seen[index] != self._pool.results_received[index]
        if np.count_nonzero(is_stale):
            raise OrderError(
                f"reset {envs_text(np.compress(is_stale, env_ids).tolist())} first: the wrappers "
                "of a vector env need a reset before their first step, after an error, and after "
                "the vector env inside has been used without them"
            )

    def reseed(self, seeds: Mapping[int, int | None]) -> None:
        """Take note of the seeds of a reset that is about to be sent."""
        for env_id, seed in seeds.items():
            self._registry.reseed(env_id, seed)
            if self._joint is not None:
                self._joint.reseed(env_id, seed)

    def actions(self, env_ids: list[int], actions: Any) -> Any:
        """The batch of actions for the layer inside."""
        index = self._pool.index(env_ids)
        self._results_seen[index] = -1  # In case a hook fails after others have run.
        actions = self._inner_actions(env_ids, actions)
        self._results_seen[index] = self._pool.results_received[index]
        return actions

    def results(self, inner: Results) -> Results:
        """What the caller gets for these results."""
        index = self._pool.index(inner.env_ids)
        received = self._pool.results_received[index]
        rows = RowEvents(inner, index)
        if np.count_nonzero((self._results_seen[index] != received - 1) & rows.has_step):
            self.check_steppable(inner.env_ids)
        if self._changes_state:
            inner = self._with_outer_states(inner, rows)
        outer = self._transform(inner.before_reset(), inner, rows)
        self.latest.update(outer)
        self._results_seen[index] = received
        return outer

    def _new_results(self, step: Results) -> Results:
        """Outer results with the header and the reports of these, to be written into."""
        table = self._buffers.table(len(step.env_ids))
        table.header[:] = step.table.header
        return Results(step.env_ids, table, list(step.reports))

    def _begin_resets(self, outer: Results, start: Results) -> dict[int, Any]:
        """Set aside what resets in the same step are about to replace, by row."""
        table = outer.table
        before = {
            row: (table.rows(row), outer.reports[row])
            for row, report in enumerate(start.reports)
            if report.before_reset
        }
        rewards = table["rewards"].copy()
        table.header[:] = start.table.header
        table["rewards"][:] = rewards
        for row in before:
            outer.reports[row] = start.reports[row]
        return before

    def _select(self, hook: str, env_ids: np.ndarray, chosen: np.ndarray) -> Selection:
        """Most steps give a hook the very slots that the last one gave it."""
        key = env_ids.tobytes(), chosen.tobytes()
        if self._selections.get(hook, (None,))[0] != key:
            self._selections[hook] = key, Selection(self._groups, env_ids, chosen.copy())
        return self._selections[hook][1]

    def _bring_into_play(self, rows: "RowEvents", present: np.ndarray) -> None:
        """Begin the episodes of those who are `present`, `[rows, agents]`, and were not."""
        joining = present > self._is_playing[rows.index]
        if not np.count_nonzero(joining):
            return
        self._is_playing[rows.index] |= joining
        self._has_played[rows.index] |= joining
        selection = self._select("reset", rows.env_ids, joining)
        for _, slot in selection.slots() if self._has_own_copies else ():
            slot.begin(episode=0)
        self._registry.run("reset", selection.batches)

    def _start_episodes(self, rows: "RowEvents", alive: np.ndarray) -> None:
        """Follow the resets among these rows."""
        env_ids = rows.env_ids[rows.started]
        self._is_playing[env_ids] = False
        self._has_played[env_ids] = False
        for env_id in env_ids.tolist() if self._joint else ():
            self._joint.copies[env_id].reset()  # type: ignore[union-attr]
        self._bring_into_play(rows, alive & rows.started[:, None])

    def _transform_rewards(self, rows: "RowEvents", present: np.ndarray, table: Table) -> None:
        """Change a table's rewards: of those who are `present`, and any that others are paid."""
        if "reward" not in self._registry.passes:
            return
        rewards = table["rewards"]
        chosen = present | (rewards != 0)
        if self._joint is not None:
            agents = np.fromiter(self.layout.agents, object)
            for env_id, flags in zip(rows.env_ids.tolist(), present, strict=True):
                self._joint.copies[env_id].present_agents = agents[flags].tolist()
        elif np.count_nonzero(early := chosen > self._has_played[rows.index]):
            chosen &= ~early
            for row, slot in self._select(
                "preview", rows.env_ids, early
            ).slots():  # They have yet to join.
                column = self.layout.columns[slot.context.agent]
                rewards[row, column] = slot.preview("reward").run(
                    "reward", rewards.item(row, column)
                )
        selection = self._select("reward", rows.env_ids, chosen)
        selection.read_rewards(rewards)
        self._registry.run("reward", selection.batches)
        selection.write_rewards(rewards)

    def _with_outer_masks(self, env_id: int, report: EnvReport) -> EnvReport:
        if not report.method_masks:
            return report
        slots = self._registry.slots[env_id]
        masks = {a: slots[a].context.outer_mask(mask) for a, mask in report.method_masks.items()}
        return report._replace(method_masks=masks)

    def _with_outer_states(self, inner: Results, rows: "RowEvents") -> Results:
        """All of a step's states are counted, before any is changed."""
        modifier = self._joint.copies[0]  # type: ignore[union-attr]
        steps = [report.of_step for report in inner.reports]
        later = [report for report in inner.reports if report.before_reset]
        states = stack_values([report.state for report in steps + later])
        is_new = np.append(~rows.lost, np.ones(len(later), bool))
        if not modifier.frozen and is_new.any():
            modifier._remember_state(take(states, is_new), (int(is_new.sum()),))
        states = modifier._outer_state(states, is_new.shape)
        reports = [report._replace(state=take(states, row)) for row, report in enumerate(steps)]
        position = len(steps)
        for row, report in enumerate(inner.reports):
            if report.before_reset:
                before_reset = report.before_reset[0], reports[row]
                reports[row] = report._replace(
                    state=take(states, position), before_reset=before_reset
                )
                position += 1
        return inner._replace(reports=reports)


class RowEvents:
    """What has happened in each row of some results."""

    def __init__(self, results: Results, index: slice | list[int]) -> None:
        table = results.table
        self.env_ids = np.array(results.env_ids)
        self.index = index
        """What picks these envs from an array with an entry for each."""
        self.started = table["started"]
        """It shows the start of an episode."""
        self.has_step = table["episode_over"] >= self.started
        """It tells of a step, and not of a reset alone."""
        self.lost = table["episode_over"] & table["restarted"]
        """That step only ends an episode that was lost with its worker."""
        self.stepped = self.has_step > self.lost
        """The env took that step."""

    def ending(self, table: Table) -> np.ndarray:
        """`[rows, agents]`: whose episode has ended with a step that the env took."""
        return (table["terminations"] | table["truncations"]) & self.stepped[:, None]

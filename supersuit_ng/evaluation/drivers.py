"""The two kinds of vector env, as `rollout` drives them. The policy always sees every row."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from .._util.arguments import accepts, signature_text
from .._util.names import agent_type, keys_mismatch, short_list
from ..spaces.fitting import check_not_a_pair
from ..spaces.masks import MAX_MASK_SIZE, mask_size, random_action
from ..spaces.objects import (
    blank_entry,
    object_array,
    stack_entries,
    with_object_arrays,
    with_tuples,
)
from ..spaces.tree import build_value, map_leaves, part_at, rows_at
from ..spaces.values import ByAgent, as_array
from ..vector.base import SteppedBase
from ..vector.env import VectorEnv, VectorStep
from ..vector.info import VectorInfo
from ..vector.turns import Turn, TurnVectorEnv
from .memory_guard import MemoryGuard
from .models import ModelPolicy, is_model
from .results import PolicyContext


class Driver(ABC):
    """Asks the policy, and steps the envs that are playing."""

    venv: Any
    keys: list[Hashable]

    def __init__(self, venv: SteppedBase, policy: Any, chunked: bool, context: bool) -> None:
        self.venv = venv.with_autoreset("Disabled")
        self._chunked = chunked
        self._context = context
        self.policy: Any = self._by_key("random" if policy is None else policy, policy is None)
        self.parts = list(self.policy.values()) if isinstance(self.policy, Mapping) else [policy]
        for part in self.parts:
            if not callable(part) and (chunked or part != "random" or part is policy):
                raise TypeError(
                    f"policy must be a function, a model or a dict of them, not {part!r}. Unless "
                    "chunked, it may be left out, or an entry may be 'random'"
                )
            if callable(part) and not accepts(part, 1 + self._takes_context(part)):
                raise TypeError(
                    f"with context={context}, rollout calls {self._expected_call()}, but "
                    f"{signature_text(part)} can't be called so"
                )
        self.models = [part.model for part in self.parts if isinstance(part, ModelPolicy)]
        if self.models and chunked:
            raise TypeError("a model's predict gives one action at a time: leave out chunked=True")
        self.generators: dict[int, np.random.Generator] = {}
        self._memories = MemoryGuard(self.venv.num_envs)

    def _by_key(self, policy: Any, is_for_each: bool) -> Any:
        """One function for all, or a dict with a function or "random" for each key."""
        if is_for_each or is_model(policy):
            policy = dict.fromkeys(self.keys, policy)
        if not isinstance(policy, Mapping):
            return policy
        if _is_by_type(policy, self.keys):
            policy = {key: policy[agent_type(key)] for key in self.keys}
        if set(policy) != set(self.keys):
            raise ValueError(f"policy must be {keys_mismatch(self.keys, policy)}")
        venv = self.venv
        return {
            key: ModelPolicy(part, venv.action_space(key), venv.num_envs, venv.api == "AEC")
            if is_model(part)
            else part
            for key, part in policy.items()
        }

    def _takes_context(self, policy: object) -> bool:
        return self._context or isinstance(policy, ModelPolicy)

    def _expected_call(self) -> str:
        is_for_all = isinstance(self.venv, VectorEnv) and not isinstance(self.policy, Mapping)
        form = "a dict of batches by agent" if is_for_all else "one batch, with a row for each env"
        arguments = "(observations, context)" if self._context else "(observations)"
        return f"policy{arguments}, where the observations and the actions are each {form}"

    def start_episodes(self, env_ids: list[int]) -> None:
        """Tell each policy with memory which envs start anew."""
        self._memories.clear(env_ids)
        for part in {id(part): part for part in self.parts}.values():
            if hasattr(part, "reset"):
                part.reset(np.array(env_ids))

    @abstractmethod
    def plan(self, playing: list[int]) -> list[Any]:
        """The batched actions for the next steps: one, unless the policy is chunked."""

    @abstractmethod
    def agents_to_move(self, playing: list[int]) -> list[Hashable]:
        """Who is to move in any of these envs."""

    @abstractmethod
    def info_of(self, result: Any) -> Any:
        """The `VectorInfo` of a step's result, or the `Turn` itself."""

    @abstractmethod
    def by_agent(self, result: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rewards and the `episode_returns` of a result, each as `[agents, envs]`."""

    @abstractmethod
    def note_final_infos(self, result: Any, by_row: list[ByAgent]) -> None:
        """Add the last infos in a result to those of each row's episode."""

    @abstractmethod
    def own_fields(self, before: Any, after: Any, row: int) -> dict[str, Any]:
        """The fields of a `Transition` that differ between the two kinds of vector env."""

    def step(self, actions: Any, env_ids: list[int]) -> tuple[Any, Any]:
        """The result of a step of some envs, and its `info_of`."""
        result = self.venv.step(rows_at(actions, env_ids), env_ids)
        return result, self.info_of(result)

    def transition(self, before: Any, after: Any, row: int) -> dict[str, Any]:
        """The fields of a `Transition` that come from one row of two results."""
        old = self.info_of(before)
        new = self.info_of(after)
        batched = {
            "action_masks": old.action_masks,
            "state": old.state,
            "next_state": new.next_state,
        }
        fields = with_tuples(batched, row) | {"infos": new.infos[row]}
        fields["action_masks"] = _as_bools(fields["action_masks"])
        return fields | self.own_fields(before, after, row)

    def _random_moves(self, space: Space, env_ids: list[int], masks: list[Any]) -> Any:
        """A batch of legal actions, each drawn from the generator of its env's episode."""
        pairs = zip(masks, map(self.generators.__getitem__, env_ids), strict=True)
        return stack_entries(space, [random_action(space, mask, rng) for mask, rng in pairs])

    def _spread(self, batch: Any, env_ids: list[int]) -> Any:
        """A row for every env. One with nothing to play shows another's, which any policy takes."""
        if len(env_ids) == self.venv.num_envs:
            return with_tuples(batch)
        rows = np.zeros(self.venv.num_envs, int)
        rows[env_ids] = range(len(env_ids))
        return with_tuples(batch, rows)

    def _ask(
        self,
        policy: Any,
        env_ids: list[int],
        observations: Any,
        moving: ByAgent,
        context: Callable[[], PolicyContext],
    ) -> Any:
        """Call a policy, given the observations and context of the rows of `env_ids`.

        `moving` says, by agent or group, on which of those rows its action counts.
        """
        observations = self._spread(observations, env_ids)
        if not self._takes_context(policy):
            self._memories.note_call(policy, env_ids, moving)
            return policy(observations)

        def widened(active: np.ndarray) -> np.ndarray:
            everywhere = np.zeros((self.venv.num_envs, *active.shape[1:]), bool)
            everywhere[env_ids] = active
            return everywhere

        own = context()
        masks, state = self._spread((own.action_masks, own.state), env_ids)
        return policy(observations, PolicyContext(map_leaves(widened, own.active), masks, state))

    def _checked(self, actions: Any, space: Space, outer: tuple[int, ...], owner: Any) -> Any:
        """The policy's actions as arrays of our own, if they have the declared layout."""

        def leaf_of(path: Any, leaf: Space) -> np.ndarray:
            part = part_at(actions, path)
            if leaf.shape is None:
                return object_array(part, (len(part), *outer) if self._chunked else outer)
            check_not_a_pair(part, leaf, owner)
            array = as_array(part).copy()
            shape = (*outer, *leaf.shape)
            if array.shape[self._chunked :] != shape or not array.size:
                layout = ("horizon", *shape) if self._chunked else shape
                raise ValueError(
                    f"the policy's actions for {owner} have the shape {array.shape}, but with "
                    f"chunked={self._chunked} they must be [{', '.join(map(str, layout))}]"
                )
            return array

        return build_value(space, leaf_of)


class ParallelDriver(Driver):
    """Plays what `vectorize` returns."""

    venv: VectorEnv

    def __init__(self, venv: VectorEnv, policy: Any, chunked: bool, context: bool) -> None:
        if not venv.grouped and _is_by_type(policy, venv.possible_agents):
            venv = venv.with_groups("type")
        self.keys = list(venv.members)
        super().__init__(venv, policy, chunked, context)

    def _outer(self, key: Hashable, rows: int) -> tuple[int, ...]:
        return (rows, len(self.venv.members[key])) if self.venv.grouped else (rows,)

    def _observations(self, result: VectorStep) -> ByAgent:
        space_of = self.venv.observation_space
        rows = len(result[4].env_ids)
        return {
            key: with_object_arrays(space_of(key), batch, self._outer(key, rows))
            for key, batch in result[0].items()
        }

    def plan(self, playing: list[int]) -> list[Any]:
        venv = self.venv
        last = venv.last(playing)
        observations = self._observations(last)
        info = last[4]
        if isinstance(self.policy, Mapping):
            is_masked = info.has_masks()
            actions = {key: self._act(key, observations[key], info, is_masked) for key in self.keys}
        else:
            actions = self._ask(
                self.policy,
                playing,
                observations,
                info.alive,
                lambda: PolicyContext(info.alive, info.action_masks, info.state),
            )
        if not isinstance(actions, Mapping) or set(actions) != set(self.keys):
            raise ValueError(f"the policy must return a dict with the keys {short_list(self.keys)}")
        checked = {}
        for key in self.keys:
            outer = self._outer(key, venv.num_envs)
            checked[key] = self._checked(actions[key], venv.action_space(key), outer, key)
        if not self._chunked:
            return [checked]
        horizons: set[int] = set()
        map_leaves(lambda leaf: horizons.add(len(leaf)), checked)
        if len(horizons) > 1:
            raise ValueError(f"a chunk must have one horizon, not {sorted(horizons)}")
        return [rows_at(checked, time) for time in range(horizons.pop())]

    def _act(self, key: Hashable, observations: Any, info: VectorInfo, is_masked: bool) -> Any:
        playing = info.env_ids.tolist()
        alive = info.alive[key]
        policy = self.policy[key]
        if callable(policy):
            return self._ask(
                policy,
                playing,
                observations,
                {key: alive},
                lambda: PolicyContext(alive, info.action_masks[key], info.state),
            )
        masks = []
        for index in np.ndindex(alive.shape):
            mask = (
                with_tuples(info.action_masks[key], index) if is_masked and alive[index] else None
            )
            # Without a forbidden action, the draw is the same as from an env without masks.
            masks.append(None if isinstance(mask, np.ndarray) and mask.all() else mask)
        env_ids = np.repeat(playing, len(self.venv.members[key])).tolist()
        moves = self._random_moves(self.venv.action_space(key), env_ids, masks)
        by_env = map_leaves(lambda leaf: leaf.reshape(alive.shape + leaf.shape[1:]), moves)
        return self._spread(by_env, playing)

    def agents_to_move(self, playing: list[int]) -> list[Hashable]:
        alive = self.venv.with_groups(None).last(playing)[4].alive
        return [agent for agent, rows in alive.items() if rows.any()]

    def info_of(self, result: VectorStep) -> VectorInfo:
        return result[4]

    def by_agent(self, result: VectorStep) -> tuple[np.ndarray, np.ndarray]:
        def ungrouped(keyed: ByAgent) -> np.ndarray:
            rows: ByAgent = {}
            for key, members in self.venv.members.items():
                rows.update(zip(members, keyed[key].reshape(-1, len(members)).T, strict=True))
            return np.array([rows[agent] for agent in self.venv.possible_agents])

        return ungrouped(result[1]), ungrouped(result[4].episode_returns)

    def note_final_infos(self, result: VectorStep, by_row: list[ByAgent]) -> None:
        _, _, terminations, truncations, info = result
        for key, members in self.venv.members.items():
            has_ended = (terminations[key] | truncations[key]).reshape(len(by_row), -1)
            is_absent = ~info.alive[key].reshape(len(by_row), -1)
            for row, place in np.argwhere(has_ended | is_absent).tolist():
                agent = members[place]
                # One that has left gets its info again when it is paid later.
                earlier = {} if has_ended[row, place] else by_row[row][agent]
                by_row[row][agent] = earlier | (info.infos[row].get(agent) or {})

    def own_fields(self, before: VectorStep, after: VectorStep, row: int) -> dict[str, Any]:
        batched = dict(zip(("rewards", "terminations", "truncations"), after[1:4], strict=True))
        batched["acted"] = after[4].acted
        seen, next_seen = (
            {key: _row_of(self.venv.observation_space(key), own[key], row) for key in self.keys}
            for own in (before[0], after[0])
        )
        return with_tuples(batched, row) | {
            "observations": seen,
            "next_observations": next_seen,
            "player": None,
            "final_observations": None,
            "final_infos": None,
        }


class TurnDriver(Driver):
    """Plays what `vectorize_turns` returns."""

    venv: TurnVectorEnv

    def __init__(self, venv: TurnVectorEnv, policy: Any, chunked: bool, context: bool) -> None:
        if chunked:
            raise ValueError(
                "chunked=True is for simultaneous moves; in turns, others move between"
            )
        self.keys = venv.possible_agents
        super().__init__(venv, policy, chunked, context)
        named = self.policy if isinstance(self.policy, Mapping) else ()
        self._ranks = {agent: rank for rank, agent in enumerate(named)}
        self._has_masks = mask_size(venv.action_space()) <= MAX_MASK_SIZE

    def _moves(self, policy: Any, env_ids: list[int], owner: Hashable) -> Any:
        turn = self.venv.last(env_ids)

        def context() -> PolicyContext:
            return PolicyContext(
                np.ones(len(env_ids), bool), _as_bools(turn.action_masks), turn.state
            )

        seen = with_object_arrays(self.venv.observation_space(), turn.observations, (len(env_ids),))
        actions = self._ask(policy, env_ids, seen, {None: np.ones(len(env_ids), bool)}, context)
        return self._checked(actions, self.venv.action_space(), (self.venv.num_envs,), owner)

    def plan(self, playing: list[int]) -> list[Any]:
        if not isinstance(self.policy, Mapping):
            return [self._moves(self.policy, playing, "the players")]
        space = self.venv.action_space()
        turn = self.venv.last(playing)
        rows_by_agent: dict[Any, list[int]] = {}
        for row, player in enumerate(turn.players.tolist()):
            rows_by_agent.setdefault(self.keys[player], []).append(row)
        chosen = [blank_entry(space)] * self.venv.num_envs
        for agent in sorted(rows_by_agent, key=self._ranks.__getitem__):
            rows = rows_by_agent[agent]
            env_ids = [playing[row] for row in rows]
            if callable(policy := self.policy[agent]):
                moves = rows_at(self._moves(policy, env_ids, agent), env_ids)
            else:
                masks = [
                    with_tuples(turn.action_masks, r) if self._has_masks else None for r in rows
                ]
                moves = self._random_moves(space, env_ids, masks)
            for place, env_id in enumerate(env_ids):
                chosen[env_id] = rows_at(moves, place)
        return [stack_entries(space, chosen)]

    def agents_to_move(self, playing: list[int]) -> list[Hashable]:
        return [self.keys[player] for player in self.venv.last(playing).players]

    def info_of(self, result: Turn) -> Turn:
        return result

    def by_agent(self, result: Turn) -> tuple[np.ndarray, np.ndarray]:
        return result.rewards.T, result.episode_returns.T

    def note_final_infos(self, result: Turn, by_row: list[ByAgent]) -> None:
        for own, final_infos in zip(by_row, result.final_infos, strict=True):
            own.update(final_infos or {})

    def own_fields(self, before: Turn, after: Turn, row: int) -> dict[str, Any]:
        player = self.keys[before.players[row]]
        fields = {
            "observations": _row_of(self.venv.observation_space(), before.observations, row),
            "next_observations": _row_of(self.venv.observation_space(), after.observations, row),
            "player": player,
            "acted": {agent: agent == player and not after.restarted[row] for agent in self.keys},
            "final_observations": after.final_observations[row],
            "final_infos": after.final_infos[row],
        }
        for name in ("rewards", "terminations", "truncations"):
            fields[name] = dict(zip(self.keys, getattr(after, name)[row], strict=True))
        if after.episode_over[row] and player in (fields["final_observations"] or ()):
            fields["next_observations"] = fields["final_observations"][player]
            fields["infos"] = fields["final_infos"][player]
        return fields


def _is_by_type(policy: object, agents: list[Hashable]) -> bool:
    """Whether it is a dict by the agents' types, and not by their names."""
    types = set(map(agent_type, agents))
    return isinstance(policy, Mapping) and set(policy) == types != set(agents)


def _row_of(space: Space, batch: Any, row: int) -> Any:
    return build_value(space, lambda path, _: part_at(batch, path)[row])


def _as_bools(masks: Any) -> Any:
    """Flat masks hold only 0 and 1, and a view keeps a huge one from being built."""
    return map_leaves(lambda mask: None if mask is None else mask.view(bool), masks)

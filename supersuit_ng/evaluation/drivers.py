"""The two kinds of vector env, as `rollout` drives them. The policy always sees every row."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from ..spaces.bounds import blank
from ..spaces.masks import MASK, find_mask, has_mask, random_action
from ..spaces.tree import build_value, map_leaves, part_at, stack_values, take
from ..vector.env import VectorEnv
from ..vector.turns import TurnVectorEnv


class Driver:
    """Asks the policy, steps the envs that are playing, and keeps what random play needs."""

    venv: Any
    keys: list[Hashable]

    def __init__(self, venv: Any, policy: Any, chunked: bool) -> None:
        self.venv, self._chunked = venv, chunked
        self.policy: Any = dict.fromkeys(self.keys, "random") if policy is None else policy
        if isinstance(self.policy, Mapping) and set(self.policy) != set(self.keys):
            raise ValueError(f"policy needs the keys {self.keys}, not {list(self.policy)}")
        self.parts = list(self.policy.values()) if isinstance(self.policy, Mapping) else [policy]
        for part in self.parts:
            if not callable(part) and (chunked or part != "random" or part is policy):
                raise TypeError(
                    f"policy must be a function or a dict of them, not {part!r}. Unless chunked, "
                    "it may be left out, or an entry may be 'random'"
                )
        self.generators: dict[int, np.random.Generator] = {}
        self._infos: dict[int, Any] = {}

    def rows(self, playing: list[int]) -> np.ndarray:
        """An env with nothing to play shows another's row, which any policy can cope with."""
        rows = np.full(self.venv.num_envs, playing[0])
        rows[playing] = playing
        return rows

    def reset(self, env_ids: list[int], seeds: list[Any]) -> None:
        """Start episodes."""
        raise NotImplementedError

    def plan(self, playing: list[int]) -> list[Any]:
        """The batched actions for the next steps: one, unless the policy is chunked."""
        raise NotImplementedError

    def step(self, actions: Any, env_ids: list[int]) -> tuple[Any, Any]:
        """Step without autoreset; the result, and its part with `episode_over` and the like."""
        raise NotImplementedError

    def transition(self, result: Any, row: int) -> dict[str, Any]:
        """The fields of a `Transition` that come from one row of a result."""
        raise NotImplementedError

    def player(self, env_id: int) -> Hashable | None:
        """Who is to move, if agents take turns."""
        return None

    def _checked(self, actions: Any, space: Any, outer: tuple[int, ...], owner: Any) -> Any:
        """The policy's actions as arrays of our own, if they have the declared layout."""

        def leaf_of(path: Any, leaf: Any) -> np.ndarray:
            array, shape = np.array(part_at(actions, path)), (*outer, *leaf.shape)
            if array.shape[self._chunked :] != shape or not array.size:
                layout = ("horizon", *shape) if self._chunked else shape
                raise ValueError(
                    f"the policy's actions for {owner} have the shape {array.shape}, but with "
                    f"chunked={self._chunked} they must be [{', '.join(map(str, layout))}]"
                )
            return array

        return build_value(space, leaf_of)


class ParallelDriver(Driver):
    """For what `vectorize` returns."""

    venv: VectorEnv

    def __init__(self, venv: VectorEnv, policy: Any, chunked: bool) -> None:
        self.keys = list(venv.members)
        super().__init__(venv, policy, chunked)

    def reset(self, env_ids: list[int], seeds: list[Any]) -> None:
        self._infos.update(
            zip(env_ids, self.venv.reset(seeds, None, env_ids)[1].infos, strict=True)
        )

    def plan(self, playing: list[int]) -> list[Any]:
        venv = self.venv
        observations = venv.observations(self.rows(playing))
        if isinstance(self.policy, Mapping):
            actions = {key: self._act(key, observations[key], playing) for key in self.keys}
        else:
            actions = self.policy(observations)
        if not isinstance(actions, Mapping) or set(actions) != set(self.keys):
            raise ValueError(f"the policy must return a dict with the keys {self.keys}")
        checked = {}
        for key, members in venv.members.items():
            outer = (venv.num_envs, len(members)) if venv.grouped else (venv.num_envs,)
            checked[key] = self._checked(actions[key], venv.action_space(key), outer, key)
        if not self._chunked:
            return [checked]
        horizons: set[int] = set()
        map_leaves(lambda leaf: horizons.add(len(leaf)), checked)
        if len(horizons) > 1:
            raise ValueError(f"a chunk must have one horizon, not {sorted(horizons)}")
        return [take(checked, time) for time in range(horizons.pop())]

    def _act(self, key: Hashable, observations: Any, playing: list[int]) -> Any:
        if callable(self.policy[key]):
            return self.policy[key](observations)
        venv, space = self.venv, self.venv.action_space(key)
        masks = observations[MASK] if has_mask(venv.observation_space(key)) else None
        chosen = {}
        for env_id in playing:
            own = []
            for place, agent in enumerate(venv.members[key]):
                if masks is None:
                    mask = find_mask(None, self._infos[env_id].get(agent))
                else:
                    mask = masks[env_id, place] if venv.grouped else masks[env_id]
                own.append(random_action(space, mask, self.generators[env_id]))
            chosen[env_id] = stack_values(own) if venv.grouped else own[0]
        return stack_values([chosen[env_id] for env_id in self.rows(playing)])

    def step(self, actions: Any, env_ids: list[int]) -> tuple[Any, Any]:
        result = self.venv.step_with("Disabled", take(actions, env_ids), env_ids)
        self._infos.update(zip(env_ids, result[4].infos, strict=True))
        return result, result[4]

    def transition(self, result: Any, row: int) -> dict[str, Any]:
        names = "next_observations", "rewards", "terminations", "truncations"
        fields = dict(zip(names, take(result[:4], row), strict=True))
        return {**fields, "infos": result[4].infos[row]}


class TurnDriver(Driver):
    """For what `vectorize_turns` returns."""

    venv: TurnVectorEnv

    def __init__(self, venv: TurnVectorEnv, policy: Any, chunked: bool) -> None:
        if chunked:
            raise ValueError(
                "chunked=True is for simultaneous moves; in turns, others move between"
            )
        self.keys = venv.possible_agents
        super().__init__(venv, policy, chunked)

    def reset(self, env_ids: list[int], seeds: list[Any]) -> None:
        self.venv.reset(seeds, None, env_ids)

    def player(self, env_id: int) -> Hashable:
        return self.keys[self.venv.pool.table["players"][env_id]]

    def _ask(self, policy: Callable[[Any], Any], rows: np.ndarray, owner: Any) -> Any:
        actions = policy(self.venv.observations(rows))
        return self._checked(actions, self.venv.action_space(), (len(rows),), owner)

    def plan(self, playing: list[int]) -> list[Any]:
        space, masks = self.venv.action_space(), self.venv.pool.table["action_masks"]
        if not isinstance(self.policy, Mapping):
            return [self._ask(self.policy, self.rows(playing), "the players")]
        chosen = [blank(space)] * self.venv.num_envs
        for agent, policy in self.policy.items():
            to_move = [env_id for env_id in playing if self.player(env_id) == agent]
            if to_move and callable(policy):
                actions = self._ask(policy, self.rows(to_move), agent)
            for env_id in to_move:
                if callable(policy):
                    chosen[env_id] = take(actions, env_id)
                else:
                    mask = masks[env_id] if masks.size else None
                    chosen[env_id] = random_action(space, mask, self.generators[env_id])
        return [stack_values(chosen)]

    def step(self, actions: Any, env_ids: list[int]) -> tuple[Any, Any]:
        turn = self.venv.step_with("Disabled", take(actions, env_ids), env_ids)
        return turn, turn

    def transition(self, result: Any, row: int) -> dict[str, Any]:
        fields = {
            name: dict(zip(self.keys, getattr(result, name)[row], strict=True))
            for name in ("rewards", "terminations", "truncations")
        }
        next_observations = take(result.observations, row)
        return {**fields, "next_observations": next_observations, "infos": result.infos[row]}

"""The two kinds of vector env, as `rollout` drives them. The policy always sees every row."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from ..spaces.bounds import blank
from ..spaces.masks import random_action
from ..spaces.tree import build_value, map_leaves, part_at, stack_values, take
from ..spaces.values import ByAgent
from ..vector.base import SteppedBase
from ..vector.env import VectorEnv, VectorStep
from ..vector.info import VectorInfo
from ..vector.turns import Turn, TurnVectorEnv


def _mask_at(masks: Any, index: int | tuple[int, int]) -> Any:
    return map_leaves(lambda part: None if part is None else part[index], masks)


class Driver:
    """Asks the policy, steps the envs that are playing, and keeps what random play needs."""

    venv: Any
    keys: list[Hashable]

    def __init__(self, venv: SteppedBase, policy: Any, chunked: bool) -> None:
        self.venv, self._chunked = venv.with_autoreset("Disabled"), chunked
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

    def latest(self, env_ids: list[int]) -> tuple[Any, Any]:
        """The observations of these envs, and the `VectorInfo` or `Turn` that goes with them."""
        raise NotImplementedError

    def spread(self, batch: Any, env_ids: list[int]) -> Any:
        """A row for every env. One with nothing to play shows another's, which any policy takes."""
        if len(env_ids) == self.venv.num_envs:
            return batch
        rows = np.zeros(self.venv.num_envs, int)
        rows[env_ids] = range(len(env_ids))
        return take(batch, rows)

    def plan(self, playing: list[int]) -> list[Any]:
        """The batched actions for the next steps: one, unless the policy is chunked."""
        raise NotImplementedError

    def step(self, actions: Any, env_ids: list[int]) -> tuple[Any, Any, np.ndarray]:
        """The result of a step, its `VectorInfo` or `Turn`, and its rewards as `[agents, envs]`."""
        raise NotImplementedError

    def transition(self, result: Any, row: int) -> dict[str, Any]:
        """The fields of a `Transition` that come from one row of a result."""
        raise NotImplementedError

    def player(self, info: Any, row: int) -> Hashable | None:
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

    def latest(self, env_ids: list[int]) -> tuple[ByAgent, VectorInfo]:
        observations, *_, info = self.venv.last(env_ids)
        return observations, info

    def plan(self, playing: list[int]) -> list[Any]:
        venv = self.venv
        observations, info = self.latest(playing)
        if isinstance(self.policy, Mapping):
            actions = {key: self._act(key, observations[key], info) for key in self.keys}
        else:
            actions = self.policy(self.spread(observations, playing))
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

    def _act(self, key: Hashable, observations: Any, info: VectorInfo) -> Any:
        playing = info.env_ids.tolist()
        if callable(self.policy[key]):
            return self.policy[key](self.spread(observations, playing))
        venv, space = self.venv, self.venv.action_space(key)
        chosen, masks, alive = [], info.action_masks[key], info.alive[key]
        for row, env_id in enumerate(playing):
            own = []
            for place in range(len(venv.members[key])):
                index = (row, place) if venv.grouped else row
                mask = _mask_at(masks, index)
                if not alive[index] or (isinstance(mask, np.ndarray) and mask.all()):
                    mask = None  # The draw is then the same as from an env without masks.
                own.append(random_action(space, mask, self.generators[env_id]))
            chosen.append(stack_values(own) if venv.grouped else own[0])
        return self.spread(stack_values(chosen), playing)

    def step(self, actions: Any, env_ids: list[int]) -> tuple[VectorStep, VectorInfo, np.ndarray]:
        result = _, rewards, _, _, info = self.venv.step(take(actions, env_ids), env_ids)
        by_agent: ByAgent = {}
        for key, members in self.venv.members.items():
            by_agent.update(zip(members, rewards[key].reshape(len(env_ids), -1).T, strict=True))
        return result, info, np.array([by_agent[agent] for agent in self.venv.possible_agents])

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

    def latest(self, env_ids: list[int]) -> tuple[Any, Turn]:
        turn = self.venv.last(env_ids)
        return turn.observations, turn

    def player(self, info: Turn, row: int) -> Hashable:
        return self.keys[info.players[row]]

    def _ask(self, policy: Callable[[Any], Any], env_ids: list[int], owner: Hashable) -> Any:
        actions = policy(self.spread(self.venv.last(env_ids).observations, env_ids))
        return self._checked(actions, self.venv.action_space(), (self.venv.num_envs,), owner)

    def plan(self, playing: list[int]) -> list[Any]:
        if not isinstance(self.policy, Mapping):
            return [self._ask(self.policy, playing, "the players")]
        space, turn = self.venv.action_space(), self.venv.last(playing)
        chosen = [blank(space)] * self.venv.num_envs
        for agent, policy in self.policy.items():
            to_move = {i: row for row, i in enumerate(playing) if self.player(turn, row) == agent}
            if to_move and callable(policy):
                actions = self._ask(policy, list(to_move), agent)
            for env_id, row in to_move.items():
                if callable(policy):
                    chosen[env_id] = take(actions, env_id)
                else:
                    mask = _mask_at(turn.action_masks, row)
                    chosen[env_id] = random_action(space, mask, self.generators[env_id])
        return [stack_values(chosen)]

    def step(self, actions: Any, env_ids: list[int]) -> tuple[Turn, Turn, np.ndarray]:
        turn = self.venv.step(take(actions, env_ids), env_ids)
        return turn, turn, turn.rewards.T

    def transition(self, result: Any, row: int) -> dict[str, Any]:
        fields = {
            name: dict(zip(self.keys, getattr(result, name)[row], strict=True))
            for name in ("rewards", "terminations", "truncations")
        }
        next_observations = take(result.observations, row)
        return {**fields, "next_observations": next_observations, "infos": result.infos[row]}

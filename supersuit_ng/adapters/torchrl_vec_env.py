"""A vector env as TorchRL's `EnvBase`."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase
from torchrl.data import Composite, Unbounded
from torchrl.envs import EnvBase

from .._util.arguments import seeds_for
from .._util.names import agent_type
from ..checkpoint import file, saving
from ..spaces.bounds import ARRAY_SPACES
from ..spaces.compare import same_space
from ..spaces.masks import MASK, choices, flat_masks, has_mask, mask_size
from ..spaces.tree import leaves, ordered_dict_space, part_at, rows_at
from ..spaces.values import ResetOptions, without
from ..vector.env import VectorEnv, VectorStep
from ..vector.info import VectorInfo
from .limits import WarnOnce, check_rewards, check_spaces, forbids_an_action, require_vector_env
from .torchrl_specs import (
    PresentMask,
    flag_spec,
    mask_spec,
    mask_tensors,
    masked_action_spec,
    spec_of,
    state_tensors,
    to_arrays,
    to_tensors,
)

_FLAGS = ("done", "terminated", "truncated")
_CHECKPOINT = "wrappers"
_RESERVED = {*_FLAGS, "state", "next", "collector", "_reset", "_step"}


def _reset_without_learning(venv: VectorEnv) -> VectorInfo:
    """It has no seed yet, so in a normaliser's statistics it would make every run differ."""
    with venv.evaluating():
        return venv.reset()[1]


def _group_map(venv: VectorEnv) -> dict[str, list[Hashable]]:
    groups: list[tuple[Hashable, list[Hashable]]] = list(venv.members.items())
    if not venv.grouped:
        by_type: dict[Any, list[Hashable]] = {}
        for agent in venv.possible_agents:
            by_type.setdefault(agent_type(agent), []).append(agent)
        groups = []
        for kind, agents in by_type.items():
            are_alike = all(
                same_space(space_of(agent), space_of(agents[0]))
                for space_of in (venv.observation_space, venv.action_space)
                for agent in agents
            )
            groups += [(kind, agents)] if are_alike else [(agent, [agent]) for agent in agents]
    names = [str(name) for name, _ in groups]
    if taken := [name for name in names if name in _RESERVED or names.count(name) > 1]:
        raise ValueError(
            f"to_torchrl can't name a group {taken[0]!r}, which is another key's name too. "
            "Name the groups with vectorize(..., groups={name: agents})"
        )
    return {str(name): list(agents) for name, agents in groups}


class _Group:
    """The specs and tensors of one group. What its infos hold is told from a reset."""

    def __init__(self, venv: VectorEnv, name: str, first: VectorInfo) -> None:
        self.name = name
        self.agents = venv.members[name]
        self.outer = venv.num_envs, len(self.agents)
        self.action_space = venv.action_space(name)
        space: Any = venv.observation_space(name)
        infos = [own for infos in first.infos for a in self.agents if (own := infos.get(a))]
        self.has_masks = mask_size(self.action_space) > 0 and (
            has_mask(space)
            or any(MASK in own for own in infos)
            or all(venv.has_attr("action_masks"))
        )
        if self.has_masks and has_mask(space):
            space = ordered_dict_space(without(space, [MASK]))
        self.observation_space = space
        discrete = {path: choices(leaf) for path, leaf in leaves(self.action_space)}
        self.present_masks = {
            path: PresentMask(counts)
            for path, counts in discrete.items()
            if counts and self.has_masks
        }
        self.info_shapes = {
            key: np.shape(value)
            for own in infos
            for key, value in own.items()
            if isinstance(key, str) and key != MASK and _is_numeric(value)
        }

    def observation_spec(self, first: VectorInfo) -> Composite:
        outer = self.outer
        specs = {
            "observation": spec_of(self.observation_space, outer, observed=True),
            "mask": flag_spec(*outer),
        }
        if self.has_masks:
            specs[MASK] = mask_spec(self._masks(first), outer)
        if self.info_shapes:
            infos = {key: Unbounded(outer + shape) for key, shape in self.info_shapes.items()}
            specs["info"] = Composite(infos, shape=outer)
        return Composite(specs, shape=outer)

    def _masks(self, info: VectorInfo) -> Any:
        return mask_tensors(info.action_masks[self.name], info.alive[self.name])

    def restore_last_masks(self, masks: Any, truncated: np.ndarray, info: VectorInfo) -> None:
        """Q-learning bootstraps a truncated episode from the best action that is legal there."""
        for row, place in np.argwhere(truncated).tolist():
            given = (info.final_action_masks[row] or {}).get(self.agents[place])
            for path, flat in flat_masks(self.action_space, given).items():
                if flat.any():
                    part_at(masks, tuple(map(str, path)))[row, place] = torch.from_numpy(flat != 0)

    def observe(self, observations: Any, info: VectorInfo, warn: WarnOnce) -> dict[str, Any]:
        tensors = {
            "observation": to_tensors(self.observation_space, observations),
            "mask": torch.tensor(info.alive[self.name]),
        }
        if self.has_masks:
            tensors[MASK] = self._masks(info)
            for path, present in self.present_masks.items():
                present.mask = part_at(tensors[MASK], tuple(map(str, path))).clone()
        elif forbids_an_action(info, self.name):
            raise ValueError(
                f"the env gave the group {self.name!r} an action mask, but none at its first "
                "reset, when TorchRL's specs were fixed. Give one in the infos of reset too"
            )
        if infos := self._infos(info, warn):
            tensors["info"] = infos
        return tensors

    def _infos(self, info: VectorInfo, warn: WarnOnce) -> dict[str, torch.Tensor]:
        shapes = self.info_shapes
        arrays = {key: np.zeros(self.outer + shape, np.float32) for key, shape in shapes.items()}
        for row, infos in enumerate(info.infos):
            for place, agent in enumerate(self.agents if any(infos.values()) else ()):
                for key, value in infos.get(agent, {}).items():
                    if key in shapes and _is_numeric(value) and np.shape(value) == shapes[key]:
                        arrays[key][row, place] = value
                    elif key != MASK:
                        warn(
                            "infos",
                            f"TorchRL's tensors leave out the info {key!r}, and any other that "
                            "is not numbers of the shape seen at the first reset. "
                            "The env's last_info has them all",
                        )
        return {key: torch.from_numpy(array) for key, array in arrays.items()}


def _is_numeric(value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return all(np.isscalar(part) and _is_numeric(part) for part in value)
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in "biuf"
    return isinstance(value, (int, float))


def _flags(done: np.ndarray, terminated: np.ndarray, truncated: np.ndarray) -> dict[str, Any]:
    flags = zip(_FLAGS, (done, terminated, truncated), strict=True)
    return {name: torch.tensor(flag[..., None]) for name, flag in flags}


class TorchRLAdapter(EnvBase):
    """What `to_torchrl` returns. TorchRL resets the envs that end, so we don't.

    A collector closes its env before its last batch, so closing this leaves the vector env open.
    """

    def __init__(self, venv: VectorEnv, device: Any = None) -> None:
        require_vector_env("to_torchrl", venv)
        for side in ("observation", "action"):
            way_out = f"Turn it into an array with Transform{side.title()}"
            check_spaces("to_torchrl", venv, side, lambda s: isinstance(s, ARRAY_SPACES), way_out)
        count = venv.num_envs
        super().__init__(device=device, batch_size=torch.Size([count]))
        self.venv = venv
        self.group_map = _group_map(venv)
        self.possible_agents = venv.possible_agents
        self._grouped = venv.with_autoreset("Disabled").with_groups(self.group_map)
        self._seeds: dict[int, int | None] = {}
        self._warn = WarnOnce()
        self.last_info = _reset_without_learning(self._grouped)
        """The `VectorInfo` of the latest reset or step."""
        self._groups = [_Group(self._grouped, name, self.last_info) for name in self.group_map]
        self._state_space = venv.state_space
        self._make_specs(count)
        self.is_closed = False

    def _make_specs(self, count: int) -> None:
        observations = {}
        actions = {}
        rewards = {}
        flags = {name: flag_spec(count, 1) for name in _FLAGS}
        for group in self._groups:
            name = group.name
            outer = group.outer
            observations[name] = group.observation_spec(self.last_info)
            action = masked_action_spec(group.action_space, outer, group.present_masks)
            actions[name] = Composite(action=action, shape=outer)
            rewards[name] = Composite(reward=Unbounded((*outer, 1)), shape=outer)
            flags[name] = Composite({flag: flag_spec(*outer, 1) for flag in _FLAGS}, shape=outer)
        if self._state_space is not None:
            observations["state"] = spec_of(self._state_space, (count,), observed=True)
        self.observation_spec, self.action_spec, self.reward_spec, self.done_spec = (
            Composite(specs, shape=(count,), device=self.device)
            for specs in (observations, actions, rewards, flags)
        )

    def _set_seed(self, seed: int | None) -> None:
        env_ids = list(range(self.venv.num_envs))
        self._seeds = dict(zip(env_ids, seeds_for(seed, env_ids), strict=True))

    def _chosen(self, tensordict: TensorDictBase | None, key: str) -> list[int]:
        chosen = None if tensordict is None else tensordict.get(key, None)
        if chosen is None:
            return list(range(self.venv.num_envs))
        return np.flatnonzero(chosen.numpy(force=True)).tolist()

    def _reset(
        self,
        tensordict: TensorDictBase | None = None,
        seed: int | None = None,
        options: ResetOptions = None,
    ) -> TensorDictBase:
        if seed is not None:
            self._set_seed(seed)
        if env_ids := self._chosen(tensordict, "_reset"):
            self._grouped.reset([self._seeds.get(i) for i in env_ids], options, env_ids)
            self._seeds |= dict.fromkeys(env_ids)
        return self._tensordict(self._grouped.last(), {}, {})  # TorchRL adds flags that are down.

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        actions = {
            g.name: to_arrays(g.action_space, tensordict.get((g.name, "action")), g.outer)
            for g in self._groups
        }
        # TorchRL's FrameSkipTransform steps on past the end of an episode.
        is_over = self.last_info.episode_over
        env_ids = [i for i in self._chosen(tensordict, "_step") if not is_over[i]]
        if len(env_ids) == self.venv.num_envs:
            result = self._grouped.step(actions)
        else:
            if env_ids:
                self._grouped.step(rows_at(actions, env_ids), env_ids)
            result = self._grouped.last()
            for paid in result[1].values():
                paid[np.setdiff1d(range(len(paid)), env_ids)] = 0
        _, rewards, terminations, truncations, info = result
        check_rewards("to_torchrl", self._grouped, rewards, info)
        by_group = {}
        over = info.episode_over
        all_terminated = over.copy()
        all_truncated = over.copy()
        for name in self.group_map:
            done = ~info.alive[name]
            absent = done & ~terminations[name] & ~truncations[name]
            terminated = terminations[name] | absent
            truncated = (truncations[name] & ~terminations[name]) | absent
            all_terminated &= terminated.all(axis=1)
            all_truncated &= truncated.all(axis=1)
            by_group[name] = _flags(done, terminated, truncated)
            by_group[name]["reward"] = torch.from_numpy(rewards[name][..., None].astype(np.float32))
        flags = _flags(over, all_terminated, all_truncated | (over & ~all_terminated))
        step = self._tensordict(result, by_group, flags)
        for group in self._groups:
            if group.has_masks:
                truncated = truncations[group.name] & ~terminations[group.name]
                group.restore_last_masks(step[group.name, MASK], truncated, info)
        return step

    def _tensordict(
        self, result: VectorStep, by_group: dict[str, Any], root: dict[str, Any]
    ) -> TensorDictBase:
        info = self.last_info = result[4]
        for group in self._groups:
            name = group.name
            tensors = group.observe(result[0][name], info, self._warn) | by_group.get(name, {})
            root[name] = TensorDict(tensors, group.outer, device=self.device)
        if self._state_space is not None:
            root["state"] = state_tensors(self._state_space, info.state)
        return TensorDict(root, self.batch_size, device=self.device)

    def render(self) -> list[Any]:
        """What each env's `render` gives."""
        return self.venv.render()

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """It holds the wrappers' checkpoint, as a tensor of bytes, which `torch.load` accepts."""
        state = super().state_dict(*args, **kwargs)
        encoded = np.frombuffer(file.as_bytes(saving.state_dict(self.venv)), np.uint8)
        state[kwargs.get("prefix", "") + _CHECKPOINT] = torch.tensor(encoded)
        return state

    def load_state_dict(self, state_dict: Any, strict: bool = True, assign: bool = False) -> Any:
        """Load the wrappers' checkpoint, if there is one. `strict` is as for `ss.load_state`."""
        if _CHECKPOINT in state_dict:
            checkpoint = file.from_bytes(state_dict[_CHECKPOINT].numpy(force=True).tobytes())
            saving.load_state_dict(self.venv, checkpoint, strict)
        return super().load_state_dict(without(state_dict, [_CHECKPOINT]), strict, assign)

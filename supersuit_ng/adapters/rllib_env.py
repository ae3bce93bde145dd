"""An env as RLlib's `MultiAgentEnv`."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Dict, Space
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from .._util.arguments import seed_or_none
from ..spaces.actions import as_action
from ..spaces.fitting import as_number, fitted_observation
from ..spaces.masks import MASK, find_mask, flat_mask, mask_size, only_first_action, without_mask
from ..spaces.objects import blank_entry
from ..spaces.values import ByAgent, Info, ResetOptions, StepResult, copy_value, without
from ..wrappers.layers import Env, api_of, require_possible_agents, space_of
from ..wrappers.reading.any_api import reader_for
from ..wrappers.reading.results import ALL, COMMON
from .limits import check_not_learning, check_reward


class _Turn(NamedTuple):
    """What an agent is shown, as RLlib takes it."""

    observation: Any
    terminated: bool
    truncated: bool
    info: Info


class _TruncationsAfterDeaths(dict[Any, bool]):
    """The flags of a truncated episode in which someone has died. It iterates only "__all__".

    If RLlib, iterating, finds every agent done and one of them terminated, it takes all for
    terminated, and bootstraps none. This way "__all__" truncates the survivors.
    """

    def __iter__(self) -> Iterator[Hashable]:
        return iter([ALL])


class RLlibAdapter(MultiAgentEnv):
    """What `to_rllib` returns. `env` is the env that it was given."""

    observation_spaces: dict[Any, Space]
    action_spaces: dict[Any, Space]
    _common: ByAgent

    def __init__(self, env: Env) -> None:
        if api_of(env) == "Gymnasium":
            raise TypeError("to_rllib takes a Parallel or AEC env; this one needs no adapter")
        check_not_learning("to_rllib", env)
        self.env: Any = env
        self.possible_agents = require_possible_agents("to_rllib", env)
        self.agents = list(self.possible_agents)
        self._reader = reader_for(env)
        self._takes_turns = api_of(env) == "AEC"
        self._has_masks = self._reset_shows_a_mask()
        self.observation_spaces = {agent: self._space_for(agent) for agent in self.agents}
        self.action_spaces = {agent: space_of(env, "action", agent) for agent in self.agents}
        self.observation_space = Dict(self.observation_spaces)
        self.action_space = Dict(self.action_spaces)
        self.render_mode = getattr(env, "render_mode", None)
        super().__init__()

    def _reset_shows_a_mask(self) -> bool:
        result = self._reader.reset(None, None)
        if self._takes_turns:
            obs, *_, info = self._reader.last()
            return self._reader.mask(self._reader.agent_selection, obs, info) is not None
        masks = (self._reader.mask(a, result[0][a], result[1][a]) for a in self._reader.agents)
        return any(mask is not None for mask in masks)

    def _space_for(self, agent: Hashable) -> Space:
        space = space_of(self.env, "observation", agent)
        if not self._has_masks:
            return space
        size = mask_size(space_of(self.env, "action", agent))
        return Dict({MASK: Box(0, 1, (size,), np.float32), "observations": without_mask(space)})

    def _turn(self, agent: Hashable, obs: Any, flags: tuple[bool, bool], info: Info) -> _Turn:
        space = space_of(self.env, "observation", agent)
        terminated, truncated = map(bool, flags)
        mask = None if terminated or truncated else self._reader.mask(agent, obs, info)
        if truncated and self._has_masks:  # Q-learning bootstraps from the best legal action.
            last = find_mask(obs, info)
            mask = last if flat_mask(self.action_spaces[agent], last).any() else None
        obs = blank_entry(space) if obs is None else fitted_observation(obs, space, agent)
        if self._has_masks:
            flat = flat_mask(self.action_spaces[agent], mask).astype(np.float32)
            obs = {MASK: flat, "observations": without_mask(obs)}
        elif mask is not None:
            raise ValueError(
                f"the env gave agent {agent!r} an action mask, but none at its first reset, when "
                "the spaces for RLlib were fixed. Give one in the infos of reset too"
            )
        return _Turn(obs, terminated, truncated and not terminated, copy_value(info))

    def _collect(self, rewards: ByAgent) -> None:
        for agent in rewards.keys() & self.action_spaces.keys():
            reward = as_number(rewards[agent], "to_rllib", agent)
            check_reward("to_rllib", reward, agent)
            if reward and agent in self._finished:
                raise self._too_late(agent, "is paid")
            self._unpaid[agent] = self._unpaid.get(agent, 0.0) + reward

    def _too_late(self, agent: Hashable, what: str) -> ValueError:
        return ValueError(
            f"agent {agent!r} {what} after it has finished, which RLlib would ignore. Wrap the env "
            "in BlackDeath, which keeps it in play"
        )

    def _aec_turns(self) -> Iterator[tuple[Hashable, _Turn]]:
        """The turns of the agents that have finished, and then that of the one to move."""
        reader = self._reader
        self._collect(reader.rewards)
        while reader.agents:
            agent = reader.agent_selection
            obs, _, terminated, truncated, info = reader.last()
            yield agent, self._turn(agent, obs, (terminated, truncated), info)
            if not (terminated or truncated):
                return
            reader.step(None)
            self._collect(reader.rewards)

    def _parallel_turns(self, result: StepResult) -> Iterator[tuple[Hashable, _Turn]]:
        observations, rewards, terminations, truncations, infos = result
        self._collect(rewards)
        self._common = without(infos, self.action_spaces)
        for agent in self._reader.present:
            flags = terminations.get(agent, False), truncations.get(agent, False)
            yield agent, self._turn(agent, observations.get(agent), flags, infos[agent])

    def reset(
        self, *, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[ByAgent, ByAgent]:
        self._unpaid: ByAgent = {}
        """RLlib credits a reward to the agent's last action, so it waits until there is one."""
        self._have_acted: set[Hashable] = set()
        self._finished: set[Hashable] = set()
        self._known: set[Hashable] = set()
        """Those of whom RLlib has heard."""
        self._postponed: dict[Any, _Turn] = {}
        """The endings of agents that are taking a turn whose action is ignored."""
        self._common = {}
        self._anyone_died = False
        self._is_cut_off = False
        result = self._reader.reset(seed_or_none(seed), options)
        if self._takes_turns:
            turns = self._aec_turns()
        else:
            turns = self._parallel_turns((result[0], {}, {}, {}, result[1]))
        observations, *_, infos = self._result(self._with_ignored_turns(turns))
        return observations, infos

    def step(self, action_dict: ByAgent) -> StepResult:  # type: ignore[override]
        reader = self._reader
        self._have_acted.update(action_dict)
        turns = self._postponed
        self._postponed = {}
        if reader.agents:
            movers = [reader.agent_selection] if self._takes_turns else reader.agents
            actions = {a: as_action(self.action_spaces[a], action_dict[a]) for a in movers}
            if self._takes_turns:
                reader.step(actions[movers[0]])
                turns |= self._with_ignored_turns(self._aec_turns())
            else:
                turns |= self._with_ignored_turns(self._parallel_turns(reader.step(actions)))
        return self._result(turns)

    def _with_ignored_turns(self, turns: Iterator[tuple[Hashable, _Turn]]) -> dict[Any, _Turn]:
        shown = {}
        self._is_cut_off = False
        for agent, turn in turns:
            if agent in self._finished:
                raise self._too_late(agent, "comes back")
            shown[agent] = turn
            if turn.terminated or turn.truncated:
                self._finished.add(agent)
                self._is_cut_off |= turn.truncated
                self._anyone_died |= turn.terminated
                if agent not in self._have_acted and self._unpaid.get(agent):
                    self._postpone(agent, shown)
        # Once all whom it knows are done, RLlib ends the episode, though newcomers play on.
        if self._reader.agents and self._known <= self._finished and not self._postponed:
            for agent in [agent for agent in shown if agent in self._known][:1]:
                self._postpone(agent, shown)
        self._known.update(shown)
        return shown

    def _postpone(self, agent: Hashable, shown: dict[Any, _Turn]) -> None:
        turn = self._postponed[agent] = shown[agent]
        shown[agent] = _Turn(self._one_choice(agent, turn.observation), False, False, {})

    def _one_choice(self, agent: Hashable, obs: Any) -> Any:
        if not self._has_masks:
            return obs
        return {**obs, MASK: only_first_action(self.action_spaces[agent], obs[MASK])}

    def _result(self, turns: dict[Any, _Turn]) -> StepResult:
        is_over = not self._reader.agents and not self._postponed
        self.agents = list(dict.fromkeys([*turns, *self._reader.agents]))
        due = [agent for agent in turns if agent in self._have_acted]
        terminations: ByAgent = {agent: turn.terminated for agent, turn in turns.items()}
        truncations: ByAgent = {agent: turn.truncated for agent, turn in turns.items()}
        infos: ByAgent = {agent: turn.info for agent, turn in turns.items()}
        terminations[ALL] = is_over and not self._is_cut_off
        truncations[ALL] = is_over and self._is_cut_off
        if truncations[ALL] and self._anyone_died:
            truncations = _TruncationsAfterDeaths(truncations)
        if self._common:
            infos[COMMON] = copy_value(self._common)
        observations = {agent: turn.observation for agent, turn in turns.items()}
        rewards = {agent: self._unpaid.pop(agent, 0.0) for agent in due}
        return observations, rewards, terminations, truncations, infos

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

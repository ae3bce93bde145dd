"""An env as Tianshou's `PettingZooEnv`."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo.utils.conversions import parallel_to_aec
from tianshou.env import PettingZooEnv

from .._util.arguments import seed_or_none
from ..spaces.actions import as_action
from ..spaces.compare import check_equal_spaces
from ..spaces.fitting import as_number, fitted_observation
from ..spaces.masks import find_mask, flat_mask, without_mask
from ..spaces.tree import stack_values
from ..spaces.values import ByAgent, Info, ResetOptions, copy_value
from ..wrappers.flow.black_death import BlackDeath
from ..wrappers.layers import Env, api_of, require_possible_agents, spaces_of
from ..wrappers.reading.aec import AECReader
from .blanks import BlankGuard
from .limits import check_not_learning, check_reward, counts_from_zero


class TianshouAdapter(PettingZooEnv):
    """What `to_tianshou` returns."""

    rewards: Any

    def __init__(self, env: Env) -> None:
        if api_of(env) == "Gymnasium":
            raise TypeError("to_tianshou takes an AEC or Parallel env; this one needs no adapter")
        check_not_learning("to_tianshou", env)
        agents = require_possible_agents("to_tianshou", env)
        check_equal_spaces("to_tianshou", {agent: spaces_of(env, agent) for agent in agents})
        if not counts_from_zero(space := spaces_of(env, agents[0]).action):
            raise ValueError(
                f"to_tianshou can't take the actions {space}. Offer choices that count from 0, "
                "with TransformAction"
            )
        # Tianshou has one ending for all, and its n-step returns rely on a fixed order of turns.
        self._black_death = BlackDeath()(env)
        turns: Any = self._black_death
        if api_of(env) == "Parallel":
            turns = parallel_to_aec(turns)
        self._reader = AECReader(turns)
        spaces = spaces_of(turns, agents[0])
        inner = self._black_death.env
        self._guards = {a: BlankGuard("to_tianshou", spaces, [(0, a)], inner) for a in agents}
        self._masks: ByAgent = {}
        """The one that each agent was last shown."""
        super().__init__(turns)

    def _shown(self, agent: Hashable, obs: Any, info: Info, is_over: bool) -> dict[str, Any]:
        obs = fitted_observation(obs, self.env.observation_space(agent), agent)
        is_alive = np.array([not is_over and self._black_death.is_in_play(agent)])
        self._guards[agent].check(stack_values([obs]), is_alive, np.array([is_over]))
        shown = {"agent_id": agent, "obs": without_mask(obs)}
        mask = find_mask(obs, info) if is_over else self._reader.mask(agent, obs, info)
        if is_over and (mask is None or not flat_mask(self.action_space, mask).any()):
            mask = self._masks.get(agent)  # Q-learning bootstraps from the best legal action.
        self._masks[agent] = copy_value(mask)
        if mask is not None or isinstance(self.action_space, Discrete):
            shown["mask"] = flat_mask(self.action_space, mask).astype(bool).tolist()
        return shown

    def reset(  # type: ignore[override]
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[dict[str, Any], Info]:
        self._reader.reset(seed_or_none(seed), options)
        obs, *_, info = self._reader.last()
        return self._shown(self._reader.agent_selection, obs, info, False), copy_value(info)

    def step(  # type: ignore[override]
        self, action: Any
    ) -> tuple[dict[str, Any], list[Any], bool, bool, Info]:
        reader = self._reader
        reader.step(as_action(self.action_space, action))
        self.rewards = self._listed(reader.rewards)
        agent = reader.agent_selection
        is_over = any(reader.flags(agent))
        cut_off = [a for a in reader.agents if reader.flags(a) == (False, True)] if is_over else []
        if cut_off and agent not in cut_off:  # Tianshou bootstraps from this observation.
            agent = cut_off[0]
        info = copy_value(reader.info(agent))
        shown = self._shown(agent, reader.observe(agent), info, is_over)
        return shown, self.rewards, is_over and not cut_off, bool(cut_off), info

    def _listed(self, rewards: ByAgent) -> list[Any]:
        listed = [as_number(rewards.get(a, 0.0), "to_tianshou", a) for a in self.agents]
        for agent, reward in zip(self.agents, listed, strict=True):
            check_reward("to_tianshou", reward, agent)
        return listed

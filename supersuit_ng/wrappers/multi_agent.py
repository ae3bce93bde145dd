"""`multi_agent`."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Space, Tuple
from pettingzoo import ParallelEnv

from .._util.arguments import seed_or_none, several
from .._util.names import SOLE_AGENT, short_list
from ..spaces.bounds import blank
from ..spaces.masks import MASK, mask_size
from ..spaces.values import ByAgent, Info, ResetOptions, StepResult
from .layers import OwnLayer, api_of, layer_with, metadata_of
from .reading.gym import GymReader
from .reading.masks import METHOD
from .reading.results import read_flag, step_error


class MultiAgentEnv(OwnLayer, ParallelEnv):
    """What `multi_agent` returns."""

    def __init__(self, env: gymnasium.Env, names: Iterable[Hashable] | None) -> None:
        if api_of(env) != "Gymnasium":
            raise TypeError(f"multi_agent takes a Gymnasium env; {env} has agents already")
        seen, done = env.observation_space, env.action_space
        if not isinstance(seen, Tuple) or not isinstance(done, Tuple) or len(seen) != len(done):
            raise ValueError(
                "multi_agent needs Tuple spaces with one part for each agent, not the observation "
                f"space {seen} and the action space {done}"
            )
        default = [f"agent_{place}" for place in range(len(done))]
        self.possible_agents = list(
            several("multi_agent's names", default if names is None else names)
        )
        self._places = {agent: place for place, agent in enumerate(self.possible_agents)}
        if not len(self._places) == len(self.possible_agents) == len(done):
            raise ValueError(
                f"multi_agent needs {len(done)} different names, "
                f"not {short_list(self.possible_agents)}"
            )
        self.env: Any = env
        self.agents: list[Hashable] = []
        self.metadata = {"name": type(env.unwrapped).__name__, **metadata_of(env)}
        self.render_mode = env.render_mode
        self._reader = GymReader(env)

    def __getattr__(self, name: str) -> Any:
        # The env's masks are for all agents together, and `_method_masks` gives each its own.
        # Its spec would build the Gymnasium env, without this and any later wrapper.
        is_hidden = name in ("env", "spec", METHOD) or name.startswith("_")
        if is_hidden or (layer := layer_with(self.env, name)) is None:
            raise AttributeError(f"neither multi_agent nor its env has an attribute {name!r}")
        return getattr(layer, name)

    def observation_space(self, agent: Hashable) -> Space:
        return self.env.observation_space[self._places[agent]]

    def action_space(self, agent: Hashable) -> Space:
        return self.env.action_space[self._places[agent]]

    def _method_masks(self, agents: Sequence[Hashable]) -> ByAgent:
        joint = self._reader.mask(SOLE_AGENT, None, None)
        if joint is None:
            return dict.fromkeys(agents)
        masks = np.split(joint, np.cumsum([mask_size(part) for part in self.env.action_space]))
        return {agent: masks[self._places[agent]] for agent in agents}

    def _by_outer_agent(self, returns: dict[Hashable, float]) -> dict[Hashable, float]:
        """A return that was counted for the whole env is that of none of its agents."""
        return {}

    def _truncate(self, added: ByAgent) -> ByAgent:
        return dict.fromkeys(self.agents, added.get(SOLE_AGENT, {}))

    def _by_agent(self, what: str, values: Any, may_be_one: bool = False) -> ByAgent:
        if may_be_one and not isinstance(values, (tuple, list)) and np.ndim(values) == 0:
            return dict.fromkeys(self.agents, values)
        if not isinstance(values, (tuple, list, np.ndarray)) or len(values) != len(self._places):
            raise ValueError(
                f"multi_agent needs {what} for {len(self._places)} agents, not {values!r}"
            )
        return {agent: values[self._places[agent]] for agent in self.agents}

    def _infos(self, info: Info) -> ByAgent:
        infos = {agent: dict(info) for agent in self.agents}
        if info.get(MASK) is not None:
            for agent, mask in self._by_agent("masks", info[MASK]).items():
                infos[agent][MASK] = mask
        return infos

    def reset(
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[ByAgent, ByAgent]:
        observations, info = self._reader.reset(seed_or_none(seed), options)
        self.agents = list(self.possible_agents)
        return self._by_agent("observations", observations), self._infos(info)

    def step(self, actions: ByAgent) -> StepResult:
        live = set(self.agents)
        joint = (actions[a] if a in live else blank(self.action_space(a)) for a in self._places)
        result = self.env.step(tuple(joint))
        if len(result) != 5:
            raise step_error(result)
        observations, rewards, *flags, info = result
        terminations, truncations = (
            {
                a: read_flag(flag, a, self._reader.deviations)
                for a, flag in self._by_agent("flags", own, True).items()
            }
            for own in flags
        )
        seen, paid = (
            self._by_agent("observations", observations),
            self._by_agent("rewards", rewards, True),
        )
        infos = self._infos(info or {})
        self.agents = [a for a in self.agents if not terminations[a] and not truncations[a]]
        return seen, paid, terminations, truncations, infos

    def state(self) -> Any:
        return self.env.get_wrapper_attr("state")()

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


def multi_agent(env: gymnasium.Env, names: Iterable[Hashable] | None = None) -> MultiAgentEnv:
    """A Parallel env from a Gymnasium env whose Tuple spaces hold one part for each agent.

    Level-Based Foraging and RWARE are such envs. The agents are "agent_0", "agent_1" and so on,
    unless you give `names`. Rewards and flags may be one for all or one for each. Every agent gets
    a copy of the info. The env is given the action nearest zero for an agent that has finished.

    >>> class Pair(gymnasium.Env):
    ...     action_space = gymnasium.spaces.Tuple([gymnasium.spaces.Discrete(3)] * 2)
    ...     observation_space = action_space
    ...     def reset(self, seed=None, options=None):
    ...         return (0, 0), {}
    ...     def step(self, actions):
    ...         return actions, [1.0, 2.0], False, False, {}
    >>> env = ss.multi_agent(Pair(), ["left", "right"])
    >>> _ = env.reset()
    >>> env.step({"left": 1, "right": 2})[:2]
    ({'left': 1, 'right': 2}, {'left': 1.0, 'right': 2.0})
    """
    return MultiAgentEnv(env, names)

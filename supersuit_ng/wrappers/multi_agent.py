"""`multi_agent`."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Space, Tuple
from pettingzoo import ParallelEnv

from .._util.arguments import seed_or_none, several
from .._util.names import SOLE_AGENT, check_known, short_list
from ..spaces.bounds import blank
from ..spaces.masks import MASK, mask_size
from ..spaces.values import ByAgent, Info, ResetOptions, StepResult, without
from .layers import OwnLayer, api_of, layer_with, metadata_of
from .reading.gym import GymReader
from .reading.masks import METHOD
from .reading.results import ALL, COMMON, pays, read_flag, read_info, step_error

# The env's masks are for all agents together, and its spaces go by its own names for them. Its spec
# would build the Gymnasium env, without this and any later wrapper.
_HIDDEN = ("env", "spec", METHOD, "observation_spaces", "action_spaces")


def _spaces_by_key(env: gymnasium.Env, side: str) -> dict[Any, Space]:
    """Each agent's space, by its place in a Tuple or its key in a Dict; none for other spaces."""
    by_agent = getattr(env, f"{side}_spaces", None)  # As RLlib's envs now have them.
    space = by_agent if isinstance(by_agent, Mapping) else getattr(env, f"{side}_space", None)
    if isinstance(space, Tuple):
        return dict(enumerate(space))
    return dict(space) if isinstance(space, Mapping) else {}


class MultiAgentEnv(OwnLayer, ParallelEnv):
    """What `multi_agent` returns."""

    def __init__(self, env: gymnasium.Env, names: Iterable[Hashable] | None) -> None:
        if api_of(env) != "Gymnasium":
            raise TypeError(f"multi_agent takes a Gymnasium env; {env} has agents already")
        self._observation_spaces = _spaces_by_key(env, "observation")
        self._action_spaces = _spaces_by_key(env, "action")
        keys = list(self._action_spaces)
        if not keys or self._observation_spaces.keys() != set(keys):
            raise ValueError(
                "multi_agent needs Tuple or Dict spaces with one part for each agent, not the "
                f"observation space {getattr(env, 'observation_space', None)} and the action space "
                f"{getattr(env, 'action_space', None)}"
            )
        self._has_tuples = isinstance(getattr(env, "action_space", None), Tuple)
        default = [f"agent_{place}" for place in keys] if self._has_tuples else keys
        self.possible_agents = list(
            several("multi_agent's names", default if names is None else names)
        )
        if not len(set(self.possible_agents)) == len(self.possible_agents) == len(keys):
            raise ValueError(
                f"multi_agent needs {len(keys)} different names, "
                f"not {short_list(self.possible_agents)}"
            )
        self._keys = dict(zip(self.possible_agents, keys, strict=True))
        """What the env calls each agent."""
        self._finished: set[Hashable] = set()
        self.env: Any = env
        self.agents: list[Hashable] = []
        self.metadata = {"name": type(env.unwrapped).__name__, **metadata_of(env)}
        self.render_mode = env.render_mode
        self._reader = GymReader(env)

    def __getattr__(self, name: str) -> Any:
        is_hidden = name in _HIDDEN or name.startswith("_")
        if is_hidden or (layer := layer_with(self.env, name)) is None:
            raise AttributeError(f"neither multi_agent nor its env has an attribute {name!r}")
        return getattr(layer, name)

    def observation_space(self, agent: Hashable) -> Space:
        return self._observation_spaces[self._keys[agent]]

    def action_space(self, agent: Hashable) -> Space:
        return self._action_spaces[self._keys[agent]]

    def _method_masks(self, agents: Sequence[Hashable]) -> ByAgent:
        joint = self._reader.mask(SOLE_AGENT, None, None)
        if joint is None:
            return dict.fromkeys(agents)
        sizes = list(map(mask_size, self._action_spaces.values()))
        masks = dict(zip(self._keys, np.split(joint, np.cumsum(sizes)), strict=False))
        return {agent: masks[agent] for agent in agents}

    def _by_outer_agent(self, returns: dict[Any, float]) -> dict[Any, float]:
        """A return that was counted for the whole env is that of none of its agents."""
        return {}

    def _truncate(self, added: ByAgent) -> ByAgent:
        return dict.fromkeys(self.agents, added.get(SOLE_AGENT, {}))

    def _by_agent(self, what: str, values: Any, may_be_one: bool = False) -> ByAgent:
        """A dict may have entries for any agents. Otherwise they are for those in play."""
        if isinstance(values, Mapping) and not self._has_tuples:
            check_known(f"the env's dict of {what}", values.keys() - {ALL}, self._keys.values())
            return {agent: values[key] for agent, key in self._keys.items() if key in values}
        is_sequence = isinstance(values, (tuple, list)) or np.ndim(values) > 0
        if may_be_one and not is_sequence and not isinstance(values, Mapping):
            return dict.fromkeys(self.agents, values)
        if not is_sequence or not self._has_tuples or len(values) != len(self._keys):
            raise ValueError(
                f"multi_agent needs {what} for {len(self._keys)} agents, in a "
                f"{'tuple' if self._has_tuples else 'dict'}, not {values!r}"
            )
        return {agent: values[self._keys[agent]] for agent in self.agents}

    def _infos(self, info: Info) -> ByAgent:
        keys = () if self._has_tuples else self._action_spaces
        common = without(info, {*keys, COMMON}) | info.get(COMMON, {})
        infos = {agent: dict(common) for agent in self.agents}
        if common.get(MASK) is not None:
            masks = self._by_agent("masks", common[MASK])
            for agent, own in infos.items():
                own[MASK] = masks.get(agent)
        for agent in self.agents if keys else ():
            infos[agent] |= read_info(info.get(self._keys[agent]), self._reader.deviations)
        return infos

    def _flags(self, terminated: Any, truncated: Any) -> tuple[ByAgent, ByAgent]:
        """RLlib's "__all__" ends those agents that have no flag of their own."""
        deviations = self._reader.deviations
        own = [self._by_agent("flags", flags, True) for flags in (terminated, truncated)]
        for_all = [isinstance(f, Mapping) and bool(f.get(ALL)) for f in (terminated, truncated)]
        terminations = {}
        truncations = {}
        for agent in self.agents:
            pair = [read_flag(flags.get(agent), agent, deviations) for flags in own]
            terminations[agent], truncations[agent] = pair if any(pair) else for_all
        return terminations, truncations

    def reset(
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[ByAgent, ByAgent]:
        observations, info = self._reader.reset(seed_or_none(seed), options)
        self.agents = list(self.possible_agents)
        observations = self._by_agent("observations", observations)
        self.agents = list(observations)
        self._finished = set()
        return observations, self._infos(info)

    def _joint_action(self, actions: ByAgent) -> Any:
        if not self._has_tuples:
            return {self._keys[agent]: actions[agent] for agent in self.agents}
        live = set(self.agents)
        return tuple(actions[a] if a in live else blank(self.action_space(a)) for a in self._keys)

    def step(self, actions: ByAgent) -> StepResult:
        result = self.env.step(self._joint_action(actions))
        if len(result) != 5:
            raise step_error(result)
        observations, rewards, terminated, truncated, info = result
        observations = self._by_agent("observations", observations)
        observations = {a: obs for a, obs in observations.items() if a not in self._finished}
        self.agents = list(dict.fromkeys([*self.agents, *observations]))
        terminations, truncations = self._flags(terminated, truncated)
        paid = self._by_agent("rewards", rewards, True)
        rewards = dict.fromkeys(self.agents, 0.0)
        rewards |= {a: own for a, own in paid.items() if a in rewards or pays(own)}
        infos = self._infos(info or {})
        self._finished.update(a for a in self.agents if terminations[a] or truncations[a])
        self.agents = [agent for agent in self.agents if agent not in self._finished]
        if waiting := [agent for agent in self.agents if agent not in observations]:
            raise ValueError(
                f"the env gave no observation for {short_list(waiting)}, who have not finished. "
                "multi_agent needs all agents to act on every step: write a game of turns as an "
                "AEC env"
            )
        return observations, rewards, terminations, truncations, infos

    def state(self) -> Any:
        return self.env.get_wrapper_attr("state")()

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


def multi_agent(env: gymnasium.Env, names: Iterable[Hashable] | None = None) -> MultiAgentEnv:
    """A Parallel env from a Gymnasium env whose Tuple or Dict spaces have a part for each agent.

    Level-Based Foraging and RWARE have Tuples. Rewards and flags may be one for all or one for
    each. Every agent gets a copy of the info. The env is given the action nearest zero for an agent
    that has finished.

    RLlib-style envs have Dicts, and give dicts by agent. An agent is in play from its first
    observation until its own flag or "__all__" is set, and the env gets only such agents' actions.
    Each gets its own info, with all that belongs to no agent.

    Args:
        env: All of its agents must act on every step.
        names: By default the keys of a Dict, or "agent_0", "agent_1" and so on.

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

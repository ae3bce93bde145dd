"""`single_agent`."""

from collections.abc import Hashable, Mapping
from typing import Any

import gymnasium
import numpy as np

from .._util.arguments import seed_or_none
from .._util.names import SOLE_AGENT, check_known, short_list
from .._util.seeds import Seeds
from ..spaces.compare import check_equal_spaces, same_space
from ..spaces.fitting import as_number
from ..spaces.masks import find_mask, flat_mask
from ..spaces.objects import blank_observation
from ..spaces.values import ByAgent, GymStepResult, Info, ResetOptions, copy_value
from .flow.league import Assignment, League, Policy, checked_policy
from .flow.opponents import Opponents
from .layers import (
    Env,
    OwnLayer,
    api_of,
    layer_owning,
    layer_with,
    metadata_of,
    possible_agents_of,
    spaces_of,
)
from .reading.results import vanished_error

# Unlike the key of any wrapper's stream, or of `rollout`'s.
_SEAT_STREAM = (0, 3, 0)


class OtherSeats(Opponents):
    """Opponents in every seat but the learner's, which may change between episodes."""

    _config_name = "single_agent"

    def __init__(self, agent: list[Hashable], opponents: Any) -> None:
        by_agent = isinstance(opponents, Mapping)
        super().__init__(opponents if by_agent else {})
        self.others = None if by_agent else checked_policy(opponents)
        self.seats = agent
        self.learner = agent[0]

    def is_learner(self, agent: Hashable, named: Assignment) -> bool:
        return agent == self.learner

    def may_oppose(self, agent: Hashable, named: Assignment) -> bool:
        return self.seats != [agent]


class SingleAgentEnv(OwnLayer, gymnasium.Env):
    """What `single_agent` returns. `agent` is the seat of the present episode."""

    def __init__(self, env: Env, seats: list[Hashable], opponents: object) -> None:
        possible_agents = possible_agents_of(env)
        check_known("single_agent", seats, possible_agents)
        self.env = OtherSeats(seats, opponents)(env)
        (self._seating,) = self.env.steps_applied
        self._takes_turns = api_of(env) == "AEC"
        if self._seating.others is None:
            unplayed = [
                a for a in possible_agents or () if seats != [a] and not self.env.is_named(a)
            ]
            if unplayed or possible_agents is None:
                who = short_list(unplayed) if unplayed else "agents yet to come"
                raise ValueError(f"opponents has no policy for {who}")
        self._show_spaces(seats[0])
        check_equal_spaces("single_agent", {seat: spaces_of(env, seat) for seat in seats})
        self.metadata = {"render_modes": [], **metadata_of(env)}
        self.render_mode = getattr(env, "render_mode", None)
        self._mask: Any = None

    def __getattr__(self, name: str) -> Any:
        layer = None if name == "env" or name.startswith("_") else layer_with(self.env, name)
        if layer is None:
            raise AttributeError(f"neither single_agent nor its env has an attribute {name!r}")
        return getattr(layer, name)

    def set_wrapper_attr(self, name: str, value: object, *, force: bool = True) -> bool:
        owner = layer_owning(self, name)
        if owner is not None or force:
            setattr(self if owner is None else owner, name, value)
        return owner is not None or force

    @property
    def agent(self) -> Hashable:
        """The learner's seat."""
        return self._seating.learner

    def _by_outer_agent(self, returns: dict[Any, float]) -> dict[Any, float]:
        """Of all agents' returns, the learner's, under the name that the caller knows."""
        return {SOLE_AGENT: returns[self.agent]} if self.agent in returns else {}

    def _truncate(self, added: ByAgent) -> ByAgent:
        return {SOLE_AGENT: added.get(self.agent, {})}

    def _show_spaces(self, seat: Hashable) -> None:
        for name in ("observation_space", "action_space"):
            space = getattr(self.env, name)(seat)
            if name not in vars(self) or not same_space(space, getattr(self, name)):
                setattr(self, name, space)

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> tuple[Any, Info]:
        seed = seed_or_none(seed)
        super().reset(seed=seed)
        if seed is not None or not hasattr(self, "_seat_stream"):
            # `np_random` would draw the same numbers as the env, and tie the seat to the deal.
            self._seat_stream = Seeds(seed).generator(*_SEAT_STREAM)
        seats = self._seating.seats
        self._seating.learner = seats[self._seat_stream.integers(len(seats))]
        result = self.env.reset(seed=seed, options=options)
        self._show_spaces(self.agent)
        if self._takes_turns:
            obs, *_, info = self.env.last()
        else:
            obs, info = (part[self.agent] for part in result)
        return self._handed_out(obs, info)

    def step(self, action: Any) -> GymStepResult:
        if self._takes_turns:
            obs, reward, terminated, truncated, info = self._take_turn(action)
        else:
            result = self.env.step({self.agent: action})
            if self.agent not in result[2]:
                raise vanished_error(self.agent)
            obs, reward, terminated, truncated, info = (part.get(self.agent) for part in result)
        if obs is None:
            obs = blank_observation(self.observation_space, self.action_space)
        obs, info = self._handed_out(obs, info)
        return (
            obs,
            as_number(reward, "single_agent", self.agent),
            bool(terminated),
            bool(truncated),
            info,
        )

    def _take_turn(self, action: Any) -> GymStepResult:
        """The episode goes on through all the games that the learner comes back for."""
        self.env.step(action)
        obs, reward, terminated, truncated, info = self.env.last()
        while (terminated or truncated) and self.env.is_back(self.agent):
            self.env.step(None)
            obs, more, terminated, truncated, next_info = self.env.last()
            reward = reward + more
            info = {**info, **next_info}
        return obs, reward, terminated, truncated, info

    def _handed_out(self, obs: Any, info: Info) -> tuple[Any, Info]:
        self._mask = copy_value(find_mask(obs, info))
        return copy_value(obs), copy_value(info)

    def action_masks(self) -> np.ndarray:
        """The learner's legal actions, as MaskablePPO wants them. All, if the env has no masks."""
        mask = self._mask
        if mask is None and self.agent in self.env._reader.agents:
            mask = self.env._reader.mask(self.agent, None, None)
        return flat_mask(self.action_space, mask).astype(bool)

    def set_opponent(self, agent: Hashable, policy: Policy | League) -> None:
        """Have another policy play a seat whenever the learner is not in it."""
        self.env.set_opponent(agent, policy)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


def single_agent(env: Env, agent: Any, opponents: Any = "random") -> SingleAgentEnv:
    """One agent of an AEC or Parallel env as a Gymnasium env, with `action_masks()`.

    The learner gets every reward that it is due, also when it loses or has left. A game that ends
    before it moves is an episode of one step, whose action is ignored. All the games of a
    `MultiEpisodeEnv` are one episode.

    Args:
        env: An AEC or Parallel env.
        agent: The learner's agent, or a list from which that is drawn at each reset; those need
            equal spaces.
        opponents: Who plays the others: "random", one `policy(observation, agent)` for all, a
            `League`, or a dict of these as for `Opponents`.

    >>> env = ss.single_agent(pettingzoo.make("aec", "classic/tictactoe-v3"), "player_2")
    >>> _ = env.reset(seed=0)
    >>> int(env.action_masks().sum())
    8
    """
    # A tuple may be one agent's id, or several seats.
    several = isinstance(agent, tuple) and agent not in (possible_agents_of(env) or [agent])
    seats = list(agent) if several or isinstance(agent, list) else [agent]
    if not seats:
        raise ValueError("single_agent needs at least one agent for the learner to play")
    return SingleAgentEnv(env, seats, opponents)

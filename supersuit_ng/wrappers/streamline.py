"""`streamline`: one fast layer in place of PettingZoo's stock ones.

It takes only the steps that would pass all their checks. Any other call goes to the stock layers,
which it keeps aside, so their errors, warnings and penalties are PettingZoo's own.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from gymnasium.spaces import Box, Discrete, Space
from pettingzoo import AECEnv
from pettingzoo.utils import wrappers
from pettingzoo.utils.conversions import aec_to_parallel_wrapper

from .._util.arguments import turn_numbers
from .._util.snapshots import CopiedWhole
from ..spaces.fitting import NUMBERS, summable
from ..spaces.masks import MASK
from ..spaces.values import ByAgent, Info, ResetOptions, StepResult
from .layers import Forwarded, api_of

EnvT = TypeVar("EnvT")

STOCK_WRAPPERS = (
    wrappers.AssertOutOfBoundsWrapper,
    wrappers.ClipOutOfBoundsWrapper,
    wrappers.OrderEnforcingWrapper,
    wrappers.TerminateIllegalWrapper,
)
_METHODS = {
    *("reset", "step", "observe", "last", "agent_iter", "state", "render", "close"),
    *("observation_space", "action_space"),
}
_FIELDS = {
    *("agents", "agent_selection", "rewards", "_cumulative_rewards"),
    *("terminations", "truncations", "infos"),
}


def _stock_layers(env: Any) -> list[Any]:
    """The outer ones. One on which somebody has replaced a method or a field is theirs."""
    found = []
    while type(env) in STOCK_WRAPPERS and vars(env).keys().isdisjoint(_METHODS | _FIELDS):
        found.append(env)
        env = env.env
    return found


def _assigned(layer: object) -> dict[str, Any]:
    own = vars(layer).items()
    return {name: value for name, value in own if name[0] != "_" and name not in ("env", "aec_env")}


def _contains(space: Space, action: Any) -> bool:
    """`space.contains(action)`, which is slow, without a call for the usual actions."""
    kind = type(action)
    if type(space) is Discrete and (kind is int or kind is space.dtype.type):
        return int(space.start) <= action < int(space.start) + int(space.n)
    if type(space) is Box and kind is np.ndarray and action.dtype == space.dtype:
        return action.shape == space.shape and bool(
            ((space.low <= action) & (action <= space.high)).all()
        )
    return not isinstance(space, Box) and space.contains(action)


class _Field(Forwarded):
    def __get__(self, layer: Any, owner: type | None = None) -> Any:
        return self if layer is None else getattr(layer._source, self._name)


class StreamlinedAEC(CopiedWhole, wrappers.OrderEnforcingWrapper):
    """What `streamline` gives for an AEC env. PettingZoo's conversions go by its base class."""

    agents: Any = _Field()
    agent_selection: Any = _Field()
    rewards: Any = _Field()
    _cumulative_rewards: Any = _Field()
    terminations: Any = _Field()
    truncations: Any = _Field()
    infos: Any = _Field()

    def __init__(self, stock: list[AECEnv]) -> None:
        for layer in reversed(stock):
            vars(self).update(_assigned(layer))
        super().__init__(vars(stock[-1])["env"])
        kinds = set(map(type, stock))
        self._stock = self._source = stock[0]
        """`_source` answers reads. Until a reset that is the stock layers, which may refuse."""
        self._checks_masks = wrappers.TerminateIllegalWrapper in kinds
        self._checks_bounds = bool(kinds & set(STOCK_WRAPPERS[:2]))
        self._is_fast = self._is_switched_off = False
        self._has_moved = True
        self._seen: Any = None
        """What the agent to move was last shown, if masks are checked."""

    def __getattr__(self, name: str) -> Any:
        if name == "env" or (name.startswith("_") and name != "_cumulative_rewards"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self._stock, name)

    def reset(self, seed: int | None = None, options: ResetOptions = None) -> None:
        self._is_fast = False
        self._seen = None
        self._has_moved = True
        self._stock.reset(seed=seed, options=options)
        if not self._is_switched_off:
            self._is_fast = True
            self._source = self.env

    def observe(self, agent: Hashable) -> Any:
        obs = self._source.observe(agent)
        if self._checks_masks and agent == self._source.agent_selection:
            self._seen = obs
        return obs

    def last(self, observe: bool = True) -> tuple[Any, Any, bool, bool, Info]:
        env = self._source
        agent = env.agent_selection
        return (
            self.observe(agent) if observe else None,
            env._cumulative_rewards[agent],
            env.terminations[agent],
            env.truncations[agent],
            env.infos[agent],
        )

    def step(self, action: Any) -> None:
        seen = self._seen
        self._seen = None
        self._has_moved = True
        if self._is_fast and self.env.agents and self._passes(action, seen):
            self.env.step(action)
        else:
            if self._checks_masks:  # After an illegal move, they take the dead steps themselves.
                self._is_fast = False
            self._stock.step(action)

    def _passes(self, action: Any, seen: Any) -> bool:
        env = self.env
        agent = env.agent_selection
        if action is None:
            return env.terminations[agent] or env.truncations[agent]
        if self._checks_bounds and not _contains(env.action_space(agent), action):
            return False
        if not self._checks_masks:
            return True
        seen = env.observe(agent) if seen is None else seen
        try:
            return bool((seen if isinstance(seen, dict) else env.infos[agent])[MASK][action])
        except (LookupError, TypeError, ValueError):
            return False

    def agent_iter(self, max_iter: int = 2**63) -> Iterable[Hashable]:  # type: ignore[override]
        self._stock.agent_iter(max_iter)  # It may refuse, before a reset.
        return _Turns(self, max_iter)

    def state(self) -> Any:
        return self._source.state()

    def render(self) -> Any:
        return self._source.render()

    def __str__(self) -> str:
        return str(self._stock)


class _Turns:
    def __init__(self, env: StreamlinedAEC, most: int) -> None:
        self._env = env
        self._most = most

    def __iter__(self) -> Iterator[Hashable]:
        env = self._env
        for _ in turn_numbers(self._most):
            if not env._source.agents:
                return
            if not env._has_moved:
                list(env._stock.agent_iter(2))  # It raises, if they refuse a turn with no step.
            env._has_moved = False
            yield env._source.agent_selection


class StreamlinedParallel(CopiedWhole, aec_to_parallel_wrapper):
    """What `streamline` gives for an AEC env that PettingZoo has made a Parallel one.

    For this base class, `parallel_to_aec` gives back `aec_env`, and converts nothing.
    """

    def __init__(self, stock: aec_to_parallel_wrapper) -> None:
        vars(self).update(_assigned(stock))
        self._stock = stock
        self._is_switched_off = False
        self._aec = streamline(stock.aec_env)
        self.env = self._aec if self._aec is stock.aec_env else self._aec.env

    @property
    def aec_env(self) -> AECEnv:
        """The same game, turn by turn."""
        return self._aec

    def reset(
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[ByAgent, ByAgent]:
        env = self.env
        self._aec.reset(seed=seed, options=options)
        self.agents = list(env.agents)
        playing = (a for a in self.agents if not env.terminations[a] and not env.truncations[a])
        return {agent: env.observe(agent) for agent in playing}, dict(env.infos)

    def step(self, actions: ByAgent) -> StepResult:
        if self._is_switched_off or "agents" not in vars(self):
            result = self._stock.step(actions)
            self.agents = self._stock.agents
            return result
        env = self.env
        move = self._aec.step
        rewards: ByAgent = defaultdict(int)
        for agent in env.agents:
            if agent != env.agent_selection:
                raise AssertionError(
                    f"it is the turn of {env.agent_selection!r}, not {agent!r}. To be played as a "
                    "Parallel env, an AEC env must go through `agents` in order, and end an "
                    "agent's episode only after the last of them has moved"
                )
            move(actions[agent])
            paid = env.rewards
            for other in env.agents:
                reward = paid[other]
                rewards[other] += reward if type(reward) in NUMBERS else summable(reward)
        outcome = dict(env.terminations), dict(env.truncations), dict(env.infos)
        observations = {agent: env.observe(agent) for agent in env.agents}
        while env.agents and (
            env.terminations[env.agent_selection] or env.truncations[env.agent_selection]
        ):
            move(None)
        self.agents = env.agents
        return observations, rewards, *outcome

    def observation_space(self, agent: Hashable) -> Space:
        return self.env.observation_space(agent)

    def action_space(self, agent: Hashable) -> Space:
        return self.env.action_space(agent)

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    def state(self) -> Any:
        return self._aec.state()

    def render(self) -> Any:
        return self._aec.render()

    def close(self) -> None:
        self.env.close()

    def __str__(self) -> str:
        return str(self._stock)


Streamlined = StreamlinedAEC | StreamlinedParallel


def replaced_layers(layer: object) -> list[Any]:
    """The stock AEC layers that `layer` stands for, if it is streamlined."""
    if isinstance(layer, StreamlinedParallel):
        return _stock_layers(layer._stock.aec_env)
    return _stock_layers(layer._stock) if isinstance(layer, StreamlinedAEC) else []


def switch_off(layer: Streamlined) -> None:
    """Have a layer that is yet to be reset pass all its steps to the stock ones."""
    layer._is_switched_off = True


def streamline(env: EnvT) -> EnvT:
    """The same env, faster: one layer of ours takes the place of PettingZoo's stock outer ones.

    Those are `OrderEnforcingWrapper`, `AssertOutOfBoundsWrapper`, `ClipOutOfBoundsWrapper`,
    `TerminateIllegalWrapper` and `aec_to_parallel_wrapper`. Their checks and outcomes stay. Any
    other layer stays too, with all that is inside it, so make this the first step of `wrap`. An
    env with none to replace is returned as it is. `observe` is called less often, so an env in
    which that has side effects may play differently; `check_env` tells.

    Args:
        env: The env to wrap.

    >>> env = ss.streamline(pettingzoo.make("aec", "classic/tictactoe-v3"))
    >>> env.reset(seed=0)
    >>> env.step(4), env.step(4)  # The square is taken, and that move loses the game.
    (None, None)
    >>> env.rewards
    {'player_1': 0, 'player_2': -1.0}
    """
    api_of(env)
    result: Any = env
    if type(env) is aec_to_parallel_wrapper and vars(env).keys().isdisjoint(_METHODS):
        result = StreamlinedParallel(result)
    elif stock := _stock_layers(env):
        result = StreamlinedAEC(stock)
    return result

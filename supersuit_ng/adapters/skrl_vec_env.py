"""A vector env as skrl's `MultiAgentEnvWrapper`."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Space
from skrl import config
from skrl.envs.wrappers.torch import MultiAgentEnvWrapper
from skrl.utils.spaces.torch import (
    flatten_tensorized_space,
    tensorize_space,
    unflatten_tensorized_space,
    untensorize_space,
)

from .._util.arguments import flag
from ..spaces.objects import blank_observation
from ..spaces.tree import build_value, map_leaves, part_at, stack_values
from ..spaces.values import ByAgent, copy_value
from ..vector.env import VectorEnv
from ..vector.info import VectorInfo
from .blanks import guards_by_agent
from .infos import batched_infos
from .limits import (
    WarnOnce,
    check_action_spaces,
    check_rewards,
    check_spaces,
    forbids_an_action,
    require_vector_env,
)

_SPACES = (Box, Discrete, MultiDiscrete)
_WHOLE_EPISODE = ("the whole episode",)
"""A key that is no agent's."""
_CORRECTIONS = "supersuit_ng corrections"
"""A key of the infos, which skrl passes on from `step` to `record_transition`."""


@dataclass
class _Corrections:
    """What an attached agent needs to record one step rightly."""

    episode_over: torch.Tensor
    is_recorded: bool = False
    # The rest is there only if skrl would learn the step wrongly.
    absent: ByAgent | None = None
    blanks: ByAgent = field(default_factory=dict)
    returned: dict[str, ByAgent] = field(default_factory=dict)
    """The observations and states that the env gave, by `record_transition`'s arguments."""
    real: dict[str, ByAgent] = field(default_factory=dict)
    """Those that the step led to, before any reset."""

    def applied(self, transition: dict[str, Any]) -> dict[str, Any]:
        """The arguments of `record_transition`, corrected."""
        # skrl logs a return whenever the first entry has a flag.
        terminated = {_WHOLE_EPISODE: self.episode_over, **transition["terminated"]}
        truncated = {_WHOLE_EPISODE: self.episode_over, **transition["truncated"]}
        transition = transition | {"terminated": terminated, "truncated": truncated}
        if self.absent is None:
            return transition
        if not all(_are_equal(own, transition[name]) for name, own in self.returned.items()):
            raise RuntimeError(
                "a wrapper round to_skrl has changed the observations or states, so the real last "
                "ones of an episode can't be recorded. Put that wrapper on the vector env"
            )
        observations = dict(transition["observations"])
        for agent, absent in self.absent.items():
            terminated[agent] = terminated[agent] | absent
            # Its last observation must not be learned as worth nothing.
            observations[agent] = torch.where(absent, self.blanks[agent], observations[agent])
        return transition | self.real | {"observations": observations}


def _are_equal(ours: ByAgent, given: Any) -> bool:
    return all(
        own is None or (own.shape == given[a].shape and own.allclose(given[a], 0, 0, True))
        for a, own in ours.items()
    )


def _record(record_transition: Callable[..., None], **transition: Any) -> None:
    """An attached agent's `record_transition`. It changes nothing for another library's env."""
    corrections = transition["infos"].get(_CORRECTIONS)
    if corrections is not None:
        corrections.is_recorded = True
        transition = corrections.applied(transition)
    record_transition(**transition)


def _unrecorded_error() -> RuntimeError:
    return RuntimeError(
        "an episode was truncated or an agent is absent, and skrl would learn that wrongly. Call "
        "env.attach(agent) with each skrl agent that trains on this env. If no agent records its "
        "steps, build it with ss.to_skrl(venv, evaluation=True)"
    )


class SkrlAdapter(MultiAgentEnvWrapper):
    """What `to_skrl` returns.

    skrl resets a single env itself, once `agents` is empty, so that one can show its last
    observations. Several envs have to reset on the same step.
    """

    def __getattr__(self, name: str) -> Any:
        if "_env" not in vars(self):  # While a copy is being made, skrl's would never end.
            raise AttributeError(name)
        return super().__getattr__(name)

    def __init__(self, venv: VectorEnv, evaluation: bool) -> None:
        require_vector_env("to_skrl", venv)
        way_out = "Use Flatten, or SelectKeys"
        check_spaces("to_skrl", venv, "observation", lambda s: isinstance(s, _SPACES), way_out)
        check_action_spaces("to_skrl", venv, _SPACES)
        agents = venv.possible_agents
        # skrl reads all this from the innermost env, past any wrapper.
        description = SimpleNamespace(
            num_envs=venv.num_envs,
            agents=list(agents),
            possible_agents=list(agents),
            observation_spaces={agent: venv.observation_space(agent) for agent in agents},
            action_spaces={agent: venv.action_space(agent) for agent in agents},
            state_space=venv.state_space,
        )
        super().__init__(description)
        self.venv = venv
        self._by_agent = venv.with_autoreset("SameStep").with_groups(None)
        self._seed = config.torch.key
        self._state: Any = None
        self._warn = WarnOnce()
        self._guards = guards_by_agent("to_skrl", venv, agents)
        self.evaluation = flag("evaluation", evaluation)
        """Whether its steps are only played, and no agent learns from them."""
        self._is_recorded = False
        """Whether an attached agent is taken to record the next step."""
        self._latest: _Corrections | None = None

    def attach(self, agent: Any) -> Self:
        """Have a skrl agent, such as IPPO or MAPPO, learn rightly from this env.

        It then bootstraps a truncated episode from its real last observation and state, takes the
        steps of an absent agent for the end, and logs the returns of whole episodes. For that, its
        `time_limit_bootstrap` is switched on, and its `record_transition` is wrapped. Neither keeps
        hold of the other.

        Returns:
            This env.
        """
        if not hasattr(getattr(agent, "cfg", None), "time_limit_bootstrap"):
            raise TypeError(f"attach takes a skrl agent with time_limit_bootstrap, not {agent!r}")
        if getattr(agent.record_transition, "func", None) is not _record:
            agent.record_transition = partial(_record, agent.record_transition)
        agent.cfg.time_limit_bootstrap = dict.fromkeys(self.possible_agents, True)
        self._is_recorded = True
        self._latest = None
        return self

    def _check_last_step_was_recorded(self) -> None:
        latest = self._latest
        self._latest = None
        if latest is not None:
            self._is_recorded = latest.is_recorded
            if latest.absent is not None and not latest.is_recorded:
                raise _unrecorded_error()

    def _corrections(
        self, observations: ByAgent, cut_off: ByAgent, info: VectorInfo
    ) -> _Corrections:
        corrections = _Corrections(self._column(info.episode_over, torch.bool))
        if all(info.acted[agent].all() and not rows.any() for agent, rows in cut_off.items()):
            return corrections
        if not self._is_recorded and not self.evaluation:
            raise _unrecorded_error()
        corrections.absent = {a: self._column(~own, torch.bool) for a, own in info.acted.items()}
        for agent in self.possible_agents:
            space = self.observation_space(agent)
            blank = blank_observation(space, self.action_space(agent))
            corrections.blanks[agent] = self._flat(space, stack_values([blank] * self.num_envs))
        next_state = self._flat(self._unwrapped.state_space, info.next_state)
        corrections.real = {
            "next_observations": self._observations(info.next_observations),
            "next_states": dict.fromkeys(self.possible_agents, next_state),
        }
        returned = {"next_observations": observations, "next_states": self.state()}
        corrections.returned = copy_value(returned)
        return corrections

    def _flat(self, space: Space | None, batch: Any) -> Any:
        if space is None or batch is None:
            return None
        tensors = tensorize_space(space, batch, device=self.device)
        # skrl would lay a batch of scalars out as one row.
        return flatten_tensorized_space(map_leaves(lambda t: t.reshape(self.num_envs, -1), tensors))

    def _observations(self, observations: ByAgent) -> ByAgent:
        return {a: self._flat(self.observation_space(a), own) for a, own in observations.items()}

    def _column(self, values: np.ndarray, dtype: torch.dtype) -> torch.Tensor:
        return torch.tensor(values[:, None], dtype=dtype, device=self.device)

    def _columns(self, by_agent: ByAgent, dtype: torch.dtype) -> ByAgent:
        return {agent: self._column(own, dtype) for agent, own in by_agent.items()}

    def _actions(self, agent: Hashable, flat: torch.Tensor) -> Any:
        space = self.action_space(agent)
        nested = unflatten_tensorized_space(space, flat.detach())
        arrays = untensorize_space(space, nested, squeeze_batch_dimension=False)
        return build_value(space, lambda p, leaf: part_at(arrays, p).reshape(-1, *leaf.shape))

    def reset(self) -> tuple[ByAgent, ByAgent]:
        self._check_last_step_was_recorded()
        if self.agents:
            observations, info = self._by_agent.reset(self._seed)
            infos = info.infos
            self._check(observations, info)
        else:  # The step that ended the episode has begun the next.
            observations, *_, info = self._by_agent.last()
            infos = [own or {} for own in info.reset_infos]
        self._seed = None
        self._state = info.state
        self._unwrapped.agents = list(self.possible_agents)
        return self._observations(observations), batched_infos(enumerate(infos), self.num_envs)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        self._check_last_step_was_recorded()
        own = {agent: self._actions(agent, flat) for agent, flat in actions.items()}
        observations, rewards, terminations, truncations, info = self._by_agent.step(own)
        check_rewards("to_skrl", self._by_agent, rewards, info)
        self._check(observations, info)
        self._state = info.state
        self._unwrapped.agents = list(self.possible_agents)
        if self.num_envs == 1 and info.episode_over[0]:
            observations = info.next_observations
            self._state = info.next_state
            self._unwrapped.agents = []
        # skrl would bootstrap where both flags are up, as they are after BlackDeath.
        truncations = {agent: flag & ~terminations[agent] for agent, flag in truncations.items()}
        observations = self._observations(observations)
        corrections = self._corrections(observations, truncations, info)
        self._latest = None if self.evaluation else corrections
        return (
            observations,
            self._columns(rewards, torch.float32),
            self._columns(terminations, torch.bool),
            self._columns(truncations, torch.bool),
            batched_infos(enumerate(info.infos), self.num_envs) | {_CORRECTIONS: corrections},
        )

    def _check(self, observations: ByAgent, info: VectorInfo) -> None:
        for agent, guard in self._guards.items():
            guard.check(observations[agent], info.alive[agent], info.episode_over)
        if "masks" not in self._warn.given and any(forbids_an_action(info, a) for a in info.alive):
            self._warn(
                "masks",
                "the env has action masks, which skrl ignores, so it may choose illegal actions. "
                "Apply them in your policy, from the observation (see MaskToObservation)",
            )

    def state(self) -> ByAgent:
        flat = self._flat(self._unwrapped.state_space, self._state)
        return dict.fromkeys(self.possible_agents, flat)

    def render(self, *args: Any, **kwargs: Any) -> list[Any]:
        return self.venv.call("render", *args, **kwargs) if args or kwargs else self.venv.render()

    def close(self) -> None:
        self.venv.close()

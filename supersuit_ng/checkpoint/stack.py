"""`Stack`: the wrappers of an env or a vector env, as checkpoints and configs see them."""

import inspect
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import gymnasium
from pettingzoo.utils import conversions, wrappers

from .._util.descriptions import as_entry_keys, config_entry, is_built_in, is_part_of_next
from .._util.plain_data import OBJECT, as_plain_data
from ..modifiers.core.adapting import changes, has_hook
from ..modifiers.core.base import BaseModifier, overrides
from ..modifiers.core.joint import JointModifier
from ..modifiers.core.registry import ModifierRegistry
from ..modifiers.observations.views import AppendState
from ..wrappers.aec import AECWrapper
from ..wrappers.base import Layer
from ..wrappers.foreign_normalisers import (
    has_state_dict,
    is_normaliser,
    is_torchrl_normaliser,
    settings_of,
)
from ..wrappers.layers import Env, layers, possible_agents_of
from ..wrappers.modifier_wrapper import ModifierWrapper
from ..wrappers.multi_agent import MultiAgentEnv
from .learners import Entry, LayerLearner, Learner, ModifierLearner, TorchRLLearner

Config = list[dict[str, Any]]

_CHANGE_NO_VALUE = {
    wrappers.AssertOutOfBoundsWrapper,
    wrappers.CaptureStdoutWrapper,
    wrappers.OrderEnforcingWrapper,
    conversions.aec_to_parallel_wrapper,
    conversions.parallel_to_aec_wrapper,
    conversions.turn_based_aec_to_parallel_wrapper,
    gymnasium.wrappers.OrderEnforcing,
    gymnasium.wrappers.PassiveEnvChecker,
}
_COME_WITH_AN_ENV = {
    wrappers.ClipOutOfBoundsWrapper,
    wrappers.TerminateIllegalWrapper,
    gymnasium.wrappers.TimeLimit,
    MultiAgentEnv,
}


class LearnerOutline(NamedTuple):
    """What tells which of a checkpoint's entries goes to a `Learner`."""

    name: str
    is_optional: bool
    is_layer: bool
    may_be_missing: bool
    """Checkpoints of today's format were once written without it."""
    is_frozen: bool


@dataclass
class Outline:
    """What a stack is made of, innermost first, in a form that can leave a worker."""

    names: list[str] = field(default_factory=list)
    """The classes of our own steps."""
    config: Config = field(default_factory=list)
    learners: list[LearnerOutline] = field(default_factory=list)
    agents: list[Hashable] = field(default_factory=list)
    """The possible agents of all its layers."""

    shows_rewards_or_state: bool = False
    """Whether a step may put rewards, or the env's state, into the observations."""
    learns_observations: bool = False
    """Whether running statistics shape the observations."""

    def statistics(self) -> list[LearnerOutline]:
        """The learners that are modifiers or normalisers, and no env or other layer."""
        return [learner for learner in self.learners if not learner.is_optional]

    def __add__(self, outer: "Outline") -> "Outline":
        return Outline(
            self.names + outer.names,
            self.config + outer.config,
            self.learners + outer.learners,
            list(dict.fromkeys(self.agents + outer.agents)),
            self.shows_rewards_or_state or outer.shows_rewards_or_state,
            self.learns_observations
            or outer.learns_observations
            or (bool(self.statistics()) and outer.shows_rewards_or_state),
        )


class Stack:
    """Some wrappers and their learners, which are added from the inside out."""

    def __init__(self) -> None:
        self.outline = Outline()
        self.learners: list[Learner] = []
        self._aec_wrappers: list[AECWrapper] = []

    @classmethod
    def of_env(cls, env: Env) -> Self:
        """All the layers of an env, whoever wrote them."""
        stack = cls()
        bare, *outer = reversed(list(layers(env)))
        if has_state_dict(bare):
            stack._add_learner(LayerLearner(bare))
        for layer in outer:
            if isinstance(layer, ModifierWrapper) and layer.steps_applied:
                stack.add_registry(layer.registry)
            elif isinstance(layer, Layer):
                stack._add_steps(layer.steps_applied)
            if isinstance(layer, AECWrapper):
                stack._aec_wrappers.append(layer)
            stack.add_layer(layer)
        met = [layer.env for layer in outer if isinstance(layer, Layer)] + [env]
        agents = (agent for layer in met for agent in possible_agents_of(layer) or ())
        stack.outline.agents = list(dict.fromkeys(agents))
        return stack

    def add_registry(self, registry: ModifierRegistry) -> None:
        """Add some modifiers."""
        self._add_steps(registry.modifiers)
        for modifier in registry.modifiers:
            if _shows_rewards_or_state(modifier):
                self.outline += Outline(shows_rewards_or_state=True)
            if overrides(modifier, "state_dict"):
                self._add_learner(ModifierLearner(registry, modifier))
                self.outline.learns_observations |= changes(modifier, "observations")

    def add_layer(self, layer: Any) -> None:
        """Add a wrapper of an env or a vector env, less any steps of ours that it applies."""
        if self._is_listed(layer):
            self.outline.config.append(_foreign_entry(layer))
        if not is_built_in(layer) and (has_state_dict(layer) or is_normaliser(layer)):
            kind = TorchRLLearner if is_torchrl_normaliser(layer) else LayerLearner
            self._add_learner(kind(layer))
            if is_normaliser(layer) and not isinstance(layer, gymnasium.wrappers.NormalizeReward):
                self.outline.learns_observations = True

    def _is_listed(self, layer: Any) -> bool:
        """A config leaves out what only checks or converts an env, and what is part of one."""
        if type(layer) in _COME_WITH_AN_ENV:
            return bool(self.outline.config)
        return not is_built_in(layer) and type(layer) not in _CHANGE_NO_VALUE

    def _add_steps(self, steps: Iterable[Any]) -> None:
        for step in steps:
            self.outline.names.append(type(step).__name__)
            if not is_part_of_next(step):
                self.outline.config.append(config_entry(step))

    def _add_learner(self, learner: Learner) -> None:
        self.learners.append(learner)
        is_layer = isinstance(learner, LayerLearner)
        self.outline.learners.append(
            LearnerOutline(
                learner.name,
                learner.is_optional,
                is_layer,
                isinstance(learner, TorchRLLearner),
                learner.is_frozen,
            )
        )

    def entries(self, num_envs: int = 1) -> list[list[Entry]]:
        """For each env, what each learner has learned."""
        by_learner = [learner.entries() for learner in self.learners]
        return [[own[env_id % len(own)] for own in by_learner] for env_id in range(num_envs)]

    def load(self, by_env: list[list[Entry | None]]) -> None:
        """Take on checked `entries`. A learner whose entry is None stays as it is."""
        for wrapper in self._aec_wrappers:
            wrapper.note_loaded_state()
        for learner, *entries in zip(self.learners, *by_env, strict=True):
            if None not in entries:
                learner.load(entries)


def _shows_rewards_or_state(modifier: BaseModifier) -> bool:
    reads_either = isinstance(modifier, JointModifier | AppendState) or has_hook(
        modifier, "rewards"
    )
    return reads_either and changes(modifier, "observations")


def _library_of(layer: object) -> str:
    return type(layer).__module__.partition(".")[0]


def _foreign_entry(layer: Any) -> dict[str, Any]:
    """Gymnasium's wrappers note their arguments. A normaliser's may be read from its attributes."""
    entry: dict[str, Any] = {"wrapper": type(layer).__name__, "library": _library_of(layer)}
    arguments = vars(layer).get("_saved_kwargs")
    if arguments is None:
        names = list(inspect.signature(type(layer).__init__).parameters)[2:]
        entry |= {"arguments": {OBJECT: "unknown"}} if names else {}
        arguments = settings_of(layer, names) if is_normaliser(layer) else {}
    plain = {name: as_plain_data(value, name) for name, value in arguments.items()}
    return entry | as_entry_keys(plain)

"""What `AECWrapper`, `ParallelWrapper` and `GymWrapper` share: a registry of modifiers."""

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any

from gymnasium.spaces import Space

from .._util.arguments import seed_or_none
from ..modifiers.core.base_registry import BaseRegistry
from ..modifiers.core.context import EnvContext
from ..modifiers.core.modifier import Modifier, is_built_in
from ..modifiers.core.registry import ModifierRegistry
from ..modifiers.masks import MaskKeeper
from ..modifiers.rewards import CountedReturns, EpisodeStatistics, returns_in
from ..spaces.mask_places import MaskPlace
from ..spaces.values import ByAgent, ResetOptions
from .base import Layer, steps_applied
from .env_views import LayerViews
from .layers import Env, OwnLayer, layers, possible_agents_of, space_of


def _space_getter(env: Env, side: str) -> Callable[[Hashable], Space]:
    method = getattr(env, f"{side}_space")
    return method if callable(method) else partial(space_of, env, side)


class ModifierWrapper(Layer):
    """A layer that attaches modifiers."""

    _before_reset: Callable[[], None] | None = None

    def __init__(self, env: Env, modifiers: Iterable[Modifier]) -> None:
        super().__init__(env)
        context = EnvContext()
        context.views = self._views = LayerViews(env)
        context.method_masks = self._reader.method_masks
        context.mask_place = mask_place_of(env)
        self.registry = ModifierRegistry(
            self._modifiers_for_registry(modifiers, context),
            _space_getter(env, "observation"),
            _space_getter(env, "action"),
            possible_agents_of(env),
            depth=len(steps_applied(env)),
            envs=[context],
        )
        self._keeps_agents = is_built_in(self)  # Nothing is known of a user's subclass.
        self._source: Any = self._reader
        """Where results come from: the reader, or an inner wrapper like this, which shares it."""
        if self._keeps_agents and isinstance(env, OwnLayer) and env._keeps_agents:
            self._source = env
            self._reader = env._reader
        self._counted_returns = [
            returns_in(context.shared_states[modifier._position])
            for modifier in reversed(self.registry.modifiers)
            if isinstance(modifier, EpisodeStatistics)
        ]
        self._changes_rewards = self.registry.uses("reward")
        self._changes_masks = self.registry.uses("_action_mask")

    def _modifiers_for_registry(self, given: Any, context: EnvContext) -> Iterable[Modifier]:
        return [given] if isinstance(given, Modifier) else given

    @property
    def steps_applied(self) -> Sequence[object]:
        return [step for step in self.registry.modifiers if not isinstance(step, MaskKeeper)]

    @property
    def learning_registry(self) -> BaseRegistry[Any]:
        """The one that is frozen, synced and saved."""
        return self.registry

    def _reset_inner(self, seed: int | None, options: ResetOptions) -> Any:
        seed = seed_or_none(seed)
        if self._before_reset is not None:
            self._before_reset()
        self._views.forget()
        result = self._source.reset(seed=seed, options=options)
        self._follow_reset(seed)
        return result

    def _step_inner(self, action: Any) -> Any:
        self._views.forget()
        return self._source.step(action)

    def _follow_reset(self, seed: int | None) -> None:
        self.registry.reset(seed, possible_agents_of(self.env))
        for counted in self._counted_returns:
            if not counted.outlasts_resets:
                counted.clear()

    def _truncate(self, added: ByAgent) -> ByAgent:
        info_of = self.registry.context.info_of
        return {
            agent: slot.truncate(info_of(agent) or {}, added.get(agent, {}))
            for agent, slot in self.registry.live.items()
        }

    def _method_masks(self, agents: Sequence[Hashable]) -> ByAgent:
        slots = ChainMap(self.registry.live, self.registry.slots[0])
        ask = self.registry.context.method_masks
        masks = ask(agents) if ask else {}
        return {
            a: slots[a].context.outer_mask(masks.get(a)) if a in slots else None for a in agents
        }


def counted_returns(layer: object) -> list[CountedReturns]:
    """The returns of each `EpisodeStatistics` in one layer, outermost first."""
    return layer._counted_returns if isinstance(layer, ModifierWrapper) else []


def mask_place_of(env: Env) -> MaskPlace:
    """What the wrappers of an env have made of its observations' masks."""
    for layer in layers(env):
        if isinstance(layer, ModifierWrapper):
            keepers = [own for own in layer.registry.modifiers if isinstance(own, MaskKeeper)]
            return keepers[0].place if keepers else layer.registry.mask_place
    return MaskPlace.UNTOUCHED

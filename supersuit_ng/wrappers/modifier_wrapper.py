"""What `AECWrapper`, `ParallelWrapper` and `GymWrapper` share: a registry of modifiers."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any

from gymnasium.spaces import Space

from .._util.arguments import seed_or_none
from .._util.descriptions import is_built_in
from ..modifiers.core.base import BaseModifier
from ..modifiers.core.batches import rows_of
from ..modifiers.core.context import EnvContext
from ..modifiers.core.mask_keepers import MaskKeeper
from ..modifiers.core.registry import ModifierRegistry
from ..modifiers.rewards import CountedReturns, EpisodeStatistics, returns_in
from ..spaces.mask_places import MaskPlace
from ..spaces.values import ByAgent, ResetOptions, copy_value
from .base import Layer, steps_applied
from .env_views import LayerViews
from .layers import Env, OwnLayer, layers, possible_agents_of, space_of


def _space_getter(env: Env, side: str) -> Callable[[Hashable], Space]:
    method = getattr(env, f"{side}_space")
    return method if callable(method) else partial(space_of, env, side)


class ModifierWrapper(Layer):
    """A layer that attaches modifiers."""

    _before_reset: Callable[[], None] | None = None

    def __init__(self, env: Env, modifiers: Iterable[BaseModifier]) -> None:
        super().__init__(env)
        self._views = LayerViews(env, self._reader.method_masks)
        self.registry = registry = ModifierRegistry(
            [modifiers] if isinstance(modifiers, BaseModifier) else modifiers,
            _space_getter(env, "observation"),
            _space_getter(env, "action"),
            possible_agents_of(env),
            depth=len(steps_applied(env)),
            envs=EnvContext(self._views, mask_place_of(env), takes_turns=self._api == "AEC"),
        )
        self._keeps_agents = is_built_in(self)  # Nothing is known of a user's subclass.
        self._source: Any = self._reader
        """Where results come from: the reader, or an inner wrapper like this, which shares it."""
        if self._keeps_agents and isinstance(env, OwnLayer) and env._keeps_agents:
            self._source = env
            self._reader = env._reader
        self._counted_returns = [
            returns_in(registry.shared_state(modifier))
            for modifier in reversed(registry.modifiers)
            if isinstance(modifier, EpisodeStatistics)
        ]
        self._changes_masks = registry.may_have("action_mask")
        if registry.state_space is not None:
            self.state_space = registry.state_space

    @property
    def steps_applied(self) -> Sequence[object]:
        return [step for step in self.registry.modifiers if not isinstance(step, MaskKeeper)]

    def _reset_inner(self, seed: int | None, options: ResetOptions) -> Any:
        seed = seed_or_none(seed)
        if self._before_reset is not None:
            self._before_reset()
        result = self._source.reset(seed=seed, options=options)
        self.registry.reset(seed, possible_agents_of(self.env))
        for counted in self._counted_returns:
            if not counted.outlasts_resets:
                counted.clear()
        return result

    def _truncate(self, added: ByAgent) -> ByAgent:
        registry = self.registry
        live = registry.selections[tuple(registry.live)]
        infos = {agent: self._views.info(0, agent) or {} for agent in registry.live}
        before = live.run("infos", infos)
        are_done = registry.envs.is_done[live.index]
        cut_short = tuple(
            agent for agent, is_done in zip(infos, are_done, strict=True) if not is_done
        )
        registry.selections[cut_short].end(dict.fromkeys(cut_short, (False, True)))
        after = live.run("infos", {a: info | added.get(a, {}) for a, info in infos.items()})
        return {
            agent: {
                k: v for k, v in info.items() if k not in before[agent] or v is not before[agent][k]
            }
            for agent, info in after.items()
        }

    def _method_masks(self, agents: Sequence[Hashable]) -> ByAgent:
        envs = self.registry.envs
        masks = self._views.method_masks(agents) if self._views.method_masks else {}
        return {a: envs.mask_before(a, masks.get(a)) if a in envs.columns else None for a in agents}


class PettingZooWrapper(ModifierWrapper):
    """What `AECWrapper` and `ParallelWrapper` share: spaces by agent, and a global state."""

    def observation_space(self, agent: Hashable) -> Space:
        return self.registry.observation_space(agent)

    def action_space(self, agent: Hashable) -> Space:
        return self.registry.action_space(agent)

    def state(self) -> Any:
        return self.env.state() if self.registry.state_space is None else self._outer_state(False)

    def _outer_state(self, is_turn: bool) -> Any:
        """The env's state after the modifier that changes it."""
        (state,) = rows_of(self.registry.states([copy_value(self.env.state())], is_turn))
        return state

    def _count_state(self) -> None:
        """Due after each reset and action, if a modifier changes the state."""
        if not self.registry.modifiers[0].frozen:
            self._outer_state(is_turn=True)


def counted_returns(layer: object) -> list[CountedReturns]:
    """The returns of each `EpisodeStatistics` in one layer, outermost first."""
    return layer._counted_returns if isinstance(layer, ModifierWrapper) else []


def set_before_reset(layer: ModifierWrapper, function: Callable[[], None] | None) -> None:
    """Have each of its resets begin with `function`."""
    layer._before_reset = function


def has_before_reset(layer: object) -> bool:
    """Whether it has such a function."""
    return isinstance(layer, ModifierWrapper) and layer._before_reset is not None


def mask_place_of(env: Env) -> MaskPlace:
    """What the wrappers of an env have made of its observations' masks."""
    for layer in layers(env):
        if isinstance(layer, ModifierWrapper):
            keepers = [own for own in layer.registry.modifiers if isinstance(own, MaskKeeper)]
            return keepers[0].place if keepers else layer.registry.mask_place
    return MaskPlace.UNTOUCHED

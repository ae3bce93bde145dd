"""What `AECWrapper`, `ParallelWrapper` and `GymWrapper` share: a registry of modifiers."""

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any

from gymnasium.spaces import Space

from ..modifiers.core.modifier import Modifier
from ..modifiers.core.registry import ModifierRegistry
from ..modifiers.rewards import CountedReturns, EpisodeStatistics, returns_in
from ..spaces.values import ByAgent
from .base import Layer, steps_applied
from .layers import Env, possible_agents_of, space_of


def _space_getter(env: Env, side: str) -> Callable[[Hashable], Space]:
    method = getattr(env, f"{side}_space")
    return method if callable(method) else partial(space_of, env, side)


class ModifierWrapper(Layer):
    """A layer that attaches modifiers."""

    def __init__(self, env: Env, modifiers: Iterable[Modifier]) -> None:
        super().__init__(env)
        self.registry = ModifierRegistry(
            [modifiers] if isinstance(modifiers, Modifier) else modifiers,
            _space_getter(env, "observation"),
            _space_getter(env, "action"),
            possible_agents_of(env),
            depth=len(steps_applied(env)),
        )
        self._source: Any = self._reader
        """Where results come from: the reader, or an inner wrapper like this, which shares it."""
        self.registry.context.method_masks = self._inner_masks = self._reader.method_masks
        if type(env) is type(self) and type(self).__module__.startswith("supersuit_ng."):
            self._source, self._reader = env, env._reader
        self._counted_returns = [
            returns_in(template.shared_state)
            for template in reversed(self.registry.templates)
            if isinstance(template.modifier, EpisodeStatistics)
        ]
        self._changes_rewards = self.registry.uses("reward")
        self._changes_masks = self.registry.uses("_action_mask")

    def _follow_reset(self, seed: int | None) -> None:
        self.registry.reset(seed, possible_agents_of(self.env))
        for counted in self._counted_returns:
            if not counted.outlasts_resets:
                counted.clear()

    def _truncate(self, added: ByAgent) -> ByAgent:
        """A `TimeLimit` further out ends the episode. Gives what each agent's last info gains."""
        info_of = self.registry.context.info_of
        return {
            agent: chain.truncate(info_of(agent) or {}, added.get(agent, {}))
            for agent, chain in self.registry.live.items()
        }

    def _method_masks(self, agents: Sequence[Hashable]) -> ByAgent:
        chains = ChainMap(self.registry.live, self.registry.permanent_chains)
        masks = self._inner_masks(agents) if self._inner_masks else {}
        return {
            a: chains[a].context.outer_mask(masks.get(a)) if a in chains else None for a in agents
        }

    @property
    def steps_applied(self) -> Sequence[object]:
        return self.registry.modifiers


def counted_returns(layer: object) -> list[CountedReturns]:
    """Those of each `EpisodeStatistics` in one layer, outermost first."""
    return layer._counted_returns if isinstance(layer, ModifierWrapper) else []

"""`ParallelWrapper`."""

from collections.abc import Hashable

from gymnasium.spaces import Space

from ..modifiers.core.slot import Slot
from ..modifiers.core.slot_batch import SlotBatch
from ..spaces.values import ByAgent, ResetOptions, StepResult
from .base import ParallelLayer
from .modifier_wrapper import ModifierWrapper


class ParallelWrapper(ModifierWrapper, ParallelLayer):
    """Attaches `modifiers`, innermost first, to a Parallel env. `wrap` builds it for you.

    Entries of the env's dicts that belong to no agent pass through unchanged.

    Args:
        env: The env to wrap.
        modifiers: Innermost first.

    >>> env = ss.ParallelWrapper(pettingzoo.make("parallel", "classic/rps-v2"), [ss.Flatten()])
    >>> env.reset(seed=0)[0]["player_0"].tolist()
    [0, 0, 0, 1]
    """

    def observation_space(self, agent: Hashable) -> Space:
        return self.registry.observation_space(agent)

    def action_space(self, agent: Hashable) -> Space:
        return self.registry.action_space(agent)

    def reset(
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[ByAgent, ByAgent]:
        observations, infos = self._reset_inner(seed, options)
        registry = self.registry
        registry.context.info_of = infos.get
        registry.start(self._reader.present)
        observations = registry.transformed("turn", observations, self._checked(observations))
        return observations, self._transform_infos(infos)

    def step(self, actions: ByAgent) -> StepResult:
        registry = self.registry
        reader = self._reader
        if not registry.live:  # The env was reset before it was wrapped.
            registry.start(reader.agents)
        if "action" in registry.passes:
            actions = self._transform_actions(actions)
        observations, rewards, terminations, truncations, infos = self._step_inner(actions)
        registry.context.info_of = infos.get
        if not reader.same_agents:
            registry.start(reader.present)
        batches = self._checked(observations) if "turn" in registry.passes else []
        if "reward" in registry.passes:
            rewards = self._transform_rewards(rewards)
        if batches:
            observations = registry.transformed("turn", observations, batches)
        if reader.same_agents:
            infos = self._transform_infos(infos) if registry.changes_infos else infos
        else:
            infos = self._end_episodes(rewards, terminations, truncations, infos)
        return observations, rewards, terminations, truncations, infos

    def _transform_actions(self, actions: ByAgent) -> ByAgent:
        registry = self.registry
        slots = [None if actions.get(a) is None else slot for a, slot in registry.live.items()]
        return registry.transformed("action", actions, registry.batches("action", actions, slots))

    def _checked(self, observations: ByAgent) -> list[SlotBatch]:
        """The live agents' observations, once it is known that none will be refused."""
        live = self.registry.live
        slots = [None if obs is None else live.get(agent) for agent, obs in observations.items()]
        batches = self.registry.batches("turn", observations, slots)
        for batch in batches:
            batch.check_observations()
        return batches

    def _transform_rewards(self, rewards: ByAgent) -> ByAgent:
        registry = self.registry
        slots = [*map(registry.live.get, rewards)]
        if not self._reader.same_agents:
            slots = [
                slot or self._absent_slot(key) for slot, key in zip(slots, rewards, strict=True)
            ]
        return registry.transformed("reward", rewards, registry.batches("reward", rewards, slots))

    def _absent_slot(self, key: Hashable) -> Slot | None:
        """The slot for the reward of an agent out of play; None if the key is no agent."""
        if key in self.registry.slots[0] or key in self._reader.finished:
            return self.registry.absent_slot(key, "reward")
        return None

    def _end_episodes(
        self, rewards: ByAgent, terminations: ByAgent, truncations: ByAgent, infos: ByAgent
    ) -> ByAgent:
        """Follow a step on which agents may have left, or been paid after that. Gives its infos."""
        registry = self.registry
        for agent in self._reader.present:
            if terminations[agent] or truncations[agent]:
                registry.live[agent].finish(terminations[agent], truncations[agent])
                registry.live[agent].keep_last_info(infos[agent])
        if registry.changes_infos:
            infos = self._transform_infos(infos)
            for agent in rewards:  # A return has changed, so the last info comes again.
                slot = registry.slots[0].get(agent)
                if slot and slot.hooks["info"] and registry.has_left(slot):
                    infos[agent] = slot.run("info", slot.last_info | infos.get(agent, {}))
        staying = set(self._reader.agents)
        for agent in [agent for agent in registry.live if agent not in staying]:
            registry.release(agent)
        return infos

    def _transform_infos(self, infos: ByAgent) -> ByAgent:
        live = self.registry.live
        return {a: live[a].run("info", info) if a in live else info for a, info in infos.items()}

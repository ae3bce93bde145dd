"""`ParallelWrapper`."""

from collections.abc import Hashable

from ..modifiers.core.selection import Participants
from ..spaces.values import ByAgent, ResetOptions, StepResult, copy_value
from .base import ParallelLayer
from .modifier_wrapper import PettingZooWrapper


class ParallelWrapper(PettingZooWrapper, ParallelLayer):
    """Attaches `modifiers`, innermost first, to a Parallel env. `wrap` builds it for you.

    Entries of the env's dicts that belong to no agent pass through unchanged.

    Args:
        env: The env to wrap.
        modifiers: Innermost first.

    >>> env = ss.ParallelWrapper(pettingzoo.make("parallel", "classic/rps-v2"), [ss.Flatten()])
    >>> env.reset(seed=0)[0]["player_0"].tolist()
    [0, 0, 0, 1]
    """

    def reset(
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[ByAgent, ByAgent]:
        observations, infos = self._reset_inner(seed, options)
        self._views.follow(infos.get)
        self._begin_episode(self._reader.present)
        if self.registry.state_space is not None:
            self._count_state()
        present = tuple(self._reader.present)
        seen = tuple([agent for agent in present if observations.get(agent) is not None])
        who = Participants(self.registry.selections[seen], self.registry.selections[present])
        return who.transform(observations, infos)[:2]

    def _begin_episode(self, agents: list[Hashable]) -> None:
        self.registry.begin_episode(agents)
        self._last_infos: ByAgent = {}
        """The inner info of each finished agent's last step, in case it is paid later."""

    def step(self, actions: ByAgent) -> StepResult:
        registry = self.registry
        reader = self._reader
        if not registry.live:  # The env was reset before it was wrapped.
            self._begin_episode(reader.agents)
        acted = None
        if "actions" in registry.hooks or "acted" in registry.hooks:
            acting = tuple([agent for agent in registry.live if actions.get(agent) is not None])
            acted = registry.selections[acting]
            actions = acted.run("actions", actions) if "actions" in acted.hooks else actions
        observations, rewards, terminations, truncations, infos = self._source.step(actions)
        self._views.follow(infos.get)
        if registry.state_space is not None:
            self._count_state()
        joining = ending = flags = None
        present = paid = informed = tuple(reader.present)
        if not reader.same_agents:
            joining = registry.admit(present)
            flags = {a: (terminations[a], truncations[a]) for a in present}
            ending = tuple([agent for agent in present if any(flags[agent])])
            paid = self._paid(rewards)
            informed, infos = self._with_last_infos(infos, ending, paid)
        seen = tuple([agent for agent in present if observations.get(agent) is not None])
        select = registry.selections
        who = Participants(
            select[seen],
            select[informed],
            acted,
            select[paid],
            joining,
            select[ending] if ending else None,
        )
        observations, infos, rewards = who.transform(observations, infos, rewards, flags)
        if not reader.same_agents:
            registry.release(registry.live.keys() - reader.agents)
        return observations, rewards, terminations, truncations, infos

    def _paid(self, rewards: ByAgent) -> tuple[Hashable, ...]:
        """Those present, and agents out of play that are paid. Other keys are no agents."""
        registry = self.registry
        if "rewards" not in registry.hooks:
            return tuple([key for key in rewards if key in registry.envs.columns])
        finished = self._reader.finished
        paid = tuple([key for key in rewards if key in registry.envs.columns or key in finished])
        registry.meet(paid)
        return paid

    def _with_last_infos(
        self, infos: ByAgent, ending: tuple[Hashable, ...], paid: tuple[Hashable, ...]
    ) -> tuple[tuple[Hashable, ...], ByAgent]:
        """Who gets an info, and the inner infos. A late reward brings an agent's last one again."""
        registry = self.registry
        present = tuple(self._reader.present)
        if "infos" not in registry.hooks:
            return present, infos
        late = [a for a in paid if a in self._last_infos and a not in registry.live]
        again = {agent: self._last_infos[agent] | infos.get(agent, {}) for agent in late}
        for agent in ending:
            if registry.is_possible(agent) and registry.has_info_hooks(agent):
                self._last_infos[agent] = copy_value(infos[agent])
        return (*present, *late), {**infos, **again}

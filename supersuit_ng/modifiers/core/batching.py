"""Which modifiers of a Parallel wrapper run on all agents as one array, and when.

Batches hold the agents' state only while nobody joins or leaves and nobody else looks at it.
Anything else hands the state back, and the step goes agent by agent, with the same results.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, cast

from ...spaces.values import ByAgent
from .batchable import Batchable
from .batches import (
    AllAgentsAtOnce,
    BatchedCopies,
    ObservationBatch,
    RewardBatch,
    observation_batches,
)
from .slot import Chain
from .stage import Template

Chains = Mapping[Hashable, Chain]
Pass = Callable[[ByAgent], ByAgent]
"""Takes all agents' values through some of the modifiers."""

# Gathering the state costs a step or two, and making a plan ten or so. These many steps with
# the same agents suggest that it will pay.
_STEPS_BEFORE_GATHERING = 2
_STEPS_BEFORE_PLANNING = 12
_shape_and_dtype = attrgetter("shape", "dtype")


def _runs_users_code(template: Template) -> bool:
    module = type(template.modifier).__module__
    return not module.startswith("supersuit_ng.modifiers.") or module.endswith(".functions")


def _batchable(templates: Sequence[Template], *hooks: str) -> list[Template]:
    """Not between two hooks of users', whose calls would change order: they may share a stream."""
    having = [template for template in templates if not template.hooks.isdisjoint(hooks)]
    users = [template.position for template in having if _runs_users_code(template)]
    return [
        template
        for template in having
        if hooks[0] in template.hooks
        and Batchable in type(template.modifier).__bases__
        and not template.modifier._observes_all
        and vars(template.modifier).keys().isdisjoint(template.hooks)
        and not (users and users[0] < template.position < users[-1])
    ]


def _observe_each(chains: Chains, positions: tuple[int, ...], observations: ByAgent) -> ByAgent:
    return {
        agent: chains[agent].part(positions).observe(obs, True) if agent in chains else obs
        for agent, obs in observations.items()
    }


def _observe_batches(batches: list[ObservationBatch], observations: ByAgent) -> ByAgent:
    observations = dict(observations)
    for batch in batches:
        batch.take_turns(observations)
    return observations


def _reward_each(hooks: Mapping[Hashable, Callable[[Any], Any]], rewards: ByAgent) -> ByAgent:
    return {a: hooks[a](reward) if a in hooks else reward for a, reward in rewards.items()}


def _passes(
    positions: Iterable[int],
    special: Mapping[int, list[Pass]],
    by_agent: Callable[[tuple[int, ...]], Pass],
) -> list[Pass]:
    """The `special` passes in their places, and one `by_agent` for each stretch between them."""
    passes: list[Pass] = []
    for is_special, stretch in itertools.groupby(positions, special.__contains__):
        if is_special:
            passes += [each for position in stretch for each in special[position]]
        else:
            passes.append(by_agent(tuple(stretch)))
    return passes


def _observation_passes(
    chains: Chains, templates: Sequence[Template], batched: Mapping[int, list[Pass]]
) -> list[Pass]:
    at_once = (template.position for template in templates if template.modifier._observes_all)
    return _passes(
        [template.position for template in templates],
        {**batched, **{position: [AllAgentsAtOnce(chains, position)] for position in at_once}},
        lambda positions: partial(_observe_each, chains, positions),
    )


def _sees_observations(template: Template) -> bool:
    return "observation" in template.sides or template.modifier.reads_observation


class Plan:
    """The passes of a step for one set of agents. `keys` are those of the env's observations."""

    def __init__(self, live: Chains, templates: Sequence[Template], keys: list[Hashable]) -> None:
        self.keys = keys
        self._chains = {key: live[key] for key in keys if key in live}
        checks = [live[key].first_check if key in live else None for key in keys]
        self._formats = [check and (check.shape, check.dtype) for check in checks]
        self._rewards = self._reward_batches(templates)
        self.modifiers: list[BatchedCopies] = list(self._rewards.values())
        self._reward_passes = _passes(
            [template.position for template in templates if "reward" in template.hooks],
            {position: [batch] for position, batch in self._rewards.items()},
            self._reward_pass,
        )
        others = [template for template in templates if template.position not in self._rewards]
        positions = tuple(template.position for template in others)
        parts = {agent: chain.part(positions) for agent, chain in self._chains.items()}
        self._action_hooks = {a: p.transform_action for a, p in parts.items() if p.action_hooks}
        observing = list(filter(self._observes, others))
        batched = self._batched_passes(observing)
        self._observation_passes = _observation_passes(self._chains, observing, batched)

    def _reward_batches(self, templates: Sequence[Template]) -> dict[int, RewardBatch]:
        batches = {}
        for template in _batchable(templates, "reward"):
            at = template.position
            stages = {
                a: chain.stages[at] for a, chain in self._chains.items() if at in chain.stages
            }
            if len(stages) >= cast(Batchable, template.modifier)._least_batch:
                batches[at] = RewardBatch(stages)
        return batches

    def _reward_pass(self, positions: tuple[int, ...]) -> Pass:
        hooks = {}
        for agent, chain in self._chains.items():
            part = chain.part(positions)
            is_single = len(part.reward_hooks) == 1
            hooks[agent] = part.reward_hooks[0] if is_single else part.transform_reward
        return partial(_reward_each, hooks)

    def _observes(self, template: Template) -> bool:
        if _runs_users_code(template):
            return _sees_observations(template)
        return any(chain.part((template.position,)).observers for chain in self._chains.values())

    def _batched_passes(self, templates: list[Template]) -> dict[int, list[Pass]]:
        """For each stretch of modifiers that some agents take as a batch, at its first position."""
        passes: dict[int, list[Pass]] = {}
        batchable = _batchable(templates, "observation", "remember")
        for can_batch, stretch in itertools.groupby(templates, batchable.__contains__):
            positions = tuple(template.position for template in stretch)
            groups = observation_batches(self._chains, positions) if can_batch else []
            if groups:
                batches = [ObservationBatch(group, positions) for group in groups]
                self.modifiers += [copies for batch in batches for copies in batch.modifiers]
                passes |= {position: [] for position in positions}
                passes[positions[0]].append(partial(_observe_batches, batches))
                rest = {a: c for a, c in self._chains.items() if not any(a in g for g in groups)}
                if rest:
                    passes[positions[0]].append(partial(_observe_each, rest, positions))
        return passes

    def fits_exactly(self, observations: ByAgent) -> bool:
        """Whether these are the agents of the plan, each with an array that needs no check."""
        try:
            formats = [*map(_shape_and_dtype, observations.values())]
        except AttributeError:
            return False
        return formats == self._formats and [*observations] == self.keys

    def transform_actions(self, actions: ByAgent) -> ByAgent:
        """The actions for the env."""
        actions = dict(actions)
        for agent, hook in self._action_hooks.items():
            actions[agent] = hook(actions[agent])
        for batch in self._rewards.values():
            batch.batched.action(None)
        return actions

    def transform(self, observations: ByAgent, rewards: ByAgent) -> tuple[ByAgent, ByAgent]:
        """A step's observations and rewards."""
        for each in self._reward_passes:
            rewards = each(rewards)
        for each in self._observation_passes:
            observations = each(observations)
        return observations, rewards


class Batching:
    """Starts and stops the batches of one registry, whose `live` chains it watches."""

    def __init__(self, live: Chains, templates: Sequence[Template]) -> None:
        self._live, self._templates = live, templates
        self._least_agents = min(
            (t.modifier._least_batch for t in templates if isinstance(t.modifier, Batchable)),
            default=math.inf,
        )
        self.counts_steps = True
        """Whether `note_steady_step` could still start a plan."""
        self.plan: Plan | None = None
        """While the batches hold the agents' state."""
        self._last_plan: Plan | None = None
        self._steady_steps = 0
        self.unbatched_passes: list[Pass] = []
        """For the observations of any other step. Empty if each agent's chain will do."""
        if any(template.modifier._observes_all for template in templates):
            observing = list(filter(_sees_observations, templates))
            self.unbatched_passes = _observation_passes(live, observing, {})

    def note_steady_step(self, observations: ByAgent) -> None:
        """Follow a step, taken agent by agent, on which nobody joined or left."""
        self._steady_steps += 1
        has_enough = len(self._live) >= self._least_agents
        self.counts_steps = has_enough and self._steady_steps < _STEPS_BEFORE_PLANNING
        is_due = self._steady_steps in (_STEPS_BEFORE_GATHERING, _STEPS_BEFORE_PLANNING)
        if not has_enough or not is_due:
            return
        plan = self._last_plan
        if plan is None or plan.keys != [*observations]:
            if plan is not None and self._steady_steps < _STEPS_BEFORE_PLANNING:
                return
            plan = self._last_plan = Plan(self._live, self._templates, [*observations])
        if plan.modifiers:
            self.plan = plan
            if not all(copies.gather() for copies in plan.modifiers):
                self._release()

    def takes_actions(self, actions: ByAgent) -> bool:
        """Whether every agent has one. If not, the plan stops."""
        if type(None) in map(type, map(actions.get, self._live)):
            self.stop()
        return self.plan is not None

    def takes_observations(self, observations: ByAgent) -> bool:
        """Whether all are there, in the order of the plan. If not, it stops."""
        keys = self.plan and self.plan.keys
        if [*observations] != keys or type(None) in map(type, observations.values()):
            self.stop()
        return self.plan is not None

    def _release(self) -> None:
        if self.plan is not None:
            for copies in self.plan.modifiers:
                copies.release()
            self.plan = None

    def stop(self) -> None:
        """Give every agent's copies their state back."""
        self._release()
        self._steady_steps, self.counts_steps = 0, True

    def switch_off(self) -> None:
        """Stop for good."""
        self.stop()
        self._least_agents = math.inf

    def forget_plan(self) -> None:
        """Stop, as chains are about to be made or compiled."""
        self.stop()
        self._last_plan = None

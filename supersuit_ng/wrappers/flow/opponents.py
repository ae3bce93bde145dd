"""`Opponents`."""

import warnings
from collections.abc import Callable, Hashable, Mapping
from typing import Any, ClassVar

from ..._util.names import check_known
from ..._util.restarts import repeat_after_restart
from ...spaces.masks import random_action
from ...spaces.values import ByAgent, ResetOptions
from ..layers import possible_agents_of
from .aec_base import AECFlow, Ending
from .base import FlowLayer, FlowWrapper, StepSum
from .warmup import ParallelWarmup, reset_until_playable

Policy = Callable[[Any, Hashable], Any] | str

MAX_WAIT = 2000
"""How many rounds the opponents may play in a row, while no other agent gets one."""


def checked_policy(policy: Any) -> Policy:
    """A policy, if it is one."""
    if not callable(policy) and not (isinstance(policy, str) and policy == "random"):
        error = ValueError if isinstance(policy, str) else TypeError
        raise error(f"Opponents need a policy(observation, agent) or 'random', not {policy!r}")
    return policy


class _OpponentsLayer(FlowLayer["Opponents"]):
    """Who is played from inside, and how."""

    _changes_masks = True

    def _prepare(self) -> None:
        self._policies = dict(self._flow.policies)
        roster = possible_agents_of(self.env)
        check_known("Opponents", self._policies, roster)
        if roster is not None and not any(map(self._is_visible, roster)):
            raise ValueError("Opponents names every agent; leave at least one to play from outside")

    def _is_visible(self, key: Hashable) -> bool:
        return self._flow.is_learner(key)

    def _inner_attribute(self, name: str) -> Any:
        if name == "possible_agents":
            return [agent for agent in self.env.possible_agents if self._is_visible(agent)]
        return super()._inner_attribute(name)

    @repeat_after_restart("agent")
    def set_opponent(self, agent: Hashable, policy: Policy) -> None:
        """Have another policy play one of the opponents, from its next move on."""
        if not self._flow.may_oppose(agent):
            raise ValueError(f"{agent!r} is not one of the opponents {list(self._policies)}")
        check_known("set_opponent", [agent], possible_agents_of(self.env))
        self._policies[agent] = checked_policy(policy)

    def _choose(self, agent: Hashable, obs: Any, info: Any) -> Any:
        policy = self._policies.get(agent, self._flow.others)
        if callable(policy):
            return policy(obs, agent)
        return random_action(
            self.env.action_space(agent), self._reader.mask(agent, obs, info), self._rng
        )

    def _expect_learners(self) -> None:
        self._unfinished = set(possible_agents_of(self) or ())
        self._has_roster = bool(self._unfinished)
        self._any_finished = False

    def _note_finished(self, agent: Hashable) -> None:
        self._unfinished.discard(agent)
        self._any_finished = True

    def _give_up_waiting(self) -> None:
        """End an episode whose learners are done or unborn; with nothing to end, it is an error."""
        message = f"Opponents played {MAX_WAIT:,} turns in a row, and no other agent got to move"
        if not self._any_finished:
            raise RuntimeError(f"{message}. Put a TimeLimit before Opponents, or name fewer agents")
        warnings.warn(
            f"{message}, so the episode ends here. Put a TimeLimit before it", stacklevel=2
        )
        self._unfinished.clear()

    def _learner_may_join(self) -> bool:
        """Without `possible_agents`, the episode is over when those that came are gone."""
        return bool(self._unfinished) if self._has_roster else not self._any_finished


class AECOpponents(_OpponentsLayer, AECFlow["Opponents"]):
    """`Opponents` on an AEC env."""

    def _start_episode(self, seed: int | None, options: ResetOptions) -> None:
        def attempt_reset(seed: int | None) -> bool:
            self._expect_learners()
            self._reset_episode(seed, options)
            return self._play_opponents()

        reset_until_playable(self, attempt_reset, seed)

    def _on_finished(self, agent: Hashable, ending: Ending) -> None:
        super()._on_finished(agent, ending)
        self._note_finished(agent)

    def _step_live(self, agent: Hashable, action: Any) -> None:
        self._step_inner(action)
        self._play_opponents()

    def _resume(self) -> None:
        self._unfinished.update(self.agents)
        self._play_opponents()

    def _play_opponents(self) -> bool:
        """True if it stops because a learner is to move."""
        reader, turns = self._reader, 0
        while self._can_move and (
            len(self.agents) > len(self._endings) or self._learner_may_join()
        ):
            agent = reader.agent_selection
            if self._is_visible(agent):
                return True
            turns += 1
            if turns > MAX_WAIT * len(reader.agents):
                self._any_finished &= len(self.agents) == len(self._endings)
                self._give_up_waiting()
                break
            obs, *_, info = reader.last()
            self._step_inner(self._choose(agent, obs, info))
        return False


class ParallelOpponents(_OpponentsLayer, ParallelWarmup["Opponents"]):
    """`Opponents` on a Parallel env."""

    def _warm_up(self, steps: StepSum) -> None:
        self._expect_learners()
        self._latest = steps.observations, steps.infos
        self._wait_for_learners(steps)

    def _step_outer(self, steps: StepSum, actions: ByAgent) -> None:
        self._step_all(steps, actions)
        self._wait_for_learners(steps)

    def _wait_for_learners(self, steps: StepSum) -> None:
        for _ in range(MAX_WAIT):
            if not self._reader.agents or self._in_play() or not self._learner_may_join():
                return
            self._step_all(steps, {})
        if self._reader.agents and not self._in_play():
            self._give_up_waiting()

    def _step_all(self, steps: StepSum, actions: ByAgent) -> None:
        (observations, infos), everyone = self._latest, {}
        for agent in self._reader.agents:
            if agent in actions:
                everyone[agent] = actions[agent]
            else:
                everyone[agent] = self._choose(agent, observations[agent], infos[agent])
        steps.add(result := self._reader.step(everyone))
        self._latest = result[0], result[4]
        for agent in filter(self._is_visible, steps.ended):
            self._note_finished(agent)


class Opponents(FlowWrapper):
    """Play the agents named from inside, so that they vanish and the rest can be trained alone.

    Each policy is `policy(observation, agent) -> action`, or "random" for seeded legal moves.
    The wrapped env's `set_opponent(agent, policy)` swaps one, also through `venv.call`.
    A game that ends before any outside agent moves is void, rewards and all, and is dealt again,
    up to 100 times. What the game that is played pays during `reset` comes with its first step.
    The episode is over when the outside agents are finished. One that has yet to be born is
    waited for during 2,000 turns of the opponents.

    >>> env = ss.wrap(pettingzoo.make("aec", "classic/tictactoe-v3"),
    ...               ss.Opponents({"player_1": "random"}))
    >>> env.reset(seed=0)
    >>> env.agents, int(env.last()[0]["action_mask"].sum())
    (['player_2'], 8)
    """

    layer_by_api: ClassVar = {"AEC": AECOpponents, "Parallel": ParallelOpponents}
    others: Policy | None = None

    def __init__(self, policies: Mapping[Hashable, Policy]) -> None:
        if not isinstance(policies, Mapping):
            raise TypeError(f"Opponents takes a dict of policies by agent, not {policies!r}")
        self.policies = {agent: checked_policy(policy) for agent, policy in policies.items()}

    def is_learner(self, agent: Hashable) -> bool:
        """Whether the caller plays this agent."""
        return agent not in self.policies

    def may_oppose(self, agent: Hashable) -> bool:
        """Whether `set_opponent` accepts this agent."""
        return agent in self.policies

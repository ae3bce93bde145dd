"""`Opponents`."""

import inspect
import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Space

from ..._util.arguments import accepts, flag, seed_or_none
from ..._util.names import short_list
from ..._util.restarts import repeat_after_restart
from ..._util.seeds import Seeds
from ...spaces.actions import as_action
from ...spaces.compare import check_equal_spaces
from ...spaces.fitting import check_not_a_pair
from ...spaces.masks import random_action
from ...spaces.tree import Path, build_value, part_at, rows_at, stack_values
from ...spaces.values import ByAgent, Info, ResetOptions, as_array, copy_value
from ..layers import layers, possible_agents_of, spaces_of
from ..modifier_wrapper import counted_returns
from .aec_base import AECFlow, Ending
from .agent_slots import AgentSlots
from .base import FlowLayer, FlowWrapper, StepSum
from .league import OTHERS, Assignment, League, Policy, checked_policy
from .warmup import ParallelWarmup, ignored_turn, reset_until_playable

_LEAGUE_STREAM = (4, 0)  # Unlike the key of any other stream.
MAX_WAIT = 2000
"""How many rounds the opponents may play in a row, while no learner gets one."""
_LONG_GAMES_TO_BE_ENDLESS = 3


def _takes_an_agent(reset: Callable[..., object]) -> bool:
    """Unlike `reset(seed=None)` and others of the kind, which a policy may have for its own use."""
    if not inspect.isfunction(getattr(reset, "__func__", reset)) or not accepts(reset, 1):
        return accepts(reset, 1)
    first, *_ = inspect.signature(reset).parameters.values()
    return "agent" in first.name or (first.default is first.empty and first.name != "seed")


def _keeps_names(layer: object) -> bool:
    return not isinstance(layer, FlowLayer) or not isinstance(layer.steps_applied[0], AgentSlots)


class OpponentsLayer(FlowLayer["Opponents"]):
    """Who is played from inside, and how."""

    _changes_masks = True

    def _prepare(self) -> None:
        flow = self._flow
        possible_agents = possible_agents_of(self.env)
        if flow.batched and self._api == "AEC":
            raise ValueError(
                "Opponents' batched=True is for Parallel envs; in turns, one agent moves"
            )
        self._assignment = Assignment(flow.policies, possible_agents)
        for key in flow.policies:
            self._assignment.members(key)
        self._named = Assignment(flow.policies, possible_agents)
        """As it was given: `set_opponent` changes who plays an opponent, not who is one."""
        if flow.others is not None:
            self._assignment.assign(OTHERS, flow.others)
        if possible_agents is not None and not any(map(self._is_visible, possible_agents)):
            raise ValueError("Opponents names every agent; leave at least one for the trainer")
        self._league_stream: np.random.Generator | None = None
        self._drawn_in_use: ByAgent | None = None
        """The members of leagues that play anyone, once a learner's last info has needed them."""
        self._started: dict[Any, Policy] = {}
        """The policy that has been told of each agent's episode."""
        # Behind AgentSlots, agents have other names, and their number is limited.
        inside = itertools.takewhile(_keeps_names, layers(self.env))
        self._inner_returns = [own for layer in inside for own in counted_returns(layer)]
        self._pays_late = False
        """Whether the env has ever paid a learner that had left."""
        self._has_ended = False
        """Whether any game has come to its end."""
        self._long_games = 0
        """How many went on for `MAX_WAIT` rounds after the last learner had finished."""

    def _reset_inner(self, seed: int | None, options: ResetOptions) -> Any:
        self._has_ended |= self._was_reset and not self._reader.agents
        return super()._reset_inner(seed, options)

    def _is_visible(self, key: Hashable) -> bool:
        return self._flow.is_learner(key, self._named)

    def _forget_opponents_that_left(self) -> None:
        """In an endless env with births, their returns would pile up."""
        for counted in self._inner_returns:
            for agent in counted.keys() - self._reader.agents:
                if not self._is_visible(agent):
                    del counted[agent]

    def _inner_attribute(self, name: str) -> Any:
        if name == "possible_agents":
            return [agent for agent in self.env.possible_agents if self._is_visible(agent)]
        return super()._inner_attribute(name)

    @repeat_after_restart("agent")
    def set_opponent(self, agent: Hashable, policy: Policy | League) -> None:
        """Give an opponent, or a key of them, another policy from its next move on.

        A `League` starts with the next episode.
        """
        key = tuple(agent) if isinstance(agent, list) else agent
        policy = checked_policy(policy)
        is_a_key = key in self._flow.policies or (key == OTHERS and self._flow.others is not None)
        if not is_a_key and not any(
            self._flow.may_oppose(a, self._named) for a in self._assignment.members(key)
        ):
            raise ValueError(
                f"{agent!r} is not one of the opponents {short_list(self._flow.policies)}"
            )
        self._assignment.check_reaches_someone(key)
        self._assignment.assign(key, policy)
        self._drawn_in_use = None

    def is_named(self, agent: Hashable) -> bool:
        """Whether it was given a policy, by its name or its type."""
        return self._named.key_of(agent) is not None

    def policies_with_memory(self) -> list[Policy]:
        """The opponents' policies that have a method `reset`."""
        return [p for p in self._assignment.policies() if callable(getattr(p, "reset", None))]

    def replace_policies(self, copies: Mapping[int, Any]) -> None:
        """Have copies carry on in place of policies, which are given by their `id`."""
        self._assignment.replace_policies(copies)
        self._started = {agent: copies.get(id(p), p) for agent, p in self._started.items()}

    def _key_of(self, agent: Hashable) -> Hashable:
        key = self._assignment.key_of(agent, in_play=True)
        return OTHERS if key is None else key

    def _policy_for(self, agent: Hashable) -> Policy:
        """The agent's policy, which is reset first if the agent's episode is new to it."""
        policy = self._assignment.policy_of(self._key_of(agent))
        if self._started.get(agent) is not policy:
            self._started[agent] = policy
            if callable(reset := getattr(policy, "reset", None)) and _takes_an_agent(reset):
                reset(agent)
        return policy

    def _choose(self, agent: Hashable, obs: Any, info: Info) -> Any:
        policy = self._policy_for(agent)
        if callable(policy):
            action = policy(obs, agent)
            if type(action) is tuple:
                check_not_a_pair(action, self.env.action_space(agent), agent)
            return action
        mask = self._reader.mask(agent, obs, info)
        return random_action(self.env.action_space(agent), mask, self._rng)

    def _draw_opponents(self, seed: int | None) -> None:
        """Once for each outer reset, or members who end games at once would be drawn less."""
        if seed is not None or self._league_stream is None:
            self._league_stream = Seeds(seed_or_none(seed)).generator(self._depth, *_LEAGUE_STREAM)
        self._assignment.start_episode(self._league_stream)
        self._drawn_in_use = None

    def _start_opponents(self) -> None:
        self._started = {}
        for agent in self._reader.agents:
            if not self._is_visible(agent):
                self._policy_for(agent)

    def _with_opponents(self, info: Info) -> Info:
        """A learner's last info."""
        if self._drawn_in_use is None:
            self._drawn_in_use = self._find_drawn_in_use()
        drawn = self._drawn_in_use
        inner = info.get("opponents")  # From another `Opponents`, further in.
        drawn = {**inner, **drawn} if drawn and isinstance(inner, dict) else dict(drawn)
        return {**info, "opponents": drawn} if drawn else info

    def _find_drawn_in_use(self) -> ByAgent:
        drawn = self._assignment.drawn
        possible_agents = possible_agents_of(self.env)
        if not drawn or possible_agents is None:
            return drawn
        in_use = {self._key_of(agent) for agent in possible_agents if not self._is_visible(agent)}
        return {key: name for key, name in drawn.items() if key in in_use}

    def _truncate(self, added: ByAgent) -> ByAgent:
        learners = filter(self._is_visible, self._reader.agents)
        return {agent: self._with_opponents(added.get(agent, {})) for agent in learners}

    def _method_masks(self, agents: Sequence[Hashable]) -> ByAgent:
        present = set(self._reader.agents)
        masks = super()._method_masks([agent for agent in agents if agent in present])
        return {agent: masks.get(agent) for agent in agents}

    def _expect_learners(self) -> None:
        self._unfinished = set(possible_agents_of(self) or ())
        self._any_finished = False
        self._plays_to_the_end = (
            self._has_ended or self._pays_late or self._long_games < _LONG_GAMES_TO_BE_ENDLESS
        )

    def _note_finished(self, agent: Hashable) -> None:
        self._unfinished.discard(agent)
        self._any_finished = True

    def _awaits_a_learner(self) -> bool:
        """Whether one is in play, or is known to be still to come."""
        is_any_in_play = any(map(self._is_visible, self._reader.agents))
        return is_any_in_play or bool(self._unfinished) or not self._any_finished

    def _goes_on(self) -> bool:
        """A learner that has finished may yet be paid for its team's win, or come back."""
        return self._plays_to_the_end or self._awaits_a_learner()

    def _stop_waiting(self) -> None:
        if self._awaits_a_learner() or self._pays_late:
            raise RuntimeError(
                f"Opponents played {MAX_WAIT:,} turns in a row, and the game neither ended nor "
                "let a learner move. Put a TimeLimit before Opponents, or name fewer agents"
            )
        self._plays_to_the_end = False
        self._long_games += 1


class AECOpponents(OpponentsLayer, AECFlow["Opponents"]):
    """`Opponents` on an AEC env."""

    def _start_episode(self, seed: int | None, options: ResetOptions) -> None:
        def attempt_reset(seed: int | None) -> bool:
            self._ignored_turns: dict[Any, Info] = {}
            """If the game is over within the reset: who has yet to take a turn, and its info."""
            self._expect_learners()
            self._reset_episode(seed, options)
            self._start_opponents()
            first_infos = {agent: copy_value(self._reader.info(agent)) for agent in self.agents}
            if not self._play_opponents():
                self._ignored_turns = {agent: first_infos.get(agent, {}) for agent in self.agents}
            return bool(self.agents)

        self._draw_opponents(seed)
        reset_until_playable(self, attempt_reset, seed)

    def step(self, action: Any) -> None:
        self._require_reset()
        if not self._ignored_turns:
            super().step(action)
            return
        del self._ignored_turns[self.agent_selection]
        if self._ignored_turns:
            self._publish({}, reveal=False)
        else:
            self._pay_out()

    def _next_live_agent(self) -> Hashable:
        return next(iter(self._ignored_turns), self._reader.agent_selection)

    def observe(self, agent: Hashable) -> Any:
        obs = super().observe(agent)
        return ignored_turn(self, agent, obs, {})[0] if agent in self._ignored_turns else obs

    def _make_info(self, agent: Hashable) -> Info:
        if agent in self._ignored_turns:
            return ignored_turn(self, agent, None, self._ignored_turns[agent])[1]
        return super()._make_info(agent)

    def _pay_late(self, agent: Hashable, reward: Any) -> None:
        super()._pay_late(agent, reward)
        self._pays_late = True

    def is_back(self, agent: Hashable) -> bool:
        """Whether a finished learner plays again after its dead step."""
        return agent in self._back

    def _on_finished(self, agent: Hashable, ending: Ending) -> None:
        super()._on_finished(agent, ending._replace(info=self._with_opponents(ending.info)))
        self._note_finished(agent)

    def _on_hidden_agent_finished(self, agent: Hashable) -> None:
        self._started.pop(agent, None)
        self._forget_opponents_that_left()

    def _step_live(self, agent: Hashable, action: Any) -> None:
        self._step_inner(as_action(self.action_space(agent), action))
        self._play_opponents()

    def _resume(self) -> None:
        self._unfinished.update(self.agents)
        self._play_opponents()

    def _play_opponents(self) -> bool:
        """True if it stops because a learner is to move."""
        reader = self._reader
        turns = 0
        while self._can_move and self._goes_on():
            agent = reader.agent_selection
            if self._is_visible(agent):
                return True
            turns += 1
            if turns > MAX_WAIT * len(reader.agents):
                self._stop_waiting()
                break
            obs, *_, info = reader.last()
            self._step_inner(as_action(self.action_space(agent), self._choose(agent, obs, info)))
        return False


class ParallelOpponents(OpponentsLayer, ParallelWarmup["Opponents"]):
    """`Opponents` on a Parallel env."""

    def reset(
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[ByAgent, ByAgent]:
        self._draw_opponents(seed)
        return super().reset(seed, options)

    def _warm_up(self, steps: StepSum) -> None:
        self._expect_learners()
        self._start_opponents()
        self._latest = steps.observations, steps.infos
        self._wait_for_learners(steps)

    def _is_playable(self, steps: StepSum) -> bool:
        return self._any_finished or super()._is_playable(steps)

    def _step_outer(self, steps: StepSum, actions: ByAgent) -> None:
        self._step_all(steps, actions)
        self._wait_for_learners(steps)

    def _wait_for_learners(self, steps: StepSum) -> None:
        for _ in range(MAX_WAIT):
            if not self._reader.agents or self._in_play() or not self._goes_on():
                return
            self._step_all(steps, {})
        if self._reader.agents and not self._in_play():
            self._stop_waiting()

    def _step_all(self, steps: StepSum, actions: ByAgent) -> None:
        observations, infos = self._latest
        reader = self._reader
        if self._flow.batched:
            actions = actions | self._choose_together(
                [a for a in reader.agents if a not in actions]
            )
        everyone = {}
        for agent in reader.agents:
            if agent in actions:
                action = actions[agent]
            else:
                action = self._choose(agent, observations[agent], infos[agent])
            everyone[agent] = as_action(self.action_space(agent), action)
        steps.add(result := reader.step(everyone))
        self._latest = result[0], result[4]
        if reader.same_agents:
            return
        self._forget_opponents_that_left()
        absent = result[1].keys() - reader.present
        self._pays_late |= any(map(self._is_visible, absent.intersection(steps.ended)))
        for agent in reader.present:
            if result[2][agent] or result[3][agent]:
                self._started.pop(agent, None)
                if self._is_visible(agent):
                    self._note_finished(agent)
                    steps.infos[agent] = self._with_opponents(steps.infos[agent])

    def _choose_together(self, agents: list[Hashable]) -> ByAgent:
        """One call for each policy, with the observations of all the agents that it plays."""
        teams: dict[int, tuple[Any, list[Hashable]]] = {}
        for agent in agents:
            if callable(policy := self._policy_for(agent)):
                teams.setdefault(id(policy), (policy, []))[1].append(agent)
        actions: ByAgent = {}
        for policy, team in teams.values():
            try:
                stacked = stack_values([self._latest[0][agent] for agent in team])
            except (ValueError, LookupError):
                check_equal_spaces(
                    "Opponents' batched=True", {a: spaces_of(self.env, a) for a in team}
                )
                raise
            actions |= _split_actions(policy(stacked, list(team)), self.action_space(team[0]), team)
        return actions


def _split_actions(batch: Any, space: Space, agents: list[Hashable]) -> ByAgent:
    def rows(path: Path, _: Space) -> np.ndarray:
        part = as_array(part_at(batch, path)).copy()
        if part.shape[:1] != (len(agents),):
            raise ValueError(
                f"with batched=True, a policy must give an action for each of its {len(agents)} "
                f"agents, not an array of shape {part.shape}"
            )
        return part

    checked = build_value(space, rows)
    return {agent: rows_at(checked, row) for row, agent in enumerate(agents)}


class Opponents(FlowWrapper):
    """Let fixed policies play some agents, which vanish from the env, so that the rest can learn.

    The agents that remain are the learners.

    Each policy is `policy(observation, agent) -> action`, "random" for seeded legal moves, or a
    `League`. If it has a method `reset(agent)`, that is called when the agent's episode starts; one
    such as `reset(seed=None)` is not. In a vector env, envs that were given one policy with a
    `reset` each get a deep copy of it. The wrapped env's `set_opponent(key, policy)` swaps a
    policy, also through `venv.call`.

    Rewards that are paid during `reset` come with the first step. If the game ends before any
    learner moves, each gets one turn whose action is ignored, and is then paid. Only a game that no
    learner ever joined is dealt again, up to 100 times.

    When the last learner finishes, the opponents play the game to its end within that step, so that
    the learners get all that they are paid later. A learner that comes back plays on. After 2,000
    turns of each opponent in a row, that is a `RuntimeError`; but if all learners have finished and
    the env has never paid one that had left, the episode ends with them. If the first three games
    all go that way, the env is taken to be endless, and later episodes end without the wait.

    Args:
        policies: By agent, by tuple of agents, or by type, such as "red" for "red_0", "red_1" and
            so on. Where several keys cover an agent, its own id wins, and then a tuple.
        batched: On a Parallel env, call a policy once a step as `policy(stacked_observations,
            agents)`, for an action for each.

    >>> env = ss.wrap(pettingzoo.make("aec", "classic/tictactoe-v3"),
    ...               ss.Opponents({"player_1": "random"}))
    >>> env.reset(seed=0)
    >>> env.agents, int(env.last()[0]["action_mask"].sum())
    (['player_2'], 8)
    """

    layer_by_api: ClassVar = {"AEC": AECOpponents, "Parallel": ParallelOpponents}
    others: Policy | League | None = None

    def __init__(self, policies: Mapping[Any, Policy | League], batched: bool = False) -> None:
        if not isinstance(policies, Mapping):
            raise TypeError(f"Opponents takes a dict of policies by agent, not {policies!r}")
        self.policies = {key: checked_policy(policy) for key, policy in policies.items()}
        self.batched = flag("Opponents' batched", batched)

    def is_learner(self, agent: Hashable, named: Assignment) -> bool:
        """Whether the caller plays this agent."""
        return named.key_of(agent) is None

    def may_oppose(self, agent: Hashable, named: Assignment) -> bool:
        """Whether `set_opponent` accepts this agent."""
        return not self.is_learner(agent, named)

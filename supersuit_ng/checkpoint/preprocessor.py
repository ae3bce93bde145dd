"""`Preprocessor`: a checkpoint's wrappers with no env, for deployment."""

from collections.abc import Hashable, Iterable, Mapping
from os import PathLike
from typing import Any

from gymnasium.spaces import Space

from .._util.arguments import seed_or_none
from .._util.names import check_known, label, short_list
from ..modifiers.core.adapting import as_batch_modifier, changes, has_hook
from ..modifiers.core.base import BaseModifier, overrides
from ..modifiers.core.context import EnvContext, EnvViews
from ..modifiers.core.registry import ModifierRegistry
from ..modifiers.core.selection import Participants
from ..modifiers.observations.appending import AppendPreviousAction
from ..spaces.fitting import summable
from ..spaces.mask_places import MaskPlace
from ..spaces.values import ByAgent
from ..wrappers.learning import check_has_statistics, missing_statistics
from .config import builder_of, built, by_name, checkpoint_with_config, entry_error
from .learners import Entry, ModifierLearner

Spaces = Mapping[Hashable, Space]

_SPACE_HOOKS = ("observation_space", "action_space", "observation_spaces", "action_spaces")
_VALUE_HOOKS = ("observation", "action", "observations", "actions")
_LEFT_OUT = {"CheckSpaces", "EpisodeStatistics", "NoopReset", "RandomOpening", "TimeLimit"}
_FOREIGN_LEFT_OUT = {
    "Monitor",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "TimeLimit",
    "VecCheckNan",
    "VecMonitor",
    "VecVideoRecorder",
}
_WAY_OUT = "To deploy without it, load the checkpoint with strict=False into a stack that lacks it"


class Preprocessor:
    """A checkpoint's wrappers, frozen, with no env: put it between a trained policy and the world.

    It gives what the wrapped env would give. Steps that touch neither observations nor actions are
    skipped. Histories move on only for the agents whose observations are given, so where agents
    take turns, give only the mover's.

    Args:
        path: A file that `save_state` wrote, or a `state_dict`.
        observation_spaces: The bare env's, by agent. A Gymnasium env's agent is "agent_0". Agents
            may be left out, unless a step such as `AgentIndicator` needs all.
        action_spaces: Likewise.
        classes: Your own modifiers and functions, as for `from_config`.

    Raises:
        ValueError: A step needs an env, as `FrameSkip` and `BlackDeath` do, or can't be built. Or
            statistics that normalise the observations have no samples.

    >>> bare = gymnasium.make("CartPole-v1")
    >>> ss.save_state(ss.wrap(bare, ss.FrameStack(2), ss.NormalizeReward()), "state.npz")
    >>> spaces = {"agent_0": bare.observation_space}, {"agent_0": bare.action_space}
    >>> preprocessor = ss.Preprocessor("state.npz", *spaces)
    >>> preprocessor.reset({"agent_0": [1, 0, 0, 0]})["agent_0"].tolist()
    [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0]
    >>> preprocessor.act({"agent_0": 1})
    {'agent_0': 1}
    """

    observation_spaces: dict[Hashable, Space]
    """Those of what the policy sees."""
    action_spaces: dict[Hashable, Space]
    """Those of what the policy gives."""

    def __init__(
        self,
        path: str | PathLike[str] | dict[str, Any],
        observation_spaces: Spaces,
        action_spaces: Spaces,
        classes: Iterable[Any] = (),
    ) -> None:
        state = checkpoint_with_config(path)
        self._agents = _in_saved_order(observation_spaces, action_spaces, state["agents"])
        self.observation_spaces = {agent: observation_spaces[agent] for agent in self._agents}
        self.action_spaces = {agent: action_spaces[agent] for agent in self._agents}
        self._steps: list[_Step] = []
        self._needs_rewards = False
        self._was_reset = False
        self._missing_statistics: dict[Hashable, str] = {}
        has_all_agents = not state["agents"] or len(self._agents) == len(state["agents"])
        for position, modifier in _modifiers(state["config"], by_name(classes)).items():
            name = type(modifier).__name__
            own = as_batch_modifier(modifier)
            if not has_all_agents and (own.needs_roster or own.sees_all_agents):
                raise ValueError(f"{name} needs the spaces of all of {state['agents']}")
            place = self._steps[-1].registry.mask_place if self._steps else MaskPlace.UNTOUCHED
            step = _Step(modifier, position, self.observation_spaces, self.action_spaces, place)
            if overrides(modifier, "state_dict"):
                step.load(_entry_of(state, position))
                self._missing_statistics |= missing_statistics([step.registry])
            self._steps.append(step)
            self.observation_spaces = {a: step.registry.observation_space(a) for a in self._agents}
            self.action_spaces = {a: step.registry.action_space(a) for a in self._agents}
            if isinstance(modifier, AppendPreviousAction):
                self._needs_rewards |= modifier.with_reward
        check_has_statistics(self._missing_statistics, ())

    def reset(
        self, observations: ByAgent, seed: int | None = None, *, infos: ByAgent | None = None
    ) -> ByAgent:
        """Start an episode, and give what the policy sees first.

        Args:
            observations: The world's, by agent.
            seed: For steps that draw random numbers, as in an env's `reset`.
            infos: By agent, for steps that read them, such as `MaskToObservation`.
        """
        self._check_agents("observations", observations)
        for step in self._steps:
            step.reset(seed_or_none(seed))
        self._was_reset = True
        return self._observe(observations, {}, infos)

    def observe(
        self, observations: ByAgent, rewards: ByAgent | None = None, *, infos: ByAgent | None = None
    ) -> ByAgent:
        """What the policy sees after a step of the world. Call it once for each step.

        Args:
            observations: The world's, by agent.
            rewards: By agent. `AppendPreviousAction(reward=True)` needs them.
            infos: As for `reset`.
        """
        self._require_reset()
        self._check_agents("observations", observations)
        if rewards is None and self._needs_rewards:
            raise ValueError("AppendPreviousAction shows the rewards, so pass them to observe()")
        self._check_agents("rewards", rewards or {})
        paid = {agent: summable(reward) for agent, reward in (rewards or {}).items()}
        return self._observe(observations, paid, infos)

    def act(self, actions: ByAgent) -> ByAgent:
        """What the world gets for the policy's actions. Call it once for each step.

        Args:
            actions: By agent. One that is None stays None.
        """
        self._require_reset()
        self._check_agents("actions", actions)
        given = {agent: action for agent, action in actions.items() if action is not None}
        for step in reversed(self._steps):
            given = step.act(given)
        return {**actions, **given}

    def _observe(self, observations: ByAgent, rewards: ByAgent, infos: ByAgent | None) -> ByAgent:
        given = {a: observations[a] for a in self._agents if observations.get(a) is not None}
        check_has_statistics(self._missing_statistics, given)
        infos = infos or {}
        for step in self._steps:
            given, rewards, infos = step.observe(given, rewards, infos)
        return {**observations, **given}

    def _require_reset(self) -> None:
        if not self._was_reset:
            raise RuntimeError("call the Preprocessor's reset() first")

    def _check_agents(self, what: str, by_agent: object) -> None:
        if not isinstance(by_agent, Mapping):
            raise TypeError(f"{what} must be a dict by agent, not {type(by_agent).__name__}")
        check_known(f"the dict of {what}", by_agent, self._agents)


def _in_saved_order(observation: Spaces, action: Spaces, saved: list[str]) -> list[Hashable]:
    """`AgentIndicator` and the random streams go by the order that the env had."""
    for spaces in (observation, action):
        if not isinstance(spaces, Mapping) or not all(
            isinstance(s, Space) for s in spaces.values()
        ):
            raise TypeError(f"spaces must be a dict by agent, here {saved}, not {spaces!r}")
    if set(observation) != set(action):
        raise ValueError(
            f"there are observation spaces for {short_list(observation)}, but action spaces for "
            f"{short_list(action)}"
        )
    if not saved:
        return list(observation)
    places = {own: place for place, own in enumerate(saved)}
    if unknown := [agent for agent in observation if label(agent) not in places]:
        raise ValueError(f"the checkpoint is for {', '.join(saved)}, not {short_list(unknown)}")
    return sorted(observation, key=lambda agent: places[label(agent)])


def _modifiers(config: list[dict[str, Any]], classes: dict[str, Any]) -> dict[int, BaseModifier]:
    """Those that matter, by their position among our steps, on which random streams depend."""
    ours = []
    for place, entry in enumerate(config):
        if "library" not in entry:
            ours.append((place, entry))
        elif entry["wrapper"] not in _FOREIGN_LEFT_OUT:
            raise entry_error(place, entry, f"a wrapper from {entry['library']} needs an env")
    modifiers: dict[int, BaseModifier] = {}
    shows_rewards = False  # Whether a step further out puts the rewards into the observations.
    for position, (place, entry) in reversed(list(enumerate(ours))):
        try:
            kind = builder_of(entry, classes)
        except ValueError as error:
            raise entry_error(place, entry, error) from None
        if entry["wrapper"] in _LEFT_OUT or not _matters(kind, shows_rewards):
            continue
        (step,) = built(place, entry, classes) if _may_be_modifier(kind) else [None]
        if not isinstance(step, BaseModifier):
            raise entry_error(place, entry, f"it needs an env. {_WAY_OUT}")
        modifiers[position] = step
        shows_rewards |= has_hook(step, "rewards") and changes(step, "observations")
    return dict(sorted(modifiers.items()))


def _may_be_modifier(kind: Any) -> bool:
    return kind.__name__ == "scale_actions_v0" or issubclass(_as_class(kind), BaseModifier)


def _as_class(kind: Any) -> type:
    return kind if isinstance(kind, type) else type(kind)


def _has(kind: Any, *hooks: str) -> bool:
    """Whether a class has any of these hooks, and does more than read in it."""
    own = [hook for hook in hooks if hasattr(kind, hook) and overrides(kind, hook)]
    return any(not hasattr(getattr(kind, hook), "only_reads") for hook in own)


def _matters(kind: Any, shows_rewards: bool) -> bool:
    """Whether what the policy sees, or the world gets, may depend on a step of this class."""
    if not issubclass(_as_class(kind), BaseModifier):
        return True
    if shows_rewards and _has(kind, "reward", "rewards"):
        return True
    return _has(kind, *_VALUE_HOOKS, *_SPACE_HOOKS, "info", "infos")


def _entry_of(state: dict[str, Any], position: int) -> Entry:
    """What the step at that position has learned."""
    names = [entry["wrapper"] for entry in state["config"] if "library" not in entry]
    name = names[position]
    entries = [e for e in state["learned"] if e["modifier"] == name and "optional" not in e]
    if len(entries) != names.count(name):
        raise ValueError(f"the checkpoint lacks what {name} has learned")
    return entries[names[:position].count(name)]


class _Step:
    """Runs one modifier, frozen."""

    def __init__(
        self, modifier: Any, position: int, observation: Spaces, action: Spaces, place: MaskPlace
    ) -> None:
        self._agents = list(observation)
        self._views = EnvViews()
        self._views.way_out = _WAY_OUT
        self.registry = ModifierRegistry(
            [modifier],
            observation.__getitem__,
            action.__getitem__,
            self._agents,
            position,
            envs=EnvContext(self._views, place),
        )
        self.registry.modifiers[0].frozen = True

    def load(self, entry: Entry) -> None:
        """Take on what was learned for its agents, who may be fewer than were saved."""
        learner = ModifierLearner(self.registry, self.registry.modifiers[0])
        keys = learner.copies()
        own = {"state": {key: part for key, part in entry["state"].items() if key in keys}}
        learner.check(own)
        learner.load([own])

    def reset(self, seed: int | None) -> None:
        """Start an episode. Each agent joins it when it is first heard of."""
        self.registry.reset(seed, self._agents)
        self.registry.begin_episode([])

    def observe(
        self, observations: ByAgent, rewards: ByAgent, infos: ByAgent
    ) -> tuple[ByAgent, ByAgent, ByAgent]:
        """Take a step's results outwards."""
        self._views.infos = infos
        joining = self.registry.admit(dict.fromkeys([*observations, *rewards]))
        seen = self.registry.selections[tuple(observations)]
        who = Participants(
            seen, seen, paid=self.registry.selections[tuple(rewards)], joining=joining
        )
        infos = {agent: infos.get(agent, {}) for agent in observations}
        observations, infos, rewards = who.transform(observations, infos, rewards)
        return observations, rewards, infos

    def act(self, actions: ByAgent) -> ByAgent:
        """Take actions inwards."""
        self.registry.start(actions)
        acting = self.registry.selections[tuple(actions)]
        actions = acting.run("actions", actions)
        acting.tell("acted")
        return actions

"""`Preprocessor`: a checkpoint's wrappers with no env, for deployment."""

from collections.abc import Hashable, Iterable, Mapping
from os import PathLike
from typing import Any

from gymnasium.spaces import Space

from .._util.arguments import seed_or_none
from .._util.names import check_known, label, short_list
from ..modifiers.core.context import EnvContext, EnvViews
from ..modifiers.core.registry import ModifierRegistry
from ..modifiers.core.selection import Participants
from ..spaces.fitting import summable
from ..spaces.mask_places import MaskPlace
from ..spaces.values import ByAgent
from ..wrappers.learning import check_has_statistics, missing_statistics
from .config import checkpoint_with_config
from .deployed_steps import IMITATE_THE_WORLD, WAY_OUT, DeployedStep, deployed_steps
from .learners import Entry, ModifierLearner

Spaces = Mapping[Any, Space]


class Preprocessor:
    """A checkpoint's wrappers, frozen, with no env: put it between a trained policy and the world.

    It gives what the wrapped env would give. Steps on which no observation or action can depend are
    skipped, and so are `Opponents` and `single_agent`: the world plays the others. Histories move
    on only for the agents whose observations are given, so where agents take turns, give only the
    mover's.

    Args:
        path: A file that `save_state` wrote, or a `state_dict`.
        observation_spaces: The bare env's, by agent. A Gymnasium env's agent is "agent_0". Agents
            may be left out, or added if they share statistics, unless a step such as
            `AgentIndicator` needs the very agents that it had.
        action_spaces: Likewise.
        classes: Your own modifiers and functions, as for `from_config`.
        skip: The names of steps to leave out, such as a `FrameSkip` that your own loop does. The
            default names those that only imitate the real world. A list of your own replaces it.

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

    observation_spaces: dict[Any, Space]
    """Those of what the policy sees."""
    action_spaces: dict[Any, Space]
    """Those of what the policy gives."""

    def __init__(
        self,
        path: str | PathLike[str] | dict[str, Any],
        observation_spaces: Spaces,
        action_spaces: Spaces,
        classes: Iterable[Any] = (),
        *,
        skip: Iterable[str] = IMITATE_THE_WORLD,
    ) -> None:
        state = checkpoint_with_config(path)
        self._agents = _in_saved_order(observation_spaces, action_spaces, state["agents"])
        self.observation_spaces = {agent: observation_spaces[agent] for agent in self._agents}
        self.action_spaces = {agent: action_spaces[agent] for agent in self._agents}
        self._steps: list[_Step] = []
        self._was_reset = False
        self._missing_statistics: dict[Any, str] = {}
        names = (skip,) if isinstance(skip, str) else tuple(skip)
        places = dict.fromkeys(self._agents, MaskPlace.UNTOUCHED)
        for deployed in deployed_steps(state, self._agents, classes, names):
            place = places[next(iter(deployed.names))]
            step = _Step(deployed, self.observation_spaces, self.action_spaces, place)
            self._steps.append(step)
            places |= dict.fromkeys(deployed.names, step.registry.mask_place)
            missing = missing_statistics([step.registry])
            for agent, name in deployed.names.items():
                self.observation_spaces[agent] = step.registry.observation_space(name)
                self.action_spaces[agent] = step.registry.action_space(name)
                if name in missing:
                    self._missing_statistics[agent] = missing[name]
            self._missing_statistics |= {a: own for a, own in missing.items() if a is None}
        self._readers_of_rewards = [
            type(step.registry.modifiers[0]).__name__
            for step in self._steps
            if "rewards" in step.registry.hooks
        ]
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
            rewards: By agent. A step that reads them, such as `AppendPreviousAction(reward=True)`,
                needs them.
            infos: As for `reset`.
        """
        self._require_reset()
        self._check_agents("observations", observations)
        if rewards is None and self._readers_of_rewards:
            reader = self._readers_of_rewards[-1]
            raise ValueError(f"{reader} reads the rewards, so pass them to observe()")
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
        infos = dict(infos or {})
        for step in self._steps:
            given, infos, rewards = step.observe(given, infos, rewards)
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
    if places.keys().isdisjoint(map(label, observation)):
        raise ValueError(f"the checkpoint is for {', '.join(saved)}, not {short_list(observation)}")
    return sorted(observation, key=lambda agent: places.get(label(agent), len(saved)))


class _Step:
    """Runs one modifier, frozen. The values of agents that it does not serve pass by."""

    def __init__(
        self, deployed: DeployedStep, observation: Spaces, action: Spaces, place: MaskPlace
    ) -> None:
        self._names = deployed.names
        self._views = EnvViews()
        self._views.way_out = WAY_OUT
        self.registry = ModifierRegistry(
            [deployed.modifier],
            self._served(observation).__getitem__,
            self._served(action).__getitem__,
            self._names.values(),
            deployed.position,
            envs=EnvContext(self._views, place),
        )
        self.registry.modifiers[0].frozen = True
        if deployed.learned is not None:
            self._load(deployed.learned)

    def _served(self, values: Mapping[Any, Any]) -> ByAgent:
        return {self._names[a]: value for a, value in values.items() if a in self._names}

    def _merged(self, values: ByAgent, served: ByAgent) -> ByAgent:
        return values | {a: served[name] for a, name in self._names.items() if name in served}

    def _load(self, entry: Entry) -> None:
        """Take on what was learned for its agents, who may be fewer than were saved."""
        learner = ModifierLearner(self.registry, self.registry.modifiers[0])
        keys = learner.copies()
        own = {"state": {key: part for key, part in entry["state"].items() if key in keys}}
        learner.check(own)
        learner.load([own])

    def reset(self, seed: int | None) -> None:
        """Start an episode. Each agent joins it when it is first heard of."""
        self.registry.reset(seed, self._names.values())
        self.registry.begin_episode([])

    def observe(self, *results: ByAgent) -> list[ByAgent]:
        """Take a step's observations, infos and rewards outwards."""
        observations, infos, rewards = map(self._served, results)
        self._views.infos = infos
        joining = self.registry.admit(dict.fromkeys([*observations, *rewards]))
        seen = self.registry.selections[tuple(observations)]
        paid = self.registry.selections[tuple(rewards)]
        who = Participants(seen, seen, paid=paid, joining=joining)
        infos = {agent: infos.get(agent, {}) for agent in observations}
        return list(map(self._merged, results, who.transform(observations, infos, rewards)))

    def act(self, actions: ByAgent) -> ByAgent:
        """Take actions inwards."""
        served = self._served(actions)
        self.registry.start(served)
        acting = self.registry.selections[tuple(served)]
        served = acting.run("actions", served)
        acting.tell("acted")
        return self._merged(actions, served)

"""Which of a checkpoint's steps a `Preprocessor` runs, and for whom."""

import ast
import contextlib
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from .._util.descriptions import OWN_CLASS, is_entry_of, is_foreign
from .._util.names import SOLE_AGENT, AgentSelection, label, short_list
from .._util.plain_data import as_argument
from ..modifiers.core.adapting import as_batch_modifier, has_hook
from ..modifiers.core.base import BaseModifier, overrides
from ..vector.outer_layers import SB3_CHANGE_NO_VALUE
from ..wrappers.flow.league import Assignment
from .config import Classes, built, entry_error
from .learners import Entry
from .stack import Config

IMITATE_THE_WORLD = ("ObservationNoise", "StickyAction")
WAY_OUT = "If your own loop does its job, name it in skip=[...]"

_HOOKS = ("observation", "action", "info", "observation_space", "action_space")
_CHOOSE_THE_LEARNERS = ("Opponents", "single_agent")
_CHANGE_NO_VALUE = ("CheckSpaces", "EpisodeStatistics", "NoopReset", "RandomOpening", "TimeLimit")
_FOREIGN_CHANGE_NO_VALUE = {
    "gymnasium": {"RecordEpisodeStatistics", "RecordVideo", "TimeLimit"},
    "stable_baselines3": {"Monitor", *SB3_CHANGE_NO_VALUE},
}
_FOREIGN_FOR_REWARDS = {"gymnasium": {"ClipReward", "NormalizeReward", "TransformReward"}}


class DeployedStep(NamedTuple):
    """One modifier, for some agents."""

    modifier: BaseModifier
    position: int
    """Among our steps. Random streams depend on it."""
    names: dict[Any, Hashable]
    """What it calls each of the world's agents that it serves."""
    learned: Entry | None


def deployed_steps(
    state: dict[str, Any], agents: list[Hashable], classes: Any, skip: Collection[str]
) -> Iterator[DeployedStep]:
    """Innermost first."""
    config = state["config"]
    modifiers = _modifiers(config, Classes(classes, config), skip)
    by_label = {label(agent): agent for agent in agents}
    trained = [by_label[own] if own in by_label else _id_in(own) for own in state["agents"]]
    if any(is_entry_of(entry, "single_agent") for entry in config) and SOLE_AGENT not in agents:
        trained = [agent for agent in trained if agent != SOLE_AGENT]
    everyone = list(dict.fromkeys(trained + agents))
    teams = [{agent: agent for agent in agents}]
    ours = [(place, entry) for place, entry in enumerate(config) if not is_foreign(entry)]
    for position, (place, entry) in enumerate(ours):
        if is_entry_of(entry, "Opponents"):
            opponents = Assignment(as_argument(entry["policies"]), everyone)
            trained = [agent for agent in trained if opponents.key_of(agent) is None]
            teams = [{a: a for a in agents if a in teams[0] and opponents.key_of(a) is None}]
        elif is_entry_of(entry, "single_agent"):
            seats = [a for a in as_argument(entry["agent"], "agent") if a in agents]
            teams = [{seat: SOLE_AGENT} for seat in seats or _sole_agent(agents, modifiers, place)]
            trained = everyone = [SOLE_AGENT]
        elif place in modifiers:
            for names in teams:
                present = list(names.values())
                if modifier := _for_agents(modifiers[place], present, trained, everyone):
                    yield DeployedStep(modifier, position, names, _learned(state, modifier, place))


def _id_in(text: str) -> Hashable:
    """An agent's id from its label, as far as that can be told."""
    with contextlib.suppress(ValueError, SyntaxError, TypeError):
        hash(agent := ast.literal_eval(text))
        return agent
    return text


def _sole_agent(agents: list[Hashable], modifiers: Collection[int], place: int) -> list[Hashable]:
    if agents != [SOLE_AGENT] or min(modifiers, default=place) < place:
        raise ValueError("give the spaces of a seat that single_agent's learner played")
    return agents


def _for_agents(
    given: BaseModifier, present: list[Hashable], trained: list[Hashable], everyone: list[Hashable]
) -> BaseModifier | None:
    """A copy that names only agents who are present, or None if it applies to none of them."""
    modifier: Any = given.clone()
    own = as_batch_modifier(modifier)
    if own.agents is not None:
        chosen = AgentSelection(own.agents).among(own.modifier_name, everyone if trained else None)
        present = modifier.agents = [agent for agent in present if agent in chosen]
        trained = [agent for agent in trained if agent in chosen]
    is_other_team = trained and set(present) != set(trained)
    if present and is_other_team and (own.needs_roster or own.sees_all_agents):
        raise ValueError(
            f"{own.modifier_name} needs the spaces of all of {short_list(trained)}, and no others"
        )
    return modifier if present else None


def _modifiers(config: Config, classes: Classes, skip: Collection[str]) -> dict[int, BaseModifier]:
    """Those on which anything may depend, by their places in the config."""
    if unknown := set(skip) - {entry["wrapper"] for entry in config} - set(IMITATE_THE_WORLD):
        names = [entry["wrapper"] for entry in config]
        raise ValueError(f"skip names {short_list(sorted(unknown))}, but the steps are {names}")
    modifiers: dict[int, BaseModifier] = {}
    reads_rewards = False  # Whether any step further out does.
    for place, entry in reversed(list(enumerate(config))):
        is_named = entry["wrapper"] in skip and (
            skip is not IMITATE_THE_WORLD or OWN_CLASS not in entry
        )
        if is_named or is_entry_of(entry, *_CHANGE_NO_VALUE, *_CHOOSE_THE_LEARNERS):
            continue
        if is_foreign(entry):
            _check_can_be_left_out(place, entry, reads_rewards)
            continue
        try:
            kind = classes.builder_of(entry)
        except ValueError as error:
            raise entry_error(place, entry, error) from None
        if isinstance(kind, type) and not issubclass(kind, BaseModifier):
            raise entry_error(place, entry, f"it needs an env. {WAY_OUT}")
        if not isinstance(kind, type) or _matters(kind, reads_rewards):
            (modifiers[place],) = built(place, entry, classes)
            reads_rewards |= has_hook(modifiers[place], "rewards")
    return modifiers


def _check_can_be_left_out(place: int, entry: Mapping[str, Any], reads_rewards: bool) -> None:
    library, name = entry["library"], entry["wrapper"]
    is_for_rewards = name in _FOREIGN_FOR_REWARDS.get(library, ()) or (
        (library, name, entry.get("norm_obs")) == ("stable_baselines3", "VecNormalize", False)
    )
    if name not in _FOREIGN_CHANGE_NO_VALUE.get(library, ()) and (
        reads_rewards or not is_for_rewards
    ):
        raise entry_error(place, entry, f"a wrapper from {library} needs an env. {WAY_OUT}")


def _matters(kind: type, reads_rewards: bool) -> bool:
    """Whether what the policy sees, or the world gets, may depend on a modifier of this class."""
    names = (*_HOOKS, "reward") if reads_rewards else _HOOKS
    hooks = [hook for name in names for hook in (name, f"{name}s") if hasattr(kind, hook)]
    return any(overrides(kind, h) and not hasattr(getattr(kind, h), "only_reads") for h in hooks)


def _learned(state: dict[str, Any], modifier: BaseModifier, place: int) -> Entry | None:
    if not overrides(modifier, "state_dict"):
        return None
    name = state["config"][place]["wrapper"]
    namesakes = [
        own
        for own, entry in enumerate(state["config"])
        if entry["wrapper"] == name and not is_foreign(entry)
    ]
    entries = [e for e in state["learned"] if e["modifier"] == name and "optional" not in e]
    if len(entries) != len(namesakes):
        raise ValueError(f"the checkpoint lacks what {name} has learned")
    return entries[namesakes.index(place)]

"""Whether a checkpoint is from the same wrappers, and which of its entries goes to which."""

import itertools
import warnings
from collections.abc import Mapping
from typing import Any

from .._util.descriptions import OWN_CLASS, WRAPPER_ARGUMENT, is_entry_of, is_foreign
from .._util.names import label
from .._util.plain_data import OBJECT, comparable
from ..spaces.values import are_same, without
from .learners import Entry
from .stack import LearnerOutline, Outline

FORMAT = 3

_FORMER_NAMES = {"StateStatistics": "NormalizeState"}
"""Those that checkpoints of format 1 may hold."""
_PLAY_THE_OTHERS = ("Opponents", "single_agent")
"""Their arguments change nothing in what the learners are shown, and evaluations vary them."""
_UNNAMED_FUNCTION = {OBJECT: "UserFunction"}
"""What format 2 has for any function of SuperSuit's lambda wrappers."""
_WAY_OUT = "Pass strict=False if that is intended"


def upgraded(state: Any) -> dict[str, Any]:
    """A state of any format, with all the keys of today's. Format 1 has None for a "config"."""
    version = state.get("format", 1) if isinstance(state, Mapping) else None
    if isinstance(version, int) and version > FORMAT:
        raise ValueError(
            f"the state has format {version}, newer than the {FORMAT} that this release reads. "
            "Upgrade supersuit_ng"
        )
    try:
        return {
            "sync": None,
            **state,
            **_checked_env_state(state),
            "by_env": [_filled_in(own, state) for own in state.get("by_env", ())],
            "resets": [_count(own) for own in state.get("resets", ())],
        }
    except (TypeError, LookupError, ValueError, AttributeError):
        raise ValueError("this is not a state made by supersuit_ng's state_dict") from None


def _count(value: Any) -> int:
    if not 0 <= value < 2**63:
        raise ValueError(value)
    return int(value)


def _filled_in(own: dict[str, Any], first: dict[str, Any]) -> dict[str, Any]:
    """One env's state, from what differs from the first env's."""
    learned = [entry or first["learned"][place] for place, entry in enumerate(own["learned"])]
    return _checked_env_state({**first, **own, "learned": learned})


def _checked_env_state(state: dict[str, Any]) -> dict[str, Any]:
    config = None
    if state.get("format", 1) > 1:
        config = [
            {**entry, "wrapper": str(comparable(entry["wrapper"]))} for entry in state["config"]
        ]
    learned = [
        {
            **entry,
            "modifier": _FORMER_NAMES.get(entry["modifier"], entry["modifier"]),
            "state": dict(entry["state"]),
        }
        for entry in state["learned"]
    ]
    agents = list(map(str, state.get("agents", ())))
    own = {"stack": list(state["stack"]), "config": config, "agents": agents, "learned": learned}
    return {"format": state.get("format", 1), **own}


def matched(saved: dict[str, Any], outline: Outline, strict: bool) -> list[Entry | None]:
    """The saved entry for each of a stack's learners; None for one that stays as it is.

    It is a `ValueError` if the state is from other wrappers.
    """
    entries = _entries_for(saved, outline, strict)
    if strict and saved["config"] is not None:
        _compare_configs(saved, outline)
        _compare_order_of_agents(saved["agents"], outline)
    elif strict and saved["stack"] != outline.names:
        raise _other_stack_error(saved["stack"], outline.names, _WAY_OUT)
    return entries


def _entries_for(saved: dict[str, Any], outline: Outline, strict: bool) -> list[Entry | None]:
    names = [learner.name for learner in outline.learners]
    saved_names = [entry["modifier"] for entry in saved["learned"]]
    kept = [e for e in saved["learned"] if e["modifier"] in names or not _may_be_left_out(e, saved)]
    is_older = [_is_older_than(saved, learner) for learner in outline.learners]
    wanted = [
        not older and (learner.name in saved_names or not learner.is_optional)
        for learner, older in zip(outline.learners, is_older, strict=True)
    ]
    if [entry["modifier"] for entry in kept] != list(itertools.compress(names, wanted)):
        raise _other_stack_error(saved_names, names, "Keep the wrappers that learn")
    if strict and (len(kept) < len(saved_names) or sum(wanted) + sum(is_older) < len(names)):
        raise _other_stack_error(saved_names, names, _WAY_OUT)
    for learner in itertools.compress(outline.learners, is_older):
        if not learner.is_optional:
            message = f"this older checkpoint has nothing for {learner.name}: it stays as it is"
            warnings.warn(message, stacklevel=5)
    remaining = iter(kept)
    return [next(remaining) if is_wanted else None for is_wanted in wanted]


def _is_older_than(saved: dict[str, Any], learner: LearnerOutline) -> bool:
    """Whether the checkpoint may be from a release that did not save such a learner."""
    if saved["config"] is None:  # Format 1 holds only modifiers.
        return learner.is_layer
    return learner.may_be_missing and all(e["modifier"] != learner.name for e in saved["learned"])


def _may_be_left_out(entry: Entry, saved: dict[str, Any]) -> bool:
    users = [own["wrapper"] for own in saved["config"] or () if OWN_CLASS in own]
    scales_rewards = entry["modifier"] == "NormalizeReward" and entry["modifier"] not in users
    return scales_rewards or bool(entry.get("optional"))


def _named_as_in_format_2(entry: dict[str, Any]) -> dict[str, Any]:
    """There, an argument named `wrapper` stands in place of the step's name."""
    name = str(comparable(entry.get(WRAPPER_ARGUMENT, entry["wrapper"])))
    return without(entry, [WRAPPER_ARGUMENT]) | {"wrapper": name}


def _compare_configs(saved: dict[str, Any], outline: Outline) -> None:
    """Other libraries' wrappers count only if they learn: an evaluation may add a recorder."""
    own_config = outline.config
    if saved["format"] == 2:
        own_config = list(map(_named_as_in_format_2, own_config))
    compared = {own.name for own in outline.learners if not _is_older_than(saved, own)}
    # Without its mark, as in format 2, a user's class may look like another library's.
    compared |= {entry["wrapper"] for entry in own_config if OWN_CLASS in entry}
    theirs, ours = (
        [entry for entry in config if not is_foreign(entry) or entry["wrapper"] in compared]
        for config in (saved["config"], own_config)
    )
    their_names, our_names = ([entry["wrapper"] for entry in own] for own in (theirs, ours))
    if their_names != our_names:
        raise _other_stack_error(their_names, our_names, _WAY_OUT)
    for their, our in zip(theirs, ours, strict=True):
        if is_entry_of(our, *_PLAY_THE_OTHERS):
            continue
        if is_entry_of(our, "NormalizeObservation") and our.get("shared"):
            their = {**their, "shared": our["shared"]}  # It takes a set for each agent too.
        unknown = {"library"} if is_foreign(our) else set()
        if saved["format"] == 2:
            unknown |= {OWN_CLASS, *(name for name in their if their[name] == _UNNAMED_FUNCTION)}
        for name in {**their, **our}.keys() - unknown:
            if not are_same(comparable(their.get(name)), comparable(our.get(name))):
                raise ValueError(
                    f"the state is from a {our['wrapper']} with {name}={their.get(name)!r}, but "
                    f"this one has {name}={our.get(name)!r}. {_WAY_OUT}"
                )


def _compare_order_of_agents(saved: list[str], outline: Outline) -> None:
    own = list(map(label, outline.agents))
    has_marks = any(is_entry_of(entry, "AgentIndicator") for entry in outline.config)
    if has_marks and saved != own and set(saved) == set(own):
        raise ValueError(
            "the state is from an env whose possible_agents have another order, so AgentIndicator "
            f"would give them other marks. {_WAY_OUT}"
        )


def _other_stack_error(saved: list[str], own: list[str], way_out: str) -> ValueError:
    return ValueError(f"the state is from another wrapper stack: {saved}, not {own}. {way_out}")

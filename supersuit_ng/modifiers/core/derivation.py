"""Deriving agents' spaces through the modifiers, and grouping the slots whose spaces are equal."""

from collections.abc import Hashable, Mapping, Sequence

from ...spaces.compare import AgentSpaces, fingerprint
from ...spaces.mask_places import MaskPlace
from .modifier import Modifier, Roster
from .slot import Slot
from .slot_modifier import runs_on_slots
from .stage import Stage


def derive(
    templates: Sequence[Modifier],
    slots_by_env: Sequence[Mapping[Hashable, Slot]],
    inner: Mapping[Hashable, AgentSpaces],
    has_roster: bool,
    mask_place: MaskPlace,
) -> dict[Hashable, AgentSpaces]:
    """Give the slots their stages and groups, and return each agent's outer spaces."""
    spaces = dict(inner)
    places = dict.fromkeys(inner, mask_place)
    own_stages: dict[Hashable, dict[int, Stage]] = {agent: {} for agent in inner}
    for template in templates:
        chosen = template.agents
        subjects = {a: given for a, given in spaces.items() if chosen is None or a in chosen}
        roster = Roster(subjects if has_roster else {})
        for agent, given in subjects.items():
            if runs_on_slots(template):
                stages = [_stage_for(template, [slots_by_env[0][agent]])]
            else:
                stages = [_set_stage(template, [slots[agent]]) for slots in slots_by_env]
            spaces[agent], *_ = [stage.derive(given, roster, places[agent]) for stage in stages]
            places[agent] = stages[0].mask_place
            own_stages[agent][template._position] = stages[0]
    alike: dict[Hashable, list[Hashable]] = {}
    for agent, own in own_stages.items():
        all_spaces = [*(stage.inner for stage in own.values()), spaces[agent]]
        key = tuple(own), tuple(fingerprint(space) for pair in all_spaces for space in pair)
        alike.setdefault(key, []).append(agent)
    for agents in alike.values():
        group = [slots[agent] for slots in slots_by_env for agent in agents]
        _form_group(group, own_stages[agents[0]])
    for agent, own in own_stages.items():
        for position, stage in own.items():
            if stage is not slots_by_env[0][agent].stages[position]:
                stage.free()  # That of its group has taken its place.
    return spaces


def _stage_for(template: Modifier, slots: list[Slot]) -> Stage:
    """The stage that just these slots have, with all that it has learned; or else a new one."""
    contexts = [slot.context for slot in slots]
    known = slots[0].stages.get(template._position)
    return known if known and known.contexts == contexts else Stage(template, contexts)


def _set_stage(template: Modifier, slots: list[Slot]) -> Stage:
    stage = _stage_for(template, slots)
    for slot in slots:
        slot.stages[template._position] = stage
    return stage


def _form_group(group: list[Slot], stages_of_first: Mapping[int, Stage]) -> None:
    for position, own in stages_of_first.items():
        if len(group) == 1:
            group[0].stages[position] = own
        elif own.on_slots:
            _set_stage(own.template, group).derive(own.inner, own.roster, own.inner_mask_place)
    for index, slot in enumerate(group):
        slot.group = group
        slot.index = index
        slot.compile()

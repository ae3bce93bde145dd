"""What an env does that we cope with, or that is a limit of ours: remarks, not failures."""

import contextlib
from typing import NamedTuple

import numpy as np

from ..spaces.values import ByAgent
from ..wrappers.base import deviations_inside
from ..wrappers.layers import space_of
from ..wrappers.reading.results import ApiDeviation
from .trial import Trial, numbered
from .value_summary import LEAST_COMPARISONS, ValueSummary

VECTOR_REWARDS = (
    "rewards are vectors. That is a limit of supersuit_ng and no fault of the env: batching and "
    "most reward wrappers need one number, which TransformReward can make"
)


class Survey(NamedTuple):
    """What random play has shown of an env."""

    remarks: list[str]
    vector_rewards: bool
    replaces_action_spaces: bool
    """Within an episode."""


def survey(trial: Trial) -> Survey:
    """Play an episode for each seed."""
    env = trial.make()
    deviations = set()
    vectors = False
    replaces = False
    values = ValueSummary()
    for seed in trial.seeds:
        spaces: ByAgent = {}
        for seen, turn in numbered(trial.episode(env, seed)):
            with contextlib.suppress(ValueError, TypeError, LookupError):  # Other checks tell.
                values.add(seen, turn, env, trial.reader)
            vectors |= np.size(seen.reward) > 1
            if not seen.terminated and not seen.truncated:
                space = space_of(env, "action", seen.agent)
                replaces |= spaces.setdefault(seen.agent, space) is not space
            elif seen.obs is None:
                deviations.add(ApiDeviation.NO_LAST_OBSERVATION)
        deviations |= trial.reader.deviations
    deviations |= deviations_inside(env)
    leaves = values.all_leaves()
    has_seen_enough = sum(leaf.comparisons for leaf in leaves) >= LEAST_COMPARISONS
    is_blind = has_seen_enough and not any(leaf.varies for leaf in leaves)
    others = {
        "the observations never change, so a policy has nothing to go by": is_blind,
        VECTOR_REWARDS: vectors,
        "action spaces are replaced within an episode; a vector env keeps the first": replaces,
        "masks come from action_masks(); they are obeyed like others": trial.reader.method_masks,
        "there is no `metadata`; it counts as empty": not hasattr(env, "metadata"),
    }
    remarks = [deviation.value for deviation in ApiDeviation if deviation in deviations]
    return Survey(remarks + [text for text, holds in others.items() if holds], vectors, replaces)

"""The parts of a result that mean the same in every API, and the deviations that we cope with."""

import enum
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ...spaces.fitting import NUMBERS

ALL = "__all__"
"""RLlib's key for a flag that ends the whole episode."""


COMMON = "__common__"
"""RLlib's key for the infos that belong to no agent."""


class ApiDeviation(enum.Enum):
    """What a reader has had to correct, in the words of the checker's remarks."""

    STAYS_LISTED = "finished agents stay in `agents`; they are taken out"
    LEAVES_AT_ONCE = "finished agents leave `agents` before their dead step; they are given one"
    STILL_REPORTED = "agents that are out of play are still reported; their entries are dropped"
    COMES_BACK = "a finished agent comes back; it starts a new episode of its own"
    MISSING_ENTRIES = "infos, rewards or flags are missing; they count as empty, 0 or false"
    NO_LAST_OBSERVATION = (
        "a finished agent gets no last observation; a truncated one is shown its previous one"
    )
    ODD_INFO = 'an info is no dict; it is put into one, under the key "info"'
    SEVERAL_FLAGS = "a terminated or truncated flag is a tuple or an array; its one value is taken"
    ENDS_BY_ALL = 'only "__all__" says that the episode is over; every agent gets that flag'
    PAYS_BY_LAST = "rewards are paid only through last(); `rewards` is worked out from that"
    PAYS_AGAIN = "a dead step adds the old `rewards` to the totals again; they are paid once"
    STALE_REWARDS = "a dead step leaves the old `rewards` in place; they are not paid again"


def read_flag(flag: Any, agent: Hashable, deviations: set[ApiDeviation]) -> bool:
    """A terminated or truncated flag as a bool. Several that agree count as one."""
    if flag is None or isinstance(flag, (bool, np.bool_, int)):
        return bool(flag)
    values = np.asarray(list(flag.values()) if isinstance(flag, Mapping) else flag)
    if values.dtype.kind not in "biuf" or values.any() != values.all():
        raise ValueError(
            f"the terminated or truncated flag of agent {agent!r} is {flag!r}, not one bool. "
            "Reduce it with any() or all() in a wrapper of your own. If it has one for each agent, "
            "convert the env with multi_agent"
        )
    if values.size > 1:
        deviations.add(ApiDeviation.SEVERAL_FLAGS)
    return bool(values.any())


def read_info(info: Any, deviations: set[ApiDeviation]) -> dict[str, Any]:
    """An agent's info as a dict."""
    if isinstance(info, dict):
        return info
    if isinstance(info, Mapping):
        return dict(info)
    deviations.add(ApiDeviation.MISSING_ENTRIES if info is None else ApiDeviation.ODD_INFO)
    return {} if info is None else {"info": info}


def pays(reward: Any) -> bool:
    """Whether a reward, which may be a vector, is anything but zero."""
    return bool(reward) if type(reward) in NUMBERS else bool(np.any(reward))


def read_reset(result: Any) -> tuple[Any, dict[Any, Any]]:
    """The observations and infos of a Parallel or Gymnasium env's `reset`."""
    if isinstance(result, (tuple, list)) and len(result) == 2:
        observations, infos = result
        if isinstance(infos, Mapping):
            return observations, infos  # type: ignore[return-value]
        if infos is None:
            return observations, {}
    raise TypeError(
        f"the env's reset() returned {_outline(result)}, not (observations, infos). It follows an "
        "older API: have it return a dict of infos too, which may be empty"
    )


def step_error(result: object) -> TypeError:
    """The error for what a Parallel or Gymnasium env's `step` must not return."""
    return TypeError(
        f"the env's step() returned {_outline(result)}, not five values (observations, rewards, "
        "terminations, truncations, infos), which in a Parallel env are dicts by agent. If it has "
        "one `done`, split that into terminated and truncated"
    )


def _outline(result: object) -> str:
    if isinstance(result, (tuple, list)):
        return f"{len(result)} values ({', '.join(type(part).__name__ for part in result[:9])})"
    return f"a {type(result).__name__}"


def vanished_error(agent: Hashable, where: str = "") -> ValueError:
    """The error for an agent that has left without a flag."""
    return ValueError(
        f"{where}agent {agent!r} left `agents` without being terminated or truncated. Set one of "
        "its flags on its last step"
    )

"""Keeping the memories of opponents apart, where the envs of one process were given one object."""

import collections
import copy
from collections.abc import Iterable

from ...wrappers.flow.opponents import OpponentsLayer
from ...wrappers.layers import Env, layers


class OpponentSeparator:
    """A policy with `reset` has a memory. If several envs hold it, each gets a copy instead."""

    def __init__(self, envs: Iterable[Env]) -> None:
        by_env = ([x for x in layers(env) if isinstance(x, OpponentsLayer)] for env in envs)
        self._layers_by_env = [own for own in by_env if own]

    def separate(self) -> None:
        """Due whenever a policy may have been given to an env."""
        held = [
            {id(policy): policy for layer in own for policy in layer.policies_with_memory()}
            for own in self._layers_by_env
        ]
        holders = collections.Counter(key for policies in held for key in policies)
        for own, policies in zip(self._layers_by_env, held, strict=True):
            copies = {key: _copy_of(p) for key, p in policies.items() if holders[key] > 1}
            for layer in own if copies else ():
                layer.replace_policies(copies)


def _copy_of(policy: object) -> object:
    try:
        return copy.deepcopy(policy)
    except Exception as error:
        raise TypeError(
            f"the opponent {policy!r} has a reset method, so each env needs its own, but it can't "
            f"be copied ({error}). Build it inside the function that builds the env"
        ) from error

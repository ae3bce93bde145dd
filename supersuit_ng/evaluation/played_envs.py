"""From what `rollout` is given to a vector env that it can play, and give back afterwards."""

import contextlib
from typing import Any

from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics
from pettingzoo.utils.conversions import aec_to_parallel

from .._util.descriptions import is_built_in
from .._util.extras import is_instance
from ..vector.base import SteppedBase
from ..vector.env import vectorize
from ..vector.outer_layers import (
    SB3_CHANGE_NO_VALUE,
    SB3_VEC_ENVS,
    borrowed_vector_env,
    envs_held_by,
    vector_layers,
)
from ..vector.tables.layout import Layout
from ..vector.turns import vectorize_turns
from ..wrappers.batched_env import advice_for_simulator
from ..wrappers.layers import Env, api_of, metadata_of
from .env_seeds import borrowed_env_seed


def played_vector_env(target: Any, closing: contextlib.ExitStack, is_seeded: bool) -> SteppedBase:
    """The vector env to play. With `is_seeded`, `closing` gives the envs back to their seeds."""
    if isinstance(target, Env):
        plain = [target]
        venv = _of_one_env(target)
    else:
        *outer, venv = vector_layers(target)
        plain = envs_held_by(outer[-1]) if outer else []
        if plain:
            _check_change_nothing(outer[:-1])
            venv = borrowed_vector_env(plain)
        elif isinstance(venv, SteppedBase):
            _check_change_nothing(outer)
        elif callable(target):
            return closing.enter_context(_of_one_env(target()))
        else:
            raise TypeError(
                "rollout takes an env, a factory, what vectorize or vectorize_turns returns, or an "
                f"adapter round that; not {target!r}{advice_for_simulator(target)}"
            )
    if is_seeded:
        closing.enter_context(venv.borrowed_seeds())
        for env in plain:
            closing.enter_context(borrowed_env_seed(env))
    return venv


def _of_one_env(env: Any) -> SteppedBase:
    if api_of(env) != "AEC":
        return vectorize(lambda: env, 1)
    if metadata_of(env).get("is_parallelizable") and Layout.of(env).blocks[1:]:
        return vectorize(lambda: aec_to_parallel(env), 1)  # Unequal spaces can't share a row.
    return vectorize_turns(lambda: env, 1)


def _check_change_nothing(outer_layers: list[Any]) -> None:
    for layer in outer_layers:
        if not (
            is_built_in(layer)
            or isinstance(layer, DictInfoToList | RecordEpisodeStatistics)
            or is_instance(layer, SB3_VEC_ENVS, *SB3_CHANGE_NO_VALUE)
        ):
            raise TypeError(
                f"rollout would play the envs inside {type(layer).__name__}, and miss what that "
                "changes. Put supersuit_ng's wrappers on the vector env in its place, or evaluate "
                "with the trainer's own tools"
            )


def have_model_reset(model: Any, venv: SteppedBase) -> None:
    """A model that trains on these envs must start with a reset, as its episodes are over."""
    is_algorithm = is_instance(model, "stable_baselines3.common.base_class", "BaseAlgorithm")
    if not is_algorithm or model.get_env() is None:
        return
    *outer, inner = vector_layers(model.get_env())
    if inner is None:
        own = {id(env) for env in envs_held_by(outer[-1])}
        is_same = venv.apply(id, [0])[0] in own
    else:
        is_same = inner.is_view_of(venv)
    if is_same:
        model.set_env(model.get_env(), force_reset=True)

"""From what a checker is given to a function that builds one env."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

from .._util.descriptions import name_of
from ..checkpoint.following import statistics_of, take_statistics
from ..checkpoint.target import outline_of
from ..modifiers.core.adapting import changes
from ..modifiers.observations.views import AppendState
from ..vector.base import VectorBase
from ..vector.factories import as_factory
from ..vector.outer_layers import vector_layers
from ..wrappers.layers import Env, api_of, layers
from ..wrappers.wrap import wrap


class CheckedFactory:
    """Builds the env. For a vector env that is its first env, with the wrappers of both."""

    def __init__(self, make_env: Any) -> None:
        self.steps_on_vector_env: list[Any] = []
        self.close_exits = False
        self._frozen_state: dict[str, Any] | None = None
        if (venv := _vector_env_in(make_env)) is not None:
            self._factory = self._first_factory(venv)
            return
        self._factory = as_factory(make_env)
        built = self._factory()
        if (venv := _vector_env_in(built)) is not None:
            with venv:
                self._factory = self._first_factory(venv)
            built = self._factory()
        api_of(built)
        try:
            built.close()
        except SystemExit:
            self.close_exits = True

    def _first_factory(self, venv: VectorBase) -> Callable[[], Any]:
        with venv.checkpoint_parts() as (pool, _):
            factory = pool.first_factory
            has_own_state = pool.state_source is True
        if factory is None:
            raise TypeError(
                "the checkers build single envs, which neither a batched simulator nor a copy of a "
                "vector env can. Give them one env of the same game, with the same wrappers"
            )
        steps = venv.modifiers
        if not has_own_state and any(isinstance(step, AppendState) for step in steps):
            raise TypeError(
                "the checkers play single envs, which lack the state that vectorize makes of "
                "observations or with a function. Check the stack without AppendState"
            )
        left_out = [step for step in steps if not has_own_state and changes(step, "states")]
        self.steps_on_vector_env = [step for step in steps if step not in left_out]
        if any(own.is_frozen for own in outline_of(venv).statistics()):
            statistics = statistics_of(venv)
            names = list(map(name_of, left_out))
            kept = [entry for entry in statistics["learned"] if entry["modifier"] not in names]
            self._frozen_state = statistics | {"learned": kept}
        return factory

    def __call__(self) -> Any:
        env = wrap(self._factory(), self.steps_on_vector_env)
        if self._frozen_state is not None:
            take_statistics(env, self._frozen_state)
        for layer in layers(env) if self.close_exits else ():
            vars(layer)["close"] = partial(_close_without_exit, type(layer).close, layer)
        return env


def _vector_env_in(value: object) -> VectorBase | None:
    return None if isinstance(value, Env) else vector_layers(value)[-1]


def _close_without_exit(close: Callable[[Any], None], layer: Any) -> None:
    with contextlib.suppress(SystemExit):
        close(layer)

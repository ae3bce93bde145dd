"""From what a checker is given to a function that builds one env."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

from ..checkpoint.saving import load_state_dict, state_dict
from ..modifiers.core.adapting import changes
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
        self.steps_on_vector_env = [s for s in steps if has_own_state or not changes(s, "states")]
        if any(step.frozen for step in steps) and steps == self.steps_on_vector_env:
            self._frozen_state = state_dict(venv)
        return factory

    def __call__(self) -> Any:
        env = wrap(self._factory(), self.steps_on_vector_env)
        if self._frozen_state is not None:
            load_state_dict(env, self._frozen_state, strict=False)
        for layer in layers(env) if self.close_exits else ():
            vars(layer)["close"] = partial(_close_without_exit, type(layer).close, layer)
        return env


def _vector_env_in(value: object) -> VectorBase | None:
    return None if isinstance(value, Env) else vector_layers(value)[-1]


def _close_without_exit(close: Callable[[Any], None], layer: Any) -> None:
    with contextlib.suppress(SystemExit):
        close(layer)
